"""Makes a forked process into the worker that `LocalExecutor` would have started; see forked_workers.py."""

import multiprocessing
import os
import sys
import tempfile

from sbccli.workers import local_worker

connection, (preload, *import_path), folder, environment = globals()["GIVEN"]
# Otherwise this file would count among the modules of the user's code.
del sys.modules[__name__]
os.setsid()
os.chdir(folder)
os.environ.clear()
os.environ.update(environment)
tempfile.tempdir = None
multiprocessing.set_start_method(None, force=True)
for standard in range(3):
    os.dup2(os.open(os.devnull, os.O_RDWR), standard)
descriptor = os.dup(connection.fileno())
connection.close()
local_worker.main(descriptor, preload, import_path)
