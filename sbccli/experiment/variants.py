"""`grid` and `arms`: the experiment as each scenario, and each arm within it, sees it."""

import itertools
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from sbccli.errors import listing, suggest_key
from sbccli.experiment.document import Document, KeyPath
from sbccli.experiment.overrides import overridden, with_data
from sbccli.experiment.schema import ExperimentFile, FitSection
from sbccli.experiment.selection import chosen_scenarios
from sbccli.experiment.spec import DEFAULT, FILES, PYTHON
from sbccli.expressions.syntax import NAME

MAX_SCENARIOS, MAX_ARMS = 1000, 100
LONGEST_LABEL = 24
SCENARIO_KEYS = ("data", "model", "simulator", "fit", "pool", "design", "allow_mismatch", "unused_data")
ARM_KEYS = ("model", "data", "pool", "fit", "allow_mismatch", "unused_data")

Change = Callable[[Document], Document]


def scenario_documents(document: Document, keys: ExperimentFile) -> Iterator[tuple[str, Document]]:
    axes = [_axis(document, axis, written) for axis, written in keys.grid.items() if written is not None]
    if (count := math.prod(map(len, axes))) > MAX_SCENARIOS:
        raise document.at("grid").error(f"it has {count:,} scenarios, and the limit is {MAX_SCENARIOS:,}")
    crossed = {
        "/".join(labels) or DEFAULT: [axis[label] for axis, label in zip(axes, labels, strict=True)]
        for labels in itertools.product(*axes)
    }
    for name in chosen_scenarios(keys.scenarios or [], list(crossed), document.at("scenarios")):
        yield name, reduce(lambda variant, change: change(variant), crossed[name], document)


def _axis(document: Document, axis: str, written: Any) -> dict[str, Change]:
    where = document.at("grid", axis)
    if not isinstance(written, list | dict) or not written:
        raise where.error(
            "this is not an axis", f"write `{axis}: [value, value]`, or `label: overrides` lines under it"
        )
    if isinstance(written, dict):
        return {
            f"{axis}={label}": partial(_in_scenario, overrides=overrides, source=("grid", axis, label))
            for label, overrides in written.items()
        }
    if not re.fullmatch(NAME, axis) or axis in SCENARIO_KEYS:
        raise where.error(
            "a list can only hold the values of a data variable",
            "to vary anything else, label each choice: `model: {first: {model: a.stan}, second: {model: b.stan}}`",
        )
    if len(written) > MAX_SCENARIOS:
        raise where.error(f"it has {len(written):,} values, and the limit is {MAX_SCENARIOS:,}")
    labels = [value if isinstance(value, str) else json.dumps(value, separators=(",", ":")) for value in written]
    if len(set(labels)) < len(labels) or None in written:
        raise where.error("a value is empty, or is there twice")
    if max(map(len, labels)) > LONGEST_LABEL:
        labels = [f"#{at + 1}" for at in range(len(labels))]
    return {
        f"{axis}={label}": partial(with_data, data={axis: value}, source=("grid",))
        for label, value in zip(labels, written, strict=True)
    }


def _in_scenario(document: Document, overrides: Any, source: KeyPath) -> Document:
    if overrides is not None and not isinstance(overrides, dict):
        raise document.at(*source).error(
            "a label must hold the keys that it changes",
            f"write them as in `{source[-1]}: {{data: {{{source[-2]}: 10}}}}`",
        )
    for key, value in (overrides or {}).items():
        if key not in SCENARIO_KEYS:
            home = "fit" if key in FitSection.model_fields else "data"
            fix = "" if key in ExperimentFile.model_fields else f"did you mean `{home}: {{{key}: ...}}`?"
            raise document.at(*source, key).error(
                f"a scenario can change only {listing(SCENARIO_KEYS)}", suggest_key(key, SCENARIO_KEYS, fix)
            )
        document = _changed(document, key, value, (*source, key))
    return document


def arm_documents(document: Document, keys: ExperimentFile) -> Iterator[tuple[str, Document]]:
    if len(keys.arms) > MAX_ARMS:
        raise document.at("arms").error(f"there are {len(keys.arms):,} arms, and the limit is {MAX_ARMS}")
    for name, overrides in (keys.arms or {DEFAULT: None}).items():
        if not name.strip():
            raise document.at("arms").error("an arm has no name")
        variant, fit = document, dict(overrides or {})
        if "fit" in fit and fit.keys() - set(ARM_KEYS):
            raise document.at("arms", name).error("it has options both under `fit` and beside it", "keep them together")
        if not isinstance(fit.get("pool", {}), dict) or fit.get("pool", {}).keys() - {"model"}:
            raise document.at("arms", name, "pool").error("of `pool`, an arm can change only `model`")
        for key in ARM_KEYS:
            if key in fit:
                variant = _changed(variant, key, fit.pop(key), ("arms", name, key))
        yield name, _changed(variant, "fit", fit, ("arms", name)) if fit else variant


def _changed(document: Document, key: str, value: Any, source: KeyPath) -> Document:
    if key == "data":
        return with_data(document, value, source)
    old = document.content.get("fit") or {}
    if key == "fit" and isinstance(value, dict) and _method(value, _method(old, "nuts")) != _method(old, "nuts"):
        # One method's options mean nothing, or something else, to another.
        kept = {name: old[name] for name in ("draws", "timeout") if name in old}
        document = replace(document, content={**document.content, "fit": kept})
    return overridden(document, key, value, source)


def _method(fit: Any, otherwise: str) -> str:
    if not isinstance(fit, dict):
        return otherwise
    return next((kind for kind in (PYTHON, FILES) if fit.get(kind)), fit.get("method") or otherwise)
