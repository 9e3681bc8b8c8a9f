"""`sbc init`, `sbc setup` and `sbc schema`."""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from sbccli.api.arguments import as_progress
from sbccli.cli.options import Data, screen
from sbccli.errors import InputError


def init(
    model: Annotated[Path | None, typer.Argument(metavar="[MODEL.stan]", help="The Stan program.")] = None,
    data: Data = None,
    example: Annotated[str | None, typer.Option(metavar="NAME", help="Copy this example instead.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The new file, or an example's folder.  [default: by its name]")
    ] = None,
) -> None:
    """Write a first experiment for a model, or copy an example. Alone, it lists the examples."""
    from sbccli.api.templates import copy_example, write_template
    from sbccli.experiment.examples import examples

    if (example and (model or data)) or (data and not model):
        raise InputError("give a model, with or without --data, or else --example")
    if model:
        path = out or Path(f"{model.stem}.yaml")
        first = "Fill in each TODO there, then" if write_template(model, data, path) else "Next,"
        quoted = shlex.quote(str(path))
        screen().print(f"Wrote {path}. {first} run:\n  sbc check {quoted}\n  sbc run {quoted}")
    elif example:
        command, path = copy_example(example, out or Path(example))
        screen().print(f"Wrote {path.parent}/. Next, run:\n  sbc {command} {shlex.quote(str(path))}")
    else:
        screen().print("For your own model: sbc init MODEL.stan\nFor an example: sbc init --example NAME\n")
        screen().print("\n".join(f"  {name}" for name in examples()))


def setup(
    model: Annotated[
        Path | None,
        typer.Option(
            "--compile", metavar="MODEL.stan", help="Also build this program, and put the executable beside it."
        ),
    ] = None,
) -> None:
    """Show the CmdStan in use, installing one first if there is none."""
    from sbccli.api.templates import describe_file
    from sbccli.stan.cmdstan.build import executable_for
    from sbccli.stan.cmdstan.toolchain import cache_folder, ensure_toolchain

    if model and model.suffix != ".stan":
        raise InputError(f"--compile: {model} is not a .stan file")
    described, say = describe_file(model) if model else None, as_progress(True).say
    toolchain = ensure_toolchain(say)
    if model and described:
        shutil.copy(executable_for(described, toolchain, say), model.with_suffix(""))
    compiler = toolchain.build_environment().get("CXX", "the system's")
    rows = [("CmdStan", f"{toolchain.version}, from {toolchain.origin}"), ("Path", str(toolchain.path))]
    screen().columns([*rows, ("Compiler", compiler), ("Cache", str(cache_folder()))])


def schema() -> None:
    """Print the JSON Schema of the experiment file, for editors."""
    from sbccli.experiment.json_schema import json_schema

    print(json_schema(), end="")
