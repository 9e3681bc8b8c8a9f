"""All the checks of an arm that a Python function fits, ending in the job that workers run."""

import itertools
from dataclasses import replace

import numpy as np

from sbccli.engine.checks.arm import CheckedArm, check_unused_data
from sbccli.engine.checks.groups import groups_premise
from sbccli.engine.checks.log_lik import simulators_log_lik
from sbccli.engine.checks.model import fixed_truths
from sbccli.engine.checks.pool import check_likelihood_adds_up, check_pool_grows, check_pool_uses_both, unstacked
from sbccli.engine.checks.premises import check_accept, refuse_fixed_truths, require_fixed
from sbccli.engine.checks.prior_source import CheckedSource
from sbccli.engine.checks.probes import Probes, halves
from sbccli.engine.checks.quantities import all_cells, catalogue
from sbccli.engine.checks.splits import check_splits
from sbccli.engine.checks.trial import try_fitter
from sbccli.engine.checks.workshop import Workshop
from sbccli.engine.fingerprints import python_code
from sbccli.engine.record import ArmRecord
from sbccli.engine.replicates import ReplicateSource
from sbccli.engine.simulation import Job, Reading, Source
from sbccli.errors import listing, suggest
from sbccli.experiment.spec import Arm, Experiment, PythonFunction, Scenario, SimulatorSpec
from sbccli.fitters.base import joint_draws
from sbccli.fitters.python_fitter import PythonFitter, outline
from sbccli.simulators.base import ALL_CELLS, FitView
from sbccli.stats.pit import is_constant
from sbccli.stats.predictives import Predictive, Rank
from sbccli.values import Value, Values, describe_shape, is_plain


