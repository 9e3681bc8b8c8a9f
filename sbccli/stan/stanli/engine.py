"""stanli as an engine."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from sbccli.experiment.spec import STANLI
from sbccli.stan.description import Description
from sbccli.stan.draws import Draws, first_draw, variables_in
from sbccli.stan.failures import NeedsCmdStanError, StanError, UnsupportedError
from sbccli.stan.inputs import as_declared, as_json
from sbccli.stan.iterations import iteration_log
from sbccli.stan.program import STANDING_STILL, Chain, Evaluation, Program, Session, Start
from sbccli.stan.stanli import calls
from sbccli.stan.stanli.calls import Instance
from sbccli.stan.stanli.derived import Derived
from sbccli.stan.stanli.isolation import call
from sbccli.stan.stanli.limits import draws_in_transformed_data
from sbccli.stan.stanli.lines import with_line
from sbccli.stan.stanli.shapes import as_row, checked_data
from sbccli.stan.stanli.size_checks import MARK
from sbccli.values import Array, Value, Values

_ARGUMENTS = {
    "iter_warmup": "warmup",
    "iter_sampling": "samples",
    "adapt_delta": "delta",
    "max_treedepth": "max_depth",
    **{name: name for name in ("metric", "inv_metric", "step_size", "adapt_engaged", "save_warmup")},
}
_STANDING_STILL = {_ARGUMENTS[key]: value for key, value in STANDING_STILL.items()}
# Among the chain ids, which start at 1.
_STREAM_OF_GENERATED = 0


@dataclass(frozen=True)
class Stanli:
    name: ClassVar[str] = STANLI
    version: str
    derived: Derived
    reads_seed: bool
    checked_sizes: set[object] = field(default_factory=set, compare=False)
    """Of the datasets on which the program's sizes have been found to match."""

    def session(self, evaluation: Evaluation) -> AbstractContextManager[Session]:
        return nullcontext(StanliSession(**vars(evaluation), engine=self))


def on_stanli(described: Description) -> Program:
    engine = Stanli(call(calls.version), Derived(described.code), draws_in_transformed_data(described))
    return Program.on(engine, described)


