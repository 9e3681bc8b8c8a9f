"""The inputs in tests/faults/ that invite a wrong verdict of a Stan model."""

from xml.etree import ElementTree

import pytest

from tests.support import FAULTS

STRICT = "alpha=0.001"


@pytest.mark.parametrize("file", ["early_return/void.yaml", "inlined_rng/tobit.yaml"])
def test_a_program_means_what_stan_says(project, file):
    # `stanc --O1` drops the first one's `return`, and draws the second one's `_rng` argument twice.
    project.environment["CXXFLAGS"] = "-ffast-math -include no_such_header.h"
    run = project.run(FAULTS / file, STRICT)
    assert run.code == 0, run.text


def test_a_proven_mismatch_fails_although_the_ranks_pass(project):
    file = FAULTS / "wrong_prior" / "e.yaml"
    check = project.sbc("check", file)
    assert check.code == 1 and "suspect the prior of `mu`" in check.text
    run = project.run(file, STRICT, n_sims=30, junit="out/junit.xml")
    assert run.code == 1 and run.json["verdict"] == "fail" and (run.summary.status == "pass").all()
    (failure,) = ElementTree.parse(run.folder / "junit.xml").iter("failure")
    assert "prior of `mu`" in failure.text and failure.text == failure.get("message")
    assert project.sbc("report", "out", "--no-plots").json["verdict"] == "fail"

    assert project.sbc("check", file, "--set", "allow_mismatch=true").code == 0
    allowed = project.run(file, STRICT, "allow_mismatch=true", n_sims=30)
    assert allowed.code == 0 and "30 of 30 fits are already in the store" in allowed.text


@pytest.mark.slow
def test_padding_is_named_and_passes_once_it_is_declared(project):
    file = FAULTS / "dropout" / "dropout.yaml"
    check = project.sbc("check", file)
    assert check.code == 1 and "`y[1,3]`" in check.text and "unused_data: [y]" in check.text
    run = project.run(file, "unused_data=[y]", STRICT, n_sims=60)
    assert run.code == 0 and run.summary.status["joint_log_lik"] == "pass", run.text
    assert run.json["arms"][0]["density_check"]["result"] == "agrees"
    wrong = project.sbc("check", file, "--set", "unused_data=[y]", "--set", "simulator.prior.b[2]=normal(0, 1.1)")
    assert wrong.code == 1 and "suspect the prior of `b`" in wrong.text


def test_poor_mixing_alone_is_inconclusive(project):
    run = project.run(FAULTS / "slow_chain" / "e.yaml")
    assert run.code == 3 and "poor mixing could explain that" in run.text


def test_a_stacked_series_is_refused(project):
    run = project.run(FAULTS / "stacked_series" / "e.yaml")
    assert run.code == 2 and "pool: the pooled posterior is not an update" in run.text


def test_power_is_claimed_only_for_what_was_ranked_often(project):
    run = project.run(FAULTS / "ragged" / "ragged.yaml", "allow_mismatch=true")
    assert run.code == 0 and "That does not hold for" in run.text, run.text
    claim = run.json["detectable"]
    seldom = run.summary.index[run.summary.n < claim["n"]]
    assert "onset[10]" in seldom and set(seldom) == {row["quantity"] for row in claim["not_covered"]}


def test_a_failed_line_search_is_ranked_as_short(project):
    run = project.run(FAULTS / "approximations" / "lap.yaml")
    assert run.json["fits"]["failed"] == 0 and run.json["fits"]["short"] > 5 and (run.summary.n == 50).all()


def test_output_that_stan_cuts_short_is_a_failed_fit(project):
    run = project.run(FAULTS / "approximations" / "pf.yaml", "data.s=20")
    assert run.code in (0, 1, 3) and "No space" not in run.text
    assert run.json["fits"]["failed"] > 0 and len(run.table("fits")) == 50


def test_boxed_scalars_are_read_as_the_model_declares_them(project):
    run = project.run(FAULTS / "boxed_json" / "boxed.yaml", STRICT, n_sims=30)
    assert run.code == 0 and run.json["premises"]["pooling"] == "verified", run.text
