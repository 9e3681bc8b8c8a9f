"""An override that nothing reads would make two arms or scenarios the same, and the comparison a lie."""

import re
from collections.abc import Collection
from dataclasses import replace

from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.errors import InputError, suggest
from sbccli.experiment.data import Data
from sbccli.experiment.spec import Arm, Experiment, Scenario
from sbccli.simulators.python_simulator import PythonSimulator
from sbccli.simulators.stan_simulator import StanSimulator
from sbccli.values import is_plain, same_value, same_values

DATASETS_COMPARED = 3


def shared_reads(experiment: Experiment, scenario: Scenario, trials: TrialDatasets) -> set[str]:
    """The names that all arms must agree on, as far as they can be read off."""
    names = {name for expression in experiment.expressions for name in expression.names}
    names |= {name for entry in scenario.simulator.entries for name in entry.names}
    simulator = trials.source.simulator
    if scenario.simulator.stan and isinstance(simulator, StanSimulator):
        names |= simulator.program.interface.inputs.keys()
    return names


def check_arm_data(arm: Arm, shared: Collection[str], trials: TrialDatasets) -> None:
    for name, where in arm.own_data.items():
        if name in trials.first(1)[0].values:
            raise where.error(f"the simulator defines `{name}`, which replaces any in `data`", "remove it")
        if name in shared or _changes_python_datasets(name, arm, trials):
            raise where.error(
                f"the simulator, `accept` or `derived` reads `{name}`, and arms fit the same datasets",
                "give the model's copy another name, or vary it with `grid`",
            )


def _changes_python_datasets(name: str, arm: Arm, trials: TrialDatasets) -> bool:
    simulator = trials.source.simulator
    if not isinstance(simulator, PythonSimulator):
        return False
    changed = TrialDatasets(
        replace(trials.source, simulator=replace(simulator, data=simulator.data.taking(name, arm.data)))
    )
    try:
        pairs = zip(trials.first(DATASETS_COMPARED), changed.first(DATASETS_COMPARED), strict=True)
    except InputError:
        return True
    return not all(same_values(ours.values, theirs.values) for ours, theirs in pairs)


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


def check_no_shadowed_data(experiment: Experiment, reads: Collection[str]) -> None:
    """Later data replace earlier ones of the same name, so a column `Std_Error` after `std_error` was meant to."""
    code = [file.content for file in experiment.files if file.path.suffix == ".py"]

    def is_read(name: str) -> bool:
        quoted = re.compile(f"[\"']{re.escape(name)}[\"']".encode(errors="replace"))
        return name in reads or any(map(quoted.search, code))

    for data in (data for scenario in experiment.scenarios for data in scenario.every_data):
        first_spellings: dict[str, str] = {}
        for name, where in data.places.items():
            earlier = first_spellings.setdefault(re.sub(r"[\W_]", "", name).lower(), name)
            if earlier == name or is_read(name) or not is_read(earlier) or not _could_replace(data, name, earlier):
                continue
            raise where.error(
                f"nothing reads this name, but the similar `{earlier}` in {data.places[earlier].file} is read",
                f"rename it to `{earlier}` if it is to replace that; otherwise remove it or give it another name",
            )


def _could_replace(data: Data, later: str, earlier: str) -> bool:
    """`N` and a column `n` are different things, and a copy changes nothing."""
    if later not in data.values or earlier not in data.values:
        return False
    new, old = data.values[later], data.values[earlier]
    return is_plain(new) and is_plain(old) and new.ndim == old.ndim and not same_value(new, old)
