"""CmdStan's command lines, as cmdstanpy composes and validates them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from cmdstanpy.cmdstan_args import CmdStanArgs, SamplerArgs

from sbccli.stan import iterations
from sbccli.stan.description import Description
from sbccli.stan.inputs import as_json
from sbccli.stan.iterations import iteration_log
from sbccli.stan.program import Start
from sbccli.stan.replay_log import DATA, EXECUTABLE, ReplayLog
from sbccli.values import Value, Values

OUTPUT, DIAGNOSTICS = "output.csv", "diagnostics.csv"
# So seldom that Pathfinder prints only how each path ended.
REFRESH = 10**9
_NOT_OF_ONE_CHAIN = ("chains", "chain_ids")


@dataclass(frozen=True)
class Commands:
    """To be run in `folder`. Their paths are relative to it, because CmdStan splits paths at commas."""

    executable: str
    folder: Path
    seed: int
    reads_tuples_by_column: bool = False
    """Up to 2.39, CmdStan lists a JSON array of tuples by rows, and the model then fills its own by columns."""

    def write(self, name: str, values: Mapping[str, Value]) -> str:
        if self.reads_tuples_by_column:
            values = {key: _tuples_by_column(value) for key, value in values.items()}
        (self.folder / name).write_bytes(as_json(values))
        return str(self.folder / name)

    def of(self, method: Any, start: Start = 2, chain: int = 1, *, with_diagnostics: bool = False) -> list[str]:
        """`method` is one of cmdstanpy's objects of arguments."""
        inits = self.write("init.json", start) if isinstance(start, dict) else start
        data = str(self.folder / DATA)
        refresh = iterations.REFRESH if iteration_log() and isinstance(method, SamplerArgs) else REFRESH
        arguments = CmdStanArgs(
            "model", self.executable, [chain], method, data, self.seed, inits, sig_figs=17, refresh=refresh
        )
        words = arguments.compose_command(0, OUTPUT, diagnostic_file=DIAGNOSTICS if with_diagnostics else None)
        return [word.replace(f"={self.folder}/", "=") for word in words]

    def nuts(self, options: Mapping[str, Any]) -> SamplerArgs:
        given = {key: value for key, value in options.items() if key not in _NOT_OF_ONE_CHAIN}
        if "inv_metric" in given:
            given["metric_file"] = self.write("metric.json", {"inv_metric": given.pop("inv_metric")})
        return SamplerArgs(metric_type=given.pop("metric", None), **given)

    def log_prob(self, points: str, *, jacobian: bool) -> list[str]:
        """cmdstanpy's own takes no seed for `transformed data`, and has no form that only gives the command."""
        method = ["method=log_prob", f"constrained_params={Path(points).name}", f"jacobian={int(jacobian)}"]
        files = ["data", f"file={DATA}", "output", f"file={OUTPUT}", "sig_figs=17"]
        return [self.executable, "random", f"seed={self.seed}", *files, *method]


def log_nuts_commands(
    log: ReplayLog, program: Description, data: Values, options: Mapping[str, Any], start: Start, seed: int, chains: int
) -> None:
    """Write down how CmdStan would run chains that another engine runs."""
    log.needs_building(program.code.text)
    with TemporaryDirectory(prefix="sbc-") as folder:
        commands = Commands(f"./{EXECUTABLE}", Path(folder), seed)
        commands.write(DATA, data)
        for chain in range(1, chains + 1):
            log.begin(commands.of(commands.nuts(options), start, chain), commands.folder)


def _tuples_by_column(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(_tuples_by_column, value))
    if not isinstance(value, np.ndarray) or value.dtype != object:
        return value
    return np.fromiter(map(_tuples_by_column, value.ravel(order="F")), dtype=object).reshape(value.shape)
