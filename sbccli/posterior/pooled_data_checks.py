"""What can be said of a pool without a model: does it take in all of the replicate, and all of the observed data?"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sbccli.checks.density_difference import NEGLIGIBLE
from sbccli.errors import InputError, SimulationError, listing, most_alike, suggest
from sbccli.experiment.spec import PoolSpec, Scenario
from sbccli.posterior.base_fits import truth_in
from sbccli.posterior.pooling import Pool
from sbccli.posterior.replicates import Replicate, ReplicateSource
from sbccli.runner.seeds import stream
from sbccli.simulators.base import FitView, NoDensityError, Simulator
from sbccli.simulators.python_simulator import PythonSimulator
from sbccli.simulators.yaml_simulator import YamlSimulator
from sbccli.stan.declarations import replicates
from sbccli.stan.program import Program
from sbccli.values import Values, describe_shape, is_plain, leaves, same_value, same_values

REPLICATES, MAX_TRIES = 3, 12
POINTS = 20
NOT_AN_UPDATE = "the pooled posterior is not an update of the observed one"


def check_pool_names(pool: PoolSpec, scenario: Scenario) -> None:
    data, where = scenario.data, pool.where
    counts = [*pool.sizes, *pool.groups.values()]
    named = [*pool.stacked, *pool.renamed.values(), *pool.groups, *counts]
    data.require_numbers([*named, *scenario.simulator.replicate])
    for place, names in ((scenario.simulator.where, scenario.simulator.replicate), (where, named)):
        for name in names:
            if name not in data.values:
                raise place.error(f"`{name}` is not in the observed `data`", suggest(name, data.values, "add it there"))
    for name in counts:
        if not is_plain(data.values[name]) or data.values[name].ndim or data.values[name] % 1:
            raise where.error(f"`{name}` is not a count", "write `stack: {N: [y, x]}` and `groups: {labels: count}`")
    for name in pool.stacked:
        if isinstance(data.values[name], tuple) or not data.values[name].ndim:
            raise where.error(f"`{name}` is not an array, so it cannot be stacked", "pool it with `as` or `python`")
    for size, counted in pool.sizes.items():
        for name in counted:
            if len(data.values[name]) != data.values[size]:
                raise where.error(
                    f"`{size}` is {data.values[size]}, but `{name}` has {describe_shape(data.values[name].shape)}",
                    "`stack` appends along the first axis; for another, pool with `python`",
                )
    if taken := pool.renamed.keys() & data.values.keys():
        raise where.error(f"`as` would replace the observed `{min(taken)}`", "write `new_name: observed_name`")
    for arm in scenario.arms:
        if changed := arm.own_data.keys() & {*named, *pool.renamed}:
            name = min(changed)
            raise arm.own_data[name].error(f"`{name}` is pooled, and arms share what is pooled", "vary it with `grid`")


def trial_replicates(source: ReplicateSource, scenario: Scenario) -> list[Replicate]:
    found, failures = [], []
    for sim in range(1, MAX_TRIES + 1):
        try:
            replicate = source.replicate(stream(source.seed, "check", sim), truth_in(source.first_block, sim))
            source.pool(replicate.data)
        except SimulationError as error:
            failures.append(error)
            continue
        _check_reaches_data(replicate, source, scenario)
        found.append(replicate)
        if len(found) == REPLICATES:
            return found
    raise InputError(str(failures[0]))


def _check_reaches_data(replicate: Replicate, source: ReplicateSource, scenario: Scenario) -> None:
    spec, observed = scenario.simulator, source.data.values
    if not replicate.data.keys() & set(replicate.simulated):
        raise spec.where.error(
            f"nothing that the likelihood simulates ({listing(replicate.simulated)}) is in the observed `data`",
            f"give it the name that it has there: {listing(observed)}",
        )
    read = {name for entry in spec.entries for name in entry.names}
    for name in replicate.simulated:
        # Its observed namesake would be stacked on itself, as if it were a covariate.
        close = most_alike(name, set(source.pool.spec.stacked) - replicate.data.keys() - read)
        is_unused = name not in observed and name not in read and not name.startswith("_")
        if is_unused and (close or name in {entry.name for entry in spec.likelihood}):
            raise spec.where.error(
                f"nothing uses the simulated `{name}`, which is not in the observed `data`",
                suggest(name, observed, f"name it as the data do, or call it `_{name}`"),
            )
    for name, new in replicate.fresh.items():
        if not is_plain(new) or not new.ndim or new.shape != source.first_block[name].shape[1:]:
            raise source.pool.spec.where.error(
                f"the fresh `{name}` is not an array of the shape that it has in the fit to the observed data",
                f"in a YAML simulator, the size goes on the left, as in `{name}[J]:`",
            )


def check_outcomes_are_redrawn(model: Program, scenario: Scenario, replicate: Replicate) -> None:
    """An outcome that is copied like a covariate counts twice, and the pooling guard cannot tell."""
    pool, spec = scenario.pool, scenario.simulator
    assert pool
    copied = (
        {*pool.stacked, *pool.renamed.values()}
        if not (pool.replaces or pool.is_derived)
        else model.interface.inputs.keys()
    )
    offered = replicates(model.declarations) if spec.replicate else {}
    for name in (name for name in model.interface.inputs if name in copied and name not in replicate.data):
        if name in offered or (name in model.explained and np.ndim(scenario.data.values.get(name, 0))):
            otherwise = "" if spec.replicate else f"; if it is only a bound, add `covariates: {{{name}: {name}}}`"
            raise spec.where.error(
                f"{model.name} treats `{name}` as an outcome, but each replicate would only repeat the observed one",
                f"add `{name}: {offered[name]}` under `replicate`"
                if name in offered
                else f"simulate it too{otherwise}",
            )


def check_pool_uses_both(
    pool: Pool, replicate: Replicate, reads: Collection[str], refit_reads: Collection[str]
) -> None:
    """Nudge each side of each replicated variable that the fit `reads`, and see that the refit's data change."""
    where, observed = pool.spec.where, pool.data.values

    def seen(nudged: Pool, replicated: Values) -> Values | None:
        try:
            whole = nudged.data.values | nudged(replicated)
        except InputError:
            return None
        return {name: value for name, value in whole.items() if name in refit_reads}

    usual = seen(pool, replicate.data)
    for name, value in replicate.data.items():
        is_same_covariate = name not in replicate.simulated and same_value(value, observed[name])
        if name not in reads or not is_plain(value) or not value.size or is_same_covariate:
            continue
        if _same(usual, seen(pool, replicate.data | {name: value + 1})):
            raise where.error(
                f"the replicate's `{name}` is not pooled, so the refit would see only the observed one",
                f"use it in {pool.spec.python}"
                if pool.spec.python
                else "list it under `stack`, or pass it to a `model` under `as`",
            )
        other = replace(pool, data=replace(pool.data, values=observed | {name: observed[name] + 1}))
        if _same(usual, seen(other, replicate.data)):
            raise where.error(
                f"{NOT_AN_UPDATE}: the refit would see the replicate's `{name}`, but not the observed one",
                "keep both; a refit on the replicate alone is miscalibrated even if it is exact",
            )


