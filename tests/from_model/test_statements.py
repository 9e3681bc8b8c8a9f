"""Each form of statement: is the replicate drawn from just the density that Stan adds for it?"""

import math

import numpy as np
import pytest

from sbccli.expressions.laws import FAMILIES
from sbccli.posterior.base_fits import truth_in
from tests.from_model.support import arm_of, write

DATA = {
    "N": 4,
    "y": [0.3, 0.7, 0.4, 0.9],
    "k": [1, 2, 1, 3],
    "b": [0, 1, 1, 0],
    "X": [[1, 0.5], [-1, 0.2], [0.3, -0.7], [0.1, 0.9]],
    "Y": [[0.2, 0.8], [0.6, 0.4], [0.5, 0.5], [0.1, 0.9]],
    "S": [[1, 0.3], [0.3, 1]],
    "h": [0, 0.7, 0, 1.9],
}
PROGRAM = """
functions { FUNCTIONS }
data {
  int N; vector[N] y; array[N] int k; array[N] int b; matrix[N, 2] X; array[N] vector[2] Y; matrix[2, 2] S; vector[N] h;
}
transformed data { matrix[2, 2] L = cholesky_decompose(S); }
parameters { vector<lower=0.2, upper=0.8>[COUNT] p; }
transformed parameters { EARLY }
model {
STATEMENTS
}
"""
# Each statement has a parameter of its own, P.
UNIVARIATE = [
    f"{'k' if FAMILIES[call.partition('(')[0]].is_discrete else 'y'} ~ {call};"
    for call in [
        "normal(P,1)",
        "student_t(4,P,1)",
        "cauchy(P,1)",
        "double_exponential(P,1)",
        "logistic(P,1)",
        "gumbel(P,1)",
        "skew_normal(0,1,P)",
        "exp_mod_normal(0,1,P)",
        "skew_double_exponential(0,1,P)",
        "lognormal(P,1)",
        "exponential(P)",
        "gamma(2,P)",
        "inv_gamma(2,P)",
        "chi_square(2+P)",
        "inv_chi_square(2+P)",
        "scaled_inv_chi_square(3,P)",
        "weibull(2,P)",
        "frechet(2,P)",
        "rayleigh(P)",
        "loglogistic(P,2)",
        "pareto(0.1,2+P)",
        "pareto_type_2(0,P,3)",
        "beta(1+P,2)",
        "beta_proportion(P,6)",
        "von_mises(-P,2)",
        "binomial(5,P)",
        "binomial_logit(5,P)",
        "beta_binomial(5,P,1)",
        "poisson(P)",
        "poisson_log(P)",
        "neg_binomial(2,P)",
        "neg_binomial_2(P,2)",
        "neg_binomial_2_log(P,2)",
        "categorical(softmax([0,P,1]'))",
        "categorical_logit([0,P,1]')",
        "ordered_logistic(P*y,[0,1]')",
        "ordered_probit(P*y,[0,1]')",
    ]
] + ["b ~ bernoulli(P);", "target += bernoulli_logit_lupmf(b | P * y);"]
GLMS = [
    "y ~ normal_id_glm(X, 1, [P, 1]', 2);",
    "target += normal_id_glm_lpdf(y | X[1], P * y, [1, 1]', y);",
    "b ~ bernoulli_logit_glm(X, P, [1, -1]');",
    "k ~ binomial_logit_glm(rep_array(5, N), X, P, [1, -1]');",
    "k ~ poisson_log_glm(X, 0, [P, 1]');",
    "k ~ neg_binomial_2_log_glm(X, P, [1, 0]', 3);",
    "k ~ ordered_logistic_glm(X, [P, 1]', [0, 1]');",
    "k ~ categorical_logit_glm(X, [0, P, 1]', [[0, 1, -1], [1, 0, P]]);",
]
MULTIVARIATE = [
    "Y ~ multi_normal([P, 0]', S);",
    "for (n in 1:N) X[n] ~ multi_normal_cholesky(P * X[1], L);",
    "Y ~ multi_normal_prec(rep_array([0, 1]', N), P * S);",
    "Y ~ multi_student_t(5, [P, 0]', S);",
    "for (row in Y) row ~ dirichlet([2 + P, 3]');",
    "k ~ multinomial(softmax(P * y));",
    "S ~ wishart(5, P * S);",
    "S ~ inv_wishart(6, P * S);",
    "S ~ lkj_corr(1 + P);",
    "L ~ lkj_corr_cholesky(1 + P);",
    "to_vector(X) ~ normal(P, 1);",
    "y' ~ normal(P * y', 1);",
]
STRUCTURES = [
    "for (n in 1:N) y[n] ~ normal(P, 1) T[0, ];",
    "y ~ lognormal(P, 1) T[0.2, 1];",
    "for (n in 1:N) k[n] ~ poisson(P) T[1, 3];",
    "for (n in 1:N) target += normal_lpdf(y[n] | P, 1) - normal_lcdf(1 | P, 1);",
    "for (n in 1:N) target += poisson_lpmf(k[n] | P) - poisson_lccdf(0 | P);",
    "target += normal_lpdf(y | P * y, 1) - normal_lccdf(0 | P * y, 1);",
    "for (v in y) target += normal_lpdf(v | P, 1) - log_diff_exp(normal_lcdf(1 | P, 1), normal_lcdf(0 | P, 1));",
    "for (n in 2:N) y[n] ~ normal(P * y[n - 1], 1);",
    "for (n in 1:N) y[1:n] ~ normal(P, n);",
    "for (n in 1:N) { if (b[n]) continue; log(y[n]) ~ normal(P, 1); }",
    "{ int n = 1; while (n < N) { target += normal_lpdf(y[n] | P, 1) + bernoulli_lpmf(b[n] | P); n += 1; } }",
    "for (n in 1:N) target += y[n] * normal_lpdf(y[n] | P, 1);",
    "if (P > 0) for (n in 1:N) target += 0; for (n in 1:N) y[n] ~ normal(P, 1);",
    "y - P ~ normal(0, 1);",
    "y - P / 4 ~ lognormal(P, 1);",
    "{ vector[N] filled = y; filled[2] = P; filled ~ normal(P, 1); }",
    "{ real lp = 0; for (n in 1:N) lp = lp + normal_lpdf(y[n] | P, 1); target += lp; }",
]
MIXTURES = [
    "for (n in 1:N) target += log_mix(P, normal_lpdf(y[n] | -1, P), student_t_lpdf(y[n] | 3, 2, P));",
    "for (n in 1:N) target += log_mix(P, normal_lpdf(y[n] | P, 1), uniform_lpdf(y[n] | 0.5, 10));",
    "for (n in 1:N) target += log_sum_exp(log(P) + poisson_lpmf(k[n] | P), log1m(P) + poisson_lpmf(k[n] | 9 * P));",
    "for (n in 1:N) { vector[2] w = log([P, 1 - P]'); for (j in 1:2) w[j] += normal_lupdf(y[n] | 3 * j * P, 1);"
    " target += log_sum_exp(w); }",
    "{ array[2] real w; for (n in 1:N) { w[2] = multi_normal_lpdf(Y[n] | [P, 4]', S);"
    " w[1] = multi_normal_lpdf(Y[n] | [0, P]', S); target += log_sum_exp(log([P, 1 - P]') + to_vector(w)); } }",
]
FUNCTIONS = """
real inflated_lpmf(int k, real zero) {
  if (k == 0) return log_sum_exp(log(zero), log1m(zero) + poisson_lpmf(0 | 2));
  return log1m(zero) + poisson_lpmf(k | 2);
}
real graded_lpmf(int k, real skill) { vector[3] shares = softmax([0, skill, 3 * skill]'); return log(shares[k]); }
real spread_lpdf(vector y, real scale) { return -dot_self(y) / (2 * scale^2) - size(y) * log(scale); }
vector spread_rng(real scale) { return to_vector(normal_rng(rep_vector(0, 4), scale)); }
real lifetime_lpdf(real y, real rate) { return log(rate) - rate * y; }
real lifetime_lcdf(real y, real rate) { return log1m_exp(-rate * y); }
real sigmoid_lpdf(real y, real centre) { return y - centre - 2 * log1p_exp(y - centre); }
real sigmoid_lcdf(real y, real centre) { return log_inv_logit(y - centre); }
real hurdle_lpdf(real y, real zero) {
  if (y == 0) return bernoulli_lpmf(1 | zero);
  return bernoulli_lpmf(0 | zero) + gamma_lpdf(y | 2, zero);
}
real part(array[] int slice, int start, int end, real rate, real half) {
  real total = poisson_lpmf(slice | rate + half / 2);
  return total;
}
void noise_lp(vector y, real centre) { y ~ normal(centre, 1); }
"""
OWN = [
    "for (n in 1:N) b[n] ~ inflated(P);",
    "for (n in 1:N) target += graded_lpmf(k[n] | P);",
    "y ~ spread(P);",
    "for (n in 1:N) y[n] ~ lifetime(P);",
    "for (n in 1:N) y[n] ~ sigmoid(P);",
    "for (n in 1:N) h[n] ~ hurdle(P);",
    "target += reduce_sum(part, k, 1, P, 1);",
    "noise_lp(y, P);",
]


