"""What can be said against a derivation before anything is fitted, and what the user can do instead."""

import textwrap

from sbccli.checks.context import CheckContext
from sbccli.errors import InputError
from sbccli.experiment.data import Data
from sbccli.experiment.document import TO_FILL_IN
from sbccli.experiment.spec import StanSource
from sbccli.stan.derivation.observations import LeftOut, Observations
from sbccli.stan.syntax.dataflow import RANDOM, TARGET, inputs_of
from sbccli.stan.syntax.printing import first_line
from sbccli.stan.syntax.tree import TRANSFORMED_DATA, Statement, statements_in
from sbccli.stan.template import Template

_SPLIT = (
    "split it in two: a simulator whose `generated quantities` draw the parameters and the data, under the model's "
    "names for them; and the model, with those data in its `data` block. Then write an experiment with `model:` and "
    "`simulator: {stan: simulator.stan}`"
)


def observations_of(context: CheckContext, source: StanSource, data: Data, *, is_posterior: bool) -> Observations:
    """Raises InputError unless there is one to observe again."""
    observations = context.observations(source)
    _check_data_are_fixed(observations)
    if not observations.found:
        raise nothing_to_observe(observations, data, is_posterior=is_posterior)
    if not data.values and observations.model.interface.inputs:
        raise source.where.error(
            f"{observations.model.name} needs its observed data", "give them with `--data`, or under `data:`"
        )
    return observations


def _check_data_are_fixed(observations: Observations) -> None:
    relevant = observations.flow.upstream([TARGET])
    for statement in statements_in(observations.tree.block(TRANSFORMED_DATA)):
        if RANDOM in inputs_of(statement.expressions) and relevant.intersection(statement.assigned):
            model = observations.model
            is_rstan = any(name.endswith("_") for name in model.declarations)
            form = "has the form that `rstan::sbc` takes, and " if is_rstan else ""
            raise observations.model.where(statement).error(
                f"{model.name} {form}draws `{statement.assigned[0]}` anew in each fit, so it has no fixed data", _SPLIT
            )


def nothing_to_observe(observations: Observations, data: Data, *, is_posterior: bool) -> InputError:
    first = observations.likeliest_likelihood
    if observations.found and not observations.left_out:
        first = LeftOut(observations.found[0].statement, "with these data it does not run, or observes nothing")
    if first is None:
        return observations.model.source.where.error(f"{observations.model.name} has no statement about any data")
    return refusal(observations, *first, data, is_posterior=is_posterior)


def refusal(
    observations: Observations, statement: Statement, reason: str, data: Data, *, is_posterior: bool
) -> InputError:
    model = observations.model
    files = dict.fromkeys(data.places[name].file for name in data.from_files)
    template = Template(model, model.source.file.shown, next(iter(files), "data.json"), data)
    text = textwrap.indent(template.with_own_simulator(is_posterior=is_posterior), "    ").rstrip()
    shown, name = (
        textwrap.shorten(first_line(statement), 150, placeholder=" ..."),
        f"{model.source.file.path.stem}.yaml",
    )
    return observations.model.where(statement).error(
        f"sbc cannot derive a simulator from `{shown}`: {reason}",
        f"write the simulator yourself. Save this as {name}, and fill in any {TO_FILL_IN}:\n\n{text}",
    )
