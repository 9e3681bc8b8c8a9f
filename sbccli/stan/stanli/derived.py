"""The programs that stanli runs in place of the user's, each for something that it cannot do with the whole."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from sbccli.stan.code import Code, as_text
from sbccli.stan.declarations import Declared, declarations, in_block
from sbccli.stan.stanli.size_checks import with_size_checks

_SIZES = "declared_sizes_of_the_data"


@dataclass(frozen=True)
class Derived:
    code: Code

    @cached_property
    def _blocks(self) -> dict[str, str]:
        return {name: as_text(self.code.block(name)) for name in self.code.spans}

    @cached_property
    def _declared(self) -> dict[str, Declared]:
        return declarations(self.code)

    @cached_property
    def whole(self) -> str:
        return _program(self._blocks)

    @cached_property
    def with_size_checks(self) -> str:
        return _program(with_size_checks(self.code))

    @cached_property
    def for_sampling(self) -> str:
        """Without generated quantities. Most draws need none, and an error in them would blank the parameters too."""
        return _program({name: text for name, text in self._blocks.items() if name != "generated quantities"})

    @cached_property
    def unconstrained(self) -> str:
        """With parameters that are free of constraints, so that its density has no Jacobian."""
        free = " ".join(
            f"{_without_constraint(found)} {name};" for name, found in in_block(self._declared, "parameters").items()
        )
        return _program({name: free if name == "parameters" else text for name, text in self._blocks.items()})

    @cached_property
    def parameters(self) -> tuple[str, list[str]]:
        """Only the parameters, to transform them; and the data that this needs."""
        return self._only("parameters", self._blocks.get("parameters", ""))

    @cached_property
    def sizes(self) -> tuple[str, list[str]]:
        """One that reports the declared sizes of the data, in their order; and the data that it needs."""
        sizes = [size for found in in_block(self._declared, "data").values() for size in found.shape]
        return self._only("generated quantities", f"array[{len(sizes)}] int {_SIZES} = {{{', '.join(sizes)}}};")

    def _only(self, block: str, text: str) -> tuple[str, list[str]]:
        """Such a program seldom needs the simulated data, so one instance of it serves all the fits."""
        data, read = in_block(self._declared, "data"), _names([text])
        for name in reversed(data):
            if name in read:
                read |= _names([as_text(data[name].tokens)])
        blocks = {"functions": self._blocks.get("functions", "")}
        if read & in_block(self._declared, "transformed data").keys():
            blocks |= {name: self._blocks.get(name, "") for name in ("data", "transformed data")}
        else:
            data = {name: found for name, found in data.items() if name in read}
            blocks["data"] = " ".join(f"{as_text(found.tokens)} {name};" for name, found in data.items())
        return _program(blocks | {block: text}), list(data)


def _program(blocks: Mapping[str, str]) -> str:
    return "".join(f"{name} {{ {text} }}\n" for name, text in blocks.items())


def _names(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in re.findall(r"\w+", text)}


def _without_constraint(found: Declared) -> str:
    sizes = ", ".join(found.element_shape)
    vector = "row_vector" if found.type == "row_vector" else "vector"
    element = ["real", f"{vector}[{sizes}]", f"matrix[{sizes}]"][len(found.element_shape)]
    return f"array[{', '.join(found.array_sizes)}] {element}" if found.array_sizes else element
