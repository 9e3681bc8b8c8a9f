"""One density of a program, as something to draw from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sbccli.expressions.family import REAL
from sbccli.expressions.laws import FAMILIES
from sbccli.stan.derivation.inlining import can_be_summed, companion, definition_of
from sbccli.stan.derivation.typing_by_stanc import types_at
from sbccli.stan.syntax.tree import EMPTY, Expr, Function, Statement, Tree, Type, sum_of

_BOUNDED_BY = {"uniform": (0, 1), "pareto": (0,), "pareto_type_2": (0,)}
"""The arguments that are ends of the support."""
_GLMS = {
    "normal_id_glm": "normal",
    "bernoulli_logit_glm": "bernoulli_logit",
    "binomial_logit_glm": "binomial_logit",
    "poisson_log_glm": "poisson_log",
    "neg_binomial_2_log_glm": "neg_binomial_2_log",
    "ordered_logistic_glm": "ordered_logistic",
    "categorical_logit_glm": "categorical_logit",
}


class NotObservableError(Exception):
    """The message says why."""


@dataclass(frozen=True)
class Typed:
    expression: Expr
    type: Type

    @property
    def shape(self) -> list[Expr]:
        """Unlike `rows`, `dims` serves every type, and stanli gets it right for a product."""
        axes = list(range(1, self.type.axes + 1))
        if self.type.name == "row_vector":
            # `dims` gives a vector two sizes, as if it were a matrix.
            axes[-1] += 1
        sizes = Expr("call", "dims", (self.expression,))
        return [Expr("index", "", (sizes, Expr("literal", str(axis)))) for axis in axes]

    @property
    def count(self) -> Expr:
        """Of its elements."""
        first, *others = self.shape or [Expr("literal", "1")]
        return Expr("product", " ".join("*" * len(others)), (first, *others)) if others else first

    @property
    def sized_type(self) -> Type:
        arrays = len(self.type.array_sizes)
        return Type(self.type.name, tuple(self.shape[:arrays]), tuple(self.shape[arrays:]))


@dataclass(frozen=True, eq=False)
class StanDensity:
    statement: Statement
    call: Expr
    """As the program has it."""
    family: str
    """Its name in the table of distributions; empty for one of the user's own."""
    outcome: Typed
    arguments: tuple[Typed, ...] = ()
    """Those of the family, followed by the two bounds if it is truncated."""
    is_truncated: bool = False
    own: Function | None = None
    drawn_by: Function | None = None
    """For one of the user's own: its `_rng`, its `_lcdf` to invert, or itself to sum."""
    shift: Typed | None = None
    """What is added to the outcome to give the density's first argument, as `-ndt` in `y - ndt`."""

    @property
    def is_discrete(self) -> bool:
        return self.own.name.endswith("_lpmf") if self.own else FAMILIES[self.family].is_discrete

    @property
    def is_one_draw(self) -> bool:
        return not self.own and self.outcome.type.axes == FAMILIES[self.family].support.axes

    def of(self, outcome: Expr) -> Expr:
        """With all its constants."""
        name = f"{self.call.distribution}_{'lpmf' if self.is_discrete else 'lpdf'}"
        if self.shift:
            outcome = sum_of([(1, outcome), *self.shift.expression.terms()])
        return Expr("call", name, (outcome, *self.call.parts[1:]))


def density_of(
    tree: Tree, statement: Statement, call: Expr, bounds: Sequence[Expr], varying: Collection[str]
) -> StanDensity:
    """`bounds` are those of a truncation, if there is one. Raises NotObservableError."""
    name, (outcome, *arguments) = call.distribution, call.parts
    if own := definition_of(tree, call.text, len(call.parts)):
        return _own_density(tree, statement, call, own, is_truncated=bool(bounds))
    family = _GLMS.get(name, name)
    if {f"{name}_lpdf", f"{name}_lpmf"} & tree.own_functions:
        raise NotObservableError(f"sbc cannot draw from a density that has several definitions, as `{name}` has")
    if family not in FAMILIES:
        raise NotObservableError(f"sbc cannot draw from `{name}`")
    if bounds and FAMILIES[family].scipy is None:
        raise NotObservableError(f"sbc cannot draw from a truncated `{name}`")
    ends = [*bounds, *(arguments[at] for at in _BOUNDED_BY.get(name, ()))]
    shifted = as_shifted(call, varying)
    # A lognormal density fades out so smoothly that NUTS does not notice where it ends.
    has_end = bounds or name in _BOUNDED_BY or not (FAMILIES[family].support is REAL or name == "lognormal")
    if (shifted and has_end) or any(read in varying for end in ends for read in end.names):
        raise NotObservableError("its support depends on a parameter, so a replicate would cut off the posterior")
    if name in _GLMS:
        arguments = _without_glm(name, _typed(tree, statement, arguments))
    if bounds:
        infinities = Expr("call", "negative_infinity"), Expr("call", "positive_infinity")
        arguments += [infinity if end == EMPTY else end for end, infinity in zip(bounds, infinities, strict=True)]
    typed_outcome, *typed = _typed(tree, statement, [outcome, *arguments])
    domains = FAMILIES[family].parameters.values()
    is_vectorised = any(one.type.axes > domain.axes for one, domain in zip(typed, domains, strict=False))
    density = StanDensity(statement, call, family, typed_outcome, tuple(typed), bool(bounds))
    if shifted:
        observed, shift = _typed(tree, statement, shifted)
        if observed.type.name == "row_vector" or observed.type.axes != typed_outcome.type.axes:
            raise NotObservableError("it gives one value several distributions")
        density = replace(density, outcome=observed, shift=shift)
    if is_vectorised and density.is_one_draw and not family.startswith("lkj"):
        raise NotObservableError("it gives one value several distributions")
    return density


