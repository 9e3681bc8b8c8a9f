"""Each distribution and function against Stan's own, in one generated program."""

import re
import time

import numpy as np
import pytest
from scipy import integrate, stats

from sbccli.errors import Location
from sbccli.experiment.files import read_file
from sbccli.experiment.spec import StanSource
from sbccli.expressions.entry import GLMS, Entry
from sbccli.expressions.functions import FUNCTIONS
from sbccli.expressions.laws import FAMILIES
from sbccli.stan.cmdstan.engine import on_cmdstan
from sbccli.stan.description import describe

DRAWS = 4000
# Some 400 comparisons of samples are made, and a wrong parameterisation gives p-values far below this.
SMALLEST_P = 1e-6
WHERE = Location("test")

CONSTANTS = {
    "v": ("vector[3]", "[0.5, -1.2, 2.0]'"),
    "w": ("vector[3]", "[0.2, 0.5, 0.3]'"),
    "S": ("matrix[3, 3]", "[[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.7]]"),
    "C": ("matrix[3, 3]", "[[1.5, 0, 0], [0.6, 0.8, 0], [-0.3, 0.4, 0.5]]"),
    "M": ("matrix[2, 3]", "[[1.0, -2.0, 0.5], [0.3, 0.9, -1.1]]"),
}
REALS = """normal(1,2) std_normal() student_t(3.5,1,2) cauchy(1,2) double_exponential(1,2) logistic(1,2) gumbel(1,2)
skew_normal(1,2,-3) exp_mod_normal(1,2,0.4) skew_double_exponential(1,2,0.25) lognormal(0.5,0.7) exponential(2.5)
gamma(2.5,4) inv_gamma(2.5,4) chi_square(3.5) inv_chi_square(3.5) scaled_inv_chi_square(3.5,2) weibull(1.7,3)
frechet(1.7,3) rayleigh(2.5) loglogistic(2,3.5) pareto(2,3.5) pareto_type_2(1,2,3.5) beta(2,0.7) beta_proportion(0.3,6)
von_mises(0,2.5) von_mises(3,4) von_mises(-1,2) von_mises(7,0) uniform(-1,3)"""
INTEGERS = """bernoulli(0.3) bernoulli_logit(-0.8) binomial(12,0.3) beta_binomial(12,2,3.5)
poisson(3.5) poisson_log(1.2) neg_binomial(4.5,0.7) neg_binomial_2(4.5,1.7) neg_binomial_2_log(1.2,1.7)
beta_neg_binomial(4.5,5,2.5) discrete_range(-2,5) categorical(w) categorical_logit(v)
ordered_logistic(0.4,sort_asc(v)) ordered_probit(0.4,sort_asc(v))"""
OTHERS = {
    "vector[3]": """multi_normal(v,S) multi_normal_cholesky(v,C) multi_student_t(4.5,v,S)
        multi_student_t_cholesky(4.5,v,C) dirichlet(4*w)""",
    "matrix[3, 3]": "wishart(5.5,S) inv_wishart(5.5,S) wishart_cholesky(5.5,C) inv_wishart_cholesky(5.5,C)",
}


def plain(kind, text):
    name, arguments = re.fullmatch(r"(\w+)\((.*)\)", text).groups()
    suffix = "lpmf" if kind == "int" else "lpdf"
    return text, (kind, f"{name}_rng({arguments})", f"{name}_{suffix}(X{' | ' if arguments else '|'}{arguments})")


