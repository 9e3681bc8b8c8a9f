"""Fits written in Python. None of these may need a toolchain."""

import numpy as np
import pytest
from scipy import integrate, stats

from sbccli.errors import InputError
from tests.support import CASES, CONJUGATE, ROOT

HEAD = """\
import os, signal, time
import numpy as np
from scipy import stats
from sbccli import Discrete, Mixture, Normal, Rank

def fit(rng, data, draws):
    mean, sd = np.sum(data["y"]) / 11, 11**-0.5
"""
EXPERIMENT = CONJUGATE + 'fit: {python: "fit.py:fit"}\n'


@pytest.fixture(autouse=True)
def no_toolchain(project):
    project.environment |= {"SBC_CACHE_DIR": str(project.folder / "cache"), "CMDSTAN": "", "CONDA_PREFIX": ""}
    yield
    assert not (project.folder / "cache").exists()


def write(project, *lines):
    project.write("fit.py", HEAD + "".join(f"    {line}\n" for line in lines))


@pytest.mark.slow
def test_planted(project):
    run = project.run(CASES / "planted.yaml")
    summary, compare = run.table("summary").set_index("arm"), run.table("compare").set_index("arm")
    assert run.code == 1 and summary.status.to_dict() == {"exact": "pass", "narrow": "fail", "wandering": "fail"}
    assert summary.diagnosis[["narrow", "wandering"]].str.startswith("too narrow").all()
    assert (compare.lower > 0).all() and set(compare.n) == {20_000} and set(compare.baseline) == {"exact"}
    # The expected CRPS of N(0, s) for a standard normal truth, in units of the exact sd.
    expected = (np.sqrt(2 * 1.25 / np.pi) - 0.5 / np.sqrt(np.pi) - 1 / np.sqrt(np.pi)) / np.sqrt(11)
    assert abs(compare.delta_crps["narrow"] - expected) < 4 * compare.se["narrow"]
    assert run.json["fits"] == {"ok": 60_000, "short": 0, "failed": 0, "timeout": 0}


def test_several_arms_from_one_solve(project):
    write(
        project,
        "open('calls', 'a').write('.')",
        "return {'normal': {'mu': Normal(mean, sd)}, 'drawn': {'mu': rng.normal(mean, sd, 4 * draws)},",
        "        'mixed': {'mu': Mixture([0.3, 0.7], [mean - 1, mean], [sd, 2 * sd])}}",
    )
    run = project.run(EXPERIMENT + "baseline: normal")
    assert len((project.folder / "calls").read_text()) == 200 + 1
    assert run.table("arms").set_index("arm").verdict.to_dict() == {"normal": "pass", "drawn": "pass", "mixed": "fail"}
    pit = run.table("pit").query("quantity == 'mu'").set_index(["arm", "sim"])
    normal, mixed, sd = pit.loc["normal"], pit.loc["mixed"], 11**-0.5
    assert normal.pit.tolist() == pytest.approx(stats.norm.cdf(normal.truth, normal["mean"], sd))
    assert normal["rank"].isna().all() and set(pit.max_rank["drawn"]) == {100}
    assert pit.groupby("arm").kind.first().to_dict() == {"drawn": "draws", "mixed": "mixture", "normal": "normal"}

    def cdf(x):
        return 0.3 * stats.norm.cdf(x, normal["mean"][1] - 1, sd) + 0.7 * stats.norm.cdf(x, normal["mean"][1], 2 * sd)

    truth = mixed.truth[1]
    crps = (
        integrate.quad(lambda x: cdf(x) ** 2, -9, truth)[0] + integrate.quad(lambda x: (1 - cdf(x)) ** 2, truth, 9)[0]
    )
    assert (mixed.pit[1], mixed.crps[1], mixed["mean"][1]) == pytest.approx((cdf(truth), crps, normal["mean"][1] - 0.3))


def test_arms_of_two_solves_that_share_names_get_their_solves_name(project):
    write(project, "return {'a': {'mu': Normal(mean, data['scale'] * sd)}}")
    run = project.run(EXPERIMENT + "arms: {one: {data: {scale: 1}}, two: {data: {scale: 2}}}")
    assert run.table("arms").set_index("arm").verdict.to_dict() == {"one/a": "pass", "two/a": "fail"}


