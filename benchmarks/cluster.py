"""Dask against local workers, and what the launcher can take in: `python -m benchmarks.cluster`."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from benchmarks.harness import ENVIRONMENT, ROOT, SBC, experiment, measure, run_command
from sbccli.experiment.load import load_experiment
from sbccli.plan.planner import prepare
from sbccli.runner.cluster import executor
from sbccli.runner.simulation import Simulate, Task
from sbccli.store.folder import open_folder
from sbccli.store.outcome import Outcome

# Simulations, and the share of the local workers' throughput that is aimed for.
CASES = {"schools": (2000, 0.7), "glmm": (150, 0.9)}
REPEATS, RESULTS = 3, 20_000
# What each batch holds with 1,000 threads at 1 s a fit.
BATCH = 1000 // executor.MAX_BATCHES_A_SECOND


@contextmanager
def two_workers() -> Iterator[str]:
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    processes = []

    def start(*arguments: object) -> None:
        command = [sys.executable, "-m", "dask", *map(str, arguments), *private]
        environment = ENVIRONMENT | {"PYTHONPATH": str(ROOT)}
        processes.append(subprocess.Popen(command, cwd=ROOT, env=environment, stderr=subprocess.DEVNULL))

    with TemporaryDirectory() as folder:
        try:
            start("scheduler", "--port", 0, "--scheduler-file", file := Path(folder, "scheduler.json"))
            while not (file.exists() and file.read_text().endswith("}")):
                time.sleep(0.1)
            address = json.loads(file.read_text())["address"]
            start("worker", address, "--nworkers", 2, "--nthreads", 1)
            with executor.Cluster(address, print) as cluster:
                cluster.client.wait_for_workers(2)
            yield address
        finally:
            for process in reversed(processes):
                process.terminate()
                process.wait()


@dataclass(frozen=True)
class Echo:
    """Stands for a cluster so large that a fit takes no time."""

    outcome: Outcome

    def __call__(self, task: Task) -> Outcome:
        return self.outcome


def intake(address: str, case: str) -> str:
    outcome = Simulate(prepare(load_experiment(experiment(case)), print).jobs)(Task(0, 1))
    tasks = (Task(0, sim + 1) for sim in range(RESULTS))
    with (
        TemporaryDirectory() as folder,
        open_folder(Path(folder)) as store,
        executor.Cluster(address, lambda _: None) as cluster,
        mock.patch.object(executor, "MAX_TASKS_A_BATCH", BATCH),
        mock.patch.object(executor, "BATCHES_A_THREAD", 16),
    ):
        start, used = time.perf_counter(), time.process_time()
        for task, result in filter(None, cluster.run(Echo(outcome), tasks, lambda _: 60)):
            store.add("datasets", "fits", task.sim, result)
            store.commit_if_due()
        wall, own = time.perf_counter() - start, time.process_time() - used
    size = len(outcome.dataset) + len(outcome.posterior)
    return f"| `{case}` | {size / 1000:.0f} kB | {RESULTS / wall:,.0f} | {RESULTS / own:,.0f} |"


def main() -> None:
    with two_workers() as address:
        print("| Case | n | Local workers | Dask | Throughput |\n|---|---|---|---|---|", flush=True)
        for case, (n, target) in CASES.items():
            measure([*SBC, "check", experiment(case)])
            with TemporaryDirectory() as out:
                commands = [run_command(case, out, n), run_command(case, out, n, "--scheduler", address)]
                rounds = [[measure(command).seconds for command in commands] for _ in range(REPEATS)]
            local, remote = map(statistics.median, zip(*rounds, strict=True))
            verdict = f"{local / remote:.0%} (target {target:.0%} {'met' if local / remote >= target else 'MISSED'})"
            print(f"| `{case}` | {n:,} | {local:.1f} s | {remote:.1f} s | {verdict} |", flush=True)
        print(
            "\n| Case | A result | Results a second | For each second of the launcher's own time |\n|---|---|---|---|"
        )
        for case in CASES:
            print(intake(address, case), flush=True)


if __name__ == "__main__":
    # Workers must be able to import `Echo`, which they cannot from `__main__`.
    from benchmarks.cluster import main as imported_main

    imported_main()
