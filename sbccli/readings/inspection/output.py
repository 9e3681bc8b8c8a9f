"""What `sbc inspect` gives."""

import re
import shlex
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sbccli.errors import InputError
from sbccli.experiment.files import shown_path
from sbccli.readings.calibration.assessment import Assessment, Verdict, assess
from sbccli.readings.calibration.refits import rhats_of_refits
from sbccli.readings.inspection.figures import simulation_figures
from sbccli.readings.inspection.replay import replay
from sbccli.readings.inspection.tables import chain_means, evidence_tables, one_simulation
from sbccli.report.labels import View, only_arm
from sbccli.report.progress import Progress
from sbccli.report.summary import TextTable
from sbccli.report.terminal import Screen, as_text
from sbccli.scoring.health import FitHealth
from sbccli.store.database import Store, StoredRun

FOLDER = "inspect"


@dataclass(frozen=True, repr=False)
class Inspection:
    tables: list[TextTable]
    facts: list[tuple[str, str]]
    folder: Path | None = None
    """Where a replay left its files."""

    def show(self, screen: Screen) -> None:
        for table in self.tables:
            screen.table(table)
        screen.columns(self.facts)

    def __repr__(self) -> str:
        return as_text(self.show)


def inspect_run(
    store: Store,
    run: StoredRun,
    folder: Path,
    sim: int | None,
    view: View,
    progress: Progress,
    *,
    chains: bool,
    plots: bool,
    is_latest: bool,
) -> Inspection:
    assessment = assess(store, run.record)
    keys = view.among_arms(assessment.labels.keys)
    chosen = [health for health in assessment.health if health.key in keys]
    # Where some arms do not pass, those are the ones that were meant.
    chosen = [health for health in chosen if assessment.verdict_of(health) is not Verdict.PASS] or chosen
    if chains:
        chosen = _fitted_by_nuts(chosen)
    if chains and sim is None:
        health, sim = _most_apart(assessment, chosen, store)
        chosen = [health]
    if sim is None:
        command = [
            "sbc inspect",
            shlex.quote(shown_path(folder)),
            "SIM",
            *assessment.labels.parts("--scenario NAME", "--arm NAME"),
        ]
        if not is_latest:
            command.append(f"--run {run.number}")
        tables = [table for health in chosen for table in evidence_tables(assessment, health, store)]
        facts = [("To replay one", " ".join(command))]
        if any(rhats_of_refits(assessment, health, store) for health in chosen):
            facts.append(("With four chains", " ".join([*command, "--chains"])))
        return Inspection(tables, facts)
    key = only_arm([health.key for health in chosen], f"several arms or scenarios have a simulation {sim}")
    label = re.sub(r"[^A-Za-z0-9.=-]+", "_", assessment.labels.of(*key))[:100]
    target = (
        folder
        / FOLDER
        / "_".join(
            filter(None, ["" if is_latest else f"run_{run.number}", f"sim_{sim}", label, "chains" if chains else ""])
        )
    )
    if sim not in chosen[0].results.sims:
        raise InputError(
            f"the run has no simulation {sim}", f"choose one up to {chosen[0].results.sims.max(initial=0)}"
        )
    worst, table = one_simulation(assessment, chosen[0], sim)
    draw = partial(simulation_figures, part=chosen[0].results.arm.part, worst_first=worst, asked=view.quantities)
    facts, replayed = replay(
        store, run.record, chosen[0].results, sim, target, draw if plots else lambda _: [], progress, chains=chains
    )
    tables = [table, chain_means(replayed, worst)] if chains else [table]
    return Inspection(
        [table for table in tables if table.rows],
        [("Simulation", assessment.labels.of(*key, str(sim))), *facts],
        target,
    )


def _fitted_by_nuts(arms: list[FitHealth]) -> list[FitHealth]:
    if found := [
        health
        for health in arms
        if (arm := health.results.arm).is_stan and arm.method == "nuts" and not arm.is_code_test
    ]:
        return found
    raise InputError(
        f"--chains refits with NUTS, and this is {arms[0].results.arm.description}",
        "leave it out, or choose another --arm",
    )


def _most_apart(assessment: Assessment, arms: list[FitHealth], store: Store) -> tuple[FitHealth, int]:
    """The refit, or fit of several chains, with the highest R-hat. Without any, the worst simulation."""
    found = []
    for health in arms:
        rhats = rhats_of_refits(assessment, health, store)
        if health.rhat_counts:
            rhats = {fit.sim: fit.diagnostics.rhat for fit in health.results.fits if fit.diagnostics.rhat > 0}
        rhats = rhats or {sim: 0.0 for sim, _ in assessment.worst_simulations(health, 1)}
        found += [(rhat, health, sim) for sim, rhat in rhats.items()]
    if not found:
        raise InputError("--chains: no simulation was ranked", "name one, as in `sbc inspect REPORT 1 --chains`")
    return max(found, key=lambda item: item[0])[1:]
