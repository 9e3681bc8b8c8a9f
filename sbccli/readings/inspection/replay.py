"""Fitting one stored simulation again, from the run's own inputs."""

import math
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sbccli.errors import InputError, listing
from sbccli.experiment.files import shown_path
from sbccli.experiment.import_isolation import as_in_a_new_process
from sbccli.experiment.load import load_experiment
from sbccli.experiment.spec import Experiment
from sbccli.fitters.base import Diagnostics
from sbccli.fitters.files.fitter import FileFitter
from sbccli.plan.planner import Plan, prepare
from sbccli.plan.reuse import in_store
from sbccli.readings.registry import reading_named
from sbccli.report.figures import Figure
from sbccli.report.files import Plotter
from sbccli.report.progress import Progress
from sbccli.runner.replay import Replay, Replayed
from sbccli.runner.simulation import Purpose
from sbccli.scoring.results import ArmResults
from sbccli.stan.replay_log import SCRIPT
from sbccli.stan.stanli.isolation import isolated
from sbccli.stats.convergence import RHAT_OF_SEPARATE_MODES
from sbccli.store.changes import changed_versions
from sbccli.store.database import Store
from sbccli.store.inputs import EXPERIMENT, INPUTS, write_inputs
from sbccli.store.record import RunRecord
from sbccli.values import Values
from sbccli.workers.base import Lost, seconds_allowed
from sbccli.workers.local import LocalExecutor

NOT_THE_SAME = "NOT the same as the stored fit. The machine may differ, or a Python fitter may not draw from its `rng`"
REFIT = "four chains in place of the one that was ranked"
_OURS = re.compile(
    r"(step[0-9]+_\w+\.(csv|json)|(data|truth)\.json|log\.txt|repeat\.sh|model(\.stan)?|(trace|pairs)\.png)"
)


def replay(
    store: Store,
    record: RunRecord,
    results: ArmResults,
    sim: int,
    target: Path,
    figures: Callable[[Replayed], list[Figure]],
    progress: Progress,
    *,
    chains: bool,
) -> tuple[list[tuple[str, str]], list[Values]]:
    """Leaves its files in `target`. Says how it went, and gives any chains."""
    arm = results.arm
    with LocalExecutor(1) as executor, isolated(executor), stored_experiment(store, record) as experiment:
        plan = _same_plan(experiment, store, record, results, progress)
        target.mkdir(parents=True, exist_ok=True)
        for path in (path for path in target.iterdir() if _OURS.fullmatch(path.name)):
            path.unlink()
        at = [job.fingerprint for job in plan.jobs].index(arm.fingerprint)
        is_refit = chains and plan.jobs[at].fitter.with_several_chains() is not plan.jobs[at].fitter
        purpose = Purpose.FOUR_CHAIN_REFIT if is_refit else Purpose.FIT
        job, task = plan.loop(store, executor, lambda: False, progress.say).again(at, sim, purpose)
        ((_, before),) = store.fits("", arm.fingerprint, sim, sim)
        work = Replay(job, target.absolute(), None if is_refit else before.seed)
        ((_, replayed),) = filter(None, executor.run(work, [task], lambda _: seconds_allowed(job.timeout)))
        if isinstance(replayed, Lost):
            return [("Fit", replayed.reason), ("Files", shown_path(target))], []
        Plotter(executor).write(target, figures(replayed), progress.warn)

    is_same = (before.posterior, before.diagnostics.status) == (replayed.posterior, replayed.fit.diagnostics.status)
    names = sorted({re.sub("^step[0-9]+", "step*", path.name) for path in target.iterdir()})
    facts = [
        ("Fit", _fit_text(replayed.fit.diagnostics)),
        ("Replay", REFIT if is_refit else "identical to the stored fit" if is_same else NOT_THE_SAME),
        ("Files", f"{shown_path(target)}: {', '.join(names)}"),
    ]
    outputs = sorted(target.glob("step*_output.csv"), key=lambda path: (len(path.name), path.name))
    if outputs and arm.method != "nuts" and replayed.posterior:
        facts.append(("Draws", shown_path(outputs[-1])))
    if isinstance(job.fitter, FileFitter):
        facts.append(("Read from", ", ".join(map(shown_path, job.fitter.paths.get(sim, [])))))
    elif (target / SCRIPT).exists():
        facts.append(("Repeat it", shlex.join(["sh", shown_path(target / SCRIPT)])))
    else:
        facts.append(("Repeat it", f"call {arm.model} with numpy.random.default_rng({before.seed}) and data.json"))
    return facts, replayed.fit.chains


@contextmanager
def stored_experiment(store: Store, record: RunRecord) -> Iterator[Experiment]:
    contents = store.inputs(record)
    if contents is None:
        raise InputError("this run's inputs were not kept", "run the experiment again first")
    with TemporaryDirectory(prefix="sbc-") as scratch:
        write_inputs(contents, Path(scratch, INPUTS))
        yield load_experiment(Path(scratch, INPUTS, EXPERIMENT), (), reading_named(record.command).needs)


def _same_plan(
    experiment: Experiment, store: Store, record: RunRecord, results: ArmResults, progress: Progress
) -> Plan:
    own = [scenario for scenario in experiment.scenarios if scenario.name == results.scenario]
    with as_in_a_new_process():
        plan, edited = in_store(prepare(experiment, progress.say, record.fallbacks, own), store)
    store.connection.rollback()
    if results.arm.fingerprint not in [job.fingerprint for job in plan.jobs]:
        changed = changed_versions(record, plan.record) + edited
        cause = f"{listing(changed)} has changed" if changed else "code that it imports has changed"
        if results.arm.is_stan and not results.arm.engine:
            cause = "an earlier release of sbc made it, with another sampler"
        if record.is_optimised:
            cause = "it was built with `stanc --O1`, which sbc no longer uses"
        raise InputError(f"this would not be the same fit: {cause}", "run the experiment again first")
    return plan


def _fit_text(found: Diagnostics) -> str:
    numbers = {"R-hat": found.rhat, "ESS": found.ess, "divergences": found.divergences}
    known = [f"{name} {value:.4g}" for name, value in numbers.items() if value is not None and not math.isnan(value)]
    status = "the chains disagree" if found.rhat > RHAT_OF_SEPARATE_MODES else found.status
    return ", ".join(filter(None, [status, *known, found.message]))
