"""The refits with four chains of an arm's worst simulations."""

import math

from sbccli.readings.calibration.assessment import Assessment
from sbccli.runner.loop import refits_key
from sbccli.scoring.health import FitHealth
from sbccli.stats.convergence import RHAT_OF_SEPARATE_MODES
from sbccli.store.database import Store


def rhats_of_refits(assessment: Assessment, health: FitHealth, store: Store) -> dict[int, float]:
    """By simulation, the highest first."""
    fingerprint = health.results.arm.fingerprint
    if not (worst := assessment.simulations_to_refit.get(fingerprint)):
        return {}
    refits = store.note(refits_key(fingerprint)) or {}
    # A stored run may have chosen its worst simulations by another rule.
    sims = list(map(str, worst)) if refits.keys() >= set(map(str, worst)) else list(refits)[-len(worst) :]
    rhats = {int(sim): refits[sim]["rhat"] for sim in sims if not math.isnan(refits[sim]["rhat"])}
    return dict(sorted(rhats.items(), key=lambda item: -item[1]))


def refits_note(rhats: dict[int, float]) -> str:
    apart = [rhat for rhat in rhats.values() if rhat > RHAT_OF_SEPARATE_MODES]
    start = f"The {len(rhats)} worst simulations were refitted with four chains"
    if apart:
        return (
            f"{start}, which disagree in {len(apart)} of them (R-hat up to {max(apart):.2f}). "
            "Suspect several modes, such as label switching, or a geometry that NUTS cannot explore. "
            "`sbc inspect --chains` shows them."
        )
    return f"{start}, which agree (R-hat up to {max(rhats.values()):.2f}), so separate modes are an unlikely cause."
