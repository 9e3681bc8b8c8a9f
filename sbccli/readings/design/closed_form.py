"""`sbc design` with `linear`: the closed form."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sbccli.checks.expressions import require_defined
from sbccli.checks.overrides import check_no_shadowed_data, unread_scenario_data
from sbccli.errors import InputError, Location, listing, require_known
from sbccli.experiment.design_settings import LINEAR_NUMBERS
from sbccli.experiment.selection import require_matches
from sbccli.experiment.spec import DEFAULT, DesignSpec, Experiment, LinearSpec, Scenario
from sbccli.experiment.user_code import UserCodeError, WatchedData, call, data_for_python, load_function
from sbccli.expressions.expression import batch_of_one
from sbccli.readings.design.rows import MIN_CONTRACTION, NAN, Decision, Design, DesignSummary, Resolution, gap_of
from sbccli.stats import linear_design
from sbccli.values import Array, as_value, describe_shape, is_plain


def design_in_closed_form(experiment: Experiment) -> Design:
    design, reads = Design(), set[str]()
    for scenario in experiment.scenarios:
        if scenario.design.linear is None:
            raise scenario.design.where.error(f"only some scenarios have `linear`; {scenario.name} has not")
        _add(design, scenario, scenario.design.linear, _given(scenario, scenario.design.linear, reads))
    check_no_shadowed_data(experiment, reads)
    if unread := unread_scenario_data(experiment, reads):
        raise unread[0]
    cells = list(dict.fromkeys(found.quantity for found in design.resolutions))
    for scenario in experiment.scenarios:
        require_matches(scenario.design.gaps, cells, scenario.design.places["gap"])
    return design


def _given(scenario: Scenario, linear: LinearSpec, reads: set[str]) -> dict[str, Any]:
    """What the function returns, and over it what the file says."""
    given: dict[str, Any] = {"prior_mean": 0}
    if function := linear.python:
        try:
            returned = call(
                load_function(function, "data"), function.file, WatchedData.of(data_for_python(scenario.data), reads)
            )
        except UserCodeError as error:
            raise InputError(str(error)) from None
        if not isinstance(returned, Mapping) or returned.keys() - {*LINEAR_NUMBERS, "names"}:
            raise function.where.error(
                f"{function} must return a dict with some of {listing([*LINEAR_NUMBERS, 'names'])}"
            )
        given |= returned
    for key, expression in linear.numbers.items():
        require_defined(expression, scenario.data)
        reads.update(expression.names)
        given[key] = expression.evaluate(batch_of_one(scenario.data.values))[0]
    return given | ({"names": linear.names} if linear.names else {})


def _numbers(given: dict[str, Any], key: str, where: Location, size: int | None = None, of: str = "") -> Array:
    if key not in given:
        raise where.error(
            f"`{key}` is missing", "add it; a `prior_sd` of `.inf` is flat" if key == "prior_sd" else "add it"
        )
    try:
        value = as_value(list(given[key]) if isinstance(given[key], tuple) else given[key])
    except ValueError as error:
        raise where.error(f"`{key}` is not an array of numbers: {error}") from None
    if (
        not is_plain(value)
        or value.dtype.kind == "c"
        or not (np.isfinite(value) | ((value > 0) & (key == "prior_sd"))).all()
    ):
        raise where.error(f"`{key}` must hold finite real numbers")
    if key.endswith("_sd") and (value <= 0).any():
        raise where.error(f"`{key}` must be positive")
    if size is not None and value.shape not in ((), (size,)):
        raise where.error(
            f"`{key}` has {describe_shape(value.shape)}, but `matrix` has {size} {of}",
            "give one for each, or one for all",
        )
    return np.broadcast_to(value, value.shape if size is None else size).astype(float)


def _add(design: Design, scenario: Scenario, linear: LinearSpec, given: dict[str, Any]) -> None:
    spec, where = scenario.design, linear.where
    matrix = _numbers(given, "matrix", where)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or not matrix.size:
        raise where.error(
            f"`matrix` is {describe_shape(matrix.shape)}",
            "give it a row for each observation and a column for each coefficient",
        )
    rows, columns = matrix.shape
    named = given.get("names", [f"beta[{at + 1}]" for at in range(columns)])
    if isinstance(named, str) or not isinstance(named, Iterable):
        raise where.error(f"`names` is {named!r}", "give a list, with a name for each column")
    names = list(map(str, named))
    if not len(names) == len(set(names)) == columns:
        raise where.error(f"`matrix` has {columns} columns, but there are {len(set(names))} different `names`")
    prior_mean, prior_sd = (_numbers(given, key, where, columns, "columns") for key in ("prior_mean", "prior_sd"))
    try:
        covariance = linear_design.posterior_covariance(
            matrix, _numbers(given, "noise_sd", where, rows, "rows"), prior_sd
        )
    except linear_design.SingularDesignError as error:
        involved = listing((names[column] for column in error.columns), 20)
        problem = (
            f"the data cannot tell {involved} apart"
            if len(error.columns) > 1
            else f"the column of {involved} is all zeros"
        )
        raise where.error(
            f"the design{'' if scenario.name == DEFAULT else f' of {scenario.name}'} is singular: {problem}",
            "drop one of those columns, or give it a finite `prior_sd`",
        ) from None

    sd, is_proper = np.sqrt(np.diag(covariance)), np.isfinite(prior_sd)
    gaps, widths = np.array([gap_of(spec.gaps, name) for name in names]), linear_design.central_width(sd, spec.level)
    for at, name in enumerate(names):
        contraction = float(1 - (sd[at] / prior_sd[at]) ** 2)
        resolved = NAN if math.isnan(gaps[at]) else int(widths[at] < gaps[at])
        eig = math.log(prior_sd[at] / sd[at]) if is_proper[at] else NAN
        sizes = float(prior_sd[at]), float(sd[at]), float(widths[at]), contraction, resolved, eig, float(gaps[at])
        design.resolutions.append(
            Resolution(scenario.name, DEFAULT, name, *sizes, restates_prior=contraction < MIN_CONTRACTION)
        )
    asked = np.flatnonzero(~np.isnan(gaps) if spec.gaps else is_proper)
    is_finite = len(asked) and is_proper[asked].all()
    joint = linear_design.information_gain(prior_sd[asked], covariance[np.ix_(asked, asked)]) if is_finite else NAN
    count = int((widths < gaps).sum()) if spec.gaps else NAN
    design.levels[scenario.name] = spec.level
    design.variants.append(
        DesignSummary(scenario.name, count, linear_design.median_correlation(matrix[:, asked]), joint, DEFAULT)
    )
    if spec.decision or spec.experiment:
        design.decisions.append(_decision(scenario.name, spec, names, prior_mean, prior_sd, covariance))


def _decision(scenario: str, spec: DesignSpec, names: list[str], mean: Array, sd: Array, covariance: Array) -> Decision:
    def weights(contrast: Mapping[str, float], key: str) -> Array:
        for name in contrast:
            require_known(name, names, "coefficient", spec.places[key])
        return np.array([contrast.get(name, 0.0) for name in names])

    decision, later = Decision(scenario), covariance
    if spec.experiment:
        measured, se = spec.experiment
        later, decision.experiment_eig = linear_design.after_measuring(covariance, weights(measured, "experiment"), se)
    if spec.decision:
        gain = weights(spec.decision[0], "decision")
        if flat := [names[at] for at in np.flatnonzero(np.isinf(sd) & (gain != 0))]:
            raise spec.places["decision"].error(
                f"with a flat prior on {listing(flat)}, any data are worth infinitely much",
                "give it a finite `prior_sd`",
            )
        margin, before = float(gain @ mean) - spec.decision[1], float(((gain * np.where(gain != 0, sd, 0)) ** 2).sum())
        decision.evoi = linear_design.value_of_learning(margin, before - gain @ covariance @ gain)
        decision.evpi = linear_design.value_of_learning(margin, before)
        if spec.experiment:
            decision.experiment_evoi = linear_design.value_of_learning(margin, gain @ (covariance - later) @ gain)
    return decision