def program(statements, early="", functions=""):
    lines = "\n".join(statement.replace("P", f"p[{at}]") for at, statement in enumerate(statements, 1))
    parts = {"FUNCTIONS": functions, "COUNT": len(statements), "EARLY": early, "STATEMENTS": lines}
    text = PROGRAM
    for name, part in parts.items():
        text = text.replace(name, str(part))
    return text


def scores(job, count=300):
    """Stan's gradients of the replicates' log density at their truth, whose mean must be zero."""
    truth, source = truth_in(job.source.first_block, 1), job.source
    with source.model.session(job.data, 1, math.inf) as session:
        observed = session.log_density_and_gradient(truth)
    found = []
    for sim in range(1, count + 1):
        with job.fitter.program.session(job.data | source.draw(sim, truth=truth).values, 1, math.inf) as session:
            found.append(session.log_density_and_gradient(truth) - observed)
    return np.array(found)[:, 1:]


@pytest.mark.parametrize(
    ("statements", "early", "functions"),
    [
        pytest.param(UNIVARIATE, "", "", id="univariate"),
        pytest.param(GLMS, "", "", id="glm"),
        pytest.param(MULTIVARIATE, "", "", id="multivariate"),
        pytest.param(STRUCTURES, "", "", id="structures"),
        pytest.param(MIXTURES, "", "", id="mixtures"),
        pytest.param(OWN, "", FUNCTIONS, id="own"),
        pytest.param(
            ["target += sum(log_lik);"],
            "vector[N] log_lik; for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | p[1], 1);",
            "",
            id="in transformed parameters",
        ),
    ],
)
def test_the_score_of_a_replicate_has_mean_zero(project, statements, early, functions):
    plan = project.plan(write(project, program(statements, early, functions), DATA))
    arm = arm_of(plan)
    assert arm.premises == {"pooling": "verified"} and not arm.left_out_lines
    assert {used.engine for used in plan.record.engines} == {"stanli"}, plan.record.engines
    found = scores(plan.jobs[0])
    errors = found.std(axis=0) / math.sqrt(len(found))
    is_off = ~(np.abs(found.mean(axis=0)) < 4 * errors)
    assert not [statement for statement, off in zip(statements, is_off, strict=True) if off]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("if (P > 0.5) y ~ normal(P, 1);", "whether it runs depends on a parameter"),
        ("for (n in 1:N) { if (P > y[n]) break; y[n] ~ normal(P, 1); }", "whether it runs depends on a parameter"),
        ("{ int far = P > 0.5; for (n in 1:(1 + far)) y[n] ~ normal(P, 1); }", "whether it runs depends"),
        ("y ~ uniform(0, 1 + P);", "its support depends on a parameter"),
        ("y ~ normal(P, 1) T[-P, ];", "its support depends on a parameter"),
        ("y - P / 4 ~ exponential(1);", "its support depends on a parameter"),
        ("y[1] ~ normal(P * y, 1);", "one value several distributions"),
        ("target += normal_lccdf(y | P, 1);", "as for a censored value"),
        ("target += -normal_lpdf(y | P, 9);", "not added to the target as it is"),
        ("target += P * normal_lpdf(y | P, 1);", "not added to the target as it is"),
        ("target += log_mix(P, normal_lpdf(y | P, 1), normal_lpdf(y | -P, 1));", "of a single observation"),
        ("target += log_mix(P, normal_lpdf(y[1] | P, 1), normal_lpdf(y[2] | P, 1));", "of the same value"),
        ("y ~ wiener(1, 0.1, P, 0);", "cannot draw from `wiener`"),
        ("y ~ plain(P);", "has no `plain_rng`"),
        ("target += -dot_self(y - P);", "not a density of data"),
    ],
)
def test_what_cannot_be_observed_again_is_named(project, statement, reason):
    functions = "real plain_lpdf(vector y, real mu) { return -dot_self(y - mu); }"
    alone = project.run(write(project, program([statement], functions=functions), DATA))
    assert alone.code == 2 and "m.stan:9: sbc cannot derive" in alone.text and reason in alone.text, alone.text
    assert "    mode: posterior\n" in alone.text and not (alone.folder / "store.sqlite").exists()


