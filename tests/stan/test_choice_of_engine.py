"""When CmdStan takes over from stanli, and when it confirms it."""

import json
import os
import subprocess

import pandas as pd
import pytest

from sbccli.api import engines
from sbccli.api.templates import describe_file
from sbccli.errors import ToolchainError
from sbccli.experiment.spec import FitSpec
from sbccli.stan.stanli import calls, limits
from sbccli.stan.stanli.isolation import call
from tests.support import FAULTS, NORMAL, NORMAL_SIMULATOR

EARLY_RETURN = FAULTS / "early_return" / "void.yaml"
WRONG = NORMAL.replace("mu: normal(0, 1)", "mu: normal(3, 1)")
MODEL = """
data { int N; vector[N] y; }
transformed data { BEFORE }
parameters { real mu; real<lower=0> sigma; }
model { mu ~ normal(0, 1); sigma ~ lognormal(0, 0.3); y ~ normal(mu, sigma); }
generated quantities { AFTER }
"""
EXPERIMENT = "model: m.stan\ndata: {N: 5}\nalpha: 0.001\nn_sims: 30" + NORMAL_SIMULATOR


def write_model(project, before="", after=""):
    return project.write("m.stan", MODEL.replace("BEFORE", before).replace("AFTER", after))


@pytest.fixture
def no_toolchain(monkeypatch):
    def refuse(_):
        raise ToolchainError("the network is down")

    for module in ("api.engines", "checks.context"):
        monkeypatch.setattr(f"sbccli.{module}.ensure_toolchain", refuse)


@pytest.fixture
def without_the_rule_for_return(monkeypatch, with_confirmation):
    monkeypatch.setattr(limits, "_in_the_code", lambda program: "")


def test_a_pass_needs_no_toolchain_and_no_cache(project, no_toolchain):
    project.environment["SBC_CACHE_DIR"] = str(project.folder / "cache")
    run = project.run(NORMAL)
    assert run.code == 0 and not (project.folder / "cache").exists()
    assert run.json["arms"][0]["engine"] == "stanli" and run.json["confirmation"] is None


@pytest.mark.parametrize(
    ("before", "fit", "reason"),
    [
        ("", FitSpec(), ""),
        ("// return;\nreal complexity = 1;", FitSpec(inits={"mu": 0, "sigma": 1}), ""),
        ('if (N > 9) reject("too complex: return ;");', FitSpec(), ""),
        ("int count = rows(rep_vector(1, 2)) + size(y[2 * 1 :]) + rows(y' * y * y);", None, "product"),
        ("tuple(real, int) pair;", FitSpec(), "tuples"),
        ("complex_vector[2] roots;", None, "complex"),
        ("", FitSpec("meanfield", ""), "meanfield"),
        ("", FitSpec(options={"adapt_step_size": 40}), "adapt_step_size"),
        ("", FitSpec(inits="pathfinder"), "pathfinder"),
        ("", FitSpec(inits={"mu": 0}), "all the parameters"),
        ("real noise = normal_rng(0, 1);", FitSpec(), "transformed data"),
        ("real noise = normal_rng(0, 1);", FitSpec(effort="exact"), ""),
    ],
)
def test_what_is_known_to_need_cmdstan(project, before, fit, reason):
    found = limits.why_not_stanli(describe_file(write_model(project, before)), fit)
    assert reason in found and bool(found) == bool(reason)


def test_an_early_return_goes_to_cmdstan_at_once(project):
    run = project.run(EARLY_RETURN, "alpha=0.001", n_sims=12)
    assert run.code == 0 and "for void.stan, since stanli drops a `return;`" in run.text
    assert [used["engine"] for used in run.json["engines"]] == ["cmdstan"]


@pytest.mark.parametrize(
    "after", ["real x = skew_normal_rng(mu, 1, 1);", "real x = 0; if (mu > 1) x = skew_normal_rng(mu, 1, 1);"]
)
def test_a_function_that_stanli_lacks_is_never_left_out(project, no_toolchain, after):
    write_model(project, after=after)
    run = project.run(EXPERIMENT, "simulator.prior.x=normal(0, 1)")
    assert run.code == 4 and "m.stan needs CmdStan, since stanli lacks `skew_normal_rng`" in run.text


@pytest.mark.parametrize(
    ("before", "after", "is_mismatch"),
    [
        ("vector[N - 1] shorter = y;", "", True),
        ("matrix[3, 2] turned; turned = rep_matrix(1, 2, 3);", "", True),
        (
            "matrix[N, 1] X = to_matrix(y);",
            "vector[1] b = [mu]'; vector[N] m = X * b; real x = normal_lpdf(y | X * b, 1);",
            False,
        ),
        ("array[5] int few = {1, 2};", "", True),
        ("", "real x = normal_lpdf(y | [mu]', sigma);", True),
        ("", "real x = 0; for (n in 1:N) x += normal_lccdf(y[1:1] | y, {sigma});", True),
        ("vector[N] a = y, b; b = 2 * a; array[1] int one = {1};", "real x = poisson_lpmf(one | [sigma]');", False),
        ("", "real x; if (mu > 0) x = normal_lpdf(y | mu, sigma); else x = dirichlet_lpdf([1]' | [2]');", False),
    ],
)
def test_sizes_that_stan_refuses_never_pass_on_stanli(project, no_toolchain, before, after, is_mismatch):
    write_model(project, before, after)
    run = project.run(EXPERIMENT, n_sims=12)
    assert (run.code, "sizes that do not match" in run.text) == ((4, True) if is_mismatch else (0, False)), run.text


