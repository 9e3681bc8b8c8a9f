"""Whole processes side by side: `python -m benchmarks.speed [CASE ...]`."""

import statistics
import sys
from tempfile import TemporaryDirectory

from benchmarks.harness import SBC, experiment, measure, run_command, stock_build

# Simulations, repeats, and the targets for the defaults and for the baseline's own settings.
CASES = {
    "schools": (500, 3, 3, 1.5),
    "regression": (500, 3, 3, 1.5),
    "glmm": (100, 1, 4, 1.5),
    "ode": (30, 1, None, None),
    "gp": (100, 1, None, None),
    "wide": (30, 1, None, None),
}
BASELINE_SETTINGS = "fit={chains: 1, iter_warmup: 1000, iter_sampling: 1000}"


def cell(seconds: float, baseline: float, target: float | None) -> str:
    verdict = "" if target is None else f" (target {target:g}x {'met' if baseline / seconds >= target else 'MISSED'})"
    return f"{seconds:.1f} s, {baseline / seconds:.2f}x{verdict}"


def main(cases: list[str]) -> None:
    print("| Case | n | baseline | defaults | the baseline's own settings |\n|---|---|---|---|---|", flush=True)
    for case in cases:
        n, repeats, auto_target, exact_target = CASES[case]
        measure([*SBC, "check", experiment(case)])
        with TemporaryDirectory() as out:
            commands = [
                [sys.executable, "-m", "benchmarks.baseline", case, stock_build(case), n],
                run_command(case, out, n),
                run_command(case, out, n, "--set", BASELINE_SETTINGS),
            ]
            # Interleaved, so that a change in the machine's speed falls on all three alike.
            rounds = [
                [measure(command, codes=(0, 1, 3) if at else (0,)).seconds for at, command in enumerate(commands)]
                for _ in range(repeats)
            ]
        baseline, auto, exact = map(statistics.median, zip(*rounds, strict=True))
        cells = [cell(auto, baseline, auto_target), cell(exact, baseline, exact_target)]
        print(f"| `{case}` | {n} | {baseline:.1f} s | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
