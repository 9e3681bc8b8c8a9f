import json
import shutil
from pathlib import Path

import cmdstanpy
import numpy as np
import pytest

from sbccli.fitters.base import WHOLE
from sbccli.runner.simulation import Purpose
from sbccli.stan.cmdstan.process import Finished
from sbccli.stan.cmdstan.toolchain import ensure_toolchain
from tests.support import NORMAL


@pytest.mark.parametrize(
    "options",
    [
        {"chains": 4},
        {"chains": 1, "iter_warmup": 300, "iter_sampling": 250, "adapt_delta": 0.9, "max_treedepth": 4, "inits": 0.5},
        {"chains": 2, "chain_ids": [3, 7], "metric": "dense_e", "adapt_init_phase": 30, "adapt_step_size": 40},
        {"chains": 1, "adapt_engaged": False, "iter_warmup": 0, "step_size": 0.3, "inv_metric": [0.2, 0.05]},
        {"chains": 2, "inits": {"mu": 1.5}, "adapt_metric_window": 40},
    ],
)
def test_exact_draws_equal_cmdstanpys(project, options):
    (job,) = project.plan(NORMAL, f"fit={json.dumps(options)}", "fit.engine=cmdstan").jobs
    request = job.request(job.source.draw(1), 1, Purpose.FIT)
    ours = job.fitter.fit(request)
    if "inv_metric" in options:
        options = options | {"inv_metric": np.array(options["inv_metric"])}
    model = cmdstanpy.CmdStanModel(exe_file=job.fitter.program.engine.executable)
    theirs = model.sample(request.data, seed=request.seed, sig_figs=17, show_progress=False, **options)
    mu = theirs.stan_variable("mu")
    stride = len(mu) // 100
    assert ours.posteriors[WHOLE]["mu"].tolist() == mu[stride - 1 :: stride][:100].tolist()
    assert ours.diagnostics.divergences == theirs.divergences.sum()


def test_the_truth_never_reaches_a_fit(project):
    (job,) = project.plan(NORMAL).jobs
    assert not {"mu", "sigma"} & job.request(job.source.draw(1), 1).data.keys()


@pytest.mark.parametrize("is_active", [False, True])
def test_the_users_compiler_flags_do_not_reach_a_build(toolchain, monkeypatch, is_active):
    for name in ("CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CXXFLAGS_OPTIM", "STAN_THREADS", "STAN_NO_RANGE_CHECKS", "O"):
        monkeypatch.setenv(name, "-march=native")
    if is_active:
        monkeypatch.setenv("CONDA_PREFIX", str(toolchain.conda_prefix))
    assert not [name for name, value in toolchain.build_environment().items() if "=native" in value]


def fake_cmdstan(path, version):
    (path / "bin").mkdir(parents=True)
    (path / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    (path / "bin" / "stanc").touch(mode=0o755)
    return path


def test_cmdstan_is_looked_for_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CMDSTAN", str(fake_cmdstan(tmp_path / "old", "2.36.0")))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    fake_cmdstan(tmp_path / "conda" / "bin" / "cmdstan", "2.38.0")
    said = []
    assert ensure_toolchain(said.append).origin == "the active conda environment"
    assert "older than 2.37" in said[0]
    for version in ("2.37.0", "2.100.0"):
        fake_cmdstan(tmp_path / ".cmdstan" / f"cmdstan-{version}", version)
    assert ensure_toolchain(print).version == "2.100.0"
    monkeypatch.setenv("CMDSTAN", str(fake_cmdstan(tmp_path / "new", "2.37.0")))
    assert ensure_toolchain(print).origin == "$CMDSTAN"


def test_setup_installs_once_where_there_is_no_cmdstan(project, toolchain, monkeypatch):
    """The download is left out here. `make test` does it on a machine that has no CmdStan."""
    commands = []

    def link_in_place_of_download(command, *_, **__):
        commands.append(command)
        prefix = Path(command[-1])
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin" / "cmdstan").symlink_to(toolchain.path)
        if len(commands) > 1:
            (prefix / "complete").touch()
        return Finished(0, "the network is down")

    monkeypatch.setattr("sbccli.stan.cmdstan.toolchain.run_process", link_in_place_of_download)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    cache = project.folder / "cache"
    project.environment |= {"SBC_CACHE_DIR": str(cache), "HOME": str(project.folder), "CMDSTAN": "", "CONDA_PREFIX": ""}
    broken_off, first, second = (project.sbc("setup") for _ in range(3))
    assert broken_off.code == 4 and "the network is down" in broken_off.text
    assert first.code == 0 and "No usable CmdStan found. Installing" in first.text
    assert second.code == 0 and "Installing" not in second.text and "from sbc's cache" in second.text
    assert [command[-2] for command in commands] == ["cmdstan=2.39"] * 2
