"""From an experiment to checked jobs."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sbccli.engine.checks.arm import CheckedArm, check_arm_exists
from sbccli.engine.checks.overrides import (
    check_arm_data,
    check_no_shadowed_data,
    shared_reads,
    unread_arm_data,
    unread_scenario_data,
)
from sbccli.engine.checks.posterior_names import check_posterior_names
from sbccli.engine.checks.posterior_source import posterior_sources
from sbccli.engine.checks.prior_source import CheckedSource, prior_source
from sbccli.engine.checks.probes import check_data_have_noise
from sbccli.engine.checks.python_arm import check_python_arm
from sbccli.engine.checks.quantities import Catalogue, check_selection
from sbccli.engine.checks.stan_arm import check_stan_arm
from sbccli.engine.checks.wiring import check_idle_truths
from sbccli.engine.checks.workshop import Workshop
from sbccli.engine.fingerprints import FitIdentity
from sbccli.engine.inputs import input_hashes, snapshot
from sbccli.engine.record import ArmRecord, RunRecord, ScenarioRecord
from sbccli.engine.repeats import Repeats
from sbccli.engine.simulation import Job, Outcome
from sbccli.errors import InputError, SimulationError, ToolchainError, listing
from sbccli.experiment.file_reads import FileRead, UserCode
from sbccli.experiment.files import SourceFile
from sbccli.experiment.spec import Arm, Experiment, Scenario
from sbccli.stan.program import StanError
from sbccli.stan.toolchain import Say
from sbccli.values import variable_of

# A small set of stored datasets shows in the first few; the loop looks at the rest.
DATASETS_FOR_REPEATS, SECONDS_FOR_REPEATS = 60, 0.2


@dataclass(frozen=True)
class JobIdentity:
    """What it takes to find a job's results in a store."""

    fits: FitIdentity
    former_datasets: str | None
    read_for_datasets: list[FileRead]
    read_for_fits: list[FileRead]
    """What the user's Python has read during the checks."""


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    record: RunRecord
    jobs: tuple[Job, ...]
    inputs: dict[str, bytes]
    first_base_fits: dict[str, Outcome]
    """In posterior mode the checks have fitted the first block of each source of datasets."""
    identities: tuple[JobIdentity, ...]
    files: tuple[SourceFile, ...]


def prepare(experiment: Experiment, say: Say, only: Sequence[Scenario] = ()) -> Plan:
    """Compile, and refuse whatever can be found wrong without fitting. `only` are scenarios that passed before."""
    with Workshop(experiment, say) as shop:
        planner = _Planner(shop)
        for scenario in only or experiment.scenarios:
            shop.read_data_as_declared(scenario)
        if experiment.scenarios[0].pool and not only:
            check_posterior_names(shop)
        try:
            scenarios = [planner.scenario(scenario) for scenario in only or experiment.scenarios]
        except StanError as error:
            raise ToolchainError(f"a Stan program crashed in the checks: {error}") from None
    if not only:
        check_selection(experiment, planner.catalogues)
        planner.complain(
            unread_scenario_data(experiment, planner.reads),
            [arm for scenario in experiment.scenarios for arm in scenario.arms],
        )
        check_no_shadowed_data(experiment, planner.reads)
    for checked in scenarios:
        check_arm_exists(experiment, "baseline", experiment.baseline, [arm.name for arm in checked.arms])
    arms = [arm for scenario in scenarios for arm in scenario.arms]
    if experiment.may_be_wrong and not any(arm.quantities for arm in arms):
        raise experiment.places["simulator"].error(
            f"it gives no truth for any of {listing(arms[0].without_truth)}",
            "define the estimand under the model's name for it",
        )
    inputs = snapshot(experiment, shop.files)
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
        warnings=list(dict.fromkeys(planner.warnings)) + _unused_derived(experiment, scenarios),
        versions=shop.versions,
        input_hashes=input_hashes(inputs),
        baseline=experiment.baseline,
        command=experiment.command,
        split_by={name: expression.text for name, expression in experiment.split_by.items()},
    )
    if not only:
        # Last of all, since what further draws import must not enter a fingerprint.
        planner.check_for_repeats()
    return Plan(
        experiment,
        record,
        tuple(planner.jobs),
        inputs,
        planner.first_base_fits,
        tuple(planner.identities),
        tuple(shop.files),
    )


