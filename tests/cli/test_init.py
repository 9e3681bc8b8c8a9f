"""`sbc init`, from a model and from the examples."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from sbccli.api.templates import copy_example
from sbccli.experiment.examples import examples
from sbccli.experiment.load import load_experiment
from sbccli.readings.registry import reading_named
from tests.support import CASES, ROOT

SURVIVAL = """
data {
  int<lower=0> N; int<lower=1> K;
  matrix[N, K] X;
  vector<lower=0>[N] time;
  vector<lower=0>[N] size;
  array[N] int<lower=1, upper=3> grade;
  array[N] int<lower=0, upper=1> event;
}
transformed data { vector[N] log_size = log(size); }
parameters {
  vector[K] beta; real<lower=0> shape; real<lower=-1, upper=1> rho; ordered[2] cuts; corr_matrix[K] Omega;
}
model {
  beta ~ normal(0, 1);
  for (n in 1:N) {
    if (event[n]) target += weibull_lpdf(time[n] | shape, exp(X[n] * beta));
    else target += weibull_lccdf(time[n] | shape, exp(X[n] * beta));
  }
  log_size ~ normal(rho, 1);
  grade ~ ordered_logistic(X * beta, cuts);
}
"""


def test_every_declaration_finds_its_section(project):
    project.write("my models/a: b.stan", SURVIVAL)
    assert project.sbc("init", "my models/a: b.stan", "--out", "new/e.yaml").code == 0
    written = yaml.safe_load((project.folder / "new" / "e.yaml").read_text())
    assert written["model"] == "../my models/a: b.stan" and written["data"] == {"N": "TODO", "K": "TODO"}
    assert {section: list(entries) for section, entries in written["simulator"].items()} == {
        "covariates": ["X[N, K]"],
        "prior": ["beta[K]", "shape", "rho", "cuts_unsorted[2]", "cuts", "Omega[K, K]"],
        "likelihood": ["time[N]", "size[N]", "grade[N]", "event[N]"],
    }
    unfilled = project.sbc("run", "new/e.yaml")
    assert unfilled.code == 2 and "e.yaml:5: data.N: this is still TODO, as are `K`, `X[N, K]`" in unfilled.text
    again = project.sbc("init", "my models/a: b.stan", "--out", "new/e.yaml")
    assert again.code == 2 and "never overwritten" in again.text


def test_a_model_with_its_outcomes_gets_a_posterior_experiment(project):
    project.sbc("init", CASES / "predictive.stan", "--data", CASES / "observed.csv")
    text = (project.folder / "predictive.yaml").read_text()
    assert text.count("TODO") == 1
    ((_, arm),) = project.plan(text.replace("TODO", "0")).record.arms()
    assert arm.premises["pooling"] == "verified" and "`y` from" in arm.observed_lines[0]


@pytest.mark.parametrize("name", examples())
def test_each_example_stands_alone(tmp_path, name):
    command, path = copy_example(name, tmp_path)
    assert all(tmp_path in file.path.parents for file in load_experiment(path, (), reading_named(command).needs).files)


@pytest.mark.slow
def test_the_wheel_runs_its_examples_outside_the_checkout(project):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", project.folder], cwd=ROOT, check=True
    )
    (wheel,) = project.folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := project.folder / "site-packages")
    assert (site / "sbccli" / "py.typed").exists()
    project.environment["PYTHONPATH"] = str(site)
    # Proof that the copy comes from the wheel.
    with (site / "sbccli" / "examples" / "experiments" / "eight_schools.yaml").open("a") as example:
        example.write("seed: 77\n")
    for name, code in (("eight_schools", 0), ("conjugate_normal", 1)):
        assert project.finish(project.start("init", "--example", name)).code == 0
        run = project.run_as_child(Path(name, f"{name}.yaml"), "--n-sims", 60, "--set", "alpha=0.001")
        assert run.code == code and (run.json["seed"] == 77) == (name == "eight_schools")
    assert "did you mean `eight_schools`" in project.sbc("init", "--example", "eight_school").text
