"""The `sbc` command. Commands import what they need when they run, so that `--help` is quick."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated

import typer

from sbccli import __version__
from sbccli.cli.check import check
from sbccli.cli.init import init, schema, setup
from sbccli.cli.inspect import inspect
from sbccli.cli.options import VerdictExit
from sbccli.cli.report import adding_command_for, report
from sbccli.cli.run import command_for, run
from sbccli.cli.signals import handled_by
from sbccli.cli.simulate import simulate
from sbccli.cli.widen import widen
from sbccli.errors import Exit, SbcError, explain_os_error, printable
from sbccli.readings.registry import READINGS
from sbccli.workers.base import ONE_THREAD

EXIT_CODES = "Exit codes: 0 pass, 1 fail, 2 bad input, 3 inconclusive, 4 toolchain or internal error, 130 interrupted."
WITH_OWN_OPTIONS: dict[str, Callable[..., None]] = {"run": run, "widen": widen}


def _app() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        help="Tell whether a Stan model's posterior can be trusted, by simulation-based calibration.",
        epilog=EXIT_CODES,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.command()(init)
    app.command()(check)
    for name, entry in READINGS.items():
        usual = command_for(name) if entry.takes_experiment else adding_command_for(name)
        app.command(name, help=entry.help)(WITH_OWN_OPTIONS.get(name, usual))
    others: list[Callable[..., None]] = [simulate, report, inspect, setup, schema]
    for command in others:
        app.command()(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sbc {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def _repair_streams() -> None:
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        stream = getattr(sys, name)
        if stream is None:
            # It was closed, and the next file to be opened would take its place.
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r"))
        elif descriptor:
            stream.reconfigure(errors="backslashreplace")


def main() -> None:
    _repair_streams()
    os.environ.update(ONE_THREAD | dict(os.environ))
    # Imports make many objects and no garbage; looking for some, then and at exit, costs a tenth of a short run.
    gc.set_threshold(20_000)
    with handled_by(signal.default_int_handler):
        code = exit_code_of(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def exit_code_of(arguments: Sequence[str]) -> int:
    code, message = _run(arguments)
    if message:
        with suppress(OSError):
            print(printable(message), file=sys.stderr)
    return code


def _run(arguments: Sequence[str]) -> tuple[int, str]:
    """Only a failed calibration may exit with 1, which Python and typer would also use for their own troubles."""
    try:
        _app()(arguments, prog_name="sbc")
    except VerdictExit as verdict:
        return verdict.exit_code, ""
    except SystemExit as ending:
        return (ending.code if ending.code in (Exit.PASS, Exit.BAD_INPUT, Exit.INTERRUPTED) else Exit.INTERNAL), ""
    except KeyboardInterrupt:
        return Exit.INTERRUPTED, ""
    except SbcError as error:
        return error.exit_code, f"Error: {error}"
    except OSError as error:
        return Exit.INTERNAL, f"Error: {explain_os_error(error)}"
    except MemoryError:
        return Exit.INTERNAL, "Error: out of memory"
    except Exception:
        return (
            Exit.INTERNAL,
            f"{traceback.format_exc()}Error: this is a bug in sbc; please report it with the text above",
        )
    return Exit.PASS, ""
