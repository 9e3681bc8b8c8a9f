"""One fit of a Python fitter before the run: nothing else tells which arms and quantities it gives."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial

from sbccli.experiment.file_reads import FileRead, UserCode
from sbccli.experiment.files import SourceFile
from sbccli.experiment.imports import imported_files, imported_versions
from sbccli.experiment.spec import PYTHON
from sbccli.experiment.user_code import WatchedData
from sbccli.fitters.base import Fit, Request, Status
from sbccli.fitters.python_fitter import PythonFitter
from sbccli.stats.rounding import Rounding
from sbccli.values import Values
from sbccli.workers.base import Executor, Lost, seconds_allowed

MAX_TRIES, MAX_SLOW_TRIES, WATCHED_TRIES = 8, 3, 4
# Libraries can take long to import, and that is no part of a fit.
SECONDS_TO_IMPORT = 60.0


@dataclass(frozen=True)
class TrialFit:
    fit: Fit
    reads: frozenset[str]
    modules: tuple[SourceFile, ...]
    versions: dict[str, str]
    files_read: list[FileRead]
    seconds: float
    method: str = PYTHON
    rounding: Rounding | None = None
    without_truth: Collection[str] = ()
    """Variables in files that were not read for that reason."""
    shares_seed: bool = False

    def posteriors_without(self, inputs: Collection[str]) -> dict[str, Values]:
        parts = self.fit.posteriors.items()
        return {part: {name: value for name, value in found.items() if name not in inputs} for part, found in parts}


@dataclass(frozen=True)
class _Try:
    fitter: PythonFitter

    def __call__(self, task: tuple[Request, bool]) -> TrialFit:
        request, is_watched = task
        reads = set() if is_watched else {*request.data, *self.fitter.labels}
        start = time.perf_counter()
        fit = self.fitter.fit(request, partial(WatchedData.of, reads=reads) if is_watched else dict)
        seconds = time.perf_counter() - start
        script, modules = self.fitter.function.file, tuple(imported_files())
        files_read = UserCode((script,), modules).reads()
        return TrialFit(fit, frozenset(reads), modules, imported_versions([script, *modules]), files_read, seconds)


def try_fitter(
    fitter: PythonFitter, requests: Iterable[Request], executor: Executor, hint: str = ""
) -> tuple[int, TrialFit]:
    """The first request that it fits, by position. It runs in a worker, where it may hang or crash."""
    work, problems, slow = _Try(fitter), [], 0
    for number, request in zip(range(MAX_TRIES), requests, strict=False):
        # Some libraries take nothing but a plain dict, so the later tries get one.
        tasks = [(request, number < WATCHED_TRIES)]
        ((_, trial),) = filter(
            None, executor.run(work, tasks, lambda _: seconds_allowed(fitter.timeout) + SECONDS_TO_IMPORT)
        )
        if isinstance(trial, TrialFit) and trial.fit.posteriors:
            return number, trial
        problems.append(trial.reason if isinstance(trial, Lost) else trial.fit.diagnostics.message)
        slow += trial.timed_out if isinstance(trial, Lost) else trial.fit.diagnostics.status is Status.TIMEOUT
        if slow == MAX_SLOW_TRIES:
            break
    raise fitter.function.where.error(
        f"{fitter.function} failed in all {len(problems)} trial fits: {problems[0]}",
        "raise `fit.timeout`" if slow else hint,
    )
