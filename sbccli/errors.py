"""The errors that users see, and the exit code of each outcome."""

import difflib
import errno
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import IntEnum

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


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

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(f"{problem}\nFix: {fix}" if fix else problem)
        self.problem = problem


class InputError(SbcError):
    """Bad input, or a request that is refused."""

    exit_code = Exit.BAD_INPUT


class ToolchainError(SbcError):
    """CmdStan, its compiler or the machine is at fault."""


class KilledError(ToolchainError):
    """Something outside ended the process, such as a scheduler or a lack of memory. That says nothing of the fit."""


class SimulationError(InputError):
    """One draw of the simulator went wrong; others may not."""

    def __init__(self, message: str, *, is_transient: bool = False) -> None:
        """A transient error, such as a timeout or a missing file, may not recur on another day or machine."""
        super().__init__(message)
        self.is_transient = is_transient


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
        return InputError(f"{self}: {problem}", fix)


def most_alike(name: str, candidates: Iterable[str]) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.6)
    return by_lower_case[matches[0]] if matches else None


def suggest_key(name: str, candidates: Iterable[str], otherwise: str = "") -> str:
    """For keys, files and labels, where the nearest one is a fair guess."""
    match = most_alike(name, candidates)
    return f"did you mean `{match}`?" if match else otherwise


def require_known(name: str, known: Collection[str], kind: str, where: Location) -> None:
    if name not in known:
        raise where.error(f"there is no {kind} `{name}`", suggest_key(name, known, f"choose from {listing(known)}"))


def intended(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate of which this is a misspelling.

    A mere likeness is not enough for a variable or a function: `Xc` is not `X`, nor is `log_shape` `shape`, and whoever
    took such advice would calibrate another model.
    """
    return most_alike(name, [candidate for candidate in candidates if _is_misspelling(name, candidate)])


def suggest(name: str, candidates: Iterable[str], otherwise: str = "") -> str:
    match = intended(name, candidates)
    return f"did you mean `{match}`?" if match else otherwise


def _is_misspelling(name: str, other: str) -> bool:
    ours, theirs = (re.findall(r"[a-z]+|[0-9]+", text.lower()) for text in (name, other))
    if "".join(ours) == "".join(theirs):
        return True
    differing = [(word, wanted) for word, wanted in zip(ours, theirs, strict=False) if word != wanted]
    return len(ours) == len(theirs) and len(differing) == 1 and _is_one_keystroke_apart(*differing[0])


def _is_one_keystroke_apart(word: str, other: str) -> bool:
    shorter, longer = sorted((word, other), key=len)
    if word.isdigit() or len(longer) < 2 or len(longer) - len(shorter) > 1:
        return False
    at = next((at for at, letter in enumerate(shorter) if letter != longer[at]), len(shorter))
    if len(shorter) == len(longer):
        is_swapped = word[at : at + 2] == other[at : at + 2][::-1] and word[at + 2 :] == other[at + 2 :]
        return is_swapped or (at > 0 and len(word) > 4 and word[at + 1 :] == other[at + 1 :])
    if shorter[at:] != longer[at + 1 :] or at == 0:
        return False
    # A last `c` or `z` marks a centred or standardised variable.
    is_marked = at == len(shorter) and longer[at] in "cz"
    return longer[at] == longer[at - 1] or (len(shorter) > 2 and not is_marked)


def listing(names: Iterable[str], most: int = 8) -> str:
    quoted = [f"`{name}`" for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest or "nothing"


def printable(text: str) -> str:
    """Without terminal colours, and with `?` for other control characters and lone surrogates."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub("?", _COLOUR.sub("", text).replace("\r\n", "\n"))


def explain_os_error(error: OSError) -> ToolchainError:
    place = f": {error.filename}" if error.filename else ""
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    fix = "free some space for --out and $TMPDIR, then run the same command to resume" if is_full else ""
    return ToolchainError(f"{error.strerror or error}{place}", fix)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
