"""What summary.json has for a run, besides its summary."""

from dataclasses import asdict
from typing import Any

from sbccli.experiment.spec import CMDSTAN
from sbccli.fitters.base import Status
from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.cause.finding import Finding, Findings, overall_cause
from sbccli.readings.calibration.comparison import why_crps_is_improper
from sbccli.readings.calibration.power import Power
from sbccli.scoring.health import FitHealth
from sbccli.stats.power import POWER


def calibration_json(assessment: Assessment, findings: Findings, number: int) -> dict[str, Any]:
    record, health = assessment.record, assessment.health
    premises: dict[str, str] = {}
    for _, arm in record.arms():
        premises |= {name: state for name, state in arm.premises.items() if premises.get(name) != "unverified"}
    return {
        "cause": overall_cause(findings),
        "run": number,
        "mode": record.mode,
        "n_sims": record.n_sims,
        "stopped_early_at": record.early_stop and record.early_stop.sim,
        "without_divergent": record.without_divergent,
        "seed": record.seed,
        "alpha": record.alpha,
        "level": record.level,
        "fits": {status.value: sum(arm.counts[status] for arm in health) for status in Status},
        "quantities": {
            status: sum(row.status == status for row in assessment.rows)
            for status in ("pass", "fail", "inconclusive", "constant")
        },
        "failures": [
            {name: getattr(row, name) for name in ("scenario", "arm", "quantity", "subset", "p_adjusted", "diagnosis")}
            for row in assessment.failures
        ],
        "premises": premises,
        "engines": [{name: getattr(used, name) for name in ("program", "engine", "reason")} for used in record.engines],
        "confirmation": record.confirmation and asdict(record.confirmation),
        "crps_role": "descriptive" if why_crps_is_improper(record) else "proper",
        "baseline": record.baseline,
        "detectable": _detectable(assessment.power),
        "arms": [
            _arm(arm)
            | {"verdict": assessment.verdict_of(arm)}
            | _cause(findings.get(arm.key))
            | {"misnumbering": assessment.misnumbering_of(arm) or None}
            for arm in health
        ],
        "input_hashes": record.input_hashes,
    }


def _cause(finding: Finding | None) -> dict[str, Any]:
    test = finding and finding.code_test
    return {
        "cause": finding and finding.cause,
        "cause_note": finding and finding.reason,
        "code_test": test
        and {
            "n_sims": test.record.n_sims,
            "steps": test.health[0].results.arm.draws,
            "verdict": test.verdict,
            "failures": [{"quantity": row.quantity, "p_adjusted": row.p_adjusted} for row in test.failures],
        },
    }


def _detectable(found: Power | None) -> dict[str, Any] | None:
    if found is None:
        return None
    not_covered = [
        {name: getattr(row, name) for name in ("scenario", "arm", "quantity", "n")}
        for row in (*found.seldom_ranked, *found.discrete)
    ]
    return {"power": POWER, **found.detectable._asdict(), "n": found.n, "not_covered": not_covered}


def _arm(health: FitHealth) -> dict[str, Any]:
    arm = health.results.arm
    return {
        "scenario": health.results.scenario,
        "arm": arm.name,
        **{name: getattr(arm, name) for name in ("model", "method", "effort", "draws", "fingerprint")},
        "engine": arm.engine or CMDSTAN if arm.is_stan else None,
        "optimisation": arm.optimisation or "O0" if arm.is_stan else "",
        "files": arm.files or None,
        "fits": health.counts,
        **{name: getattr(health, name) for name in ("redone", "divergent", "at_max_treedepth", "high_rhat")},
        **{name: getattr(health, name) for name in ("unconverged", "high_pareto_k", "acceptance_rate")},
        "seconds": round(health.seconds, 3),
        "joint_log_lik": {"source": arm.log_lik_source, "note": arm.log_lik_note},
        "density_check": {"result": arm.density_check, "note": arm.density_note, "fails": arm.mismatch_fails},
        "nan": health.results.with_nan(),
        "premises": arm.premises,
        "observed_again": arm.observed_lines,
        "left_out": arm.left_out_lines,
        "truth_from": arm.truth_from or None,
        "base_fits": {"count": len(health.results.base_fits), "mixed_poorly": len(health.poor_base_fits)},
    }
