"""Start-up, plots, and large runs: `python -m benchmarks.scale`."""

import os
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import pandas as pd

from benchmarks.harness import ROOT, SBC, experiment, measure, run_command
from sbccli.experiment.load import load_experiment
from sbccli.fitters.base import WHOLE
from sbccli.plan.planner import prepare
from sbccli.runner.simulation import Simulate, Task

# Prints the peak memory of the launching process alone, in MB, after running it.
WITH_MEMORY = [
    sys.executable,
    "-c",
    "import atexit, re; from sbccli.cli.main import main; "
    "atexit.register(lambda: print(int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]) // 1024)); "
    "main()",
]


def row(what: str, figure: float, unit: str, limit: float) -> None:
    print(f"| {what} | {figure:.3g} {unit} | {limit:g} {unit}, {'met' if figure <= limit else 'MISSED'} |", flush=True)


def median_seconds(command: list[object], repeats: int) -> float:
    return statistics.median(measure(command).seconds for _ in range(repeats))


def megabytes(command: list[object]) -> float:
    return float(measure([*WITH_MEMORY, *command[len(SBC) :]]).text.split()[-1])


def simulator_share(case: str, out: Path) -> float:
    """The percentage of a worker's time that goes to drawing datasets and to their log-likelihood."""

    measure(run_command(case, out, 40))
    (job,) = prepare(load_experiment(experiment(case)), print, {}).jobs
    dataset = job.source.draw(1)
    request = job.request(dataset, 1)
    draws, log_lik = job.fitter.fit(request).posteriors[WHOLE], job.stored[WHOLE].log_lik
    ours = timeit(lambda: (job.source.draw(1), log_lik.evaluate(dataset.values, request, draws)), number=50) / 50
    return 100 * ours / (ours + pd.read_csv(out / "fits.csv").seconds.mean())


def growth_of_a_worker(case: str, fits: int, settled: int = 1000) -> float:
    """In MB, after its first fits. This process does a worker's part."""
    work, sizes = Simulate(prepare(load_experiment(experiment(case)), print, {}).jobs), []
    for sim in range(1, fits + 1):
        work(Task(0, sim))
        if sim in (settled, fits):
            sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20)
    return sizes[1] - sizes[0]


def other_commands(out: Path) -> None:
    planted = [*SBC, "run", experiment("planted"), "--out", out, "--fresh", "--no-plots"]
    row("`planted`: 20,000 fits by Python functions, no plots", median_seconds(planted, 3), "s", 20)
    row("`sbc widen` on that run, no plots", median_seconds([*SBC, "widen", out, "--no-plots"], 3), "s", 5)
    for command, file, limit in (("design", "media_mix_design.yaml", 2), ("ensemble", "roi_ensemble.yaml", 5)):
        whole = [*SBC, command, ROOT / "experiments" / file, "--out", out / command]
        row(f"`sbc {command}` on `{file}`, with plots", median_seconds(whole, 3), "s", limit)


def main() -> None:
    print("| Job | Measured | Limit |\n|---|---|---|", flush=True)
    row("`sbc --help`", median_seconds([*SBC, "--help"], 9), "s", 0.3)
    with TemporaryDirectory() as folder:
        out = Path(folder, "runs")
        other_commands(Path(folder, "planted"))
        for case in ("schools", "regression", "glmm", "gp"):
            row(f"YAML simulator and log-likelihood, `{case}`", simulator_share(case, out), "%", 10)

        measure(run_command("regression", out, 200, "--set", "data.K=17"))
        row("`sbc report`, plots and page for 20 quantities", median_seconds([*SBC, "report", out], 3), "s", 5)

        wide = run_command("regression", out, 1000, "--set", "data.K=997", "--set", "data.N=1")
        wide += ["--set", "simulator.covariates={'X[N, K]': 'normal(0, 0.03)'}"]
        row("Launcher's memory, 1,000 simulations of 1,000 quantities", megabytes(wide), "MB", 500)
        row("Their statistics and tables", median_seconds([*SBC, "report", out, "--no-plots"], 1), "s", 30)

        row(
            "Launcher's memory, 20,000 simulations of `schools`",
            megabytes(run_command("schools", out, 20_000)),
            "MB",
            500,
        )
    row(
        "Growth of one worker, from fit 1,000 to fit 20,000 of `schools`",
        growth_of_a_worker("schools", 20_000),
        "MB",
        10,
    )


if __name__ == "__main__":
    main()
