"""`sbc init` and `sbc schema`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from sbccli.errors import InputError, Location


def init(
    model: Annotated[Path | None, typer.Argument(metavar="[MODEL.stan]", help="The Stan program.")] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its observed data, as JSON, a table or an R dump.")
    ] = None,
    example: Annotated[str | None, typer.Option(metavar="NAME", help="Copy this example instead.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The new file, or an example's folder.  [default: by its name]")
    ] = None,
) -> None:
    """Write a first experiment for a model, or copy an example. Alone, it lists the examples."""
    from sbccli.experiment.examples import example_files, examples
    from sbccli.report.terminal import out as terminal

    if (example and (model or data)) or (data and not model):
        raise InputError("give a model, with or without --data, or else --example")
    if model:
        path = out or Path(f"{model.stem}.yaml")
        text = _starter(model, data, path.parent)
        _write_new({path: text.encode()})
        first = "Fill in each TODO there, then" if ": TODO" in text else "Next,"
        terminal.print(
            f"Wrote {path}. {first} run:\n  sbc check {shlex.quote(str(path))}\n  sbc run {shlex.quote(str(path))}"
        )
    elif example:
        (files, command), folder = example_files(example), out or Path(example)
        _write_new({folder / name: content for name, content in files.items()})
        terminal.print(f"Wrote {folder}/. Next, run:\n  sbc {command} {shlex.quote(str(folder / next(iter(files))))}")
    else:
        terminal.print("For your own model: sbc init MODEL.stan\nFor an example: sbc init --example NAME\n")
        terminal.print("\n".join(f"  {name}" for name in examples()))


def _starter(model: Path, data_file: Path | None, folder: Path) -> str:
    from sbccli.experiment.data import Data
    from sbccli.experiment.files import read_file
    from sbccli.experiment.spec import StanSource
    from sbccli.report.terminal import say
    from sbccli.stan.build import describe
    from sbccli.stan.starter import Starter
    from sbccli.stan.toolchain import ensure_toolchain

    file, where = read_file(model, Location("model")), Location("--data")
    data = Data.of_file(read_file(data_file, where), where) if data_file else Data()
    described = describe(StanSource(file, (file.path.parent,), Location("model")), ensure_toolchain(say))
    data.read_as_declared(described.interface.dimensions)
    data_path = _seen_from(folder, data_file) if data_file else None
    starter = Starter(described.formatted, _seen_from(folder, model), data_path, data)
    data.require_numbers(starter.of_block("data"))
    return starter.text()


def _seen_from(folder: Path, path: Path) -> str:
    return str(path) if path.is_absolute() else os.path.relpath(path, folder)


def _write_new(contents: dict[Path, bytes]) -> None:
    for path in contents:
        if blocker := next(
            (place for place in (path, *path.parents) if place.is_file() or (place == path and place.exists())), None
        ):
            raise InputError(f"{blocker} exists, and is never overwritten\nFix: choose another place with --out")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def schema() -> None:
    """Print the JSON Schema of the experiment file, for editors."""
    from sbccli.experiment.json_schema import json_schema

    print(json_schema(), end="")
