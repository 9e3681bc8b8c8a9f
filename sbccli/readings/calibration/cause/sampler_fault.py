"""What is wrong with a sampler that is the cause."""

from dataclasses import replace

from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.cause.finding import Cause, Findings
from sbccli.readings.calibration.refits import rhats_of_refits
from sbccli.scoring.health import MAX_UNUSABLE, RHAT_OF_DISTANT_MODES, FitHealth
from sbccli.stats.convergence import RHAT_OF_SEPARATE_MODES
from sbccli.store.database import Store


def with_faults_of_samplers(findings: Findings, store: Store, assessment: Assessment) -> Findings:
    """This comes last, since it reads the refits with four chains, which a mistake in the code makes needless."""
    named = dict(findings)
    for health in assessment.health:
        if (finding := findings.get(health.key)) and finding.cause is Cause.SAMPLER:
            named[health.key] = replace(
                finding, reason=f"{_fault_of_sampler(store, assessment, health)} {finding.reason}"
            )
    return named


def _fault_of_sampler(store: Store, assessment: Assessment, health: FitHealth) -> str:
    arm = health.results.arm
    if arm.truth_from not in ("", arm.name) and health.has_doubtful_truths:
        return f"It may be this arm's, or that of `{arm.truth_from}`, which supplies the truths."
    if health.dropped - len(health.without_dataset) > MAX_UNUSABLE * health.total:
        return "Too many fits fail or time out."
    if arm.method != "nuts":
        return f"{arm.algorithm[0].upper()}{arm.algorithm[1:]} does not give this posterior."
    rhats = rhats_of_refits(assessment, health, store).values()
    apart = sum(fit.diagnostics.rhat > RHAT_OF_DISTANT_MODES for fit in health.results.fits)
    diverges = health.divergent > MAX_UNUSABLE * health.total
    # Chains that stick in a funnel disagree too, but less and not in every refit.
    disagree = (
        min(rhats, default=1) > RHAT_OF_DISTANT_MODES if diverges else max(rhats, default=1) > RHAT_OF_SEPARATE_MODES
    )
    has_modes = disagree or apart > MAX_UNUSABLE * health.total
    if diverges:
        modes = ", and its chains stay apart, as they do in separate modes" if has_modes else ""
        return f"NUTS diverges on this posterior, as it does in a funnel{modes}."
    if has_modes:
        return "The chains of NUTS stay apart, as they do in separate modes."
    return "NUTS does not explore this posterior."
