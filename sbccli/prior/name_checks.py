"""Do the simulator's names reach the model? A misspelt one lets fixed data stand in, or leaves a quantity untested."""

from collections.abc import Collection

import numpy as np

from sbccli.errors import intended, listing, most_alike
from sbccli.experiment.spec import Arm, Experiment, FitOrigin, Scenario, SimulatorSpec
from sbccli.stan.declarations import is_replicate_name
from sbccli.stan.program import Program
from sbccli.values import Values, is_plain


def check_data_reach_model(
    scenario: Scenario, arm: Arm, program: Program, params: Values, observations: Values
) -> list[str]:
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
    unused = [name for name in observations if name not in read | inputs.keys() | program.interface.outputs.keys()]
    entries, warnings = {entry.name: entry for entry in spec.likelihood}, []
    for name in unused:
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
        # What Python or Stan code reads is not known, so only a similar name suggests a misspelling.
        if close:
            warnings.append(f"{problem}; is one name misspelt?")
    return warnings


def check_unused_truths(
    experiment: Experiment, scenario: Scenario, unused: Collection[str], outputs_without_truth: Collection[str]
) -> list[str]:
    """`unused` are the simulator's names that no arm receives or reports. Returns warnings."""
    spec = scenario.simulator
    entries = {entry.name: entry for entry in spec.entries}
    read = {name for entry in spec.entries for name in entry.names}
    read |= {name for expression in experiment.expressions for name in expression.names}
    lacking = [name for name in outputs_without_truth if name != experiment.log_lik and not is_replicate_name(name)]
    warnings = []
    for name in unused:
        if name.startswith("_") or name in read or not lacking:
            continue
        # What Python or Stan code reads is not known, so only a similar name suggests a misspelling.
        is_surely_unused = name in entries and not spec.stan
        if is_surely_unused and (output := intended(name, lacking)):
            raise entries[name].where.error(
                f"nothing uses `{name}`, while the model's `{output}` has no truth and would not be tested",
                f"rename it to `{output}`; if it is meant to be unused, call it `_{name}`",
            )
        if output := most_alike(name, lacking):
            warnings.append(
                f"the model has no `{name}`, and the simulator no `{output}`, so neither is tested. "
                "If they are one quantity, give them one name"
            )
        elif is_surely_unused:
            warnings.append(
                f"nothing uses the simulator's `{name}`, so it is not tested; the model's {listing(lacking, 4)} has "
                f"no truth. If it is meant to be unused, call it `_{name}`"
            )
    return warnings


def given_to_fitter(
    spec: SimulatorSpec, arm: Arm, function: FitOrigin, params: Values, observations: Values
) -> list[str]:
    """A Python `prior` does not tell its covariates from its truths, unless they replace fixed data."""
    covariates = params.keys() & arm.data.values.keys() if spec.python else {entry.name for entry in spec.covariates}
    names = [name for name in params if name in covariates] + list(observations)
    if all(name.startswith("_") for name in observations):
        raise spec.where.error(f"nothing that the likelihood simulates reaches {function}", "remove a leading `_`")
    return [name for name in names if not name.startswith("_")]


def intermediate_entries(spec: SimulatorSpec, reads: frozenset[str]) -> set[str]:
    """Entries that the fitter is handed, but that are steps on the way to the data and not data.

    A density that took them as known would depend on the truth, and fail a correct fit.
    """
    of_truth = {entry.name for entry in spec.prior}
    of_chance: set[str] = set()
    for entry in spec.likelihood:
        if entry.is_random or of_chance & set(entry.names):
            of_chance.add(entry.name)
        elif of_truth & set(entry.names):
            of_truth.add(entry.name)
    return (spec.likelihood_steps - reads) | of_truth


def unread_warnings(
    spec: SimulatorSpec, arm: Arm, reads: frozenset[str], observations: Values, received: frozenset[str]
) -> list[str]:
    if not reads & observations.keys():
        return [f"{arm.fit.python} reads none of the simulated data"]
    drawn = {entry.name for entry in spec.likelihood if entry.is_random} & received
    if reads & drawn and (unread := sorted(drawn - reads - arm.unused_data.keys())):
        return [
            f"{arm.fit.python} does not read the simulated {listing(unread)}. If that is meant, as for held-out rows, "
            f"add `unused_data: [{', '.join(unread)}]`"
        ]
    return []