@dataclass(frozen=True)
class StanliSession(Session):
    engine: Stanli

    def sample(
        self, options: Mapping[str, Any], starts: Mapping[int, Start], *, with_gradients: bool = False
    ) -> list[Chain]:
        """All its chains have the first one's start."""
        first_id, start = next(iter(starts.items()))
        arguments = {_ARGUMENTS[key]: value for key, value in options.items() if key in _ARGUMENTS}
        # stanli numbers its chains from 1, so other ids become other seeds.
        arguments |= {"chains": len(starts), "seed": self.seed if first_id == 1 else self._seed_of(first_id)}
        if self.replay_log:
            self._log_commands(options, start, arguments["seed"], len(starts))
        try:
            chains = [Chain(*chain) for chain in self._sample(arguments, start)]
        except StanError as error:
            if self.replay_log:
                self.replay_log.note(str(error))
            raise
        if self.replay_log:
            self.replay_log.keep_draws([chain.draws for chain in chains])
        return [self._with_gradients(chain) for chain in chains] if with_gradients else chains

    def sample_whole(self, options: Mapping[str, Any], chains: int) -> list[Draws]:
        """From random starts, with the generated quantities, and on the very random streams that CmdStan would use."""
        arguments = {_ARGUMENTS[key]: value for key, value in options.items()} | {"chains": chains, "seed": self.seed}
        sampled = self._call(calls.sample, self._instance(self.engine.derived.whole), arguments, self._seconds_left)
        return [draws for draws, *_ in sampled]

    def _sample(self, arguments: Mapping[str, Any], start: Start) -> list[tuple[Draws, float, Array | None]]:
        if isinstance(start, dict):
            arguments = {**arguments, "inits": self._unconstrained(self._row(start)[None])[0]}
        else:
            arguments = {**arguments, "init_radius": start}

        def run(derived: Derived, changes: Mapping[str, Any]) -> list[tuple[Draws, float, Array | None]]:
            instance = self._instance(derived.for_sampling)
            log = iteration_log()
            return self._call(calls.sample, instance, {**arguments, **changes}, self._seconds_left, log and log.path)

        try:
            return run(self.engine.derived, {})
        except StanError as error:
            raise with_line(error, self.program, lambda derived: run(derived, _STANDING_STILL)) from None

    def _with_gradients(self, chain: Chain) -> Chain:
        positions = self._unconstrained(self._parameter_rows(chain.draws))
        instance = self._instance(self.engine.derived.for_sampling)
        gradients = self._call(calls.log_densities_and_gradients, instance, positions)[:, 1:]
        return chain._replace(positions=positions, gradients=gradients)

    def _log_commands(self, options: Mapping[str, Any], start: Start, seed: int, chains: int) -> None:
        from sbccli.stan.cmdstan.commands import log_nuts_commands

        assert self.replay_log
        log_nuts_commands(self.replay_log, self.program, self._data, options, start, seed, chains)

    def with_generated(self, draws: Draws) -> Draws:
        generated = self.program.interface.generated
        if not (generated if self.wanted is None else generated.keys() & self.wanted):
            return draws
        outputs, _ = self._outputs(self.engine.derived.unconstrained, self._parameter_rows(draws))
        return _with_columns(draws, outputs, generated)

    def repeat(self, parameters: Mapping[str, Value] | None, count: int) -> tuple[Draws, str]:
        given, declared = dict(parameters or {}), self.program.interface.parameters
        if variables_in(self._parameter_header).keys() - given.keys():
            ((start, *_),) = self._sample(_STANDING_STILL | {"chains": 1, "seed": self.seed}, 2)
            given = start.row(0, declared) | given
        try:
            if declared and not math.isfinite(self.log_density(given)):
                raise StanError("the log density is not finite")
        except StanError as error:
            if error.in_data:
                raise
            raise StanError(f"Initialization failed: {error}") from None
        rows = np.tile(self._row(given), (count, 1))
        draws, problem = self._located(lambda derived: self._outputs(self._generating(derived), rows))
        if not problem:
            return draws, ""

        def generate(derived: Derived) -> None:
            raise StanError(self._outputs(self._generating(derived), rows)[1])

        # The error has blanked the whole row.
        known, _ = self._outputs(self.engine.derived.for_sampling, rows)
        located = with_line(StanError(problem), self.program, generate)
        return _with_columns(known, draws, self.program.interface.generated), str(located)

    def _generating(self, derived: Derived) -> str:
        # stanli's interpreter first tries a program at points of its own, which only constraints keep valid.
        return derived.whole if self.program.source.is_derived else derived.unconstrained

    def _outputs(self, code: str, rows: Array) -> tuple[Draws, str]:
        return self._call(calls.outputs, self._instance(code), rows, self._seed_of(_STREAM_OF_GENERATED))

    def log_density(self, parameters: Mapping[str, Value]) -> float:
        return float(self._log_densities(self._row(parameters)[None])[0])

    def log_densities(self, draws: Values) -> Array:
        count = len(next(iter(draws.values())))
        points = ({name: first_draw(value[row:]) for name, value in draws.items()} for row in range(count))
        return self._log_densities(np.array([self._row(point) for point in points]))

    def _log_densities(self, rows: Array) -> Array:
        # Only to hold them to their constraints.
        self._unconstrained(rows)
        return self._located(lambda derived: self._call(calls.log_densities, self._instance(derived.for_density), rows))

    def log_density_and_gradient(self, parameters: Mapping[str, Value]) -> Array:
        positions, instance = self._unconstrained(self._row(parameters)[None]), self.engine.derived.for_sampling
        try:
            return self._call(calls.log_densities_and_gradients, self._instance(instance), positions)[0]
        except StanError as error:
            if not error.in_data:
                # This one says why.
                self.log_density(parameters)
            raise

    def _row(self, parameters: Mapping[str, Value]) -> Array:
        return as_row(self._parameter_header, as_declared(parameters, self.program.interface.parameters))

    def _parameter_rows(self, draws: Draws) -> Array:
        return draws.table[:, draws.columns_of(self.program.interface.parameters)]

    def _unconstrained(self, rows: Array) -> Array:
        return self._located(lambda _: self._call(calls.unconstrained, self._parameters, rows))

    @cached_property
    def _parameters(self) -> Instance:
        code, names = self.engine.derived.parameters
        return Instance(code, _json_of(self._data, names), self._instance(code).seed)

    @cached_property
    def _parameter_header(self) -> str:
        return self._located(lambda _: self._call(calls.parameter_header, self._parameters))

    @cached_property
    def _data(self) -> Values:
        return checked_data(self.program.interface.inputs, self.data, self._declared_sizes)

    def _declared_sizes(self, data: Values) -> list[int]:
        code, names = self.engine.derived.sizes
        return self._call(calls.integers, Instance(code, _json_of(data, names)))

    @cached_property
    def _data_json(self) -> str:
        text = _json_of(self._data, list(self._data))
        sizes = tuple(value.shape or (value.dtype.kind == "i" and int(value)) for value in self._data.values())
        # A derived program has the statements of its model, which is checked itself.
        if sizes not in self.engine.checked_sizes and not self.program.source.is_derived:
            if self._call(calls.rejects_with, Instance(self.engine.derived.with_size_checks, text), MARK):
                raise NeedsCmdStanError(f"stanli would let through {MARK}", self.program.digest)
            self.engine.checked_sizes.add(sizes)
        return text

    def _instance(self, code: str) -> Instance:
        # Where the seed makes no difference, sessions on the same data share their model.
        return Instance(code, self._data_json, self.seed if self.engine.reads_seed else 0)

    def _seed_of(self, stream: int) -> int:
        return int(np.random.SeedSequence([self.seed, stream]).generate_state(1)[0]) // 2

    @property
    def _seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def _call[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return call(function, *arguments, deadline=self.deadline)
        except UnsupportedError as error:
            raise NeedsCmdStanError(str(error), self.program.digest) from None

    def _located[Result](self, step: Callable[[Derived], Result]) -> Result:
        try:
            return step(self.engine.derived)
        except StanError as error:
            raise with_line(error, self.program, step) from None


def _with_columns(draws: Draws, other: Draws, names: Collection[str]) -> Draws:
    columns, header = other.columns_of(names), other.header.split(",")
    table = np.hstack([draws.table, other.table[:, columns]])
    return Draws(",".join(filter(None, [draws.header, *(header[column] for column in columns)])), table)


def _json_of(data: Values, names: list[str]) -> str:
    return as_json({name: data[name] for name in names}, is_strict=True).decode()
