"""`simulator: from_model` from the command line to its verdict."""

import json
import re

import numpy as np
import pytest
import yaml
from scipy import stats

import sbccli
from sbccli.stan import iterations
from tests.from_model.support import SHORT, arm_of, write
from tests.support import ROOT, conjugate

Y = [0.3, 1.2, -0.4, 2.0, 0.9]
DATA = {"N": 5, "y": Y}
NORMAL = """
data { int N; vector[N] y; }
parameters { real mu; }
transformed parameters { real twice = 2 * mu; }
model {
  mu ~ normal(0, 1);
  y ~ normal(mu, 1);
}
generated quantities { real thrice = 3 * mu; }
"""
SERIES = """
data { int N; vector[N] y; }
transformed data { real spread = sd(y); vector[N] centred = y - mean(y); }
parameters { real<lower=-1, upper=1> rho; real<lower=0> sigma; }
model {
  sigma ~ lognormal(log(spread), 0.5);
  for (n in 2:N) centred[n] ~ normal(rho * centred[n - 1], sigma);
}
"""
QUICK = ["--set", "fit.effort=auto", "--set", "alpha=0.001", "--no-plots", "--workers", "1"]
AUTO = "mode: posterior\nfit: {effort: auto}\n"


def test_a_model_and_its_data_are_enough(project):
    write(project, NORMAL, DATA)
    checked = project.sbc("check", "m.stan", "--data", "d.json", *QUICK[:4])
    assert (
        checked.code == 0 and "line 6: `y` from normal (5 in all)" in checked.text and "Fitting m.stan" in checked.text
    )
    run = project.sbc(
        "run", "m.stan", "--data", "d.json", *QUICK, "--set", "quantities=[mu, thrice, joint_log_lik]", out="reports/m"
    )
    assert run.code == 0 and "Fitting m.stan" not in run.text and "Expected time: about" in run.text
    assert "cannot find a mistake in the model's code" in run.text and run.json["premises"] == {"pooling": "verified"}
    inputs = run.folder / "inputs"
    assert yaml.safe_load((inputs / "experiment.yaml").read_text())["simulator"] == "from_model"
    assert "  y ~ normal(mu, 1);\n  y_again ~ normal(mu, 1);\n" in (inputs / "derived" / "m_pooled.stan").read_text()

    result = sbccli.load(run.folder)
    truths = np.array([result.truth(sim)["mu"] for sim in range(1, 201)])
    assert stats.kstest(truths, stats.norm(sum(Y) / 6, 6**-0.5).cdf).pvalue > 0.001
    replicate, draws = result.data(7)["y_again"], result.draws(7)
    assert draws["mu"].mean() == pytest.approx((sum(Y) + replicate.sum()) / 11, abs=0.12)
    assert result.truth(7)["thrice"] == pytest.approx(3 * truths[6])
    exact = stats.norm.logpdf(replicate[:, None], np.asarray(draws["mu"])).sum(axis=0)
    assert np.ptp(np.asarray(draws["joint_log_lik"]) - exact) < 1e-9

    assert "200 of 200 fits are already" in project.sbc("run", run.folder, "--no-plots").text
    assert "identical to the stored fit" in project.sbc("inspect", run.folder, 3).text


def test_lags_centring_and_priors_from_the_data_need_no_special_case(project):
    run = project.run(write(project, SERIES, {"N": 30, "y": np.random.default_rng(0).normal(size=30).cumsum()}, AUTO))
    assert run.code == 0 and set(run.summary.index) == {"rho", "sigma", "joint_log_lik"}


def test_a_table_needs_no_count(project):
    data = ROOT / "experiments" / "data" / "regression.csv"
    checked = project.sbc("check", ROOT / "stan_models" / "regression.stan", "--data", data)
    assert checked.code == 0 and "(40 in all)" in checked.text


def test_init_writes_the_same_experiment(project):
    write(project, NORMAL, DATA)
    assert "Next, run" in project.sbc("init", "m.stan", "--data", "d.json").text
    written = yaml.safe_load((project.folder / "m.yaml").read_text())
    assert written == {
        "mode": "posterior",
        "model": "m.stan",
        "data": ["d.json"],
        "simulator": "from_model",
        "n_sims": 200,
    }


def test_the_template_of_a_refusal_runs_once_it_is_filled_in(project):
    write(project, NORMAL.replace("y ~ normal(mu, 1)", "(mu - y) / 2 ~ normal(0, 0.5)"), DATA)
    refused = project.sbc("run", "m.stan", "--data", "d.json")
    template = refused.text.partition("TODO:\n\n")[2]
    assert refused.code == 2 and "m.stan:6:" in refused.text
    run = project.run(template.replace("TODO", "normal(mu, 1)"), "fit.effort=auto", "alpha=0.001", n_sims=40)
    assert run.code == 0 and run.json["premises"]["pooling"] == "verified"


