"""Finding a model's observation statements: densities of data, which a replicate can observe once more."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sbccli.expressions.laws import FAMILIES
from sbccli.stan.derivation.densities import (
    NotObservableError,
    StanDensity,
    Typed,
    as_shifted,
    density_of,
    truncation_in,
)
from sbccli.stan.derivation.inlining import inlined
from sbccli.stan.derivation.names import Names, declared_in
from sbccli.stan.derivation.normal_form import with_declared_sizes, with_distinct_locals
from sbccli.stan.derivation.sums import accumulators, added_value, summands
from sbccli.stan.description import Description
from sbccli.stan.syntax.dataflow import TARGET, Dataflow, adds_to_target, inputs_of
from sbccli.stan.syntax.tree import (
    EMPTY,
    MODEL,
    PARAMETERS,
    TRANSFORMED,
    TRANSFORMED_DATA,
    Expr,
    Statement,
    statements_in,
    sum_of,
)


@dataclass(frozen=True, eq=False)
class Observation:
    statement: Statement
    term: Expr
    """What it adds to the target: a density, or a mixture of them."""
    densities: tuple[StanDensity, ...]
    normaliser: Expr | None = None
    """The term that is subtracted for a truncation."""
    totals: Expr | None = None
    """Of a mixture: each component's log weight plus its log density."""
    holder: str = ""
    """The local variable in which a mixture gathers those."""
    is_weighted: bool = False

    @property
    def outcome(self) -> Typed:
        return self.densities[0].outcome


class LeftOut(NamedTuple):
    statement: Statement
    reason: str


