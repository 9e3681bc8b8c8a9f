"""What `sbc inspect` gives."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sbccli.errors import InputError
from sbccli.experiment.files import shown_path
from sbccli.readings.calibration.assessment import Assessment, Verdict, assess
from sbccli.readings.inspection.figures import simulation_figures
from sbccli.readings.inspection.replay import replay
from sbccli.report.labels import View, only_arm
from sbccli.report.progress import Progress
from sbccli.report.summary import TextTable, text_table
from sbccli.report.terminal import Screen, as_text
from sbccli.report.wording import number
from sbccli.scoring.health import FitHealth
from sbccli.scoring.results import Series
from sbccli.store.database import Store, StoredRun

FOLDER = "inspect"
MAX_LISTED, MAX_WITHOUT_FIT = 10, 5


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
    plots: bool,
    is_latest: bool,
) -> Inspection:
    assessment = assess(store, run.record)
    keys = view.among_arms(assessment.labels.keys)
    chosen = [health for health in assessment.health if health.key in keys]
    # Where some arms do not pass, those are the ones that were meant.
    chosen = [health for health in chosen if assessment.verdict_of(health) is not Verdict.PASS] or chosen
    if sim is None:
        command = [
            "sbc inspect",
            shlex.quote(shown_path(folder)),
            "SIM",
            *assessment.labels.parts("--scenario NAME", "--arm NAME"),
        ]
        if not is_latest:
            command.append(f"--run {run.number}")
        tables = [table for health in chosen for table in _worst_simulations(assessment, health)]
        return Inspection(tables, [("To replay one", " ".join(command))])
    key = only_arm([health.key for health in chosen], f"several arms or scenarios have a simulation {sim}")
    label = re.sub(r"[^A-Za-z0-9.=-]+", "_", assessment.labels.of(*key))[:100]
    target = folder / FOLDER / "_".join(filter(None, ["" if is_latest else f"run_{run.number}", f"sim_{sim}", label]))
    if sim not in chosen[0].results.sims:
        raise InputError(
            f"the run has no simulation {sim}", f"choose one up to {chosen[0].results.sims.max(initial=0)}"
        )
    worst, table = _one_simulation(assessment, chosen[0], sim)
    draw = partial(simulation_figures, part=chosen[0].results.arm.part, worst_first=worst, asked=view.quantities)
    facts = replay(store, run.record, chosen[0].results, sim, target, draw if plots else lambda _: [], progress)
    return Inspection(
        [table] if table.rows else [], [("Simulation", assessment.labels.of(*key, str(sim))), *facts], target
    )


def _worst_simulations(assessment: Assessment, health: FitHealth) -> Iterator[TextTable]:
    labelled = partial(assessment.labels.before, health.key)
    if dropped := sorted([*health.failed, *health.timed_out], key=lambda fit: fit.sim)[:MAX_WITHOUT_FIT]:
        columns = {
            "sim": [str(fit.sim) for fit in dropped],
            "status": [str(fit.diagnostics.status) for fit in dropped],
            "message": [fit.diagnostics.message for fit in dropped],
        }
        yield text_table(labelled(f"The first of {health.dropped:,} without a fit"), columns, "fits.csv")
    if worst := assessment.worst_simulations(health, MAX_LISTED):
        diagnostics = {fit.sim: fit.diagnostics for fit in health.results.fits}
        fits = [diagnostics[sim] for sim, _ in worst]
        columns = {
            "sim": [str(sim) for sim, _ in worst],
            **_scores([(row.quantity, row.series.among(row.series.sim == sim)) for sim, row in worst]),
            "R-hat": [number(fit.rhat) for fit in fits],
            "ESS": [number(fit.ess) for fit in fits],
            "divergences": [str(fit.divergences or "") for fit in fits],
            "message": [fit.message for fit in fits],
        }
        among = ", among the failed quantities" if assessment.failed_in(health) else ""
        yield text_table(labelled(f"Truths furthest from their posterior{among}"), columns, "pit.csv")


def _one_simulation(assessment: Assessment, health: FitHealth, sim: int) -> tuple[list[str], TextTable]:
    """Its quantities, with those that fail and then the furthest out first; and the first of them as a table."""
    failed = {row.quantity for row in assessment.failed_in(health)}
    among = np.arange(assessment.record.n_sims + 1) == sim
    found = [(cell, health.results.series(cell, among)) for cell in health.results.cells]
    found = [(cell, series) for cell, series in found if np.isfinite(series.z).any()]
    found.sort(key=lambda pair: (pair[0] not in failed, -pair[1].distance[0]))
    return [cell for cell, _ in found], text_table(
        "The truth against the posterior", _scores(found[:MAX_LISTED]), "pit.csv"
    )


def _scores(found: Sequence[tuple[str, Series]]) -> dict[str, list[str]]:
    """Each series has one simulation."""
    fields = {"truth": "truth", "posterior mean": "mean", "sd": "sd", "z": "z", "PIT": "pit"}
    columns = {title: [number(getattr(series, field)[0]) for _, series in found] for title, field in fields.items()}
    return {"quantity": [cell for cell, _ in found], **columns}
