"""First experiments: a template for a model, and copies of the examples."""

import os
from pathlib import Path

from sbccli.errors import InputError, Location
from sbccli.experiment.data import Data
from sbccli.experiment.document import TO_FILL_IN
from sbccli.experiment.examples import example_files
from sbccli.experiment.files import SourceFile, read_file
from sbccli.experiment.schema import FROM_MODEL
from sbccli.experiment.spec import StanSource
from sbccli.readings.registry import MAIN, READINGS, reading_named
from sbccli.stan.description import Description, describe
from sbccli.stan.stanli.isolation import isolated
from sbccli.stan.template import Template


def write_template(model: Path, data: Path | None, path: Path) -> bool:
    """Returns whether the user has something to fill in."""
    file = read_file(data, Location("--data")) if data else None
    with isolated():
        text = _template(model, file, _seen_from(path.parent, data) if data else None, path.parent).text()
    _write_new({path: text.encode()})
    return f": {TO_FILL_IN}" in text


def keys_for_model(model: Path, data: SourceFile | None) -> dict[str, object]:
    """What a Stan program and its data stand for, apart from where the truths come from."""
    keys: dict[str, object] = {"model": str(read_file(model, Location("model")).path)}
    if data:
        counts = _template(model, data, None, Path()).counts
        keys["data"] = [str(data.path), counts] if counts else str(data.path)
    return keys | {"simulator": FROM_MODEL}


def copy_example(name: str, folder: Path) -> tuple[str, Path]:
    """The command that it is for, with which its name ends unless that is `run`; and the new experiment file."""
    command = next((command for command in READINGS if name.endswith(f"_{command}")), MAIN)
    files = example_files(name, reading_named(command).needs)
    _write_new({folder / name: content for name, content in files.items()})
    return command, folder / next(iter(files))


def describe_file(model: Path) -> Description:
    file = read_file(model, Location("model"))
    with isolated():
        return describe(StanSource(file, (file.path.parent,), Location("model")))


def _template(model: Path, data_file: SourceFile | None, data_path: str | None, folder: Path) -> Template:
    data = Data.of_file(data_file, Location("--data")) if data_file else Data()
    described = describe_file(model)
    data.read_as_declared(described.interface.dimensions)
    template = Template(described, _seen_from(folder, model), data_path, data)
    data.require_numbers(described.interface.inputs)
    return template


def _seen_from(folder: Path, path: Path) -> str:
    return str(path) if path.is_absolute() else os.path.relpath(path, folder)


def _write_new(contents: dict[Path, bytes]) -> None:
    for path in contents:
        if blocker := path if path.exists() else next((place for place in path.parents if place.is_file()), None):
            raise InputError(f"{blocker} exists, and is never overwritten", "choose another place with --out")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
