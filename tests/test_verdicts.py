"""Inputs that invite a wrong verdict, with Python fitters. Most are in tests/faults/."""

import os
import resource
import time

import numpy as np
import pytest

from tests.support import CONJUGATE, FAULTS, conjugate

STRICT = "alpha=0.001"
EXACT_DRAWS = """
    import numpy as np

    def exact(rng, data, draws=100):
        precision = 1 + len(data["y"])
        return rng.normal(np.sum(data["y"]) / precision, precision**-0.5, draws)
"""


def fitted_by(project, code):
    project.write("fit.py", EXACT_DRAWS + code)
    return CONJUGATE + "fit: {python: 'fit.py:fit'}\n"


def test_nan_in_one_quantity_hides_no_fault_in_another(project):
    plain, derived = (
        project.run(FAULTS / "nan_hides_fault" / f"{name}.yaml", out=name) for name in ("plain", "derived")
    )
    assert (plain.code, derived.code) == (1, 1)
    assert derived.summary.p_band["sigma"] == plain.summary.p_band["sigma"]
    assert (derived.summary.n == 200).all() and derived.json["arms"][0]["nan"]["log_sigma"] > 0


def test_nan_on_both_sides_is_calibrated(project):
    text = fitted_by(project, "    def fit(rng, data): return {'mu': exact(rng, data)}")
    run = project.run(text, "derived.root=sqrt(mu)", n_sims=2000)
    assert run.code == 0 and run.summary.n["root"] == 2000, run.text
    assert "NaN ranks above all numbers" in run.text


def test_each_arm_is_ranked_against_the_dataset_that_it_was_given(project):
    project.environment.pop("PYTHONHASHSEED", None)
    run = project.run(FAULTS / "other_truth" / "e.yaml", "data.pause=0.005", STRICT, workers=2)
    assert run.code == 0, run.text
    assert run.table("pit").z.abs().max() < 6


def test_a_simulator_that_differs_between_processes_fails_no_arm(project):
    folder = project.copy(FAULTS / "other_truth")
    (folder / "sim.py").write_text(
        "import os\n"
        + (folder / "sim.py")
        .read_text()
        .replace("def prior(rng, data):\n", "def prior(rng, data):\n    rng.random(os.getpid() % 97)\n")
    )
    run = project.run(folder / "e.yaml", "data.pause=0.005", STRICT, workers=2)
    assert run.code == 0, run.text
    assert run.table("pit").z.abs().max() < 6


def test_a_simulator_that_drops_large_truths_is_named(project):
    run = project.run(FAULTS / "dropped_truths" / "truth.yaml", n_sims=1000)
    assert run.code == 3 and "the simulator's failures could explain that" in run.text
    assert run.summary.status["mu"] == "inconclusive"


def test_fits_that_fail_on_their_data_bias_nothing(project):
    run = project.run(FAULTS / "dropped_truths" / "data.yaml")
    assert run.code == 0 and run.json["fits"]["failed"] > 5


def test_a_real_fault_fails_despite_dropped_truths(project):
    folder = project.copy(FAULTS / "dropped_truths")
    (folder / "fit.py").write_text((folder / "fit.py").read_text().replace("p**-0.5", "0.4 * p**-0.5"))
    run = project.run(folder / "truth.yaml", n_sims=1000)
    assert run.code == 1 and run.summary.diagnosis["mu"].startswith("too narrow")


STICKY = """
    def fit(rng, data):
        draws = np.repeat(exact(rng, data, 4), 25)
        return {"mu": draws + data["shift"]}
"""


@pytest.mark.parametrize(("shift", "code"), [(0, 3), (0.6, 1)])
def test_autocorrelated_draws_excuse_no_real_fault(project, shift, code):
    run = project.run(fitted_by(project, STICKY), f"data.shift={shift}", n_sims=400)
    assert run.code == code, run.text
    assert ("poor mixing could explain that" in run.text) == (code == 3)


def test_interleaved_chains_are_autocorrelated_too(project):
    code = """
    def fit(rng, data):
        return {"mu": np.tile(exact(rng, data, 5), 20)}
    """
    run = project.run(fitted_by(project, code))
    assert run.code == 3 and "poor mixing could explain that" in run.text


def test_truths_from_a_fine_grid_may_recur(project):
    project.write(
        "fit.py",
        """
        import numpy as np

        def fit(rng, data):
            grid = np.arange(1, 1001) / 1001
            weights = grid ** data["y"] * (1 - grid) ** (10 - data["y"])
            return {"p": rng.choice(grid, 100, p=weights / weights.sum())}
        """,
    )
    simulator = "{prior: {_k: 'discrete_range(1, 1000)', p: _k / 1001}, likelihood: {y: 'binomial(10, p)'}}"
    run = project.run(f"simulator: {simulator}\nfit: {{python: 'fit.py:fit'}}", STRICT)
    assert run.code == 0, run.text


def test_repeated_datasets_are_refused(project):
    run = project.run(FAULTS / "repeated_datasets" / "e.yaml")
    assert run.code == 2 and "it repeats itself: simulations" in run.text


def test_a_prior_may_draw_the_data_too(project):
    assert project.run(FAULTS / "one_piece" / "onepiece.yaml", STRICT).code == 0


