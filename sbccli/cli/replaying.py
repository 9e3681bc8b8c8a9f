"""The steps of `sbc inspect`."""

import math
import re
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from sbccli.analysis.assessment import Assessment, Verdict, arm_label, assess
from sbccli.analysis.health import Health
from sbccli.cli.publishing import drawn
from sbccli.cli.stored import chosen_run, require_arms, stored
from sbccli.engine.executor import Lost, seconds_allowed
from sbccli.engine.inputs import EXPERIMENT, INPUTS, write_inputs
from sbccli.engine.loop import Loop
from sbccli.engine.plan import prepare
from sbccli.engine.pool import LocalPool
from sbccli.engine.replay import Replay
from sbccli.engine.reuse import in_store
from sbccli.engine.store import Store
from sbccli.errors import InputError, Location, listing
from sbccli.experiment.files import shown_path
from sbccli.experiment.load import load_experiment
from sbccli.experiment.selection import chosen_scenarios
from sbccli.report.inspection import one_simulation, simulation_figures, worst_simulations
from sbccli.report.terminal import out, say, show_columns, show_sheet
from sbccli.stan.journal import SCRIPT

FOLDER = "inspect"
_OURS = re.compile(r"(step[0-9]+_\w+\.(csv|json)|(data|truth)\.json|log\.txt|repeat\.sh|(trace|pairs)\.png)")


def inspect_run(
    folder: Path,
    number: int | None,
    sim: int | None,
    arms: list[str],
    scenarios: list[str],
    quantities: list[str],
    *,
    plots: bool,
) -> None:
    with stored(folder) as store, TemporaryDirectory(prefix="sbc-") as scratch:
        record = chosen_run(store, folder, number).record
        require_arms(record, "--arm", arms)
        in_view = chosen_scenarios(scenarios, [scenario.name for scenario in record.scenarios], Location("--scenario"))
        assessment = assess(store, record)
        chosen = [
            health
            for health in assessment.health
            if health.results.scenario in in_view and (not arms or health.results.arm.name in arms)
        ]
        # Where some arms are in trouble, those are the ones that were meant.
        chosen = [health for health in chosen if assessment.verdict_of(health) is not Verdict.PASS] or chosen
        if sim is None:
            for sheet in (sheet for health in chosen for sheet in worst_simulations(assessment, health)):
                show_sheet(sheet)
            options = " --scenario NAME" * (len(record.scenarios) > 1) + " --arm NAME" * record.has_arms
            options += "" if number is None else f" --run {number}"
            out.print(f"To replay one: sbc inspect {shlex.quote(str(folder))} SIM{options}")
            return
        for option, names in (
            ("--scenario", [one.results.scenario for one in chosen]),
            ("--arm", [one.results.arm.name for one in chosen]),
        ):
            if len(set(names)) > 1:
                raise InputError(
                    f"whose simulation {sim}?\nFix: add {option} with one of {listing(dict.fromkeys(names))}"
                )
        contents = store.inputs(record)
        if contents is None:
            raise InputError("this run's inputs were not kept\nFix: run the experiment again first")
        write_inputs(contents, Path(scratch, INPUTS))
        label = re.sub(r"[^A-Za-z0-9.=-]+", "_", arm_label(record, chosen[0].results))[:100]
        target = folder / FOLDER / "_".join(filter(None, [f"run_{number}" if number else "", f"sim_{sim}", label]))
        _replay(Path(scratch, INPUTS), target, store, assessment, chosen[0], sim, quantities, plots=plots)


def _replay(
    inputs: Path,
    target: Path,
    store: Store,
    assessment: Assessment,
    health: Health,
    sim: int,
    quantities: list[str],
    *,
    plots: bool,
) -> None:
    record, results, arm = assessment.record, health.results, health.results.arm
    if sim not in results.sims:
        raise InputError(f"the run has no simulation {sim}\nFix: choose one up to {results.sims.max(initial=0)}")
    worst, table = one_simulation(assessment, health, sim)
    experiment = load_experiment(inputs / EXPERIMENT, (), record.command)
    own = tuple(scenario for scenario in experiment.scenarios if scenario.name == results.scenario)
    plan, edited = in_store(prepare(experiment, say, own), store)
    store.connection.rollback()
    keys = [job.fingerprint for job in plan.jobs]
    if arm.fingerprint not in keys:
        changed = [
            name
            for name, version in record.versions.items()
            if plan.record.versions.get(name, version) != version and name not in ("sbc", "python")
        ]
        cause = f"{listing(changed + edited)} has changed" if changed or edited else "code that it imports has changed"
        if record.is_optimised:
            cause = "it was built with `stanc --O1`, which sbc no longer uses"
        raise InputError(f"this would not be the same fit: {cause}\nFix: run the experiment again first")
    target.mkdir(parents=True, exist_ok=True)
    for path in (path for path in target.iterdir() if _OURS.fullmatch(path.name)):
        path.unlink()
    with LocalPool(1) as pool:
        job, task = Loop(plan, store, pool, lambda: False).again(keys.index(arm.fingerprint), sim)
        work = Replay(job, target.absolute())
        ((_, replayed),) = filter(None, pool.run(work, [task], lambda _: seconds_allowed(job.timeout)))
        if isinstance(replayed, Lost):
            show_columns([("Fit", replayed.reason), ("Files", shown_path(target))])
            return
        figures = simulation_figures(replayed, arm.part, worst, quantities)
        drawn(target, figures if plots else [], pool, "")
    ((_, before),) = store.fits("", arm.fingerprint, sim, sim)
    found = replayed.fit.diagnostics
    is_same = (before.posterior, before.diagnostics.status) == (replayed.posterior, found.status)
    numbers = {
        "R-hat": found.rhat,
        "ESS": found.ess,
        "divergences": math.nan if found.divergences is None else found.divergences,
    }
    fit = [
        str(found.status),
        *(f"{name} {value:.4g}" for name, value in numbers.items() if not math.isnan(value)),
        found.message,
    ]
    script, names = target / SCRIPT, sorted({re.sub("^step[0-9]+", "step*", path.name) for path in target.iterdir()})
    outputs = sorted(target.glob("step*_output.csv"), key=lambda path: (len(path.name), path.name))
    if table.rows:
        show_sheet(table)
    show_columns(
        [
            ("Simulation", " / ".join(filter(None, [arm_label(record, results), str(sim)]))),
            ("Fit", ", ".join(filter(None, fit))),
            (
                "Replay",
                "identical to the stored fit"
                if is_same
                else "NOT the same as the stored fit; see the manual on replays",
            ),
            (
                "Files",
                f"{shown_path(target)}: {', '.join(names)}",
            ),
            *(("Draws", shown_path(path)) for path in outputs[-1:] if arm.method != "nuts" and replayed.posterior),
            (
                "Repeat it",
                shlex.join(["sh", shown_path(script)])
                if script.exists()
                else f"call {arm.model} with numpy.random.default_rng({job.seed(sim)}) and data.json",
            ),
        ]
    )
