import csv
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from sbccli.report.tables import Table, write_csv
from tests.support import CASES, CONJUGATE, NORMAL, Project, conjugate

HEADERS = {
    "summary": "arm quantity subset n status p_adjusted p_mean p_var p_band inside_band ks p_band_folded "
    "inside_band_folded ks_folded chi2 chi2_df p_chi2 z_mean z_sd crps crps_se diagnosis",
    "pit": "arm sim quantity truth rank max_rank pit pit_folded mean sd z crps kind",
    "fits": "arm sim status seconds seed rhat ess divergences treedepth_hits message converged pareto_k distinct_draws",
    "histogram": "arm quantity folded bin left right count expected lower upper",
    "ecdf": "arm quantity folded u ecdf lower upper",
    "coverage": "arm quantity level coverage lower upper",
}


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("report"))
    text = (CASES / "ignores_data.yaml").read_text().replace("ignores_data.stan", str(CASES / "ignores_data.stan"))
    return project, project.run(project.write("<b>x&y.yaml", text), plots=True)


def test_files_and_columns(failing):
    _, run = failing
    for name, columns in HEADERS.items():
        assert list(run.table(name)) == ["scenario", *columns.split()]
    assert len(list((run.folder / "plots").glob("*.png"))) == 7
    assert (run.folder / "summary.md").read_text().startswith("## FAIL")
    assert run.json.keys() >= {"format", "verdict", "n_sims", "fits", "premises", "crps_role", "detectable", "versions"}
    assert run.json["input_hashes"].keys() == {path.name for path in (run.folder / "inputs").iterdir()}
    assert "\x1b" not in run.text


def test_tables_agree_with_scipy_on_pit_csv(failing):
    _, run = failing
    for quantity, rows in run.table("pit").groupby("quantity"):
        summary, counts = run.summary.loc[quantity], np.histogram(rows.pit, 20, (0, 1))[0]
        assert summary.ks == pytest.approx(stats.kstest(rows.pit, "uniform").statistic)
        assert (summary.chi2, summary.p_chi2) == pytest.approx(tuple(stats.chisquare(counts)))
        assert (summary.z_sd, summary.crps_se) == pytest.approx((rows.z.std(), rows.crps.sem()))
        assert run.table("histogram").query("quantity == @quantity and not folded")["count"].tolist() == counts.tolist()
        coverage = run.table("coverage").query("quantity == @quantity and level == 0.8")
        assert coverage.coverage.item() == rows.pit.between(0.1, 0.9).mean()
        ecdf = run.table("ecdf").query("quantity == @quantity and not folded")
        assert ecdf.ecdf.between(ecdf.lower, ecdf.upper).all() == summary.inside_band


def test_the_page_is_self_contained_and_keeps_names_as_text(failing):
    page = (failing[1].folder / "report.html").read_text()
    assert page.count('src="data:image/png;base64,') == page.count("src=") == 7
    assert not re.search(r"https?://|<script|<link", page)
    assert "&lt;b&gt;x&amp;y.yaml" in page and "<b>" not in page


def test_report_rebuilds_the_same_tables_without_stan_or_the_experiment(project):
    run = project.run(NORMAL, "derived.scaled=mu * N")
    before = {path.name: path.read_bytes() for path in run.folder.iterdir() if path.suffix in (".csv", ".json")}
    for name in before:
        (run.folder / name).unlink()
    (project.folder / "experiment.yaml").unlink()
    project.environment["SBC_CACHE_DIR"] = str(project.folder / "no cache")
    again = project.sbc("report", "out", "--quantity", "s*", "--arm", "default", "--folded")
    assert again.code == 0 and not (project.folder / "no cache").exists()
    assert {name: (run.folder / name).read_bytes() for name in before} == before
    page = (run.folder / "report.html").read_text()
    assert "<td>scaled</td>" in page and "<td>mu</td>" not in page and "Folded rank histogram" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out", "--quantity", "muu"], "did you mean `mu`"),
        (["out", "--arm", "x"], "no arm"),
        (["nowhere"], "holds no run"),
    ],
)
def test_a_refused_report_leaves_the_old_one(failing, arguments, message):
    project, run = failing
    refused = project.sbc("report", *arguments)
    assert refused.code == 2 and message in refused.text and (run.folder / "report.html").exists()


def test_text_in_a_csv_is_never_a_formula(tmp_path):
    texts = ["=1+1", "@sum", "-x", 'a, "b"\nc', "plain"]
    write_csv(
        tmp_path / "t.csv",
        Table(("text", "number"), [{"text": texts, "number": np.array([-1.5, np.nan, 0.1, 1e300, 3])}]),
    )
    with (tmp_path / "t.csv").open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    assert [text for text, _ in rows] == ["'=1+1", "'@sum", "'-x", 'a, "b"\nc', "plain"]
    assert [number and float(number) for _, number in rows] == [-1.5, "", 0.1, 1e300, 3]


def test_a_closed_pipe_does_not_turn_a_pass_into_a_fail(project):
    reader, writer = os.pipe()
    os.close(reader)
    process = project.start("run", project.write("e.yaml", NORMAL), "--no-plots", stdout=writer, stderr=writer)
    os.close(writer)
    assert process.wait() == 0 and (project.folder / "reports" / "e" / "summary.json").exists()


def test_nor_does_a_closed_stdout(project):
    path = project.write("e.yaml", CONJUGATE + f"fit: {conjugate('exact')}")
    process = project.start(
        "run", path, "--no-plots", stdout=None, stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1)
    )
    assert "Traceback" not in process.communicate()[1] and process.returncode == 0


def test_control_characters_and_lone_surrogates_stay_out_of_the_reports(project):
    project.write(
        "fit.py",
        r"""
        def fit(rng, data):
            if data["y"][0] > 0.5:
                raise ValueError("\x1b[31mred\x1b[0m \x00 \x07 \udc80")
            return {"mu": rng.normal(sum(data["y"]) / 11, 11**-0.5, 100)}
        """,
    )
    run = project.run(CONJUGATE + "fit: {python: 'fit.py:fit'}", junit="out/junit.xml")
    assert run.code == 3 and "red" in run.text
    texts = [(run.folder / name).read_text() for name in ("fits.csv", "summary.json", "report.html", "junit.xml")]
    assert not any(character in text for text in (run.text, *texts) for character in "\x1b\x00\x07")
    assert "fits failed" in ElementTree.parse(run.folder / "junit.xml").find(".//error").text


def test_a_terminal_gets_a_bar_and_colour(project):
    ours, theirs = os.openpty()
    project.environment |= {"TERM": "xterm", "NO_COLOR": ""}
    process = project.start("run", project.write("e.yaml", NORMAL), "--no-plots", stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):
        while True:
            shown += os.read(ours, 4096)
    assert process.wait() == 0 and b"30/30" in shown and b"\x1b[1;32mPASS" in shown


def test_usage_errors_exit_2(project):
    assert [project.sbc(*arguments).code for arguments in (["run"], ["nonesuch"], ["run", "missing.yaml"])] == [2, 2, 2]


def test_help_loads_no_numerical_library():
    code = (
        "import sys, sbccli.cli.main; print([name for name in ('numpy', 'scipy', 'pydantic') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
