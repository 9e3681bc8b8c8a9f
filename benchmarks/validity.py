"""How often the defaults fail a correct model: `python -m benchmarks.validity [CASE...]`."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from scipy import stats

from benchmarks.harness import measure, run_command

# Case, simulations in a run, runs. The seeds are 1, 2, ... and no run is left out.
SERIES = [("schools", 200, 100), ("regression", 200, 100), ("schools", 10_000, 1), ("regression", 10_000, 1)]
SERIES += [("conjugate", 200, 100), ("conjugate", 5000, 1)]


def main() -> None:
    print("| Case | n | Runs | Failed | 95% interval | Smallest adjusted p | Redone | Short |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    for case, n, runs in (series for series in SERIES if series[0] in sys.argv[1:] or len(sys.argv) == 1):
        failed, smallest, redone, short = 0, 1.0, 0, 0
        for seed in range(1, runs + 1):
            with TemporaryDirectory() as folder:
                failed += measure(run_command(case, folder, n, "--seed", seed)).code
                smallest = min(smallest, pd.read_csv(Path(folder, "summary.csv")).p_adjusted.min())
                (arm,) = json.loads(Path(folder, "summary.json").read_text())["arms"]
                redone, short = redone + arm["redone"], short + arm["fits"]["short"]
        interval = stats.binomtest(failed, runs).proportion_ci()
        rate = f"{interval.low:.1%} to {interval.high:.1%}" if runs > 1 else ""
        shares = f"{redone / n / runs:.1%} | {short / n / runs:.2%}"
        print(f"| `{case}` | {n:,} | {runs} | {failed} | {rate} | {smallest:.2g} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
