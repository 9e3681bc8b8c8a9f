"""From a syntax tree back to Stan code that a person can read."""

from collections.abc import Iterator, Sequence

from sbccli.stan.syntax.tree import BLOCKS, Expr, Statement, Statements, Tree, Type

INDENT = "  "


def show(node: Expr) -> str:
    parts = [show(part) for part in node.parts]
    match node.kind:
        case "call" if node.distribution and len(parts) > 1:
            return f"{node.text}({parts[0]} | {', '.join(parts[1:])})"
        case "call":
            return f"{node.text}({', '.join(parts)})"
        case "index":
            return f"{parts[0]}[{', '.join(part or ':' for part in parts[1:])}]"
        case "range":
            return ":".join(parts)
        case "group":
            return f"({parts[0]})"
        case "list" if node.text == "()" and len(parts) == 1:
            return f"({parts[0]},)"
        case "list":
            return f"{node.text[0]}{', '.join(parts)}{node.text[1]}"
        case "prefix":
            return node.text + parts[0]
        case "postfix":
            return parts[0] + node.text
        case "choice":
            return f"{parts[0]} ? {parts[1]} : {parts[2]}"
        case "condition" | "sum" | "product" | "power":
            return parts[0] + "".join(map(" {} {}".format, node.text.split(), parts[1:], strict=True))
    return node.text


def _listed(nodes: Sequence[Expr]) -> str:
    return ", ".join(map(show, nodes))


def show_type(declared: Type) -> str:
    text = f"array[{_listed(declared.array_sizes)}] {declared.name}" if declared.array_sizes else declared.name
    if declared.parts:
        text += f"({', '.join(map(show_type, declared.parts))}{',' if len(declared.parts) == 1 else ''})"
    if declared.bounds:
        text += f"<{', '.join(f'{key}={show(bound)}' for key, bound in declared.bounds)}>"
    return f"{text}[{_listed(declared.sizes)}]" if declared.sizes else text


def first_line(statement: Statement) -> str:
    """All of a simple statement, and the head of any other."""
    shown = [show(expression) for expression in statement.expressions]
    match statement.kind:
        case "declaration" if statement.type:
            return f"{show_type(statement.type)} {' = '.join([statement.text, *shown])};"
        case "assignment":
            return f"{shown[0]} {statement.text} {shown[1]};"
        case "target":
            return f"target += {shown[0]};"
        case "tilde":
            call, truncation = statement.expressions[0], f" T[{', '.join(shown[1:])}]" if shown[1:] else ""
            return f"{show(call.parts[0])} ~ {call.text}({_listed(call.parts[1:])}){truncation};"
        case "call":
            return f"{shown[0]};"
        case "return" | "break" | "continue":
            return f"{' '.join([statement.kind, *shown])};"
        case "if" | "while":
            return f"{statement.kind} ({shown[0]}) {{"
        case "for":
            return f"for ({statement.text} in {':'.join(shown)}) {{"
        case "block":
            return f"profile({statement.text}) {{" if statement.text else "{"
        case "skip":
            return ";"
    return statement.text


def _lines(statement: Statement) -> Iterator[str]:
    yield from first_line(statement).splitlines()
    if statement.kind == "block":
        yield from _indented(statement.body)
        yield "}"
    elif statement.body:
        yield from _indented(statement.body[0].body)
        for otherwise in statement.body[1:]:
            yield "} else {"
            yield from _indented(otherwise.body)
        yield "}"


def _indented(body: Statements) -> Iterator[str]:
    return (INDENT + line for statement in body for line in _lines(statement))


def show_program(tree: Tree, heading: str = "") -> str:
    lines = [f"// {line}" for line in heading.splitlines()]
    if tree.functions_text:
        lines += ["functions {", *_by_braces(tree.functions_text.replace("}\nelse ", "} else ").splitlines()), "}"]
    for name in BLOCKS:
        if tree.block(name):
            lines += [f"{name} {{", *_indented(tree.block(name)), "}"]
    return "".join(f"{line}\n" for line in lines)


def _by_braces(lines: Sequence[str]) -> Iterator[str]:
    depth = 1
    for line in lines:
        depth -= line.startswith("}") or line.endswith("}")
        yield INDENT * depth + line
        depth += line.endswith("{")
