"""`simulator: from_model` on other people's programs: `python -m benchmarks.corpus INDEX.csv [NAME...]`.

The index has the columns `model` and `data`, with paths relative to it. Without names, each program is checked and
fitted once with short chains. With names, those programs are run with all the defaults, into reports/corpus/.
"""

import json
import sys
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import ROOT, SBC, measure, run_command
from sbccli.api.checking import given_experiment
from sbccli.api.engines import with_fallbacks
from sbccli.experiment.needs import FOR_CALIBRATION
from sbccli.experiment.spec import STANLI
from sbccli.plan.planner import prepare
from sbccli.runner.simulation import Simulate, Task
from sbccli.stan.program import Program
from sbccli.values import Values

SHORT_FITS = ["fit.chains=1", "fit.iter_warmup=100", "fit.iter_sampling=100", "fit.max_treedepth=6"]


def seconds_of_gradients(program: Program, data: Values, truth: Values) -> float:
    """Of one leapfrog step, from steps so small that every tree is full."""
    options = {"iter_warmup": 0, "iter_sampling": 2, "adapt_engaged": False, "step_size": 1e-8, "max_treedepth": 9}
    with program.session(data, 1, np.inf) as session:
        steps = session.sample(options, {1: truth})[0].draws.column("n_leapfrog__").sum()
        return min(timeit.repeat(lambda: session.sample(options, {1: truth}), number=1, repeat=5)) / steps


def coverage(model: Path, data: Path) -> dict[str, object]:
    command = [*SBC, "check", model, "--data", data, *(f"--set={setting}" for setting in SHORT_FITS)]
    # The second time, the base fit comes from the cache.
    if measure(command, codes=(0, 2)).code:
        return {"runs": False}
    seconds = measure(command).seconds
    experiment = given_experiment(model, data=data, set=SHORT_FITS).load(FOR_CALIBRATION)
    plan = with_fallbacks(lambda fallbacks: prepare(experiment, lambda _: None, fallbacks))
    (job,), ((_, arm),) = plan.jobs, plan.record.arms()
    runs = arm.premises["pooling"] == "verified" and Simulate(plan.jobs)(Task(0, 1)).diagnostics.is_ranked
    row: dict[str, object] = {"runs": runs, "check": seconds}
    if {used.engine for used in plan.record.engines} == {STANLI}:
        values = job.data | job.source.draw(1).values
        pooled, original = (seconds_of_gradients(one, values, values) for one in (job.fitter.program, job.source.model))
        row["gradient"] = pooled / original
    return row


def verdict(model: Path, data: Path) -> str:
    folder = ROOT / "reports" / "corpus" / model.stem
    measure(run_command(model, folder, 200, "--data", data), codes=(0, 1, 3))
    summary = json.loads((folder / "summary.json").read_text())
    smallest = pd.read_csv(folder / "summary.csv").p_adjusted.min()
    (arm,), tested = summary["arms"], sum(summary["quantities"].values()) - summary["quantities"]["constant"]
    cells = [tested, arm["verdict"], f"{smallest:.2g}", arm["divergent"], arm["high_rhat"]]
    return " | ".join(map(str, cells))


def main(index: Path, names: list[str]) -> None:
    pairs = [(index.parent / model, index.parent / data) for model, data in pd.read_csv(index).to_numpy()]
    if names:
        print("| Program | Quantities | Verdict | Smallest adjusted p | Divergent fits | With high R-hat |")
        for model, data in (pair for name in names for pair in pairs if pair[0].stem == name):
            print(f"| `{model.stem}` | {verdict(model, data)} |", flush=True)
        return
    table = pd.DataFrame({"source": one.parent.name, "name": one.stem, **coverage(one, data)} for one, data in pairs)
    print(table.round(2).to_string(), table.groupby("source").runs.agg(["sum", "count"]), sep="\n")
    print(table[["check", "gradient"]].quantile([0.5, 0.9, 1]).round(2))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