def check_python_arm(shop: Workshop, scenario: Scenario, arm: Arm, checked: CheckedSource) -> CheckedArm:
    experiment, probes, function = shop.experiment, checked.probes, arm.fit.python
    source, spec, labels = probes.source, scenario.simulator, arm.data.labels
    assert function
    if isinstance(source, ReplicateSource):
        given = outcomes = list(source.pool(checked.replicates[0].data))
        hidden = {*given, *source.parameters, *source.recomputed}
        check_unused_data(arm, checked.replicates[0].simulated)
    else:
        params, observations = next(halves(source))
        given, outcomes = _handed(spec, arm, function, params, observations), list(observations)
        hidden = set(params | observations)
        check_unused_data(arm, observations)
    # Fixed data must not stand in for a truth, or for what is hidden.
    fixed = [name for name in arm.data.values if name not in hidden]
    fitter = PythonFitter(function, arm.fit.draws, arm.fit.timeout, labels)
    job = Job(
        source, arm.name, fitter, arm.fit.timeout, arm.fit.draws, arm.data.values, (*fixed, *given), frozenset(), {}
    )
    requests = (job.request(dataset, sim) for sim, dataset in enumerate(probes, 1))
    left = unstacked(source.pool) if isinstance(source, ReplicateSource) else []
    hint = f"if {listing(left)} has a value for each row, list it under `pool.stack`" * bool(left)
    number, trial = try_fitter(fitter, requests, shop.worker_for(function), hint)
    simulated = probes.first(number + 1)[number].values

    warnings = [f"{function} reads none of the simulated data"] * (not trial.reads & set(outcomes))
    if isinstance(source, ReplicateSource) and source.pool.spec.replaces:
        received, premises = frozenset(given), {}
    elif isinstance(source, ReplicateSource):
        check_pool_uses_both(source.pool, checked.replicates[0], trial.reads, trial.reads)
        check_pool_grows(source.pool, checked.replicates[0])
        warnings += check_likelihood_adds_up(source, checked.replicates[0])
        if left := [name for name in left if name in trial.reads]:
            warnings.append(
                f"{function} reads {listing(left)}, which is as long as what is stacked, but is left unstacked"
            )
        received, premises = (
            frozenset(given),
            {"pooling": "unverified", "fresh_groups": groups_premise(source.pool, checked.replicates[0].fresh)},
        )
    else:
        # What it gives a posterior for is a truth, wherever the simulator draws it, unless it has read it as data.
        returned = {name for posterior in trial.fit.posteriors.values() for name in posterior}
        given = [name for name in given if name not in returned or (name in trial.reads and not spec.stan)]
        warnings += [
            f"{function} both reads and returns `{name}`, so it is not scored" for name in given if name in returned
        ]
        received = frozenset(given) - _unseen(spec, trial.reads)
        check_accept(experiment, source.data, params, observations, received - arm.unused_data.keys())
        premises = {"flat_prior": "unverified"} if experiment.flat_prior else {}
        drawn_data = {entry.name for entry in spec.likelihood if entry.is_random} & received
        if trial.reads & drawn_data and (unread := sorted(drawn_data - trial.reads - arm.unused_data.keys())):
            warnings.append(
                f"{function} does not read the simulated {listing(unread)}. If that is meant, as for held-out rows, "
                f"add `unused_data: [{', '.join(unread)}]`"
            )
    check_splits(experiment, probes, received - arm.unused_data.keys())
    readings, records, catalogues, matched, continuous = {}, [], [], set(), set[str]()
    for part, posterior in trial.fit.posteriors.items():
        posterior = {name: value for name, value in posterior.items() if name not in (*fixed, *given)}
        truths = _truths(experiment, function, posterior, simulated, source)
        matched |= truths.keys() & simulated.keys()
        if not (scenario.pool or experiment.may_be_wrong):
            _check_truths_move(
                experiment, posterior, {name: truths[name] for name in truths if name in simulated}, probes
            )
            continuous |= {name for name in truths if _is_continuous(posterior[name])} - set(experiment.flat_prior)
        formulas = {name: value.kind for name, value in posterior.items() if isinstance(value, Predictive)}
        jointly = frozenset(truths.keys() & joint_draws(posterior, 1, 0).keys())
        view = FitView(received, jointly, frozenset(), dict.fromkeys(arm.unused_data, ALL_CELLS))
        log_lik, note = simulators_log_lik(experiment, source, view, simulated, arm.data)
        if not log_lik and formulas.keys() - view.reported:
            note = f"{function} gives {listing(formulas)} as predictives, not as joint draws"
        drawn = replace(view, reported=view.reported - formulas.keys())
        found = catalogue(
            experiment, probes, drawn, truths, taken=posterior, one_sided=_cells(posterior), log_lik=(log_lik, note)
        )
        readings[part] = Reading(frozenset(truths), log_lik)
        catalogues.append(found)
        records.append(
            ArmRecord(
                name=part or arm.name,
                fingerprint="",
                model=str(function),
                method=arm.fit.method,
                effort="",
                draws=arm.fit.draws,
                simulated_data=list(checked.replicates[0].data) if checked.replicates else given,
                fixed_data=[name for name in (*fixed, *labels) if name in trial.reads],
                warnings=warnings,
                quantities=found.scored(experiment),
                log_lik_source="simulator" if log_lik else "none",
                log_lik_note=note,
                density_check="skipped",
                density_note="a Python fitter has no density",
                premises=premises,
                part=part,
                kinds=formulas,
                without_truth=sorted(posterior.keys() - truths.keys()),
                derived_left_out=list(found.derived_faults),
            )
        )
    kept = [[part, sorted(reading.stored), bool(reading.log_lik)] for part, reading in readings.items()]
    job = replace(
        job,
        fitter=replace(fitter, expected=outline(trial.fit)),
        inputs=(*fixed, *given),
        simulated=frozenset(matched if scenario.pool else {*given, *matched}),
        readings=readings,
        fits_code=shop.user_code([function.file], trial.modules),
        continuous=frozenset(continuous),
    )
    identity = [python_code(function, trial.modules), trial.versions, arm.fit.draws, kept]
    if arm.unused_data:
        identity.append(sorted(arm.unused_data))
    return CheckedArm(job, records, catalogues, trial.reads, identity, trial.versions, trial.files_read)


