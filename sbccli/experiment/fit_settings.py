"""From the `fit` section to checked settings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sbccli.errors import Location, listing, suggest_key
from sbccli.experiment import schema
from sbccli.experiment.data import Data, read_json
from sbccli.experiment.file_patterns import SIM
from sbccli.experiment.references import References
from sbccli.experiment.schema import FitSection
from sbccli.experiment.spec import CODE, FILES, FROM_PATHFINDER, POSTERIOR, PYTHON, FitSpec, Inits
from sbccli.stats.convergence import MIN_DRAWS
from sbccli.values import Values, is_plain

STAN_CHAINS, STAN_ITERATIONS = 4, 1000
ADAPTATION = ("adapt_delta", "adapt_init_phase", "adapt_metric_window", "adapt_step_size")
_IMPLY_EXACT = ("chains", "chain_ids", "iter_warmup", "iter_sampling", "adapt_engaged")
PATHFINDER_PATHS, PATHFINDER_DRAWS = 4, 1000
CODE_TEST_STEPS = 15

At = Callable[..., Location]


def fit_spec(section: FitSection, references: References, mode: str) -> FitSpec:
    if section.effort != CODE or section.python:
        return replace(_fit_spec(section, references, mode), engine=section.engine)
    # The other options stay valid, so that `--set fit.effort=code` works on any experiment.
    others = {key: getattr(section, key) for key in section.model_fields_set - {"effort"}}
    usual = fit_spec(FitSection.model_construct(**others), references, mode)
    if usual.method != "nuts":
        usual = FitSpec("nuts", "exact", usual.draws, usual.timeout, engine=usual.engine)
    return code_test_for(usual, others.get("draws", CODE_TEST_STEPS))


def code_test_for(usual: FitSpec, steps: int) -> FitSpec:
    return FitSpec("nuts", CODE, steps, usual.timeout, engine=usual.engine, base=usual)


def _fit_spec(section: FitSection, references: References, mode: str) -> FitSpec:
    at = partial(references.document.at, "fit")
    if section.python:
        if foreign := section.model_fields_set - {"python", "engine", "draws", "timeout"}:
            raise at(min(foreign)).error(
                "a Python fitter has no such option", "remove it, or pass it to the fitter in `data`"
            )
        function = references.function(section.python, "fit", "python")
        return FitSpec(PYTHON, "", section.draws, section.timeout, python=function)
    if section.files:
        return _from_files(section, references, at, mode)
    own = schema.METHOD_OPTIONS[section.method].model_fields.keys()
    shared = schema.FitBasics.model_fields | schema.StanOptions.model_fields | schema.InertOptions.model_fields
    if foreign := section.model_fields_set - own - shared.keys():
        key = min(foreign)
        raise at(key).error(f"`method: {section.method}` has no such option", _fix_for_foreign(key, section.method))
    options = section.model_dump(include=own - {"effort"}, exclude_defaults=True)
    inits = _inits(section.inits, references, at("inits"))
    if section.method == "nuts":
        effort = _settle_nuts(section, options, references, at, _usual_effort(mode))
        return FitSpec("nuts", effort, section.draws, section.timeout, inits, options)
    if section.method == "pathfinder":
        _check_pathfinder(section, at)
    if "adapt_iter" in options and not section.adapt_engaged:
        raise at("adapt_iter").error("this has no meaning with `adapt_engaged: false`", "remove one of the two")
    if section.opt_args:
        _check_optimiser(section.opt_args, at)
    return FitSpec(section.method, "", section.draws, section.timeout, inits, options)


def _usual_effort(mode: str) -> str:
    return "exact" if mode == POSTERIOR else "auto"


def _from_files(section: FitSection, references: References, at: At, mode: str) -> FitSpec:
    assert section.files
    if foreign := section.model_fields_set - {"files", "engine", "draws", "timeout"}:
        raise at(min(foreign)).error(
            "this cannot apply to fits that are read from `files`",
            "remove it; an arm that sbc is to fit needs its own `method`",
        )
    pattern = references.pattern(section.files, "fit", "files")
    if not pattern.is_numbered:
        raise pattern.where.error(
            f"`{pattern}` does not say which fit belongs to which dataset",
            f'write `{SIM}` for the number of the simulation, as in "fits/{SIM}/*.csv" or "fits/fit_{SIM}.csv"',
        )
    # As without `files`, so that adding the key changes no dataset.
    effort = _usual_effort(mode)
    longer = (
        {"iter_sampling": section.draws} if effort == "exact" and section.draws > STAN_CHAINS * STAN_ITERATIONS else {}
    )
    base = FitSpec("nuts", effort, section.draws, section.timeout, options=longer, engine=section.engine)
    return FitSpec(FILES, "", section.draws, section.timeout, base=base, files=pattern)


def _fix_for_foreign(key: str, method: str) -> str:
    if method == "laplace" and key in schema.OptimiserSection.model_fields:
        return "put it under `opt_args`"
    if key == "iter":
        return f"did you mean `{'iter_sampling' if method == 'nuts' else 'max_lbfgs_iters'}`?"
    owners = [name for name, options in schema.METHOD_OPTIONS.items() if key in options.model_fields]
    return f"remove it, or choose a method that has it: {listing(owners)}"


def _check_pathfinder(section: FitSection, at: At) -> None:
    if section.inits == FROM_PATHFINDER:
        raise at("inits").error("Pathfinder cannot start from itself", "remove it")
    paths, each = section.num_paths or PATHFINDER_PATHS, section.num_single_draws
    if each and paths * each < section.draws:
        raise at("num_single_draws").error(
            f"{paths} path(s) of {each} cannot supply {section.draws} `draws`", "raise it, or lower `draws`"
        )


def _check_optimiser(section: schema.OptimiserSection, at: At) -> None:
    foreign = {"lbfgs": [], "bfgs": ["history_size"], "newton": list(schema.LbfgsOptions.model_fields)}[
        section.algorithm
    ]
    if given := section.model_fields_set & set(foreign):
        raise at("opt_args", min(given)).error(f"`algorithm: {section.algorithm}` has no such option", "remove it")


def _settle_nuts(section: FitSection, options: dict[str, Any], references: References, at: At, usual: str) -> str:
    """Brings `options` into one spelling, and returns the effort."""
    exact_keys = [key for key in _IMPLY_EXACT if key in options]
    effort = section.effort or ("exact" if exact_keys else usual)
    if effort == "auto" and exact_keys:
        raise at(exact_keys[0]).error("`effort: auto` chooses this itself", "remove it, or write `effort: exact`")
    if effort == "exact":
        chains, length = options.get("chains", STAN_CHAINS), options.get("iter_sampling", STAN_ITERATIONS)
        if chains * length < section.draws or length < MIN_DRAWS:
            raise at("iter_sampling").error(
                f"{chains} chain(s) of {length} cannot supply {section.draws} `draws` and their diagnostics",
                "sample longer, about ten times `draws`",
            )
        if "chain_ids" in options:
            options["chain_ids"] = _chain_ids(options["chain_ids"], chains, at("chain_ids"))
    if section.adapt_engaged and section.iter_warmup == 0:
        raise at("iter_warmup").error("adaptation needs warm-up iterations", "add `adapt_engaged: false`")
    for key in ADAPTATION:
        if key in options and not section.adapt_engaged:
            raise at(key).error("this has no meaning with `adapt_engaged: false`", "remove one of the two")
    if section.metric:
        options["metric"] = section.metric.removesuffix("_e") + "_e"
    if section.inv_metric is not None:
        options["inv_metric"] = _inv_metric(section.inv_metric, references, at("inv_metric"))
        options.setdefault("metric", "dense_e" if options["inv_metric"].ndim == 2 else "diag_e")
    return effort


def _chain_ids(given: Any, chains: int, where: Location) -> list[int]:
    ids = list(range(given, given + chains)) if isinstance(given, int) else given
    is_list = isinstance(ids, list) and all(isinstance(id_, int) and 0 < id_ < 2**31 for id_ in ids)
    if not (is_list and len(ids) == len(set(ids)) == chains):
        raise where.error(f"this must be a first id, or {chains} different positive ids")
    return ids


def _numbers(given: dict[str, Any], where: Location) -> Values:
    data = Data()
    for name, raw in given.items():
        data.set(name, raw, where)
    data.require_numbers(given)
    return data.values


def _inv_metric(given: Any, references: References, where: Location) -> Any:
    if isinstance(given, str):
        given = read_json(references.file(given, "fit", "inv_metric"))
    matrix = _numbers(given if isinstance(given, dict) else {"inv_metric": given}, where).get("inv_metric", ())
    if not is_plain(matrix) or matrix.ndim not in (1, 2):
        raise where.error("this must be a vector, a matrix, or a JSON file that holds `inv_metric`")
    return matrix


def _inits(given: Any, references: References, where: Location) -> Inits:
    if given == FROM_PATHFINDER:
        return FROM_PATHFINDER
    if isinstance(given, str) and given.lower().endswith(".json"):
        given = read_json(references.file(given, "fit", "inits"))
    if isinstance(given, dict):
        return _numbers(given, where)
    if not isinstance(given, int | float) or not 0 <= given < np.inf:
        raise where.error(
            f"this must be a radius of zero or more, a .json file or `pathfinder`, not `{given}`",
            suggest_key(str(given), [FROM_PATHFINDER]),
        )
    return float(given)
