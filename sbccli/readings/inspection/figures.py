"""The trace and pairs plots of one simulation."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from sbccli.errors import Location
from sbccli.experiment.selection import matches, require_matches
from sbccli.report.figures import Figure, Panels
from sbccli.runner.replay import Replayed
from sbccli.stats.predictives import Predictive
from sbccli.values import Array, Values, cell_columns, cells_of, leaves, leaves_of_draws

MAX_TRACES, MAX_PAIRED, MAX_POINTS = 9, 5, 4000


def by_cell(draws: Values) -> dict[str, Array]:
    found: dict[str, Array] = {}
    for name, value in draws.items():
        if not isinstance(value, Predictive):
            for leaf, rows in leaves_of_draws(name, value).items():
                found.update(zip(cells_of(leaf, rows[0, ...]), cell_columns(rows).T, strict=True))
    return found


def simulation_figures(replayed: Replayed, part: str, worst_first: Sequence[str], asked: Sequence[str]) -> list[Figure]:
    fit = replayed.fit
    chains = [by_cell(chain) for chain in fit.chains or [fit.posteriors.get(part, {})]]
    truths = {
        cell: float(value)
        for name, whole in replayed.truth.items()
        for leaf, array in leaves(name, whole)
        for cell, value in zip(cells_of(leaf, array), cell_columns(array[None])[0], strict=True)
    }
    # Scalars are the likeliest to be scales, which make the funnels.
    others = sorted((cell for cell in chains[0] if not cell.endswith("__")), key=lambda cell: "[" in cell)
    worst = [cell for cell in worst_first if cell in chains[0]]
    if others:
        require_matches(asked, others, Location("--quantity"))
    first = [cell for cell in others if any(matches(pattern, cell) for pattern in asked)]
    cells = [
        cell
        for cell in dict.fromkeys([*first, *worst[:2], *others[:3], *worst, *others])
        if np.ptp(chains[0][cell]) > 0 or (cell in worst and chains[0][cell][0] != truths.get(cell))
    ]
    if not cells:
        return []
    lengths = [len(chain[cells[0]]) for chain in chains]
    flags = [chain.get("divergent__", np.zeros(length)) for chain, length in zip(chains, lengths, strict=True)]
    divergent = np.concatenate(flags) > 0
    stride = math.ceil(len(divergent) / MAX_POINTS)
    shown = (np.arange(len(divergent)) % stride == 0) | (divergent & (divergent.cumsum() < MAX_POINTS))

    def values(cell: str) -> Array:
        return np.concatenate([chain[cell] for chain in chains])[shown]

    status = np.where(divergent, "fail", "pass")[shown]
    steps = {
        "x": np.concatenate([np.arange(1, length + 1) for length in lengths])[shown],
        "chain": np.repeat(np.arange(len(chains)), lengths)[shown],
        "status": status,
    }
    traces = [steps | {"y": values(cell), "mark": truths.get(cell, np.nan)} for cell in cells[:MAX_TRACES]]
    caption = "Black: the truth. Orange: divergent transitions."
    panels = Panels("trace", cells[:MAX_TRACES], traces, min(3, len(traces)))
    figures = [Figure("trace", "Trace", ("Draw", ""), "", caption, panels)]
    if pairs := list(itertools.combinations(cells[:MAX_PAIRED], 2)):
        points = [
            {"x": values(x), "y": values(y), "status": status}
            | {"true_x": truths.get(x, np.nan), "mark": truths.get(y, np.nan)}
            for x, y in pairs
        ]
        panels = Panels("pairs", [f"{y} against {x}" for x, y in pairs], points)
        figures.append(Figure("pairs", "Pairs", ("", ""), "", caption, panels))
    return figures
