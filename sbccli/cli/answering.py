"""The steps of `sbc design`, `sbc bias` and `sbc ensemble`."""

from collections.abc import Callable
from dataclasses import replace

from sbccli.analysis.assessment import assess
from sbccli.analysis.design_by_formula import design_by_formula
from sbccli.analysis.design_by_simulation import design_by_simulation, with_prior_sds
from sbccli.cli.check import checked_plan
from sbccli.cli.fitting import begin, fit_what_is_missing
from sbccli.cli.options import Request
from sbccli.cli.publishing import publish_answer
from sbccli.engine.checks.ensemble import world_sources
from sbccli.engine.checks.workshop import Workshop
from sbccli.engine.executor import Executor
from sbccli.engine.folder import check_usable, open_folder
from sbccli.engine.inputs import is_run_from_copy, snapshot
from sbccli.engine.record import RunRecord
from sbccli.engine.store import Store
from sbccli.engine.worlds import draw_worlds
from sbccli.errors import Exit, InputError
from sbccli.experiment.files import shown_path
from sbccli.experiment.imports import imported_files
from sbccli.experiment.load import load_experiment
from sbccli.experiment.spec import Experiment
from sbccli.report.answers import Answer
from sbccli.report.bias import bias_answer
from sbccli.report.design import design_answer
from sbccli.report.ensemble import ensemble_answer
from sbccli.report.shown import basis_of, make_way, shown_runs
from sbccli.report.terminal import say

FROM_FITS: dict[str, Callable[[Store, RunRecord], Answer]] = {
    "design": lambda store, record: design_answer(*design_by_simulation(store, record)),
    "bias": lambda store, record: bias_answer(assess(store, record)),
}


def answer(request: Request, executor: Executor, painter: Executor | None) -> Exit:
    check_usable(request.folder)
    experiment = load_experiment(request.experiment, request.settings, request.command)
    if not experiment.needs_fits:
        return _without_fits(request, experiment, executor, painter)
    plan = checked_plan(experiment)
    if request.fresh:
        with open_folder(request.folder) as store:
            if store.record() is not None:
                raise InputError(
                    f"--fresh would delete the fits of the run in {shown_path(request.folder)}\n"
                    "Fix: choose another --out, or start that run anew with `sbc run --fresh`"
                )
    with open_folder(request.folder, fresh=request.fresh) as store:
        record = with_prior_sds(plan, executor) if request.command == "design" else plan.record
        if request.experiment != request.file and (shown := shown_runs(store).get("run")):
            record = replace(record, experiment=shown.record.experiment)
        plan, number = begin(replace(plan, record=record), request.folder, store)
        record, is_interrupted = fit_what_is_missing(plan, number, request.folder, store, executor)
        if is_interrupted:
            say("Interrupted. The finished fits are kept; run again to resume.")
            return Exit.INTERRUPTED
        found = FROM_FITS[request.command](store, record)
        publish_answer(found, record.experiment, record.versions, request.folder, store, painter)
    return Exit.INCONCLUSIVE if found.obstacles else Exit.PASS


def _without_fits(request: Request, experiment: Experiment, executor: Executor, painter: Executor | None) -> Exit:
    with Workshop(experiment, say) as shop:
        if request.command == "design":
            found = design_answer(design_by_formula(experiment))
        else:
            sources, warnings = world_sources(shop)
            found = ensemble_answer(experiment, draw_worlds(sources, experiment.n_sims, executor), warnings)
    if any(file.path.suffix == ".py" for file in experiment.files):
        shop.keep(imported_files())
    with open_folder(request.folder) as store:
        inputs = None if is_run_from_copy(experiment, request.folder) else snapshot(experiment, shop.files)
        make_way(request.folder, store, request.command, None, basis_of(experiment, request.folder), inputs)
        publish_answer(found, experiment.file.path.name, shop.versions, request.folder, store, painter)
    return Exit.PASS
