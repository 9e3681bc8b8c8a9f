"""`truth: posterior_mean`: one truth for all simulations, at the centre of a fit to the observed data."""

from dataclasses import replace

import numpy as np

from sbccli.checks.bounds import declared_bounds
from sbccli.checks.model import ModelEvaluator
from sbccli.posterior.truth_sources import TruthSource
from sbccli.runner.datasets import Dataset
from sbccli.stan.failures import StanError
from sbccli.stan.program import Program
from sbccli.stats.centres import CENTRES
from sbccli.stats.widening import Scale
from sbccli.values import Array, Values, after_truth


def at_posterior_mean(truth_source: TruthSource) -> TruthSource:
    arm, program = truth_source.arm, truth_source.program
    point = {}
    for name in truth_source.parameters:
        if truth_source.first_block[name].dtype == object:
            raise arm.where.error(f"`truth: posterior_mean` cannot average the tuple `{name}`", "fix the truth by hand")
        point[name] = np.asarray(_centre(name, truth_source.first_block[name], program, arm.data.values))
    if program:
        try:
            with ModelEvaluator(program, arm.data, arm.fit.timeout).session(Dataset({})) as session:
                reported, _ = session.generate(point)
        except StanError as error:
            raise arm.where.error(f"{program.name} rejects its own posterior mean: {error}") from None
        point |= {name: reported[name] for name in program.interface.transformed if name in reported}
    block = {name: after_truth(value) for name, value in point.items()}
    return replace(truth_source, base=replace(truth_source.base, serves_all=True), first_block=block)


def _centre(name: str, draws: Array, program: Program | None, data: Values) -> Array:
    declared = program and program.declarations.get(name)
    if not (program and declared and draws.size):
        return draws.mean(axis=0)
    if declared.type in CENTRES:
        return CENTRES[declared.type](draws)
    bounds = declared_bounds(declared, program, data)
    if np.isnan(bounds).any() or draws.dtype.kind == "c":
        return draws.mean(axis=0)
    scale = Scale(*bounds)
    return scale.bounded(np.ma.masked_invalid(scale.free(draws)).mean(axis=0))
