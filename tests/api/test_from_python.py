"""Experiments as dicts, with callables and arrays."""

import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as np_st

import sbccli
from sbccli.api.from_python import GivenExperiment
from sbccli.experiment.needs import Needs
from sbccli.values import as_value, same_value
from tests.support import CASES, CONJUGATE, MODELS, NORMAL, ROOT

EXPERIMENT = yaml.safe_load(CONJUGATE) | {"n_sims": 40}


POSTERIOR = {"mode": "posterior", "data": {"N": 1, "y": [0]}, "pool": {"stack": {"N": "y"}}}


def fitter(width):
    return lambda rng, data: {"mu": sbccli.Normal(data["y"].sum() / 11, width * 11**-0.5)}


def test_a_dict_gives_the_ranks_of_its_file_and_resumes_it(project):
    from_file = project.run(NORMAL).pit_bytes
    experiment = yaml.safe_load(NORMAL) | {"model": MODELS / "switchboard.stan"}
    experiment["data"]["N"] = np.int64(5)
    again = project.run(experiment)
    assert again.pit_bytes == from_file and "Fitting" not in again.text


def test_a_change_in_what_a_callable_refers_to_refits(project):
    assert project.run(EXPERIMENT | {"fit": fitter(1)}).code == 0
    assert "Fitting" not in project.run(EXPERIMENT | {"fit": {"python": fitter(1)}}).text
    narrow = project.run(EXPERIMENT | {"fit": fitter(0.2)})
    assert narrow.code == 1 and "sbc_fit.py was edited" in narrow.text


def test_callables_are_kept_so_that_the_command_line_repeats_and_replays_them(project):
    def simulate(rng, data):
        mu = rng.normal()
        return {"mu": mu}, {"y": rng.normal(mu, 1, data["N"])}

    run = project.run(EXPERIMENT | {"simulator": simulate, "arms": {"exact": fitter(1), "narrow": fitter(0.2)}})
    assert run.result.arms.verdict.tolist() == ["pass", "fail"] and run.result.data(1, arm="exact").keys() == {"N", "y"}
    assert run.result.truth(1, arm="exact").keys() == {"mu"}
    assert "mu = rng.normal()" in (run.folder / "inputs" / "sbc_simulator.py").read_text()
    assert "identical" in project.sbc("inspect", "out", 3, "--no-plots").text
    copy = project.finish(project.start("run", "out/inputs/experiment.yaml", "--out", "copy", "--no-plots"), "copy")
    assert copy.pit_bytes == run.pit_bytes


def test_a_simulator_of_several_callables(project):
    simulator = {
        "prior": lambda rng, data: {"mu": rng.normal()},
        "likelihood": lambda rng, params, data: {"y": rng.normal(params["mu"], 1, data["N"])},
        "log_lik": lambda params, data: -0.5 * ((data["y"] - params["mu"]) ** 2).sum(),
    }
    run = project.run(EXPERIMENT | {"simulator": simulator, "fit": fitter(1)})
    assert run.code == 0 and set(run.summary.index) == {"mu", "joint_log_lik"}


SCRIPT = """
import dataclasses
import functools
import numpy as np
import scipy
from scipy.stats import norm
import sbccli
import helper, notes

{before}
PRIOR = norm(0, 1)

@functools.cache
def size(n=10):
    return 1 + size(n - 1) if n else 0
@dataclasses.dataclass
class Exact:
    names: set

    def __call__(self, rng, data):{comment}
        assert "y" in {{"x", "y", "z", "w"}} and scipy.special.expit(0) == 0.5
        return {{name: rng.normal(np.sum(data["y"]) / 11, helper.SD, 100) for name in self.names & {{"mu"}}}}

def prior(rng, data):
    return {{"mu": PRIOR.rvs(random_state=rng)}}

def likelihood(rng, params, data):
    return {{"y": rng.normal(params["mu"], 1, size())}}

simulator = {{"prior": prior, "likelihood": likelihood}}
experiment = {{"simulator": simulator, "fit": Exact({{"a", "b", "mu"}}), "alpha": 0.001}}
print(sbccli.run(experiment, n_sims=40, workers=1, plots=False, progress=True).verdict)
"""


@pytest.mark.slow
def test_a_script_refits_only_when_what_its_callables_use_changes(project):
    def run_script(name, hash_seed, before="", comment=""):
        path = project.write(f"code/{name}", SCRIPT.format(before=before, comment=comment))
        environment = project.environment | {"PYTHONHASHSEED": str(hash_seed)}
        return subprocess.check_output(
            [sys.executable, "-B", path], cwd=project.folder, env=environment, stderr=subprocess.STDOUT, text=True
        )

    # The script's own helper must be used, and not the one in the working folder.
    project.write("helper.py", "SD = 100")
    project.write("code/helper.py", "SD = 11**-0.5")
    project.write("code/notes.py", "")
    assert run_script("first.py", 1).endswith("pass\n")
    project.write("code/notes.py", "EDITED = True")
    again = run_script("second.py", 2, before="import scipy.signal\nOTHER = 1", comment="\n        # New.")
    assert "40 of 40 fits are already" in again and "Run " not in again
    assert "identical" in project.finish(project.start("inspect", "reports/experiment", 2, "--no-plots")).text
    project.write("code/helper.py", "SD = 0.05")
    assert "helper.py was edited" in (edited := run_script("first.py", 3)) and edited.endswith("fail\n")


