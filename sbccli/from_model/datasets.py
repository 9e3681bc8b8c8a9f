"""Datasets of a derived simulator: a truth from a base fit, and a replicate at that truth."""

from collections.abc import Collection
from dataclasses import dataclass

from sbccli.checks.context import CheckContext
from sbccli.checks.model import DATASETS_TO_START
from sbccli.experiment.spec import Scenario
from sbccli.fitters.stan_fitter import StanFitter
from sbccli.posterior.base_fits import BaseFitSource, truth_in
from sbccli.posterior.setup import named_variables
from sbccli.posterior.truth_sources import TruthSource
from sbccli.runner.datasets import Dataset
from sbccli.runner.joint_log_lik import FromSimulator
from sbccli.runner.seeds import stream
from sbccli.simulators.base import FitView
from sbccli.simulators.model_simulator import AddingSimulator, ModelSimulator
from sbccli.stan.confirmation import Comparable
from sbccli.stan.program import Program
from sbccli.store.fingerprints import Keys, derived_keys
from sbccli.values import Values


@dataclass(frozen=True, kw_only=True)
class DerivedSource(BaseFitSource):
    simulator: ModelSimulator
    scored: frozenset[str]
    """The variables of a base fit that serve as truths."""
    model: Program
    generated: tuple[str, ...] = ()
    """Generated quantities that are scored too."""

    def draw(self, sim: int, purpose: str = "dataset", truth: Values | None = None) -> Dataset:
        truth = truth_in(self.first_block, sim) if truth is None else truth
        rng = stream(self.seed, purpose, self.scenario, sim)
        data = self.simulator.likelihood(rng, truth)
        values = {name: value for name, value in truth.items() if name in self.scored}
        if self.generated:
            inputs = {name: value for name, value in data.items() if name in self.model.interface.inputs}
            values |= self.computed(self.model, self.generated, truth, inputs, int(rng.integers(2**31)))
        return Dataset(values | data)

    def log_likelihood(self, view: FitView, example: Values) -> FromSimulator:
        return FromSimulator(self.simulator.log_likelihood(view), view)

    def comparisons(self) -> list[Comparable]:
        truths, recorder = (
            [truth_in(self.first_block, sim + 1) for sim in range(DATASETS_TO_START)],
            self.simulator.recorder,
        )
        found = [Comparable(recorder.program, recorder.data, truths)]
        if isinstance(self.base.fitter, StanFitter):
            found.append(Comparable(self.base.fitter.program, self.base.data, truths))
        return found


def derived_source(
    context: CheckContext,
    scenario: Scenario,
    truths: TruthSource,
    simulator: ModelSimulator,
    model: Program,
    unscored: Collection[str] = (),
) -> DerivedSource:
    named = named_variables(context.experiment)
    return DerivedSource(
        scenario.name,
        context.experiment.seed,
        scenario.data,
        simulator=simulator,
        base=truths.base,
        first_block=truths.first_block,
        first_fit=truths.outcome,
        scored=frozenset(truths.first_block.keys() - set(unscored)),
        model=model,
        times_the_data=2 if isinstance(simulator, AddingSimulator) else 1,
        generated=tuple(
            name
            for name in model.interface.outputs
            if name in named and (name in unscored or name in model.interface.generated)
        ),
    )


def keys_of(context: CheckContext, scenario: Scenario, truths: TruthSource, source: DerivedSource) -> Keys:
    return derived_keys(
        context.simulator_keys(scenario),
        truths.arm,
        truths.identity,
        [source.simulator.recorder.program, source.model],
        [source.generated, source.base.serves_all],
    )
