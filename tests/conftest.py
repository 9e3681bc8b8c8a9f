import pytest
from hypothesis import settings

from sbccli.stan.cmdstan.toolchain import ensure_toolchain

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
