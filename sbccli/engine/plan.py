"""From an experiment to checked jobs."""

import hashlib
import platform
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy

from sbccli import __version__
from sbccli.engine.checks.arm import CheckedArm
from sbccli.engine.checks.overrides import check_arm_data, shared_reads, unread_arm_data, unread_scenario_data
from sbccli.engine.checks.probes import Probes, check_use_of_rng
from sbccli.engine.checks.python_arm import check_python_arm
from sbccli.engine.checks.quantities import Catalogue, check_selection
from sbccli.engine.checks.stan_arm import check_stan_arm
from sbccli.engine.codec import fingerprint
from sbccli.engine.datasets import DatasetSource
from sbccli.engine.inputs import snapshot
from sbccli.engine.pool import LocalPool
from sbccli.engine.record import ArmRecord, RunRecord, ScenarioRecord
from sbccli.engine.simulation import Job
from sbccli.errors import InputError, ToolchainError, listing, suggest
from sbccli.experiment.data import Data
from sbccli.experiment.files import SourceFile
from sbccli.experiment.spec import Arm, Experiment, Scenario, StanSource
from sbccli.experiment.user_code import imported_files
from sbccli.simulators.base import Simulator
from sbccli.simulators.python_simulator import PythonSimulator
from sbccli.simulators.stan_simulator import StanSimulator
from sbccli.simulators.yaml_simulator import YamlSimulator
from sbccli.stan.build import compile_program
from sbccli.stan.program import Program, StanError
from sbccli.stan.toolchain import Say, Toolchain, ensure_toolchain
from sbccli.values import variable_of

# Raise one of these when a change to sbc changes what the same experiment and seed give, so that results never mix.
DATASET_REVISION = 1
FIT_REVISION = 1


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    record: RunRecord
    jobs: tuple[Job, ...]
    inputs: dict[str, bytes]


def prepare(experiment: Experiment, say: Say) -> Plan:
    """Compile, and refuse whatever can be found wrong without fitting."""
    with ExitStack() as cleanup:
        planner = _Planner(experiment, say, cleanup)
        scenarios = [planner.scenario(scenario) for scenario in experiment.scenarios]
    check_selection(experiment, planner.catalogues)
    planner.complain(
        unread_scenario_data(experiment, planner.reads),
        [arm for scenario in experiment.scenarios for arm in scenario.arms],
    )
    _check_baseline(experiment, scenarios)
    inputs = snapshot(experiment, planner.files)
    quantities = experiment.selection.quantities
    record = RunRecord(
        experiment=experiment.file.path.name,
        mode="prior",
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
        warnings=planner.warnings + _unused_derived(experiment, scenarios),
        versions=planner.versions,
        input_hashes={name: hashlib.sha256(content).hexdigest() for name, content in inputs.items()},
        baseline=experiment.baseline,
    )
    return Plan(experiment, record, tuple(planner.jobs), inputs)


