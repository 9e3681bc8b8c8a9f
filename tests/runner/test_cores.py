import os
import time
from contextlib import closing

import pytest

from sbccli.workers import local
from sbccli.workers.local import LocalExecutor


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "1600000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_the_default_is_what_the_scheduler_and_the_container_allow(project, monkeypatch, files, cores):
    for name, text in files.items():
        project.write(name, text)
    monkeypatch.setattr(local, "CGROUP", project.folder)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert local.usable_cores() == cores


def test_slow_tasks_are_shared_out_after_quick_ones_of_another_kind():
    handed_out = []

    def slow_tasks():
        for _ in range(10):
            handed_out.append(0.3)
            yield 0.3

    with LocalExecutor(2) as executor:
        list(executor.run(abs, range(500), lambda _: 60))
        with closing(executor.run(time.sleep, slow_tasks(), lambda _: 60)) as results:
            next(filter(None, results))
    assert len(handed_out) == 2
