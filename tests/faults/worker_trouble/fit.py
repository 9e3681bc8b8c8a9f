import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

HOARD = []


def exact(rng, data):
    precision = 1 + data["N"]
    return {"mu": rng.normal(np.sum(data["y"]) / precision, precision**-0.5, 100)}


def pool_then_killed(rng, data):
    """The fit is killed, as by the OOM killer, while a child of its own still holds its pipes."""
    with ProcessPoolExecutor(1) as pool:
        list(pool.map(abs, [1]))
        if data["y"][0] > 1.5:
            os.kill(os.getpid(), signal.SIGKILL)
    return exact(rng, data)


def fork_exit(rng, data):
    if data["y"][0] > 1.5:
        if os.fork() == 0:
            sys.exit(0)
        time.sleep(0.02)
    return exact(rng, data)


def leak(rng, data):
    HOARD.append(np.empty(25_000_000))  # 200 MB of address space for each fit
    return exact(rng, data)
