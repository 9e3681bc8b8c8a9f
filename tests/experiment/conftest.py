import pytest

from sbccli.experiment.load import load_experiment


@pytest.fixture
def load(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("m.stan", "parameters { real mu; }")
    return lambda text, *settings: load_experiment(project.write("e.yaml", text), settings)
