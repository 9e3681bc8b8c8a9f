"""If one of these changes, stored runs are no longer found. Raise a revision on purpose, or keep the encoding."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbccli.experiment.files import SourceFile
from sbccli.experiment.load import load_experiment
from sbccli.expressions.syntax import parse
from sbccli.store.fingerprints import (
    FitIdentity,
    expression_text,
    posterior_datasets,
    prior_datasets,
    python_code,
    stan_code,
)
from tests.support import ROOT

STORES = ROOT / "tests" / "stores"
VERSIONS = {"numpy": "2.4.6", "scipy": "1.17.1"}


def test_datasets_have_the_key_that_the_last_release_stored():
    experiment = load_experiment(STORES / "format_2" / "arms.yaml")
    with closing(sqlite3.connect(f"file:{STORES / 'format_2.sqlite'}?mode=ro", uri=True)) as store:
        stored = {key for (key,) in store.execute("SELECT fingerprint FROM datasets")}
    assert prior_datasets(experiment, experiment.scenarios[0], VERSIONS, []) in stored


def test_the_keys_of_fits_are_pinned():
    stan, python = load_experiment(STORES / "format_2" / "arms.yaml").scenarios[0].arms
    program = SimpleNamespace(digest="digest", engine=SimpleNamespace(name="stanli", version="0.24.0"))
    assert FitIdentity(stan, stan_code(program, stan.fit), ()).on("datasets") == "52e5f2da9f676145ad40a43edb285baf"
    assert (
        FitIdentity(python, python_code(python.fit.python, ()), ()).on("datasets") == "26bd51f7cdd38d4f64e1ca1ff8633ef1"
    )


def test_the_key_of_replicates_is_pinned():
    (scenario,) = load_experiment(STORES / "format_2" / "posterior.yaml").scenarios
    key = posterior_datasets(
        "simulator", scenario, scenario.arms[0], base_fits=[1], programs=[], modules=(), recomputed=()
    )
    assert key == "9f5ae590f44b67024c597c7bed9d913a"


@pytest.mark.parametrize(
    ("first", "second", "is_same"), [("a+(b*2)", "a + b * 2", True), ("a[1:]", "a[:1]", False), ("1", "1.0", False)]
)
def test_only_the_meaning_of_an_expression_counts(first, second, is_same):
    assert (expression_text(parse(first)) == expression_text(parse(second))) == is_same


@given(
    st.lists(st.sampled_from(["", " ", "    x = 1", "# sbc", "# sbc: a note", "#| echo", "_PICKLED = 1", "def f():"]))
)
def test_every_line_of_a_users_script_counts(lines):
    content = "".join(f"{line}\n" for line in lines).encode()
    assert SourceFile(Path("fit.py"), content).digest == hashlib.sha256(content).hexdigest()
