"""What prior and posterior SBC each do in their own way, between an experiment and its jobs."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from sbccli.checks.context import CheckContext
from sbccli.checks.densities import MAY_DIFFER, Comparison
from sbccli.checks.model import ModelEvaluator, check_truths
from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.checks.trial_files import NO_FILES_YET, try_files
from sbccli.checks.trial_fit import TrialFit, try_fitter
from sbccli.checks.unread_data import Outcomes
from sbccli.errors import InputError
from sbccli.experiment.file_reads import FileRead, UserCode
from sbccli.experiment.files import SourceFile
from sbccli.experiment.spec import Arm, Scenario
from sbccli.fitters.base import Request
from sbccli.fitters.files.fitter import FileFitter
from sbccli.fitters.python_fitter import PythonFitter
from sbccli.runner.datasets import Dataset
from sbccli.runner.joint_log_lik import LogLikSource
from sbccli.runner.simulation import Job, fit_seed
from sbccli.simulators.base import FitView
from sbccli.stan.confirmation import Comparable
from sbccli.stan.program import Program
from sbccli.store.fingerprints import Keys
from sbccli.store.record import ArmRecord
from sbccli.values import Values


class Premise(NamedTuple):
    """A condition without which the ranks of a correct fit need not be uniform."""

    is_verified: bool
    note: str
    """Why, and what to do about it. It is empty if the premise does not apply to this model."""


@dataclass
class Findings:
    """Of one arm."""

    example: Dataset
    redrawn: Collection[str]
    """The data that differ between simulations."""
    required: frozenset[str]
    """The names that every dataset must have."""
    warnings: list[str] = field(default_factory=list, kw_only=True)
    premises: dict[str, Premise] = field(default_factory=dict, kw_only=True)
    continuous: frozenset[str] = field(default=frozenset(), kw_only=True)
    """Truths that no two simulations should share."""


@dataclass
class StanFindings(Findings):
    output: Values | None
    view: FitView
    outcomes: Outcomes
    comparison: Comparison = MAY_DIFFER
    log_lik: tuple[LogLikSource, str] | None = None
    """With a phrase that names it, if the mode has its own."""


@dataclass
class TrialFindings(Findings):
    trial: TrialFit
    inputs: tuple[str, ...]
    received: frozenset[str]
    """The simulated inputs that a density may read."""
    truths: dict[str, Values]
    """By the keys of the fit's posteriors."""


@dataclass(frozen=True)
class Mode(ABC):
    """One checked source of datasets in one scenario."""

    context: CheckContext
    scenario: Scenario
    trials: TrialDatasets
    keys: Keys

    @classmethod  # noqa: B027
    def check_names(cls, context: CheckContext, scenarios: Sequence[Scenario]) -> None:
        """For a mode whose first datasets are slow to come: refuse at once what can be, in all scenarios."""

    @classmethod
    @abstractmethod
    def of_arms(cls, context: CheckContext, scenario: Scenario) -> Mapping[str, Mode]: ...

    @abstractmethod
    def check_stan_arm(self, arm: Arm, model: ModelEvaluator, fitted: ModelEvaluator) -> StanFindings:
        """`fitted` is the program that fits the datasets: the model, or one for pooled data."""

    @abstractmethod
    def check_arm_without_model(self, arm: Arm, fitter: PythonFitter | FileFitter) -> TrialFindings:
        """Only a trial tells what such a fit has."""

    @abstractmethod
    def review(self, arms: Sequence[tuple[Job, ArmRecord]]) -> list[ArmRecord]:
        """Check the scenario's arms together, and give their final records."""

    @abstractmethod
    def user_code(self, modules: Sequence[SourceFile]) -> tuple[UserCode, list[FileRead]]:
        """The Python behind the datasets, and what it has read so far. `modules` are those that it has imported."""

    @abstractmethod
    def no_truth(self, program: Program, simulated: Values, parameter: str) -> InputError: ...

    @abstractmethod
    def comparisons(self) -> list[Comparable]:
        """The Stan programs that make its datasets, with some of what they are given."""

    def programs_for(self, arm: Arm) -> tuple[Program, Program]:
        """The arm's model, and the program that fits the datasets."""
        model = self.context.load_for(arm, arm.model)
        return model, model

    def lines_for(self, arm: Arm) -> tuple[list[str], list[str]]:
        """For a simulator from the model: the lines that it observes again, and those that it leaves out."""
        return [], []

    def view_of(
        self, program: Program, dataset: Dataset, output: Values | None, unscored: Collection[str] = ()
    ) -> FitView:
        interface, simulated = program.interface, dataset.values
        truths = {name: value for name, value in simulated.items() if name not in unscored}
        reported = check_truths(
            self.context.experiment, program, truths, output, partial(self.no_truth, program, truths)
        )
        # Stan reports nothing of a parameter without cells.
        parameters = frozenset(name for name in interface.parameters if output is None or name in output)
        return FitView(frozenset(simulated.keys() & interface.inputs), reported, parameters)

    def try_fitter(
        self, arm: Arm, fitter: PythonFitter | FileFitter, inputs: Sequence[str], hint: str = ""
    ) -> tuple[Dataset, TrialFit]:
        if isinstance(fitter, FileFitter):
            return self._try_files(fitter, inputs)

        def request(sim: int, dataset: Dataset) -> Request:
            known = arm.data.values | dataset.values
            return Request(
                {name: known[name] for name in inputs if name in known}, fit_seed(self.trials.source, arm.name, sim)
            )

        requests = itertools.starmap(request, enumerate(self.trials, 1))
        number, trial = try_fitter(fitter, requests, self.context.executor_for(fitter.function), hint)
        return self.trials.first(number + 1)[number], trial

    def _try_files(self, fitter: FileFitter, inputs: Sequence[str]) -> tuple[Dataset, TrialFit]:
        experiment = self.context.experiment
        dataset, trial = self.trials.first(1)[0], NO_FILES_YET
        if not experiment.needs.only_datasets:
            dataset, trial = try_files(fitter, self.trials.source, experiment.selection.wants)
        # Files do not show what their fit has read. A step on the way to the data is taken to be hidden from it.
        return dataset, replace(trial, reads=frozenset(inputs) - self.scenario.simulator.likelihood_steps)