def test_the_form_of_rstan_is_recognised(project):
    project.write(
        "m.stan",
        """
        data { int N; }
        transformed data {
          real mu_ = normal_rng(0, 1);
          array[N] real y = normal_rng(rep_vector(mu_, N), 1);
        }
        parameters { real mu; }
        model { mu ~ normal(0, 1); y ~ normal(mu, 1); }
        generated quantities { array[1] int ranks_ = {mu > mu_}; }
        """,
    )
    run = project.sbc("run", "m.stan")
    assert run.code == 2 and "m.stan:3:" in run.text and "rstan::sbc" in run.text and "split it in two" in run.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["m.stan"], "give them with `--data`"),
        (["m.stan", "--data", "e.json"], "there is no file e.json"),
        (["e.yaml", "--data", "d.json"], "this goes with a Stan program"),
        (["e.yaml", "--set", "simulator=from-model"], "did you mean `from_model`?"),
        (["e.yaml", "--set", "pool={stack: [y]}"], "cannot be combined"),
        (["e.yaml", "--set", f"fit={conjugate('exact')}"], "a Python fitter cannot take"),
        (["e.yaml", "--budget", "10"], "is not a length of time"),
        (["e.yaml", "--budget", "1m", "--n-sims", "10"], "only one of"),
        (["e.yaml", "--budget", "0.001s"], "is too short"),
    ],
)
def test_bad_requests(project, arguments, message):
    project.write("e.yaml", write(project, NORMAL, DATA, "mode: posterior"))
    run = project.sbc("run", *arguments)
    assert run.code == 2 and message in run.text, run.text


def test_an_edit_is_named_in_the_users_files_and_not_in_derived_ones(project):
    experiment = write(project, NORMAL, DATA, AUTO + "n_sims: 12").replace("d.json", "derived/d.json")
    project.write("derived/d.json", json.dumps(DATA))
    project.run(experiment)
    project.write("derived/d.json", json.dumps(DATA | {"y": Y[::-1]}))
    project.write("m.stan", NORMAL.replace("normal(0, 1)", "normal(0, 2)"))
    assert sorted(re.findall(r"(\S+) was edited", project.run(experiment).text)) == ["derived/d.json", "m.stan"]


def test_a_budget_chooses_the_same_run_again(project):
    experiment = write(project, NORMAL, DATA, AUTO)
    first, again = (project.run(experiment, budget="1s") for _ in range(2))
    count = first.json["n_sims"]
    assert f"1 s allows {count:,} simulations" in first.text and "Timing" in first.text
    assert f"{count:,} of {count:,} fits are already" in again.text and "Timing" not in again.text


@pytest.mark.parametrize("engine", ["stanli", pytest.param("cmdstan", marks=pytest.mark.slow)])
def test_a_base_fit_shows_its_progress(project, monkeypatch, engine):
    monkeypatch.setattr(iterations, "SECONDS_BETWEEN_LINES", 0.01)
    project.write(
        "e.yaml", write(project, NORMAL, DATA, f"mode: posterior\nfit: {{iter_sampling: 40000, engine: {engine}}}")
    )
    assert re.search(r"so far: chain \d, iteration [\d,]+ of 41,000 \(", project.sbc("check", "e.yaml").text)


def test_a_poor_base_fit_is_named_before_the_fits(project):
    write(project, NORMAL.replace("normal(mu, 1)", "normal(abs(mu), 0.1)"), DATA)
    assert (
        "so a run on its truths cannot pass"
        in project.sbc("check", "m.stan", "--data", "d.json", "--set=fit.chains=12").text
    )


def test_a_base_fit_is_made_again_only_if_it_would_differ(project, own_base_fits):
    def is_fitted(*settings, model=NORMAL, data=DATA):
        project.write("e.yaml", write(project, model, data))
        return "Fitting m.stan" in project.sbc("check", "e.yaml", *(f"--set={one}" for one in settings)).text

    assert is_fitted() and not is_fitted("n_sims=7", model=NORMAL + "// A remark.")
    assert is_fitted("seed=1") and is_fitted("fit.adapt_delta=0.9") and is_fitted(data=DATA | {"y": Y[::-1]})
    assert is_fitted(model=NORMAL.replace("normal(0, 1)", "normal(0, 2)"))
    for path in own_base_fits.iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert is_fitted()


