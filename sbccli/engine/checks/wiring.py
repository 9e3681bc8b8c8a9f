"""Do the simulator's data reach the model? A misspelt name can let fixed data stand in for them unnoticed."""

import numpy as np

from sbccli.errors import listing, most_alike
from sbccli.experiment.spec import Arm, Scenario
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
