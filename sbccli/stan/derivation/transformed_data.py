"""A program that reports some of a model's transformed data, from only the data that those need."""

from collections.abc import Sequence

from sbccli.stan.derivation.names import Names, declaration
from sbccli.stan.description import Description
from sbccli.stan.syntax.dataflow import Dataflow, only_for
from sbccli.stan.syntax.printing import show_program
from sbccli.stan.syntax.tree import DATA, GENERATED, TRANSFORMED_DATA, Statements, named


def transformed_data_program(model: Description, wanted: Sequence[str]) -> tuple[str, dict[str, str], set[str]]:
    """With the name under which it reports each, and all that they are computed from."""
    tree, names = model.code.tree.only(DATA, TRANSFORMED_DATA), Names(model.code)
    needed = Dataflow([*tree.block(DATA), *tree.block(TRANSFORMED_DATA)]).upstream(wanted)
    reported = {name: names.new(f"{name}_reported") for name in wanted}
    copies = [declaration(model.declarations[name].syntax, new, named(name)) for name, new in reported.items()]
    blocks: dict[str, Statements] = {name: only_for(body, needed) for name, body in tree.blocks.items()}
    return show_program(tree.with_blocks(blocks | {GENERATED: copies})), reported, needed
