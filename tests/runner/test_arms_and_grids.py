import pytest
from scipy import stats

from sbccli.errors import InputError
from tests.support import CASES, CONJUGATE, NORMAL, PYTHON_SIMULATOR, ROOT, SWITCHBOARD

EXACT = f"fit: {{python: '{CASES / 'conjugate.py'}:exact'}}\n"


def test_a_grid_has_one_verdict_and_a_chi_square_table(project):
    grid = "grid:\n  N: [5, 20]\n  noise:\n    right:\n    wrong: {simulator: {likelihood: {y: 'normal(mu, 2)'}}}"
    run = project.run(CONJUGATE + EXACT + grid, plots=True)
    assert run.code == 1 and "could not be drawn" not in run.text
    assert run.table("arms").set_index("scenario").verdict.to_dict() == {
        "N=5/noise=right": "pass",
        "N=5/noise=wrong": "fail",
        "N=20/noise=right": "pass",
        "N=20/noise=wrong": "fail",
    }
    summary = run.table("summary")
    # Holm's first step counts the quantities of every scenario.
    first = summary.iloc[0]
    assert first.p_adjusted == pytest.approx(8 * 3 * min(first.p_mean, first.p_var, first.p_band), rel=1e-9, abs=0)
    row = summary.query("scenario == 'N=5/noise=right' and quantity == 'mu'").iloc[0]
    pit = run.table("pit").query("quantity == 'mu'").groupby("scenario")
    independent = stats.chisquare((pit.get_group(row.scenario).pit * 20).astype(int).value_counts())
    assert (row.chi2, row.p_chi2) == pytest.approx(tuple(independent)) and pit.truth.first().nunique() == 4
    for shown in (run.text, (run.folder / "report.html").read_text(), (run.folder / "summary.md").read_text()):
        assert "Chi-square of the rank histograms" in shown and f"{row.chi2:.1f}" in shown


def test_a_scenario_does_not_depend_on_the_rest_of_its_grid(project):
    text = CONJUGATE + EXACT + "grid: {N: [5, 20]}"
    part = project.run(text, scenarios="N=20").table("pit")
    again = project.run(project.folder / "out" / "inputs" / "experiment.yaml", out="again").table("pit")
    whole = project.run(text)
    assert "200 of 400 fits are already" in whole.text and part.equals(again)
    assert whole.table("pit").query("scenario == 'N=20'").reset_index(drop=True).equals(part)
    assert project.sbc("report", "out", "--scenario", "N=7").code == 2


def test_arms_with_different_quantities_leave_gaps_in_the_plots(project):
    project.write(
        "f.py", "def fit(rng, data): return {'a': {'mu': rng.normal(size=100)}, 'b': {'nu': rng.normal(size=100)}}"
    )
    text = CONJUGATE.replace("  likelihood", "    nu: normal(0, 1)\n  likelihood")
    run = project.run(text + "fit: {python: 'f.py:fit'}\nquantities: [mu, nu]", plots=True)
    assert "could not be drawn" not in run.text and len(run.summary) == 3


def test_a_new_arm_reuses_the_others_and_their_datasets(project):
    project.run(NORMAL + "arms: {usual: {}}")
    run = project.run(NORMAL + "arms: {usual: {}, mirrored: {data: {mirrored: 1}}}\nbaseline: usual")
    assert "30 of 60 fits are already" in run.text and run.table("arms").verdict.tolist() == ["pass", "fail"]
    assert "Cause in mirrored: the code. The simulator and switchboard.stan have different densities" in run.text


def test_one_troubled_arm_makes_the_run_inconclusive(project):
    run = project.run(NORMAL + "arms: {usual: {}, fragile: {data: {fail_above: -9}}}")
    assert run.code == 3 and run.table("arms").verdict.tolist() == ["pass", "inconclusive"]
    assert "fragile: 30 of 30 fits failed" in run.text


@pytest.mark.slow
def test_log_likelihoods_that_differ_are_not_compared(project):
    hidden = NORMAL.replace("y[N]: normal(mu, sigma)", "e[N]: normal(0, 1)\n    y: mu + sigma * e")
    run = project.run(hidden + "arms: {a: {}, b: {data: {mirrored: 1}}}\nbaseline: a")
    compare = run.table("compare").set_index("quantity")
    assert compare.note["joint_log_lik"] == "the arms define it differently" and compare.delta_crps["mu"] > 0
    assert compare.delta_crps.isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NORMAL + "arms: {a: {data: {N: 9}}}", "reads `N`, and arms fit the same datasets"),
        (NORMAL + "arms: {a: {data: {y: [1]}}}", "the simulator defines `y`"),
        (NORMAL + "arms: {a: {data: {mirored: 1}}}", "would change nothing\nFix: did you mean `mirrored`"),
        (NORMAL + "grid: {n: [1, 2]}", "grid.n: nothing reads this, so it would change nothing\nFix: did you mean `N`"),
        (NORMAL + "arms: {first: {}}\nbaseline: frist", "did you mean `first`"),
        (SWITCHBOARD + "simulator: {python: s.py}\narms: {a: {data: {N: 9}}}", "arms fit the same datasets"),
    ],
)
def test_overrides_that_would_mislead_are_refused(project, text, message):
    project.write("s.py", PYTHON_SIMULATOR)
    with pytest.raises(InputError) as error:
        project.plan(text)
    assert message in str(error.value)


@pytest.mark.slow
def test_the_rbest_grid(project):
    """One family, to spare two builds."""
    path = ROOT / "experiments" / "rbest_grid.yaml"
    run = project.run(path, "alpha=0.001", scenarios="family=binomial", n_sims=25)
    assert run.code == 0 and len(run.summary) == 4 * 3 and set(run.summary.chi2_df) == {63}
    assert set(run.table("pit").max_rank) == {1023}
