"""What one simulation gives, as a worker sends it and the store keeps it."""

from dataclasses import dataclass

from sbccli.experiment.file_reads import FileRead
from sbccli.fitters.base import Diagnostics


@dataclass(frozen=True)
class Outcome:
    diagnostics: Diagnostics
    seconds: float = 0.0
    seed: int | None = None
    dataset: bytes | None = None
    """Encoded values, unless the task brought them along."""
    attempts: int = 1
    posterior: bytes | None = None
    """Encoded `draws` by leaf, any `predictives`, and `truth` for the quantities whose truth depends on the arm. For a
    fitter that returns several arms, those under `parts` by arm."""
    files_read: dict[str, list[FileRead]] | None = None
    """By the fingerprint of the datasets or fits: what the user's Python has read for them since the last outcome."""
