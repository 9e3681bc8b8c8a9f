"""What the benchmarks share: the cases, and timing a whole process."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sbccli.api.templates import describe_file
from sbccli.stan.cmdstan.build import executable_for
from sbccli.stan.cmdstan.toolchain import ensure_toolchain

ROOT = Path(__file__).parents[1]
SBC = [str(Path(sys.executable).with_name("sbc"))]
# An installed package has its bytecode, so an editable one may keep its own.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


class Measured(NamedTuple):
    seconds: float
    code: int
    text: str


def experiment(case: str) -> Path:
    return next(
        path for folder in ("tests", "benchmarks") if (path := ROOT / folder / "cases" / f"{case}.yaml").exists()
    )


def measure(
    command: Sequence[object], *, codes: Sequence[int] = (0, 1), environment: Mapping[str, str] = ENVIRONMENT
) -> Measured:
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), cwd=ROOT, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode not in codes:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return Measured(time.perf_counter() - start, done.returncode, done.stdout)


def run_command(case: str | Path, out: Path | str, n_sims: int, *extra: object) -> list[object]:
    return [
        *SBC,
        "run",
        case if isinstance(case, Path) else experiment(case),
        "--out",
        out,
        "--fresh",
        "--n-sims",
        n_sims,
        "--workers",
        2,
        "--no-plots",
        *extra,
    ]


def stock_build(case: str) -> Path:
    return executable_for(describe_file(experiment(case).with_suffix(".stan")), ensure_toolchain(print), print)
