"""All that a report needs to know about a run besides its simulations. It is kept in the store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from sbccli.errors import Location, require_known
from sbccli.experiment.spec import CODE, PYTHON, STANLI
from sbccli.store.inputs import EXPERIMENT
from sbccli.values import Values, variable_of

Basis = dict[str, dict[str, str]]
"""What an answer rests on: for each kind of thing, such as `data`, the digest of each one."""

OPTIMISED = (
    "these fits were built with `stanc --O1`, which changes what some valid programs mean, so their results may be "
    "wrong. Run the experiment again, which refits them without it"
)
_METHOD_NAMES = {
    "nuts": "NUTS",
    "meanfield": "mean-field ADVI",
    "fullrank": "full-rank ADVI",
    "pathfinder": "Pathfinder",
    "laplace": "Laplace",
    "python": "Python",
    "files": "tables of draws",
}


@dataclass(frozen=True)
class ArmRecord:
    name: str
    fingerprint: str
    model: str
    method: str
    effort: str
    draws: int
    simulated_data: list[str]
    fixed_data: list[str]
    warnings: list[str]
    quantities: list[str]
    """The cells scored in the first simulation; where sizes are random, later ones may have others."""
    log_lik_source: str
    """`simulator`, `model`, `target`, `statements` or `none`."""
    log_lik_note: str
    density_check: str
    """`agrees`, `close`, `differs` or `skipped`."""
    density_note: str
    premises: dict[str, str]
    part: str = ""
    """Its key among the posteriors of a fitter that returns several. Those arms share a fingerprint."""
    kinds: dict[str, str] = field(default_factory=dict)
    """Of the variables that come as predictives."""
    derived_left_out: list[str] = field(default_factory=list)
    """The entries that read something of which this arm has no draws."""
    without_truth: list[str] = field(default_factory=list)
    datasets: str = ""
    """The fingerprint of its datasets, which in posterior mode depend on the arm that supplies the truths."""
    truth_from: str = ""
    block_size: int = 0
    supports: dict[str, list[float] | str] | None = None
    """For a Stan model: each variable's bounds, or why its elements cannot be moved one by one."""

    mismatch_fails: bool = False
    """The densities differ, and the experiment does not say that this is meant."""
    outputs: list[str] = field(default_factory=list)
    """Of a Stan model as it is fitted to real data: its variables, in the order in which Stan writes them."""
    own_model: str = ""
    """The file of that model, where `model` is another for the pooled data."""
    optimisation: str = ""
    """`O1` in a stored run whose model was built with stanc's optimiser."""
    likelihoods_agree: bool = False
    premise_notes: dict[str, str] = field(default_factory=dict)
    """What each premise's state means. One that does not apply to this model has an empty note."""
    inputs: list[str] = field(default_factory=list)
    written_as: str = ""
    """The experiment's name for the arm, whose fitter may return this one among several."""
    engine: str = ""
    """That of its fits, if Stan makes them. An earlier release, which had only CmdStan, left it empty."""
    observed_lines: list[str] = field(default_factory=list)
    left_out_lines: list[str] = field(default_factory=list)
    """For a simulator from the model: what it observes again, and what reads an outcome and is not observed again."""
    allows_mismatch: bool = False
    no_code_test: str = ""
    """Why the code test cannot be applied to this Stan model, if it cannot."""
    code_test_sims: int = 0
    code_test_steps: int = 0
    """The size of the code test that was run to find the cause of its verdict."""
    files: str = ""
    """The pattern of its fits, if they are read from files. The method is then the one that CmdStan notes in them."""
    missing_files: dict[str, str] = field(default_factory=dict)
    """For the first simulations that had no such file, where it was looked for."""
    dataset_files: str = ""
    roundings: list[tuple[int, bool]] = field(default_factory=list)
    """Of the truths and draws that come from files."""
    shares_seed: bool = False
    """Its fits from files seem to have used the same random numbers."""

    @property
    def is_stan(self) -> bool:
        """Whether sbc itself has run Stan for these fits."""
        return self.method != PYTHON and not self.files

    @property
    def is_code_test(self) -> bool:
        return self.effort == CODE

    @property
    def received(self) -> list[str]:
        """The names of the fit's data. A run of an earlier release lacks `inputs`."""
        return self.inputs or [*self.fixed_data, *self.simulated_data]

    def posterior_in(self, stored: Values) -> Values:
        return stored["parts"][self.part] if self.part else stored

    def kind_of(self, cell: str) -> str:
        return self.kinds.get(variable_of(cell), "draws")

    @property
    def algorithm(self) -> str:
        return _METHOD_NAMES[self.method]

    @property
    def description(self) -> str:
        if self.is_code_test:
            return f"{self.model}, the code test"
        if self.files:
            return ", ".join(filter(None, [self.own_model, f"{self.algorithm} in `{self.files}`"]))
        return f"{self.model}, {self.algorithm}" + (f", effort: {self.effort}" if self.effort else "")


