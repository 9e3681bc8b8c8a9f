"""The programs that stanli runs in place of the user's, each for something that it cannot do with the whole."""

from dataclasses import dataclass
from functools import cached_property

from sbccli.stan.code import Code
from sbccli.stan.declarations import declarations, in_block
from sbccli.stan.derivation.names import as_locals
from sbccli.stan.stanli.size_checks import with_size_checks
from sbccli.stan.syntax.dataflow import Dataflow
from sbccli.stan.syntax.printing import show_program
from sbccli.stan.syntax.tree import (
    DATA,
    GENERATED,
    PARAMETERS,
    TRANSFORMED_DATA,
    Expr,
    Statement,
    Statements,
    Tree,
    Type,
)

_SIZES = "declared_sizes_of_the_data"


@dataclass(frozen=True)
class Derived:
    code: Code

    @cached_property
    def whole(self) -> str:
        return show_program(self.code.tree)

    @cached_property
    def with_size_checks(self) -> str:
        return show_program(with_size_checks(self.code.tree))

    @cached_property
    def for_sampling(self) -> str:
        """Without generated quantities. Most draws need none, and an error in them would blank the parameters too."""
        return show_program(self.code.tree.with_blocks({GENERATED: ()}))

    @cached_property
    def unconstrained(self) -> str:
        """With parameters that are free of constraints, so that its density has no Jacobian."""
        return show_program(self._unconstrained)

    @cached_property
    def for_density(self) -> str:
        """The same without generated quantities, which can take long to build."""
        return show_program(self._unconstrained.with_blocks({GENERATED: ()}))

    @property
    def _unconstrained(self) -> Tree:
        tree = self.code.tree
        return tree.with_blocks({PARAMETERS: as_locals(tree.block(PARAMETERS))})

    @cached_property
    def parameters(self) -> tuple[str, list[str]]:
        """Only the parameters, to transform them; and the data that this needs."""
        return self._only(PARAMETERS, self.code.tree.block(PARAMETERS))

    @cached_property
    def sizes(self) -> tuple[str, list[str]]:
        """One that reports the declared sizes of the data, in their order; and the data that it needs."""
        sizes = [size for found in in_block(declarations(self.code), DATA).values() for size in found.shape]
        declared = Type("int", (Expr("literal", str(len(sizes))),))
        return self._only(
            GENERATED, [Statement("declaration", _SIZES, (Expr("list", "{}", tuple(sizes)),), (), declared)]
        )

    def _only(self, block: str, body: Statements) -> tuple[str, list[str]]:
        """Such a program seldom needs the simulated data, so one instance of it serves all the fits."""
        tree = self.code.tree.only(DATA, TRANSFORMED_DATA)
        read = Dataflow(tree.block(DATA)).upstream(name for statement in body for name in statement.reads)
        if not any(statement.text in read for statement in tree.block(TRANSFORMED_DATA) if statement.type):
            tree = tree.with_blocks({DATA: [one for one in tree.block(DATA) if one.text in read], TRANSFORMED_DATA: ()})
        return show_program(tree.with_blocks({block: body})), [one.text for one in tree.block(DATA) if one.type]
