"""Changing an experiment from outside the file."""

from collections.abc import Sequence
from typing import Any

from sbccli.errors import InputError, Location
from sbccli.experiment.document import Document, KeyPath, read_yaml


def merged(base: Any, override: Any) -> Any:
    """Mappings merge by key and keep their order, anything else is replaced, and null deletes."""
    if not isinstance(override, dict):
        return override
    result = dict(base) if isinstance(base, dict) else {}
    for written, value in override.items():
        # A simulator's entry is known by its name: `z` means `z[J]`, and `z[K]` takes its place.
        key = next((old for old in result if old.partition("[")[0] == written.partition("[")[0]), written)
        if "[" in written and key != written and value is not None:
            result, key = {written if old == key else old: kept for old, kept in result.items()}, written
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def data_sources(data: Any) -> list[Any]:
    return [] if data is None else data if isinstance(data, list) else [data]


def with_settings(document: Document, settings: Sequence[str]) -> Document:
    """Apply `--set dotted.key=value` options in order."""
    content, places = document.content, dict(document.places)
    for setting in settings:
        key, equals, text = setting.partition("=")
        path: KeyPath = tuple(part.strip() for part in key.split("."))
        if not equals or not all(path) or not text.strip():
            raise Location("--set").error(f"cannot read `{setting}`", "write `--set dotted.key=value`; `null` deletes")
        override = _value(text, path)
        for part in reversed(path):
            override = {part: override}
        if path[0] == "data" and len(path) > 1:
            # As the last source, it wins over the data files too.
            sources = [*data_sources(content.get("data")), override["data"]]
            if isinstance(content.get("data"), dict):
                places = {("data", 0, *at[1:]) if at[0] == "data" else at: place for at, place in places.items()}
            content, path = {**content, "data": sources}, ("data", len(sources) - 1, *path[1:])
        else:
            content = merged(content, override)
        places = {at: place for at, place in places.items() if at[: len(path)] != path}
        for depth in range(1, len(path)):
            places.setdefault(path[:depth], ("--set", None))
        places[path] = ("--set", None)
    return Document(content, document.file, places)


def _value(text: str, path: KeyPath) -> Any:
    try:
        return read_yaml(text, "--set").content
    except InputError:
        # The shell has taken the quotes that YAML would need.
        if path[0] in ("quantities", "exclude"):
            return text.strip()
        raise
