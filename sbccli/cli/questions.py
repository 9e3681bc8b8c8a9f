"""`sbc design`, `sbc bias` and `sbc ensemble`."""

from pathlib import Path
from typing import Annotated

import typer

from sbccli.cli.options import (
    ExperimentPath,
    Fresh,
    NoPlots,
    NSims,
    Out,
    Request,
    Scenarios,
    Scheduler,
    Seed,
    Settings,
    Workers,
    all_settings,
)

FileOrReport = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="The experiment, in YAML; or the report directory of a run, to reuse its fits."
    ),
]


def design(
    file: FileOrReport,
    out: Out = None,
    n_sims: NSims = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    settings: Settings = None,
    scenarios: Scenarios = None,
    no_plots: NoPlots = False,
    fresh: Fresh = False,
) -> None:
    """Could the data answer the question? Interval widths before there are any data."""
    _ask(
        Request(
            "design",
            file,
            out,
            all_settings(settings, n_sims, seed, scenarios),
            workers,
            scheduler,
            not no_plots,
            fresh,
        )
    )


def bias(
    file: FileOrReport,
    out: Out = None,
    n_sims: NSims = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    settings: Settings = None,
    scenarios: Scenarios = None,
    no_plots: NoPlots = False,
    fresh: Fresh = False,
) -> None:
    """How wrong is the estimate? The simulator may differ from the model, and truths may be fixed."""
    _ask(
        Request(
            "bias", file, out, all_settings(settings, n_sims, seed, scenarios), workers, scheduler, not no_plots, fresh
        )
    )


def ensemble(
    file: ExperimentPath,
    out: Out = None,
    n_sims: NSims = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    settings: Settings = None,
    scenarios: Scenarios = None,
    no_plots: NoPlots = False,
) -> None:
    """What worlds does the prior describe? It needs no model."""
    _ask(
        Request(
            "ensemble", file, out, all_settings(settings, n_sims, seed, scenarios), workers, scheduler, not no_plots
        )
    )


def _ask(request: Request) -> None:
    with request.executors() as (executor, painter):
        from sbccli.cli.answering import answer

        code = answer(request, executor, painter)
    request.finish(code)
