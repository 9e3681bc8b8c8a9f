"""The keys of the experiment file."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_SIMULATIONS = 1_000_000
NO_COUNT = ""
FROM_MODEL = "from_model"


def _as_expression(value: Any) -> Any:
    """YAML has already read numbers and lists; write them out again."""
    if isinstance(value, list):
        return f"[{', '.join(str(_as_expression(item)) for item in value)}]"
    if isinstance(value, bool):
        return str(int(value))
    return str(value) if isinstance(value, int | float) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_integer(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_stack(value: Any) -> Any:
    return {NO_COUNT: value} if isinstance(value, list | str) else value


def _as_gaps(value: Any) -> Any:
    return {"*": value} if isinstance(value, int | float) else value


def _as_simulator(value: Any) -> Any:
    return {FROM_MODEL: True} if value == FROM_MODEL else value


def _in_lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _as_name(value: Any) -> Any:
    """A key such as `100` is text, so the same word must be when it names that key."""
    return str(value) if isinstance(value, int | float) else value


Integer = Annotated[int, BeforeValidator(_as_integer)]
Count = Annotated[Integer, Field(ge=1, le=10**9)]
Positive = Annotated[float, Field(gt=0)]
ArmName = Annotated[str, BeforeValidator(_as_name)]
ExpressionText = Annotated[str, BeforeValidator(_as_expression, json_schema_input_type=str | float | bool | list[Any])]
Names = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class SimulatorSection(Section):
    from_model: bool = Field(
        default=False, description="Derive it from the model. `simulator: from_model` says the same"
    )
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
    files: str | None = Field(default=None, description="Files with one dataset and its truths each, as in sims/*.json")
    replicate: dict[str, str] = Field(
        default={}, description="In posterior mode: for each outcome, the generated quantity that replicates it"
    )


class PoolSection(Section):
    stack: Annotated[dict[str, Names], BeforeValidator(_as_stack, json_schema_input_type=dict[str, Names] | Names)] = (
        Field(
            default={}, description="For each count, the data that have a row for each; or a list, if there is no count"
        )
    )
    model: str | None = Field(default=None, description="The Stan program for the refit, if it is another")
    renamed: dict[str, str] = Field(default={}, alias="as", description="New names for the replicate's variables")
    python: str | None = Field(default=None, description="file.py:function, called as function(observed, replicate)")
    fresh: Names = Field(default=[], description="Group effects that the replicate draws anew")
    groups: dict[str, str] = Field(default={}, description="For each variable of group labels, the count of groups")


class FitBasics(Section):
    method: Literal["nuts", "meanfield", "fullrank", "pathfinder", "laplace"] = "nuts"
    python: str | None = Field(default=None, description="file.py:function, called as function(rng, data) to fit")
    files: str | None = Field(default=None, description="Draws that were made elsewhere, as in fits/{sim}/*.csv")
    engine: Annotated[Literal["stanli", "cmdstan"], BeforeValidator(_in_lower_case)] = Field(
        default="stanli", description="What runs Stan. CmdStan takes over where stanli cannot"
    )
    draws: Integer = Field(default=100, ge=2, le=100_000, description="How many draws each truth is ranked against")
    timeout: float = Field(default=3600, gt=0, description="Seconds for one fit")


class StanOptions(Section):
    inits: Any = Field(default=2, description="A radius, a JSON file of initial values, or `pathfinder`")


class InertOptions(Section):
    """Options of cmdstanpy that leave the draws as they are, so that a shipped call can be pasted in."""

    parallel_chains: Integer | None = None
    threads_per_chain: Integer | None = None
    num_threads: Integer | None = None
    refresh: Integer | None = None
    force_one_process_per_chain: bool | None = None
    show_progress: bool | None = None
    show_console: bool | None = None
    save_warmup: bool | None = None
    save_diagnostics: bool | None = None
    save_profile: bool | None = None


class NutsOptions(Section):
    effort: Literal["auto", "exact", "code"] | None = Field(
        default=None, description="`exact` is the fit that you ship, and `code` tests only the model's code"
    )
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


class AdviOptions(Section):
    iter: Count | None = None
    grad_samples: Count | None = None
    elbo_samples: Count | None = None
    eta: Positive | None = None
    adapt_engaged: bool = True
    adapt_iter: Count | None = None
    tol_rel_obj: Positive | None = None
    eval_elbo: Count | None = None
    require_converged: bool = False


class LbfgsOptions(Section):
    init_alpha: Positive | None = None
    tol_obj: Positive | None = None
    tol_rel_obj: Positive | None = None
    tol_grad: Positive | None = None
    tol_rel_grad: Positive | None = None
    tol_param: Positive | None = None
    history_size: Count | None = None


class PathfinderOptions(LbfgsOptions):
    num_paths: Integer | None = Field(default=None, ge=1, le=1000)
    max_lbfgs_iters: Count | None = None
    num_single_draws: Integer | None = Field(default=None, ge=1, le=10**6)
    num_elbo_draws: Count | None = None
    psis_resample: bool = True
    calculate_lp: bool = True


class OptimiserSection(LbfgsOptions):
    algorithm: Annotated[Literal["lbfgs", "bfgs", "newton"], BeforeValidator(_in_lower_case)] = "lbfgs"
    iter: Count | None = None
    require_converged: bool = False


class LaplaceOptions(Section):
    jacobian: bool = True
    opt_args: OptimiserSection | None = Field(default=None, description="The options of the search for the mode")


class FitSection(LaplaceOptions, PathfinderOptions, AdviOptions, NutsOptions, InertOptions, StanOptions, FitBasics):
    pass


METHOD_OPTIONS: dict[str, type[Section]] = {
    "nuts": NutsOptions,
    "meanfield": AdviOptions,
    "fullrank": AdviOptions,
    "pathfinder": PathfinderOptions,
    "laplace": LaplaceOptions,
}


class LinearSection(Section):
    matrix: ExpressionText | None = Field(
        default=None, description="A row for each observation, a column for each coefficient"
    )
    noise_sd: ExpressionText | None = Field(default=None, description="One for all rows, or one for each")
    names: Names = Field(default=[], description="Of the coefficients")
    prior_mean: ExpressionText | None = None
    prior_sd: ExpressionText | None = Field(default=None, description=".inf is flat")
    python: str | None = Field(default=None, description="file.py:function, whose function(data) returns any of these")


class DecisionSection(Section):
    contrast: dict[str, float] = Field(min_length=1, description="Acting gains this weighted sum, less the threshold")
    threshold: float = 0


class MeasurementSection(Section):
    contrast: dict[str, float] = Field(min_length=1, description="The weighted sum that is measured")
    se: float = Field(gt=1e-100, lt=1e100)


class DesignSection(Section):
    level: float = Field(default=0.8, gt=0, le=0.999999, description="Of the central intervals")
    gap: Annotated[
        dict[str, Positive], BeforeValidator(_as_gaps, json_schema_input_type=dict[str, Positive] | Positive)
    ] = Field(
        default={},
        description="A quantity is resolved when its interval is narrower than this; by name or glob, or one for all",
    )
    linear: LinearSection | None = Field(
        default=None, description="A linear model with known noise, for the closed form"
    )
    decision: DecisionSection | None = None
    experiment: MeasurementSection | None = Field(default=None, description="One further measurement")


class ExperimentFile(Section):
    mode: Literal["prior", "posterior"] = Field(default="prior", description="Where the truths come from")
    model: str | None = Field(default=None, description="The Stan program to check; paths are relative to this file")
    include_paths: Names | None = Field(default=None, description="Folders for #include; by default the program's own")
    data: Any = Field(
        default=None,
        description="A mapping, a path (.json, .csv, .tsv, .txt, .R), or a list of these; later entries win",
    )
    simulator: Annotated[
        SimulatorSection | None,
        BeforeValidator(_as_simulator, json_schema_input_type=SimulatorSection | Literal["from_model"] | None),
    ] = None
    n_sims: Integer = Field(default=200, ge=1, le=MAX_SIMULATIONS)
    seed: Integer = Field(default=0, ge=0, lt=2**63)
    alpha: float = Field(default=0.05, ge=1e-6, le=0.5, description="The false-alarm rate of the whole run")
    level: float = Field(default=0.95, ge=0.5, le=0.999999, description="The level of the drawn bands")
    bins: Integer | None = Field(default=None, ge=2, le=1024, description="Histogram bins")
    quantities: Names | None = Field(default=None, description="Names or globs to score")
    exclude: Names = Field(default=[], description="Names or globs to leave out")
    derived: dict[str, ExpressionText] = Field(default={}, description="Expressions that are scored like parameters")
    log_lik: str = Field(default="log_lik", description="The model's log-likelihood variable")
    accept: ExpressionText | None = Field(default=None, description="A condition that a simulated dataset must meet")
    split_by: dict[str, ExpressionText] = Field(
        default={},
        description="Summaries of the data; the simulations below and above the median of each are also tested apart",
    )
    flat_prior: Names = Field(default=[], description="Unbounded parameters with a flat prior and a fixed truth")
    allow_mismatch: bool = Field(
        default=False, description="The model is meant to differ from the simulator, so only the ranks decide"
    )
    unused_data: Names = Field(
        default=[], description="Simulated data of which the fit is meant to skip some or all, such as padding"
    )
    fit: FitSection = Field(default_factory=FitSection)
    arms: dict[str, dict[str, Any] | None] = Field(
        default={}, description="Ways to fit the same datasets: overrides of `model`, `data` and the keys of `fit`"
    )
    baseline: ArmName | None = Field(default=None, description="The arm that the others are compared with")
    pool: PoolSection | None = Field(default=None, description="How a replicate joins the observed data")
    truth_from: ArmName | None = Field(default=None, description="The arm whose posterior supplies every arm's truths")
    truth: Literal["posterior_mean"] | None = Field(
        default=None, description="For `sbc bias`: fix the truth at a fit to `data`"
    )
    design: DesignSection = Field(default_factory=DesignSection)
    grid: dict[str, Any] = Field(
        default={}, description="Axes to cross: a list of values of a data variable, or labelled overrides"
    )
    scenarios: Names | None = Field(default=None, description="Names or globs of the grid's scenarios to run")
