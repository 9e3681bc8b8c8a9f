"""From an experiment to checked jobs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sbccli.checks.context import CheckContext
from sbccli.checks.mode import Mode
from sbccli.checks.overrides import (
    check_arm_data,
    check_no_shadowed_data,
    shared_reads,
    unread_arm_data,
    unread_scenario_data,
)
from sbccli.checks.transformed_data import add_transformed_data
from sbccli.errors import InputError, ToolchainError, listing, require_known
from sbccli.experiment.files import SourceFile
from sbccli.experiment.spec import Arm, Experiment, Scenario
from sbccli.from_model.posterior_mode import DerivedPosteriorMode
from sbccli.from_model.prior_mode import DerivedPriorMode
from sbccli.plan.arm import JobIdentity, PlannedArm
from sbccli.plan.arm_without_model import plan_arm_without_model
from sbccli.plan.pairing import require_own_fits_for_scenarios
from sbccli.plan.quantities import check_selection
from sbccli.plan.stan_arm import plan_stan_arm
from sbccli.posterior.loop import BaseFitLoop
from sbccli.posterior.mode import PosteriorMode
from sbccli.prior.mode import PriorMode
from sbccli.runner.loop import Loop
from sbccli.runner.repeats import check_first_datasets
from sbccli.runner.simulation import Job
from sbccli.stan.cmdstan.toolchain import Say
from sbccli.stan.confirmation import Comparable
from sbccli.stan.failures import StanError
from sbccli.stan.stanli.isolation import isolated
from sbccli.store.database import Store
from sbccli.store.inputs import input_hashes, snapshot
from sbccli.store.record import ArmRecord, RunRecord, ScenarioRecord
from sbccli.values import variable_of
from sbccli.workers.base import Executor


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    record: RunRecord
    jobs: tuple[Job, ...]
    inputs: dict[str, bytes]
    identities: tuple[JobIdentity, ...]
    files: tuple[SourceFile, ...]
    comparisons: tuple[Comparable, ...]
    """Where to hold stanli to CmdStan, should that be called for."""

    def loop(self, store: Store, executor: Executor, should_stop: Callable[[], bool], say: Say) -> Loop:
        where = self.experiment.places["simulator"]
        return BaseFitLoop(list(self.jobs), self.record.n_sims, where, store, executor, should_stop, say)


def _mode_of(scenario: Scenario) -> type[Mode]:
    if scenario.simulator.model:
        return DerivedPosteriorMode if scenario.pool and not scenario.pool.replaces else DerivedPriorMode
    return PosteriorMode if scenario.pool else PriorMode


@isolated()
def prepare(experiment: Experiment, say: Say, fallbacks: Mapping[str, str], only: Sequence[Scenario] = ()) -> Plan:
    """Refuse whatever can be found wrong without fitting. `only` are scenarios that passed before.

    Raises NeedsCmdStanError for a program that should be among the `fallbacks`.
    """
    require_own_fits_for_scenarios(experiment)
    with CheckContext(experiment, say, fallbacks) as context:
        planner = _Planner(context)
        for scenario in only or experiment.scenarios:
            context.read_data_as_declared(scenario)
            add_transformed_data(context, scenario)
        for mode in dict.fromkeys(map(_mode_of, () if only else experiment.scenarios)):
            mode.check_names(context, [scenario for scenario in experiment.scenarios if _mode_of(scenario) is mode])
        try:
            scenarios = [planner.scenario(scenario) for scenario in only or experiment.scenarios]
        except StanError as error:
            raise ToolchainError(f"a Stan program crashed in the checks: {error}") from None
    # Without a model, only the fits will tell which quantities there are.
    is_known = not experiment.needs.only_datasets or any(arm.quantities for one in scenarios for arm in one.arms)
    if not only:
        if is_known:
            check_selection(experiment, [scored for arm in planner.arms for scored in arm.quantities])
        all_arms = [arm for scenario in experiment.scenarios for arm in scenario.arms]
        planner.refuse_or_warn(unread_scenario_data(experiment, planner.reads), all_arms)
        check_no_shadowed_data(experiment, planner.reads)
    if experiment.baseline is not None:
        for planned in scenarios:
            require_known(experiment.baseline, [arm.name for arm in planned.arms], "arm", experiment.places["baseline"])
    arms = [arm for scenario in scenarios for arm in scenario.arms]
    if is_known and not experiment.needs.correct_model and not any(arm.quantities for arm in arms):
        raise experiment.places["simulator"].error(
            f"it gives no truth for any of {listing(arms[0].without_truth)}",
            "define the estimand under the model's name for it",
        )
    inputs = snapshot(experiment, context.files)
    quantities = experiment.selection.quantities
    record = RunRecord(
        experiment=experiment.file.path.name,
        mode=experiment.mode,
        n_sims=experiment.n_sims,
        seed=experiment.seed,
        alpha=experiment.alpha,
        level=experiment.level,
        bins=experiment.bins,
        quantities=None if quantities is None else list(quantities),
        exclude=list(experiment.selection.exclude),
        derived={name: expression.text for name, expression in experiment.derived.items()},
        accept=experiment.accept.text if experiment.accept else None,
        scenarios=scenarios,
        warnings=list(dict.fromkeys(context.warnings)) + (_unused_derived(experiment, scenarios) if is_known else []),
        versions=context.versions,
        input_hashes=input_hashes(inputs),
        baseline=experiment.baseline,
        engines=context.engines,
        fallbacks=dict(fallbacks),
        split_by={name: expression.text for name, expression in experiment.split_by.items()},
    )
    jobs = tuple(arm.job for arm in planner.arms)
    if not only:
        # Last of all, since what further draws import must not enter a fingerprint.
        check_first_datasets(jobs, experiment.n_sims, experiment.places["simulator"])
    identities = tuple(arm.identity for arm in planner.arms)
    return Plan(experiment, record, jobs, inputs, identities, tuple(context.files), tuple(context.comparisons))


class _Planner:
    def __init__(self, context: CheckContext) -> None:
        self.context, self.experiment = context, context.experiment
        self.arms: list[PlannedArm] = []
        self.reads: set[str] = set()

    def scenario(self, scenario: Scenario) -> ScenarioRecord:
        modes = _mode_of(scenario).of_arms(self.context, scenario)
        planned = [self.arm(arm, modes[arm.name]) for arm in scenario.arms]
        self.arms += planned
        for mode in {id(mode): mode for mode in modes.values()}.values():
            self.context.comparisons += mode.comparisons()
        for mode in modes.values():
            if failures := mode.trials.failures:
                self.context.warnings.append(
                    f"the simulator sometimes fails, and those simulations are left out: {failures[0]}"
                )
        read = {name for expression in self.experiment.expressions for name in expression.names}
        data = {name: value for name, value in scenario.data.values.items() if name in read}
        design = {key: getattr(scenario.design, key) for key in ("level", "gaps", "decision")}
        last = modes[scenario.arms[-1].name]
        return ScenarioRecord(scenario.name, last.keys.current, data, last.review(_named_apart(planned)), design)

    def arm(self, arm: Arm, mode: Mode) -> PlannedArm:
        shared = shared_reads(self.experiment, mode.scenario, mode.trials)
        check_arm_data(arm, shared, mode.trials)
        planned = plan_stan_arm(mode, arm) if arm.model and not arm.fit.python else plan_arm_without_model(mode, arm)
        self.refuse_or_warn(unread_arm_data(arm, planned.reads), [arm])
        self.reads |= shared | planned.reads
        return planned

    def refuse_or_warn(self, unread: list[InputError], arms: list[Arm]) -> None:
        # A Python fitter may read more for other datasets than it did in its trial.
        if unread and not any(arm.fit.python for arm in arms):
            raise unread[0]
        self.context.warnings += map(str, unread)


def _named_apart(arms: list[PlannedArm]) -> list[tuple[Job, ArmRecord]]:
    """The arms that one fitter returns go by the names that it gives them, unless another arm has one of those."""
    uses, named = Counter(record.name for arm in arms for record in arm.records), []
    for arm in arms:
        clashes = any(uses[record.name] > 1 for record in arm.records)
        for record in arm.records:
            named.append(
                (arm.job, replace(record, name=f"{arm.job.arm}/{record.part}") if record.part and clashes else record)
            )
    return named


def _unused_derived(experiment: Experiment, scenarios: list[ScenarioRecord]) -> list[str]:
    used = {variable_of(cell) for scenario in scenarios for arm in scenario.arms for cell in arm.quantities}
    used |= {name for expression in experiment.derived.values() for name in expression.names}
    unused = [name for name in experiment.derived if name not in used and name not in experiment.selection.exclude]
    return (
        [f"`quantities` leaves out the derived {listing(unused)}"] if unused and experiment.selection.quantities else []
    )