def test_discrete_and_rank(project):
    project.write(
        "fit.py",
        """
        import numpy as np
        from scipy import stats
        from sbccli import Discrete, Rank

        def fit(rng, data):
            weights = stats.norm.pdf(data["y"][:, None], np.arange(3), 1)
            probs = weights / weights.sum(axis=1, keepdims=True)
            others = (rng.random((9, 2, 1)) > probs.cumsum(axis=1)).sum(axis=2) + rng.random((9, 2))
            rank = (others < data["copy"] + rng.random(2)).sum(axis=0)
            return {"pmf": {"k": Discrete([0, 1, 2], probs)}, "flat": {"k": Discrete([0, 1, 2], [[0.8, 0.1, 0.1]] * 2)},
                    "ranked": {"k": Rank(rank, 9)}}
        """,
    )
    simulator = "{prior: {'k[2]': 'discrete_range(0, 2)'}, likelihood: {y: 'normal(k, 1)', copy: k}}"
    run = project.run(f"simulator: {simulator}\nfit: {{python: 'fit.py:fit'}}\nbaseline: pmf\nalpha: 0.001", plots=True)
    assert run.table("arms").verdict.tolist() == ["pass", "fail", "pass"] and "could not be drawn" not in run.text
    compare = run.table("compare").set_index("arm")
    assert (compare.lower["flat"] > 0).all() and compare.delta_crps["ranked"].isna().all()
    assert "a `Rank` has no CRPS" in run.text and "as predictives, not as joint draws" in run.text
    assert set(run.table("pit").query("arm == 'ranked'")["rank"]) == set(range(10))


@pytest.mark.parametrize("posterior", ["Normal(0, 1)", "rng.normal(0, 1, 100)"])
def test_a_fitter_that_ignores_its_data_fails(project, posterior):
    project.write("fit.py", f"from sbccli import Normal\ndef fit(rng, data): return {{'mu': {posterior}}}")
    run = project.run(EXPERIMENT)
    assert run.summary.status.to_dict() == {"joint_log_lik": "fail", "mu": "pass"}
    assert "reads none of the simulated data" in run.text


@pytest.mark.parametrize(
    ("likelihood", "source"),
    [
        ("centre: mu + 0\n    y[N]: normal(centre, 1)", "simulator"),
        ("latent[N]: normal(mu, 0.6)\n    y: normal(latent, 0.8)", "none"),
    ],
)
def test_steps_on_the_way_to_the_data_do_not_fail_an_exact_fit(project, likelihood, source):
    write(project, "return {'mu': rng.normal(mean, sd, draws)}")
    run = project.run(EXPERIMENT.replace("y[N]: normal(mu, 1)", likelihood))
    assert run.code == 0 and run.json["arms"][0]["joint_log_lik"]["source"] == source
    assert "constant" not in set(run.summary.status)


def test_it_gets_the_data_and_never_the_truth(project):
    write(project, "assert set(data) == {'N', 'name', 'x', 'y'}, set(data)", "return {'mu': Normal(mean, sd)}")
    text = EXPERIMENT.replace("{N: 10}", "{N: 10, name: text, mu: 3}").replace("y[N]:", "_hidden: mu\n    y[N]:")
    assert project.run(text.replace("  prior:", "  covariates: {x: 'normal(0, 1)'}\n  prior:")).code == 0


@pytest.mark.parametrize(
    ("trouble", "status", "message"),
    [
        ("raise ValueError('too large')", "failed", "fit.py:9: ValueError: too large"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", "failed", "its worker died twice (Segmentation fault)"),
        ("raise SystemExit(1)", "failed", "SystemExit"),
        ("return {'mu': np.full(draws, np.nan)}", "failed", "other names or kinds"),
        ("return {'mu': Normal(mean, -1)}", "failed", "`sd` must be positive"),
        ("time.sleep(600)", "timeout", "stopped after the timeout of 0.5 s"),
        ("signal.signal(signal.SIGALRM, signal.SIG_IGN), time.sleep(600)", "timeout", "did not end within"),
    ],
)
def test_one_bad_fit_costs_only_itself(project, trouble, status, message):
    write(project, "return {'mu': Normal(mean, sd)}")
    means = project.run(EXPERIMENT, n_sims=30, out="clean").table("pit").query("quantity == 'mu'")["mean"]
    write(project, f"if mean > {means.max() - 1e-9}:", f"    {trouble}", "return {'mu': Normal(mean, sd)}")
    run = project.run(EXPERIMENT, "fit.timeout=0.5", n_sims=30)
    (bad,) = run.table("fits").query("status != 'ok'").itertuples()
    assert (run.code, bad.status) == (0, status) and message in bad.message
    assert set(run.summary.n) == {29} and not project.processes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("return {'Mu': Normal(mean, sd)}", "returns `Mu`, but the simulator defines only `mu`, `y`\nFix: did you"),
        ("return {'mu': Normal([mean], sd)}", "`mu` is shape [1] in fit.py:fit, but a single number"),
        ("return {'mu': np.zeros((4, 1000))}", "with the shape [4, 1000], but needs 100 `draws`"),
        ("return {'mu': mean}", "use `sbccli.Normal`"),
        ("return [mean]", "returns list, not a dict"),
        ("return data['x']", "KeyError: 'x' (its `data` holds `N`, `y`)"),
        ("os._exit(3)", "failed in all 8 trial fits: its worker died twice"),
        ("return (", "fit.py:8:"),
    ],
)
def test_a_fitter_that_cannot_work_is_refused_before_the_run(project, line, message):
    write(project, line)
    with pytest.raises(InputError) as error:
        project.plan(EXPERIMENT)
    assert message in str(error.value)