class _Planner:
    def __init__(self, shop: Workshop) -> None:
        self.shop, self.experiment = shop, shop.experiment
        self.jobs: list[Job] = []
        self.identities: list[JobIdentity] = []
        self.catalogues: list[Catalogue] = []
        self.reads: set[str] = set()
        self.warnings: list[str] = []
        self.first_base_fits: dict[str, Outcome] = {}

    def scenario(self, scenario: Scenario) -> ScenarioRecord:
        if scenario.pool:
            sources = posterior_sources(self.shop, scenario, scenario.pool)
        else:
            sources = dict.fromkeys((arm.name for arm in scenario.arms), prior_source(self.shop, scenario))
        checked = [self.arm(scenario, arm, sources[arm.name]) for arm in scenario.arms]
        arms = _with_suppliers(self.experiment, checked, _named_apart(checked))
        for source in sources.values():
            if source.first_base_fit:
                self.first_base_fits[source.fingerprint] = source.first_base_fit
            for failure in source.probes.failures[:1]:
                self.warnings.append(f"the simulator sometimes fails, and those simulations are left out: {failure}")
        if not scenario.pool:
            self.warnings += _idle_truths(self.experiment, scenario, source, checked)
        read = {name for expression in self.experiment.expressions for name in expression.names}
        data = {name: value for name, value in scenario.data.values.items() if name in read}
        design = {key: getattr(scenario.design, key) for key in ("level", "gaps", "decision")}
        return ScenarioRecord(scenario.name, source.fingerprint, data, arms, design)

    def arm(self, scenario: Scenario, arm: Arm, source: CheckedSource) -> CheckedArm:
        shop, datasets = self.shop, source.fingerprint
        shared = shared_reads(self.experiment, scenario, source.probes)
        check_arm_data(arm, shared, source.probes)
        checked = (check_python_arm if arm.fit.python else check_stan_arm)(shop, scenario, arm, source)
        check_data_have_noise(source.varying_in_prior, checked.job.simulated, scenario.simulator.where)
        self.complain(unread_arm_data(arm, checked.reads), [arm])
        self.reads |= shared | checked.reads
        self.catalogues += checked.catalogues
        shop.versions |= checked.versions
        # `log_lik` has only now been called, and may have imported more.
        modules = shop.modules(scenario)
        identity = FitIdentity(arm, checked.identity, modules)
        fits, (code, files_read) = identity.on(datasets), _datasets_code(shop, scenario, source, modules)
        job = replace(checked.job, datasets_code=code, datasets_fingerprint=datasets, fingerprint=fits)
        self.identities.append(JobIdentity(identity, source.former_fingerprint, files_read, checked.files_read))
        self.jobs.append(job)
        records = [replace(record, fingerprint=fits) for record in checked.records]
        if base := job.base:
            records = [replace(record, datasets=datasets, block_size=base.size) for record in records]
        return replace(checked, job=job, records=records)

    def check_for_repeats(self) -> None:
        deadline, n_sims = time.monotonic() + SECONDS_FOR_REPEATS, self.experiment.n_sims
        for job in {job.datasets_fingerprint: job for job in self.jobs if job.continuous}.values():
            repeats = Repeats(job, n_sims, self.experiment.places["simulator"])
            for sim in range(1, min(n_sims, DATASETS_FOR_REPEATS) + 1):
                if time.monotonic() > deadline:
                    return
                with suppress(SimulationError):
                    repeats.add(sim, job.source.draw(sim).values)

    def complain(self, unread: list[InputError], arms: list[Arm]) -> None:
        # A Python fitter may read more for other datasets than it did in its trial.
        if unread and not any(arm.fit.python for arm in arms):
            raise unread[0]
        self.warnings += map(str, unread)


def _idle_truths(
    experiment: Experiment, scenario: Scenario, source: CheckedSource, arms: list[CheckedArm]
) -> list[str]:
    simulated = source.probes.first(1)[0].values
    used = {name for arm in arms for name in arm.job.simulated}
    outputs = dict.fromkeys(name for arm in arms for record in arm.records for name in record.outputs)
    without_truth = [name for name in outputs if name not in simulated and experiment.selection.wants(name)]
    return check_idle_truths(
        experiment, scenario, [name for name in simulated if name not in used | outputs.keys()], without_truth
    )


def _datasets_code(
    shop: Workshop, scenario: Scenario, source: CheckedSource, modules: Sequence[SourceFile]
) -> tuple[UserCode, list[FileRead]]:
    """The simulator, the pool and the fitter that supplies the truths; and what they have read so far."""
    functions = [
        scenario.pool.python if scenario.pool else None,
        source.supplier.arm.fit.python if source.supplier else None,
    ]
    scripts = [scenario.simulator.python, *(function.file for function in functions if function)]
    trial = source.supplier.trial if source.supplier else None
    code = shop.user_code([script for script in scripts if script], [*modules, *(trial.modules if trial else ())])
    return code, code.reads() + (trial.files_read if trial else [])


def _named_apart(arms: list[CheckedArm]) -> list[ArmRecord]:
    """The arms of one solve go by the names that it gives them, unless another arm has one of those."""
    uses = Counter(record.name for checked in arms for record in checked.records)
    return [
        replace(record, name=f"{checked.job.arm}/{record.part}")
        if record.part and any(uses[other.name] > 1 for other in checked.records)
        else record
        for checked in arms
        for record in checked.records
    ]


def _with_suppliers(experiment: Experiment, checked: list[CheckedArm], records: list[ArmRecord]) -> list[ArmRecord]:
    """In posterior mode each arm notes the one that supplies its truths, whose name is only now settled."""
    jobs = [arm.job for arm in checked for _ in arm.records]
    names = {(job.arm, record.part): record.name for job, record in zip(jobs, records, strict=True)}
    suppliers = [names.get((job.base.arm, job.base.part), "") if job.base else "" for job in jobs]
    for job, supplier in zip(jobs, suppliers, strict=True):
        if job.base and job.base.part == experiment.truth_from != supplier:
            raise experiment.places["truth_from"].error(
                f"several solves give `{job.base.part}`", f"write it as in `{supplier}`"
            )
    return [replace(record, truth_from=supplier) for record, supplier in zip(records, suppliers, strict=True)]


def _unused_derived(experiment: Experiment, scenarios: list[ScenarioRecord]) -> list[str]:
    used = {variable_of(cell) for scenario in scenarios for arm in scenario.arms for cell in arm.quantities}
    used |= {name for expression in experiment.derived.values() for name in expression.names}
    idle = [name for name in experiment.derived if name not in used and name not in experiment.selection.exclude]
    return [f"`quantities` leaves out the derived {listing(idle)}"] if idle and experiment.selection.quantities else []
