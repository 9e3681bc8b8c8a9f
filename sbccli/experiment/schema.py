"""The keys of the experiment file."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from sbccli.errors import InputError, listing, suggest
from sbccli.experiment.document import QUOTING_FIX, Document

MOST_SIMULATIONS = 1_000_000


def _as_expression(value: Any) -> Any:
    """YAML has already read numbers and lists; write them out again."""
    if isinstance(value, list):
        return f"[{', '.join(str(_as_expression(item)) for item in value)}]"
    return str(value * 1) if isinstance(value, int | float) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_integer(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


Integer = Annotated[int, BeforeValidator(_as_integer)]
ExpressionText = Annotated[str, BeforeValidator(_as_expression)]
Names = Annotated[list[str], BeforeValidator(_as_list)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class SimulatorSection(Section):
    covariates: dict[str, ExpressionText] = Field(
        default={}, description="Entries drawn anew for each simulation, first"
    )
    prior: dict[str, ExpressionText] = Field(default={}, description="Entries that give the truth")
    likelihood: dict[str, ExpressionText] = Field(default={}, description="Entries that give the data")
    python: str | None = Field(
        default=None, description="A file with prior(rng, data) and likelihood(rng, params, data)"
    )
    stan: str | None = Field(
        default=None, description="A program whose generated quantities are the truths and the data"
    )


class FitSection(Section):
    method: Literal["nuts"] = "nuts"
    draws: Integer = Field(default=100, ge=2, le=100_000, description="How many draws each truth is ranked against")
    timeout: float = Field(default=3600, gt=0, description="Seconds for one fit")
    inits: Any = Field(default=2, description="A radius, or a JSON file of initial values")
    effort: Literal["auto", "exact"] | None = None
    chains: Integer | None = Field(default=None, ge=1, le=1000)
    chain_ids: Any = None
    iter_warmup: Integer | None = Field(default=None, ge=0, le=10**9)
    iter_sampling: Integer | None = Field(default=None, ge=1, le=10**9)
    max_treedepth: Integer | None = Field(default=None, ge=1, le=30)
    metric: Literal["diag_e", "dense_e", "unit_e", "diag", "dense", "unit"] | None = None
    inv_metric: Any = None
    step_size: float | None = Field(default=None, gt=0)
    adapt_engaged: bool = True
    adapt_delta: float | None = Field(default=None, gt=0, lt=1)
    adapt_init_phase: Integer | None = Field(default=None, ge=0, le=10**9)
    adapt_metric_window: Integer | None = Field(default=None, ge=0, le=10**9)
    adapt_step_size: Integer | None = Field(default=None, ge=0, le=10**9)
    # Options of cmdstanpy that leave the draws as they are, so that a shipped call can be pasted in.
    parallel_chains: Integer | None = None
    threads_per_chain: Integer | None = None
    refresh: Integer | None = None
    force_one_process_per_chain: bool | None = None
    show_progress: bool | None = None
    show_console: bool | None = None
    save_warmup: bool | None = None
    save_diagnostics: bool | None = None
    save_profile: bool | None = None


class ExperimentFile(Section):
    mode: Literal["prior"] = "prior"
    model: str = Field(description="The Stan program to check; paths are relative to this file")
    include_paths: Names | None = Field(default=None, description="Folders for #include; by default the program's own")
    data: Any = Field(
        default=None, description="A mapping, a .json or .csv path, or a list of these; later entries win"
    )
    simulator: SimulatorSection
    n_sims: Integer = Field(default=200, ge=1, le=MOST_SIMULATIONS)
    seed: Integer = Field(default=0, ge=0, lt=2**63)
    alpha: float = Field(default=0.05, ge=1e-6, le=0.5, description="The false-alarm rate of the whole run")
    level: float = Field(default=0.95, ge=0.5, le=0.999999, description="The level of the drawn bands")
    bins: Integer | None = Field(default=None, ge=2, le=1024, description="Histogram bins")
    quantities: Names | None = Field(default=None, description="Names or globs to score")
    exclude: Names = Field(default=[], description="Names or globs to leave out")
    derived: dict[str, ExpressionText] = Field(default={}, description="Expressions that are scored like parameters")
    log_lik: str = Field(default="log_lik", description="The model's log-likelihood variable")
    accept: ExpressionText | None = Field(default=None, description="A condition that a simulated dataset must meet")
    flat_prior: Names = Field(default=[], description="Unbounded parameters with a flat prior and a fixed truth")
    fit: FitSection = Field(default_factory=FitSection)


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
    "iter": "iter_sampling",
    "max_depth": "max_treedepth",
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


def _without_empty_keys(content: Any, section: type[Section] | None) -> Any:
    """A key with nothing after it, as when its entries are commented out, takes its default."""
    if section is None or not isinstance(content, dict):
        return content
    return {
        key: _without_empty_keys(value, _section_at(section, key))
        for key, value in content.items()
        if value is not None or key not in section.model_fields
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
        return where.error("there is no such key", _fix_for_unknown(key, section))
    shown = f"`{str(found)[:60]}`"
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
        fix = suggest(str(found), error["ctx"]["expected"].split("'")[1::2])
    return where.error(f"{error['msg'].replace('Input should', 'this must')}, not {shown}", fix)


def _fix_for_unknown(key: str, section: type[Section]) -> str:
    if section is FitSection and key in _SET_BY_SBC:
        return f"remove it: {_SET_BY_SBC[key]}"
    homes: dict[str, type[Section]] = {
        "at the top level": ExperimentFile,
        "under `fit`": FitSection,
        "under `simulator`": SimulatorSection,
    }
    for home, other in homes.items():
        if other is not section and key in other.model_fields:
            return f"it belongs {home}"
    keys = list(section.model_fields)
    return suggest(_OTHER_SPELLINGS.get(key, key), keys, f"the keys here are {listing(keys, most=30)}")
