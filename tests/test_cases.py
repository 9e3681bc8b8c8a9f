"""The acceptance cases, unchanged, on real Stan."""

import pytest

from tests.support import CASES


@pytest.mark.parametrize(
    ("case", "quantities"), [("schools", 19), ("regression", 8), pytest.param("glmm", 58, marks=pytest.mark.slow)]
)
def test_correct_models_pass(project, case, quantities):
    """A correct model fails one seed in 20, so two of three must pass."""
    passes = []
    for seed in (1, 2, 3):
        run = project.run(CASES / f"{case}.yaml", seed=seed)
        assert run.code in (0, 1), run.text
        assert len(run.summary) == quantities and run.json["arms"][0]["density_check"]["result"] == "agrees"
        passes += [run] * (run.code == 0)
        if len(passes) == 2:
            break
    assert len(passes) == 2
    assert "With 80% power, this run would have caught a posterior shifted by 0." in passes[0].text


def test_scale_for_rate(project):
    run = project.run(CASES / "scale_for_rate.yaml")
    assert run.code == 1
    assert run.summary.status["scale"] == "fail" and run.summary.diagnosis["scale"].startswith("sits too low")
    assert "the likelihood differs in how it depends on `scale`" in run.text
    assert "falls as the truth rises" in run.summary.diagnosis["scale"]
    assert run.json["cause"] == "code" and "four chains" not in run.text


def test_ignores_data(project):
    run = project.run(CASES / "ignores_data.yaml")
    assert run.code == 1
    assert run.summary.status.to_dict() == {"joint_log_lik": "fail", "mu": "pass"}
    assert "explain the data worse than the truth does" in run.text