# Our text -> Stan's type, draw and density of X.
DISTRIBUTIONS = dict(
    plain(kind, text) for kind, texts in {"real": REALS, "int": INTEGERS, **OTHERS}.items() for text in texts.split()
) | {
    "multi_normal_prec(v, S)": ("vector[3]", "multi_normal_rng(v, inverse_spd(S))", "multi_normal_prec_lpdf(X | v, S)"),
    # Stan's own hypergeometric_rng disagrees with its density: it never draws 0.
    "hypergeometric(9, 6, 14)": (
        "int",
        f"categorical_logit_rng([{', '.join(f'hypergeometric_lpmf({k} | 9, 6, 14)' for k in range(7))}]') - 1",
        "hypergeometric_lpmf(X | 9, 6, 14)",
    ),
    "half_normal(2)": ("real", "abs(normal_rng(0, 2))", "normal_lpdf(X | 0, 2) - normal_lccdf(0 | 0, 2)"),
    "half_cauchy(2)": ("real", "abs(cauchy_rng(0, 2))", "cauchy_lpdf(X | 0, 2) - cauchy_lccdf(0 | 0, 2)"),
    "half_student_t(3, 2)": ("real", "abs(student_t_rng(3, 0, 2))", "student_t_lpdf(X | 3, 0, 2) + log2()"),
    "binomial_logit(12, -0.8)": ("int", "binomial_rng(12, inv_logit(-0.8))", "binomial_logit_lpmf(X | 12, -0.8)"),
    "multinomial(w, 9)": ("array[3] int", "multinomial_rng(w, 9)", "multinomial_lpmf(X | w)"),
    "multinomial_logit(v, 9)": ("array[3] int", "multinomial_logit_rng(v, 9)", "multinomial_logit_lpmf(X | v)"),
    "dirichlet_multinomial(4 * w, 9)": (
        "array[3] int",
        "dirichlet_multinomial_rng(4 * w, 9)",
        "dirichlet_multinomial_lpmf(X | 4 * w)",
    ),
    "lkj_corr(4, 1.7)": ("matrix[4, 4]", "lkj_corr_rng(4, 1.7)", "lkj_corr_lpdf(X | 1.7)"),
    "lkj_corr_cholesky(4, 1.7)": ("matrix[4, 4]", "lkj_corr_cholesky_rng(4, 1.7)", "lkj_corr_cholesky_lpdf(X | 1.7)"),
    "normal_id_glm(M, 0.3, w, 2)": (
        "vector[2]",
        "to_vector(normal_rng(0.3 + M * w, 2))",
        "normal_id_glm_lpdf(X | M, 0.3, w, 2)",
    ),
    "bernoulli_logit_glm(M, 0.3, w)": (
        "array[2] int",
        "bernoulli_logit_rng(0.3 + M * w)",
        "bernoulli_logit_glm_lpmf(X | M, 0.3, w)",
    ),
    "binomial_logit_glm(7, M, 0.3, w)": (
        "array[2] int",
        "binomial_rng(7, inv_logit(0.3 + M * w))",
        "binomial_logit_glm_lpmf(X | {7, 7}, M, 0.3, w)",
    ),
    "poisson_log_glm(M, 0.3, w)": (
        "array[2] int",
        "poisson_log_rng(0.3 + M * w)",
        "poisson_log_glm_lpmf(X | M, 0.3, w)",
    ),
    "neg_binomial_2_log_glm(M, 0.3, w, 2)": (
        "array[2] int",
        "neg_binomial_2_log_rng(0.3 + M * w, 2)",
        "neg_binomial_2_log_glm_lpmf(X | M, 0.3, w, 2)",
    ),
    "mixture([0.3, 0.7], normal(-2, 1), cauchy(3, 2))": (
        "real",
        "bernoulli_rng(0.3) ? normal_rng(-2, 1) : cauchy_rng(3, 2)",
        "log_mix(0.3, normal_lpdf(X | -2, 1), cauchy_lpdf(X | 3, 2))",
    ),
    "mixture([0.3, 0.7], 0, poisson(2))": (
        "int",
        "bernoulli_rng(0.3) ? 0 : poisson_rng(2)",
        "log(0.3 * (X == 0) + 0.7 * exp(poisson_lpmf(X | 2)))",
    ),
    "mixture([0.3, 0.7], 0, exponential(2))": (
        "real",
        "bernoulli_rng(0.3) ? 0 : exponential_rng(2)",
        "X == 0 ? log(0.3) : log(0.7) + exponential_lpdf(X | 2)",
    ),
    "normal(1, 2, lower=19, upper=20)": (
        "real",
        "1 - 2 * inv_Phi(uniform_rng(Phi(-9.5), Phi(-9)))",
        "normal_lpdf(X | 1, 2) - log(Phi(-9) - Phi(-9.5))",
    ),
}

