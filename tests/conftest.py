from types import SimpleNamespace

import pytest
from hypothesis import settings

from sbccli.api import engines
from sbccli.api.engines import confirm
from sbccli.checks.densities import MAY_DIFFER
from sbccli.stan.cmdstan.toolchain import ensure_toolchain
from sbccli.store.record import Confirmation
from sbccli.workers import local

pytest.register_assert_rewrite("tests.support")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    from tests.support import Project

    return Project(tmp_path)


@pytest.fixture(scope="session")
def toolchain():
    return ensure_toolchain(print)


@pytest.fixture(scope="session", autouse=True)
def without_confirmation():
    """Each model that fails would be compiled. Tests that are about that ask for `with_confirmation`."""
    skipped = Confirmation("unavailable", "this test does not compile its model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engines, "confirm", lambda *_: skipped)
        yield


@pytest.fixture
def with_confirmation(monkeypatch):
    monkeypatch.setattr(engines, "confirm", confirm)


@pytest.fixture(scope="session", autouse=True)
def quick_workers():
    from tests import forked_workers

    forked_workers.start_server()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "subprocess", SimpleNamespace(Popen=forked_workers.ForkedWorker, DEVNULL=None))
        yield


@pytest.fixture(autouse=True)
def own_base_fits(monkeypatch, tmp_path_factory):
    """No test may find the base fits of another, or of an earlier version of the code."""
    folder = tmp_path_factory.mktemp("base_fits")
    monkeypatch.setattr("sbccli.posterior.first_fit.folder_of_base_fits", lambda: folder)
    return folder


@pytest.fixture
def without_densities(monkeypatch):
    """As for a simulator in Python, so that only the code test can find a mistake."""
    monkeypatch.setattr("sbccli.prior.mode.compare_with_simulator", lambda *_: MAY_DIFFER)


@pytest.fixture
def time_for_the_cause(monkeypatch):
    """A fifth of a test's short run would make its result depend on the load of the machine."""
    monkeypatch.setattr("sbccli.readings.calibration.cause.search.SHARE_OF_RUN", 1000)
