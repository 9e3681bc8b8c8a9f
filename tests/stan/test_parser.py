"""The grammar against Stan's own front end: what is printed from a tree must be the same program."""

import numpy as np
import pytest
import stanli
from hypothesis import given, settings
from hypothesis import strategies as st

from sbccli.stan.code import Code, tokenise
from sbccli.stan.syntax.dataflow import TARGET, Dataflow
from sbccli.stan.syntax.printing import show_program
from tests.support import ROOT

ODDITIES = """
functions {
  real twice(real x);
  real twice(real x) { return 2 * x; }
  void nothing(data array[,] int k, tuple(real, array[] vector) t) { if (k[1, 1]) return; else { ; } }
  real own_lpdf(real y) { return -y; }
  real scaled_jacobian(real x) { jacobian += x; return exp(x); }
}
data { int<lower=-1,upper=1_000> T; array[2] real<lower=(T > 1 ? 0 : -1)> low; vector[2] off, inx; real data_; }
transformed data {
  tuple(real, tuple(int, real)) t = (1., (2, .5e-3)); real a = t.2.2; int i; complex z = 2.5i;
  (a, i) = (1e3, 7 %/% 2 % 3);
  row_vector[0] none = []; matrix[2, 2] m = [[1, 2], [3, 4]]'; array[2] int both = {1, 2};
  m[:, 1] .*= m[1:, 2] ./ (m \\ inx) .^ 2; m[:2, both] ./= m[,];
}
parameters { real<offset=1, multiplier=2> mu; cholesky_factor_cov[3, 2] L; sum_to_zero_vector[2] s; }
model {
  {1.0, 2.0} ~ normal(mu, 1); mu ~ std_normal() T[ , 3]; mu ~ own();
  profile("a b") { for (x in low) target += -x^-2 * !T + own_lpdf(mu); }
  if (T) if (T > 0 && T != 2 || T <= 1) print("x; } // ", target()); else reject("no");
  for (j in T > 0 ? 1 : 2 : 3) while (j < 0) { if (j) break; else continue; }
  target += normal_lupdf(off | mu, 1) - - +normal_lccdf(1|mu,1);
}
generated quantities {}
"""
WHOLE_PROGRAMS = [
    path
    for folder in ("stan_models", "tests", "benchmarks")
    for path in sorted((ROOT / folder).rglob("*.stan"))
    if "#include" not in path.read_text() and "data {" in path.read_text()
]


def reprinted(text):
    return show_program(Code(tuple(tokenise(text, "m.stan"))).tree)


def evaluated(text):
    model = stanli.bridgestan_model(mir=stanli.stan_to_mir(text), data="{}")
    return repr(model.log_density(np.array([0.3, -0.7])))


def words(text):
    """Printing adds braces, spells out an empty index, and gives each name a declaration of its own."""
    return [token.text for token in tokenise(text, "") if token.text not in "{}:"]


@pytest.mark.parametrize("path", [None, *WHOLE_PROGRAMS], ids=lambda path: path and path.stem)
def test_real_programs(path):
    text = path.read_text() if path else ODDITIES
    printed = reprinted(text)
    assert stanli.stan_to_mir(printed) and reprinted(printed) == printed


def _compound(inner):
    return st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from(["+", "-", "*", "/", "^"]), inner),
        st.builds("({}{}{}) * 1.0".format, inner, st.sampled_from(["<", ">=", "==", "!="]), inner),
        st.builds("({} > 0 ? {}:{})".format, inner, inner, inner),
        st.builds("normal_lpdf({}|{}, 2)".format, inner.map("atan({})".format), st.just("a")),
        st.builds("[{},{}][{}]".format, inner, inner, st.sampled_from(["1", "2", "a>b?1:2"])),
        inner.flatmap(
            lambda x: st.sampled_from([f"-{x}", f"+{x}", f"({x})", f"sum({{{x}, 1.0}}[1:])", f"([{x}]')[1]"])
        ),
    )


EXPRESSIONS = st.recursive(st.sampled_from(["a", "b", "2.", ".5", "1e-1", "pi()"]), _compound, max_leaves=6)
STATEMENTS = st.recursive(
    st.one_of(EXPRESSIONS.map("target+={};".format), EXPRESSIONS.map("atan({}) ~ normal(b, 2);".format), st.just(";")),
    lambda inner: st.one_of(
        st.builds("if ({} > 0) {}".format, EXPRESSIONS, inner),
        st.builds("if (a > b) {} else {}".format, inner, inner),
        st.builds("if (a < b) {}/* */else {}".format, inner.map("{{{}}}".format), inner),
        st.builds("{{ {} // }}\n {} }}".format, inner, inner),
    ),
    max_leaves=4,
)


def outcome_of(text):
    try:
        return evaluated(text)
    except RuntimeError as error:
        return str(error).partition("(in ")[0]


@settings(max_examples=120)
@given(STATEMENTS)
def test_generated_programs_keep_their_meaning(statement):
    text = f"parameters {{ real a, b; }} model {{ for (i in 1:2) {statement} }}"
    stanli.stan_to_mir(text)
    assert outcome_of(reprinted(text)) == outcome_of(text)


def test_a_long_sum_and_a_long_chain_of_conditions():
    conditions = " else ".join(f"if (a > {number}) target += a;" for number in range(100))
    text = f"parameters {{ real a, b; }} model {{ target += {' + '.join(['b'] * 3000)}; {conditions} }}"
    assert words(reprinted(text))[8:] == words(text)[7:]


@pytest.mark.parametrize(
    ("body", "depends"),
    [
        ("real x = a; target += x;", True),
        ("real x = 0; if (a > 0) x = 1; target += x;", True),
        ("real x = 0; for (i in 1:3) { x += 1; if (a > 0) break; } target += x;", True),
        ("real x = 0; real y = 0; for (i in 1:3) { y = x; x = a; } target += y;", True),
        ("vector[2] x; x[a > 0 ? 1 : 2] = 1; target += x;", True),
        ("real x = a; print(x); target += b;", False),
    ],
)
def test_what_depends_on_what(body, depends):
    tree = Code(tuple(tokenise(f"parameters {{ real a, b; }} model {{ {body} }}", "m.stan"))).tree
    assert ("a" in Dataflow(tree.block("model")).upstream([TARGET])) == depends