UNARY = """
abs sqrt cbrt square exp exp2 expm1 log log2 log10 log1p floor ceil trunc sin cos tan asin acos atan sinh cosh
tanh asinh atanh round inv inv_sqrt inv_square logit inv_logit log_inv_logit log1m_inv_logit inv_cloglog Phi Phi_approx
inv_Phi erf erfc log1m log1p_exp lgamma tgamma digamma softmax log_softmax cumulative_sum sort_asc sort_desc reverse"""
# Stan's type -> expressions that read the same in both languages, or `ours ~ Stan's`.
EXPRESSIONS = {
    "real": """pi(); e(); positive_infinity(); negative_infinity(); -2 ^ 2; 2 ^ -1; 2 ^ 3 ^ 2; 7 - 2 - 1
        -7 %/% 2; -7 % 3; 2 * 5 %/% 3; 17 % 9 %/% 2; 24 %/% 4 %/% 2; 7 %/% 2 * 3
        variance(v[1:1]); sd(v[1:1])
        round(0.49999999999999994); rows(v); cols(v); rows(M[1]'); size(rep_array(M, 4))
        1 + 2 * 3 < 8; !0 + 1; 1 || 0 && 0; step(0); int_step(0); to_int(-2.7); is_inf(1.0); is_nan(1.0); round(-2.5)
        fmod(-7.5, 2); hypot(3, 4); atan2(1, -2); lbeta(2, 3.5); lchoose(7, 3); log_diff_exp(2, 1); log_mix(0.3, -1, -2)
        get_imag(to_complex(1, 2)); get_real(to_complex(1, 2)); sum(M); prod(M); mean(M); variance(M); sd(v); norm1(v)
        norm2(v); min(M); max(v); min(2, 3); log_sum_exp(M); log_sum_exp(1, 2); quantile(v, 0.3); dot_product(v, w)
        dot_self(v); size(v); rows(M); cols(M); num_elements(M); trace(S); determinant(S); log_determinant(S); M[2, 3]
        M[2][1]; quad_form(S, v); v @ w ~ v' * w; median(v) ~ quantile(v, 0.5); any(v > 1) ~ 1; all(v > 1) ~ 0
        if_else(v[1] > 0, 3, 4) ~ v[1] > 0 ? 3 : 4""",
    "vector[3]": "; ".join(f"{name}(w)" for name in UNARY.split())
    + """; acosh(1 + w); log1m_exp(-w); pow(w, v); fmin(v, w); fmax(v, 1); v .* w; v ./ w; w .^ 2; diagonal(S); S[:, 2]
        col(S, 3); row(M, 2)'; M[1]'; columns_dot_product(M, M)'; rep_vector(2, 3); rep_row_vector(2, 3)'
        zeros_vector(3); ones_vector(3)
        zeros_row_vector(3)'; ones_row_vector(3)'; to_vector(zeros_array(3)); to_vector(ones_array(3))
        one_hot_vector(3, 2); uniform_simplex(3); linspaced_vector(3, 1, 2); linspaced_row_vector(3, 1, 2)'
        to_vector(linspaced_array(3, 1, 2)); to_vector(linspaced_int_array(3, 1, 6))
        to_vector(linspaced_int_array(3, 1, 2))
        to_vector(sort_indices_asc(v)); to_vector(sort_indices_desc(v)); append_row(1, v[2:]); append_col(v[:2]', 7)'
        v[[3, 3, 1]] ~ v[{3, 3, 1}]; S @ v ~ S * v; w[:2] @ M ~ (w[:2]' * M)'; to_row_vector(v)'
        to_vector(append_array(rep_array(1, 2), rep_array(2, 1)))""",
    "vector[2]": "head(v, 2); tail(v, 2); segment(v, 2, 2); v[2:3]; rows_dot_product(M, M)",
    "vector[6]": "to_vector(M); to_vector(M'); to_vector(linspaced_int_array(6, 1, 3))",
    "matrix[3, 3]": """identity_matrix(3); diag_matrix(v); add_diag(S, 0.5); add_diag(S, v); diag_pre_multiply(v, S)
        diag_post_multiply(S, v); quad_form_diag(S, v); quad_form(S, C); crossprod(M); tcrossprod(C); transpose(C); C'
        multiply_lower_tri_self_transpose(S); cholesky_decompose(S); inverse(C); inverse_spd(S); rep_matrix(v, 3)
        rep_matrix(2, 3, 3); append_row(M, v'); append_col(M', v); S @ C ~ S * C; S .* C; 2 * S; C ./ S; S / 2
        rep_matrix(M[1]', 3); rep_matrix([1, 2, 3]', 3)
        gp_exp_quad_cov(to_array_1d(v), 1.5, 0.8); gp_exponential_cov(to_array_1d(v), 1.5, 0.8)
        gp_matern32_cov(to_array_1d(v), 1.5, 0.8); gp_matern52_cov(to_array_1d(v), 1.5, 0.8)
        gp_periodic_cov(to_array_1d(v), 1.5, 0.8, 2.0); gp_exp_quad_cov(to_array_1d(v), to_array_1d(w), 1.5, 0.8)
        gp_exp_quad_cov(S, 1.5, w) ~ gp_exp_quad_cov({S[1]', S[2]', S[3]'}, 1.5, to_array_1d(w))""",
    "matrix[3, 2]": "to_matrix(M, 3, 2); S[[1, 3, 3], [2, 1]] ~ S[{1, 3, 3}, {2, 1}]",
}
CALCULATIONS = [
    (kind, text.split("~")[0].strip(), text.split("~")[-1].strip())
    for kind, texts in EXPRESSIONS.items()
    for text in re.split("[;\n]", texts)
]


