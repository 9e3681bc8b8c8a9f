"""Changing an experiment's keys: from the command line, for a scenario or for an arm."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sbccli.errors import InputError, Location
from sbccli.experiment.document import Document, KeyPath, read_yaml


def merged(base: Any, override: Any) -> Any:
    """Mappings merge by key and keep their order, anything else is replaced, and null deletes."""
    if not isinstance(override, dict):
        return override
    result = dict(base) if isinstance(base, dict) else {}
    for written, value in override.items():
        key = _key_in(result, written)
        if "[" in written and key != written and value is not None:
            result, key = {written if old == key else old: kept for old, kept in result.items()}, written
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def _key_in(mapping: dict[str, Any], written: str) -> str:
    """A simulator's entry is known by its name: `z` means `z[J]`, and `z[K]` takes its place."""
    return next((old for old in mapping if old.partition("[")[0] == written.partition("[")[0]), written)


def data_sources(data: Any) -> list[Any]:
    return [] if data is None else data if isinstance(data, list) else [data]


def overridden(document: Document, key: str, override: Any, source: KeyPath) -> Document:
    """Apply what is written at `source` to a top-level key."""
    content, origins = merged(document.content, {key: override}), dict(document.origins)

    def trace(path: KeyPath, result: Any, written: Any, origin: KeyPath) -> None:
        if not isinstance(written, dict) or document.origin(path) not in document.places:
            for deeper in [known for known in origins if known[: len(path)] == path]:
                del origins[deeper]
            origins[path] = origin
        if isinstance(written, dict):
            for name, value in written.items():
                inner = _key_in(result, name)
                trace((*path, inner), result.get(inner), value, (*origin, name))

    trace((key,), content.get(key), override, source)
    return replace(document, content=content, origins=origins)


def with_data(document: Document, data: Any, source: KeyPath) -> Document:
    """Add the data written at `source`. As the last, they win over the data files too."""
    old, origins = document.content.get("data"), dict(document.origins)
    if old is not None and not isinstance(old, list):
        origins["data", 0] = ("data",)
    sources = list(data_sources(old))
    for at, added in enumerate(data_sources(data)):
        origins["data", len(sources)] = (*source, at) if isinstance(data, list) else source
        sources.append(added)
    return replace(document, content={**document.content, "data": sources}, origins=origins)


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
        if path[0] in ("quantities", "exclude", "scenarios"):
            return text.strip()
        raise
