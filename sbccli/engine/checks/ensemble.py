"""The checks of `sbc ensemble`."""

from dataclasses import replace

import numpy as np

from sbccli.engine.checks.overrides import check_no_shadowed_data, shared_reads, unread_scenario_data
from sbccli.engine.checks.prior_source import prior_simulator
from sbccli.engine.checks.probes import Probes
from sbccli.engine.checks.workshop import Workshop
from sbccli.engine.datasets import DatasetSource
from sbccli.engine.worlds import WorldSource
from sbccli.errors import listing, suggest
from sbccli.experiment.selection import Selection, unmatched
from sbccli.experiment.spec import Experiment, Scenario
from sbccli.experiment.user_code import load_module
from sbccli.values import is_plain, variable_of

MOST_AT_ONCE, NUMBERS_AT_ONCE = 500, 200_000
MOST_NUMBERS = 100_000_000


def world_sources(shop: Workshop) -> tuple[tuple[WorldSource, ...], list[str]]:
    """With warnings."""
    experiment = shop.experiment
    sources = tuple(_world_source(shop, scenario) for scenario in experiment.scenarios)
    pairs = zip(experiment.scenarios, sources, strict=True)
    reads = {name for scenario, source in pairs for name in shared_reads(experiment, scenario, Probes(source.datasets))}
    if "model" not in experiment.resolved:
        check_no_shadowed_data(experiment, reads)
    # The model, which is not looked at here, may read them.
    return sources, [str(unread) for unread in unread_scenario_data(experiment, reads)]


def _world_source(shop: Workshop, scenario: Scenario) -> WorldSource:
    experiment, spec = shop.experiment, scenario.simulator
    shop.read_data_as_declared(scenario)
    simulator = prior_simulator(shop, scenario, "prior")
    datasets = DatasetSource(scenario.name, experiment.seed, scenario.data, simulator, None, draws_data=False)
    params = Probes(datasets).first(1)[0].values
    reads = {name for expression in experiment.expressions for name in expression.names}
    named = {variable_of(pattern) for pattern in experiment.selection.quantities or ()}
    fixed = scenario.data.values.keys() - {entry.name for entry in spec.likelihood} if not spec.python else set()
    needs_data = spec.stan or (reads | named) - params.keys() - fixed - experiment.derived.keys()
    if needs_data and (not spec.python or hasattr(load_module(spec.python), "likelihood")):
        datasets = replace(datasets, draws_data=True)
    simulated = Probes(datasets).first(1)[0].values
    known = [*scenario.data.values, *simulated]
    for name, expression in [*experiment.derived.items(), *[("", experiment.accept)] * bool(experiment.accept)]:
        assert expression
        if name in known:
            raise expression.where.error(f"the simulator or the data already has a `{name}`", "choose another name")
        for read in set(expression.names) - set(known if name else [*scenario.data.values, *simulated]):
            scenario.data.require_numbers([read])
            raise expression.where.error(f"`{read}` is not defined", suggest(read, known))
        known.append(name)
    covariates = {entry.name for entry in spec.covariates}
    shown = [
        name
        for name in simulated
        if name in named or not (name in covariates or name.startswith("_") or (params and name not in params))
    ]
    source = WorldSource(
        replace(datasets, accept=experiment.accept), tuple(shown), experiment.derived, experiment.selection
    )
    count = _check_selection(experiment, source)
    size = sum(np.size(value) for value in simulated.values() if is_plain(value))
    at_once = 10 if spec.stan else max(1, min(MOST_AT_ONCE, NUMBERS_AT_ONCE // max(size, count)))
    return replace(source, at_once=at_once, modules=shop.modules(scenario))


def _check_selection(experiment: Experiment, source: WorldSource) -> int:
    """Returns the number of cells."""
    cells = list(replace(source, selection=Selection()).draw(1, 5).cells)
    names = list(dict.fromkeys(map(variable_of, cells)))
    for pattern in unmatched(experiment.selection.quantities or (), cells):
        raise experiment.places["quantities"].error(
            f"`{pattern}` matches nothing", suggest(pattern, names, f"choose from {listing(names)}")
        )
    count = sum(map(experiment.selection.wants, cells))
    if not count:
        raise experiment.places["simulator"].error("there is nothing to summarise", "give it a `prior`")
    if count * experiment.n_sims * len(experiment.scenarios) > MOST_NUMBERS:
        raise experiment.places["n_sims"].error(
            f"{count:,} quantities in so many worlds are more than {MOST_NUMBERS:,} numbers",
            "choose some under `quantities`",
        )
    return count
