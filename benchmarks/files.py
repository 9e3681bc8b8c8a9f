"""Reading datasets and fits from files: `python -m benchmarks.files`. It needs 11 GB of scratch space."""

import json
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import SBC, measure
from benchmarks.scale import WITH_MEMORY

QUANTITIES = 20
# Simulations, chains, draws in each.
SIZES = [(1000, 1, 1000), (10_000, 1, 100), (10_000, 1, 1000), (10_000, 4, 250), (10_000, 4, 1000)]
SAMPLER = "lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__"


def write_simulation(folder: Path, chains: int, length: int, sim: int) -> None:
    """Normal means and their exact posterior, laid out as CmdStan does, with its eight digits."""
    rng = np.random.default_rng(sim)
    theta = rng.normal(size=QUANTITIES)
    y = rng.normal(theta)
    (folder / "sims" / f"sim_{sim}.json").write_text(json.dumps({"theta": theta.tolist(), "y": y.tolist()}))
    (fits := folder / "fits" / str(sim)).mkdir(parents=True)
    names = ",".join(f"theta.{at + 1}" for at in range(QUANTITIES))
    top = (
        f"# stan_version_major = 2\n# method = sample\n#   num_samples = {length}\n" + "#   option = 1 (Default)\n" * 44
    )
    line = "%.8g,%.8g,0.61755718,3,7,0,%.8g" + ",%.8g" * QUANTITIES + "\n"
    for chain in range(chains):
        table = np.hstack([rng.normal(size=(length, 3)), rng.normal(y / 2, 0.5**0.5, (length, QUANTITIES))])
        (fits / f"chain_{chain}.csv").write_text(
            f"{top}{SAMPLER},{names}\n" + line * length % tuple(table.ravel().tolist())
        )


def write_experiment(folder: Path, n_sims: int, chains: int, length: int) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "sims").mkdir(parents=True)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_simulation, folder, chains, length), range(1, n_sims + 1), chunksize=50))
    (folder / "files.yaml").write_text('simulator: {files: "sims/*.json"}\nfit: {files: "fits/{sim}/*.csv"}\n')
    # Writing them out would otherwise compete with the run.
    os.sync()
    return folder / "files.yaml"


def main() -> None:
    print("| Simulations | Draws in a fit | Read and scored | Launcher's memory | Again, with nothing new |")
    print("|---|---|---|---|---|", flush=True)
    for n_sims, chains, length in SIZES[: int(sys.argv[1]) if sys.argv[1:] else None]:
        with TemporaryDirectory() as scratch:
            experiment = write_experiment(Path(scratch, "files"), n_sims, chains, length)
            arguments = ["run", experiment, "--out", Path(scratch, "out"), "--workers", 2, "--no-plots"]
            first, again = (measure([*command, *arguments], codes=(0, 1, 3)) for command in (WITH_MEMORY, SBC))
        size, memory = f"{n_sims:,} | {chains} x {length:,}", first.text.split()[-1]
        print(f"| {size} | {first.seconds:.1f} s | {memory} MB | {again.seconds:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
