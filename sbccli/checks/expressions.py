"""Can the experiment's own expressions be evaluated?"""

from collections.abc import Collection

from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.errors import suggest
from sbccli.experiment.data import Data
from sbccli.experiment.spec import Experiment
from sbccli.expressions.expression import Expression, batch_of_one
from sbccli.values import describe_shape


def require_defined(expression: Expression, data: Data, simulated: Collection[str] = ()) -> None:
    for name in expression.names:
        if name not in simulated and name not in data.values:
            data.require_numbers([name])
            raise expression.where.error(
                f"`{name}` is not defined", suggest(name, [*simulated, *data.values], "add it to `data`")
            )


def check_splits(experiment: Experiment, trials: TrialDatasets, received: Collection[str]) -> None:
    """`split_by` may look only at what the fit receives: ranks are uniform given the data, but not given the truth."""
    data, simulated = trials.source.data, trials.first(1)[0].values
    for expression in experiment.split_by.values():
        for name in expression.names:
            if name in simulated and name not in received:
                raise expression.where.error(
                    f"it reads `{name}`, which the fit does not receive, so a correct model would look wrong",
                    "split by a summary of the data",
                )
            if name in simulated and experiment.flat_prior:
                raise expression.where.error(
                    "with the fixed truth of `flat_prior`, this would make a correct model fail"
                )
        require_defined(expression, data, simulated)
        (value,) = expression.evaluate(batch_of_one(data.values | simulated))
        if value.shape or value.dtype.kind == "c":
            raise expression.where.error(
                f"this gives {describe_shape(value.shape)}, not one real number",
                "reduce it, as with `mean()` or `sd()`",
            )
