"""The keys of posterior mode, and those that it cannot have."""

from sbccli.errors import listing
from sbccli.experiment.needs import Needs
from sbccli.experiment.references import References
from sbccli.experiment.schema import NO_COUNT, ExperimentFile
from sbccli.experiment.spec import POSTERIOR, PoolSpec


def pool_spec(keys: ExperimentFile, references: References, needs: Needs) -> PoolSpec | None:
    at, section = references.document.at, keys.pool
    if keys.truth and needs.correct_model:
        raise at("truth").error(
            "even an exact posterior is not calibrated for a fixed truth", "use `sbc bias`, or remove it"
        )
    is_from_model = bool(keys.simulator and keys.simulator.from_model)
    for name in ("pool", "accept", "flat_prior"):
        if is_from_model and getattr(keys, name):
            raise at(name).error(
                "this cannot be combined with `simulator: from_model`", "remove it, or write a simulator"
            )
    if keys.mode != POSTERIOR and not keys.truth:
        given = {
            ("pool",): section,
            ("truth_from",): keys.truth_from,
            ("simulator", "replicate"): keys.simulator and keys.simulator.replicate,
        }
        for key, value in given.items():
            if value:
                raise at(*key).error("this belongs to posterior SBC", "add `mode: posterior`, or remove it")
        return None
    if keys.accept is not None:
        raise at("accept").error(
            "a truth from the posterior is used once, and redrawing only its replicate would distort the result",
            "remove it",
        )
    if keys.truth:
        return PoolSpec(at("truth"), (), {}, {}, {}, (), None, replaces=True)
    if keys.flat_prior:
        raise at("flat_prior").error("posterior mode allows flat priors without this key", "remove it")
    has_python_fitter = keys.fit.python or any("python" in (arm or ()) for arm in keys.arms.values())
    if section is None and (is_from_model or not has_python_fitter):
        return PoolSpec(at("simulator"), (), {}, {}, {}, (), None, is_derived=True)
    if section is None or not (section.stack or section.renamed or section.python):
        raise at("pool").error(
            "posterior mode must be told how to put a replicate together with the observed data",
            "for independent rows, write `pool: {stack: {N: [y, x]}}` with their count and all their columns",
        )
    if section.python and (section.stack or section.renamed):
        raise at("pool", "python").error("the function does all the pooling", "remove `stack` and `as`")
    stacked = [name for names in section.stack.values() for name in names]
    if twice := {name for name in stacked if stacked.count(name) > 1 or name in section.renamed.values()}:
        raise at("pool").error(f"{listing(sorted(twice))} would be pooled twice", "name it once")
    if not section.python:
        stacked += [labels for labels in section.groups if labels not in (*stacked, *section.renamed.values())]
    return PoolSpec(
        at("pool"),
        stacked=tuple(stacked),
        sizes={size: tuple(names) for size, names in section.stack.items() if size != NO_COUNT},
        renamed=section.renamed,
        groups=section.groups,
        fresh=tuple(section.fresh),
        python=references.function(section.python, "pool", "python") if section.python else None,
    )
