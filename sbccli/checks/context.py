"""What the checks of one experiment share: its builds, its trial workers, and the record of what it used."""

import itertools
import platform
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy

from sbccli import __version__
from sbccli.errors import InputError, Location, ToolchainError
from sbccli.experiment.file_reads import UserCode
from sbccli.experiment.files import SourceFile, shown_path
from sbccli.experiment.imports import importable_neighbours, imported_files
from sbccli.experiment.spec import CMDSTAN, STANLI, Arm, Experiment, FitSpec, PythonFunction, Scenario, StanSource
from sbccli.stan.cmdstan.engine import on_cmdstan
from sbccli.stan.cmdstan.toolchain import Say, ensure_toolchain
from sbccli.stan.confirmation import Comparable
from sbccli.stan.derivation.observations import Observations
from sbccli.stan.description import Description, describe
from sbccli.stan.program import Program
from sbccli.stan.stanli.engine import on_stanli
from sbccli.stan.stanli.isolation import isolated
from sbccli.stan.stanli.limits import why_not_stanli
from sbccli.store.fingerprints import Keys, simulator_keys
from sbccli.store.inputs import DERIVED
from sbccli.store.record import EngineRecord
from sbccli.workers.local import LocalExecutor


class CheckContext(ExitStack):
    def __init__(self, experiment: Experiment, say: Say, fallbacks: Mapping[str, str]) -> None:
        """`fallbacks` says, by their digests, why some programs have turned out to need CmdStan."""
        super().__init__()
        self.enter_context(isolated())
        self.experiment, self.say, self.fallbacks = experiment, say, fallbacks
        self.files: list[SourceFile] = list(experiment.files)
        self.versions = {
            "sbc": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "scipy": scipy.__version__,
        }
        self.warnings: list[str] = []
        self._descriptions: dict[tuple[SourceFile, tuple[Path, ...]], Description] = {}
        self.engines: list[EngineRecord] = []
        self.comparisons: list[Comparable] = []
        self._programs: dict[tuple[SourceFile, tuple[Path, ...], str], Program] = {}
        self._observations: dict[StanSource, Observations] = {}
        self._derived: dict[tuple[str, str], StanSource] = {}
        self._workers: dict[Path, LocalExecutor] = {}

    def describe(self, source: StanSource) -> Description:
        key = source.file, source.include_paths
        if key not in self._descriptions:
            self._descriptions[key] = describe(source)
            self.files += self._descriptions[key].includes
        return self._descriptions[key]

    def observations(self, source: StanSource) -> Observations:
        key = replace(source, where=Location(source.file.shown))
        if key not in self._observations:
            self._observations[key] = Observations(self.describe(source))
        return self._observations[key]

    def derived_source(self, model: Description, purpose: str, text: str) -> StanSource:
        """A program that exists only in `inputs/`, in a folder beside the model."""
        if (purpose, text) not in self._derived:
            path, taken = model.source.file.path, {file.path for file in self.files}
            names = (f"{path.stem}_{purpose}{f'_{count}' if count > 1 else ''}.stan" for count in itertools.count(1))
            path = next(new for name in names if (new := path.parent / DERIVED / name) not in taken)
            source = StanSource(SourceFile(path, text.encode()), (), model.source.where, is_derived=True)
            try:
                self.describe(source)
            except InputError as error:
                raise model.source.where.error(
                    f"sbc cannot derive a valid program from {model.name}: {error.problem.partition('\n')[2]}",
                    "write the simulator and its `pool` yourself: `sbc init` starts them",
                ) from None
            self.files.append(source.file)
            self._derived[purpose, text] = source
        return self._derived[purpose, text]

    def load(self, source: StanSource, engine: str, fit: FitSpec | None = None) -> Program:
        """On the engine that is asked for, or else on CmdStan. `fit` says how it is fitted, if it is."""
        described, reason = self.describe(source), ""
        if engine == STANLI:
            reason = why_not_stanli(described, fit) or self.fallbacks.get(described.digest, "")
        engine = CMDSTAN if reason else engine
        key = source.file, source.include_paths, engine
        if key not in self._programs:
            program = on_stanli(described) if engine == STANLI else self._on_cmdstan(described, reason)
            self._programs[key], self.versions[engine] = program, program.engine.version
        if (record := EngineRecord(described.name, described.digest, engine, reason)) not in self.engines:
            self.engines.append(record)
        return self._programs[key]

    def load_for(self, arm: Arm, source: StanSource | None) -> Program:
        assert source
        return self.load(source, arm.fit.engine, arm.fit.base if arm.fit.files else arm.fit)

    def _on_cmdstan(self, described: Description, reason: str) -> Program:
        def say(message: str) -> None:
            # Only a wait needs explaining here. The report always has the reason.
            self.say(f"{message} ({reason})" if reason else message)

        try:
            return on_cmdstan(described, ensure_toolchain(say), say)
        except ToolchainError as error:
            if not reason:
                raise
            raise ToolchainError(f"{described.name} needs CmdStan, since {reason}; but {error}") from None

    def read_data_as_declared(self, scenario: Scenario) -> None:
        if any(data.from_files for data in scenario.every_data):
            for source, data in itertools.product(scenario.stan_sources, scenario.every_data):
                data.read_as_declared(self.describe(source).interface.dimensions)

    def executor_for(self, function: PythonFunction) -> LocalExecutor:
        """One for each file, so that what one imports never enters another's fingerprint."""
        if function.file.path not in self._workers:
            self._workers[function.file.path] = self.enter_context(LocalExecutor(1))
        return self._workers[function.file.path]

    def modules(self, scenario: Scenario) -> tuple[SourceFile, ...]:
        """What the Python of the scenario's simulator and pool has imported so far."""
        pooling = scenario.pool and scenario.pool.python and scenario.pool.python.file
        return self.keep(imported_files() if scenario.simulator.python or pooling else [])

    def simulator_keys(self, scenario: Scenario) -> Keys:
        program = self.load(scenario.simulator.stan, scenario.engine) if scenario.simulator.stan else None
        return simulator_keys(self.experiment, scenario, self.versions, self.modules(scenario), program)

    def user_code(self, scripts: Sequence[SourceFile], fingerprinted: Sequence[SourceFile]) -> UserCode:
        neighbours = [file for script in scripts for file in importable_neighbours(script) if file not in fingerprinted]
        self.keep([*fingerprinted, *neighbours])
        return UserCode(tuple(scripts), tuple(fingerprinted), tuple(neighbours))

    def keep(self, modules: Sequence[SourceFile]) -> tuple[SourceFile, ...]:
        """Note these for `inputs/`, as far as they lie with the experiment's own files."""
        scripts = {file.path.parent for file in self.experiment.files if file.path.suffix == ".py"}
        for module, home, other in itertools.product(modules, scripts, scripts):
            # One worker runs all the scripts, and Python loads a name once.
            twin = other / module.path.relative_to(home) if home in module.path.parents else module.path
            if twin.is_file() and twin != module.path and twin.read_bytes() != module.content:
                raise Location(module.shown).error(
                    f"{shown_path(twin)} has the same name, and Python would import one in place of the other",
                    "rename one of them",
                )
        folders = {*scripts, self.experiment.file.path.parent}
        self.files += [module for module in modules if folders & set(module.path.parents)]
        return tuple(modules)
