"""The fits that supply posterior mode's truths, tried on the observed data."""

import time
from dataclasses import dataclass, replace

import numpy as np

from sbccli.checks.context import CheckContext
from sbccli.checks.fit_settings import check_fit_settings
from sbccli.checks.model import ModelEvaluator, example_output
from sbccli.checks.trial_fit import TrialFit, try_fitter
from sbccli.errors import listing, suggest_key
from sbccli.experiment.spec import Arm, Scenario
from sbccli.fitters.base import WHOLE, Diagnostics
from sbccli.fitters.choice import stan_fitter
from sbccli.fitters.python_fitter import PythonFitter, outline
from sbccli.posterior.base_fits import MAX_SEEDS, BaseFit, is_poor_base_fit
from sbccli.posterior.first_fit import first_fit
from sbccli.runner.datasets import Dataset
from sbccli.stan.program import Program
from sbccli.store.codec import encode
from sbccli.store.fingerprints import python_code, stan_code
from sbccli.store.outcome import Outcome
from sbccli.values import Values


@dataclass(frozen=True)
class TruthSource:
    name: str
    """As the report calls it."""
    arm: Arm
    base: BaseFit
    parameters: tuple[str, ...]
    program: Program | None
    identity: list[object]
    """All that its draws depend on, besides the scenario."""
    diagnostics: Diagnostics
    first_block: Values
    seconds: float
    trial: TrialFit | None = None

    @property
    def outcome(self) -> Outcome:
        """Its first base fit, as the store keeps it."""
        return Outcome(self.diagnostics, self.seconds, posterior=encode(self.first_block))


def truth_sources(context: CheckContext, scenario: Scenario) -> dict[str, TruthSource]:
    """By the name of the arm that they supply."""
    wanted = context.experiment.truth_from
    if wanted is None:
        return {arm.name: _own(context, scenario, arm) for arm in scenario.arms}
    names = [arm.name for arm in scenario.arms]
    # Only a call of a Python fitter can tell which arms it returns.
    for arm in sorted(scenario.arms, key=lambda arm: arm.name != wanted):
        if arm.name == wanted or arm.fit.python:
            truth_source = _offered(context, scenario, arm, wanted)
            if truth_source and truth_source.name == wanted:
                return dict.fromkeys(names, truth_source)
    key = "baseline" if wanted == context.experiment.baseline else "truth_from"
    raise context.experiment.places[key].error(
        f"there is no arm `{wanted}`",
        suggest_key(wanted, set(names) - {wanted}, "name an arm, or one that a Python fitter returns"),
    )


def _own(context: CheckContext, scenario: Scenario, arm: Arm) -> TruthSource:
    if truth_source := _offered(context, scenario, arm, arm.name):
        return truth_source
    raise arm.where.error(
        f"{arm.fit.python} returns several arms, which share their data", "name one under `truth_from`"
    )


def _offered(context: CheckContext, scenario: Scenario, arm: Arm, name: str) -> TruthSource | None:
    if arm.fit.python:
        return _python_source(context, scenario, arm, name)
    if not arm.model:
        raise arm.where.error(
            "the truths come from a fit to the observed data, which sbc cannot make for this arm",
            "add `model:`, or take `truth_from` another arm",
        )
    return stan_source(context, scenario, arm)


def _with_posterior(arm: Arm) -> Arm:
    return replace(arm, fit=arm.fit.base or arm.fit)


def observed_fit(context: CheckContext, scenario: Scenario, arm: Arm, program: Program) -> BaseFit:
    """Raises StanError if Stan crashes."""
    arm = _with_posterior(arm)
    interface, evaluator = program.interface, ModelEvaluator(program, arm.data, arm.fit.timeout)
    arm.data.require_numbers(interface.inputs)
    _, output = example_output(evaluator, [Dataset({})], [], None)
    check_fit_settings(arm.fit, evaluator, Dataset({}), arm.where)
    if not interface.parameters:
        raise program.source.where.error(f"{program.name} has no parameters, so it has no posterior to check")
    return BaseFit(
        scenario.name,
        context.experiment.seed,
        arm.name,
        stan_fitter(program, arm.fit),
        arm.fit.timeout,
        arm.fit.draws,
        arm.data.values,
        frozenset(interface.parameters | interface.transformed),
        empty={
            name: np.zeros((arm.fit.draws, *[0] * max(1, declared.dimensions)))
            for name, declared in interface.parameters.items()
            if output is not None and name not in output
        },
    )


def stan_source(context: CheckContext, scenario: Scenario, arm: Arm, *, is_prior: bool = False) -> TruthSource:
    arm = _with_posterior(arm)
    program = context.load_for(arm, arm.model)
    base = observed_fit(context, scenario, arm, program)
    doing = f"Sampling the prior in {program.name}" if is_prior else f"Fitting {program.name} to the observed data"
    diagnostics, draws, seconds = first_fit(base, context.say, doing)
    if draws is None and is_prior:
        raise arm.where.error(
            f"NUTS cannot sample the prior: {diagnostics.message}", "give each parameter a proper one"
        )
    if draws is None:
        raise arm.where.error(f"{program.name} gave no fit to the observed data: {diagnostics.message}")
    if is_poor_base_fit(diagnostics, base.size) and not is_prior:
        context.say(
            f"The fit of {program.name} to the observed data mixed poorly (R-hat {diagnostics.rhat:.2f}, ESS "
            f"{diagnostics.ess_for_rule:.0f}), so a run on its truths cannot pass"
        )
    identity = stan_code(program, arm.fit)
    parameters = tuple(program.interface.parameters)
    return TruthSource(arm.name, arm, base, parameters, program, identity, diagnostics, draws, seconds)


def _python_source(context: CheckContext, scenario: Scenario, arm: Arm, name: str) -> TruthSource | None:
    function = arm.fit.python
    assert function
    fitter = PythonFitter(function, arm.fit.draws, arm.fit.timeout, arm.data.labels)
    base = BaseFit(
        scenario.name, context.experiment.seed, arm.name, fitter, arm.fit.timeout, arm.fit.draws, arm.data.values
    )
    requests, start = (base.request(1, attempt) for attempt in range(MAX_SEEDS)), time.perf_counter()
    _, trial = try_fitter(fitter, requests, context.executor_for(function))
    for part, posterior in trial.fit.posteriors.items():
        if name not in ([arm.name] if part == WHOLE else [part, f"{arm.name}/{part}"]):
            continue
        base = replace(base, fitter=replace(fitter, expected=outline(trial.fit)), part=part)
        diagnostics, draws = base.truths(trial.fit, 1)
        if draws is None:
            raise function.where.error(f"{function} gave no fit to the observed data: {diagnostics.message}")
        if marginal := posterior.keys() - draws.keys():
            raise function.where.error(
                f"{function} gives {listing(sorted(marginal))} as predictives, but truths must be joint draws",
                "return draws, or take `truth_from` an arm that does",
            )
        draws = {key: value for key, value in draws.items() if key not in arm.data.values}
        identity = [python_code(function, trial.modules), trial.versions, arm.fit.draws, part]
        seconds = time.perf_counter() - start
        return TruthSource(name, arm, base, tuple(draws), None, identity, diagnostics, draws, seconds, trial)
    return None
