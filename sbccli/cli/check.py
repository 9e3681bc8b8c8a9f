"""`sbc check`."""

from typing import TYPE_CHECKING

from sbccli.cli.options import ExperimentPath, NSims, Scenarios, Seed, Settings, all_settings

if TYPE_CHECKING:
    from sbccli.engine.plan import Plan


def check(
    file: ExperimentPath,
    n_sims: NSims = None,
    seed: Seed = None,
    settings: Settings = None,
    scenarios: Scenarios = None,
) -> None:
    """Find everything that can be found wrong before the first fit."""

    from sbccli.experiment.selection import JOINT_LOG_LIK
    from sbccli.experiment.spec import DEFAULT
    from sbccli.report.narrative import density_fact, log_lik_fact
    from sbccli.report.terminal import out, show_columns
    from sbccli.report.wording import by_variable

    record = checked_plan(file, all_settings(settings, n_sims, seed, scenarios)).record
    for scenario, arm in record.arms():
        show_columns(
            [
                *[("Scenario", scenario.name)] * (scenario.name != DEFAULT),
                *[("Arm", arm.name)] * (arm.name != DEFAULT),
                ("Model", arm.description),
                ("Simulated data", ", ".join(arm.simulated_data)),
                ("Fixed data", ", ".join(arm.fixed_data) or "none"),
                ("Scored", by_variable(arm.quantities) or "nothing"),
                (JOINT_LOG_LIK, log_lik_fact(arm)),
                ("Densities", density_fact(arm)),
                *arm.premises.items(),
            ]
        )
        out.print()
    out.print(f"{record.experiment} can run{', but see the warning above' if record.all_warnings else ''}.")


def checked_plan(file: ExperimentPath, settings: list[str]) -> "Plan":
    from sbccli.engine.plan import prepare
    from sbccli.experiment.load import load_experiment
    from sbccli.report.terminal import say, warn

    plan = prepare(load_experiment(file, settings), say)
    for text in plan.record.all_warnings:
        warn(text)
    return plan
