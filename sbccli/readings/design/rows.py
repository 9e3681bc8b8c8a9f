"""What the closed form and simulation both give."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from sbccli.experiment.selection import matches
from sbccli.values import Array

NAN = math.nan
# A posterior that has lost less of the prior's variance only restates it.
MIN_CONTRACTION = 0.1


@dataclass
class Resolution:
    """A row of design.csv: its columns in order, then keyword-only fields that are not written."""

    scenario: str
    arm: str
    quantity: str
    prior_sd: float
    posterior_sd: float
    width: float
    contraction: float
    resolved: float
    eig: float
    gap: float
    width_q10: float = NAN
    width_q90: float = NAN
    resolved_lower: float = NAN
    resolved_upper: float = NAN
    restates_prior: bool = field(kw_only=True)
    by_simulation: dict[str, Array] = field(default_factory=dict, kw_only=True, repr=False)
    """The columns of design_worlds.csv."""

    @property
    def is_resolved(self) -> bool:
        return self.resolved >= 0.5


@dataclass
class DesignSummary:
    """A row of design_summary.csv."""

    scenario: str
    n_resolved: float
    median_correlation: float
    eig_joint: float
    arm: str


@dataclass
class Decision:
    """A row of decision.csv."""

    scenario: str
    evoi: float = NAN
    evpi: float = NAN
    experiment_evoi: float = NAN
    experiment_eig: float = NAN
    arm: str = "default"
    evoi_se: float = NAN
    evpi_se: float = NAN


@dataclass
class Design:
    levels: dict[str, float] = field(default_factory=dict)
    """By scenario."""
    resolutions: list[Resolution] = field(default_factory=list)
    variants: list[DesignSummary] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def gap_of(gaps: Mapping[str, float], cell: str) -> float:
    """The last name or glob that matches wins."""
    return next((gap for pattern, gap in reversed(list(gaps.items())) if matches(pattern, cell)), NAN)
