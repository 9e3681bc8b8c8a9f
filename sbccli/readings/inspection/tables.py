"""The lists of simulations that `sbc inspect` shows, and the scores of one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.refits import rhats_of_refits
from sbccli.readings.inspection.figures import by_cell
from sbccli.report.summary import TextTable, text_table
from sbccli.report.wording import number
from sbccli.scoring.health import FitHealth
from sbccli.scoring.results import Series
from sbccli.store.database import Store
from sbccli.values import Values

MAX_LISTED, MAX_WITHOUT_FIT = 10, 5


def evidence_tables(assessment: Assessment, health: FitHealth, store: Store) -> Iterator[TextTable]:
    tables = [
        _missed_by_all_draws(health),
        _without_fit(health),
        _furthest_out(assessment, health),
        _divergent(health),
        _refits(rhats_of_refits(assessment, health, store)),
    ]
    for table in tables:
        if table.rows:
            yield replace(table, title=assessment.labels.before(health.key, table.title))


def _missed_by_all_draws(health: FitHealth) -> TextTable:
    """Draws that never vary have no z-score."""
    misses: dict[int, tuple[str, Series]] = {}
    for cell in health.results.cells:
        series = health.results.series(cell)
        for sim in series.sim[series.misses_without_spread].tolist():
            if sim not in misses:
                misses[sim] = cell, series.among(series.sim == sim)
    sims = sorted(misses)
    columns = {"sim": list(map(str, sims)), **_scores([misses[sim] for sim in sims])}
    return text_table("Fits whose draws never vary, and all miss the truth", columns, "pit.csv", max_rows=MAX_LISTED)


def _without_fit(health: FitHealth) -> TextTable:
    dropped = sorted([*health.failed, *health.timed_out], key=lambda fit: fit.sim)[:MAX_WITHOUT_FIT]
    columns = {
        "sim": [str(fit.sim) for fit in dropped],
        "status": [str(fit.diagnostics.status) for fit in dropped],
        "message": [fit.diagnostics.message for fit in dropped],
    }
    return text_table(f"The first of {health.dropped:,} without a fit", columns, "fits.csv")


def _furthest_out(assessment: Assessment, health: FitHealth) -> TextTable:
    worst = assessment.worst_simulations(health, MAX_LISTED)
    columns = {
        "sim": [str(sim) for sim, _ in worst],
        **_scores([(row.quantity, row.series.among(row.series.sim == sim)) for sim, row in worst]),
        **_diagnostics(health, [sim for sim, _ in worst]),
    }
    among = ", among the failed quantities" if assessment.failed_in(health) else ""
    return text_table(f"Truths furthest from their posterior{among}", columns, "pit.csv")


def _divergent(health: FitHealth) -> TextTable:
    counts = {fit.sim: count for fit in health.results.fits if (count := fit.diagnostics.divergences)}
    sims = sorted(counts, key=lambda sim: -counts[sim])
    return text_table(
        f"Fits that diverged ({len(sims):,} of {health.total:,}), the most divergent first",
        {"sim": list(map(str, sims)), **_diagnostics(health, sims)},
        "fits.csv",
        "`sbc report --without-divergent` scores the run without them.",
        max_rows=MAX_LISTED,
    )


def _refits(rhats: dict[int, float]) -> TextTable:
    columns = {"sim": list(map(str, rhats)), "R-hat": list(map(number, rhats.values()))}
    return text_table("Refits with four chains", columns, "")


def _diagnostics(health: FitHealth, sims: Sequence[int]) -> dict[str, list[str]]:
    by_sim = {fit.sim: fit.diagnostics for fit in health.results.fits}
    fits = [by_sim[sim] for sim in sims]
    return {
        "R-hat": [number(fit.rhat) for fit in fits],
        "ESS": [number(fit.ess) for fit in fits],
        "divergences": [str(fit.divergences or "") for fit in fits],
        "message": [fit.message for fit in fits],
    }


def one_simulation(assessment: Assessment, health: FitHealth, sim: int) -> tuple[list[str], TextTable]:
    """Its quantities, with those that fail and then the furthest out first; and the first of them as a table."""
    failed = {row.quantity for row in assessment.failed_in(health)}
    among = np.arange(assessment.record.n_sims + 1) == sim
    found = [(cell, health.results.series(cell, among)) for cell in health.results.cells]
    found = [(cell, series) for cell, series in found if len(series.sim) and not series.is_tied[0]]
    found.sort(key=lambda pair: (pair[0] not in failed, -pair[1].distance[0]))
    return [cell for cell, _ in found], text_table(
        "The truth against the stored fit", _scores(found[:MAX_LISTED]), "pit.csv"
    )


def chain_means(chains: Sequence[Values], worst_first: Sequence[str]) -> TextTable:
    means = [{cell: draws.mean() for cell, draws in by_cell(chain).items()} for chain in chains]
    cells = [cell for cell in worst_first if means and cell in means[0]][:MAX_LISTED]
    columns = {f"chain {at}": [number(own[cell]) for cell in cells] for at, own in enumerate(means, 1)}
    return text_table("The mean of each chain", {"quantity": cells, **columns}, "")


def _scores(found: Sequence[tuple[str, Series]]) -> dict[str, list[str]]:
    """Each series has one simulation."""
    fields = {"truth": "truth", "posterior mean": "mean", "sd": "sd", "z": "z", "PIT": "pit"}
    columns = {title: [number(getattr(series, field)[0]) for _, series in found] for title, field in fields.items()}
    return {"quantity": [cell for cell, _ in found], **columns}
