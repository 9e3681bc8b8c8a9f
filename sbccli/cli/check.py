"""`sbc check`."""

import sbccli
from sbccli.cli.options import Data, ExperimentPath, ForCommand, NSims, Scenarios, Seed, Settings, VerdictExit, screen
from sbccli.errors import Exit


def check(
    file: ExperimentPath,
    data: Data = None,
    n_sims: NSims = None,
    seed: Seed = None,
    settings: Settings = None,
    scenarios: Scenarios = None,
    command: ForCommand = None,
) -> None:
    """Find everything that can be found wrong before the first fit."""
    result = sbccli.check(
        file, data=data, command=command, n_sims=n_sims, seed=seed, set=settings, scenarios=scenarios, progress=True
    )
    result.show(screen())
    raise VerdictExit(Exit.PASS if result.ok else Exit.FAIL)