@dataclass(frozen=True)
class ScenarioRecord:
    name: str
    fingerprint: str
    data: Values
    """The fixed data that `derived` and `split_by` read."""
    arms: list[ArmRecord]
    design: dict[str, Any] = field(default_factory=dict)
    """`level`, `gaps`, `decision`, and the `prior_sds` that are known."""

    def datasets_of(self, arm: ArmRecord) -> str:
        return arm.datasets or self.fingerprint


@dataclass(frozen=True)
class EngineRecord:
    program: str
    digest: str
    engine: str
    reason: str
    """Why it is not the engine that the experiment asks for."""


@dataclass(frozen=True)
class Confirmation:
    """How stanli compared with CmdStan."""

    result: str
    """`agrees`, `differs`, or `unavailable` if CmdStan could not be run."""
    note: str


@dataclass(frozen=True)
class EarlyStop:
    sim: int
    rejected: list[list[str]]
    """Scenario, arm and quantity."""


@dataclass(frozen=True)
class RunRecord:
    experiment: str
    mode: str
    n_sims: int
    seed: int
    alpha: float
    level: float
    bins: int | None
    quantities: list[str] | None
    exclude: list[str]
    derived: dict[str, str]
    accept: str | None
    scenarios: list[ScenarioRecord]
    warnings: list[str]
    versions: dict[str, str]
    input_hashes: dict[str, str] = field(default_factory=dict)
    fail_fast: bool = False
    early_stop: EarlyStop | None = None
    baseline: str | None = None
    command: str = "run"
    """The name of the reading that it was made for."""
    split_by: dict[str, str] = field(default_factory=dict)
    source: str = ""
    """The experiment file, as seen from the report directory."""
    basis: Basis = field(default_factory=dict)
    engines: list[EngineRecord] = field(default_factory=list)
    fallbacks: dict[str, str] = field(default_factory=dict)
    """By their digests, why some programs turned out to need CmdStan."""
    confirmation: Confirmation | None = None
    without_divergent: bool = False
    """Only a report sets this, to score again without the fits that diverged."""

    @property
    def identity(self) -> tuple[object, ...]:
        """Two uses of a command that agree in this are one run, resumed."""
        return self.command, self.input_hashes.get(EXPERIMENT), [arm.fingerprint for _, arm in self.arms()]

    @property
    def is_optimised(self) -> bool:
        return any(arm.optimisation == "O1" for _, arm in self.arms())

    @property
    def uses_stanli(self) -> bool:
        return STANLI in self.versions

    @property
    def last_sim(self) -> int:
        return self.early_stop.sim if self.early_stop else self.n_sims

    def arms(self) -> Iterator[tuple[ScenarioRecord, ArmRecord]]:
        return ((scenario, arm) for scenario in self.scenarios for arm in scenario.arms)

    def with_arms(self, change: Callable[[ArmRecord], ArmRecord]) -> RunRecord:
        scenarios = [replace(scenario, arms=list(map(change, scenario.arms))) for scenario in self.scenarios]
        return replace(self, scenarios=scenarios)

    def against(self, baseline: str | None) -> RunRecord:
        if baseline is None:
            return self
        require_known(baseline, dict.fromkeys(arm.name for _, arm in self.arms()), "arm", Location("--baseline"))
        return replace(self, baseline=baseline)

    @property
    def own_warnings(self) -> list[str]:
        """Those that are about no one arm."""
        if self.confirmation and self.confirmation.result == "differs":
            return [f"do not use these results: {self.confirmation.note}", *self.warnings]
        return [OPTIMISED, *self.warnings] if self.is_optimised else self.warnings

    @property
    def all_warnings(self) -> list[str]:
        arms = [arm for _, arm in self.arms()]
        mismatches = [arm.density_note for arm in arms if arm.density_check == "differs"]
        return list(dict.fromkeys([*self.own_warnings, *(text for arm in arms for text in arm.warnings), *mismatches]))

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> RunRecord:
        scenarios = [
            ScenarioRecord(**{**scenario, "arms": [ArmRecord(**arm) for arm in scenario["arms"]]})
            for scenario in fields["scenarios"]
        ]
        early_stop = fields["early_stop"] and EarlyStop(**fields["early_stop"])
        engines = [EngineRecord(**engine) for engine in fields.get("engines", [])]
        confirmation = Confirmation(**fields["confirmation"]) if fields.get("confirmation") else None
        parts: dict[str, Any] = {
            "scenarios": scenarios,
            "early_stop": early_stop,
            "engines": engines,
            "confirmation": confirmation,
        }
        return cls(**{**fields, **parts})
