"""The manual against the product."""

import re
import shutil

import pytest

from sbccli.experiment.schema import ExperimentFile, FitSection, InertOptions
from sbccli.expressions.entry import GLMS
from sbccli.expressions.functions import FUNCTIONS
from sbccli.expressions.laws import FAMILIES
from tests.support import CASES, ROOT, SWITCHBOARD

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
FIT_KEYS = dict.fromkeys(FitSection.model_fields.keys() - InertOptions.model_fields.keys())


def first_block(page, language, containing=""):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return next(block for block in blocks if containing in block)


def test_the_readme_and_the_demo_are_one_experiment_that_agrees_with_its_model(project):
    shutil.copytree(ROOT / "stan_models", project.folder / "stan_models")
    readme = project.run(first_block("README.md", "yaml"), "--n-sims", 20)
    demo = project.run(ROOT / "experiments" / "eight_schools.yaml", "--n-sims", 20, out="demo")
    assert readme.pit_bytes == demo.pit_bytes and demo.json["arms"][0]["density_check"]["result"] == "agrees"


def test_the_simulators_in_the_manual(project):
    shutil.copy(CASES / "glmm.stan", project.folder)
    ((_, arm),) = project.plan(first_block("docs/experiment.md", "yaml", "glmm.stan")).record.arms()
    assert arm.density_check == "agrees"
    project.write("simulator.py", first_block("docs/experiment.md", "python"))
    run = project.run(SWITCHBOARD + "simulator: {python: simulator.py}")
    assert run.code == 0 and run.json["arms"][0]["joint_log_lik"]["source"] == "simulator"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("expressions.md", FUNCTIONS | FAMILIES | GLMS),
        ("experiment.md", ExperimentFile.model_fields),
        ("fits.md", FIT_KEYS),
    ],
)
def test_every_name_is_documented(page, names):
    assert names.keys() <= set(re.findall(r"`(\w+)", (ROOT / "docs" / page).read_text()))


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / file if file else page).read_text(), re.MULTILINE)
            assert anchor in ["", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings)]