def as_shifted(call: Expr, varying: Collection[str]) -> tuple[Expr, Expr] | None:
    """For a density of `y - mu`, which needs no Jacobian: the data, and the rest."""
    family, ((sign, first), *others) = FAMILIES.get(call.distribution), call.parts[0].terms()
    if not family or family.is_discrete or family.support.axes or sign < 0 or not first.names:
        return None
    is_fixed, is_rest_fixed = (not any(name in varying for name in part.names) for part in (first, sum_of(others)))
    return (first, sum_of(others)) if is_fixed and not is_rest_fixed else None


def _own_density(tree: Tree, statement: Statement, call: Expr, own: Function, *, is_truncated: bool) -> StanDensity:
    name, declared = call.distribution, own.arguments[0][1]
    if is_truncated or declared.parts or declared.name.startswith("complex"):
        raise NotObservableError(f"sbc cannot draw from this form of `{name}`")
    drawn_by = own if can_be_summed(own) else companion(tree, own, "rng") or companion(tree, own, "lcdf")
    if not drawn_by or (drawn_by.name.endswith("_lcdf") and declared != Type("real")):
        raise NotObservableError(f"`{own.name}` has no `{name}_rng` with the same arguments to draw from it")
    return StanDensity(statement, call, "", Typed(call.parts[0], declared), own=own, drawn_by=drawn_by)


def _typed(tree: Tree, statement: Statement, expressions: Sequence[Expr]) -> list[Typed]:
    types = types_at(tree, statement, expressions)
    if types is None:
        raise NotObservableError("Stan does not tell the types of its arguments")
    return list(map(Typed, expressions, types, strict=True))


def _without_glm(name: str, typed: Sequence[Typed]) -> list[Expr]:
    """The arguments of the plain distribution, with the linear predictor written out."""
    arguments = [one.expression for one in typed]
    if name == "ordered_logistic_glm":
        return [_times(*arguments[:2]), arguments[2]]
    at = 1 if name == "binomial_logit_glm" else 0
    x, intercept, slopes = arguments[at : at + 3]
    if name == "categorical_logit_glm":
        intercept = Expr("postfix", "'", (intercept.grouped,))
        if typed[0].type.axes == 2:
            intercept = Expr("call", "rep_matrix", (intercept, typed[0].shape[0]))
    return [*arguments[:at], sum_of([(1, intercept), (1, _times(x, slopes))]), *arguments[at + 3 :]]


def _times(first: Expr, second: Expr) -> Expr:
    return Expr("product", "*", (first.grouped, second.grouped))


def truncation_in(total: Expr, call: Expr) -> tuple[Expr, list[Expr]] | None:
    """The term of a sum that normalises this density between two bounds, as brms writes it; and those bounds."""

    def bound(node: Expr, suffix: str) -> Expr | None:
        is_match = node.bare.text == f"{call.distribution}_{suffix}" and node.bare.parts[1:] == call.parts[1:]
        return node.bare.parts[0] if is_match else None

    for sign, term in total.terms():
        lower, upper = bound(term, "lccdf"), bound(term, "lcdf")
        if term.text == "log_diff_exp":
            upper, lower = (bound(part, "lcdf") for part in term.parts)
            if not (lower and upper):
                continue
        if sign < 0 and (lower or upper):
            if lower and call.text.endswith("mf"):
                # Stan's distribution functions count the bound itself as below.
                lower = sum_of([(1, lower), (1, Expr("literal", "1"))])
            return term, [lower or EMPTY, upper or EMPTY]
    return None