def test_a_helper_that_the_caller_has_imported_is_read_anew_from_the_disk(project, monkeypatch):
    project.write("sim.py", "import own_scale\n" + SIMULATOR)
    project.write("own_scale.py", "SD = 1")
    monkeypatch.syspath_prepend(project.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    module = __import__("own_scale")
    try:
        experiment = EXPERIMENT | {"simulator": {"python": "sim.py"}, "fit": fitter(1)}
        assert project.run(experiment).code == 0
        project.write("own_scale.py", "SD = None")
        assert "TypeError" in project.run(experiment).text and sys.modules["own_scale"] is module and module.SD == 1
    finally:
        del sys.modules["own_scale"]


SIMULATOR = """
def prior(rng, data): return {"mu": rng.normal()}
def likelihood(rng, params, data): return {"y": params["mu"] + own_scale.SD * rng.normal(size=10)}
"""


def test_an_error_in_a_callable_names_its_line(project):
    def broken(rng, data):
        size = data["N"]
        return size / 0

    assert "<function broken>:3: ZeroDivisionError" in project.run(EXPERIMENT | {"fit": broken}).text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fit": lambda rng, data, lock=threading.Lock(): lock}, "fit: this callable cannot be sent"),  # noqa: B008
        ({"derived": {"a": abs}}, "derived.a: a callable cannot"),
        ({"simulator": {"priors": abs}}, "did you mean `prior`"),
        ({"simulator": {"prior": abs, "likelihood": {"y": "normal(mu, 1)"}}}, "all functions or all expressions"),
        ({"simulator": lambda rng, data: {"mu": 1}, "fit": fitter(1)}, "must return two dicts"),
        ({"data": {"N": {1, 2}}}, "data.N: a value of type set"),
        ({"simulator": lambda rng, data: ({"N": 1}, {"y": 1}), "fit": fitter(1)}, "both a truth and fixed data"),
        (POSTERIOR | {"simulator": lambda rng, data: ({}, {}), "fit": fitter(1)}, "one function cannot simulate"),
        ({"data": {"N": 10, "keep": np.arange(10) > 3}, "fit": fitter(1)}, "data.keep: Python code would get"),
        ({"data": {"x": np.ma.masked_equal([1, -999], -999)}}, "masked values cannot be used"),
        ({"data": {"day": np.array(["2020-01-01"], "datetime64[ns]")}}, "dates, times"),
        ({"n_sim": 3}, "experiment: n_sim: there is no such key"),
    ],
)
def test_what_a_dict_cannot_hold(keys, message):
    with pytest.raises(sbccli.InputError, match=message):
        sbccli.check(EXPERIMENT | keys)


@given(np_st.arrays(st.sampled_from([np.int64, np.float64]), np_st.array_shapes(min_dims=0, max_side=4)), st.booleans())
def test_arrays_reach_the_experiment_unchanged(array, is_long):
    array = np.broadcast_to(array, (4000, *array.shape)) if is_long else array
    array = array % 10**18 if array.dtype.kind == "i" else array
    found = GivenExperiment({"data": {"x": array}, "simulator": {"prior": {"a": 1}}}, None)
    value = found.load(Needs(fits=False)).scenarios[0].data.values["x"]
    assert same_value(value, as_value(array)) and value.dtype == array.dtype


def test_dataframes_as_data_and_as_a_matrix():
    frame = pd.DataFrame({"a": [1, 2, 3], "Sepal.Length": [0.5, 1.5, 2.5], "flag": [True, False, True]})
    experiment = {"data": [frame, {"X": frame.iloc[:, :2]}], "simulator": {"prior": {"b": 1}}}
    values = GivenExperiment(experiment, None).load(Needs(fits=False)).scenarios[0].data.values
    assert values["X"].tolist() == [[1, 0.5], [2, 1.5], [3, 2.5]] and values["flag"].tolist() == [1, 0, 1]
    assert values["Sepal.Length"].tolist() == [0.5, 1.5, 2.5]


def test_a_model_runs_on_a_dataframe_alone(project):
    frame, model = (
        pd.read_csv(ROOT / "experiments" / "data" / "regression.csv"),
        ROOT / "stan_models" / "regression.stan",
    )
    run = project.run(model, "fit.effort=auto", "alpha=0.001", data=frame, n_sims=20)
    assert (
        run.code == 0 and run.json["premises"]["pooling"] == "verified" and run.result.data(1)["y_again"].shape == (40,)
    )
    assert "needs the data `" in project.run(CASES / "schools.stan", data={"J": 1}).text
