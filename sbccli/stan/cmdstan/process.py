"""Running a child process with a deadline and a bounded record of what it prints."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from sbccli.errors import KilledError, ToolchainError
from sbccli.stan.failures import TimeLimitError
from sbccli.stan.iterations import iteration_log

KEPT_AT_EACH_END = 32_768


class Finished(NamedTuple):
    code: int
    console: str


def run_process(
    command: Sequence[str],
    folder: Path | str,
    *,
    deadline: float | None = None,
    environment: Mapping[str, str] | None = None,
    own_group: bool = False,
    output: IO[bytes] | None = None,
) -> Finished:
    """`deadline` is on the monotonic clock. With `own_group`, the command's own children end with it.

    Standard output goes to `output`, whole, if that is given.
    """
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output or subprocess.PIPE,
            stderr=subprocess.PIPE if output else subprocess.STDOUT,
            start_new_session=own_group,
        )
    except OSError as error:
        raise ToolchainError(f"cannot start {command[0]}: {error.strerror}") from None
    with process:
        try:
            pipe = process.stdout or process.stderr
            assert pipe
            console = _read_to_end(pipe.fileno(), deadline)
        except BaseException:
            with suppress(ProcessLookupError):
                (os.killpg if own_group else os.kill)(process.pid, signal.SIGKILL)
            raise
    if -process.returncode in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        raise KilledError(f"{Path(command[0]).name} was ended from outside: {signal.strsignal(-process.returncode)}")
    return Finished(process.returncode, console.decode(errors="replace"))


def _read_to_end(pipe: int, deadline: float | None) -> bytes:
    kept, log = bytearray(), iteration_log()
    with selectors.PollSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while True:
            remaining = 60.0 if deadline is None else deadline - time.monotonic()
            if remaining <= 0:
                raise TimeLimitError
            if log:
                log.show_if_due()
            if selector.select(min(remaining, 1.0)):
                chunk = os.read(pipe, 65_536)
                if not chunk:
                    return bytes(kept)
                if log:
                    log.append(chunk)
                kept += chunk
                del kept[KEPT_AT_EACH_END:-KEPT_AT_EACH_END]
