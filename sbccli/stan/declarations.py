"""The declarations of a Stan program, with the sizes and bounds that `stanc --info` leaves out."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_BLOCK = re.compile(r"^([a-z ]+) \{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_REPLICATE = r"_?(rep|pred|sim|tilde|new|ppc|replicated?)"
_TYPES = (
    "int|real|complex|(?:complex_)?(?:row_)?vector|(?:complex_)?matrix|simplex|(?:positive_)?ordered|unit_vector|"
    "sum_to_zero_(?:vector|matrix)|(?:corr|cov|row_stochastic|column_stochastic)_matrix|cholesky_factor_co(?:rr|v)|tuple"
)
# It is matched against text in which whatever is nested has been blanked, so brackets need no counting.
_DECLARATION = re.compile(
    rf"^  (?:array\[(?P<outer>[^\]]*)\] )?(?P<type>{_TYPES})(?:<(?P<limits>[^>]*)>)?"
    r"(?:\[(?P<inner>[^\]]*)\]|\([^)]*\))? (?P<names>[^;]*);",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Declared:
    block: str
    type: str
    sizes: tuple[str, ...]
    lower: str | None
    upper: str | None


def blocks(formatted: str) -> dict[str, str]:
    """`formatted` is what `stanc --auto-format` gives, with includes in place and no comments."""
    return dict(_BLOCK.findall(formatted))


def declarations(formatted: str) -> dict[str, Declared]:
    found = {}
    for block, text in blocks(formatted).items():
        if block in ("functions", "model"):
            continue
        for match in _DECLARATION.finditer(_blanked(text)):
            outer, limits, inner, names = (
                list(split_at_commas(text[slice(*match.span(group))]))
                for group in ("outer", "limits", "inner", "names")
            )
            bounds = {key.strip(): value.strip() for key, _, value in (limit.partition("=") for limit in limits)}
            for name in names:
                declared = Declared(block, match["type"], (*outer, *inner), bounds.get("lower"), bounds.get("upper"))
                found[name.partition("=")[0].strip()] = declared
    return found


def explained(formatted: str) -> list[str]:
    """What stands on the left of each `~`, or before the bar of a density, without its indices."""
    code = "\n".join(blocks(formatted).get(block, "") for block in ("transformed parameters", "model"))
    # What is subtracted is the bound of a truncation.
    code = re.sub(r"-\s*\w+_lc?cdf\(", "(", code)
    lefts = re.findall(r"^\s*(.*?) ~ ", code, re.MULTILINE) + re.findall(r"_l(?:u?p[dm]f|c?cdf)\(([^|;]*)\|", code)
    return [re.sub(r"\[.*\]", "", left).strip() for left in lefts]


def replicates(declared: Mapping[str, Declared]) -> dict[str, str]:
    """For each data variable that seems to have one, the generated quantity that replicates it."""
    generated = {name: found for name, found in declared.items() if found.block == "generated quantities"}
    return {
        outcome: name
        for outcome, data in declared.items()
        for name in reversed(generated)
        if data.block == "data" and re.fullmatch(outcome + _REPLICATE, name) and generated[name].sizes == data.sizes
    }


def is_replicate_name(name: str) -> bool:
    return bool(re.fullmatch(".+" + _REPLICATE, name))


def split_at_commas(text: str) -> Iterator[str]:
    if not text:
        return
    start = 0
    for part in _blanked(text).split(","):
        yield " ".join(text[start : start + len(part)].split())
        start += len(part) + 1


def _blanked(text: str) -> str:
    """With strings and the inside of brackets replaced by as many dots."""
    depth, characters = 0, []
    for character in re.sub(r'"[^"]*"', lambda string: "." * len(string[0]), text):
        depth -= character in ")]}"
        characters.append("." if depth else character)
        depth += character in "([{"
    return "".join(characters)
