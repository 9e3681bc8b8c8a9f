"""A worker process: `python -m sbccli.engine.worker DESCRIPTOR MODULE`.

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

from sbccli.errors import SbcError, explain_os_error
from sbccli.stan.process import KilledError


def _receive(connection: Connection, inbox: "queue.SimpleQueue[bytes]", scratch: str) -> None:
    with suppress(EOFError, OSError):
        while True:
            inbox.put(connection.recv_bytes())
    # The launcher is gone, perhaps killed, so nobody else will clean up.
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _serve(connection: Connection, inbox: "queue.SimpleQueue[bytes]") -> None:
    work: Any = None
    while True:
        kind, content = pickle.loads(inbox.get())
        if kind == "work":
            work = content
        else:
            for task in content:
                connection.send(("result", work(task)))


def main(descriptor: int, preload: str) -> None:
    connection = Connection(descriptor)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    receiver = threading.Thread(target=_receive, args=(connection, inbox, os.environ["TMPDIR"]), daemon=True)
    receiver.start()
    try:
        importlib.import_module(preload)
        connection.send(("ready", None))
        _serve(connection, inbox)
    except (KilledError, MemoryError):
        # Dying has the launcher try the task again.
        os.killpg(0, signal.SIGKILL)
    except SbcError as error:
        problem = error
    except OSError as error:
        problem = explain_os_error(error)
    except Exception:
        problem = SbcError(f"internal error in a worker; please report it\n{traceback.format_exc()}")
    with suppress(OSError):
        connection.send(("error", problem))
    receiver.join()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
