"""A worker process: `python -m sbccli.workers.local_worker DESCRIPTOR MODULE IMPORT_PATH...`.

It leads a process group that also holds the programs it starts, so one signal ends them all.
"""

import importlib
import os
import pickle
import queue
import shutil
import signal
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from sbccli.errors import KilledError, SbcError, explain_os_error
from sbccli.experiment.user_code import out_of_resources


def _receive(connection: Connection, inbox: queue.SimpleQueue[bytes], scratch: str) -> None:
    with suppress(EOFError, OSError):
        while True:
            inbox.put(connection.recv_bytes())
    # The launcher is gone, perhaps killed, so nobody else will clean up.
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _serve(connection: Connection, inbox: queue.SimpleQueue[bytes]) -> None:
    """Returns when this process should be replaced."""
    work: Any = None
    is_fresh = True
    while True:
        kind, content = pickle.loads(inbox.get())
        if kind == "work":
            work = content
            continue
        for task in content:
            try:
                result = work(task)
            except MemoryError:
                if is_fresh:
                    raise
                return
            # What earlier tasks have leaked is not this one's fault, so a fresh worker does it again.
            if is_fresh or not out_of_resources.is_set():
                connection.send(("result", result))
            if out_of_resources.is_set():
                return
            is_fresh = False


def main(descriptor: int, preload: str, import_path: list[str]) -> None:
    connection = Connection(descriptor)
    # A child that held it open would hide this process's death from the launcher.
    os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=connection.close)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    receiver = threading.Thread(target=_receive, args=(connection, inbox, os.environ["TMPDIR"]), daemon=True)
    receiver.start()
    try:
        importlib.import_module(preload)
        sys.path[:] = import_path
        connection.send(("ready", None))
        _serve(connection, inbox)
        last_message: tuple[str, SbcError | None] = "spent", None
    except KilledError, MemoryError:
        # Dying has the launcher try the task again.
        os.killpg(0, signal.SIGKILL)
    except SbcError as error:
        last_message = "error", error
    except OSError as error:
        last_message = "error", explain_os_error(error)
    except Exception:
        last_message = "error", SbcError(f"internal error in a worker; please report it\n{traceback.format_exc()}")
    with suppress(OSError):
        connection.send(last_message)
    receiver.join()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
