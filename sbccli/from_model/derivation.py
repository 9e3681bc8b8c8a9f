"""From a model's observation statements to a running simulator, and the guard that holds it to the model."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sbccli.checks.context import CheckContext
from sbccli.checks.densities import Comparison
from sbccli.checks.density_difference import RELATIVE_TOLERANCE, negligible
from sbccli.checks.model import ModelEvaluator
from sbccli.errors import InputError, SimulationError
from sbccli.experiment.data import Data
from sbccli.experiment.spec import Scenario
from sbccli.from_model.refusals import nothing_to_observe, refusal
from sbccli.posterior.base_fits import truth_in
from sbccli.runner.datasets import Dataset
from sbccli.runner.seeds import stream
from sbccli.simulators.model_simulator import ModelSimulator, Recorder
from sbccli.simulators.statement_records import IrregularMixtureError, RecordLayout, Replicates, Runs
from sbccli.stan.derivation.arguments_program import ArgumentsProgram
from sbccli.stan.derivation.observations import Observations
from sbccli.stan.derivation.own_draws import NEARLY_ALL
from sbccli.stan.failures import StanError
from sbccli.stan.syntax.printing import show
from sbccli.stan.syntax.tree import Statement
from sbccli.values import Array, Values

POINTS = 10
FAR_IN_LOG_DENSITY = 1000


@dataclass(frozen=True)
class Derivation:
    observations: Observations
    data: Data
    is_posterior: bool

    def refusal(self, number: int, reason: str) -> InputError:
        statement = self.observations.found[number].statement
        return refusal(self.observations, statement, reason, self.data, is_posterior=self.is_posterior)

    def recording(self, context: CheckContext, scenario: Scenario, truth: Values) -> tuple[Recorder, RecordLayout]:
        """Runs the arguments program at one truth, to see what it records."""
        model, derived = self.observations.model, ArgumentsProgram(self.observations, with_cells=not self.is_posterior)
        program = context.load(context.derived_source(model, "arguments", derived.text), scenario.engine)
        names, observed = derived.names, self.data.values
        settings = {names.length: 0, names.lowest: [0] * len(self.observations.found), names.least_share: 0.0}
        cells = {
            new: np.arange(observed[name].size).reshape(observed[name].shape) for name, new in derived.cells.items()
        }
        recorder = Recorder(program, names, observed, scenario.timeout).with_data(settings | cells)
        try:
            ((needed,),) = recorder.without_draws.read([truth], 0, names.needed)
            recorder = recorder.with_data({names.length: int(needed)})
            (numbers,) = recorder.without_draws.read([truth], 0)
            layout = RecordLayout(derived.kinds, numbers)
        except SimulationError as error:
            raise self.refusal(0, f"working out its arguments fails: {error}") from None
        except IrregularMixtureError as error:
            raise self.refusal(
                error.observation, "it does not gather one density of one value for each component"
            ) from None
        if not layout.runs:
            raise nothing_to_observe(self.observations, self.data, is_posterior=self.is_posterior)
        return self._with_lowest_values(recorder, layout, numbers, truth), layout

    def _with_lowest_values(self, recorder: Recorder, layout: RecordLayout, numbers: Array, truth: Values) -> Recorder:
        """Where a user's own density starts shows only by trying: with the right start, it adds up to 1."""
        inverted = [runs for runs in layout.runs if "total" in runs.records[0][1]]
        if not inverted:
            return recorder
        observed = layout.gathered(lambda runs: runs.read(numbers, "outcome"))
        choices = {runs.observation: _lowest_values(runs, observed[runs.observation].min()) for runs in inverted}
        problems = []
        for choice in itertools.product(*choices.values()):
            lowest = np.zeros(len(self.observations.found), int)
            lowest[list(choices)] = choice
            candidate = recorder.with_data({recorder.names.lowest: lowest})
            try:
                _check_totals(candidate, inverted, truth)
            except SimulationError as error:
                problems.append(str(error))
            else:
                return candidate
        raise self.refusal(inverted[0].observation, f"it does not seem to be a whole distribution: {problems[0]}")

    def check_adds_up(self, simulator: ModelSimulator, whole: ModelEvaluator, part: ModelEvaluator) -> None:
        """The guard: the program that fits a replicate must add to `part` just the density that it was drawn from."""
        layout, recorder = simulator.layout, simulator.recorder.without_draws
        count = min(POINTS, len(next(iter(simulator.truths.values()))))
        points = [truth_in(simulator.truths, row + 1) for row in range(count)]
        # The statement that is the hardest to derive is the likeliest to be at fault.
        suspect = max(layout.lengths, key=lambda number: len(self.observations.found[number].densities))
        try:
            records = recorder.read(points, 0)
            replicates = _trial_replicate(simulator, points, records[0])
            data = simulator.as_data(replicates)
            ours = np.array([layout.log_density(numbers, replicates) for numbers in records])
            with_replicate, without = (_log_densities(*case, points) for case in ((whole, data), (part, {})))
        except (SimulationError, StanError) as error:
            raise self.refusal(suspect, f"a trial of the derived programs fails: {error}") from None
        if spread := _spread(with_replicate, without, ours, negligible(whole.program.interface)):
            raise self.refusal(
                suspect,
                f"what {whole.program.name} adds for a replicate is not the density that it is drawn from (their "
                f"difference varies by {spread:.3g}). The weights of a mixture may not add up to 1, or Stan's density "
                "may lose its digits at an extreme draw",
            )

    @property
    def comparison(self) -> Comparison:
        """Of the simulator's density with the model's."""
        for density in (density for observation in self.observations.found for density in observation.densities):
            if density.own and density.drawn_by and density.drawn_by.name.endswith("_rng"):
                note = f"`{density.drawn_by.name}` draws the data, and is taken to agree with `{density.own.name}`"
                return Comparison("skipped", note)
        note = f"the same, since the simulator is derived from {self.observations.model.name}"
        return Comparison("agrees", note, likelihoods_agree=True)

    def lines(self, layout: RecordLayout) -> tuple[list[str], list[str]]:
        """Those that are observed again; and those that read an outcome and are not, with the reason."""

        def line(statement: Statement) -> str:
            where = self.observations.model.where(statement)
            return f"line {where.line}" if where.file == self.observations.model.source.file.shown else f"{where}"

        observed: Counter[tuple[str, str]] = Counter()
        for number, length in sorted(layout.lengths.items()):
            observation = self.observations.found[number]
            families = dict.fromkeys(density.call.distribution for density in observation.densities)
            name = f"{'a mixture of ' if observation.totals else ''}{' and '.join(families)}"
            observed[line(observation.statement), f"`{show(observation.outcome.expression)}` from {name}"] += length
        return (
            [f"{where}: {what} ({count:,} in all)" for (where, what), count in observed.items()],
            list(dict.fromkeys(f"{line(statement)}: {reason}" for statement, reason in self.observations.left_out)),
        )


