"""A first experiment for a Stan program, from its declarations.

Priors and likelihood are left to the user, since a simulator copied from the model shares its mistakes.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbccli.experiment.data import Data
from sbccli.experiment.document import TO_FILL_IN as TODO
from sbccli.stan.declarations import Declared, explained, replicates
from sbccli.stan.derivation.observations import Observations
from sbccli.stan.description import Description
from sbccli.stan.syntax.printing import show
from sbccli.stan.syntax.tree import EMPTY, MODEL, TRANSFORMED_DATA, statements_in

_EXAMPLES = {
    "simplex": "dirichlet(rep_vector(1, {size}))",
    "corr_matrix": "lkj_corr(2)",
    "cholesky_factor_corr": "lkj_corr_cholesky(2)",
    "cov_matrix": "inv_wishart({size} + 1, identity_matrix({size}))",
    "int": "poisson(...)",
}

_FROM_MODEL = (
    "# This tests the sampler. To test the model's code too, write a simulator: `sbc init` without --data starts one.",
    "simulator: from_model",
)


@dataclass(frozen=True)
class Template:
    program: Description
    model: str
    data_file: str | None
    data: Data
    """What `data_file` holds."""

    @property
    def declared(self) -> dict[str, Declared]:
        return self.program.declarations

    @cached_property
    def outcomes(self) -> list[str]:
        """The data that the model samples, directly or by way of transformed data, or that it replicates."""
        data, tree = self.program.of_block("data"), self.program.code.tree
        names = {name for left in explained(tree) for name in left.names}
        for statement in statements_in(tree.block(TRANSFORMED_DATA)):
            if statement.kind != "for" and statement.expressions and names.intersection(statement.assigned):
                names |= {name for name in statement.expressions[-1].names if name in data and data[name].sizes}
        if self.is_censored:
            conditions = (one.expressions[0] for one in statements_in(tree.block(MODEL)) if one.kind == "if")
            tested = {node.root.text for condition in conditions for node in condition.walk() if node.kind == "index"}
            names |= {name for name in tested if name in data and data[name].type == "int"}
        return [name for name in data if name in names or name in replicates(self.declared)]

    @property
    def is_censored(self) -> bool:
        model = statements_in(self.program.code.tree.block(MODEL))
        return any(call.text.endswith(("_lcdf", "_lccdf")) for statement in model for call in statement.calls)

    def text(self) -> str:
        """Observed outcomes call for posterior mode."""
        if not self.data_file or not self.data.values.keys() >= set(self.outcomes):
            return self.with_own_simulator(is_posterior=False)
        if not Observations(self.program).found:
            return self.with_own_simulator(is_posterior=True)
        return "\n".join([*self._observed(), *_FROM_MODEL, "n_sims: 200", ""])

    def with_own_simulator(self, *, is_posterior: bool) -> str:
        return "\n".join([*(self._posterior() if is_posterior else self._prior()), ""])

    @cached_property
    def counts(self) -> dict[str, int]:
        """The sizes that the data lack, as a table does, but show by their lengths."""
        declared, values = self.program.of_block("data"), self.data.values
        sized = {
            found.sizes[0]: values[name] for name, found in reversed(declared.items()) if found.sizes and name in values
        }
        return {
            size: len(value)
            for size, value in sized.items()
            if size in declared and size not in values and np.ndim(value)
        }

    def _data(self, simulated: list[str]) -> Iterator[str]:
        lines = [
            f"{name}: {self.counts.get(name, TODO)}  # {_as_declared(found)}"
            for name, found in self.program.of_block("data").items()
            if name not in simulated and name not in self.data.values
        ]
        if self.data_file:
            yield from ["data:", f"  - {_quoted(self.data_file)}"]
            yield from (f"  {'-' if at == 0 else ' '} {line}" for at, line in enumerate(lines))
        elif lines:
            yield from ["# What stays the same in every simulation. It may also be a .json or .csv file.", "data:"]
            yield from (f"  {line}" for line in lines)

    def _observed(self) -> Iterator[str]:
        yield "# Can the fit to these data be trusted? Check this file with `sbc check`, then `sbc run` it."
        yield from ["mode: posterior", f"model: {_quoted(self.model)}", *self._data([])]

    def _posterior(self) -> Iterator[str]:
        declared, offered = self.program.of_block("data"), replicates(self.declared)
        yield from [*self._observed(), "simulator:"]
        if offered and offered.keys() == set(self.outcomes):
            yield from ["  replicate:", *(f"    {name}: {replicate}" for name, replicate in offered.items())]
        else:
            yield "  # How the data arise. Entries may read the parameters and the data, transformed ones too."
            yield "  # For a recursion, write `python: simulator.py` instead, with likelihood(rng, params, data) there."
            yield "  likelihood:"
            yield from (
                f"    {line}" for name in self.outcomes for line in _entry(name, declared[name], is_outcome=True)
            )
            if not self.outcomes:
                yield f"    {TODO}: {TODO}  # The data that the model explains, as in y[N]: normal(mu, sigma)"
        yield "n_sims: 200"

    def _prior(self) -> Iterator[str]:
        declared, outcomes = self.program.of_block("data"), self.outcomes
        covariates = [
            name for name, found in declared.items() if found.sizes and name not in (*outcomes, *self.data.values)
        ]
        yield f"# Is this model calibrated under its own prior? Replace each {TODO}, then `sbc check` and `sbc run` it."
        if observed := [name for name in outcomes if name in self.data.values]:
            yield f"# This ignores the observed {', '.join(observed)}. To check the fit to them, add `mode: posterior`."
        yield f"model: {_quoted(self.model)}"
        yield from self._data([*outcomes, *covariates])
        yield "# Write what the model is meant to say, without copying it: a mistake in either will then show."
        yield "# Distributions have Stan's names. `@` is the matrix product, and indices start at 1."
        yield "# Truncate as in normal(0, 1, lower=-1, upper=1), and mix as in mixture(weights, first, second)."
        yield "# For a recursion or an ODE, write `simulator: {python: simulator.py}` instead, and define there"
        yield "# prior(rng, data) and likelihood(rng, params, data), which each return a dict."
        yield "simulator:"
        if covariates:
            yield "  covariates:  # Drawn anew for each simulation. Move to `data` any that are fixed."
            yield from (f"    {line}" for name in covariates for line in _entry(name, declared[name]))
        yield "  prior:"
        yield from (
            f"    {line}" for name, found in self.program.of_block("parameters").items() for line in _entry(name, found)
        )
        generated = {
            name: found for name, found in self.program.of_block("generated quantities").items() if not found.sizes
        }
        for name in (name for name in self.program.of_block("transformed parameters") | generated if name != "log_lik"):
            yield f"    # {name}: ...  # Optional: it is checked too if you define it."
        yield "  likelihood:"
        if self.is_censored:
            yield "    # For censoring, draw `latent[N]` first; then time: fmin(latent, limit), event: latent <= limit."
        yield from (f"    {line}" for name in outcomes for line in _entry(name, declared[name], is_outcome=True))
        if not outcomes:
            yield f"    {TODO}: {TODO}  # The data that the model explains. Take them out of the sections above."
        yield "n_sims: 200"


def _quoted(path: str) -> str:
    return path if re.fullmatch(r"[\w./-]+\.[a-z]+", path, re.ASCII) else json.dumps(path, ensure_ascii=False)


def _as_declared(found: Declared) -> str:
    bounds = ", ".join(
        f"{key}={show(bound)}" for key, bound in (("lower", found.lower), ("upper", found.upper)) if bound
    )
    return (f"{found.type}<{bounds}>" if bounds else found.type) + _in_brackets(found.sizes)


def _in_brackets(sizes: Sequence[str]) -> str:
    return f"[{', '.join(sizes)}]" if sizes else ""


def _entry(name: str, found: Declared, *, is_outcome: bool = False) -> Iterator[str]:
    is_square = found.type.startswith(("corr_", "cov_", "cholesky_")) and len(found.sizes) == 1
    shape = _in_brackets(2 * found.sizes if is_square else found.sizes)
    if found.type.endswith("ordered"):
        yield f"{name}_unsorted{shape}: {TODO}  # {_as_declared(found)}: its elements' common prior, before sorting"
        yield f"{name}: sort_asc({name}_unsorted)"
        return
    example = "" if is_outcome else _example(found)
    yield f"{name}{shape}: {TODO}  # {_as_declared(found)}" + (f", as in {example}" if example else "")


def _example(found: Declared) -> str:
    """Something of the right support."""
    lower, upper = (show(bound or EMPTY) for bound in (found.lower, found.upper))
    if lower and upper:
        return f"{'discrete_range' if found.type == 'int' else 'uniform'}({lower}, {upper})"
    if found.type in _EXAMPLES:
        return _EXAMPLES[found.type].format(size=found.sizes[-1] if found.sizes else "")
    if found.type not in ("real", "vector", "row_vector", "matrix"):
        return ""
    bound = f", lower={lower}" if lower else f", upper={upper}" if upper else ""
    return "half_normal(1)" if lower == "0" else f"normal(0, 1{bound})"
