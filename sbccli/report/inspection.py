"""What `sbc inspect` shows: the worst simulations of a run, and the plots of one."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from sbccli.analysis.assessment import Assessment, arm_label
from sbccli.analysis.health import Health
from sbccli.analysis.results import Series
from sbccli.analysis.tables import Columns
from sbccli.engine.replay import Replayed
from sbccli.errors import InputError, suggest
from sbccli.experiment.selection import matches, unmatched
from sbccli.report.answers import number, sheet
from sbccli.report.figures import Figure, Panels
from sbccli.report.panels import columns_for
from sbccli.report.sheets import Sheet
from sbccli.stats.predictives import Predictive
from sbccli.stats.uniformity import normal_scores
from sbccli.values import Array, Values, cell_columns, cell_names, cells_of, leaves, leaves_of_draws

MOST_LISTED, MOST_WITHOUT_FIT = 10, 5
MOST_TRACES, MOST_PAIRED, MOST_POINTS = 9, 5, 4000


def worst_simulations(assessment: Assessment, health: Health) -> Iterator[Sheet]:
    results, label = health.results, arm_label(assessment.record, health.results)
    start = f"{label}: " * bool(label)
    if dropped := sorted([*health.failed, *health.timed_out], key=lambda fit: fit.sim)[:MOST_WITHOUT_FIT]:
        columns = {
            "sim": [str(fit.sim) for fit in dropped],
            "status": [str(fit.diagnostics.status) for fit in dropped],
            "message": [fit.diagnostics.message for fit in dropped],
        }
        yield sheet(f"{start}The first of {health.dropped:,} without a fit", columns, "fits.csv")
    rows = assessment.tested_in(health)
    failed = [row for row in rows if row.status == "fail"]
    if not rows:
        return
    # Among all quantities, one would always be far out by chance.
    cells = list(dict.fromkeys(row.quantity for row in failed or rows))
    series = Series(results.sims, *results.numbers[:, :, [results.cells[cell] for cell in cells]])
    distance = np.nan_to_num(np.fmax(np.abs(normal_scores(series.pit)), np.abs(series.z)), nan=-1)
    order = [at for at in np.argsort(-distance.max(axis=1), kind="stable")[:MOST_LISTED] if distance[at].max() >= 0]
    places, z = [(at, int(distance[at].argmax())) for at in order], series.z
    fits = [results.fits[at].diagnostics for at in order]
    columns = {
        "sim": [str(results.sims[at]) for at in order],
        "quantity": [cells[column] for _, column in places],
        "truth": [number(series.truth[place]) for place in places],
        "posterior mean": [number(series.mean[place]) for place in places],
        "z": [number(z[place], 2) for place in places],
        "PIT": [f"{series.pit[place]:.3f}" for place in places],
        "R-hat": [number(fit.rhat) for fit in fits],
        "ESS": [number(fit.ess) for fit in fits],
        "divergences": [str(fit.divergences or "") for fit in fits],
        "message": [fit.message for fit in fits],
    }
    yield sheet(
        f"{start}Truths furthest from their posterior{', among the failed quantities' * bool(failed)}",
        columns,
        "pit.csv",
    )


def one_simulation(assessment: Assessment, health: Health, sim: int) -> tuple[list[str], Sheet]:
    """Its quantities, with those that fail and then the furthest out first; and the first of them as a table."""
    results, failed = health.results, {row.quantity for row in assessment.tested_in(health) if row.status == "fail"}
    series, cells = Series(np.array(sim), *results.numbers[:, results.sims.tolist().index(sim)]), list(results.cells)
    z = series.z
    order = sorted(np.flatnonzero(~np.isnan(z)), key=lambda at: (cells[at] not in failed, -abs(z[at])))
    shown = order[:MOST_LISTED]
    columns = {"quantity": [cells[at] for at in shown]}
    for title, values in {
        "truth": series.truth,
        "posterior mean": series.mean,
        "sd": series.sd,
        "z": z,
        "PIT": series.pit,
    }.items():
        columns[title] = [number(values[at]) for at in shown]
    return [cells[at] for at in order], sheet("The truth against the posterior", columns, "pit.csv")


def _by_cell(draws: Values) -> dict[str, Array]:
    found: dict[str, Array] = {}
    for name, value in draws.items():
        for leaf, rows in leaves_of_draws(name, value).items() if not isinstance(value, Predictive) else ():
            found |= dict(
                zip(cell_names(leaf, rows.shape[1:], rows.dtype.kind == "c"), cell_columns(rows).T, strict=True)
            )
    return found


def simulation_figures(replayed: Replayed, part: str, worst_first: Sequence[str], asked: Sequence[str]) -> list[Figure]:
    fit = replayed.fit
    chains = [_by_cell(chain) for chain in fit.chains or [fit.posteriors.get(part, {})]]
    truths = {
        cell: float(value)
        for name, whole in replayed.truth.items()
        for leaf, array in leaves(name, whole)
        for cell, value in zip(cells_of(leaf, array), cell_columns(array[None])[0], strict=True)
    }
    # Scalars are the likeliest to be scales, which make the funnels.
    others = sorted((cell for cell in chains[0] if not cell.endswith("__")), key=lambda cell: "[" in cell)
    worst = [cell for cell in worst_first if cell in chains[0]]
    for pattern in unmatched(asked, others) if others else ():
        raise InputError(
            f"--quantity: `{pattern}` matches nothing\nFix: {suggest(pattern, others[:2000], 'see truth.json')}"
        )
    first = [cell for cell in others if any(matches(pattern, cell) for pattern in asked)]
    cells = [
        cell
        for cell in dict.fromkeys([*first, *worst[:2], *others[:3], *worst, *others])
        if np.ptp(chains[0][cell]) > 0
    ]
    if not cells:
        return []
    lengths = [len(chain[cells[0]]) for chain in chains]
    divergent = (
        np.concatenate(
            [chain.get("divergent__", np.zeros(length)) for chain, length in zip(chains, lengths, strict=True)]
        )
        > 0
    )
    shown = (np.arange(len(divergent)) % -(-len(divergent) // MOST_POINTS) == 0) | (
        divergent & (divergent.cumsum() < MOST_POINTS)
    )

    def values(cell: str) -> Array:
        return np.concatenate([chain[cell] for chain in chains])[shown]

    status = np.where(divergent, "fail", "pass")[shown]
    steps = {
        "x": np.concatenate([np.arange(1, length + 1) for length in lengths])[shown],
        "chain": np.repeat(np.arange(len(chains)), lengths)[shown],
        "status": status,
    }
    traces: list[Columns | None] = [
        steps | {"y": values(cell), "mark": truths.get(cell, np.nan)} for cell in cells[:MOST_TRACES]
    ]
    caption = "Black: the truth. Orange: divergent transitions."
    figures = [
        Figure(
            "trace", "trace", "Trace", "Draw", "", "", caption, Panels(cells[:MOST_TRACES], traces, min(3, len(traces)))
        )
    ]
    if pairs := list(itertools.combinations(cells[:MOST_PAIRED], 2)):
        points: list[Columns | None] = [
            {
                "x": values(x),
                "y": values(y),
                "status": status,
                "true_x": truths.get(x, np.nan),
                "mark": truths.get(y, np.nan),
            }
            for x, y in pairs
        ]
        titles = [f"{y} against {x}" for x, y in pairs]
        figures.append(
            Figure("pairs", "pairs", "Pairs", "", "", "", caption, Panels(titles, points, columns_for(len(pairs))))
        )
    return figures
