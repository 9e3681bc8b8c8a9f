"""A simulator written as entries in the experiment file."""

import copy
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sbccli.errors import SimulationError, suggest
from sbccli.experiment.data import Data
from sbccli.experiment.spec import SimulatorSpec
from sbccli.expressions.entry import Entry
from sbccli.expressions.expression import batch_of_one, evaluate
from sbccli.expressions.syntax import Call, Name
from sbccli.simulators.base import Density, FitView, NoDensityError
from sbccli.values import Array, Values

# Draws are evaluated together, in groups whose largest array has about this many cells.
CELLS_AT_ONCE = 500_000


class YamlSimulator:
    def __init__(self, spec: SimulatorSpec, data: Data) -> None:
        self.spec = spec
        self.entries = spec.entries
        _check_names(self.entries, data)
        read = {name for entry in self.entries for name in entry.names}
        self.data = batch_of_one({name: value for name, value in data.values.items() if name in read})

    def prior(self, rng: Generator) -> Values:
        return self.draw((*self.spec.covariates, *self.spec.prior), rng, {})

    def likelihood(self, rng: Generator, params: Values) -> Values:
        return self.draw(self.spec.likelihood, rng, params)

    def draw(self, entries: Iterable[Entry], rng: Generator, earlier: Values) -> Values:
        scope, drawn = self.data | batch_of_one(earlier), {}
        for entry in entries:
            value = scope[entry.name] = entry.draw(rng, scope)
            drawn[entry.name] = value[0, ...]
            if value.dtype.kind == "f" and not np.isfinite(value).all():
                # A computed truth that is NaN has a rank. Where the data depend on it, they show that.
                if np.isnan(value).any() and (entry.is_random or entry not in self.spec.prior):
                    raise SimulationError(f"{entry.where}: the value is not a number (NaN)")
                if entry.is_random:
                    raise SimulationError(f"{entry.where}: the draw overflowed to infinity")
        return drawn

    def log_likelihood(self, view: FitView) -> Density:
        targets = [entry for entry in self.spec.likelihood if entry.is_random]
        if not targets:
            raise NoDensityError("the simulator's `likelihood` draws nothing")
        return self._density(targets, view)

    def log_joint(self, view: FitView) -> Density:
        unsorted = copy.copy(self)
        unsorted.entries = self._without_sorting(view.parameters)
        return unsorted._log_joint(view)

    def _without_sorting(self, parameters: Collection[str]) -> tuple[Entry, ...]:
        """Independent draws from one distribution have the same density when sorted, up to a constant."""
        entries = {entry.name: entry for entry in self.entries}
        for name in parameters:
            match entries[name].tree if name in entries else None:
                case Call("sort_asc", (Name(inner),)) if inner in entries and self._is_common(entries[inner]):
                    if sum(inner in entry.names for entry in self.entries) == 1:
                        entries[name] = copy.copy(entries.pop(inner))
                        entries[name].name = name
        return tuple(entries.values())

    def _is_common(self, entry: Entry) -> bool:
        """Whether all its cells have one distribution, whose arguments are fixed numbers."""
        if not (entry.is_random and isinstance(entry.tree, Call)) or entry.tree.function == "mixture":
            return False
        defined = {other.name for other in self.entries}
        arguments = [*entry.tree.arguments, *(bound for _, bound in entry.tree.keywords)]
        return not defined & set(entry.names) and all(evaluate(node, self.data).size == 1 for node in arguments)

    def _log_joint(self, view: FitView) -> Density:
        random = {entry.name: entry for entry in self.entries if entry.is_random}
        if computed := sorted(view.parameters - random.keys()):
            raise NoDensityError(f"the simulator does not draw `{computed[0]}` from a distribution of its own")
        unseen_covariates = {entry.name for entry in self.spec.covariates} - view.received - view.parameters
        targets = [entry for name, entry in random.items() if name not in unseen_covariates]
        if extra := [entry.name for entry in targets if entry.name not in view.received | view.parameters]:
            raise NoDensityError(f"the simulator draws `{extra[0]}`, which is not a parameter of the model")
        return self._density(targets, view)

    def _density(self, targets: Sequence[Entry], view: FitView) -> Density:
        """Decide, entry by entry, whether to take it from the data, read it from the draws or recompute it."""
        targets = [entry for entry in targets if entry.name not in view.wholly_unread]
        if not targets:
            raise NoDensityError("all that the simulator draws is listed under `unused_data`")
        self._require_independence_of(view.unread, (view.received - view.wholly_unread) | view.parameters)
        actions: dict[str, str] = {}
        inputs: dict[str, set[str]] = {}
        hidden_source: dict[str, str] = {}
        varying: set[str] = set()
        for entry in self.entries:
            name = entry.name
            inputs[name] = {other for other in entry.names if other in inputs}
            hidden = [hidden_source[other] for other in entry.names if other in hidden_source]
            computable = not entry.is_random and not hidden
            if name in view.received:
                actions[name] = "take"
            elif name in view.reported and not (computable and inputs[name] & varying and name not in view.parameters):
                actions[name] = "read"
            elif computable:
                actions[name] = "compute"
            else:
                hidden_source[name] = name if entry.is_random else hidden[0]
            if actions.get(name) == "read" or (actions.get(name) == "compute" and inputs[name] & varying):
                varying.add(name)

        scored = {entry.name for entry in targets}
        needed = set(scored)
        for entry in reversed(self.entries):
            if entry.name in needed and entry.name in hidden_source:
                latent = next(other for other in self.entries if other.name == hidden_source[entry.name])
                is_label = isinstance(latent.tree, Call) and latent.tree.function.startswith(
                    ("categorical", "bernoulli")
                )
                hint = " (`mixture()` would sum such labels out)" if is_label else ""
                raise NoDensityError(f"the fit neither receives nor reports `{latent.name}`{hint}")
            if entry.name in scored or (entry.name in needed and actions[entry.name] == "compute"):
                needed |= inputs[entry.name]
        steps = tuple(
            (entry, actions[entry.name], entry.name in scored) for entry in self.entries if entry.name in needed
        )
        return _EntryDensity(self.data, steps, view.unread)

    def _require_independence_of(self, unread: Collection[str], seen: Collection[str]) -> None:
        """Unread cells drop out of the density only if nothing else tells of them, as a censoring indicator does."""
        sources = {name: name for name in unread}
        for entry in self.entries:
            if source := next((sources[name] for name in entry.names if name in sources), None):
                if entry.name in seen:
                    raise NoDensityError(f"`{entry.name}` depends on `{source}`, which is listed under `unused_data`")
                sources.setdefault(entry.name, source)


