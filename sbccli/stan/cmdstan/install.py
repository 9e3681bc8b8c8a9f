"""`python -m sbccli.stan.cmdstan.install SPEC PREFIX` installs a conda-forge package, and marks it as complete."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(spec: str, prefix: Path) -> None:
    downloads = prefix.parent / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, cache_dir=downloads / "packages", show_progress=False)
    (prefix / "complete").touch()


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(str(error))
