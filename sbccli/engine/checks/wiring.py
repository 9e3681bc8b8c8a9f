"""Do the simulator's data reach the model? A misspelt name can let fixed data stand in for them unnoticed."""

import numpy as np

from sbccli.errors import listing, nearest, suggest
from sbccli.experiment.spec import Experiment, Scenario
from sbccli.stan.program import Program
from sbccli.values import Values, is_plain


def check_wiring(
    experiment: Experiment, scenario: Scenario, program: Program, params: Values, observations: Values
) -> list[str]:
    """Returns warnings."""
    spec, data, inputs = scenario.simulator, scenario.data, program.interface.inputs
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
        close = nearest(name, alike)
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


def check_overrides_are_used(experiment: Experiment, scenario: Scenario, programs: list[Program]) -> None:
    data, spec = scenario.data, scenario.simulator
    expressions = [*experiment.derived.values(), *filter(None, [experiment.accept])]
    used = {name for expression in expressions for name in expression.names}
    used |= {name for entry in spec.entries for name in entry.names}
    used |= {name for program in programs for name in program.interface.inputs}
    for name, where in data.added_by_options.items():
        if name not in used and (not spec.python or name.lower() in map(str.lower, used)):
            raise where.error("nothing reads this, so it would change nothing", suggest(name, used))
