"""Giving a hand-written simulator the model's transformed data, so that it need not compute them again."""

import re

import numpy as np

from sbccli.checks.context import CheckContext
from sbccli.checks.model import ModelEvaluator
from sbccli.errors import listing
from sbccli.experiment.spec import Scenario, SimulatorSpec
from sbccli.runner.datasets import Dataset
from sbccli.stan.derivation.transformed_data import transformed_data_program
from sbccli.stan.description import Description
from sbccli.stan.failures import StanError
from sbccli.stan.inputs import as_declared
from sbccli.stan.syntax.dataflow import RANDOM
from sbccli.stan.syntax.tree import TRANSFORMED_DATA
from sbccli.values import Values


def add_transformed_data(context: CheckContext, scenario: Scenario) -> None:
    """Those that the simulator names, and that nothing else defines, become a part of the scenario's data."""
    spec, data = scenario.simulator, scenario.data
    defined = {entry.name for entry in spec.entries}
    # In posterior mode a replicate may depend on the observed outcomes.
    redrawn = {entry.name for entry in spec.covariates} if scenario.pool else defined
    read = {name for entry in spec.entries for name in entry.names} - defined
    for source in (arm.model for arm in scenario.arms if arm.model and not arm.fit.python):
        model = context.describe(source)
        offered = [name for name in model.of_block(TRANSFORMED_DATA) if name not in data.values | data.others]
        if wanted := [name for name in offered if name in read or _script_reads(spec, name)]:
            text, reported, needed = transformed_data_program(model, wanted)
            unfixed = needed & (redrawn | {RANDOM} | model.interface.inputs.keys() - data.values.keys())
            if unfixed and read.intersection(wanted):
                why = (
                    "are drawn at random"
                    if RANDOM in unfixed
                    else f"depend on `{min(unfixed)}`, which is not fixed data"
                )
                raise spec.where.error(
                    f"it reads {listing(wanted)} from the transformed data of {model.name}, but those {why}",
                    "compute them in the simulator",
                )
            if not unfixed:
                program = context.load(context.derived_source(model, "transformed_data", text), scenario.engine)
                values = _evaluated(ModelEvaluator(program, data, scenario.timeout), model)
                for name in wanted:
                    data.values[name] = as_declared(
                        {name: values.get(reported[name], np.empty(0))}, model.declarations
                    )[name]
                    data.places[name] = source.where


def _script_reads(spec: SimulatorSpec, name: str) -> bool:
    return spec.python is not None and re.search(rf"""data\[["']{name}["']\]""", spec.python.text()) is not None


def _evaluated(evaluator: ModelEvaluator, model: Description) -> Values:
    try:
        with evaluator.session(Dataset({})) as session:
            return session.generate()[0]
    except StanError as error:
        raise model.source.where.error(f"the transformed data of {model.name} cannot be computed: {error}") from None
