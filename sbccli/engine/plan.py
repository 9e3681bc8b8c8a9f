"""From an experiment to checked jobs."""

import hashlib
import platform
from dataclasses import dataclass, replace

import numpy as np
import scipy

from sbccli import __version__
from sbccli.engine.checks.arm import check_arm
from sbccli.engine.checks.probes import Probes, check_use_of_rng
from sbccli.engine.checks.wiring import check_overrides_are_used
from sbccli.engine.codec import fingerprint
from sbccli.engine.datasets import DatasetSource
from sbccli.engine.inputs import snapshot
from sbccli.engine.record import ArmRecord, RunRecord, ScenarioRecord
from sbccli.engine.simulation import Job
from sbccli.errors import ToolchainError, listing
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
    """In the order of `record.arms()`."""
    inputs: dict[str, bytes]


def prepare(experiment: Experiment, say: Say) -> Plan:
    """Compile, and refuse whatever can be found wrong without fitting."""
    planner = _Planner(experiment, say)
    scenarios = [planner.scenario(scenario) for scenario in experiment.scenarios]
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
    )
    return Plan(experiment, record, tuple(planner.jobs), inputs)


class _Planner:
    def __init__(self, experiment: Experiment, say: Say) -> None:
        self.experiment, self.say = experiment, say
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
            sorted(scenario.data.values.items(), key=lambda item: item[0]),
            sorted([name, repr(other.raw)] for name, other in scenario.data.others.items()),
            code,
            repr(experiment.accept.tree) if experiment.accept else None,
        )
        arms = [self.arm(scenario, arm, probes, datasets) for arm in scenario.arms]
        check_overrides_are_used(experiment, scenario, list(self.programs.values()))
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

    def arm(self, scenario: Scenario, arm: Arm, probes: Probes, datasets: str) -> ArmRecord:
        for optimise in (True, False):
            program = self.compile(arm.model, optimise=optimise)
            context = fingerprint(FIT_REVISION, datasets, self.versions["cmdstan"])
            try:
                job, record = check_arm(self.experiment, scenario, arm, program, probes, context)
            except StanError as error:
                crash = error
                continue
            # `log_lik` has only now been called, and may have imported more.
            modules = self.modules(scenario)
            self.jobs.append(replace(job, modules=modules))
            return replace(record, fingerprint=fingerprint(record.fingerprint, [file.digest for file in modules]))
        raise ToolchainError(f"{program.name} crashes, with and without stanc's optimiser: {crash}")


def _unused_derived(experiment: Experiment, scenarios: list[ScenarioRecord]) -> list[str]:
    used = {variable_of(cell) for scenario in scenarios for arm in scenario.arms for cell in arm.quantities}
    used |= {name for expression in experiment.derived.values() for name in expression.names}
    idle = [name for name in experiment.derived if name not in used and name not in experiment.selection.exclude]
    return [f"`quantities` leaves out the derived {listing(idle)}"] if idle and experiment.selection.quantities else []
