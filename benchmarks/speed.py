"""Whole processes side by side: `python -m benchmarks.speed [CASE ...]`."""

import shutil
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import ENVIRONMENT, experiment, measure, run_command, stock_build
from sbccli.stan.cmdstan.toolchain import ensure_toolchain

# Simulations in a run, and the target for the defaults.
CASES = {
    "schools": (1000, 5),
    "regression": (1000, 5),
    "glmm": (100, 4),
    "ode": (30, None),
    "gp": (100, None),
    "wide": (30, None),
    "varying": (100, None),
    "irt": (60, None),
    "autoregression": (100, None),
}
MEAN_TARGET, SLOWEST_TARGET, SAME_SETTINGS_TARGET = 5, 3, 2
EDITED, SIMS_AFTER_EDIT, EDIT_TARGET = ("schools", "regression"), 200, 10
BASELINE_SETTINGS = "fit={chains: 1, iter_warmup: 1000, iter_sampling: 1000}"
BASELINE = [sys.executable, "-m", "benchmarks.baseline"]


def ratio(times: float, target: float | None = None) -> str:
    verdict = "" if target is None else f" (target {target:g}x {'met' if times >= target else 'MISSED'})"
    return f"{times:.1f}x{verdict}"


def seconds_of_sbc(case: str | Path, n: int, *extra: object) -> float:
    """One run in twenty fails by chance. Its time counts all the same, confirmation included."""
    with TemporaryDirectory() as out:
        return measure(run_command(case, out, n, *extra), codes=(0, 1, 3)).seconds


def warm(cases: list[str]) -> None:
    print("| Case | n | Baseline | Defaults | The baseline's settings |\n|---|---|---|---|---|", flush=True)
    defaults, same_settings = [], []
    for case in cases:
        n, target = CASES[case]
        executable = stock_build(case)
        auto = seconds_of_sbc(case, n)
        baseline = measure([*BASELINE, case, executable, n], codes=[0]).seconds
        exact = seconds_of_sbc(case, n, "--set", BASELINE_SETTINGS)
        defaults.append(baseline / auto)
        same_settings.append(baseline / exact)
        cells = f"{auto:.1f} s, {ratio(defaults[-1], target)} | {exact:.1f} s, {ratio(same_settings[-1])}"
        print(f"| `{case}` | {n:,} | {baseline:.1f} s | {cells} |", flush=True)
    means = ratio(statistics.geometric_mean(defaults), MEAN_TARGET)
    means += f" | {ratio(statistics.geometric_mean(same_settings), SAME_SETTINGS_TARGET)}"
    print(f"| Geometric mean | | | {means} |")
    print(f"| Slowest | | | {ratio(min(defaults), SLOWEST_TARGET)} | {ratio(min(same_settings))} |\n", flush=True)


def after_an_edit(cases: list[str]) -> None:
    print("| First run after an edit | n | Baseline, compiling | Defaults |\n|---|---|---|---|", flush=True)
    toolchain = ensure_toolchain(print)
    environment = ENVIRONMENT | toolchain.build_environment() | {"CMDSTAN": str(toolchain.path)}
    for case in cases:
        with TemporaryDirectory() as folder:
            copy = Path(shutil.copy(experiment(case), folder))
            model = copy.with_suffix(".stan")
            code = experiment(case).with_suffix(".stan").read_text()
            model.write_text(f"{code}generated quantities {{ real edited = 1; }}\n")
            ours = seconds_of_sbc(copy, SIMS_AFTER_EDIT)
            baseline = measure([*BASELINE, case, model, SIMS_AFTER_EDIT], codes=[0], environment=environment).seconds
        cell = f"{ours:.1f} s, {ratio(baseline / ours, EDIT_TARGET)}"
        print(f"| `{case}` | {SIMS_AFTER_EDIT} | {baseline:.1f} s | {cell} |", flush=True)


if __name__ == "__main__":
    chosen = sys.argv[1:] or list(CASES)
    warm(chosen)
    after_an_edit([case for case in chosen if case in EDITED])
