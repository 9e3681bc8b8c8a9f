import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sbccli.errors import InputError
from sbccli.report.labels import EVERYTHING, View
from sbccli.report.page import markdown_summary
from sbccli.report.plot_style import PlotStyle, plot_style
from sbccli.report.summary import Summary, TextTable
from sbccli.stats import band
from tests.support import CONJUGATE, conjugate

FITTER = """
import numpy as np

def exact(rng, data, width=1):
    widths = np.where(np.arange(data["J"]) % 10 == 0, width, 1)
    return {
        "theta": rng.normal(data["y"] / 2, widths / 2**0.5, (100, data["J"])),
        "mu": rng.normal(data["x"] / 1.01, (0.01 / 1.01) ** 0.5, 100),
        "rate": rng.gamma(1 + data["k"], 1 / 2, 100),
        "idle": rng.normal(size=100),
    }

def narrow(rng, data):
    return exact(rng, data, 0.3)
"""
MANY = """
data: {J: 171}
alpha: 0.001
fit: {python: "fit.py:exact"}
simulator:
  prior: {"theta[J]": "normal(0, 1)", mu: "normal(0, 1)", rate: "gamma(1, 1)", idle: "normal(0, 1)"}
  likelihood: {y: "normal(theta, 1)", x: "normal(mu, 0.1)", k: "poisson(rate)"}
"""
SCALARS = ["mu", "rate", "idle", "joint_log_lik"]


def panels_of(project, *settings, view=EVERYTHING):
    project.write("fit.py", FITTER)
    result = project.run(MANY, *settings).result
    return {figure.name: figure.panels for figure in result._output.figures(view)}


def leaves(line, bands, side):
    lower, upper = (np.interp(line["u"], bands["u"], bands[f"{side}{end}"]) for end in ("lower", "upper"))
    return set(line["element"][(line["ecdf"] < lower) | (line["ecdf"] > upper)])


def test_a_pass_looks_like_one(project):
    found = panels_of(project)
    panels = found["ecdf_difference"]
    assert panels.titles == [*SCALARS, "theta (171 elements)"]
    assert leaves(panels.blocks[-1], panels.bands[-1], "")
    assert not any(leaves(*pair, "outer_") for pair in zip(panels.blocks, panels.bands, strict=True))
    estimates = dict(zip(found["estimate_vs_truth"].titles, found["estimate_vs_truth"].blocks, strict=True))
    assert estimates["rate"]["lower"].min() > 0
    assert np.median(estimates["idle"]["upper"]) == pytest.approx(1.645, abs=0.1)
    contractions = [np.mean(block["x"]) for block in found["contraction"].blocks]
    assert contractions == pytest.approx([0.99, 0.5, 0, 0.5], abs=0.25) and contractions[0] > 0.98


def test_failures_come_first_and_only_they_leave_the_light_band(project):
    panels = panels_of(project, "fit.python=fit.py:narrow", "exclude=joint_log_lik")["ecdf_difference"]
    assert all(re.fullmatch(r"theta\[\d*1\] \(fail\)", title) for title in panels.titles[:3])
    assert panels.titles[3:] == [*SCALARS[:3], "theta (171 elements, 18 fail)"]
    assert leaves(panels.blocks[-1], panels.bands[-1], "outer_") == {f"theta[{at}]" for at in range(1, 172, 10)}


def test_quantities_that_are_asked_for_stand_alone(project):
    panels = panels_of(project, "n_sims=20", view=View(quantities=["theta[?]"]))["ecdf_difference"]
    assert panels.titles == [f"theta[{at}]" for at in range(1, 10)]


@pytest.mark.parametrize(
    ("setting", "first_row"),
    [
        ("split_by.size=x", ["mu", "mu, low size", "mu, high size"]),
        ("arms={a: {}, b: {}}", ["a: mu", "b: mu"]),
        ("grid.J=[2, 3]", [f"J=2\n{name}" for name in (*SCALARS, "theta (2 elements)")]),
    ],
)
def test_what_stands_side_by_side(project, setting, first_row):
    panels = panels_of(project, "n_sims=30", setting)["ecdf_difference"]
    assert panels.titles[: panels.columns] == first_row


@given(st.integers(1, 60), st.integers(0, 10_000), st.floats(0.6, 1.6))
def test_the_smooth_band_holds_the_same_samples_as_the_exact_test(n, seed, power):
    u = np.sort(np.random.default_rng(seed).random(n) ** power)
    lower, upper = band.smooth_ecdf_limits(n, 0.8, u)
    is_inside = (np.arange(n) / n >= lower).all() and (np.arange(1, n + 1) / n <= upper).all()
    if n > 1:
        assert is_inside == (band.local_p_values(u).min() >= band.local_level(n, 0.8))


@pytest.mark.slow
def test_formats_and_sizes(project):
    run = project.run(CONJUGATE + f"fit: {conjugate('exact')}", plots=True, format="svg", size=(5, 3), workers=2)
    svg = ElementTree.parse(run.folder / "plots" / "ecdf.svg").getroot()
    assert (svg.get("width"), svg.get("height")) == ("360pt", "216pt") and "joint_log_lik" in "".join(svg.itertext())
    assert project.sbc("report", "out", "--format", "pdf", "--size", "127mm").code == 0
    assert {path.suffix for path in (run.folder / "plots").iterdir()} == {".pdf"}
    assert re.search(rb"/MediaBox \[ 0 0 360 ", (run.folder / "plots" / "ecdf.pdf").read_bytes())
    assert (run.folder / "report.html").read_text().count("data:image/png") == 7
    refused = project.sbc("report", "out", "--size", "800x600")
    assert refused.code == 2 and "inches" in refused.text and (run.folder / "plots" / "ecdf.pdf").exists()


def test_sizes_as_people_type_them():
    for size in ("10x5", "10 X 5 in", "25.4x12.7cm", "254mm x 127mm", (10, 5)):
        style = plot_style(".PDF", size)
        assert (style.format, style.width, style.height) == ("pdf", pytest.approx(10), pytest.approx(5))
    assert plot_style("png", 7) == PlotStyle("png", 7)
    for format, size in (("jpg", None), ("png", "large"), ("png", "7x"), ("png", 0)):
        with pytest.raises(InputError):
            plot_style(format, size)


def rendered(text):
    table = TextTable("t", ["name"], [[text]], "t.csv")
    summary = Summary("pass", "h", "e", "", [f"a {text}"], [], [table], {})
    return MarkdownIt().enable("table").render(markdown_summary(summary))


def test_summary_md_shows_code_spans_as_code():
    assert rendered("`n_sims` or `a|b[1]`").count("<code>n_sims</code> or <code>a|b[1]</code>") == 2


@given(st.lists(st.sampled_from(["`", "``", "\\", "|", "<img src=x>", "[a](b)", "*", "_", " ", "x"])).map("".join))
def test_no_text_becomes_markup_in_summary_md(text):
    tags = set(re.findall(r"<(\w+)", rendered(text)))
    assert tags <= {"h2", "h3", "p", "code", "table", "thead", "tbody", "tr", "th", "td"}
