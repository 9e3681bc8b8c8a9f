from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sbccli.errors import InputError, Location, SimulationError
from sbccli.expressions.entry import Entry
from sbccli.expressions.expression import batch_of_one
from sbccli.expressions.functions import FUNCTIONS
from sbccli.expressions.laws import FAMILIES

SCOPE = batch_of_one(
    {
        "N": np.array(3),
        "lambda": np.array(2.0),
        "beta": np.array([1.0, 2.0, 3.0]),
        "X": np.arange(6.0).reshape(2, 3),
        "group": np.array([3, 1, 1, 2]),
        "none": np.zeros(0),
    }
)


def draw(text, key="x"):
    return Entry(key, text, Location("experiment.yaml", 7, "x")).draw(np.random.default_rng(0), SCOPE)[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lambda * beta[2]", 4),
        ("beta[group]", [3, 1, 1, 2]),
        ("X @ beta", [8, 26]),
        ("X + beta", [[1, 3, 5], [4, 6, 8]]),
        ("beta * beta", [1, 4, 9]),
        ("1 / 2", 0.5),
        ("1e-3", 0.001),
        ("2.*beta", [2, 4, 6]),
        ("(N > 2) + (N > 1)", 2),
        ("not N > 5 and N == 3", 1),
        ("-(beta > 1)", [0, -1, -1]),
        ("beta[3:2]", []),
        ("X[, 2]", [1, 4]),
        ("[N, lambda]", [3, 2]),
        ("-inf", -np.inf),
    ],
)
def test_values(text, expected):
    assert draw(text).tolist() == expected


@pytest.mark.parametrize(
    ("key", "text", "shape"),
    [
        ("x", "normal(beta, 1)", (3,)),
        ("x[5, N]", "normal(beta, 1)", (5, 3)),
        ("x[N + 1]", "7", (4,)),
        ("x[0, 3]", "normal(0, 1)", (0, 3)),
        ("x[4, N]", "multi_normal(beta, identity_matrix(N))", (4, 3)),
        ("x", "multi_normal(X, identity_matrix(N))", (2, 3)),
        ("x[N, N]", "lkj_corr(2)", (3, 3)),
        ("x[7]", "categorical(softmax(beta))", (7,)),
        ("x", "categorical_logit(X)", (2,)),
        ("x[5, N]", "mixture([0.5, 0.5], dirichlet(beta), dirichlet(2 * beta))", (5, 3)),
    ],
)
def test_shapes(key, text, shape):
    assert draw(text, key).shape == shape


def test_each_element_is_its_own_draw():
    for text in ("normal(0, 1)", "normal(0, 1, lower=0)", "mixture([0.5, 0.5], normal(0, 1), normal(9, 1))"):
        assert len(set(draw(text, "x[4, 5]").ravel())) == 20


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("x", "X * beta", "write `@` for the matrix product"),
        ("x", "beta[0]", "indices start at 1"),
        ("x", "beta[-1]", "index -1 is outside 1..3"),
        ("x", "beta[1.5]", "whole number"),
        ("x", "beta + group", r"shape \[3\] and shape \[4\] do not match"),
        ("x", "2 ** 3", r"a \^ b"),
        ("x", "0 < N < 5", "cannot be chained"),
        ("x", "beta.mean()", "no attribute access"),
        ("x", "__import__(N)", "no function"),
        ("x", "nromal(0, 1)", "did you mean `normal`"),
        ("x", "normal_rng(0, 1)", "did you mean `normal`"),
        ("x", "normal(0)", r"write `normal\(mu, sigma\)`"),
        ("x", "normal(mu=0, sigma=1)", "without their names"),
        ("x", "normal(0, 1) T[0, ]", "lower=0"),
        ("x", "2 * normal(0, 1)", "entry of its own"),
        ("x", "exp(1, 2)", "takes 1 argument"),
        ("x", "normal(0", "put quotes"),
        ("x", "dirichlet(beta, lower=0)", "cannot be truncated"),
        ("x", "dirichlet(1)", "must be a vector"),
        ("x", "mixture([0.2, 0.3, 0.5], 0, 1)", "3 weights for 2 components"),
        ("x[2]", "normal(beta, 1)", "never an element"),
        ("x[5]", "multi_normal(beta, identity_matrix(N))", "whole shape"),
        ("x[1e6, 1e6]", "normal(0, 1)", "more than 100,000,000 cells"),
        ("x y", "1", "not a name"),
        ("x", "(" * 5000 + "1" + ")" * 5000, "nests more than"),
        ("x", "1" + "+1" * 5000, "nests more than"),
    ],
)
def test_faults_name_their_place_and_fix(key, text, message):
    with pytest.raises(InputError, match=message) as caught:
        draw(text, key)
    assert str(caught.value).startswith("experiment.yaml:7: x: ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("normal(0, -lambda)", "`sigma` of normal must be positive and finite, but is -2"),
        ("bernoulli(1.5)", "between 0 and 1"),
        ("binomial(2.5, 0.5)", "whole number"),
        ("uniform(2, 1)", "lower end"),
        ("categorical(beta)", "sum to 1"),
        ("ordered_logistic(0, [1, 0])", "increasing"),
        ("multi_normal([0, 0], [[1, 2], [2, 1]])", "not positive definite"),
        ("normal(0, 1, lower=2, upper=1)", "no probability"),
    ],
)
def test_impossible_arguments_fail_the_draw(text, message):
    with pytest.raises(SimulationError, match=message):
        draw(text)


