"""report.html and summary.md."""

import base64
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

from sbccli.analysis.assessment import Assessment
from sbccli.analysis.calibration import Row
from sbccli.report.figures import Figure
from sbccli.report.narrative import Narrative, row_label
from sbccli.report.wording import MOST_SHEET_ROWS, p_text

MOST_ROWS = 200
MOST_FAILURES_IN_MARKDOWN = 20


Images = Sequence[tuple[Figure, bytes]]


class Section(NamedTuple):
    narrative: Narrative
    images: Images


def calibration_page(assessment: Assessment, main: Section, rows: Sequence[Row], extra: Sequence[Section]) -> str:
    record = assessment.record
    return html_page(
        [main, *extra],
        record.experiment,
        f"{record.mode} simulation-based calibration, seed {record.seed}",
        record.versions,
        [(row_label(assessment, row), row) for row in rows[:MOST_ROWS]],
        max(0, len(rows) - MOST_ROWS),
    )


def html_page(
    sections: Sequence[Section],
    experiment: str,
    subtitle: str,
    versions: Mapping[str, str],
    rows: Sequence[tuple[str, Row]] = (),
    more_rows: int = 0,
) -> str:
    import jinja2
    from markupsafe import Markup, escape

    def with_code(text: str) -> Markup:
        return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "code": with_code,
        "p": p_text,
        "base64": lambda image: base64.b64encode(image).decode(),
        "number": lambda value: "" if value != value else f"{value:.2f}",
    }
    return environment.from_string((files("sbccli.report") / "page.html").read_text(encoding="utf-8")).render(
        main=sections[0],
        extra=sections[1:],
        experiment=experiment,
        subtitle=subtitle,
        versions=versions,
        rows=rows,
        more_rows=more_rows,
        most_rows=MOST_ROWS,
    )


def _plain(text: str) -> str:
    """Markdown that shows just this text."""
    return re.sub(r"([\\`*_\[\]<>|&~#@$!])", r"\\\1", " ".join(text.split()))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], most: int) -> list[str]:
    more = [[f"and {len(rows) - most:,} more", *[""] * (len(header) - 1)]] * (len(rows) > most)
    first, *rest = (f"| {' | '.join(map(_plain, row))} |" for row in [header, *rows[:most], *more])
    return [first, "|---" * len(header) + "|", *rest, ""]


def markdown_summary(experiment: str, narrative: Narrative) -> str:
    lines = [
        f"## {narrative.verdict.upper()}: {_plain(experiment)}",
        "",
        _plain(narrative.headline),
        "",
    ]
    for sheet in narrative.sheets:
        lines += [f"### {_plain(sheet.title)}", "", *_table(sheet.header, sheet.rows, MOST_SHEET_ROWS)]
        lines += [_plain(sheet.note), ""] * bool(sheet.note)
    if narrative.failures:
        lines += _table(["Quantity", "The posterior", "Adjusted p"], narrative.failures, MOST_FAILURES_IN_MARKDOWN)
    for text in narrative.advice:
        lines += [_plain(text), ""]
    lines += [f"- **{_plain(name)}**: {_plain(text)}" for name, text in narrative.facts]
    return "\n".join(lines) + "\n"
