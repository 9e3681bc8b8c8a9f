"""The cause of one arm's verdict, and of a run's."""

from dataclasses import dataclass
from enum import StrEnum

from sbccli.readings.calibration.assessment import Assessment
from sbccli.report.labels import ArmKey


class Cause(StrEnum):
    CODE = "code"
    UNKNOWN = "unknown"
    SAMPLER = "sampler"


@dataclass(frozen=True)
class Finding:
    cause: Cause
    reason: str
    code_test: Assessment | None = None
    chain_spread: float = 1.0
    """How far the code test's chains spread in the slowest quantity that fails, as a share of the fits' sd."""

    @property
    def text(self) -> str:
        return f"{'unknown' if self.cause is Cause.UNKNOWN else f'the {self.cause}'}. {self.reason}"


type Findings = dict[ArmKey, Finding]


def overall_cause(findings: Findings) -> Cause | None:
    """A mistake in any arm's code comes first, and the sampler is named only if it is to blame in all."""
    return min((finding.cause for finding in findings.values()), key=list(Cause).index, default=None)
