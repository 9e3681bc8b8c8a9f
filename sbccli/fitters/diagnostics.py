"""The state of a fit, judged from its draws. Our own fits and those from files are judged alike."""

from collections import Counter

import numpy as np

from sbccli.fitters.base import Diagnostics, Status
from sbccli.stats.thinning import Mixing, is_enough
from sbccli.values import Array

STAN_TREEDEPTH = 10


def of_chains(mixing: Mixing, total: int, kept: int, ess_margin: float) -> Diagnostics:
    enough = is_enough(total, mixing.ess_for_rule, kept, ess_margin)
    return Diagnostics(
        Status.OK if enough else Status.SHORT,
        "" if enough else f"ESS {mixing.ess_for_rule:.0f} of {total} draws is too low to thin to {kept}",
        rhat=mixing.rhat,
        ess=mixing.ess,
        ess_for_rule=min(mixing.ess_for_rule, total),
    )


def rows_at_random(total: int, kept: int, seed: int) -> Array:
    """For Pathfinder, whose rows come path by path."""
    return np.sort(np.random.default_rng(seed).choice(total, kept, replace=False))


def of_resampled(table: Array) -> Diagnostics:
    """Resampling is with replacement, and a repeated draw repeats its row."""
    repeats = np.array(list(Counter(row.tobytes() for row in table).values()))
    ess = float(len(table) ** 2 / (repeats**2).sum())
    is_repetitive = ess < len(table) / 2
    return Diagnostics(
        Status.SHORT if is_repetitive else Status.OK,
        f"only {len(repeats)} of the {len(table)} draws are distinct" if is_repetitive else "",
        ess=ess,
        ess_for_rule=ess,
        distinct_draws=len(repeats),
    )
