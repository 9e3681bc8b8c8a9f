"""A compiled Stan program, and what can be asked of it."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic_core import to_json
from stanio.json import process_dictionary

from sbccli.experiment.files import SourceFile
from sbccli.experiment.spec import StanSource
from sbccli.stan.declarations import Declared
from sbccli.stan.output import Output, first_draw, read_output
from sbccli.stan.process import LOCATION, failure_message, run_process, stan_reasons
from sbccli.stan.replay_log import ReplayLog
from sbccli.values import Array, Value, Values, as_value, cell_columns, leaves_of_draws

Declaration = Mapping[str, Any]
"""As `stanc --info` gives it: `type` (a name, or a list of declarations for a tuple) and `dimensions`."""
SOLVERS = ("ode_", "dae", "integrate_", "algebra_solver", "solve_", "laplace_marginal")
TRIAL_WRITE_BYTES = 2**16
# NUTS allocates and frees vectors at every step. By default glibc keeps handing that memory back to the kernel, which
# takes a third of the time of a model with 1,000 parameters. Other C libraries ignore the setting.
ALLOCATOR = "glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432:glibc.malloc.tcache_count=1000"


class StanError(Exception):
    """The program ran and failed; the message is Stan's."""

    def __init__(self, message: str, *, crashed: bool = False) -> None:
        super().__init__(message)
        self.crashed = crashed


@dataclass(frozen=True)
class Interface:
    inputs: dict[str, Declaration]
    parameters: dict[str, Declaration]
    transformed: dict[str, Declaration]
    generated: dict[str, Declaration]
    has_solver: bool
    """Such results depend, within the solver's tolerance, on whether gradients are taken along."""

    has_own_jacobian: bool
    """Stan leaves what `jacobian +=` adds out of a density without the Jacobian."""

    @classmethod
    def from_stanc(cls, info: Mapping[str, Any], formatted: str) -> "Interface":
        return cls(
            info["inputs"],
            info["parameters"],
            info["transformed parameters"],
            info["generated quantities"],
            has_solver=any(name.startswith(SOLVERS) for name in info["functions"]),
            has_own_jacobian=bool(re.search(r"\bjacobian \+=|_jacobian\(", formatted)),
        )

    @property
    def dimensions(self) -> dict[str, int]:
        """Of the data that are plain numbers."""
        return {name: found["dimensions"] for name, found in self.inputs.items() if found["type"] in ("int", "real")}

    @property
    def outputs(self) -> dict[str, Declaration]:
        return self.parameters | self.transformed | self.generated


@dataclass(frozen=True)
class Program:
    source: StanSource
    includes: tuple[SourceFile, ...]
    digest: str
    """Of its code. Comments, layout and the names of its files do not count."""
    text_digest: str
    """Of its files as they are."""
    interface: Interface
    executable: Path
    declarations: dict[str, Declared]
    explained: tuple[str, ...]
    """What its sampling statements are about."""
    moved_lines: dict[str, str]
    """For each place that the executable's messages name, where that statement now is."""
    reads_tuples_by_column: bool
    """Up to 2.39, CmdStan lists a JSON array of tuples by rows, and the model then fills its own by columns."""

    @property
    def name(self) -> str:
        return self.source.file.path.name

    @contextmanager
    def session(
        self,
        data: Mapping[str, Value],
        seed: int,
        deadline: float,
        wanted: Collection[str] | None = None,
        replay_log: ReplayLog | None = None,
    ) -> Iterator["Session"]:
        """Runs on one dataset, in a scratch folder that is gone afterwards."""
        with TemporaryDirectory(prefix="sbc-") as folder:
            session = Session(self, Path(folder), seed, deadline, wanted, replay_log)
            session.write("data.json", as_declared(data, self.interface.inputs))
            yield session


@cache
def _environment() -> dict[str, str]:
    return {"GLIBC_TUNABLES": ALLOCATOR, **os.environ}


def as_json(values: Mapping[str, Value]) -> bytes:
    return to_json(process_dictionary(values), inf_nan_mode="constants")


def as_declared(values: Mapping[str, Value], declarations: Mapping[str, Declaration]) -> Values:
    """The declared values, with integers as integers: Stan refuses `3.0` for an `int`."""
    return {name: _as_declared(values[name], declared) for name, declared in declarations.items() if name in values}


def _as_declared(value: Value, declared: Declaration) -> Value:
    kind = declared["type"]
    if isinstance(value, tuple):
        fits = isinstance(kind, list) and len(kind) == len(value)
        return tuple(map(_as_declared, value, kind)) if fits else value
    value = np.asarray(value)
    if value.dtype == object:
        return as_value([_as_declared(item, declared) for item in value])
    if kind == "int" and value.dtype.kind == "f" and ((value == np.round(value)) & (np.abs(value) < 2**62)).all():
        return value.astype(np.int64)
    return value


def _tuples_by_column(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(_tuples_by_column, value))
    if not isinstance(value, np.ndarray) or value.dtype != object:
        return value
    return np.fromiter(map(_tuples_by_column, value.ravel(order="F")), dtype=object).reshape(value.shape)


