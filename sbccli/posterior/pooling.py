"""Putting a replicate together with the observed data."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sbccli.errors import SimulationError
from sbccli.experiment.data import Data
from sbccli.experiment.spec import PoolSpec, PythonFunction
from sbccli.experiment.user_code import UserCodeError, call, data_for_python, for_python, load_function
from sbccli.values import Values, as_value, has_nan, same_value


@dataclass(frozen=True)
class Pool:
    spec: PoolSpec
    data: Data

    def moved(self, replicated: Values) -> Values:
        """The whole replicate, with its groups numbered after the observed ones."""
        observed, whole = self.data.values, self.data.values | replicated
        return whole | {labels: whole[labels] + observed[size] for labels, size in self.spec.groups.items()}

    def __call__(self, replicated: Values) -> Values:
        """What the pooled data have in place of the observed. `replicated` is what the replicate has in their place."""
        if self.spec.replaces:
            return replicated
        spec, observed, replicate = self.spec, self.data.values, self.moved(replicated)
        pooled = {size: np.asarray(observed[size] + replicate[size]) for size in (*spec.sizes, *spec.groups.values())}
        pooled |= {new: replicate[old] for new, old in spec.renamed.items()}
        for name in spec.stacked:
            if replicate[name].ndim == 0 or replicate[name].shape[1:] != observed[name].shape[1:]:
                raise spec.where.error(
                    f"`{name}` has the shape {list(observed[name].shape)} in the data, "
                    f"but {list(replicate[name].shape)} in the replicate",
                    f"in a YAML simulator, the size goes on the left, as in `{name}[N]:`",
                )
            pooled[name] = np.concatenate([observed[name], replicate[name]])
        return pooled | self._by_function(spec.python, replicate) if spec.python else pooled

    def _by_function(self, function: PythonFunction, replicate: Values) -> Values:
        parts = data_for_python(self.data), data_for_python(self.data) | for_python(replicate)
        try:
            returned = call(load_function(function, "observed, replicate"), function.file, *parts)
        except UserCodeError as error:
            raise error.during(f"{function.name}(observed, replicate)") from None
        if not isinstance(returned, Mapping):
            raise function.where.error(
                f"{function} returns {type(returned).__name__}", "return the pooled data as a dict"
            )
        pooled = {}
        for name in returned:
            if name in self.data.others:
                if not np.array_equal(
                    np.array(returned[name], dtype=object), np.array(self.data.labels[name], dtype=object)
                ):
                    raise function.where.error(
                        f"{function} changes `{name}`, but only numbers can be pooled", "code its labels as 1, 2, ..."
                    )
                continue
            try:
                value = as_value(returned[name])
            except ValueError as error:
                raise function.where.error(f"{function} returns no array of numbers for `{name}`: {error}") from None
            if name in self.data.values and same_value(value, self.data.values[name]):
                continue
            if has_nan(value):
                raise SimulationError(f"{function} returns NaN in `{name}`")
            pooled[str(name)] = value
        return pooled
