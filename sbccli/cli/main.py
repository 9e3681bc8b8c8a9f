"""The `sbc` command. Commands import what they need when they run, so that `--help` is quick."""

import gc
import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import Annotated

import typer

from sbccli import __version__
from sbccli.cli.check import check
from sbccli.cli.init import init, schema
from sbccli.cli.inspect import inspect
from sbccli.cli.options import VerdictExit
from sbccli.cli.questions import bias, design, ensemble
from sbccli.cli.report import report
from sbccli.cli.run import run
from sbccli.cli.setup import setup
from sbccli.cli.signals import handled_by
from sbccli.cli.widen import widen
from sbccli.engine.executor import ONE_THREAD
from sbccli.errors import Exit, SbcError, explain_os_error, printable

app = typer.Typer(
    help="Tell whether a Stan model's posterior can be trusted, by simulation-based calibration.",
    epilog="Exit codes: 0 pass, 1 fail, 2 bad input, 3 inconclusive, 4 toolchain or internal error, 130 interrupted.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (init, check, run, report, inspect, widen, design, bias, ensemble, setup, schema):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sbc {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def _mend_streams() -> None:
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        stream = getattr(sys, name)
        if stream is None:
            # It was closed, and the next file to be opened would take its place.
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r"))
        elif descriptor:
            stream.reconfigure(errors="backslashreplace")


def main() -> None:
    _mend_streams()
    os.environ.update(ONE_THREAD | dict(os.environ))
    # Imports make many objects and no garbage; looking for some, then and at exit, costs a tenth of a short run.
    gc.set_threshold(20_000)
    with handled_by(signal.default_int_handler):
        code, message = _run()
    gc.freeze()
    with suppress(OSError):
        if message:
            print(printable(message), file=sys.stderr)
    sys.exit(code)


def _run() -> tuple[int, str]:
    """Only a failed calibration may exit with 1, which Python and typer would also use for their own troubles."""
    try:
        app(prog_name="sbc")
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
            f"{traceback.format_exc()}Error: this is a fault in sbc; please report it with the text above",
        )
    return Exit.PASS, ""
