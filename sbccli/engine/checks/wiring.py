"""Do the simulator's names reach the model? A misspelt one lets fixed data stand in, or leaves a quantity untested."""

from collections.abc import Collection

import numpy as np

from sbccli.errors import intended, listing, most_alike
from sbccli.experiment.spec import Arm, Experiment, Scenario
from sbccli.stan.declarations import is_replicate_name
from sbccli.stan.program import Program
from sbccli.values import Values, is_plain


def check_wiring(scenario: Scenario, arm: Arm, program: Program, params: Values, observations: Values) -> list[str]:
    """Returns warnings."""
    spec, data, inputs = scenario.simulator, arm.data, program.interface.inputs
    fixed = inputs.keys() - params.keys() - observations.keys()
    data.require_numbers(fixed)
    if not observations.keys() & inputs.keys():
        raise spec.where.error(
            f"nothing that the likelihood simulates ({listing(observations)}) is data of {program.name} "
            f"({listing(inputs)})",
            "give the simulated data the names of the model's `data` block",
        )

    read = {name for entry in spec.entries for name in entry.names}
    idle = [name for name in observations if name not in read | inputs.keys() | program.interface.outputs.keys()]
    entries, warnings = {entry.name: entry for entry in spec.likelihood}, []
    for name in idle:
        if name.startswith("_") or not is_plain(observations[name]) or observations[name].ndim == 0:
            continue
        alike = [
            other
            for other in sorted(fixed & data.values.keys() - read)
            if is_plain(data.values[other]) and np.shape(data.values[other]) == observations[name].shape
        ]
        close = most_alike(name, alike)
        problem = (
            f"nothing uses the simulated `{name}`, while {program.name} gets a fixed `{close or ''.join(alike[:1])}`"
        )
        if alike and name in entries:
            raise entries[name].where.error(
                f"{problem} of that shape, which the simulator ignores",
                f"name it as the model does; if it is meant to be unused, call it `_{name}`",
            )
        # What Python or Stan code reads is not known, so only the likeness of the names speaks.
        if close:
            warnings.append(f"{problem}; is one name misspelt?")
    return warnings


def check_idle_truths(
    experiment: Experiment, scenario: Scenario, idle: Collection[str], outputs_without_truth: Collection[str]
) -> list[str]:
    """`idle` are the simulator's names that no arm receives or reports. Returns warnings."""
    spec = scenario.simulator
    entries = {entry.name: entry for entry in spec.entries}
    read = {name for entry in spec.entries for name in entry.names}
    read |= {name for expression in experiment.expressions for name in expression.names}
    lacking = [name for name in outputs_without_truth if name != experiment.log_lik and not is_replicate_name(name)]
    warnings = []
    for name in idle:
        if name.startswith("_") or name in read or not lacking:
            continue
        # What Python or Stan code reads is not known, so only the likeness of the names speaks.
        is_surely_idle = name in entries and not spec.stan
        if is_surely_idle and (output := intended(name, lacking)):
            raise entries[name].where.error(
                f"nothing uses `{name}`, while the model's `{output}` has no truth and would not be tested",
                f"rename it to `{output}`; if it is meant to be unused, call it `_{name}`",
            )
        if output := most_alike(name, lacking):
            warnings.append(
                f"the model has no `{name}`, and the simulator no `{output}`, so neither is tested. "
                "If they are one quantity, give them one name"
            )
        elif is_surely_idle:
            warnings.append(
                f"nothing uses the simulator's `{name}`, so it is not tested; the model's {listing(lacking, 4)} has "
                f"no truth. If it is meant to be unused, call it `_{name}`"
            )
    return warnings