def test_arms_with_other_parameterisations_share_their_replicates(project):
    project.write(
        "other.stan",
        NORMAL.replace("real mu; }", "real twice; }").replace("real twice = 2 * mu", "real mu = twice / 2"),
    )
    arms = "arms: {plain: {}, doubled: {model: other.stan}}\nbaseline: plain\nn_sims: 40"
    run = project.run(write(project, NORMAL, DATA, AUTO + arms))
    assert run.code == 0 and set(run.table("compare").quantity) >= {"mu", "twice"}
    project.write("other.stan", NORMAL.replace("normal(mu, 1)", "normal(mu, 2)"))
    assert "is not the density that it is drawn from" in project.run(write(project, NORMAL, DATA, AUTO + arms)).text


@pytest.mark.slow
def test_mean_field_advi_fails_where_the_posterior_is_correlated(project):
    x = np.linspace(2, 4, 30)
    model = (ROOT / "stan_models" / "regression.stan").read_text()
    data = {"N": 30, "x": x, "y": x + np.random.default_rng(0).normal(size=30)}
    arms = "arms: {nuts: {effort: auto}, advi: {method: meanfield}}\ntruth_from: nuts\nn_sims: 100"
    run = project.run(write(project, model, data, "mode: posterior\n" + arms), workers=2)
    assert [arm["verdict"] for arm in run.json["arms"]] == ["pass", "fail"]
    run.result.widen(plots=False)
    factors = run.table("widen").query("arm == 'advi' and quantity == 'slope'")
    assert (factors.k_z > 2).all() and len(factors)


@pytest.mark.slow
def test_centred_eight_schools_does_not_pass(project):
    model = (ROOT / "stan_models" / "eight_schools_centred.stan").read_text()
    data = {"n_schools": 8, "estimate": [28, 8, -3, 7, -1, 1, 18, 12], "std_error": [15, 10, 16, 11, 9, 11, 10, 18]}
    assert project.run(write(project, model, data, "mode: posterior"), "alpha=0.05", workers=2).code in (1, 3)


def test_prior_mode_replaces_the_data(project):
    run = project.run(write(project, NORMAL, DATA, "n_sims: 300"))
    assert run.code == 0 and "from 2 fits of the prior" in run.text and "over its prior" in run.text
    truths, data = (
        np.array([get(sim)[name] for sim in range(1, 301)])
        for get, name in ((run.result.truth, "mu"), (run.result.data, "y"))
    )
    assert stats.kstest(truths, "norm").pvalue > 0.001 and len(set(truths)) == 300
    assert stats.kstest((data - truths[:, None]).ravel(), "norm").pvalue > 0.001


def test_prior_mode_with_a_python_fitter_and_another_model(project):
    project.write("wrong.stan", NORMAL.replace("normal(0, 1)", "normal(3, 0.3)"))
    arms = f"arms: {{exact: {conjugate('exact')}, wrong: {{model: wrong.stan}}}}\nn_sims: 40"
    run = project.run(write(project, NORMAL, DATA, arms))
    assert [arm["verdict"] for arm in run.json["arms"]] == ["pass", "fail"], run.text
    assert run.json["arms"][0]["joint_log_lik"]["source"] == "simulator"