class Observations:
    def __init__(self, model: Description) -> None:
        self.model, self.names = model, Names(model.code)
        self.tree = with_declared_sizes(with_distinct_locals(inlined(model.code.tree, self.names), self.names))
        self.body = [*self.tree.block(TRANSFORMED), *self.tree.block(MODEL)]
        self.flow = Dataflow([*self.tree.block(TRANSFORMED_DATA), *self.body])
        self.varying = self.flow.downstream(declared_in(self.tree.block(PARAMETERS)))
        self.accumulators = accumulators(self.body, self.varying)
        self.found: list[Observation] = []
        self.left_out: list[LeftOut] = []
        for statement in statements_in(self.body):
            self._look_at(statement)
        self._note_others()

    def _varies(self, *expressions: Expr) -> bool:
        return bool(self.varying & inputs_of(expressions))

    def _is_of_data(self, call: Expr, statement: Statement) -> bool:
        """A constant counts where the data decide how often it is observed, as the zeros of a hurdle model do."""
        if not call.distribution:
            return False
        if call.is_density and as_shifted(call, self.varying):
            return True
        if (self._varies(call.parts[0]) and not self._is_partly_missing(call.parts[0])) or not self._varies(
            *call.parts[1:]
        ):
            return False
        return bool(call.parts[0].names or self.flow.conditions[statement])

    def _is_partly_missing(self, value: Expr) -> bool:
        """Whether it is a copy of some data, with parameters in the place of the values that are missing."""
        writers = [one for one in statements_in(self.body) if one.assigned == [value.root.text] and one.expressions]
        copied = [one.expressions[-1] for one in writers if one.kind == "declaration" or one.text == "="]
        if value.root.kind != "name" or len(copied) < len(writers) or any(one.root.kind != "name" for one in copied):
            return False
        return not all(map(self._varies, copied)) and not any(self._varies(*one.parts[1:]) for one in (value, *copied))

    def _look_at(self, statement: Statement) -> None:
        value = added_value(statement)
        if statement.kind == "tilde":
            terms = [(statement.calls[0], False)]
        elif value and self.accumulators.issuperset(statement.assigned):
            terms = list(summands(value, self.varying))
        else:
            return
        for term, is_weighted in terms:
            try:
                if observation := self._observation(statement, term):
                    self.found.append(replace(observation, is_weighted=is_weighted))
            except NotObservableError as error:
                self.left_out.append(LeftOut(statement, str(error)))

    def _observation(self, statement: Statement, term: Expr) -> Observation | None:
        if term.kind == "call" and term.text in ("log_mix", "log_sum_exp"):
            return self._mixture(statement, term)
        if not (term.is_density and self._is_of_data(term, statement)):
            return None
        if statement.kind == "tilde":
            return Observation(statement, term, (self._density(statement, term, statement.expressions[1:]),))
        truncation = truncation_in(statement.expressions[-1], term)
        if truncation and term.distribution in FAMILIES:
            density = self._density(statement, term, truncation[1])
            # Several values need a normaliser each, and a difference of two products is not a product of differences.
            is_vectorised = any(argument.type.axes for argument in density.arguments)
            if density.is_one_draw or (is_vectorised and truncation[0].text != "log_diff_exp"):
                return Observation(statement, term, (density,), normaliser=truncation[0])
        return Observation(statement, term, (self._density(statement, term),))

    def _require_fixed_runs(self, statement: Statement) -> None:
        if self.varying & self.flow.conditions[statement]:
            raise NotObservableError("whether it runs depends on a parameter")

    def _density(self, statement: Statement, call: Expr, bounds: Sequence[Expr] = ()) -> StanDensity:
        self._require_fixed_runs(statement)
        return density_of(self.tree, statement, call, bounds, self.varying)

    def _mixture(self, statement: Statement, term: Expr) -> Observation | None:
        totals, holder = _totals_of(term), ""
        if totals.kind == "list":
            pieces = [(statement, total) for total in totals.parts]
        else:
            writers = [one for one in statements_in(self.body) if set(one.assigned) & set(totals.names)]
            pieces = [(one, value) for one in writers if (value := added_value(one)) and self._of_data_in(value)]
            holder = pieces[0][0].assigned[0] if pieces else ""
        calls = [self._of_data_in(total) for _, total in pieces]
        if not any(calls):
            return None
        if any(len(found) != 1 for found in calls) or len({found[0].parts[0] for found in calls}) > 1:
            raise NotObservableError("it is not a mixture of one density of the same value in each component")
        if holder:
            self._check_holder(holder, statement, [writer for writer, _ in pieces])
        densities = tuple(self._density(writer, call) for (writer, _), (call,) in zip(pieces, calls, strict=True))
        if not all(one.is_one_draw and one.is_discrete == densities[0].is_discrete for one in densities):
            raise NotObservableError("its components are not Stan's own densities of a single observation")
        self._require_fixed_runs(statement)
        return Observation(statement, term, densities, totals=totals, holder=holder)

    def _of_data_in(self, total: Expr) -> list[Expr]:
        """A component need not have parameters, as one for outliers may not."""
        terms = (term for sign, term in total.terms() if sign > 0 and term.is_density)
        return [term for term in terms if term.parts[0].names and not self._varies(term.parts[0])]

    def _check_holder(self, holder: str, closing: Statement, writers: Sequence[Statement]) -> None:
        others = (one for one in statements_in(self.body) if one is not closing and holder not in one.assigned)
        is_local = holder not in declared_in(self.tree.block(TRANSFORMED))
        is_by_element = all(one.assigned == [holder] and one.expressions[0].kind == "index" for one in writers)
        if not (is_local and is_by_element) or any(holder in one.reads for one in others):
            raise NotObservableError(_INDIRECT)

    def _note_others(self) -> None:
        """Statements that bear on the target and read an outcome, but do not observe it."""
        observed = {(one.statement, one.call) for observation in self.found for one in observation.densities}
        noted = {statement for statement, _ in self.left_out}
        relevant = self.flow.upstream([TARGET])
        outcomes = {observation.outcome.expression.root.text for observation in self.found}
        for statement in statements_in(self.body):
            if statement in noted or not (adds_to_target(statement) or relevant.intersection(statement.assigned)):
                continue
            own = [observation for observation in self.found if observation.statement is statement]
            normalisers = [call for observation in own for call in (observation.normaliser or EMPTY).calls]
            calls = [call for call in statement.calls if (statement, call) not in observed and call not in normalisers]
            of_data = [call for call in calls if self._is_of_data(call, statement) and call.parts[0].names]
            if any(call.is_density for call in of_data):
                self.left_out.append(LeftOut(statement, _INDIRECT))
            elif of_data:
                self.left_out.append(LeftOut(statement, "it is the probability of a range, as for a censored value"))
            elif adds_to_target(statement) and not own and (read := outcomes & statement.reads):
                self.left_out.append(LeftOut(statement, f"it reads the outcome `{min(read)}` without observing it"))
        self.left_out.sort(key=lambda one: one.statement.start)

    @property
    def likeliest_likelihood(self) -> LeftOut | None:
        """Where nothing can be observed again, the statement that the user would expect to be."""
        if self.left_out:
            return self.left_out[0]
        arrays = {name for name, declared in self.model.interface.inputs.items() if declared.shape}
        adding = [one for one in statements_in(self.body) if adds_to_target(one)]
        reading = [one for one in adding if arrays & self.flow.upstream(one.reads)]
        return LeftOut((reading or adding)[-1], _NO_DENSITY) if adding else None


_INDIRECT = "its density is not added to the target as it is, but combined with others, as in a hidden Markov model"
_NO_DENSITY = "it is not a density of data alone, such as `y ~ d(...)` or `target += d_lpdf(y | ...)`"


def _totals_of(mixture: Expr) -> Expr:
    """Each component's log weight plus its log density: as a list, or as an expression for all of them."""

    def of(function: str, value: Expr) -> Expr:
        return Expr("call", function, (value,))

    match mixture.text, [part.bare for part in mixture.parts]:
        case "log_mix", [weight, first, second]:
            totals = [
                sum_of([(1, of(log, weight)), *part.terms()]) for log, part in (("log", first), ("log1m", second))
            ]
        case "log_mix", [weights, Expr("list", _, parts)]:
            each = (Expr("index", "", (weights.grouped, Expr("literal", str(at + 1)))) for at in range(len(parts)))
            totals = [sum_of([(1, of("log", one)), *part.terms()]) for one, part in zip(each, parts, strict=True)]
        case "log_mix", [weights, densities]:
            return sum_of([(1, of("log", of("to_vector", weights))), (1, of("to_vector", densities))])
        case _, [Expr("list", _, parts)]:
            totals = list(parts)
        case _, [every]:
            return of("to_vector", every)
        case _:
            totals = list(mixture.parts)
    return Expr("list", "[]", tuple(totals))