def _same(first: Values | None, second: Values | None) -> bool:
    return first is not None and second is not None and same_values(first, second)


def check_pool_grows(pool: Pool, replicate: Replicate) -> None:
    """The least that can be asked where densities cannot be compared. A count that is added up also holds more."""
    observed, pooled = pool.data.values, pool(replicate.data)

    def size(values: Values) -> int:
        return sum(leaf.size for name, value in values.items() for _, leaf in leaves(name, value))

    has_count = any(name in observed and name not in replicate.data for name in pooled)
    if size(observed | pooled) <= max(size(observed), size(observed | replicate.data)) and not has_count:
        raise pool.spec.where.error(
            f"{NOT_AN_UPDATE}: the pooled data are no larger than one of their two parts",
            "keep all of the observed data and all of the replicate",
        )


def check_likelihood_adds_up(source: ReplicateSource, replicate: Replicate) -> list[str]:
    """A fitter sees stacked rows as one dataset, whose likelihood must be the sum of its parts'. Returns warnings."""
    spec, observed = source.pool.spec, source.data.values
    if spec.python or spec.renamed or spec.groups or spec.fresh:
        return []
    draws = {name: value[:POINTS] for name, value in source.first_block.items()}
    view = FitView(frozenset(replicate.data), frozenset(draws), frozenset(draws))

    def simulator_for(values: Values) -> Simulator:
        data = replace(source.data, values=values)
        if isinstance(source.simulator, YamlSimulator):
            return YamlSimulator(source.simulator.spec, data)
        if isinstance(source.simulator, PythonSimulator):
            return replace(source.simulator, data=data)
        raise NoDensityError("a Stan simulator has no density")

    try:
        whole, first, second = (
            simulator_for(values).log_likelihood(view)({name: values[name] for name in view.received}, draws)
            for values in (observed | source.pool(replicate.data), observed, observed | replicate.data)
        )
        truth = truth_in(source.first_block, 1)
        usual, with_other_data = (
            replace(source, simulator=simulator_for(values)).replicate(stream(0, "check"), truth).data
            for values in (observed, observed | {name: observed[name] + 1 for name in replicate.data})
        )
    except NoDensityError, InputError:
        return []
    if not np.isfinite(np.array([whole, first, second])).all() or np.ptp(whole - first - second) <= NEGLIGIBLE:
        return []
    problem = "the simulator's likelihood of the stacked data is not the sum of those of its two parts"
    fix = "if rows depend on each other, as in a series, pass the replicate to the fitter under `pool.as`"
    if not same_values(usual, with_other_data):
        return [f"{problem}, so the pool is right only if the replicate continues the observed data; {fix}"]
    raise spec.where.error(f"{NOT_AN_UPDATE}: {problem}", fix)


def unstacked(pool: Pool) -> list[str]:
    """Data that are as long as what is stacked, and are not."""
    observed = pool.data.values
    lengths = {len(observed[name]) for name in pool.spec.stacked}
    return [
        name
        for name, value in observed.items()
        if name not in pool.spec.stacked and is_plain(value) and value.ndim and len(value) in lengths
    ]
