"""report.html, summary.md and summary.json."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from sbccli.errors import printable
from sbccli.report.figures import Figure
from sbccli.report.labels import View
from sbccli.report.summary import Output, Summary, TextTable

JSON_FORMAT = 1
# Beside another backtick, Markdown would end the span elsewhere and take some of its text for markup.
_CODE_SPAN = re.compile(r"(?<!`)`([^`]+)`(?!`)")

Images = Sequence[tuple[Figure, bytes]]


class PagePart(NamedTuple):
    """One reading's part of the page, in HTML."""

    title: str
    section: str
    details: str
    """It comes after all the sections."""


def page_part(name: str, output: Output, view: View, images: Images) -> PagePart:
    summary, template = output.summary, _template()
    details = template.details(output.details(view), images) if output.details else ""
    section = template.section(summary, name, [] if output.details else images)
    return PagePart(
        *(printable(str(text)) for text in (f"{summary.label.upper()}: {summary.experiment}", section, details))
    )


def html_page(parts: Sequence[PagePart]) -> str:
    body = "\n".join([*(part.section for part in parts), *(part.details for part in parts)])
    return str(_template().page(parts[0].title, body))


@cache
def _template() -> Any:
    import jinja2
    from markupsafe import Markup, escape

    def with_code(text: str) -> Markup:
        return Markup(_CODE_SPAN.sub(r"<code>\1</code>", str(escape(text))))

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"code": with_code, "base64": lambda image: base64.b64encode(image).decode()}
    return environment.from_string((files("sbccli.report") / "page.html").read_text(encoding="utf-8")).module


def _plain(text: str, *, is_in_table: bool = False) -> str:
    """Markdown that shows just this text, with its code spans as code."""
    parts = _CODE_SPAN.split(" ".join(printable(text).split()))
    parts[::2] = [re.sub(r"([\\`*_\[\]<>|&~#@$!])", r"\\\1", part) for part in parts[::2]]
    parts[1::2] = ["`" + (code.replace("|", "\\|") if is_in_table else code) + "`" for code in parts[1::2]]
    return "".join(parts)


def _markdown_table(table: TextTable) -> list[str]:
    rows = [table.header, *table.rows[: table.max_rows]]
    if len(table.rows) > table.max_rows:
        rows.append([f"and {len(table.rows) - table.max_rows:,} more", *[""] * (len(table.header) - 1)])
    first, *rest = (f"| {' | '.join(_plain(cell, is_in_table=True) for cell in row)} |" for row in rows)
    return [
        f"### {_plain(table.title)}",
        "\n".join([first, "|---" * len(table.header) + "|", *rest]),
        _plain(table.note),
    ]


def markdown_summary(summary: Summary) -> str:
    paragraphs = [
        f"## {summary.label.upper()}: {_plain(summary.experiment)}",
        *map(_plain, summary.opening),
        _plain(summary.headline),
        *(paragraph for table in summary.tables for paragraph in _markdown_table(table)),
        *map(_plain, summary.notes),
        "\n".join(f"- **{_plain(name)}**: {_plain(text)}" for name, text in summary.facts),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def json_summary(name: str, output: Output) -> str:
    summary = output.summary
    content = {"format": JSON_FORMAT, "command": name, "verdict": output.verdict, "headline": summary.headline}
    content |= {"experiment": summary.experiment, "notes": summary.notes, **output.json, "versions": summary.versions}
    return json.dumps(_printable(content), indent=2, allow_nan=False) + "\n"


def _printable(item: Any) -> Any:
    if isinstance(item, Mapping):
        return {_printable(key): _printable(value) for key, value in item.items()}
    if isinstance(item, list):
        return list(map(_printable, item))
    return printable(item) if isinstance(item, str) else item