def stan_program():
    lines = ["transformed data {", *(f"{kind} {name} = {text};" for name, (kind, text) in CONSTANTS.items()), "}"]
    lines.append("generated quantities {")
    for number, (kind, draw, density) in enumerate(DISTRIBUTIONS.values()):
        lines += [f"{kind} x{number} = {draw};", f"real lp{number} = {density.replace('X', f'x{number}')};"]
    lines += [f"{kind} f{number} = {text};" for number, (kind, _, text) in enumerate(CALCULATIONS)]
    return "\n".join([*lines, "}"])


@pytest.fixture(scope="module")
def stan(tmp_path_factory, toolchain):
    path = tmp_path_factory.mktemp("oracle") / "oracle.stan"
    path.write_text(stan_program())
    program = on_cmdstan(describe(StanSource(read_file(path, WHERE), (path.parent,), WHERE)), toolchain, print)
    with program.session({}, 1, time.monotonic() + 600) as session:
        draws, _ = session.repeat(None, DRAWS)
    return draws.shaped(draws.variables)


@pytest.fixture(scope="module")
def scope():
    return {name: Entry(name, text, WHERE).compute({}) for name, (_, text) in CONSTANTS.items()}


def our_draws(text, shape, scope):
    entry = Entry(f"x[{', '.join(map(str, shape))}]", text, WHERE)
    return entry.draw(np.random.default_rng(0), scope)[0]


def test_every_row_of_the_tables_is_covered():
    assert {text.partition("(")[0] for text in DISTRIBUTIONS} >= FAMILIES.keys() | GLMS.keys()
    assert {name for _, text, _ in CALCULATIONS for name in re.findall(r"(\w+)\(", text)} >= FUNCTIONS.keys()


