"""Rewriting a program, with the same meaning, so that its names show what depends on what."""

from dataclasses import replace

from sbccli.stan.derivation.names import Names, declared_in
from sbccli.stan.syntax.tree import (
    DATA,
    GENERATED,
    MODEL,
    TRANSFORMED,
    Expr,
    Statement,
    Statements,
    Tree,
    edited,
    named,
    renamed,
)


def with_distinct_locals(tree: Tree, names: Names) -> Tree:
    """So that a name stands for one variable, and not for several in different braces."""
    seen = {name for block, body in tree.blocks.items() if block != GENERATED for name in declared_in(body)}

    def distinct(statement: Statement) -> Statements | None:
        is_element = statement.kind == "for" and len(statement.expressions) == 1
        own = [statement.text] if is_element else declared_in(statement.body)
        twins = {name: named(names.new(name)) for name in own if name in seen}
        seen.update(own)
        if not twins:
            return None
        (changed,) = renamed([statement], twins)
        return [replace(changed, body=edited(changed.body, distinct))]

    return tree.with_blocks({block: edited(tree.block(block), distinct) for block in (TRANSFORMED, MODEL)})


def with_declared_sizes(tree: Tree) -> Tree:
    """With `N` for `size(y)`, so that asking for the size of some data does not count as reading them."""
    types = {statement.text: statement.type for statement in tree.block(DATA) if statement.type}

    def declared_size(node: Expr) -> Expr | None:
        if node.kind != "call" or len(node.parts) != 1 or node.parts[0].kind != "name":
            return None
        declared = types.get(node.parts[0].text)
        if not declared or not (shape := (*declared.array_sizes, *declared.own_shape)):
            return None
        is_first = {
            "size": bool(declared.array_sizes) or len(shape) == 1,
            "num_elements": len(shape) == 1 and not declared.parts,
            "rows": declared.name != "row_vector",
        }
        if node.text == "cols" and len(shape) == 2:
            return shape[1].grouped
        return shape[0].grouped if is_first.get(node.text) else None

    return tree.with_blocks(
        {name: [one.with_expressions(declared_size) for one in body] for name, body in tree.blocks.items()}
    )
