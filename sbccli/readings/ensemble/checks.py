"""The checks of `sbc ensemble`."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sbccli.checks.context import CheckContext
from sbccli.checks.expressions import require_defined
from sbccli.checks.overrides import check_no_shadowed_data, shared_reads, unread_scenario_data
from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.experiment.selection import Selection, require_matches
from sbccli.experiment.spec import Experiment, Scenario
from sbccli.experiment.user_code import load_module
from sbccli.from_model.replacing import checked_prior_source
from sbccli.prior.mode import prior_source
from sbccli.readings.ensemble.prior_draws import PriorDrawSource
from sbccli.values import is_plain, variable_of

MAX_AT_ONCE, NUMBERS_AT_ONCE = 500, 200_000
MAX_NUMBERS = 100_000_000


def prior_draw_sources(context: CheckContext) -> tuple[PriorDrawSource, ...]:
    experiment = context.experiment
    sources = tuple(_prior_draw_source(context, scenario) for scenario in experiment.scenarios)
    pairs = zip(experiment.scenarios, sources, strict=True)
    reads = {
        name
        for scenario, source in pairs
        for name in shared_reads(experiment, scenario, TrialDatasets(source.datasets))
    }
    if "model" not in experiment.resolved:
        check_no_shadowed_data(experiment, reads)
    # The model, which is not looked at here, may read them.
    context.warnings += map(str, unread_scenario_data(experiment, reads))
    return sources


def _prior_draw_source(context: CheckContext, scenario: Scenario) -> PriorDrawSource:
    experiment, spec = context.experiment, scenario.simulator
    context.read_data_as_declared(scenario)
    if spec.model:
        return _from_model(context, scenario)
    datasets = replace(prior_source(context, scenario, "prior"), accept=None, draws_data=False)
    params = TrialDatasets(datasets).first(1)[0].values
    reads = {name for expression in experiment.expressions for name in expression.names}
    named = {variable_of(pattern) for pattern in experiment.selection.quantities or ()}
    fixed = scenario.data.values.keys() - {entry.name for entry in spec.likelihood} if not spec.python else set()
    needs_data = spec.stan or (reads | named) - params.keys() - fixed - experiment.derived.keys()
    if needs_data and (not spec.python or hasattr(load_module(spec.python), "likelihood")):
        datasets = replace(datasets, draws_data=True)
    simulated = TrialDatasets(datasets).first(1)[0].values
    _check_derived(experiment, scenario, simulated)
    if experiment.accept:
        require_defined(experiment.accept, scenario.data, simulated)
    covariates = {entry.name for entry in spec.covariates}
    shown = [
        name
        for name in simulated
        if name in named or not (name in covariates or name.startswith("_") or (params and name not in params))
    ]
    source = PriorDrawSource(
        replace(datasets, accept=experiment.accept), tuple(shown), experiment.derived, experiment.selection
    )
    count = _check_selection(experiment, source)
    size = sum(np.size(value) for value in simulated.values() if is_plain(value))
    at_once = 10 if spec.stan else max(1, min(MAX_AT_ONCE, NUMBERS_AT_ONCE // max(size, count)))
    return replace(source, at_once=at_once, modules=context.modules(scenario))


def _from_model(context: CheckContext, scenario: Scenario) -> PriorDrawSource:
    experiment = context.experiment
    if experiment.accept:
        raise experiment.accept.where.error("this cannot be combined with `simulator: from_model`", "remove it")
    datasets, *_ = checked_prior_source(context, scenario, experiment.n_sims)
    simulated = TrialDatasets(datasets).first(1)[0].values
    _check_derived(experiment, scenario, simulated)
    named = {variable_of(pattern) for pattern in experiment.selection.quantities or ()}
    shown = tuple(name for name in simulated if name in named or name in datasets.model.interface.parameters)
    source = PriorDrawSource(datasets, shown, experiment.derived, experiment.selection, at_once=100)
    _check_selection(experiment, source)
    return source


def _check_derived(experiment: Experiment, scenario: Scenario, simulated: Collection[str]) -> None:
    known = [*scenario.data.values, *simulated]
    for name, expression in experiment.derived.items():
        if name in known:
            raise expression.where.error(f"the simulator or the data already has a `{name}`", "choose another name")
        require_defined(expression, scenario.data, known)
        known.append(name)


def _check_selection(experiment: Experiment, source: PriorDrawSource) -> int:
    """Returns the number of cells."""
    cells = list(replace(source, selection=Selection()).draw(1, min(5, source.datasets.size)).cells)
    require_matches(experiment.selection.quantities or (), cells, experiment.places["quantities"])
    count = sum(map(experiment.selection.wants, cells))
    if not count:
        raise experiment.places["simulator"].error("there is nothing to summarise", "give it a `prior`")
    if count * experiment.n_sims * len(experiment.scenarios) > MAX_NUMBERS:
        raise experiment.places["n_sims"].error(
            f"{count:,} quantities times this many draws exceeds the limit of {MAX_NUMBERS:,} numbers",
            "choose some under `quantities`",
        )
    return count
