"""The first base fit of a Stan program, which the checks need before there is a store. It is kept in the cache."""

import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import NamedTemporaryFile

from sbccli.fitters.base import Diagnostics, Status
from sbccli.fitters.stan_fitter import StanFitter
from sbccli.posterior.base_fits import BaseFit
from sbccli.stan.cmdstan.toolchain import Say, cache_folder
from sbccli.stan.iterations import showing_iterations
from sbccli.store.codec import decode, encode
from sbccli.store.fingerprints import first_fit_key, stan_code
from sbccli.values import Values

DAYS_KEPT = 30


def first_fit(base: BaseFit, say: Say, doing: str) -> tuple[Diagnostics, Values | None, float]:
    """With its truths and the seconds that it took."""
    assert isinstance(base.fitter, StanFitter)
    program = base.fitter.program
    data = {name: value for name, value in base.data.items() if name in program.interface.inputs}
    key = first_fit_key(stan_code(program, base.fitter.spec), data, [base.seed, base.scenario, base.arm, base.size])
    path = folder_of_base_fits() / key
    with suppress(OSError, ValueError, KeyError):
        kept = decode(path.read_bytes())
        path.touch()
        diagnostics = Diagnostics(**kept["diagnostics"] | {"status": Status(kept["diagnostics"]["status"])})
        return diagnostics, kept["truths"], kept["seconds"]
    say(doing)
    start = time.perf_counter()
    with showing_iterations(say):
        diagnostics, truths = base(1)
    seconds = time.perf_counter() - start
    if truths is not None:
        # A cache that cannot be written costs only time.
        with suppress(OSError):
            _keep(path, encode({"diagnostics": asdict(diagnostics), "truths": truths, "seconds": seconds}))
    return diagnostics, truths, seconds


def folder_of_base_fits() -> Path:
    return cache_folder() / "base_fits"


def _keep(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    Path(file.name).replace(path)
    for other in path.parent.iterdir():
        if other.stat().st_mtime < time.time() - DAYS_KEPT * 24 * 3600:
            other.unlink()
