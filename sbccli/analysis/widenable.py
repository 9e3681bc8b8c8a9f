"""Which runs and arms may be widened. The factor is right only if an exact fit's z-scores would be standard."""

from dataclasses import dataclass, field

from sbccli.analysis.assessment import Assessment, Verdict, arm_label
from sbccli.analysis.health import Health
from sbccli.engine.record import RunRecord
from sbccli.engine.store import Store
from sbccli.errors import InputError, Location
from sbccli.experiment.selection import chosen_scenarios
from sbccli.experiment.spec import PYTHON
from sbccli.stats.widening import FEWEST_DRAWS

UNDER_CORRECTS = "so the factor is too small: a fit of half the right width can get 1.4 where it needs 2"


@dataclass(frozen=True)
class WidenOptions:
    rule: str = "z"
    arms: list[str] = field(default_factory=list)
    scenarios: list[str] = field(default_factory=list)
    allow_approximate: bool = False
    baseline: str | None = None


def check_run(store: Store, record: RunRecord) -> None:
    if any("flat_prior" in arm.premises for _, arm in record.arms()):
        raise InputError(
            "this run holds a truth fixed under `flat_prior`, and widening needs truths from the distribution that "
            "the fit updates\nFix: give it a proper prior, or use `mode: posterior`"
        )
    if record.early_stop:
        raise InputError(
            "this run stopped as soon as it looked bad, which exaggerates the factor\n"
            "Fix: run it again without --fail-fast; it resumes"
        )
    if any(store.count(arm.fingerprint, record.n_sims) < record.n_sims for _, arm in record.arms()):
        raise InputError("this run is not finished\nFix: run it again; it resumes")
    if any(arm.supports is None and arm.method != PYTHON for _, arm in record.arms()):
        raise InputError("this run does not record its model's bounds\nFix: run it again, which refits nothing")


def chosen_arms(assessment: Assessment, options: WidenOptions) -> tuple[list[Health], list[str]]:
    """With warnings. An arm that is refused is left out, unless it was asked for or no other remains."""
    record = assessment.record
    scenarios = chosen_scenarios(options.scenarios, [found.name for found in record.scenarios], Location("--scenario"))
    chosen, warnings, refusals = [], [], []
    for health in assessment.health:
        if health.results.scenario not in scenarios or health.results.arm.name not in (
            options.arms or [health.results.arm.name]
        ):
            continue
        label, doubt = arm_label(record, health.results), _doubt_of_truths(assessment, health)
        start = f"{label}: " * bool(label)
        if refusal := _refusal(health, "" if options.allow_approximate else doubt):
            refusals.append(start + refusal)
            warnings.append(f"{label} is left out: " + refusal.partition("\n")[0] + ".")
            continue
        chosen.append(health)
        warnings += [f"Warning: {start}{doubt}, {UNDER_CORRECTS}."] * bool(doubt)
        if health.dropped:
            warnings.append(
                f"{start}the factors hold for fits that succeed; {health.dropped:,} of {health.total:,} did not."
            )
    if refusals and (options.arms or not chosen):
        raise InputError(refusals[0])
    return chosen, warnings


def _refusal(health: Health, doubt: str) -> str:
    arm = health.results.arm
    kinds = {arm.kind_of(cell) for cell in health.results.cells}
    if not kinds:
        return "nothing was ranked\nFix: see the run's report"
    if kinds == {"rank"}:
        return "bare ranks have no width to scale\nFix: return draws, or a predictive such as `sbccli.Normal`"
    if "draws" in kinds and arm.draws < FEWEST_DRAWS:
        return f"{arm.draws} draws cannot give a 95% interval\nFix: run it with `fit.draws` of {FEWEST_DRAWS} or more"
    if doubt:
        return f"{doubt}, {UNDER_CORRECTS}\nFix: take `truth_from` a NUTS arm that passes, or add --allow-approximate"
    return ""


def _doubt_of_truths(assessment: Assessment, health: Health) -> str:
    supplier = assessment.health_of(health.results.scenario, health.results.arm.truth_from)
    if supplier is None:
        return ""
    method, name = supplier.results.arm.method, supplier.results.arm.name
    # A Python fit may be exact, and is taken to be if it passes and is there as the reference for others.
    is_reference = method == "nuts" or (method == PYTHON and supplier is not health)
    if is_reference and assessment.verdict_of(supplier) is not Verdict.FAIL and not health.poor_base_fits:
        return ""
    return "its truths come from " + (
        "the approximate fit itself" if supplier is health else f"`{name}`, which is in doubt"
    )
