"""One line of a YAML simulator: `name[shape]: distribution(...)` or `name[shape]: expression`."""

import numpy as np
from numpy.random import Generator

from sbccli.errors import Location
from sbccli.expressions.batch import check_size, sizes, with_axes
from sbccli.expressions.expression import Scope, blamed_on, check_deterministic, evaluate
from sbccli.expressions.laws import (
    FAMILIES,
    DomainError,
    Law,
    Mixture,
    Plain,
    PointMass,
    Shape,
    Truncated,
    log_density_without,
)
from sbccli.expressions.syntax import Call, ExpressionError, Index, Name, Node, Number, Slice, names_in, parse, walk
from sbccli.values import Array, describe_shape

# Each is the named distribution with `alpha + x @ beta` at this position.
GLMS = {
    "normal_id_glm": ("normal", 0),
    "bernoulli_logit_glm": ("bernoulli_logit", 0),
    "binomial_logit_glm": ("binomial_logit", 1),
    "poisson_log_glm": ("poisson_log", 0),
    "neg_binomial_2_log_glm": ("neg_binomial_2_log", 0),
}


class Entry:
    def __init__(self, key: str, text: str, where: Location) -> None:
        self.where = where
        with blamed_on(where):
            self.name, self.shape = _parse_key(key)
            tree = parse(text)
            self.is_random = _is_distribution(tree)
            self.tree = _checked(tree, self.shape)
        self.names = names_in(Call("", (*self.shape, self.tree)))
        calls = [node.function for node, _ in walk(self.tree) if isinstance(node, Call)]
        self.builds_matrices = any(name.startswith(("gp_", "diag_", "rep_matrix", "multi_")) for name in calls)

    def draw(self, rng: Generator, scope: Scope) -> Array:
        if not self.is_random:
            return self.compute(scope)
        with blamed_on(self.where):
            law = _law(self.tree, scope)
            return law.draw(rng, self._layout(scope, law.layout, law.outcome_shape))

    def compute(self, scope: Scope) -> Array:
        with blamed_on(self.where):
            value = evaluate(self.tree, scope)
            if not self.shape:
                return value
            layout = self._layout(scope, value.shape[1:], ())
            return np.broadcast_to(with_axes(value, len(layout)), (len(value), *layout))

    def log_density(self, value: Array, scope: Scope, left_out: Array | None = None) -> Array:
        """The total for each draw. `left_out` marks cells to integrate out."""
        with blamed_on(self.where):
            try:
                law = _law(self.tree, scope)
                terms = law.log_density(value) if left_out is None else log_density_without(law, value, left_out)
            except np.linalg.LinAlgError as error:
                raise DomainError(str(error)) from None
            return terms.sum(axis=tuple(range(1, terms.ndim)))

    def _layout(self, scope: Scope, given: Shape, outcome: Shape) -> Shape:
        if not self.shape:
            check_size(given + outcome)
            return given
        shape = sizes(*(evaluate(length, scope) for length in self.shape))
        layout = shape[: max(0, len(shape) - len(outcome))]
        pairs = zip(reversed(given), reversed(layout), strict=False)
        if (
            layout + outcome != shape
            or len(given) > len(layout)
            or any(ours not in (1, asked) for ours, asked in pairs)
        ):
            raise ExpressionError(
                f"the left side asks for {describe_shape(shape)}, "
                f"but the right side has {describe_shape(given + outcome)}",
                "brackets on the left give the whole shape, never an element; arguments broadcast along the last axis",
            )
        return layout


def _parse_key(key: str) -> tuple[str, tuple[Node, ...]]:
    try:
        target = parse(key)
    except ExpressionError:
        target = None
    match target:
        case Name(name):
            return name, ()
        case Index(Name(name), lengths) if not any(isinstance(length, Slice) for length in lengths):
            for length in lengths:
                check_deterministic(length)
            return name, lengths
    raise ExpressionError(
        f"`{key}` is not a name", "write `name:` or `name[N, K]:`; inside YAML's { }, put quotes around each side"
    )


def _is_distribution(node: Node) -> bool:
    return isinstance(node, Call) and (node.function in FAMILIES or node.function in GLMS or node.function == "mixture")


def _checked(node: Node, shape: tuple[Node, ...]) -> Node:
    """Refuse what can be refused without values, and spell out the shorthands."""
    if not (isinstance(node, Call) and _is_distribution(node)):
        check_deterministic(node)
        return node
    name, arguments, keywords = node.function, node.arguments, dict(node.keywords)
    if name == "mixture":
        if len(arguments) < 3 or keywords:
            raise ExpressionError(
                "write `mixture(weights, first, second, ...)`, with each component on its own"
                + ("; bounds go on the components" if keywords else "")
            )
        check_deterministic(arguments[0])
        return Call(name, (arguments[0], *(_checked(part, shape) for part in arguments[1:])))

    parameters = list(FAMILIES[GLMS[name][0] if name in GLMS else name].parameters)
    if name in GLMS:
        parameters[GLMS[name][1] : GLMS[name][1] + 1] = ["x", "alpha", "beta"]
    if name.startswith("lkj_") and len(arguments) == 1 and shape:
        arguments = (shape[-1], *arguments)
    if len(arguments) != len(parameters) or keywords.keys() - {"lower", "upper"}:
        raise ExpressionError(
            f"`{name}` takes {len(parameters)} argument(s), in order and without their names",
            f"write `{name}({', '.join(parameters)})`",
        )
    for part in (*arguments, *keywords.values()):
        check_deterministic(part)
    if name in GLMS:
        name, at = GLMS[name]
        x, alpha, beta = arguments[at : at + 3]
        arguments = (*arguments[:at], Call("+", (alpha, Call("@", (x, beta)))), *arguments[at + 3 :])
    if name == "half_student_t" and keywords:
        name, arguments = "student_t", (arguments[0], Number(0), arguments[1])
        keywords["lower"] = Call("fmax", (keywords.get("lower", Number(0)), Number(0)))
    if keywords and not FAMILIES[name].scipy:
        raise ExpressionError(f"`{name}` cannot be truncated")
    return Call(name, arguments, tuple(keywords.items()))


def _law(node: Node, scope: Scope) -> Law:
    if not (isinstance(node, Call) and _is_distribution(node)):
        return PointMass(evaluate(node, scope))
    if node.function == "mixture":
        return Mixture(evaluate(node.arguments[0], scope), [_law(part, scope) for part in node.arguments[1:]])
    plain = Plain(node.function, [evaluate(argument, scope) for argument in node.arguments])
    if not node.keywords:
        return plain
    bounds = {"lower": Number(-np.inf), "upper": Number(np.inf)} | dict(node.keywords)
    return Truncated(plain, evaluate(bounds["lower"], scope), evaluate(bounds["upper"], scope))
