"""All calls into stanli. They take plain values, so that they can be sent to a worker, which keeps the last models."""

import re
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.ctypeslib import as_ctypes

from sbccli.stan.draws import Draws
from sbccli.stan.failures import LONGEST_MESSAGE, StanError, TimeLimitError, UnsupportedError
from sbccli.stan.iterations import REFRESH
from sbccli.values import Array
from sbccli.workers.base import LONGEST_TIMER

POINTS_TRIED = 3
# stanli marks its own messages. These are about the program or its data, and all others about a limit of stanli.
_OWN = re.compile(r"\bstanli \w+( check)?: ")
_OF_THE_PROGRAM = re.compile(r"stanli (MIR check|init): |out of (bounds|range)")
_IN_DATA = re.compile(r"stage=data initialization|stanli MIR check: ")


class Instance(NamedTuple):
    """A program with its data."""

    code: str
    data: str
    seed: int = 0
    """For `transformed data`."""


@contextmanager
def _translating_errors(*, is_construction: bool = False) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise _error_for(str(error), is_construction) from None


def _error_for(message: str, is_construction: bool) -> Exception:
    plain = _OWN.sub("", re.sub(r"^\d+ of \d+ chains failed; first: chain \d+: ", "", message))
    if "MIR interpreter" in message or ("stanli" in message and not _OF_THE_PROGRAM.search(message)):
        if lacking := re.findall(r"(?:unsupported|region:) function (\w+)", message):
            return UnsupportedError(f"stanli lacks `{lacking[-1]}`")
        # A warning has its cause in brackets, among much else.
        cause = re.search(r"far slower: [^(]*\((.*?)\)\. ", plain)
        return UnsupportedError(f"stanli cannot run it ({(cause[1] if cause else plain)[:120]})")
    if plain.startswith("initialization failed"):
        reason = plain.partition("first error: ")[2] or "the log density or its gradient is not finite"
        plain = f"Initialization failed: {reason}"
    return StanError(plain[:LONGEST_MESSAGE], in_data=is_construction and bool(_IN_DATA.search(message)))


def version() -> str:
    import stanli

    return str(stanli.__version__)


def syntax_error(code: str, include_paths: list[str]) -> str:
    import stanli

    try:
        stanli.stan_to_mir(code, include_paths)
    except RuntimeError as error:
        if str(error).startswith(("Syntax error", "Semantic error")):
            return str(error)
    return ""


@lru_cache(maxsize=64)
def _parsed(code: str) -> str:
    import stanli

    try:
        return stanli.stan_to_mir(code)
    except RuntimeError as error:
        raise UnsupportedError(f"stanli cannot read it ({' '.join(str(error).split())[:120]})") from None


@lru_cache(maxsize=2)
def _sampler(instance: Instance) -> Any:
    import stanli

    with _translating_errors(is_construction=True), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = stanli.Model(mir=_parsed(instance.code), data=instance.data, seed=instance.seed)
    for message in (str(warning.message) for warning in caught if warning.category is RuntimeWarning):
        # Its slow interpreter will do for generated quantities, unless it fails too. Then it only leaves them out.
        if "far slower: generated quantities" not in message or "are unavailable" in message:
            raise _error_for(message, is_construction=True)
    return model


@lru_cache(maxsize=8)
def _evaluator(instance: Instance) -> Any:
    """stanli's BridgeStan interface alone evaluates a given point, and says why it cannot."""
    import stanli

    with _translating_errors(is_construction=True):
        return stanli.bridgestan_model(
            mir=_parsed(instance.code), data=instance.data, seed=instance.seed, capture_stan_prints=False
        )


