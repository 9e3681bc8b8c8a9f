"""The steps of `sbc check`, with which the other commands start too."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from sbccli.api import engines
from sbccli.api.arguments import Names, as_names
from sbccli.api.from_python import GivenExperiment
from sbccli.api.short_code_test import ShortTest, short_code_tests
from sbccli.checks.context import CheckContext
from sbccli.errors import Location, require_known
from sbccli.experiment.import_isolation import as_in_a_new_process
from sbccli.experiment.load import first_scenario_keys, read_experiment
from sbccli.experiment.needs import FOR_CALIBRATION
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.spec import DEFAULT, Experiment
from sbccli.plan.planner import Plan, prepare
from sbccli.readings.base import Reading
from sbccli.readings.calibration.advice import IF_MISMATCH_IS_MEANT
from sbccli.readings.calibration.facts import (
    density_fact,
    derivation_facts,
    engine_facts,
    log_lik_fact,
    premise_fact,
    without_truth_fact,
)
from sbccli.readings.registry import MAIN, READINGS, reading_named
from sbccli.report.labels import Labels
from sbccli.report.progress import Progress
from sbccli.report.terminal import Screen, as_text
from sbccli.report.wording import by_variable
from sbccli.store.record import ArmRecord, ScenarioRecord
from sbccli.workers.base import Executor


@dataclass(frozen=True, repr=False)
class CheckResult:
    ok: bool
    """False if the densities of the model and the simulator are found to differ. Other faults raise InputError."""
    headline: str
    warnings: list[str]
    arms: list[dict[str, str]]
    """For each arm of each scenario, what will be fitted and scored, in words."""

    def show(self, screen: Screen) -> None:
        for arm in self.arms:
            screen.columns(list(arm.items()))
            screen.print()
        screen.print(self.headline)

    def __repr__(self) -> str:
        return "\n".join([*(f"Warning: {text}" for text in self.warnings), as_text(self.show)])


def given_experiment(
    source: Path | Mapping[str, Any],
    *,
    n_sims: int | None = None,
    seed: int | None = None,
    set: Mapping[str, Any] | Names = (),
    scenarios: Names = (),
    data: Any = None,
) -> GivenExperiment:
    given = GivenExperiment(source, data)
    given.change(set)
    shorthands = {"n_sims": n_sims, "seed": seed, "scenarios": as_names(scenarios) or None}
    given.change({key: value for key, value in shorthands.items() if value is not None})
    return given


def checked_plan(reading: Reading, experiment: Experiment, progress: Progress, fallbacks: Mapping[str, str]) -> Plan:
    plan = prepare(experiment, progress.say, fallbacks)
    reading.check(plan)
    for text in plan.record.all_warnings:
        progress.warn(text)
    return plan


def reading_for(command: str | None, given: GivenExperiment) -> Reading:
    """Without a command, the likeliest."""
    known = {name: reading_named(name) for name, entry in READINGS.items() if entry.takes_experiment}
    if command is None:
        keys = first_scenario_keys(read_experiment(given.written_for(FOR_CALIBRATION), given.settings)[1])
        command = next((name for name, reading in known.items() if reading.suits(keys)), MAIN)
    require_known(command, known, "command", Location("--for"))
    return known[command]


def check_for(command: str | None, given: GivenExperiment, executor: Executor, progress: Progress) -> CheckResult:
    reading = reading_for(command, given)
    return engines.with_fallbacks(partial(_check, reading, given.load(reading.needs), executor, progress))


def _check(
    reading: Reading, experiment: Experiment, executor: Executor, progress: Progress, fallbacks: Mapping[str, str]
) -> CheckResult:
    with as_in_a_new_process(), CheckContext(experiment, progress.say, fallbacks) as context:
        if not experiment.needs_fits:
            reading.without_fits(context)
            for text in context.warnings:
                progress.warn(text)
            headline = f"{experiment.file.path.name} can run under `sbc {reading.name}`."
            return CheckResult(True, headline, context.warnings, [])
        plan = checked_plan(reading, experiment, progress, fallbacks)
    record, tests = plan.record, short_code_tests(plan, executor, progress)
    labels = Labels((scenario.name, arm.name) for scenario, arm in record.arms())
    differences = [labels.before(key, test.difference) for key, test in tests.items() if test.difference]
    for text in differences:
        progress.warn(text)
    ok = not differences and not any(arm.mismatch_fails for _, arm in record.arms())
    headline = f"{record.experiment} can run{', but see the warning above' if record.all_warnings else ''}."
    if not ok:
        headline = f"FAIL: the densities of the model and the simulator differ. {IF_MISMATCH_IS_MEANT}"
    if not ok and record.uses_stanli:
        progress.say("Provisional FAIL: the densities differ. Confirming stanli against CmdStan")
        record = replace(record, confirmation=engines.confirm(plan.comparisons, progress.say))
    facts = dict(engine_facts(record))
    arms = [_described(scenario, arm, tests.get((scenario.name, arm.name))) | facts for scenario, arm in record.arms()]
    return CheckResult(ok, headline, record.all_warnings + differences, arms)


def _described(scenario: ScenarioRecord, arm: ArmRecord, test: ShortTest | None) -> dict[str, str]:
    facts = {
        "Scenario": "" if scenario.name == DEFAULT else scenario.name,
        "Arm": "" if arm.name == DEFAULT else arm.name,
        "Model": arm.description,
        "Simulated data": ", ".join(arm.simulated_data),
        **derivation_facts(arm),
        "Fixed data": ", ".join(arm.fixed_data) or "none",
        "Scored": by_variable(arm.quantities) or "nothing",
        "No truth": without_truth_fact(arm),
        JOINT_LOG_LIK: log_lik_fact(arm),
        "Densities": density_fact(arm),
        "Code test": test.note if test else "",
        **{name: premise_fact(name, arm) for name in arm.premises},
    }
    return {name: text for name, text in facts.items() if text}
