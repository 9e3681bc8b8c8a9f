"""The fits that supply posterior mode's truths, tried on the observed data."""

import time
from dataclasses import dataclass, replace

import numpy as np

from sbccli.engine.base_fits import MOST_ATTEMPTS, BaseFit
from sbccli.engine.checks.model import Bench, example_output
from sbccli.engine.checks.settings import check_fit_settings
from sbccli.engine.checks.trial import Trial, try_fitter
from sbccli.engine.checks.workshop import Workshop
from sbccli.engine.datasets import Dataset
from sbccli.engine.fingerprints import python_code, stan_code
from sbccli.errors import listing, suggest_key
from sbccli.experiment.spec import Arm, Scenario
from sbccli.fitters.base import WHOLE, Diagnostics
from sbccli.fitters.nuts import stan_fitter
from sbccli.fitters.python_fitter import PythonFitter, outline
from sbccli.stan.program import Program
from sbccli.values import Values


@dataclass(frozen=True)
class Supplier:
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
    trial: Trial | None = None


def suppliers(shop: Workshop, scenario: Scenario) -> dict[str, Supplier]:
    """By the name of the arm that they supply."""
    wanted = shop.experiment.truth_from
    if wanted is None:
        return {arm.name: _own(shop, scenario, arm) for arm in scenario.arms}
    names = [arm.name for arm in scenario.arms]
    # Only a solve can tell which arms it gives.
    for arm in sorted(scenario.arms, key=lambda arm: arm.name != wanted):
        if arm.name == wanted or arm.fit.python:
            for supplier in _offered(shop, scenario, arm, wanted):
                if supplier.name == wanted:
                    return dict.fromkeys((arm.name for arm in scenario.arms), supplier)
    key = "baseline" if wanted == shop.experiment.baseline else "truth_from"
    raise shop.experiment.places[key].error(
        f"there is no arm `{wanted}`",
        suggest_key(wanted, set(names) - {wanted}, "name an arm, or one that a solve returns"),
    )


def _own(shop: Workshop, scenario: Scenario, arm: Arm) -> Supplier:
    for supplier in _offered(shop, scenario, arm, arm.name):
        return supplier
    raise arm.where.error(f"{arm.fit.python} gives several arms, which share their data", "name one under `truth_from`")


def _offered(shop: Workshop, scenario: Scenario, arm: Arm, name: str) -> list[Supplier]:
    if arm.fit.python:
        return _python_supplier(shop, scenario, arm, name)
    return [_stan_supplier(shop, scenario, arm)]


def observed_fit(shop: Workshop, scenario: Scenario, arm: Arm, program: Program) -> BaseFit:
    """Raises StanError if the executable crashes."""
    interface, bench = program.interface, Bench(program, arm.data, arm.fit.timeout)
    arm.data.require_numbers(interface.inputs)
    _, output = example_output(bench, [Dataset({})], [], None)
    check_fit_settings(arm.fit, bench, Dataset({}), arm.where)
    if not interface.parameters:
        raise program.source.where.error(f"{program.name} has no parameters, so it has no posterior to check")
    return BaseFit(
        scenario.name,
        shop.experiment.seed,
        arm.name,
        stan_fitter(program, arm.fit),
        arm.fit.timeout,
        arm.fit.draws,
        arm.data.values,
        frozenset(interface.parameters | interface.transformed),
        empty={
            name: np.zeros((arm.fit.draws, *[0] * max(1, declared["dimensions"])))
            for name, declared in interface.parameters.items()
            if output is not None and name not in output
        },
    )


def _stan_supplier(shop: Workshop, scenario: Scenario, arm: Arm) -> Supplier:
    assert arm.model
    program = shop.compile(arm.model)
    base = observed_fit(shop, scenario, arm, program)
    shop.say(f"Fitting {program.name} to the observed data")
    start = time.perf_counter()
    diagnostics, draws = base(1)
    if draws is None:
        raise arm.where.error(f"{program.name} gave no fit to the observed data: {diagnostics.message}")
    identity = stan_code(program.digest, arm.fit, shop.versions["cmdstan"])
    parameters = tuple(program.interface.parameters)
    return Supplier(arm.name, arm, base, parameters, program, identity, diagnostics, draws, time.perf_counter() - start)


def _python_supplier(shop: Workshop, scenario: Scenario, arm: Arm, name: str) -> list[Supplier]:
    function = arm.fit.python
    assert function
    fitter = PythonFitter(function, arm.fit.draws, arm.fit.timeout, arm.data.labels)
    base = BaseFit(
        scenario.name, shop.experiment.seed, arm.name, fitter, arm.fit.timeout, arm.fit.draws, arm.data.values
    )
    requests, start = (base.request(1, attempt) for attempt in range(MOST_ATTEMPTS)), time.perf_counter()
    _, trial = try_fitter(fitter, requests, shop.worker_for(function))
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
        return [Supplier(name, arm, base, tuple(draws), None, identity, diagnostics, draws, seconds, trial)]
    return []
