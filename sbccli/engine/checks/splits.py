"""`split_by` may look only at what the fit receives: ranks are uniform given the data, but not given the truth."""

from collections.abc import Collection

from sbccli.engine.checks.probes import Probes
from sbccli.errors import suggest
from sbccli.experiment.spec import Experiment
from sbccli.expressions.expression import batch_of_one
from sbccli.values import describe_shape


def check_splits(experiment: Experiment, probes: Probes, received: Collection[str]) -> None:
    data, simulated = probes.source.data, probes.first(1)[0].values
    for expression in experiment.split_by.values():
        for name in expression.names:
            if name in simulated and name not in received:
                raise expression.where.error(
                    f"it reads `{name}`, which the fit does not receive, so a correct model would look wrong",
                    "split by a summary of the data",
                )
            if name in simulated and experiment.flat_prior:
                raise expression.where.error("with the fixed truth of `flat_prior`, splitting fails a correct model")
            if name not in simulated and name not in data.values:
                data.require_numbers([name])
                raise expression.where.error(f"`{name}` is not defined", suggest(name, [*received, *data.values]))
        (value,) = expression.evaluate(batch_of_one(data.values | simulated))
        if value.shape or value.dtype.kind == "c":
            raise expression.where.error(
                f"this gives {describe_shape(value.shape)}, not one real number",
                "reduce it, as with `mean()` or `sd()`",
            )