def test_derived_needs_draws_in_some_arm(project):
    write(project, "return {'a': {'mu': Normal(mean, sd)}, 'b': {'mu': rng.normal(mean, sd, draws)}}")
    run = project.run(EXPERIMENT + "derived: {size: abs(mu)}")
    assert run.code == 0 and run.summary.arm["size"] == "b"
    write(project, "return {'mu': Normal(mean, sd)}")
    with pytest.raises(InputError, match="the fit gives no draws of it"):
        project.plan(EXPERIMENT + "derived: {size: abs(mu)}")


def test_an_unthinned_chain_cannot_pass(project):
    write(
        project,
        "chain = [rng.normal()]",
        "for step in rng.normal(size=data['length'] - 1): chain.append(0.6 * chain[-1] + 0.8 * step)",
        "return {'mu': mean + sd * np.array(chain)}",
    )
    run = project.run(EXPERIMENT + "arms: {raw: {data: {length: 100}}, long: {data: {length: 1500}}}", n_sims=50)
    assert run.table("arms").verdict.tolist() == ["inconclusive", "pass"]
    assert "raw: Successive draws are correlated: the 100 that are ranked have an ESS of about 3" in run.text


def test_a_fixed_truth_is_refused_and_a_flat_prior_has_no_comparison(project):
    write(project, "return {name: {'mu': Normal(1.1 * mean, 10**-0.5)} for name in 'ab'}")
    fixed = EXPERIMENT.replace("mu: normal(0, 1)", "mu: 3") + "baseline: a\n"
    with pytest.raises(InputError, match="the truth of `mu` never moves"):
        project.plan(fixed)
    run = project.run(fixed + "flat_prior: [mu]")
    assert run.code == 0 and run.json["crps_role"] == "descriptive" and run.table("compare").delta_crps.isna().all()
    assert "CRPS is not compared for `joint_log_lik`, `mu`: under `flat_prior`" in run.text


def test_an_edited_helper_refits_only_its_arm_and_inputs_run_elsewhere(project):
    project.write("helper.py", "SCALE = 1")
    write(project, "import helper", "return {'mu': Normal(mean, helper.SCALE * sd)}")
    text = EXPERIMENT + f"arms: {{own: {{}}, exact: {{python: '{CASES / 'conjugate.py'}:exact'}}}}"
    first = project.run(text)
    assert project.run(first.folder / "inputs" / "experiment.yaml", out="again").pit_bytes == first.pit_bytes
    project.write("helper.py", "SCALE = 0.5")
    second = project.run(text)
    assert "200 of 400 fits are already in the store" in second.text
    assert (first.code, second.table("arms").verdict.tolist()) == (0, ["fail", "pass"])


def test_the_shipped_example_and_another_baseline(project):
    run = project.run(ROOT / "experiments" / "conjugate_normal.yaml", "alpha=0.001")
    assert run.table("arms").verdict.tolist() == ["pass", "fail", "fail"]
    before = run.table("compare").set_index(["arm", "quantity"]).delta_crps["half_width", "mu"]
    again = project.sbc("report", "out", "--baseline", "half_width", "--arm", "exact", "--no-plots")
    assert again.table("compare").set_index(["arm", "quantity"]).delta_crps["exact", "mu"] == -before
    assert project.sbc("report", "out", "--baseline", "exakt").code == 2
    stopped = project.run(ROOT / "experiments" / "conjugate_normal.yaml", fail_fast=True, out="fast")
    assert stopped.code == 1 and stopped.json["stopped_early_at"] < 60


def test_a_latent_that_is_returned_is_scored(project):
    write(project, "return {'mu': rng.normal(mean, sd, draws), 'latent': rng.normal(50, 1, (draws, 10))}")
    run = project.run(
        EXPERIMENT.replace("y[N]: normal(mu, 1)", "latent[N]: normal(mu, 0.6)\n    y: normal(latent, 0.8)")
    )
    assert (run.summary.status["mu"], run.summary.status["latent[1]"]) == ("pass", "fail")


def test_helpers_of_one_name_are_refused(project):
    for folder, scale in (("old", 1), ("new", 0.3)):
        project.write(f"{folder}/helper.py", f"SCALE = {scale}")
        project.write(
            f"{folder}/fit.py", HEAD + "    import helper\n    return {'mu': Normal(mean, helper.SCALE * sd)}"
        )
    run = project.run(CONJUGATE + "arms: {old: {python: 'old/fit.py:fit'}, new: {python: 'new/fit.py:fit'}}")
    assert run.code == 2 and "new/helper.py has the same name" in run.text


def test_an_edit_to_a_package_elsewhere_refits(project, tmp_path_factory, monkeypatch):
    library = tmp_path_factory.mktemp("library") / "own_sampler.py"
    monkeypatch.syspath_prepend(library.parent)
    write(project, "import own_sampler", "return {'mu': Normal(mean, own_sampler.SCALE * sd)}")
    codes = []
    for scale in ("1", "0.25"):
        library.write_text(f"SCALE = {scale}")
        codes.append(project.run(EXPERIMENT).code)
    assert codes == [0, 1]
