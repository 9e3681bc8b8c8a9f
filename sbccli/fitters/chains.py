"""One NUTS chain, run through the executable with the arguments that cmdstanpy would give it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sbccli.stan.output import Output, first_draw
from sbccli.stan.program import Session
from sbccli.values import Array, Values

_ADAPT_ARGUMENTS = {
    "adapt_delta": "delta",
    "adapt_init_phase": "init_buffer",
    "adapt_metric_window": "window",
    "adapt_step_size": "term_buffer",
}


@dataclass(frozen=True)
class Chain:
    output: Output
    table: Array
    """At least the sampler's columns and the `parameters` block, for every iteration."""

    def column(self, name: str) -> Array:
        return self.table[:, self.output.variables[name].start_idx]

    def __add__(self, later: "Chain") -> "Chain":
        output = Output(self.output.header, self.output.rows + later.output.rows)
        return Chain(output, np.concatenate([self.table, later.table]))


def run_chain(session: Session, chain_id: int, inits: float | Values, options: Mapping[str, Any]) -> Chain:
    """`options` has cmdstanpy's names, and holds at least `iter_warmup` and `iter_sampling`."""
    method = ["method=sample", f"num_samples={options['iter_sampling']}", f"num_warmup={options['iter_warmup']}"]
    method += ["algorithm=hmc"]
    if "max_treedepth" in options:
        method += ["engine=nuts", f"max_depth={options['max_treedepth']}"]
    if "step_size" in options:
        method += [f"stepsize={options['step_size']!r}"]
    if "metric" in options:
        method += [f"metric={options['metric']}"]
    if "inv_metric" in options:
        method += [f"metric_file={session.write('metric.json', {'inv_metric': options['inv_metric']})}"]
    if options.get("adapt_engaged", True):
        method += ["adapt", "engaged=1", "save_metric=1"]
        method += [f"{argument}={options[key]}" for key, argument in _ADAPT_ARGUMENTS.items() if key in options]
    else:
        method += ["adapt", "engaged=0"]
    output, _ = session.run(method, rows=options["iter_sampling"], chain=chain_id, init=inits)
    return Chain(output, output.numbers(output.width_for(["energy__", *session.program.interface.parameters])))


def adapted_metric(session: Session) -> Array:
    """The inverse metric that the session's last adapting chain ended with."""
    return np.array(json.loads((session.folder / "output_metric.json").read_text())["inv_metric"], dtype=float)


def continued(session: Session, chain: Chain, chain_id: int, options: Mapping[str, Any], iterations: int) -> Chain:
    """Carry a chain on from its last draw with its step size and metric, which is cheaper than a refit."""
    last = chain.output.shaped(chain.table[-1:], session.program.interface.parameters)
    settings = {key: options[key] for key in ("max_treedepth", "metric") if key in options}
    settings |= {"iter_warmup": 0, "iter_sampling": iterations, "adapt_engaged": False}
    settings["step_size"] = float(chain.column("stepsize__")[-1])
    if options.get("metric") != "unit_e":
        settings["inv_metric"] = adapted_metric(session)
    return chain + run_chain(session, chain_id, {name: first_draw(draws) for name, draws in last.items()}, settings)