@dataclass(frozen=True)
class _EntryDensity:
    data: Values
    steps: tuple[tuple[Entry, str, bool], ...]
    unread: dict[str, Array]

    def __call__(self, received: Values, draws: Values) -> Array:
        count = len(next(iter(draws.values())))
        sizes = [
            np.size(received[entry.name]) for entry, action, _ in self.steps if action == "take" and entry.is_random
        ]
        # Vectors of n may go through matrices of n by n, as in a Gaussian process.
        largest = max(sizes, default=1) ** (2 if any(entry.builds_matrices for entry, _, _ in self.steps) else 1)
        step = max(1, CELLS_AT_ONCE // max(1, largest))
        return np.concatenate(
            [self._rows(received, draws, start, min(start + step, count)) for start in range(0, count, step)]
        )

    def _rows(self, received: Values, draws: Values, start: int, stop: int) -> Array:
        try:
            return np.broadcast_to(self._total(received, draws, slice(start, stop)), stop - start)
        except SimulationError:
            # Some draw is impossible for the simulator, such as a covariance that is not positive definite.
            if stop - start == 1:
                return np.array([-np.inf])
            return np.concatenate([self._rows(received, draws, row, row + 1) for row in range(start, stop)])

    @np.errstate(invalid="ignore")
    def _total(self, received: Values, draws: Values, rows: slice) -> Array:
        scope, total = dict(self.data), np.zeros(1)
        for entry, action, is_scored in self.steps:
            if action == "compute":
                value = entry.compute(scope)
            else:
                value = received[entry.name][None] if action == "take" else draws[entry.name][rows]
            if is_scored:
                total = total + entry.log_density(value, scope, self.unread.get(entry.name))
            scope[entry.name] = value
        return total


def _check_names(entries: Sequence[Entry], data: Data) -> None:
    defined: dict[str, Entry] = {}
    for entry in entries:
        if entry.name in defined:
            raise entry.where.error(
                f"`{entry.name}` is already defined on line {defined[entry.name].where.line}",
                "define a name once; brackets on the left are a shape, so give elements in a list: `normal(0, [1, 5])`",
            )
        for name in entry.names:
            if name in defined or name in data.values:
                continue
            data.require_numbers([name])
            if name == entry.name:
                raise entry.where.error(f"`{name}` refers to itself", "write a recursion in a Python or Stan simulator")
            if any(later.name == name for later in entries):
                raise entry.where.error(f"`{name}` is used before it is defined", "entries run from top to bottom")
            fix = suggest(name, [*defined, *data.values], "add it to `data`, or define it in an earlier entry")
            raise entry.where.error(f"`{name}` is not defined", fix)
        defined[entry.name] = entry
