"""The manual against the product."""

import json
import re
import shlex
import shutil
import subprocess

import jsonschema
import pytest
import yaml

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
    readme = project.run(first_block("README.md", "yaml"), n_sims=20)
    demo = project.run(ROOT / "experiments" / "eight_schools.yaml", n_sims=20, out="demo")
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
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.is_file()
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert anchor in ["", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings)]


def test_the_guide_from_its_bug_to_its_fix(project):
    text = (ROOT / "docs" / "guide.md").read_text()
    (model, fix), said = re.findall(r"```stan\n(.*?)```", text, re.DOTALL), ""
    project.write("counts.stan", model)
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for command in block.splitlines():
            run = project.sbc(*command.split()[1:])
            assert run.code == command.startswith(("sbc check", "sbc run")), run.text
            said += run.text
        # What `sbc init` has left to fill in.
        project.write("counts.yaml", first_block("docs/guide.md", "yaml"))
    for quoted in re.findall(r"```text\n(.*?)\n```", text, re.DOTALL):
        assert quoted in said
    assert (project.folder / "reports" / "counts" / "inspect" / "sim_1" / "trace.png").exists()
    project.write("counts.stan", re.sub(r" *log\(rate\).*\n", fix, model))
    mended = project.sbc("run", "counts.yaml", "--no-plots")
    assert mended.code == 0 and "Warning" not in mended.text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Rscript"), reason="it needs R, with jsonlite and posterior")
def test_the_guide_for_r(project):
    text, said = (ROOT / "docs" / "r.md").read_text(), ""
    for content, name in re.findall(r"```\w+\n((?:#|//) (\S+)\n.*?)```", text, re.DOTALL):
        project.write(name, content)
    commands = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    if subprocess.run(["Rscript", "-e", "cmdstanr::cmdstan_path()"], capture_output=True, check=False).returncode:
        commands = commands[: commands.index("Rscript sample.R")]
    for program, *arguments in map(str.split, commands):
        if program == "sbc":
            run = project.sbc(*arguments)
            assert run.code == 0 and "Warning" not in run.text, run.text
            said += run.text
        else:
            said += subprocess.check_output([program, *arguments], cwd=project.folder, text=True)
    for quoted in re.findall(r"```text\n(.*?)\n```", text, re.DOTALL):
        assert quoted in said


@pytest.mark.parametrize(
    ("command", "containing", "answer"),
    [("design", "design:", "resolve 1 of 1"), ("ensemble", "roi[8]", "holds in 69%")],
)
def test_the_questions_in_the_manual(project, command, containing, answer):
    path = project.write("e.yaml", first_block("docs/questions.md", "yaml", containing))
    assert answer in project.sbc(command, path, "--no-plots").text


@pytest.mark.parametrize(
    ("page", "name"), [("posterior.md", "posterior_regression"), ("comparing.md", "eight_schools_methods")]
)
def test_excerpts_are_from_the_shipped_experiments(page, name):
    shipped = yaml.safe_load((ROOT / "experiments" / f"{name}.yaml").read_text())
    assert yaml.safe_load(first_block(f"docs/{page}", "yaml")).items() <= shipped.items()


def test_the_commands_for_a_model_alone(project):
    project.write(
        "model.stan",
        """
        data { int N; vector[N] x; vector[N] Y; }
        parameters { real b; }
        model { b ~ normal(0, 1); Y ~ normal(b * x, 1); }
        """,
    )
    project.write("data.json", '{"N": 3, "x": [1, 2, 3], "Y": [1, 1, 2]}')
    for command in first_block("docs/from-model.md", "sh", "ensemble").splitlines():
        run = project.sbc(
            *shlex.split(command, comments=True)[1:], "--n-sims", 20, "--no-plots", "--set", "alpha=0.001"
        )
        assert run.code == 0, run.text
    shipped = yaml.safe_load((ROOT / "experiments" / "from_model_advi.yaml").read_text())
    assert yaml.safe_load(first_block("docs/from-model.md", "yaml", "arms")).items() <= shipped.items()


def test_the_published_schema_is_current_and_fits_real_files(project):
    published = (ROOT / "docs" / "experiment.schema.json").read_text()
    assert project.sbc("schema").text == published
    validator = jsonschema.Draft202012Validator(json.loads(published))
    for path in (*(ROOT / "experiments").glob("*.yaml"), *CASES.glob("*.yaml")):
        validator.validate(yaml.safe_load(path.read_text()))
    assert not any(map(validator.is_valid, [{"n_sim": 1}, {"fit": {"method": "advi"}}, {"arms": {"a": {"draw": 5}}}]))
