import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbccli.errors import InputError
from sbccli.experiment.document import read_yaml
from sbccli.experiment.overrides import merged
from sbccli.experiment.selection import Selection

BASE = """\
model: m.stan
simulator:
  prior:
    mu: normal(0, 1)
  likelihood:
    y: normal(mu, 1)
"""


def data_of(experiment):
    return {name: value.tolist() for name, value in experiment.scenarios[0].data.values.items()}


def test_defaults(load):
    experiment = load(BASE + "derived:\nfit:\n")
    fit = experiment.scenarios[0].arms[0].fit
    assert (experiment.n_sims, experiment.seed, experiment.alpha, experiment.level) == (200, 0, 0.05, 0.95)
    assert (fit.method, fit.effort, fit.draws, fit.timeout, fit.inits, fit.options) == (
        "nuts",
        "auto",
        100,
        3600,
        2,
        {},
    )


@pytest.mark.parametrize("key", ["chains", "iter_warmup", "iter_sampling"])
def test_a_length_implies_the_exact_effort(load, key):
    assert load(BASE, f"fit.{key}=500").scenarios[0].arms[0].fit.effort == "exact"


def test_scalars_follow_yaml_1_2(load):
    experiment = load(BASE + "alpha: 1e-3\nn_sims: 1e3\ndata: {on: 1, no: 010, big: 1_000, top: .inf, flag: true}")
    assert (experiment.alpha, experiment.n_sims) == (0.001, 1000)
    assert data_of(experiment) == {"on": 1, "no": 10, "big": 1000, "top": np.inf, "flag": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n_sim: 5", r"e.yaml:7: n_sim: there is no such key\nFix: did you mean `n_sims`\?"),
        ("fit:\n  adapt_detla: 0.9", r"e.yaml:8: fit.adapt_detla: .*\n.*`adapt_delta`"),
        ("fit: {num_samples: 5}", "`iter_sampling`"),
        ("adapt_delta: 0.9", "belongs under `fit`"),
        ("fit: {thin: 5}", "thinned to `draws`"),
        ("fit: {adapt_delta: 1.5}", "e.yaml:7: fit.adapt_delta: this must be less than 1, not `1.5`"),
        ("fit: {effort: auto, chains: 2}", "chooses this itself"),
        ("fit: {effort: exakt}", "did you mean `exact`"),
        ("fit: {chains: 1, iter_sampling: 50}", "cannot supply 100"),
        ("fit: {inits: -1}", "radius"),
        ("fit: nuts", "expected `key: value` lines"),
        ("seed: 1\nseed: 2", "e.yaml:8: seed: this key is already on line 7"),
        ("n_sims: 2.5", "e.yaml:7: n_sims: .*integer"),
        ("n_sims: true", "integer"),
        ("n_sims: 1e9", "less than or equal to 1000000"),
        ("derived: {d: pow(mu, 2)}", r"e.yaml:7: derived.d: .*\nFix: put quotes"),
        ("exclude: [beta[2]]", r"e.yaml:7: .*\nFix: put quotes"),
        ("exclude: [*_raw]", r"e.yaml:7: .*\nFix: put quotes"),
        ("accept: !any(y)", "quotes"),
        ("derived:\n  a: 1\n  b ~ 2\n  c: 3", "e.yaml:9: .*\nFix: write `name: distribution"),
        ("fit:\n\tdraws: 5", "e.yaml:8: .*\n.*not tabs"),
        ("data: dta.json", "e.yaml:7: data: there is no file"),
        ("data: m.stan", "is not a .json, .csv, .tsv, .txt or .R file"),
        ("data: {N:3}", "space after the colon"),
        ("data: 5", "must be a mapping"),
        ("include_paths: nowhere", "no folder"),
        ("---\nseed: 1", "second document"),
        ("data: " + "[" * 60 + "]" * 60, "nests more than"),
        (
            "data:\n  a0: &a0 [1, 1]\n" + "".join(f"  a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(30)),
            "more than 2,000,000 values",
        ),
    ],
)
def test_errors_give_file_line_key_and_fix(load, text, message):
    with pytest.raises(InputError, match=message):
        load(BASE + text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not an experiment"),
        ("model: m.stan", "simulator: this key is missing"),
        (BASE.replace("m.stan", "mm.stan"), "did you mean `m.stan`"),
        (BASE.replace("mu: normal(0, 1)", "mu ~ normal(0, 1)"), "e.yaml:3: simulator.prior: expected `key: value`"),
        (BASE.replace("normal(mu, 1)", "normal(mu 1)"), "e.yaml:6: simulator.likelihood.y: expected `,`"),
        (BASE + "  python: m.stan", "cannot be combined"),
        (BASE + "  stan: m.stan", "exactly one of"),
    ],
)
def test_broken_experiments(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_later_data_win_and_set_comes_last(load, project):
    project.write("a.json", json.dumps({"N": 1, "K": 2, "x": [0], "bound": "-Inf", "gone": 1}))
    project.write("b.csv", "x,g\n1.5,1\n2,2\n")
    experiment = load(BASE + "data: [a.json, b.csv, {N: 2}]", "data.K=7", "data.gone=null", "data.g=[3, 4]")
    assert data_of(experiment) == {"N": 2, "K": 7, "x": [1.5, 2], "g": [3, 4], "bound": -np.inf}


def test_set_reaches_nested_keys_and_takes_the_blame(load):
    experiment = load(BASE + "seed: 3", "simulator.prior.mu=normal(0, 2)", "seed=null", "exclude=z[1]")
    assert experiment.resolved["simulator"]["prior"] == {"mu": "normal(0, 2)"}
    assert (experiment.seed, experiment.selection.exclude) == (0, ("z[1]",))
    with pytest.raises(InputError, match=r"^--set: fit.draw: there is no such key"):
        load(BASE, "fit.draw=5")
    with pytest.raises(InputError, match=r"dotted\.key=value"):
        load(BASE, "seed")


@pytest.mark.parametrize(
    "content",
    [
        b"x,n\n1.5,1\n-2,0\n",
        b"\xef\xbb\xbfx,n\r\n1.5,1\r\n-2,0",
        b'"","x","n"\n"1",1.5,TRUE\n"2",-2,FALSE\n',
        b"\nx; n\n15e-1; 1\n\n-2; 0\n;\n",
        b"x\tn\tlabel\r1.5\t1\tabc\r-2\t0\t\r",
    ],
)
def test_csv_as_people_save_it(load, project, content):
    (project.folder / "d.csv").write_bytes(content)
    experiment = load(BASE + "data: d.csv")
    assert data_of(experiment) == {"x": [1.5, -2], "n": [1, 0]}
    assert experiment.scenarios[0].data.values["n"].dtype.kind == "i"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.csv", b"x,n\n1,1\n,2\n", "d.csv:3: x: the cell is empty"),
        ("d.csv", b"x\n1\n\n2\n", "d.csv:3: x: the cell is empty"),
        ("d.csv", b"x,n\n1,1\nNA,2\n", "d.csv:3: x: `NA` is not a number"),
        ("d.csv", b"x;n\n1,500;1\n", "`1,500` is not a number"),
        ("d.csv", b"x,n\n1,5,1\n", "d.csv:2: this row has 3 cells"),
        ("d.csv", b"x,x\n1,2\n", "two columns"),
        ("d.csv", b"1,2\n3,4\n", "column names"),
        ("d.csv", "x\n1\n".encode("utf-16"), "save the file as UTF-8"),
        ("d.json", b'{"x": [1, null]}', "d.json: x: .*empty value"),
        ("d.json", b'{"x": [[1, 2], [3]]}', "differ in length"),
        ("d.json", b'{"x": 1,\n "x": 2}', "twice"),
        ("d.json", b'{"x": 1,\n}', "d.json:1: this is not JSON"),
        ("d.json", b"[1]", "one JSON object"),
    ],
)
def test_a_bad_cell_never_becomes_a_number(load, project, name, content, message):
    (project.folder / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(BASE + f"data: {name}").scenarios[0].data.require_numbers(["x"])


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(("beta",)), "beta[1] beta[12] joint_log_lik"),
        (Selection(("beta[1]", "L[2, 1]")), "beta[1] L[2,1] joint_log_lik"),
        (Selection(("beta*",), ("joint_log_lik", "beta[??]")), "beta[1] beta_raw"),
        (Selection(None, ("L[*,1]", "b*", "pair.2")), "pair.1 joint_log_lik"),
    ],
)
def test_brackets_in_globs_are_literal(selection, expected):
    cells = ["beta[1]", "beta[12]", "beta_raw", "L[2,1]", "pair.1", "pair.2[1]", "joint_log_lik"]
    assert [cell for cell in cells if selection.wants(cell)] == expected.split()


def test_overrides_merge_mappings_keep_order_and_replace_lists():
    result = merged({"a": {"x": 1, "y": [1, 2]}, "b": 2, "c": 3}, {"c": 4, "a": {"y": [3]}, "b": None})
    assert list(result.items()) == [("a", {"x": 1, "y": [3]}), ("c", 4)]


def test_an_entry_is_overridden_by_its_name():
    entries = {"z[J]": "a", "y": "b"}
    assert list(merged(entries, {"z": "c"}).items()) == [("z[J]", "c"), ("y", "b")]
    assert list(merged(entries, {"z[K]": "c"}).items()) == [("z[K]", "c"), ("y", "b")]
    assert merged(entries, {"z": None}) == {"y": "b"}


@given(
    st.recursive(
        st.one_of(
            st.none(), st.booleans(), st.integers(-(10**17), 10**17), st.floats(allow_nan=False, allow_infinity=False)
        ),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abno1", max_size=3), inner, max_size=3),
    )
)
def test_json_reads_as_yaml(content):
    assert read_yaml(json.dumps(content), "test").content == content
