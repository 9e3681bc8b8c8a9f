"""An override that nothing reads would make two arms or scenarios the same, and the comparison a lie."""

from collections.abc import Collection
from dataclasses import replace

from sbccli.engine.checks.probes import Probes
from sbccli.errors import InputError, suggest
from sbccli.experiment.spec import Arm, Experiment, Scenario
from sbccli.simulators.python_simulator import PythonSimulator
from sbccli.simulators.stan_simulator import StanSimulator
from sbccli.values import same_value

DATASETS_COMPARED = 3


def shared_reads(experiment: Experiment, scenario: Scenario, probes: Probes) -> set[str]:
    """The names that all arms must agree on, as far as they can be read off."""
    names = {name for expression in experiment.expressions for name in expression.names}
    names |= {name for entry in scenario.simulator.entries for name in entry.names}
    simulator = probes.source.simulator
    if scenario.simulator.stan and isinstance(simulator, StanSimulator):
        names |= simulator.program.interface.inputs.keys()
    return names


def check_arm_data(arm: Arm, shared: Collection[str], probes: Probes) -> None:
    for name, where in arm.own_data.items():
        if name in probes.first(1)[0].values:
            raise where.error(f"the simulator defines `{name}`, which replaces any in `data`", "remove it")
        if name in shared or _changes_python_datasets(name, arm, probes):
            raise where.error(
                f"the simulator, `accept` or `derived` reads `{name}`, and arms fit the same datasets",
                "give the model's copy another name, or vary it with `grid`",
            )


def _changes_python_datasets(name: str, arm: Arm, probes: Probes) -> bool:
    simulator = probes.source.simulator
    if not isinstance(simulator, PythonSimulator):
        return False
    changed = Probes(replace(probes.source, simulator=replace(simulator, data=simulator.data.taking(name, arm.data))))
    try:
        pairs = zip(probes.first(DATASETS_COMPARED), changed.first(DATASETS_COMPARED), strict=True)
    except InputError:
        return True
    return not all(
        ours.values.keys() == theirs.values.keys()
        and all(same_value(value, theirs.values[key]) for key, value in ours.values.items())
        for ours, theirs in pairs
    )


def unread_arm_data(arm: Arm, reads: Collection[str]) -> list[InputError]:
    return [
        where.error("this arm's fit does not read this, so it would change nothing", suggest(name, reads))
        for name, where in arm.data.overrides.items()
        if name in arm.own_data and name not in reads
    ]


def unread_scenario_data(experiment: Experiment, reads: Collection[str]) -> list[InputError]:
    """`reads` holds what any scenario reads, since an axis may matter in only some of them."""
    # What a Python simulator reads is not known, so only a near miss speaks.
    is_opaque = any(
        scenario.simulator.python or (scenario.pool and scenario.pool.python) for scenario in experiment.scenarios
    )
    overrides = {name: where for scenario in experiment.scenarios for name, where in scenario.data.overrides.items()}
    return [
        where.error("nothing reads this, so it would change nothing", suggest(name, reads))
        for name, where in overrides.items()
        if name not in reads and (not is_opaque or name.lower() in map(str.lower, reads))
    ]
