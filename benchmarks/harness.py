"""What the benchmarks share: the cases, and timing a whole process."""

import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sbccli.stan.cmdstan.toolchain import cache_folder, ensure_toolchain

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


def measure(command: Sequence[object], *, codes: Sequence[int] = (0, 1)) -> Measured:
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True, check=False
    )
    if done.returncode not in codes:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return Measured(time.perf_counter() - start, done.returncode, done.stdout)


def run_command(case: str, out: Path | str, n_sims: int, *extra: object) -> list[object]:
    return [
        *SBC,
        "run",
        experiment(case),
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
    """The executable that CmdStan's own makefile gives, with no flags."""
    toolchain, source = ensure_toolchain(print), experiment(case).with_suffix(".stan").read_bytes()
    target = cache_folder() / "stock" / toolchain.version / hashlib.sha256(source).hexdigest()[:16] / case
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.with_suffix(".stan").write_bytes(source)
        environment = toolchain.build_environment()
        subprocess.run(["make", str(target)], cwd=toolchain.path, env=environment, check=True, capture_output=True)
    return target
