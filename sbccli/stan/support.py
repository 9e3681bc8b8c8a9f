"""Whether a point lies outside a program's support."""

import math

import numpy as np

from sbccli.stan.failures import StanError
from sbccli.stan.program import Session
from sbccli.values import Values, is_plain

# More than the rounding of float32.
NUDGE = 1e-6


def breaks_declared_constraint(message: str) -> bool:
    """Stan's functions that undo a constraint are called `lb_free`, `simplex_free` and so on."""
    return "_free" in message


def why_impossible(session: Session, point: Values) -> str:
    """Empty if the point is possible, or if rounding or a solver may be to blame.

    Raises StanError if the program finds no possible point at all on these data.
    """
    if not (reason := _refusal(session, point)):
        return ""
    inside, _ = session.generate()
    if session.program.interface.has_solver and not breaks_declared_constraint(reason):
        return ""
    if not all(is_plain(value) and np.isfinite(value).all() for value in point.values()):
        return ""
    # A draw can round onto a bound, where the density is zero.
    nudged = {name: np.asarray(value + NUDGE * (inside.get(name, value) - value)) for name, value in point.items()}
    return reason if _refusal(session, nudged) else ""


def _refusal(session: Session, point: Values) -> str:
    try:
        return "its log density is minus infinity" if session.log_density(point) == -math.inf else ""
    except StanError as error:
        if error.in_data or error.crashed:
            raise
        return str(error)
