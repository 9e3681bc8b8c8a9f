"""Posterior mode's other checks need a fit to the observed data, which can take hours. Names can be checked first."""

from collections.abc import Collection, Sequence

from sbccli.checks.context import CheckContext
from sbccli.checks.model import check_log_lik_exists
from sbccli.errors import require_known, suggest
from sbccli.experiment.selection import JOINT_LOG_LIK, require_matches
from sbccli.experiment.spec import Experiment, PoolSpec, Scenario, SimulatorSpec
from sbccli.posterior.at_truth import with_supplied
from sbccli.posterior.pooled_data_checks import check_pool_names
from sbccli.simulators.python_simulator import PythonSimulator
from sbccli.simulators.stan_simulator import check_replicates_exist
from sbccli.simulators.yaml_simulator import YamlSimulator
from sbccli.stan.derivation.second_copy import check_replicate_stands_alone
from sbccli.values import variable_of


def check_posterior_names(context: CheckContext, scenarios: Sequence[Scenario]) -> None:
    experiment, known = context.experiment, set[str]()
    for scenario in scenarios:
        assert scenario.pool
        _check_simulator(scenario, scenario.pool)
        known |= _check_against_models(context, scenario)
    # Only its fit tells which names a Python fitter has.
    if len(scenarios) == len(experiment.scenarios) and not any(
        arm.fit.python for scenario in scenarios for arm in scenario.arms
    ):
        _check_what_is_scored(experiment, known)


def check_no_entry_is_a_parameter(spec: SimulatorSpec, parameters: Collection[str]) -> None:
    for entry in (*spec.covariates, *spec.likelihood):
        if entry.name in parameters:
            raise entry.where.error(
                f"`{entry.name}` is a parameter, so its truth comes from the posterior", "move it to `prior`"
            )


def _check_simulator(scenario: Scenario, pool: PoolSpec) -> None:
    spec = scenario.simulator
    check_pool_names(pool, scenario)
    if spec.python:
        PythonSimulator(spec.python, scenario.data).requiring(
            *(["likelihood", "fresh"] if pool.fresh else ["likelihood"])
        )
        return
    priors = [entry.name for entry in spec.prior]
    for name in pool.fresh:
        if name not in priors:
            raise pool.where.error(
                f"`fresh` has `{name}`, but `simulator.prior` does not say how to draw it",
                suggest(name, priors, f"add it there, as in `{name}[J]: normal(0, 1)`"),
            )


def _check_against_models(context: CheckContext, scenario: Scenario) -> set[str]:
    """Returns the names that the scenario's data, entries and Stan programs define."""
    experiment, spec = context.experiment, scenario.simulator
    arms = [arm.name for arm in scenario.arms]
    if not any(arm.fit.python for arm in scenario.arms):
        for key, name in (("baseline", experiment.baseline), ("truth_from", experiment.truth_from)):
            if name is not None:
                require_known(name, arms, "arm", experiment.places[key])
    for arm in scenario.arms:
        if arm.model is None or arm.fit.python:
            continue
        model, refit = context.describe(arm.model).interface, context.describe(arm.refit_model or arm.model)
        check_log_lik_exists(experiment, refit.source.file.path.name, refit.interface.outputs)
        if experiment.truth_from in (None, arm.name):
            check_no_entry_is_a_parameter(spec, model.parameters)
            check_replicates_exist(spec, arm.model.file.path.name, model.generated)
            if scenario.pool and scenario.pool.is_derived:
                check_replicate_stands_alone(context.describe(arm.model), spec.replicate)
            YamlSimulator(with_supplied(spec, model.parameters | model.transformed), scenario.data)
    interfaces = [context.describe(source).interface for source in scenario.stan_sources]
    return {
        *(name for data in scenario.every_data for name in data.values | data.others),
        *(entry.name for entry in spec.entries),
        *(name for interface in interfaces for name in interface.inputs | interface.outputs),
        *(scenario.pool.renamed if scenario.pool else ()),
    }


def _check_what_is_scored(experiment: Experiment, known: set[str]) -> None:
    known = known | experiment.derived.keys()
    for expression in experiment.expressions:
        for name in expression.names:
            if name not in known:
                raise expression.where.error(f"`{name}` is not defined", suggest(name, known))
    selection, candidates = experiment.selection, [*known, JOINT_LOG_LIK]
    for key, patterns in (("quantities", selection.quantities or ()), ("exclude", selection.exclude)):
        # Which cells a variable has shows only later.
        require_matches(
            [variable_of(pattern) for pattern in patterns if "*" not in pattern], candidates, experiment.places[key]
        )
