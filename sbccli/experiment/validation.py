"""Holding a document to the schema, and saying in the user's terms where it departs."""

from typing import Any, get_args

from pydantic import ValidationError

from sbccli.errors import InputError, listing, most_alike, suggest_key
from sbccli.experiment import schema
from sbccli.experiment.document import QUOTING_FIX, Document
from sbccli.experiment.schema import ExperimentFile, FitSection, Section

_SET_BY_SBC = {
    "seed": "each fit gets its own seed from the experiment's `seed`",
    "thin": "fits are thinned to `draws` by their effective sample size",
    "sig_figs": "draws are always read at full precision",
    "output_dir": "use `--out`",
    "fixed_param": "a fit must sample",
}
_OTHER_SPELLINGS = {
    "num_samples": "iter_sampling",
    "num_warmup": "iter_warmup",
    "warmup": "iter_warmup",
    "max_depth": "max_treedepth",
    "output_samples": "draws",
    "num_psis_draws": "draws",
    "num_draws": "num_single_draws",
    "algorithm": "method",
}
_OTHER_METHOD_NAMES = {
    "advi": "meanfield",
    "variational": "meanfield",
    "vb": "meanfield",
    "sample": "nuts",
    "hmc": "nuts",
}


def validate(document: Document) -> ExperimentFile:
    try:
        return ExperimentFile.model_validate(_without_empty_keys(document.content, ExperimentFile))
    except ValidationError as invalid:
        # A misspelt key also shows up as a missing one, so name it first.
        errors = sorted(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError("\n".join(str(_explain(error, document)) for error in errors[:5])) from None


def _section_at(section: type[Section], key: str | int) -> type[Section] | None:
    annotation = section.model_fields[key].annotation if key in section.model_fields and isinstance(key, str) else None
    options = (annotation, *get_args(annotation))
    return next((option for option in options if isinstance(option, type) and issubclass(option, Section)), None)


def _keys_of(section: type[Section]) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]


def _without_empty_keys(content: Any, section: type[Section] | None) -> Any:
    """A key with nothing after it, as when its entries are commented out, takes its default."""
    if section is None or not isinstance(content, dict):
        return content
    return {
        key: _without_empty_keys(value, _section_at(section, key))
        for key, value in content.items()
        if value is not None or key not in _keys_of(section)
    }


def _explain(error: Any, document: Document) -> InputError:
    *parents, key = error["loc"]
    where, found = document.at(*parents, key), error["input"]
    section: type[Section] = ExperimentFile
    for parent in parents:
        section = _section_at(section, parent) or section
    if error["type"] == "missing":
        return where.error("this key is missing", f"add `{key}:`")
    if error["type"] == "extra_forbidden":
        in_arm = where.key.startswith("arms.")
        if in_arm and key in ExperimentFile.model_fields:
            return where.error("an arm cannot change this", "arms fit the same datasets; vary those with `grid`")
        return where.error("there is no such key", _fix_for_unknown(key, section, in_arm=in_arm))
    shown = f"`{str(found)[:60]}`"
    if key == "simulator" and isinstance(found, str) and most_alike(found, [schema.FROM_MODEL]):
        return where.error(f"there is no simulator {shown}", f"did you mean `{schema.FROM_MODEL}`?")
    if error["type"] in ("model_type", "dict_type"):
        return where.error(
            f"expected `key: value` lines but found {shown}", "indent them, with a space after each colon"
        )
    fix = QUOTING_FIX if isinstance(found, list | dict) else ""
    if found is None:
        return where.error("this has no value", "give it one, or remove the line")
    if error["type"] in ("int_type", "float_type") and isinstance(found, str):
        fix = "write a plain number, without quotes or commas"
    if error["type"] == "literal_error":
        meant = _OTHER_METHOD_NAMES.get(str(found).lower(), str(found))
        fix = suggest_key(meant, error["ctx"]["expected"].split("'")[1::2])
    return where.error(f"{error['msg'].replace('Input should', 'this must')}, not {shown}", fix)


def _fix_for_unknown(key: str, section: type[Section], *, in_arm: bool) -> str:
    if section is FitSection and key in _SET_BY_SBC:
        return f"remove it: {_SET_BY_SBC[key]}"
    homes: dict[str, type[Section]] = {
        "at the top level": ExperimentFile,
        "under `fit`": FitSection,
        "under `simulator`": schema.SimulatorSection,
        "under `pool`": schema.PoolSection,
        "under `design`": schema.DesignSection,
        "under `design.linear`": schema.LinearSection,
    }
    for home, other in homes.items():
        if other is not section and key in _keys_of(other):
            return f"it belongs {home}"
    keys = [*_keys_of(section), *(["model", "data"] if in_arm else [])]
    return suggest_key(_OTHER_SPELLINGS.get(key, key), keys, f"the keys here are {listing(keys, most=30)}")
