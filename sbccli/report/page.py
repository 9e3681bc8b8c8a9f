"""report.html and summary.md."""

import base64
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from sbccli.analysis.assessment import Assessment
from sbccli.analysis.calibration import Row
from sbccli.errors import printable
from sbccli.report.figures import Figure
from sbccli.report.narrative import Narrative, row_label
from sbccli.report.wording import MOST_SHEET_ROWS, p_text

MOST_ROWS = 200
MOST_FAILURES_IN_MARKDOWN = 20


Images = Sequence[tuple[Figure, bytes]]


DETAILS = "details"
"""The plots and the quantities of a run, which come after all other parts of the page."""
_ORDER = ("run", "widen", "design", "bias", "ensemble", DETAILS)
# Whatever users wrote is escaped, so it cannot look like this.
_SECTION = re.compile(r'<section id="(\w+)" data-title="([^"]*)">.*?</section>', re.DOTALL)


def page_with(old: str, sections: Mapping[str, str]) -> str:
    """The page with these parts replaced; nothing if no part is left."""
    parts = {found[1]: found[0] for found in _SECTION.finditer(old)} | dict(sections)
    # What was just asked for comes first, but a run's verdict stays above its widening.
    first = [name for name in sections if sections[name] and name not in ("widen", DETAILS)]
    body = "\n".join(parts[name] for name in dict.fromkeys([*first, *_ORDER]) if parts.get(name))
    top = _SECTION.match(body)
    return printable(str(_template().page(top[2], body))) if top else ""


def section(
    narrative: Narrative, name: str, experiment: str, subtitle: str, images: Images, versions: Mapping[str, str]
) -> str:
    return str(_template().section(narrative, name, experiment, subtitle, images, versions, MOST_ROWS)).strip()


def details(assessment: Assessment, rows: Sequence[Row], images: Images) -> str:
    labelled = [(row_label(assessment, row), row) for row in rows[:MOST_ROWS]]
    return str(_template().details(labelled, max(0, len(rows) - MOST_ROWS), images, assessment.record.versions)).strip()


@cache
def _template() -> Any:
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
    return environment.from_string((files("sbccli.report") / "page.html").read_text(encoding="utf-8")).module


def _plain(text: str) -> str:
    """Markdown that shows just this text."""
    return re.sub(r"([\\`*_\[\]<>|&~#@$!])", r"\\\1", " ".join(printable(text).split()))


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
