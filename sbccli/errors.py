"""The errors that users see, and the exit code of each outcome."""

import difflib
import errno
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum


class Exit(IntEnum):
    PASS = 0
    FAIL = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    INTERNAL = 4
    INTERRUPTED = 130


class SbcError(Exception):
    """An error whose message is all that the user needs."""

    exit_code = Exit.INTERNAL


class InputError(SbcError):
    """Bad input, or a request that is refused."""

    exit_code = Exit.BAD_INPUT


class ToolchainError(SbcError):
    """CmdStan, its compiler or the machine is at fault."""


class SimulationError(InputError):
    """One draw of the simulator went wrong; others may not."""


@dataclass(frozen=True)
class Location:
    """Where a setting was written."""

    file: str
    line: int | None = None
    key: str = ""

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.key}" if self.key else place

    def error(self, problem: str, fix: str = "") -> InputError:
        return InputError(f"{self}: {problem}" + (f"\nFix: {fix}" if fix else ""))


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.6)
    return by_lower_case[matches[0]] if matches else None


def suggest(name: str, candidates: Iterable[str], otherwise: str = "") -> str:
    match = nearest(name, candidates)
    return f"did you mean `{match}`?" if match else otherwise


def listing(names: Iterable[str], most: int = 8) -> str:
    quoted = [f"`{name}`" for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest or "nothing"


def explain_os_error(error: OSError) -> ToolchainError:
    place = f": {error.filename}" if error.filename else ""
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    fix = "\nFix: free some space for --out and $TMPDIR, then run the same command to resume" if is_full else ""
    return ToolchainError(f"{error.strerror or error}{place}{fix}")
