"""`sbc check`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from sbccli.cli.options import ExperimentPath, NSims, Scenarios, Seed, Settings, VerdictExit, all_settings
from sbccli.errors import Exit

if TYPE_CHECKING:
    from sbccli.engine.plan import Plan
    from sbccli.experiment.spec import Experiment


class Command(StrEnum):
    RUN = "run"
    DESIGN = "design"
    BIAS = "bias"
    ENSEMBLE = "ensemble"


def check(
    file: ExperimentPath,
    n_sims: NSims = None,
    seed: Seed = None,
    settings: Settings = None,
    scenarios: Scenarios = None,
    command: Annotated[
        Command | None, typer.Option("--for", help="The command to check it for.  [default: the likeliest]")
    ] = None,
) -> None:
    """Find everything that can be found wrong before the first fit."""

    from sbccli.experiment.load import load_experiment
    from sbccli.experiment.selection import JOINT_LOG_LIK
    from sbccli.experiment.spec import DEFAULT
    from sbccli.report.narrative import density_fact, log_lik_fact
    from sbccli.report.terminal import out, show_columns
    from sbccli.report.wording import by_variable

    experiment = load_experiment(file, all_settings(settings, n_sims, seed, scenarios), command and command.value)
    if not experiment.needs_fits:
        return _check_without_fits(experiment)
    record = checked_plan(experiment).record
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
    if any(arm.mismatch_fails for _, arm in record.arms()):
        out.print(
            "FAIL: the densities of the model and the simulator differ. "
            "To leave the verdict to the ranks, add `allow_mismatch: true`."
        )
        raise VerdictExit(Exit.FAIL)
    out.print(f"{record.experiment} can run{', but see the warning above' if record.all_warnings else ''}.")


def checked_plan(experiment: "Experiment") -> "Plan":
    from sbccli.analysis.design_by_simulation import check_design
    from sbccli.engine.plan import prepare
    from sbccli.report.terminal import say, warn

    plan = prepare(experiment, say)
    if experiment.command == "design":
        check_design(plan)
    for text in plan.record.all_warnings:
        warn(text)
    return plan


def _check_without_fits(experiment: "Experiment") -> None:
    from sbccli.analysis.design_by_formula import design_by_formula
    from sbccli.engine.checks.ensemble import world_sources
    from sbccli.engine.checks.workshop import Workshop
    from sbccli.report.terminal import out, say, warn

    if experiment.command == "design":
        design_by_formula(experiment)
    else:
        with Workshop(experiment, say) as shop:
            for text in world_sources(shop)[1]:
                warn(text)
    out.print(f"{experiment.file.path.name} can run under `sbc {experiment.command}`.")