@pytest.mark.parametrize(("number", "text"), list(enumerate(DISTRIBUTIONS)))
def test_density_and_draws_agree_with_stan(stan, scope, number, text):
    theirs, their_density, entry = stan[f"x{number}"], stan[f"lp{number}"], Entry("x", text, WHERE)
    assert entry.log_density(theirs, scope) == pytest.approx(their_density, rel=1e-7, abs=1e-7)
    assert entry.draw(np.random.default_rng(0), scope).shape == (1, *theirs.shape[1:])
    ours = our_draws(text, theirs.shape, scope)
    assert (ours.dtype.kind == "i") == DISTRIBUTIONS[text][0].endswith("int")
    # The density of a draw tests all its cells together, and so their dependence.
    our_columns = np.column_stack([ours.reshape(DRAWS, -1), entry.log_density(ours, scope)])
    their_columns = np.column_stack([theirs.reshape(DRAWS, -1), their_density])
    assert stats.ks_2samp(our_columns.round(6), their_columns.round(6), method="asymp").pvalue.min() > SMALLEST_P


TRUNCATABLE = [
    # SciPy inverts that one by a search for each draw.
    pytest.param(number, text, marks=[pytest.mark.slow] if name == "exp_mod_normal" else [])
    for number, text in enumerate(DISTRIBUTIONS)
    if "lower" not in text and (name := text.partition("(")[0]) in FAMILIES
    if FAMILIES[name].scipy or name == "half_student_t"
]


@pytest.mark.parametrize(("number", "text"), TRUNCATABLE)
@pytest.mark.parametrize("shares", [(0.15, 0.8), (0.7, 0.98)])
def test_truncation_agrees_with_cutting_stans_draws(stan, scope, number, text, shares):
    theirs = stan[f"x{number}"]
    lower, upper = np.quantile(theirs, shares, method="lower").tolist()
    truncated = f"{text[:-1]}{'' if text.endswith('()') else ', '}lower={lower!r}, upper={upper!r})"
    ours, entry = our_draws(truncated, [DRAWS], scope), Entry("x", truncated, WHERE)
    assert stats.ks_2samp(ours, theirs[(theirs >= lower) & (theirs <= upper)], method="asymp").pvalue > SMALLEST_P
    if ours.dtype.kind == "i":
        total = np.exp(entry.log_density(np.arange(lower - 3, upper + 4), scope)).sum()
    else:
        grid = np.linspace(lower, upper, 20_001)
        total = integrate.simpson(np.exp(entry.log_density(grid, scope)), x=grid)
    assert total == pytest.approx(1, abs=1e-6)
    assert entry.log_density(np.array([upper + 1]), scope) == -np.inf


@pytest.mark.parametrize(("number", "text"), [(number, text) for number, (_, text, _) in enumerate(CALCULATIONS)])
def test_expression_agrees_with_stan(stan, scope, number, text):
    theirs, entry = stan[f"f{number}"][0], Entry("x", text, WHERE)
    assert entry.compute(scope).shape == (1, *theirs.shape)
    assert entry.compute(scope)[0] == pytest.approx(theirs, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("text", [text for _, text, _ in CALCULATIONS] + list(DISTRIBUTIONS))
@pytest.mark.parametrize("varying", ["v", "w", "S C M", "v w S C M"])
def test_a_batch_gives_what_its_rows_give(scope, text, varying):
    entry = Entry("x", text, WHERE)
    other = {
        "v": scope["v"] * 0.7,
        "w": scope["w"][:, ::-1],
        "S": scope["S"] * 1.3,
        "C": scope["C"] * 2,
        "M": -scope["M"],
    }
    rows = [scope, scope | {name: other[name] for name in varying.split()}, scope]
    batch = scope | {name: np.concatenate([row[name] for row in rows]) for name in varying.split()}
    outcome = entry.draw(np.random.default_rng(0), scope)
    evaluate = (lambda given: entry.log_density(outcome, given)) if entry.is_random else entry.compute
    expected = np.concatenate([evaluate(row) for row in rows])
    assert np.broadcast_to(evaluate(batch), expected.shape) == pytest.approx(expected)
