"""What the checks of Stan arms and Python arms have in common."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from sbccli.engine.checks.quantities import Catalogue
from sbccli.engine.joint_log_lik import FromSimulator
from sbccli.engine.record import ArmRecord
from sbccli.engine.simulation import Job, Source
from sbccli.errors import InputError, SimulationError, listing, suggest
from sbccli.experiment.data import Data
from sbccli.experiment.file_reads import FileRead
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.spec import Arm, Experiment
from sbccli.simulators.base import FitView, NoDensityError
from sbccli.values import Values, after_truth


@dataclass(frozen=True)
class CheckedArm:
    job: Job
    records: list[ArmRecord]
    """Several, if one solve gives several arms."""
    catalogues: list[Catalogue]
    reads: frozenset[str]
    """The data that the fit looks at."""
    identity: list[object]
    """Its code and settings, for the fingerprint."""
    versions: dict[str, str] = field(default_factory=dict)
    files_read: list[FileRead] = field(default_factory=list)


def check_unused_data(arm: Arm, outcomes: Collection[str]) -> None:
    for name, where in arm.unused_data.items():
        if name not in outcomes:
            raise where.error(
                f"`{name}` is not among the simulated data", suggest(name, outcomes, f"choose from {listing(outcomes)}")
            )


def simulators_log_lik(
    experiment: Experiment, source: Source, view: FitView, simulated: Values, data: Data
) -> tuple[FromSimulator | None, str]:
    """The simulator's density and a phrase that names it, or why there is none."""
    try:
        if not view.reported:
            raise NoDensityError("the fit reports nothing that the simulator defines")
        log_lik = source.log_likelihood(view, simulated)
        try:
            at_truth = {name: after_truth(simulated[name]) for name in log_lik.reads}
            if np.isnan(log_lik.density({name: simulated[name] for name in log_lik.view.received}, at_truth)).any():
                raise SimulationError(
                    f"{experiment.places['simulator']}: the log-likelihood is NaN at a simulated truth"
                )
        except SimulationError as error:
            if experiment.selection.wants(JOINT_LOG_LIK):
                raise InputError(str(error)) from None
        return log_lik, "the simulator's density"
    except NoDensityError as error:
        if (
            error.unknown is not None
            and error.unknown not in [*simulated, *view.unread]
            and experiment.selection.wants(JOINT_LOG_LIK)
        ):
            raise experiment.places["simulator"].error(
                f"`log_lik` reads `{error.unknown}`, which is defined nowhere",
                suggest(error.unknown, [*simulated, *data.values]),
            ) from None
        return None, str(error)