@pytest.mark.parametrize(
    ("before", "line"),
    [
        ('\nif (N > 0)\n  reject("y is too large");', 4),
        ("\nif (normal_lpdf(y | 0, -1) > 0) {\n\n  print(1);\n}", 3),
        ("\nreal<lower=N> small;\nsmall = 1;", 3),
    ],
)
def test_stanli_finds_the_line_of_an_error(project, before, line):
    project.write("e.yaml", EXPERIMENT)
    write_model(project, before)
    assert f"(in 'm.stan', line {line})" in project.sbc("check", "e.yaml").text


def test_a_limit_that_only_a_later_dataset_meets_moves_the_whole_run(project):
    write_model(
        project,
        "real x = 0; if (y[1] > 2.5) x = von_mises_rng(0, 1);",
    )
    run = project.run(EXPERIMENT, "fit={chains: 1, iter_warmup: 150, iter_sampling: 400}", n_sims=60)
    assert run.json["arms"][0]["engine"] == "cmdstan" and run.json["fits"]["failed"] == 0
    assert "the engine stanli -> cmdstan" in run.text and "since stanli lacks `von_mises_rng`" in run.text


def test_a_failure_that_is_stanlis_fault_is_overturned(project, without_the_rule_for_return):
    run = project.run(EARLY_RETURN, "alpha=0.001", junit="junit.xml")
    assert "Provisional FAIL" in run.text and "stanli and CmdStan disagree on void.stan" in run.text
    assert run.code == 0 and run.json["arms"][0]["engine"] == "cmdstan"
    assert "<failure" not in (project.folder / "junit.xml").read_text()

    again = project.run(EARLY_RETURN, "alpha=0.001")
    assert again.code == 0 and "50 of 50 fits are already in the store" in again.text and "Fitting" not in again.text
    assert "identical to the stored fit" in project.sbc("inspect", "out", 1).text
    assert "do not use these results" in project.sbc("report", "out", "--run", 1, "--no-plots").text
    check = project.sbc("check", EARLY_RETURN)
    assert check.code == 0 and "disagree" in check.text


def test_a_long_run_is_confirmed_at_its_start(project, without_the_rule_for_return, monkeypatch):
    monkeypatch.setattr(engines, "SECONDS_BEFORE_ESTIMATE", 0)
    monkeypatch.setattr(engines, "LONG_RUN_SECONDS", 0)
    wrong = project.run(EARLY_RETURN, "alpha=0.001", n_sims=12, out="wrong")
    assert wrong.code == 0 and "disagree" in wrong.text and "Provisional" not in wrong.text
    right = project.run(NORMAL)
    assert right.code == 0 and right.json["fits"]["ok"] == 30 and right.json["confirmation"]["result"] == "agrees"
    assert "Confirming" not in project.run(NORMAL, n_sims=40).text


@pytest.mark.parametrize(("experiment", "code"), [(WRONG, 1), (NORMAL.replace("fail_above: .inf", "fail_above: 0"), 3)])
def test_a_confirmation_is_stored(project, with_confirmation, experiment, code):
    first, again = project.run(experiment), project.run(experiment)
    assert first.code == again.code == code and first.text.index("Provisional") < first.text.index("confirmed: CmdStan")
    assert "Confirming" not in again.text and again.json["confirmation"]["result"] == "agrees"
    assert "confirmed: CmdStan" in project.sbc("report", "out", "--no-plots").text


def test_without_a_toolchain_the_verdict_stands_unconfirmed(project, with_confirmation, no_toolchain):
    run = project.run(WRONG)
    assert run.code == 1 and "unconfirmed: the network is down" in run.text
    assert run.json["confirmation"]["result"] == "unavailable" and "Confirming" in project.run(WRONG).text


def test_an_endless_loop_in_the_checks_does_not_hold_the_launcher(project, monkeypatch):
    monkeypatch.setattr("sbccli.checks.model.MAX_SECONDS", 0.3)
    write_model(project, "real x = 0; while (x < 1) x = 0;")
    check = project.sbc("check", project.write("e.yaml", EXPERIMENT))
    assert "did not end in time" in check.text and not project.processes()


def test_a_crash_in_the_checks_calls_for_cmdstan(project, no_toolchain, monkeypatch):
    def crash(function, *arguments, **limits):
        return call(os.abort) if function is calls.sample else call(function, *arguments, **limits)

    monkeypatch.setattr("sbccli.stan.stanli.engine.call", crash)
    run = project.run(NORMAL)
    assert run.code == 4 and "needs CmdStan, since stanli crashed on it" in run.text and not project.processes()


def test_inspect_gives_cmdstan_commands_for_a_fit_by_stanli(project):
    project.run(NORMAL, "fit={chains: 2, iter_warmup: 150, iter_sampling: 200}", n_sims=3)
    assert "identical to the stored fit" in project.sbc("inspect", "out", 2).text
    folder = project.folder / "out" / "inspect" / "sim_2"
    ours = pd.read_csv(folder / "step2_output.csv")
    (folder / "step2_output.csv").unlink()
    subprocess.run(["sh", folder / "repeat.sh"], check=True, capture_output=True)
    theirs = pd.read_csv(folder / "step2_output.csv", comment="#")
    assert len(ours) == len(theirs) and ours.mu.mean() == pytest.approx(theirs.mu.mean(), abs=0.4 * theirs.mu.std())
    config = json.loads((folder / "step2_output_config.json").read_text())
    assert config["id"] == 2 and config["random"]["seed"] == pd.read_csv(project.folder / "out" / "fits.csv").seed[1]
