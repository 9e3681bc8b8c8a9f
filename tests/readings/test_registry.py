"""A new reading takes one folder and one line."""

import pytest

import sbccli.readings
from sbccli.readings.registry import READINGS, Registered
from tests.support import CONJUGATE, conjugate

READING = """
from sbccli.readings.base import Reading
from sbccli.report.summary import Output, Summary
from sbccli.report.tables import Table


class Count(Reading):
    name, tables, plots = "count", ("count",), ()

    def read(self, store, run):
        counts = [store.count(arm.fingerprint, run.record.n_sims) for _, arm in run.record.arms()]
        summary = Summary("count", f"{sum(counts)} fits", run.record.experiment, "", [], [], [], {})
        return Output(summary, lambda: {"count": Table(("fits",), [{"fits": counts}])}, lambda view: [])


READING = Count
"""


@pytest.fixture
def registered(project, monkeypatch):
    project.write("more/counting/__init__.py", '"""Count the fits."""')
    project.write("more/counting/reading.py", READING)
    monkeypatch.setattr(sbccli.readings, "__path__", [*sbccli.readings.__path__, str(project.folder / "more")])
    monkeypatch.setitem(READINGS, "count", Registered("counting", takes_experiment=False))


def test_it_gets_a_command_a_part_of_the_page_and_files_that_go_with_its_run(project, registered):
    text = CONJUGATE + f"fit: {conjugate('exact')}"
    table = project.run(text, n_sims=20).folder / "count.csv"
    assert "Count the fits." in project.sbc("--help").text and "COUNT: 20 fits" in project.sbc("count", "out").text
    table.unlink()
    rebuilt = project.sbc("report", "out", "--no-plots")
    assert rebuilt.table("count").fits.tolist() == [20] and "COUNT: 20" in (rebuilt.folder / "report.html").read_text()
    project.run(text, n_sims=21)
    assert not table.exists()
