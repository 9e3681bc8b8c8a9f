"""The functions of the API. They import the rest only when called, so that workers can start meanwhile."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from sbccli.api.arguments import (
    Changes,
    ExperimentLike,
    Options,
    PathLike,
    as_progress,
    as_seconds,
    as_whole,
    require_keywords,
    worker_count,
)
from sbccli.api.executors import executors
from sbccli.errors import InputError
from sbccli.readings.registry import MAIN, reading_named
from sbccli.report.plot_style import Size, plot_style
from sbccli.report.progress import Progress

if TYPE_CHECKING:
    from sbccli.api.checking import CheckResult
    from sbccli.api.results import Result
    from sbccli.api.simulating import Simulated
    from sbccli.api.stored_result import StoredResult


def run(
    experiment: ExperimentLike, *, fail_fast: bool = False, junit: PathLike | None = None, **options: Unpack[Options]
) -> StoredResult:
    """Run simulation-based calibration, or resume it, and write its report.

    `experiment` is the path of a YAML file, a dict of its keys in which a simulator or fitter may be a callable, or the
    path of a Stan program whose observed data are `data`. For the other two, `data` replaces some of their data.
    The options are those of `sbc run`: `out`, `n_sims`, `budget`, `seed`, `set`, `scenarios`, `workers`, `scheduler`,
    `plots`, `format`, `size` and `fresh`. `progress=True` prints what the command would.

    Bad input raises InputError. A miscalibrated model raises nothing: see the result's `verdict`.
    """
    own = {"fail_fast": bool(fail_fast), "junit": Path(junit) if junit else None}
    return cast("StoredResult", execute(MAIN, experiment, own, **options))


def design(experiment: ExperimentLike, **options: Unpack[Options]) -> Result:
    """Could the data answer the question? It takes the options of `run`, and also a report folder as `experiment`."""
    return execute("design", experiment, {}, **options)


def bias(experiment: ExperimentLike, **options: Unpack[Options]) -> StoredResult:
    """How wrong is the estimate? It takes the options of `run`, and also a report folder as `experiment`."""
    return cast("StoredResult", execute("bias", experiment, {}, **options))


def ensemble(experiment: ExperimentLike, **options: Unpack[Options]) -> Result:
    """What does the prior imply? A prior predictive check, with the options of `run`."""
    return execute("ensemble", experiment, {}, **options)


def check(
    experiment: ExperimentLike,
    *,
    command: str | None = None,
    progress: bool | Progress = False,
    **changes: Unpack[Changes],
) -> CheckResult:
    """Find all that can be found wrong before the first fit, for `command` or else for the likeliest one."""
    require_keywords("check", changes, Changes.__annotations__)
    listener = as_progress(progress)
    with executors(1, None, listener.say) as (_, local):
        from sbccli.api.checking import check_for, given_experiment
        from sbccli.stan.stanli.isolation import isolated

        with isolated(local):
            return check_for(command, given_experiment(_path_or_dict(experiment), **changes), local, listener)


def simulate(
    experiment: ExperimentLike,
    out: PathLike,
    *,
    arm: str | None = None,
    command: str | None = None,
    workers: int | None = None,
    progress: bool | Progress = False,
    **changes: Unpack[Changes],
) -> Simulated:
    """Write the datasets that `run` would fit to the folder `out`, as data_SIM.json and truth_SIM.json."""
    require_keywords("simulate", changes, Changes.__annotations__)
    listener = as_progress(progress)
    with executors(worker_count(workers), None, listener.say) as (_, local):
        from sbccli.api.checking import given_experiment
        from sbccli.api.simulating import write_datasets
        from sbccli.stan.stanli.isolation import isolated

        with isolated(local):
            given = given_experiment(_path_or_dict(experiment), **changes)
            return write_datasets(command, given, arm, Path(out), local, listener)


def load(folder: PathLike, *, run: int | None = None) -> StoredResult:
    """A stored run of a report folder: the one with this number, or else the latest. It fits and writes nothing."""
    from sbccli.api.stored_result import StoredResult

    return StoredResult.of_folder(Path(folder), None if run is None else as_whole("run", run))


def execute(
    command: str,
    experiment: ExperimentLike,
    own_options: Mapping[str, Any],
    *,
    out: PathLike | None = None,
    budget: str | float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    plots: bool = True,
    format: str = "png",
    size: Size | None = None,
    fresh: bool = False,
    progress: bool | Progress = False,
    **changes: Unpack[Changes],
) -> Result:
    """Any reading that takes an experiment."""
    require_keywords(command, changes, Options.__annotations__)
    source, listener = _path_or_dict(experiment), as_progress(progress)
    if budget is not None and changes.get("n_sims") is not None:
        raise InputError("--budget chooses the number of simulations", "give only one of --budget and --n-sims")
    seconds, style = None if budget is None else as_seconds(budget), plot_style(format, size)
    with executors(worker_count(workers), scheduler, listener.say) as (executor, local):
        from sbccli.api.checking import given_experiment
        from sbccli.api.fitting import Steps, locate
        from sbccli.report.files import Plotter
        from sbccli.stan.stanli.isolation import isolated

        reading = reading_named(command, **own_options)
        reading.before_start()
        source, folder = locate(source, out)
        steps = Steps(reading, folder, executor, Plotter(local, style) if plots else None, listener, fresh)
        with isolated(local):
            return steps.answer(given_experiment(source, **changes), seconds)


def _path_or_dict(experiment: ExperimentLike) -> Path | Mapping[str, Any]:
    if not isinstance(experiment, Mapping | str | os.PathLike):
        raise InputError(f"an experiment is a path or a dict, not {type(experiment).__name__}")
    return experiment if isinstance(experiment, Mapping) else Path(experiment)
