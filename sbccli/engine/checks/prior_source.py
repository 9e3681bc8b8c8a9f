"""Prior mode's source of datasets, checked."""

from collections.abc import Sequence
from dataclasses import dataclass

from sbccli.engine.checks.probes import Probes, check_use_of_rng
from sbccli.engine.checks.workshop import Workshop
from sbccli.engine.codec import fingerprint
from sbccli.engine.datasets import DatasetSource
from sbccli.engine.replicates import Replicate
from sbccli.engine.simulation import Outcome
from sbccli.experiment.spec import Scenario
from sbccli.simulators.base import Simulator
from sbccli.simulators.python_simulator import PythonSimulator
from sbccli.simulators.stan_simulator import StanSimulator
from sbccli.simulators.yaml_simulator import YamlSimulator

# Raise this when a change to sbc changes the datasets that an experiment and seed give, so that results never mix.
DATASET_REVISION = 1


@dataclass(frozen=True)
class CheckedSource:
    probes: Probes
    fingerprint: str
    first_base_fit: Outcome | None = None
    replicates: Sequence[Replicate] = ()


def prior_source(shop: Workshop, scenario: Scenario) -> CheckedSource:
    experiment = shop.experiment
    source = DatasetSource(
        scenario.name,
        experiment.seed,
        scenario.data,
        prior_simulator(shop, scenario, "prior", "likelihood"),
        experiment.accept,
    )
    if scenario.simulator.python:
        check_use_of_rng(source, scenario.simulator.where)
    datasets, probes = simulator_fingerprint(shop, scenario), Probes(source)
    if experiment.accept is None:
        # Faults of the simulator show in a moment, and compiling takes a while.
        probes.first(1)
    return CheckedSource(probes, datasets)


def prior_simulator(shop: Workshop, scenario: Scenario, *functions: str) -> Simulator:
    """`functions` are those that a Python one must have."""
    spec = scenario.simulator
    if spec.python:
        return PythonSimulator(spec.python, scenario.data).requiring(*functions)
    entries = YamlSimulator(spec, scenario.data)
    if spec.stan is None:
        return entries
    # A simulator has no gradients to speed up, and the optimiser can hide a variable that is never assigned.
    return StanSimulator(shop.compile(spec.stan, optimise=False), entries, scenario.data, scenario.timeout)


def simulator_fingerprint(shop: Workshop, scenario: Scenario) -> str:
    experiment, spec = shop.experiment, scenario.simulator
    code: list[object] = [
        [entry.name, repr(entry.shape), repr(entry.tree)] for entry in (*spec.covariates, *spec.prior)
    ]
    code += [["likelihood", entry.name, repr(entry.shape), repr(entry.tree)] for entry in spec.likelihood]
    if spec.python:
        code += [file.digest for file in (spec.python, *shop.modules(scenario))]
    elif spec.stan:
        code += [shop.compile(spec.stan, optimise=False).digest, shop.versions["cmdstan"]]
    return fingerprint(
        [DATASET_REVISION, shop.versions["numpy"], shop.versions["scipy"], experiment.seed, scenario.name],
        *scenario.data.content,
        code,
        repr(experiment.accept.tree) if experiment.accept else None,
    )
