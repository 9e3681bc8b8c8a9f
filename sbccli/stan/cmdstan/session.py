"""A compiled program on one dataset, in a scratch folder.

cmdstanpy composes the commands and reads their output. The process is ours to run, since cmdstanpy's own runner
cannot tell a crash from a kill, keeps all that a program prints, and only asks a process to end at its timeout.
"""

import json
import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cmdstanpy.cmdstan_args import SamplerArgs
from cmdstanpy.utils import stancsv

from sbccli.stan.cmdstan.commands import DIAGNOSTICS, OUTPUT, Commands
from sbccli.stan.cmdstan.messages import failure_of, stan_reasons, with_users_lines
from sbccli.stan.cmdstan.process import run_process
from sbccli.stan.draws import Draws, first_draw, variables_in
from sbccli.stan.failures import StanError
from sbccli.stan.inputs import as_declared
from sbccli.stan.program import Chain, Session, Start
from sbccli.values import Array, Value, Values, cell_columns, leaves_of_draws

TRIAL_WRITE_BYTES = 2**16
LONGEST_NUMBER = len("-1.2345678901234567e-308,")


def read_draws(path: Path, wanted: Collection[str] | None = None) -> Draws:
    """Rows are cut after the `wanted` variables as they are read, since generated quantities can run to gigabytes."""
    header = stancsv.scan_header(path) or ""
    ends = [found.end_idx for name, found in variables_in(header).items() if name in (wanted or [name])]
    width = max(ends, default=1)
    with path.open("rb") as file:
        # A last line without its line end was cut short.
        lines = (line for line in file if line[:1] not in b"#\n" and line[-1:] == b"\n")
        next(lines, None)
        rows = [b",".join(line[: width * LONGEST_NUMBER].split(b",", width)[:width]).rstrip() + b"\n" for line in lines]
    return Draws(",".join(header.split(",", width)[:width]), stancsv.csv_bytes_list_to_numpy(rows))


@dataclass(frozen=True)
class CmdStanSession(Session):
    commands: Commands

    def run(
        self, command: Sequence[str], rows: int | range, *, despite: str | None = None, whole: bool = False
    ) -> tuple[Draws, str]:
        """The output and the console of a run that must write so many rows.

        `despite` is an error of Stan's after which the output still counts. `whole` keeps the unwanted columns too.
        """
        folder = self.commands.folder
        path = folder / OUTPUT
        path.unlink(missing_ok=True)
        if self.replay_log:
            self.replay_log.begin(command, folder)
        # A build with threads would otherwise take their number from the user's environment.
        environment = {**os.environ, "STAN_NUM_THREADS": "1"}
        finished = run_process(command, folder, deadline=self.deadline, environment=environment)
        finished = finished._replace(console=with_users_lines(finished.console, self.program.code))
        if self.replay_log:
            self.replay_log.end(finished.console, path)
        has_ended_well = not finished.code or (finished.code > 0 and despite and despite in finished.console)
        draws = read_draws(path, None if whole else self.wanted) if has_ended_well and path.exists() else None
        if draws is not None and len(draws) in (rows if isinstance(rows, range) else [rows]):
            return draws, finished.console
        # CmdStan does not notice when its writes fail. If the disk or a quota is the cause, this raises that error.
        with path.open("ab") as file:
            file.write(bytes(TRIAL_WRITE_BYTES))
        if draws is not None and not finished.code:
            reason = "".join(f": {reason}" for reason in stan_reasons(finished.console)[-1:])
            raise StanError(f"Stan wrote only {len(draws)} rows of draws{reason}")
        raise failure_of(finished)

    def keep_output(self, name: str) -> str:
        """Save the last run's output from the next."""
        return str((self.commands.folder / OUTPUT).replace(self.commands.folder / name))

    def sample(
        self, options: Mapping[str, Any], starts: Mapping[int, Start], *, with_gradients: bool = False
    ) -> list[Chain]:
        return [self._chain(options, start, chain_id, with_gradients) for chain_id, start in starts.items()]

    def _chain(self, options: Mapping[str, Any], start: Start, chain_id: int, with_gradients: bool) -> Chain:
        folder, rows = self.commands.folder, options["iter_sampling"]
        if options.get("save_warmup"):
            rows += options["iter_warmup"]
        command = self.commands.of(self.commands.nuts(options), start, chain_id, with_diagnostics=with_gradients)
        draws, _ = self.run(command, rows)
        chain = Chain(draws, options.get("step_size", math.nan), options.get("inv_metric"))
        if options.get("adapt_engaged", True) and options.get("metric") != "unit_e":
            adapted = json.loads((folder / "output_metric.json").read_text())
            chain = Chain(draws, adapted["stepsize"], np.array(adapted["inv_metric"], dtype=float))
        elif options["iter_sampling"]:
            chain = chain._replace(step_size=float(draws.column("stepsize__")[-1]))
        if with_gradients:
            # After the sampler's columns come the positions, the momenta, and the gradients of minus the log density.
            diagnostics = read_draws(folder / DIAGNOSTICS)
            after = diagnostics.variables["energy__"].end_idx
            positions, _, gradients = np.split(diagnostics.table[:, after:], 3, axis=1)
            chain = chain._replace(positions=positions, gradients=-gradients)
        return chain

    def with_generated(self, draws: Draws) -> Draws:
        return draws

    def repeat(self, parameters: Mapping[str, Value] | None, count: int) -> tuple[Draws, str]:
        start = 2 if parameters is None else as_declared(parameters, self.program.interface.parameters)
        method = SamplerArgs(iter_warmup=0, iter_sampling=count, adapt_engaged=False, fixed_param=True)
        draws, console = self.run(self.commands.of(method, start), count)
        return draws, "".join(stan_reasons(console)[-1:])

    def log_density(self, parameters: Mapping[str, Value]) -> float:
        return float(self._at(parameters, jacobian=False)[0])

    def log_density_and_gradient(self, parameters: Mapping[str, Value]) -> Array:
        return self._at(parameters, jacobian=True)

    def _at(self, parameters: Mapping[str, Value], *, jacobian: bool) -> Array:
        point = self.commands.write("point.json", as_declared(parameters, self.program.interface.parameters))
        return self.run(self.commands.log_prob(point, jacobian=jacobian), 1, whole=True)[0].table[0]

    def log_densities(self, draws: Values) -> Array:
        """CmdStan takes several points only as a table like its own output."""
        header = self.repeat({name: first_draw(value) for name, value in draws.items()}, 1)[0].header
        names, parameters = header.split(","), self.program.interface.parameters
        layout = Draws(header, np.arange(len(names), dtype=float)[None])
        table = np.zeros((len(next(iter(draws.values()))), len(names)))
        for name, columns in layout.shaped(parameters).items():
            values = leaves_of_draws(name, draws[name])
            for leaf, at in leaves_of_draws(name, columns).items():
                table[:, cell_columns(at)[0].astype(int)] = cell_columns(values[leaf])
        kept, path = layout.columns_of(parameters), self.commands.folder / "points.csv"
        np.savetxt(path, table[:, kept], "%.17g", ",", header=",".join(names[at] for at in kept), comments="")
        return self.run(self.commands.log_prob(path.name, jacobian=False), len(table), whole=True)[0].table[:, 0]