class _Planner:
    def __init__(self, experiment: Experiment, say: Say, cleanup: ExitStack) -> None:
        self.experiment, self.say, self.cleanup = experiment, say, cleanup
        self.catalogues: list[Catalogue] = []
        self.reads: set[str] = set()
        self.workers: dict[Path, LocalPool] = {}
        self.jobs: list[Job] = []
        self.files: list[SourceFile] = list(experiment.files)
        self.warnings: list[str] = []
        self.versions = {
            "sbc": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "scipy": scipy.__version__,
        }
        self.programs: dict[tuple[StanSource, bool], Program] = {}
        self.toolchain: Toolchain | None = None

    def compile(self, source: StanSource, *, optimise: bool = True) -> Program:
        if (source, optimise) not in self.programs:
            self.toolchain = self.toolchain or ensure_toolchain(self.say)
            self.versions["cmdstan"] = self.toolchain.version
            program = self.programs[source, optimise] = compile_program(
                source, self.toolchain, self.say, optimise=optimise
            )
            self.files += program.includes
        return self.programs[source, optimise]

    def scenario(self, scenario: Scenario) -> ScenarioRecord:
        experiment, spec = self.experiment, scenario.simulator
        source = DatasetSource(
            scenario.name, experiment.seed, scenario.data, self.simulator(scenario), experiment.accept
        )
        code: list[object] = [
            [entry.name, repr(entry.shape), repr(entry.tree)] for entry in (*spec.covariates, *spec.prior)
        ]
        code += [["likelihood", entry.name, repr(entry.shape), repr(entry.tree)] for entry in spec.likelihood]
        if spec.python:
            check_use_of_rng(source, experiment.places["simulator"])
            code += [file.digest for file in (spec.python, *self.modules(scenario))]
        elif spec.stan:
            code += [self.compile(spec.stan, optimise=False).digest, self.versions["cmdstan"]]
        probes = Probes(source)
        if experiment.accept is None:
            # Faults of the simulator show in a moment, and compiling takes a while.
            probes.first(1)
        datasets = fingerprint(
            [DATASET_REVISION, self.versions["numpy"], self.versions["scipy"], experiment.seed, scenario.name],
            *_data_content(scenario.data),
            code,
            repr(experiment.accept.tree) if experiment.accept else None,
        )
        arms = _named_apart([self.arm(scenario, arm, probes, datasets) for arm in scenario.arms])
        if probes.failures:
            self.warnings.append(
                f"the simulator sometimes fails, and those simulations are left out: {probes.failures[0]}"
            )
        read = {name for expression in experiment.derived.values() for name in expression.names}
        return ScenarioRecord(
            scenario.name, datasets, {name: value for name, value in scenario.data.values.items() if name in read}, arms
        )

    def simulator(self, scenario: Scenario) -> Simulator:
        spec = scenario.simulator
        if spec.python:
            return PythonSimulator(spec.python, scenario.data)
        entries = YamlSimulator(spec, scenario.data)
        if spec.stan is None:
            return entries
        # A simulator has no gradients to speed up, and the optimiser can hide a variable that is never assigned.
        timeout = max(arm.fit.timeout for arm in scenario.arms)
        return StanSimulator(self.compile(spec.stan, optimise=False), entries, scenario.data, timeout)

    def modules(self, scenario: Scenario) -> tuple[SourceFile, ...]:
        """What the scenario's Python has imported so far."""
        script = scenario.simulator.python
        found = imported_files({script.path.parent, self.experiment.file.path.parent}) if script else []
        self.files += found
        return tuple(found)

    def arm(self, scenario: Scenario, arm: Arm, probes: Probes, datasets: str) -> CheckedArm:
        shared = shared_reads(self.experiment, scenario, probes)
        check_arm_data(arm, shared, probes)
        context = fingerprint(datasets, _data_content(arm.data)) if arm.own_data else datasets
        checked = (self.python_arm if arm.fit.python else self.stan_arm)(scenario, arm, probes, context)
        self.complain(unread_arm_data(arm, checked.reads), [arm])
        self.reads |= shared | checked.reads
        self.catalogues += checked.catalogues
        self.versions |= checked.versions
        self.files += checked.job.modules
        # `log_lik` has only now been called, and may have imported more.
        modules = self.modules(scenario)
        fits = fingerprint(checked.job.fingerprint, [file.digest for file in modules])
        job = replace(
            checked.job, modules=modules + checked.job.modules, datasets_fingerprint=datasets, fingerprint=fits
        )
        self.jobs.append(job)
        return replace(checked, job=job, records=[replace(record, fingerprint=fits) for record in checked.records])

    def stan_arm(self, scenario: Scenario, arm: Arm, probes: Probes, context: str) -> CheckedArm:
        assert arm.model
        for optimise in (True, False):
            program = self.compile(arm.model, optimise=optimise)
            whole_context = fingerprint(FIT_REVISION, context, self.versions["cmdstan"])
            try:
                return check_stan_arm(self.experiment, scenario, arm, program, probes, whole_context)
            except StanError as error:
                crash = error
        raise ToolchainError(f"{program.name} crashes, with and without stanc's optimiser: {crash}")

    def python_arm(self, scenario: Scenario, arm: Arm, probes: Probes, context: str) -> CheckedArm:
        assert arm.fit.python
        # A worker for each file, so that what one imports never enters another's fingerprint.
        path = arm.fit.python.file.path
        if path not in self.workers:
            self.workers[path] = self.cleanup.enter_context(LocalPool(1))
        context = fingerprint(FIT_REVISION, context)
        return check_python_arm(self.experiment, scenario, arm, probes, context, self.workers[path])

    def complain(self, unread: list[InputError], arms: list[Arm]) -> None:
        # A Python fitter may read more for other datasets than it did in its trial.
        if unread and not any(arm.fit.python for arm in arms):
            raise unread[0]
        self.warnings += [text for text in map(str, unread) if text not in self.warnings]


def _data_content(data: Data) -> list[object]:
    return [
        sorted(data.values.items(), key=lambda item: item[0]),
        sorted([name, repr(other.raw)] for name, other in data.others.items()),
    ]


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


def _check_baseline(experiment: Experiment, scenarios: list[ScenarioRecord]) -> None:
    for scenario in scenarios:
        names = [arm.name for arm in scenario.arms]
        if experiment.baseline is not None and experiment.baseline not in names:
            raise experiment.places["baseline"].error(
                f"there is no arm `{experiment.baseline}`",
                suggest(experiment.baseline, names, f"choose from {listing(names)}"),
            )


def _unused_derived(experiment: Experiment, scenarios: list[ScenarioRecord]) -> list[str]:
    used = {variable_of(cell) for scenario in scenarios for arm in scenario.arms for cell in arm.quantities}
    used |= {name for expression in experiment.derived.values() for name in expression.names}
    idle = [name for name in experiment.derived if name not in used and name not in experiment.selection.exclude]
    return [f"`quantities` leaves out the derived {listing(idle)}"] if idle and experiment.selection.quantities else []
