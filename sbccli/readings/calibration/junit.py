"""The verdict as JUnit XML: a suite for each arm, and a case for each quantity."""

from pathlib import Path
from xml.etree import ElementTree

from sbccli.errors import InputError, printable
from sbccli.experiment.files import shown_path
from sbccli.readings.calibration.advice import mismatch_text
from sbccli.readings.calibration.assessment import Assessment, Verdict
from sbccli.readings.calibration.cause.finding import Finding, Findings
from sbccli.report.wording import p_text
from sbccli.scoring.health import FitHealth


def clear_junit(path: Path) -> None:
    """Before the run, so that a bad path costs no fits and an old result is never read as the new one."""
    try:
        if path.exists():
            with path.open("rb") as file:
                start = file.read(200)
            if start.strip() and b"<testsuite" not in start:
                raise InputError(f"--junit: {shown_path(path)} is not a JUnit file", "choose another name")
            path.unlink()
        if blocker := next((folder for folder in path.parents if folder.is_file()), None):
            raise InputError(f"--junit: {shown_path(blocker)} is not a folder", "choose another name")
    except OSError as error:
        raise InputError(f"--junit: cannot write {shown_path(path)}: {error.strerror}") from None


def write_junit(path: Path, assessment: Assessment, findings: Findings) -> None:
    root = ElementTree.Element("testsuites", name=assessment.record.experiment)
    root.extend(_suite(assessment, health, findings.get(health.key)) for health in assessment.health)
    ElementTree.indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    text = printable(ElementTree.tostring(root, encoding="unicode"))
    path.write_text(f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n', encoding="utf-8")


def _add_problem(case: ElementTree.Element, kind: str, text: str) -> None:
    # Some CI pages show only the attribute, and others only the text.
    ElementTree.SubElement(case, kind, message=text).text = text


def _suite(assessment: Assessment, health: FitHealth, finding: Finding | None) -> ElementTree.Element:
    name = " / ".join(filter(None, [assessment.record.experiment, assessment.labels.of(*health.key)]))
    suite = ElementTree.Element("testsuite", name=name, time=f"{health.seconds:.3f}")
    if finding:
        properties = ElementTree.SubElement(suite, "properties")
        ElementTree.SubElement(properties, "property", name="cause", value=finding.cause)
    fits = ElementTree.SubElement(suite, "testcase", classname=name, name="the fits")
    is_interrupted = assessment.verdict_of(health) is Verdict.INTERRUPTED
    if obstacles := ["The run was interrupted."] if is_interrupted else assessment.obstacles_of(health):
        _add_problem(fits, "error", " ".join(obstacles))
    if health.mismatch_fails:
        densities = ElementTree.SubElement(suite, "testcase", classname=name, name="the densities")
        _add_problem(densities, "failure", mismatch_text(health))
    for row in (row for row in assessment.rows if row.results is health.results):
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=row.title)
        if is_interrupted or not row.is_tested:
            ElementTree.SubElement(case, "skipped", message="interrupted" if is_interrupted else "constant")
        elif row.status == "fail":
            _add_problem(case, "failure", f"{row.diagnosis} (adjusted p {p_text(row.p_adjusted)})")
        elif row.status == "inconclusive":
            ElementTree.SubElement(case, "skipped", message="inconclusive; see the case `the fits`")
    if finding:
        # CI pages show no properties, so the first problem opens with the cause too.
        first = (suite.findall("*/failure") or suite.findall("*/error"))[0]
        first.text = f"Cause: {finding.text}\n{first.text}"
        first.set("message", first.text)
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for key, path in counts.items():
        suite.set(key, str(len(suite.findall(path))))
    return suite
