"""The ways in which running a Stan program can go wrong."""

from sbccli.errors import SbcError

LONGEST_MESSAGE = 500


class StanError(Exception):
    """The program ran and failed; the message is Stan's."""

    def __init__(self, message: str, *, crashed: bool = False, in_data: bool = False) -> None:
        """With `in_data`, the data do not match their declarations."""
        super().__init__(message)
        self.crashed, self.in_data = crashed, in_data


class TimeLimitError(Exception):
    pass


class UnsupportedError(Exception):
    """stanli cannot run what Stan allows."""


class NeedsCmdStanError(SbcError):
    """stanli cannot be used for the program with this digest. The command starts again, with CmdStan for it."""

    def __init__(self, reason: str, digest: str = "") -> None:
        super().__init__(reason)
        self.digest = digest