def test_each_cell_gets_its_own_statements_draw(project):
    model = """
        data { array[2] matrix[2, 3] y; array[3] int k; }
        parameters { real mu; }
        model {
          mu ~ normal(0, 0.01);
          for (i in 1:2) for (j in 1:3) y[i, :, j] ~ normal(mu + 100 * i + [10, 20] + j, 0.01);
          k[{3, 1}] ~ binomial({7, 9}, inv_logit(50 + mu));
        }
    """
    plan = project.plan(write(project, model, {"y": np.zeros((2, 2, 3)), "k": [1, 2, 3]}, ""))
    values = plan.jobs[0].source.draw(1).values
    assert values["y"].round().tolist() == [[[111, 112, 113], [121, 122, 123]], [[211, 212, 213], [221, 222, 223]]]
    assert values["k"].tolist() == [9, 2, 7]


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("mu ~ normal(0, 1);", "", 2, "`mu` has a flat prior"),
        ("real mu; }", "real mu; real nu; }", 2, "`nu` has a flat prior"),
        ("normal(0, 1)", "normal(mean(y), 1)", 5, "reads the outcome `y` without observing it"),
        ("y ~ normal(mu, 1)", "y[2:] ~ normal(mu * y[:N - 1], 1)", 6, "reads the outcome `y`"),
        ("y ~ normal(mu, 1)", "for (n in 1:N) if (y[n] > 0) y[n] ~ normal(mu, 1)", 6, "reads the outcome `y`"),
        ("real mu; }", "real<upper=max(y)> mu; }", 2, "reads the outcome `y`"),
        ("y ~ normal(mu, 1)", "exp(y) ~ lognormal(mu, 1)", 6, "is computed from the data"),
        ("y ~ normal(mu, 1)", "target += 2 * normal_lpdf(y | mu, 1)", 6, "a weighted density"),
        ("y ~ normal(mu, 1);", "y ~ normal(mu, 1); y[2] ~ normal(mu, 1);", 6, "is observed already"),
        ("y ~ normal(mu, 1);", "y ~ normal(mu, 1); target += -N * normal_lccdf(-1 | mu, 1);", 6, "seems to truncate"),
        (
            "y ~ normal(mu, 1)",
            "target += normal_lpdf(y | mu, 1) - log(Phi(mu))",
            6,
            "cannot tell whether `log(Phi(mu))`",
        ),
        ("y ~ normal(mu, 1);", "y ~ normal(mu, 1); target += -N * square(mu);", 6, "cannot tell whether"),
        ("vector[N] y;", "vector<lower=-1>[N] y;", 1, "its declared bounds forbid"),
        ("mu ~ normal(0, 1);", "target += 0 * mu;", 2, "NUTS cannot sample the prior"),
    ],
)
def test_prior_mode_refuses_what_it_cannot_replace(project, old, new, line, message):
    run = project.run(write(project, NORMAL.replace(old, new), DATA, ""))
    assert run.code == 2 and f"m.stan:{line}:" in run.text, run.text
    assert message in run.text


@pytest.mark.parametrize(
    "statement",
    [
        "for (n in 1:size(y)) y[n] ~ normal(mu, 1)",
        "to_vector(y') ~ normal(mu, 1)",
        "for (n in 1:N) { vector[2] w; for (j in 1:2) w[j] = normal_lpdf(y[n] | mu, j); target += log_sum_exp(w); }",
        "target += reduce_sum(part, to_array_1d(y), 1, mu)",
    ],
)
def test_prior_mode_takes_other_forms_of_observation(project, statement):
    functions = (
        "functions { real part(array[] real y, int first, int last, real mu) { return normal_lpdf(y | mu, 1); } }"
    )
    model = functions + NORMAL.replace("y ~ normal(mu, 1)", statement)
    if "reduce_sum" in statement:
        model = model.replace("vector[N] y;", "array[N] real y;").replace("to_array_1d(y)", "y")
    assert "(5 in all)" in arm_of(project.plan(write(project, model, DATA, ""))).observed_lines[0]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("target += -N * log(sigma) - dot_self(y - mu) / (2 * sigma^2);", "cannot tell how much of `-N * log(sigma)`"),
        ("for (n in 1:size(y)) { mu ~ normal(0, 3); y[n] ~ normal(mu, sigma); }", "can run"),
        ("if (y[1] > 0) mu ~ normal(0, 3); y ~ normal(mu, sigma);", "an outcome decides whether this prior applies"),
    ],
)
def test_a_second_copy_has_all_the_likelihood_and_none_of_the_prior(project, statement, expected):
    model = f"""
        data {{ int N; vector[N] y; }}
        parameters {{ real mu; real<lower=0> sigma; }}
        model {{ sigma ~ exponential(1); {statement} }}
        generated quantities {{ array[N] real y_rep = normal_rng(rep_vector(mu, N), sigma); }}
    """
    project.write("e.yaml", write(project, model, DATA).replace("from_model", "{replicate: {y: y_rep}}"))
    assert expected in project.sbc("check", "e.yaml").text
    if expected == "can run":
        plan = project.plan((project.folder / "e.yaml").read_text())
        assert plan.inputs["derived/m_pooled.stan"].count(b"mu ~") == 1


@pytest.mark.slow
def test_a_tuple_parameter(project):
    model = "data { int N; vector[N] y; } parameters { tuple(real, real<lower=0>) p; } model { y ~ normal(p.1, p.2); }"
    run = project.run(write(project, model, DATA, AUTO + "n_sims: 20"))
    assert run.json["premises"] == {"pooling": "verified"} and set(run.summary.n) == {20}


def test_ensemble_design_and_bias(project):
    write(project, NORMAL, DATA)
    model = ["m.stan", "--data", "d.json", "--no-plots", "--out", "out"]
    ensemble = (
        project.sbc("ensemble", *model, "--set", "derived={high: 'y[1] > 2'}").table("ensemble").set_index("quantity")
    )
    assert ensemble.loc["high", "mean"] == pytest.approx(stats.norm.sf(2, 0, 2**0.5), abs=0.02)
    assert ensemble.loc["mu", "q95"] == pytest.approx(1.645, abs=0.15)
    design = project.sbc("design", *model, "--set", "design.gap={mu: 1.5}", "--n-sims", 40)
    assert design.code == 0 and "resolve" in design.text, design.text
    bias = project.sbc("bias", *model, "--n-sims", 100, "--set", "quantities=mu").table("bias").iloc[0]
    # The prior shrinks the estimate by a sixth.
    assert bias["bias"] == pytest.approx(-sum(Y) / 36, abs=0.12)


