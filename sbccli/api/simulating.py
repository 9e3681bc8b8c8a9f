"""The steps of `sbc simulate`: the datasets of a run, as files for a fitter elsewhere."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from sbccli.api.callables import DRAWN
from sbccli.api.checking import reading_for
from sbccli.api.engines import with_fallbacks
from sbccli.api.from_python import GivenExperiment
from sbccli.errors import InputError, Location, require_known
from sbccli.experiment.dataset_files import data_file_name, truth_file_name
from sbccli.experiment.files import shown_path
from sbccli.experiment.import_isolation import as_in_a_new_process
from sbccli.experiment.spec import DEFAULT, Experiment
from sbccli.plan.planner import Plan, prepare
from sbccli.report.progress import Progress
from sbccli.report.terminal import Screen, as_text
from sbccli.report.wording import counted
from sbccli.runner.datasets import Dataset
from sbccli.runner.export import DrawOnly
from sbccli.runner.simulation import Job, Task
from sbccli.stan.inputs import as_declared, as_json
from sbccli.store.codec import decode
from sbccli.store.database import open_store
from sbccli.store.outcome import Outcome
from sbccli.workers.base import Executor


@dataclass(frozen=True, repr=False)
class Simulated:
    folder: Path
    count: int
    """Of the datasets that were written, in all scenarios."""
    facts: list[tuple[str, str]]

    def show(self, screen: Screen) -> None:
        screen.columns(self.facts)

    def __repr__(self) -> str:
        return as_text(self.show)


def write_datasets(
    command: str | None, given: GivenExperiment, arm: str | None, folder: Path, executor: Executor, progress: Progress
) -> Simulated:
    needs = reading_for(command, given).needs
    if not needs.fits:
        raise InputError("this experiment has a prior, but no data to write", "give its simulator a `likelihood`")
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"{shown_path(folder)} is not a folder", "choose another --out")
    experiment = given.load(replace(needs, only_datasets=True, takes_closed_form=False))
    return with_fallbacks(partial(_write, experiment, arm, folder, executor, progress))


def _write(
    experiment: Experiment,
    arm: str | None,
    folder: Path,
    executor: Executor,
    progress: Progress,
    fallbacks: Mapping[str, str],
) -> Simulated:
    with as_in_a_new_process():
        plan = prepare(experiment, progress.say, fallbacks)
    for text in plan.record.all_warnings:
        progress.warn(text)
    jobs = [_chosen_job(plan, scenario.name, arm) for scenario in experiment.scenarios]
    folder.mkdir(parents=True, exist_ok=True)
    # Nothing is put in place unless all of it can be.
    with TemporaryDirectory(prefix=".sbc-", dir=folder) as scratch:
        names, truths, count = [], {}, 0
        for job, sim, outcome in _datasets(replace(plan, jobs=tuple(jobs)), executor, progress):
            values = decode(outcome.dataset or b"")
            data = job.request(Dataset(values), sim).data
            truths = {name: value for name, value in values.items() if name not in data and not name.startswith(DRAWN)}
            data = as_declared(data, job.program.interface.inputs) if job.program else data
            names.append(_staged(Path(scratch), folder, job, data_file_name(sim), as_json(data, is_strict=True)))
            names.append(_staged(Path(scratch), folder, job, truth_file_name(sim), as_json(truths, is_strict=True)))
            count += 1
        programs = [(job, job.program) for job in jobs if job.program and job.program.source.is_derived]
        names += [_staged(Path(scratch), folder, job, one.name, one.source.file.content) for job, one in programs]
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(Path(scratch, name), folder / name)
    if any(one.pool and not any(arm.fit.files for arm in one.arms) for one in experiment.scenarios):
        progress.warn(
            "these truths come from a fit, so renaming its arm or changing its options would give other datasets"
        )
    if count and not truths:
        progress.warn("the simulator does not set its truths apart, so they are among the data. A `model:` would")
    place = shown_path(folder) + ("" if experiment.scenarios[0].name == DEFAULT else "/SCENARIO")
    facts = [("Written", f"{counted(count, 'dataset')}, as {place}/data_SIM.json and truth_SIM.json")]
    if program := jobs[0].program:
        facts.append(("Fit them with", f"{place}/{program.name}" if programs else program.source.file.shown))
    facts.append(("Then", "name the draws under `fit.files`, and use `sbc run` with the same options"))
    return Simulated(folder.absolute(), count, facts)


def _chosen_job(plan: Plan, scenario: str, arm: str | None) -> Job:
    """Arms may differ in their data, so by default it is one whose fits will be files."""
    arms = next(one.arms for one in plan.experiment.scenarios if one.name == scenario)
    if arm:
        require_known(arm, [one.name for one in arms], "arm", Location("--arm"))
    names = [arm] if arm else [one.name for one in arms if one.fit.files] or [one.name for one in arms]
    first, *others = [job for job in plan.jobs if job.source.scenario == scenario and job.arm in names]
    has_own_data = any(one.own_data for one in arms if one.name in names)
    for job in others:
        if has_own_data or (job.datasets_fingerprint, {*job.inputs}) != (first.datasets_fingerprint, {*first.inputs}):
            raise InputError(f"the arms `{first.arm}` and `{job.arm}` get different data", "choose one with --arm")
    return first


def _datasets(plan: Plan, executor: Executor, progress: Progress) -> Iterator[tuple[Job, int, Outcome]]:
    with open_store(Path(":memory:")) as store:
        loop, jobs = plan.loop(store, executor, lambda: False, progress.say), range(len(plan.jobs))
        loop.prepare(list(jobs))
        lost: list[tuple[int, str]] = []

        def tasks() -> Iterator[Task]:
            for task in (Task(job, sim) for job in jobs for sim in range(1, plan.record.n_sims + 1)):
                if isinstance(ready := loop.completed(task), Task):
                    yield ready
                else:
                    lost.append((task.sim, ready.diagnostics.message))

        for task, outcome in loop.outcomes(tasks(), DrawOnly):
            if outcome.dataset:
                yield plan.jobs[task.job], task.sim, outcome
            else:
                lost.append((task.sim, outcome.diagnostics.message))
    if lost:
        sim, reason = min(lost)
        progress.warn(f"{counted(len(lost), 'simulation')} gave no dataset and got no files, such as {sim}: {reason}")


def _staged(scratch: Path, folder: Path, job: Job, name: str, content: bytes) -> Path:
    """Its path within the folder. Fits of an earlier dataset must never come to lie beside a new one."""
    path = Path("" if job.source.scenario == DEFAULT else job.source.scenario, name)
    if ".." in path.parts or path.is_absolute():
        raise InputError(f"the scenario `{job.source.scenario}` cannot name a folder", "give it another label")
    if (folder / path).exists() and not ((folder / path).is_file() and (folder / path).read_bytes() == content):
        raise InputError(
            f"{shown_path(folder / path)} holds something else, and is never overwritten",
            "choose another --out, or remove the old datasets together with their fits",
        )
    (scratch / path).parent.mkdir(parents=True, exist_ok=True)
    (scratch / path).write_bytes(content)
    return path