atoms = st.sampled_from([*SCOPE, "0", "1", "2", "-1", "0.5", "inf", "1e300"])
expressions = st.recursive(
    atoms,
    lambda inner: st.one_of(
        st.builds(
            "({} {} {})".format,
            inner,
            st.sampled_from(["+", "-", "*", ".*", "/", "^", "@", "%", "%/%", "<", "==", "and"]),
            inner,
        ),
        st.builds(
            lambda name, arguments: f"{name}({', '.join(arguments)})",
            st.sampled_from([*FUNCTIONS, *FAMILIES, "mixture"]),
            st.lists(inner, max_size=4),
        ),
        st.builds("{}[{}]".format, inner, inner),
        st.builds("{}[{}:{}]".format, inner, inner, inner),
        st.builds("[{}, {}]".format, inner, inner),
    ),
    max_leaves=6,
)


@settings(max_examples=1500)
@given(st.one_of(expressions, st.text("N beta()[],:.+-*/^@<=!'1e \n", max_size=20)))
def test_any_text_gives_a_value_or_a_clear_error(text):
    with suppress(InputError):
        entry = Entry("x", text, Location("test"))
        if set(entry.names) <= SCOPE.keys():
            value = entry.draw(np.random.default_rng(0), SCOPE)
            assert len(value) == 1 and value.dtype.kind in "ifc"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("size(X)", "`rows(x)` or `num_elements(x)`"),
        ("to_array_1d(X)", "`to_vector(x')` for rows"),
        ("beta' * beta", "`@` for the dot product"),
        ("beta * beta'", "outer"),
        ("X[1] * beta", "`@` for the dot product"),
        ("exp(2 * row(X, 1)) * beta", "`@` for the dot product"),
        ("[1, 2, 3] * beta", "`.*`"),
        ("X / X", "`./`"),
        ("rep_matrix(beta', 2)", "as the rows"),
        ("cols(X[1, :])", "`num_elements(x)`"),
        ("to_matrix(beta')", "as one row"),
        ("append_row(X[1], X[2])", "`[a, b]`"),
        ("append_col(beta', beta')", "`append_array(a, b)`"),
    ],
)
def test_what_stan_could_read_otherwise_is_refused_with_the_clear_form(text, advice):
    with pytest.raises(InputError, match="ambiguous") as error:
        draw(text)
    assert advice in str(error.value)


@pytest.mark.parametrize("text", ["X[:, 1] * X[:, 2]", "beta[group] * group", "X[1]' * beta", "X[1] .* beta", "X ./ X"])
def test_products_that_mean_one_thing_are_taken(text):
    assert draw(text).size > 1


def test_one_number_is_the_weight_of_the_first_of_two_components():
    entries = [
        Entry("x[50]", f"mixture({weights}, normal(-9, 1), normal(9, 1))", Location("e"))
        for weights in ("w", "[w, 1 - w]")
    ]
    short, long = (entry.draw(np.random.default_rng(0), {"w": np.array([0.2])}) for entry in entries)
    assert np.array_equal(short, long)
    assert np.array_equal(*(entry.log_density(short, {"w": np.array([0.2, 0.7])}) for entry in entries))
