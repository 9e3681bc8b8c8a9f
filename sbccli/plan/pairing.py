"""Which files hold the fit of each simulation. A fit of the wrong dataset would fail a correct model."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sbccli.checks.mode import Mode
from sbccli.errors import SimulationError
from sbccli.experiment.dataset_files import DatasetFiles, data_file_name, numbers_in_names
from sbccli.experiment.file_patterns import SCENARIO, SIM, FilePattern
from sbccli.experiment.file_reads import MISSING, digest_of
from sbccli.experiment.files import shown_path
from sbccli.experiment.spec import Arm, Experiment
from sbccli.fitters.base import WHOLE, Request
from sbccli.fitters.files.fitter import FileFitter
from sbccli.runner.simulation import Job
from sbccli.simulators.file_simulator import FileSimulator
from sbccli.values import Values, leaves, same_value
from sbccli.workers.local import usable_cores

MAX_MISSING_NAMED = 20


def _datasets(mode: Mode) -> Sequence[DatasetFiles]:
    simulator = mode.trials.source.simulator
    return simulator.files if isinstance(simulator, FileSimulator) else ()


def _numbers(mode: Mode) -> Sequence[int]:
    """What `{sim}` stands for in each simulation."""
    written = [files.number for files in _datasets(mode) if files.number is not None]
    return written or range(1, mode.trials.source.size + 1)


def paired_fitter(mode: Mode, arm: Arm) -> FileFitter:
    experiment, pattern = mode.context.experiment, arm.fit.files
    if pattern is None or experiment.needs.only_datasets:
        return FileFitter(pattern or FilePattern("the fitter", arm.where, {}), arm.fit.draws)
    by_number = _by_number(pattern)
    datasets, numbers = _datasets(mode), _numbers(mode)
    _require_one_reading(pattern, by_number, datasets)
    known = numbers if isinstance(numbers, range) else set(numbers)
    if extra := [number for number in by_number if number not in known]:
        raise pattern.where.error(
            f"{shown_path(by_number[extra[0]][0])} has no dataset: `{SIM}` runs from {numbers[0]}"
            + (f" to {numbers[-1]}, for {len(numbers):,} datasets" if datasets else ""),
            "give each fit the number of its dataset",
        )
    used = enumerate(numbers[: experiment.n_sims], 1)
    paths = {sim: by_number[number] for sim, number in used if number in by_number}
    if not paths:
        raise pattern.where.error(f"none of the first {experiment.n_sims:,} simulations has a fit", "raise `n_sims`")
    if len(paths) < len(by_number) and not datasets:
        mode.context.warnings.append(f"the fits in `{pattern}` after simulation {experiment.n_sims:,} are not used")
    names = [os.path.basename(files.path) for files in datasets] or map(data_file_name, range(1, max(by_number) + 2))
    sims_by_name = {name: sim for sim, name in enumerate(names, 1)}
    return FileFitter(pattern, arm.fit.draws, paths, sims_by_name if len(sims_by_name) >= len(datasets) else {})


def missing_files(mode: Mode, fitter: FileFitter) -> dict[str, str]:
    numbers = enumerate(_numbers(mode)[: mode.context.experiment.n_sims], 1)
    missing = [(sim, number) for sim, number in numbers if sim not in fitter.paths]
    return {str(sim): fitter.origin.for_number(number) for sim, number in missing[:MAX_MISSING_NAMED]}


def _by_number(pattern: FilePattern) -> dict[int, list[str]]:
    found = defaultdict(list)
    for path, number in pattern.numbers.items():
        found[number or 0].append(path)
    if not found:
        raise pattern.where.error(
            f"no file matches `{pattern}`",
            "paths start from the experiment's folder; `sbc simulate` writes the datasets that are to be fitted",
        )
    return dict(sorted(found.items()))


def _require_one_reading(pattern: FilePattern, fits: Mapping[int, list[str]], datasets: Sequence[DatasetFiles]) -> None:
    """The fits may follow the numbers in the datasets' names, where those are not their places in order."""
    if not datasets or datasets[0].number is not None:
        return
    written = numbers_in_names(datasets)
    apart = [(sim, number) for sim, number in enumerate(written, 1) if sim != number]
    if apart and fits.keys() <= set(written):
        sim, number = apart[0]
        raise pattern.where.error(
            f"{datasets[sim - 1].shown} is dataset {sim} in order, so its fit could be number {sim} or {number}",
            f"to pair them by the numbers in their names, write `{SIM}` for that number in `simulator.files` too",
        )


def require_own_fits_for_scenarios(experiment: Experiment) -> None:
    owners: dict[str, tuple[str, object]] = {}
    for scenario in experiment.scenarios:
        datasets = scenario.simulator.files.numbers if scenario.simulator.files else scenario.name
        for pattern in (arm.fit.files for arm in scenario.arms if arm.fit.files and arm.fit.files.numbers):
            path = next(iter(pattern.numbers))
            other, its_datasets = owners.setdefault(path, (scenario.name, datasets))
            if its_datasets != datasets:
                raise pattern.where.error(
                    f"{shown_path(path)} would be a fit of both `{other}` and `{scenario.name}`, whose datasets differ",
                    f'give each scenario its own files, as in "fits/{SCENARIO}/{SIM}/*.csv"',
                )


def _digest(paths: Sequence[str]) -> str:
    # Reading the fit will say what is wrong with a file that cannot be opened.
    digests = [bytes.fromhex(digest) for digest in map(digest_of, paths) if digest != MISSING]
    return hashlib.sha256(b"".join(digests)).hexdigest()[:24]


def digests_of_fits(job: Job, fitter: FileFitter) -> dict[int, str]:
    """By simulation. Refuses one fit that stands for two datasets."""
    with ThreadPoolExecutor(usable_cores()) as threads:
        digests = dict(zip(fitter.paths, threads.map(_digest, fitter.paths.values(), buffersize=64), strict=True))
    firsts: dict[str, int] = {}
    for sim, digest in digests.items():
        first = firsts.setdefault(digest, sim)
        if first != sim and _cannot_share_a_fit(job, fitter, first, sim):
            raise fitter.origin.where.error(
                f"{shown_path(fitter.paths[first][0])} and {shown_path(fitter.paths[sim][0])} have the same draws, "
                "though their datasets differ",
                "fit each dataset on its own",
            )
    return digests


def _cannot_share_a_fit(job: Job, fitter: FileFitter, *sims: int) -> bool:
    """Counts or a discrete parameter can give the same draws by right, and two empty files are alike too."""
    try:
        first, second = (job.request(job.source.draw(sim), sim).data for sim in sims)
    except SimulationError:
        return False
    differing = {
        name: first[name] for name in first.keys() & second.keys() if not same_value(first[name], second[name])
    }
    if not _has_fractions(differing):
        return False
    return _has_fractions(fitter.fit(Request({}, 0, job.wanted, sim=sims[0])).posteriors.get(WHOLE, {}))


def _has_fractions(values: Values) -> bool:
    return any((leaf != np.round(leaf)).any() for name, value in values.items() for _, leaf in leaves(name, value))
