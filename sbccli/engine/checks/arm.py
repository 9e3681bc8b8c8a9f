"""What the checks of Stan arms and Python arms have in common."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sbccli.engine.checks.quantities import Catalogue
from sbccli.engine.record import ArmRecord
from sbccli.engine.simulation import Job
from sbccli.errors import listing, suggest, suggest_key
from sbccli.experiment.file_reads import FileRead
from sbccli.experiment.spec import Arm, Experiment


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


def check_arm_exists(experiment: Experiment, key: str, name: str | None, arms: Collection[str]) -> None:
    """`name` is what the experiment has under `key`."""
    if name is not None and name not in arms:
        raise experiment.places[key].error(
            f"there is no arm `{name}`", suggest_key(name, arms, f"choose from {listing(arms)}")
        )