@pytest.mark.parametrize(
    "noise", ["np.random.default_rng(1).normal(size=5)", "np.random.default_rng(SEED).normal(size=5)", "helper()"]
)
def test_a_fixed_seed_is_still_refused(project, noise):
    # A latent step that the fit does not report must not pass for drawn data.
    latent = "" if noise == "helper()" else ", 'step': rng.normal()"
    project.write(
        "sim.py",
        f"""
        import numpy as np
        SEED = 1
        def helper(): return np.random.default_rng(1).normal(size=5)
        def prior(rng, data): return {{"mu": rng.normal(){latent}}}
        def likelihood(rng, params, data): return {{"y": params["mu"] + {noise}}}
        """,
    )
    run = project.run(f"simulator: {{python: sim.py}}\nfit: {conjugate('exact')}")
    assert run.code == 2 and "`likelihood` only repeats" in run.text


def test_too_few_ranks_cannot_pass(project):
    run = project.run(CONJUGATE + f"fit: {conjugate('exact')}", n_sims=3)
    assert run.code == 3 and "too few to catch even a shift of 2 sd" in run.text


def test_a_constant_in_single_precision_is_a_constant(project):
    code = """
    def fit(rng, data):
        return {"mu": exact(rng, data), "tenth": np.full(100, 0.1, dtype=np.float32)}
    """
    run = project.run(fitted_by(project, code), "simulator.prior.tenth=0.1")
    assert run.code == 0 and run.summary.status["tenth"] == "constant", run.text


def test_a_few_wild_fits_are_not_called_a_width(project):
    code = """
    def fit(rng, data):
        return {"mu": exact(rng, data) + (rng.choice([-9, 9]) if rng.random() < 0.1 else 0)}
    """
    run = project.run(fitted_by(project, code), "exclude=joint_log_lik", n_sims=400)
    assert run.code == 1 and "too narrow" not in run.text and "borderline" not in run.text
    assert "misses the truth by far" in run.summary.diagnosis["mu"]


def test_data_that_a_fitter_never_reads_are_named_and_can_be_declared(project):
    text = fitted_by(project, "    def fit(rng, data): return {'mu': exact(rng, data)}")
    held_out = "simulator.likelihood.y_test[40]=normal(mu, 1)"
    run = project.run(text, held_out)
    assert run.code == 1 and "add `unused_data: [y_test]`" in run.text
    run = project.run(text, held_out, "unused_data=y_test")
    assert run.code == 0 and run.summary.status["joint_log_lik"] == "pass" and "Warning" not in run.text
    assert "did you mean `y_test`" in project.run(text, held_out, "unused_data=y_tset").text


def test_a_stacked_series_is_refused_for_a_python_fitter_too(project):
    project.write(
        "code.py",
        """
        import numpy as np

        def likelihood(rng, params, data):
            return {"y": np.append(0, np.cumsum(rng.normal(params["mu"], 1, data["N"] - 1)))}

        def log_lik(params, data):
            return -0.5 * (np.diff(data["y"]) - params["mu"]) ** 2

        def fit(rng, data):
            return {"mu": rng.normal(np.diff(data["y"]).sum() / data["N"], data["N"] ** -0.5, 100)}
        """,
    )
    run = project.run("""
        mode: posterior
        data: {N: 5, y: [0, 1.2, 1.9, 3.5, 4.1]}
        simulator: {python: code.py}
        pool: {stack: {N: [y]}}
        fit: {python: "code.py:fit"}
    """)
    assert run.code == 2 and "pool: " in run.text and "not the sum" in run.text


def test_a_pool_that_cannot_be_verified_is_a_suspect(project):
    text = fitted_by(project, "    def fit(rng, data): return {'mu': exact(rng, data) + len(data['y']) / 5}")
    settings = ["mode=posterior", "data.y=[0.1, 1]", "data.N=2", "pool.stack.N=[y]", "simulator.prior=null"]
    run = project.run(text, *settings)
    assert run.code == 1 and "The pooling could not be verified" in run.text


WORKERS = FAULTS / "worker_trouble" / "e.yaml"


def test_a_killed_fit_is_seen_at_once_though_its_children_live(project):
    start = time.monotonic()
    run = project.run(WORKERS, "fit.python=fit.py:pool_then_killed", "fit.timeout=400", n_sims=20)
    fits = run.table("fits")
    assert (
        set(fits.status) == {"ok", "failed"}
        and fits.query("status == 'failed'").message.str.contains("died twice").all()
    )
    # It must not wait for the timeout.
    assert time.monotonic() - start < 400 and not project.processes()


def test_a_forked_child_that_exits_disturbs_nothing(project):
    run = project.run(WORKERS, "fit.python=fit.py:fork_exit", STRICT)
    assert run.code == 0 and run.json["fits"]["ok"] == 200


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="only Linux enforces this limit")
def test_a_worker_that_leaks_is_replaced(project):
    def little_memory():
        resource.setrlimit(resource.RLIMIT_AS, (8_000_000 * 1024,) * 2)

    run = project.run_as_child(
        WORKERS, "--set", "fit.python=fit.py:leak", "--set", STRICT, "--workers", 1, preexec_fn=little_memory
    )
    assert run.code == 0, run.text
    assert np.count_nonzero(run.table("fits").status == "ok") >= 190
