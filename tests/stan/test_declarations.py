import itertools
import json
import math
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbccli.api.templates import describe_file
from sbccli.checks.bounds import supports
from sbccli.errors import InputError, Location
from sbccli.experiment.files import read_file
from sbccli.experiment.spec import StanSource
from sbccli.stan.code import Code, tokenise
from sbccli.stan.declarations import explained
from sbccli.stan.description import describe
from sbccli.stan.stanli.engine import on_stanli
from tests.support import MODELS, ROOT


def test_bounds_as_people_write_them(project):
    project.write("more.stan", "real<lower=-pi(), upper=pi()> angle; /* real<lower=5> free; */")
    path = project.write(
        "m.stan",
        """
        functions { real f(real x) { real y; return x; } }
        data { int N; real top; vector[N] y; }
        parameters {
          real < lower = 0 > a, b; // é; }
          real free; real start;
          #include more.stan
          array[N, 2] vector<upper = top * 2,
                             lower = -1>[3] grid;
          real<lower=start> end;
          real<upper=min(y)> below;
          real<lower=(N > 1 ? 0 : -1)> either;
          vector<offset=free, multiplier=2>[N] shifted;
          simplex[3] shares; tuple(real<lower=0>, real) pair;
        }
        transformed parameters { real<upper=0> c = -max({a, b}), d = -b; for (n in 1:N) { real local; } print("a;b}"); }
        generated quantities { int count = 1; real<lower=0, upper=1> p = 0.5; }
        """,
    )
    source = StanSource(read_file(path, Location("test")), (project.folder,), Location("test"))
    program = on_stanli(describe(source))
    interface = program.interface
    assert program.declarations["grid"].sizes == ("N", "2", "3")
    assert supports(program, {"N": np.array(2), "top": np.array(1.5)}, interface.outputs) == {
        **{name: [0, math.inf] for name in ["a", "b"]},
        **{name: [-math.inf, math.inf] for name in ["free", "shifted"]},
        **{name: [-math.inf, 0] for name in ["c", "d"]},
        **dict.fromkeys(["end", "below", "either"], "its bounds are not fixed numbers"),
        "angle": [-math.pi, math.pi],
        "grid": [-1, 3],
        "p": [0, 1],
        "start": "it bounds `end`",
        "shares": "it is declared as `simplex`",
        "pair": "it is declared as `tuple`",
        "count": "it is declared as `int`",
    }


def test_a_censored_value_is_an_outcome_and_a_truncation_point_is_not():
    model = "model {\n  target += normal_lpdf(y | mu, 1) - normal_lccdf(L | mu, 1) + normal_lccdf(cut[1] | mu, 1);\n}\n"
    assert [left.text for left in explained(Code(tuple(tokenise(model, "m.stan"))).tree)] == ["y", "cut"]


@pytest.mark.parametrize(
    "path",
    [path for path in (*MODELS.glob("*.stan"), *ROOT.glob("stan_models/*.stan")) if "data {" in path.read_text()],
)
def test_the_interface_is_what_stanc_reports(toolchain, path):
    def as_stanc(declared):
        kind = "complex" if "complex" in declared.type else "int" if declared.type == "int" else "real"
        return {"type": list(map(as_stanc, declared.parts)) or kind, "dimensions": declared.dimensions}

    command = [toolchain.stanc, "--info", f"--include-paths={path.parent}", path]
    info = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    described = describe(StanSource(read_file(path, Location("test")), (path.parent,), Location("test")))
    for block in ("data", "parameters", "transformed parameters", "generated quantities"):
        ours = [(name, as_stanc(declared)) for name, declared in described.of_block(block).items()]
        assert ours == list(info["inputs" if block == "data" else block].items())


@given(st.data())
def test_comments_and_layout_change_only_the_lines(data):
    tokens = tuple(tokenise((MODELS / "switchboard.stan").read_text(), "m.stan"))
    gaps = data.draw(st.lists(st.sampled_from([" ", "\r\n", "\t", ' /* "{\n */', " // ; /*\n"]), min_size=1))
    pieces = [gap * token.is_spaced + token.text for token, gap in zip(tokens, itertools.cycle(gaps))]
    code = Code(tuple(tokenise("".join(pieces), "m.stan")))
    assert (code.words, code.text) == (Code(tokens).words, Code(tokens).text)
    assert code.tokens[-1].line == 1 + "".join(pieces).count("\n")


@pytest.mark.parametrize(
    ("included", "message"),
    [
        (None, "m.stan:2: the included file part.stan is not in"),
        ("#include part.stan", "part.stan includes itself"),
        ("\nreal x y;", r"part.stan', line 2.*included from\s+'m.stan', line 2"),
    ],
)
def test_a_bad_include_names_its_place(project, included, message):
    if included:
        (project.folder / "part.stan").write_text(included)
    with pytest.raises(InputError, match=message):
        describe_file(project.write("m.stan", "parameters {\n#include part.stan\n}"))


@pytest.mark.parametrize(("body", "has_solver"), [("x", False), ("solve_newton(f, x)", True)])
def test_a_function_of_ones_own_is_no_solver(project, body, has_solver):
    functions = f"vector f(vector x) {{ return x; }} vector solve_for(vector x) {{ return {body}; }}"
    assert describe_file(project.write("m.stan", f"functions {{ {functions} }}")).interface.has_solver == has_solver
