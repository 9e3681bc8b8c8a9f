"""From the `fit` section to checked settings."""

from typing import Any

import numpy as np

from sbccli.errors import Location
from sbccli.experiment.data import Data, read_json
from sbccli.experiment.references import References
from sbccli.experiment.schema import FitSection
from sbccli.experiment.spec import FitSpec
from sbccli.stats.convergence import FEWEST_DRAWS
from sbccli.values import Values, is_plain

STAN_CHAINS, STAN_ITERATIONS = 4, 1000
ADAPTATION = ("adapt_delta", "adapt_init_phase", "adapt_metric_window", "adapt_step_size")
_IMPLY_EXACT = ("chains", "chain_ids", "iter_warmup", "iter_sampling", "adapt_engaged")
_SAMPLER_OPTIONS = {*_IMPLY_EXACT, *ADAPTATION, "max_treedepth", "metric", "inv_metric", "step_size"}


def fit_spec(section: FitSection, references: References) -> FitSpec:
    def at(key: str) -> Location:
        return references.document.at("fit", key)

    options = section.model_dump(include=_SAMPLER_OPTIONS, exclude_defaults=True)
    exact_keys = [key for key in _IMPLY_EXACT if key in options]
    effort = section.effort or ("exact" if exact_keys else "auto")
    if effort == "auto" and exact_keys:
        raise at(exact_keys[0]).error("`effort: auto` chooses this itself", "remove it, or write `effort: exact`")
    if effort == "exact":
        chains, length = options.get("chains", STAN_CHAINS), options.get("iter_sampling", STAN_ITERATIONS)
        if chains * length < section.draws or length < FEWEST_DRAWS:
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
    inits = _inits(section.inits, references, at("inits"))
    return FitSpec(section.method, effort, section.draws, section.timeout, inits, options)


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


def _inits(given: Any, references: References, where: Location) -> float | Values:
    if isinstance(given, str) and given.lower().endswith(".json"):
        given = read_json(references.file(given, "fit", "inits"))
    if isinstance(given, dict):
        return _numbers(given, where)
    if not isinstance(given, int | float) or not 0 <= given < np.inf:
        raise where.error(f"this must be a radius of zero or more, or a .json file, not `{given}`")
    return float(given)
