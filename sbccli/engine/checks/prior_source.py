"""Prior mode's source of datasets, checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sbccli.engine.checks.probes import Probes, check_use_of_rng
from sbccli.engine.checks.suppliers import Supplier
from sbccli.engine.checks.workshop import Workshop
from sbccli.engine.datasets import DatasetSource
from sbccli.engine.fingerprints import prior_datasets
from sbccli.engine.replicates import Replicate
from sbccli.engine.simulation import Outcome
from sbccli.experiment.spec import Scenario
from sbccli.simulators.base import Simulator
from sbccli.simulators.python_simulator import PythonSimulator
from sbccli.simulators.stan_simulator import StanSimulator
from sbccli.simulators.yaml_simulator import YamlSimulator


@dataclass(frozen=True)
class CheckedSource:
    probes: Probes
    fingerprint: str
    former_fingerprint: str | None
    """Under which a store of format 2 has the same datasets."""
    first_base_fit: Outcome | None = None
    replicates: Sequence[Replicate] = ()
    supplier: Supplier | None = None
    varying_in_prior: set[str] | None = None
    """Of a Python simulator whose `likelihood` draws nothing."""


def prior_source(shop: Workshop, scenario: Scenario) -> CheckedSource:
    experiment = shop.experiment
    source = DatasetSource(
        scenario.name,
        experiment.seed,
        scenario.data,
        prior_simulator(shop, scenario, "prior", "likelihood"),
        experiment.accept,
    )
    script = scenario.simulator.python
    varying = check_use_of_rng(source, script, scenario.simulator.where) if script else None
    fingerprints, probes = simulator_fingerprints(shop, scenario), Probes(source)
    if experiment.accept is None:
        # Faults of the simulator show in a moment, and compiling takes a while.
        probes.first(1)
    return CheckedSource(probes, *fingerprints, varying_in_prior=varying)


def prior_simulator(shop: Workshop, scenario: Scenario, *functions: str) -> Simulator:
    """`functions` are those that a Python one must have."""
    spec = scenario.simulator
    if spec.python:
        return PythonSimulator(spec.python, scenario.data).requiring(*functions)
    entries = YamlSimulator(spec, scenario.data)
    if spec.stan is None:
        return entries
    models = [shop.describe(arm.model).interface for arm in scenario.arms if arm.model and not arm.fit.python]
    computed = frozenset(name for model in models for name in model.transformed | model.generated)
    return StanSimulator(shop.compile(spec.stan), entries, scenario.data, scenario.timeout, computed)


def simulator_fingerprints(shop: Workshop, scenario: Scenario) -> tuple[str, str]:
    """As it is, and as it was in format 2, where a Stan program's comments counted."""
    spec = scenario.simulator
    code = former_code = [file.digest for file in (spec.python, *shop.modules(scenario))] if spec.python else []
    if spec.stan:
        described, cmdstan = shop.describe(spec.stan), shop.versions["cmdstan"]
        code, former_code = [described.digest, cmdstan], [described.text_digest, cmdstan]
    of_code = partial(prior_datasets, shop.experiment, scenario, shop.versions)
    return of_code(code), of_code(former_code)
