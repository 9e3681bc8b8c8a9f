"""What the checks of one experiment share: its builds, its trial workers, and the record of what it used."""

import itertools
import platform
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

import numpy as np
import scipy

from sbccli import __version__
from sbccli.engine.pool import LocalPool
from sbccli.errors import Location, ToolchainError
from sbccli.experiment.files import SourceFile, shown_path
from sbccli.experiment.spec import Experiment, PythonFunction, Scenario, StanSource
from sbccli.experiment.user_code import imported_files
from sbccli.stan.build import compile_program
from sbccli.stan.program import Program, StanError
from sbccli.stan.toolchain import Say, Toolchain, ensure_toolchain

Checked = TypeVar("Checked")


class Workshop(ExitStack):
    def __init__(self, experiment: Experiment, say: Say) -> None:
        super().__init__()
        self.experiment, self.say = experiment, say
        self.files: list[SourceFile] = list(experiment.files)
        self.versions = {
            "sbc": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "scipy": scipy.__version__,
        }
        self._programs: dict[tuple[SourceFile, tuple[Path, ...], bool], Program] = {}
        self._toolchain: Toolchain | None = None
        self._workers: dict[Path, LocalPool] = {}

    def compile(self, source: StanSource, *, optimise: bool = True) -> Program:
        key = source.file, source.include_paths, optimise
        if key not in self._programs:
            self._toolchain = self._toolchain or ensure_toolchain(self.say)
            self.versions["cmdstan"] = self._toolchain.version
            self._programs[key] = compile_program(source, self._toolchain, self.say, optimise=optimise)
            self.files += self._programs[key].includes
        return self._programs[key]

    def with_a_sound_build(self, source: StanSource, check: Callable[[bool], Checked]) -> Checked:
        """`check` is told whether to optimise, and raises StanError if the executable crashes."""
        for optimise in (True, False):
            try:
                return check(optimise)
            except StanError as error:
                crash = error
        raise ToolchainError(f"{source.file.path.name} crashes, with and without stanc's optimiser: {crash}")

    def worker_for(self, function: PythonFunction) -> LocalPool:
        """One for each file, so that what one imports never enters another's fingerprint."""
        if function.file.path not in self._workers:
            self._workers[function.file.path] = self.enter_context(LocalPool(1))
        return self._workers[function.file.path]

    def modules(self, scenario: Scenario) -> tuple[SourceFile, ...]:
        """What the Python of the scenario's simulator and pool has imported so far."""
        pooling = scenario.pool and scenario.pool.python and scenario.pool.python.file
        return self.keep(imported_files() if scenario.simulator.python or pooling else [])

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
