"""The code test and the cause, on the gallery: `python -m benchmarks.gallery [power|cause|validity|glmm]...`."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from scipy import stats

import sbccli
from benchmarks.harness import ROOT, experiment
from benchmarks.power import Cost, cost_of, plan_of
from sbccli.api import engines
from sbccli.checks.densities import MAY_DIFFER
from sbccli.readings.calibration import reading
from sbccli.store.record import Confirmation

GALLERY = {path.stem: path for path in sorted((ROOT / "experiments" / "gallery").glob("*.yaml"))}
OF_THE_SAMPLER = ("advi", "funnel", "label_switching")
BUGS = [name for name in GALLERY if name not in OF_THE_SAMPLER]
MISTAKE = "scenarios=[version=mistake]"
POOL, SEEDS, RUNS = 1000, 10, 100
# Correct models on which ordinary fits fail.
BADLY_MIXING = {
    "funnel": (GALLERY["funnel"], [MISTAKE]),
    "label_switching": (GALLERY["label_switching"], [MISTAKE]),
    "banana": (experiment("banana"), []),
}


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def costs_of(name: str) -> list[Cost]:
    return [cost_of(plan_of(GALLERY[name], [MISTAKE, f"fit.effort={effort}"]), POOL) for effort in ("code", "auto")]


def power() -> None:
    header("Mistake", "Simulations", "ms each", "Seconds", "Times less", "With the pilots")
    ratios = []
    with ProcessPoolExecutor(2) as workers:
        for name, (code, auto) in zip(BUGS, workers.map(costs_of, BUGS), strict=True):
            with_pilots = (auto.seconds + auto.seconds_of_pilots) / (code.seconds + code.seconds_of_pilots)
            ratios.append((auto.seconds / code.seconds, with_pilots))
            row(
                f"`{name}`",
                f"{code.simulations:.0f} / {auto.simulations:.0f}",
                f"{1000 * code.seconds_each:.1f} / {1000 * auto.seconds_each:.0f}",
                f"{code.seconds:.2g} / {auto.seconds:.2g}",
                *(f"{ratio:.1f}" for ratio in ratios[-1]),
            )
    row("Median", "", "", "", *(f"{median(column):.1f}" for column in zip(*ratios, strict=True)))


def glmm() -> None:
    code, auto = (cost_of(plan_of(experiment("glmm"), [f"fit.effort={effort}"]), 200) for effort in ("code", "auto"))
    print(f"\nOn glmm: {1000 * code.seconds_each:.0f} ms against {1000 * auto.seconds_each:.0f} ms", flush=True)


def without_densities() -> AbstractContextManager[object]:
    return mock.patch("sbccli.prior.mode.compare_with_simulator", return_value=MAY_DIFFER)


def without_confirmation() -> AbstractContextManager[object]:
    """Compiling would lend its time to the code test."""
    return mock.patch.object(engines, "confirm", return_value=Confirmation("unavailable", "left out of the benchmark"))


def cause_of(name: str, seed: int) -> tuple[str, float]:
    """With the time that the code test adds to the rest of the run."""
    seconds = []

    def timed(step: str) -> AbstractContextManager[object]:
        function = getattr(reading, step)

        def wrapper(*arguments: Any) -> Any:
            start = time.perf_counter()
            answer = function(*arguments)
            seconds.append(time.perf_counter() - start)
            return answer

        return mock.patch.object(reading, step, wrapper)

    with TemporaryDirectory() as folder, without_confirmation(), timed("with_code_tests"), timed("find_causes"):
        start = time.perf_counter()
        result = sbccli.run(GALLERY[name], set=[MISTAKE], seed=seed, out=folder, workers=2, plots=False)
        return result.cause or "no failure", sum(seconds) / (time.perf_counter() - start - sum(seconds))


def cause() -> None:
    header("Entry", "Right", "Right without comparing densities", "Time added then, median and most")
    for name in GALLERY:
        usual = [cause_of(name, seed)[0] for seed in range(1, SEEDS + 1)]
        with without_densities():
            causes, shares = zip(*(cause_of(name, seed) for seed in range(1, SEEDS + 1)), strict=True)
        row(f"`{name}`", tally(name, usual), tally(name, causes), f"{median(shares):.0%}, {max(shares):.0%}")


def tally(name: str, causes: Sequence[str]) -> str:
    counts = Counter(causes)
    right = counts.pop("sampler" if name in OF_THE_SAMPLER else "code", 0)
    return "; ".join([str(right), *(f"{count} {found}" for found, count in counts.items())])


def code_test_of(name: str, seed: int, n_sims: int = 200) -> tuple[str, float]:
    path, settings = BADLY_MIXING[name]
    with TemporaryDirectory() as folder, without_densities(), without_confirmation():
        options: dict[str, Any] = {"seed": seed, "n_sims": n_sims, "out": folder, "workers": 1, "plots": False}
        result = sbccli.run(path, set=[*settings, "fit.effort=code"], **options)
        return str(result.verdict), result.summary.p_adjusted.min()


def validity() -> None:
    header("Model", f"Failures in {RUNS} runs of 200", "95% interval", "Inconclusive", "At 10,000 simulations")
    with ProcessPoolExecutor(2) as workers:
        for name in BADLY_MIXING:
            long_run = workers.submit(code_test_of, name, 1, 10_000)
            verdicts = Counter(verdict for verdict, _ in workers.map(code_test_of, [name] * RUNS, range(1, RUNS + 1)))
            interval = stats.binomtest(verdicts["fail"], RUNS).proportion_ci()
            verdict, p = long_run.result()
            rate = f"{interval.low:.1%} to {interval.high:.1%}"
            row(
                f"`{name}`", verdicts["fail"], rate, verdicts["inconclusive"], f"{verdict}, smallest adjusted p {p:.2g}"
            )


if __name__ == "__main__":
    for part in (power, glmm, cause, validity):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