@contextmanager
def _stopping_after(seconds: float) -> Iterator[None]:
    """stanli's sampler stops only for Ctrl-C, between two iterations."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    start = time.monotonic()
    previous = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        try:
            # It repeats, since a process in the background ignores Ctrl-C until the sampler has started.
            signal.setitimer(signal.ITIMER_REAL, min(max(seconds, 1e-6), LONGEST_TIMER), 1)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
    except KeyboardInterrupt:
        if time.monotonic() - start < seconds:
            raise
        raise TimeLimitError from None


def sample(
    instance: Instance, arguments: Mapping[str, Any], seconds: float, log: Path | None = None
) -> list[tuple[Draws, float, Array | None]]:
    """Each chain, with its step size and inverse metric. `arguments` are those of stanli's `Model.sample`."""
    import stanli

    start, model = time.monotonic(), _sampler(instance)
    with ExitStack() as stack:
        if log:
            stack.enter_context(redirect_stdout(stack.enter_context(log.open("a"))))
        with _translating_errors(), _stopping_after(seconds - (time.monotonic() - start)):
            fit = model.sample(parallel_chains=1, refresh=REFRESH if log else 0, **arguments)
    header = _as_header([*stanli.SAMPLER_COLUMNS, *fit.names])
    return [
        (Draws(header, np.hstack([statistics, draws])), float(step_size), inv_metric)
        for statistics, draws, step_size, inv_metric in zip(
            fit.sampler_stats, fit.draws(), fit.step_size, fit.inv_metric, strict=True
        )
    ]


def _as_header(names: list[str]) -> str:
    return " ".join(names).translate(str.maketrans("[, ", "..,", "]"))


@lru_cache(maxsize=16)
def integers(instance: Instance) -> list[int]:
    """What a program without parameters generates."""
    draws, problem = outputs(instance, np.empty((1, 0)), 0)
    if problem:
        raise StanError(problem, in_data=True)
    return [int(value) for value in draws.table[0]]


def rejects_with(instance: Instance, mark: str) -> bool:
    """Whether it does so anywhere, as far as a few points show."""
    problems = []
    try:
        model = _evaluator(instance)
    except (StanError, UnsupportedError) as error:
        return mark in str(error)
    generate = partial(model.param_constrain, include_tp=True, include_gq=True, rng=model.new_rng(0))
    for position in np.random.default_rng(0).uniform(-1, 1, (POINTS_TRIED, model.param_unc_num())):
        for evaluate in (model.log_density, generate):
            try:
                evaluate(position)
            except RuntimeError as error:
                problems.append(str(error))
    return any(mark in problem for problem in problems)


def parameter_header(instance: Instance) -> str:
    return ",".join(_evaluator(instance).param_names())


def unconstrained(instance: Instance, points: Array) -> Array:
    model = _evaluator(instance)
    positions = np.empty((len(points), model.param_unc_num()))
    if positions.size:
        # BridgeStan takes four times as long over NumPy's rows as over these views of them.
        rows = zip(as_ctypes(np.array(points, dtype=float, order="C")), as_ctypes(positions), strict=True)
        with _translating_errors():
            for point, position in rows:
                model.param_unconstrain(point, out=position)
    return positions


def log_densities_and_gradients(instance: Instance, positions: Array) -> Array:
    """A row for each position."""
    model, table = _sampler(instance), np.empty((len(positions), 1 + positions.shape[1]))
    with _translating_errors():
        for row, position in zip(table, positions, strict=True):
            row[0], row[1:] = model.log_prob_grad(position)
    return table


def log_densities(instance: Instance, points: Array) -> Array:
    model = _evaluator(instance)
    with _translating_errors():
        return np.array([model.log_density(position) for position in unconstrained(instance, points)])


def outputs(instance: Instance, points: Array, seed: int) -> tuple[Draws, str]:
    """An error makes its row NaN. The last such error is returned too."""
    model, problem = _evaluator(instance), ""
    if model.param_num(include_tp=True, include_gq=True) == model.param_num():
        # BridgeStan's interface leaves variables out in silence, and the sampler's says so.
        _sampler(instance)
    rng, names = model.new_rng(seed), model.param_names(include_tp=True, include_gq=True)
    table = np.full((len(points), model.param_num(include_tp=True, include_gq=True)), np.nan)
    for row, position in zip(table, unconstrained(instance, points), strict=True):
        try:
            with _translating_errors():
                row[:] = model.param_constrain(position, include_tp=True, include_gq=True, rng=rng)
        except StanError as error:
            problem = str(error)
    return Draws(",".join(names), table), problem