def test_what_is_left_out_only_makes_the_replicate_smaller(project):
    statement = "for (n in 1:N) {\nif (b[n]) y[n] ~ weibull(2, P);\nelse target += weibull_lccdf(y[n] | 2, P); }"
    plan = project.plan(write(project, program([statement]), DATA))
    assert arm_of(plan).observed_lines == ["line 10: `y[n]` from weibull (2 in all)"]
    assert arm_of(plan).left_out_lines == ["line 11: it is the probability of a range, as for a censored value"]
    assert plan.jobs[0].source.draw(1).values["y_again"].shape == (2,)


@pytest.mark.parametrize(
    ("statement", "functions", "reason"),
    [
        (
            "for (n in 1:N) k[n] ~ kernel(P);",
            "real kernel_lpmf(int k, real rate) { return k * log(rate) - lgamma(k + 1); }",
            "does not seem to be a whole distribution",
        ),
        (
            "for (n in 1:N) y[n] ~ other(P);",
            "real other_lpdf(real y, real rate) { return log(rate) - rate * y; }"
            "real other_lcdf(real y, real rate) { return log1m_exp(-1.01 * rate * y); }",
            "is not the slope",
        ),
        (
            "for (n in 1:N) target += log_sum_exp(P + normal_lpdf(y[n] | P, 1), normal_lpdf(y[n] | -P, 1));",
            "",
            "is not the density that it is drawn from",
        ),
        (
            "{ vector[2] w; for (j in 1:2) w[j] = normal_lpdf(y[j] | P, 1); target += log_sum_exp(w); }",
            "",
            "one density of one value for each component",
        ),
        ("if (N > 9) y ~ normal(P, 1);", "", "with these data it does not run"),
    ],
)
def test_what_shows_only_when_it_runs_is_refused(project, statement, functions, reason):
    run = project.run(write(project, program([statement], functions=functions), DATA))
    assert run.code == 2 and "m.stan:9:" in run.text and reason in run.text, run.text


def test_a_mixture_keeps_its_weights_beside_a_component_that_is_far_away(project):
    components = "w[1] = log(P) + normal_lpdf(y[n] | P, 1); w[2] = log1m(P) + normal_lpdf(y[n] | 1e12, 1);"
    statement = f"for (n in 1:N) {{ vector[2] w; {components} target += log_sum_exp(w); }}"
    (job,) = project.plan(write(project, program([statement]), DATA)).jobs
    truth = {"p": np.array([0.25])}
    drawn = np.array([job.source.draw(sim, truth=truth).values["y_again"] for sim in range(1, 201)])
    assert (drawn < 1e6).mean() == pytest.approx(0.25, abs=0.06)


def test_a_models_own_names_do_not_clash_with_ours(project):
    names = ["y_again", "n_y_again", "records", "n_written", "total", "drawn", "replicate", "row_number", "element"]
    model = program(
        ["Y ~ multi_normal([P, 0]', S); y ~ normal(P, 1);"], " ".join(f"real {name} = 1;" for name in names)
    )
    assert arm_of(project.plan(write(project, model, DATA))).premises == {"pooling": "verified"}
