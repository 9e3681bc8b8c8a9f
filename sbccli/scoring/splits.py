"""`split_by`: the halves of a run below and above the median of a summary of the data."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from sbccli.errors import InputError, Location
from sbccli.expressions.expression import Expression, batch_of_one
from sbccli.store.codec import decode
from sbccli.store.database import Store
from sbccli.store.record import ArmRecord, RunRecord, ScenarioRecord
from sbccli.values import Array


def split_values(store: Store, record: RunRecord, scenario: ScenarioRecord, arm: ArmRecord) -> dict[str, Array]:
    """Indexed by simulation; NaN where it has no dataset or no value."""
    expressions = {name: Expression(text, Location("split_by", None, name)) for name, text in record.split_by.items()}
    values = {name: np.full(record.last_sim + 1, np.nan) for name in expressions}
    if not expressions:
        return values
    for sim, dataset in store.datasets(scenario.datasets_of(arm), record.last_sim):
        scope = batch_of_one(scenario.data | decode(dataset))
        for name, expression in expressions.items():
            with suppress(InputError):
                values[name][sim] = expression.evaluate(scope).item()
    return values


def halves(name: str, values: Array) -> Iterator[tuple[str, Array]]:
    """Each half's name and mask; none if all the values are the same."""
    known = values[~np.isnan(values)]
    if not len(known) or known.min() == known.max():
        return
    median = np.quantile(known, 0.5, method="lower")
    # Where most values equal the largest, none would be above the median.
    limit = median if median < known.max() else known[known < median].max()
    yield f"low {name}", values <= limit
    yield f"high {name}", values > limit