@np.errstate(invalid="ignore")
def _spread(whole: Array, part: Array, ours: Array, allowed: float) -> float:
    """How much `whole - part - ours` varies, or 0 if by no more than is allowed. NaN if nothing can be compared."""
    is_possible = np.isfinite(whole) & np.isfinite(part)
    added = whole[is_possible] - part[is_possible]
    if len(added) < min(2, len(whole)):
        return np.nan
    # Draws of a wide prior may lie so far out that Stan and NumPy lose their digits in different ways.
    nearest = np.argsort(-added)[: max(3, np.sum(added > added.max() - FAR_IN_LOG_DENSITY))]
    differences = (added - ours[is_possible])[nearest]
    gaps = np.abs(differences - differences[0])
    is_small = gaps <= allowed + RELATIVE_TOLERANCE * (np.abs(whole) + np.abs(part))[is_possible][nearest]
    return 0.0 if is_small.all() else float(gaps.max())


def _lowest_values(runs: Runs, observed: float) -> list[int]:
    """The likeliest first. Categories start at 1 and counts at 0; a real number is positive, or has no lowest."""
    if runs.density.is_discrete:
        if observed < 1:
            return [int(observed)]
        return [1, 0] if observed == 1 else [0, 1]
    return [0, -1] if observed > 0 else [-1]


def _check_totals(recorder: Recorder, inverted: Sequence[Runs], truth: Values) -> None:
    """Raises SimulationError."""
    (numbers,) = recorder.with_data({recorder.names.least_share: NEARLY_ALL}).read([truth], 0)
    for runs in inverted:
        totals = runs.read(numbers, "total")
        errors = np.nan_to_num(np.abs(totals - 1), nan=np.inf)
        if runs.density.is_discrete and errors.max() > 1e-6:
            raise SimulationError(f"its probabilities add up to {totals.flat[errors.argmax()]:.4g}, not 1")
        if np.median(errors) > 1e-4 or np.isnan(runs.read(numbers, "drawn")).any():
            raise SimulationError("its `_lpdf` is not the slope of its `_lcdf`, or that does not go from 0 to 1")


def _trial_replicate(simulator: ModelSimulator, points: Sequence[Values], numbers: Array) -> Replicates:
    """A user's own density is known only at the observed values, so those stand in for its replicate."""
    layout, failures = simulator.layout, []
    observed = layout.gathered(lambda runs: runs.read(numbers, "outcome"))
    own = {runs.observation for runs in layout.runs if runs.density.own}
    for number, point in enumerate(points):
        try:
            drawn = simulator.replicates(stream(0, "guard", number), point)
        except SimulationError as error:
            failures.append(error)
        else:
            return drawn | {observation: observed[observation].astype(drawn[observation].dtype) for observation in own}
    raise failures[0]


def _log_densities(evaluator: ModelEvaluator, data: Values, points: Sequence[Values]) -> Array:
    """A replicate may rule out some of the points."""
    found, errors = np.full(len(points), -np.inf), []
    with evaluator.session(Dataset(data)) as session:
        for at, point in enumerate(points):
            try:
                found[at] = session.log_density(point)
            except StanError as error:
                errors.append(error)
    if len(errors) == len(points):
        raise errors[0]
    return found
