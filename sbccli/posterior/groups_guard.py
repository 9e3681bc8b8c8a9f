"""The guard `fresh_groups`: no parameter changes shape unless it is fresh, and new groups have new labels."""

from collections.abc import Collection

import numpy as np

from sbccli.checks.mode import Premise
from sbccli.checks.model import ModelEvaluator, data_error, shape_mismatch
from sbccli.errors import listing
from sbccli.experiment.spec import PoolSpec, SimulatorSpec
from sbccli.expressions.syntax import Index, names_in, walk
from sbccli.posterior.pooling import Pool
from sbccli.posterior.replicates import Replicate, ReplicateSource, doubled_axis
from sbccli.runner.datasets import Dataset
from sbccli.stan.failures import StanError
from sbccli.values import Values, describe_shape, leaves


def check_labels(pool: Pool, replicate: Replicate) -> None:
    observed, moved = pool.data.values, pool.moved(replicate.data)
    pooled = observed | pool(replicate.data)
    for labels, size in pool.spec.groups.items():
        is_lost = pool.spec.python and not np.isin(moved[labels], pooled[labels]).all()
        if is_lost or np.isin(moved[labels], observed[labels]).any():
            raise pool.spec.where.error(
                f"group labels are reused: in the pooled `{labels}`, the replicate's groups are not all new",
                f"number the observed groups from 1 to `{size}`, and keep the replicate's labels as they are given",
            )


def check_fresh_labels(spec: SimulatorSpec, pool: PoolSpec, renewed: Collection[str]) -> None:
    """Where a fit integrates the effects out, no shape would show that new groups got old labels."""
    for node, _ in (found for entry in spec.entries for found in walk(entry.tree)):
        if isinstance(node, Index) and set(names_in(node.target)) & set(renewed):
            labels = {name for index in node.indices for name in names_in(index)}
            if reused := labels & set(pool.stacked) - pool.groups.keys():
                name = min(reused)
                raise pool.where.error(
                    f"group labels are reused: the replicate has fresh effects, but keeps the observed `{name}`",
                    f"add `groups: {{{name}: count}}`, or remove `fresh` to observe the same groups again",
                )


def groups_premise(pool: Pool, doubled: Collection[str]) -> Premise:
    if doubled or pool.spec.groups:
        return Premise(True, "the replicate's groups are new ones, apart from the observed groups")
    if pool.spec.fresh:
        return Premise(
            False, "the fit has no parameter for the new effects, so it may take them for the old. Add `pool.groups`"
        )
    return Premise(True, "")


def fresh_axes(
    source: ReplicateSource,
    before: ModelEvaluator,
    after: ModelEvaluator,
    replicate: Replicate,
    may_grow: Collection[str],
) -> dict[str, int]:
    """The axis along which each parameter doubles from the observed data to the pooled."""
    where, names = source.pool.spec.where, before.program.interface.parameters.keys()
    if different := names ^ after.program.interface.parameters.keys():
        raise where.error(
            f"only one of {before.program.name} and {after.program.name} declares {listing(sorted(different))}",
            "give them the same `parameters` block",
        )
    old, new = _reported(source, before, {}), _reported(source, after, source.pool(replicate.data))
    axes: dict[str, int] = {}
    if old is None or new is None:
        return axes
    for name in names:
        was, now = ({leaf: array.shape for leaf, array in leaves(name, side.get(name, ()))} for side in (old, new))
        axis = doubled_axis(was[name], now[name]) if name in was.keys() & now.keys() else None
        if axis is not None and name in may_grow:
            axes[name] = axis
        elif was != now:
            sizes = [describe_shape(side[name]) if name in side else "another shape" for side in (was, now)]
            raise where.error(
                f"the parameter `{name}` changes shape, from {sizes[0]} to {sizes[1]} on the pooled data, and its "
                "new elements have no truth",
                "if they are new effects, list it under `pool.fresh` and draw it in `simulator.prior`",
            )
        elif name in replicate.fresh:
            raise where.error(
                f"group labels are reused: `{name}` is fresh, but the refit has only the observed groups",
                "add `groups: {labels: count}`, or take it out of `fresh` to observe the same groups again",
            )
    return axes


def _reported(source: ReplicateSource, evaluator: ModelEvaluator, pooled: Values) -> Values | None:
    """At any point of the model; None if none is found. Raises StanError if Stan crashes."""
    try:
        with evaluator.session(Dataset(pooled)) as session:
            return session.generate()[0]
    except StanError as error:
        mismatch = shape_mismatch(str(error))
        if mismatch and mismatch[0] in evaluator.data.values.keys() - pooled.keys():
            name, declared, found = mismatch
            raise source.pool.spec.where.error(
                f"`{name}` is left unstacked: on the pooled data {evaluator.program.name} declares it with "
                f"{describe_shape(declared)}, but it still has {describe_shape(found)}",
                "list it under `pool.stack` too; the replicate repeats its values",
            ) from None
        if fault := data_error(error, evaluator, Dataset(pooled), "the pool"):
            raise fault from None
        if error.crashed:
            raise
        return None