HAND_WRITTEN = """
data { int N; vector[N] x; vector[N] y; }
transformed data { vector[N] centred = x - mean(x); vector[N] shifted = y - 1; real typical = sd(y); }
parameters { real slope; real<lower=0> sigma; }
transformed parameters { vector[N] residual = shifted - slope * centred; real lprior = normal_lpdf(slope | 0, 1); }
model { target += lprior; sigma ~ lognormal(log(typical), 1); residual ~ normal(0, sigma); }
"""


@pytest.mark.parametrize(
    "simulator", ["{likelihood: {'y[N]': 'normal(1 + slope * centred, sigma)'}}", "{python: s.py}"]
)
def test_a_replicate_of_ones_own_gets_a_pooled_program_and_the_transformed_data(project, simulator):
    project.write(
        "s.py",
        """
        from scipy import stats

        def likelihood(rng, params, data):
            return {"y": rng.normal(1 + params["slope"] * data["centred"], params["sigma"])}

        def log_lik(params, data):
            return stats.norm.logpdf(data["y"], 1 + params["slope"] * data["centred"], params["sigma"]).sum()
        """,
    )
    experiment = write(project, HAND_WRITTEN, DATA | {"x": [1, 2, 3, 4, 9]}, AUTO + "n_sims: 60")
    run = project.run(experiment.replace("from_model", simulator))
    assert run.code == 0 and run.json["premises"]["pooling"] == "verified", run.text
    assert run.result.data(1)["y"].tolist() == Y and run.result.data(1)["y_of_replicate"].shape == (5,)


def test_a_series_with_its_own_replicate_needs_no_second_file(project):
    model = """
        data { int N; vector[N] y; }
        parameters { real<lower=-1, upper=1> rho; }
        model { y[1] ~ normal(0, 1); for (n in 2:N) y[n] ~ normal(rho * y[n - 1], 1); }
        generated quantities {
          vector[N] y_rep; real log_lik = normal_lpdf(y[2:] | rho * y[:N - 1], 1);
          y_rep[1] = normal_rng(0, 1);
          for (n in 2:N) y_rep[n] = normal_rng(rho * y_rep[n - 1], 1);
        }
    """
    experiment = write(project, model, DATA, "mode: posterior\n" + SHORT).replace(
        "from_model", "{replicate: {y: y_rep}}"
    )
    assert arm_of(project.plan(experiment)).premises["pooling"] == "verified"
    project.write("m.stan", model.replace("y_rep[1] = normal_rng(0, 1)", "y_rep[1] = y[1]"))
    assert arm_of(project.plan(experiment)).premises["pooling"] == "verified"
    project.write("m.stan", model.replace("rho * y_rep[n - 1]", "rho * y[n - 1]"))
    assert "m.stan:7: `y_rep` is drawn given the observed `y`" in project.run(experiment).text


@pytest.mark.parametrize(
    ("shifted", "expected"),
    [
        ("vector[N] shifted = y - mean(y);", "m.stan:2: the likelihood depends on `mean(y)`"),
        ("vector[N] shifted; int at = 0; for (n in 1:N) { at += 1; shifted[at] = y[n] - 1; }", "verified"),
    ],
)
def test_the_second_copy_of_transformed_data(project, shifted, expected):
    model = HAND_WRITTEN.replace("vector[N] shifted = y - 1;", shifted)
    experiment = write(project, model, DATA | {"x": Y[::-1]})
    project.write("e.yaml", experiment.replace("from_model", "{likelihood: {y: 'normal(1 + slope * centred, sigma)'}}"))
    checked = project.sbc("check", "e.yaml").text
    assert expected in checked and "unverified" not in checked


def test_transformed_data_of_simulated_data_cannot_be_read(project):
    simulator = {
        "prior": {"slope": "normal(0, 1)", "sigma": "lognormal(0, typical)"},
        "likelihood": {"y[N]": "normal(1, 1)"},
    }
    run = project.run(write(project, HAND_WRITTEN, DATA | {"x": Y}, "").replace("from_model", json.dumps(simulator)))
    assert run.code == 2 and "depend on `y`, which is not fixed data" in run.text