@dataclass(frozen=True)
class Session:
    """Paths are given relative to the scratch folder, because CmdStan splits them at commas.

    All runs share one seed, since `transformed data` may draw from it; chain ids tell their streams apart.
    """

    program: Program
    folder: Path
    seed: int
    deadline: float
    wanted: Collection[str] | None = None
    """The variables that will be read from the output; None for all."""
    replay_log: ReplayLog | None = None

    def write(self, name: str, values: Mapping[str, Value]) -> str:
        if self.program.reads_tuples_by_column:
            values = {key: _tuples_by_column(value) for key, value in values.items()}
        (self.folder / name).write_bytes(as_json(values))
        return name

    def run(
        self,
        method: Sequence[str],
        *,
        rows: int | range,
        chain: int = 1,
        init: float | Values = 2,
        refresh: int = 0,
        despite: str | None = None,
    ) -> tuple[Output, str]:
        """The output and the console of a run that must write so many rows.

        `init` is a radius, or values. `despite` is an error of Stan's after which the output still counts.
        """
        start = self.write("init.json", init) if isinstance(init, dict) else init
        command = [str(self.program.executable), f"id={chain}", "random", f"seed={self.seed}", "data", "file=data.json"]
        command += [f"init={start}", "output", "file=output.csv", f"refresh={refresh}", "sig_figs=17", *method]
        path = self.folder / "output.csv"
        path.unlink(missing_ok=True)
        if self.replay_log:
            self.replay_log.begin(command, self.folder)
        finished = run_process(command, self.folder, deadline=self.deadline, environment=_environment())
        if moved := self.program.moved_lines:
            finished = finished._replace(console=LOCATION.sub(lambda at: moved.get(at[0], at[0]), finished.console))
        if self.replay_log:
            self.replay_log.end(finished.console, path)
        has_ended_well = not finished.code or (finished.code > 0 and despite and despite in finished.console)
        output = read_output(path, self.wanted) if has_ended_well and path.exists() else None
        if output is not None and len(output.rows) in (rows if isinstance(rows, range) else [rows]):
            return output, finished.console
        # CmdStan does not notice when its writes fail. If the disk or a quota is the cause, this raises that error.
        with path.open("ab") as file:
            file.write(bytes(TRIAL_WRITE_BYTES))
        if output is not None and not finished.code:
            reason = "".join(f": {reason}" for reason in stan_reasons(finished.console)[-1:])
            raise StanError(f"Stan wrote only {len(output.rows)} rows of draws{reason}")
        raise StanError(failure_message(finished), crashed=finished.code < 0)

    def keep_output(self, name: str) -> str:
        """Save the last run's output from the next."""
        return (self.folder / "output.csv").replace(self.folder / name).name

    def generate(self, parameters: Mapping[str, Value] | None = None) -> tuple[Values, str]:
        """Everything that the program reports at these parameters, or at random ones, and what it printed."""
        output, console = self._at(parameters)
        return output.first_row(self.program.interface.outputs), console

    def _at(self, parameters: Mapping[str, Value] | None) -> tuple[Output, str]:
        init = 2 if parameters is None else as_declared(parameters, self.program.interface.parameters)
        method = ["method=sample", "num_samples=1", "num_warmup=0", "algorithm=fixed_param", "adapt", "engaged=0"]
        return self.run(method, rows=1, init=init)

    def log_density(self, parameters: Mapping[str, Value]) -> float:
        """Up to a constant, and without the Jacobian of the constraints."""
        return float(self.log_density_and_gradient(parameters)[0])

    def log_density_and_gradient(self, parameters: Mapping[str, Value]) -> Array:
        return self._log_prob(self.write("point.json", as_declared(parameters, self.program.interface.parameters)), 1)[
            0
        ]

    def log_densities(self, draws: Values) -> Array:
        """`log_density` at each draw. CmdStan takes several points only as a table like its own output."""
        layout, _ = self._at({name: first_draw(value) for name, value in draws.items()})
        names = layout.header.decode().split(",")
        table = np.zeros((len(next(iter(draws.values()))), len(names)))
        parameters = self.program.interface.parameters
        for name, columns in layout.shaped(np.arange(len(names), dtype=float)[None], parameters).items():
            values = leaves_of_draws(name, draws[name])
            for leaf, at in leaves_of_draws(name, columns).items():
                table[:, cell_columns(at)[0].astype(int)] = cell_columns(values[leaf])
        kept = layout.columns_of(parameters)
        header = ",".join(names[column] for column in kept)
        np.savetxt(self.folder / "points.csv", table[:, kept], "%.17g", ",", header=header, comments="")
        return self._log_prob("points.csv", len(table))[:, 0]

    def _log_prob(self, file: str, rows: int) -> Array:
        output, _ = self.run(["method=log_prob", f"constrained_params={file}", "jacobian=0"], rows=rows)
        return output.numbers(output.header.count(b",") + 1)