def _handed(spec: SimulatorSpec, arm: Arm, function: PythonFunction, params: Values, observations: Values) -> list[str]:
    """A Python `prior` does not tell its covariates from its truths, unless they replace fixed data."""
    covariates = params.keys() & arm.data.values.keys() if spec.python else {entry.name for entry in spec.covariates}
    names = [name for name in params if name in covariates] + list(observations)
    if all(name.startswith("_") for name in observations):
        raise spec.where.error(f"nothing that the likelihood simulates reaches {function}", "remove a leading `_`")
    return [name for name in names if not name.startswith("_")]


def _unseen(spec: SimulatorSpec, reads: frozenset[str]) -> set[str]:
    """Entries that the fitter is handed, but that are steps on the way to the data and not data.

    A density that took them as known would depend on the truth, and fail a correct fit.
    """
    steps = {name for entry in spec.likelihood for name in entry.names} & {entry.name for entry in spec.likelihood}
    of_truth = {entry.name for entry in spec.prior}
    of_chance: set[str] = set()
    for entry in spec.likelihood:
        if entry.is_random or of_chance & set(entry.names):
            of_chance.add(entry.name)
        elif of_truth & set(entry.names):
            of_truth.add(entry.name)
    return (steps - reads) | of_truth


def _is_continuous(value: Value) -> bool:
    if isinstance(value, Predictive):
        return value.kind in ("normal", "mixture")
    # A chain may stay where it is, but only a discrete one comes back to where it was.
    visited = [draw for draw, _ in itertools.groupby(draw.tobytes() for draw in value)]
    return len(set(visited)) == len(visited) > len(value) / 2


def _shape(value: Value) -> tuple[int, ...]:
    return value.shape if isinstance(value, Predictive) else value.shape[1:]


def _cells(posterior: Values) -> list[str]:
    return [*posterior, *all_cells({name: np.zeros(_shape(value)) for name, value in posterior.items()})]


def _truths(
    experiment: Experiment, function: PythonFunction, posterior: Values, simulated: Values, source: Source
) -> Values:
    truths = {}
    for name, value in posterior.items():
        shape, truth = _shape(value), simulated.get(name)
        if truth is not None and is_plain(truth) and truth.shape == shape:
            truths[name] = truth
        elif truth is None and isinstance(value, Rank):
            truths[name] = np.zeros(shape)
        elif truth is None and experiment.may_be_wrong:
            continue
        elif any(map(experiment.selection.wants, all_cells({name: np.zeros(shape)}))):
            if truth is None:
                raise function.where.error(
                    f"{function} returns `{name}`, but {source.giver} defines only {listing(simulated, 20)}",
                    suggest(name, simulated.keys() - posterior.keys(), f"define `{name}`, or list it under `exclude`"),
                )
            if isinstance(source, ReplicateSource):
                raise source.pool.spec.where.error(
                    f"the parameter `{name}` changes shape: {function} gives it {describe_shape(shape)} on the pooled "
                    "data, unlike its truth",
                    "if it holds the effects of new groups, give both `pool.fresh` and `pool.groups`",
                )
            true = describe_shape(truth.shape) if is_plain(truth) else "a tuple"
            raise function.where.error(
                f"`{name}` is {describe_shape(shape)} in {function}, but {true} in the simulator",
                "make them agree; an array's first axis is the draw",
            )
    return truths


def _check_truths_move(experiment: Experiment, posterior: Values, truths: Values, probes: Probes) -> None:
    fixed = fixed_truths(set(truths) | (set(experiment.flat_prior) & probes.first(1)[0].values.keys()), probes)
    for name in experiment.flat_prior:
        require_fixed(experiment, name, fixed)
    # What the fit holds constant too is no parameter.
    refuse_fixed_truths(
        experiment,
        [
            name
            for name in fixed - set(experiment.flat_prior)
            if isinstance(posterior[name], Predictive) or not is_constant(posterior[name], truths[name])
        ],
    )
