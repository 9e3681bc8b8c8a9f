"""Finding CmdStan and its compiler, or installing them."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from sbccli.errors import ToolchainError
from sbccli.stan.cmdstan.process import run_process

OLDEST_VERSION = (2, 37)
INSTALLED_VERSION = "2.39"

# make takes any of its variables from the environment. A flag that CmdStan's own objects were not built with, such as
# -march=native, can corrupt memory; and an outer make, as in `make test`, would pass its flags down.
_BUILD_SETTINGS = re.compile(r"(DEBUG_)?(C|CXX|CPP|LD|M|MAKE)FLAGS(_.*)?|LDLIBS(_.*)?|STAN.*|MAKELEVEL|O|O_STANC")

Say = Callable[[str], None]


@dataclass(frozen=True)
class Toolchain:
    path: Path
    version: str
    origin: str

    @property
    def stanc(self) -> Path:
        return self.path / "bin" / "stanc"

    @property
    def conda_prefix(self) -> Path | None:
        prefix = self.path.parent.parent
        return prefix if (prefix / "conda-meta").is_dir() else None

    def build_environment(self) -> dict[str, str]:
        """A conda CmdStan finds its compiler only through the activation scripts of its prefix."""
        environment = {key: value for key, value in os.environ.items() if not _BUILD_SETTINGS.fullmatch(key)}
        prefix = self.conda_prefix
        if prefix is None:
            return environment
        script = """
            export CONDA_PREFIX="$1" PATH="$1/bin:$PATH"
            for script in "$1"/etc/conda/activate.d/*.sh; do . "$script"; done >/dev/null 2>&1
            exec "$2" -I -c 'import json, os; print(json.dumps(dict(os.environ)))'
        """
        with TemporaryFile() as dump:
            command = ["bash", "-c", script, "bash", str(prefix), sys.executable]
            finished = run_process(command, prefix, environment=environment, output=dump)
            dump.seek(0)
            if finished.code:
                raise ToolchainError(f"cannot activate {prefix}: {finished.console.strip()}")
            return json.load(dump)


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("SBC_CACHE_DIR") or user_cache_path("sbc")).absolute()


@contextmanager
def locked(path: Path, say: Say, waiting_for: str) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another sbc, which is {waiting_for}")
            lock.acquire()
    except OSError as error:
        raise ToolchainError(f"cannot write to {path.parent}: {error.strerror}", "set SBC_CACHE_DIR") from None
    try:
        yield
    finally:
        lock.release()


def ensure_toolchain(say: Say) -> Toolchain:
    prefix = cache_folder() / f"cmdstan-{INSTALLED_VERSION}"
    for path, origin in _candidates():
        found = _inspect(path, origin)
        if isinstance(found, Toolchain):
            return found
        say(f"Not using the CmdStan of {origin} ({path}): {found}")

    def own() -> Toolchain | str:
        # The marker is written last, so a broken-off installation is done again.
        return (
            _inspect(prefix / "bin" / "cmdstan", "sbc's cache") if (prefix / "complete").exists() else "not installed"
        )

    if isinstance(own(), str):
        with locked(prefix.with_name(prefix.name + ".lock"), say, "installing CmdStan"):
            if isinstance(own(), str):
                say(
                    f"No usable CmdStan found. "
                    f"Installing {INSTALLED_VERSION} and a compiler from conda-forge into {prefix}"
                )
                _install(prefix)
    found = own()
    if isinstance(found, str):
        raise ToolchainError(f"the CmdStan installed in {prefix} is unusable: {found}")
    return found


def _candidates() -> Iterator[tuple[Path, str]]:
    if os.environ.get("CMDSTAN"):
        yield Path(os.environ["CMDSTAN"]).expanduser().absolute(), "$CMDSTAN"
    releases = list((Path.home() / ".cmdstan").glob("cmdstan-*/"))
    if releases:
        yield max(releases, key=lambda path: ("rc" not in path.name, version_numbers(path.name))), "cmdstanpy's folder"
    if os.environ.get("CONDA_PREFIX") and (path := Path(os.environ["CONDA_PREFIX"], "bin", "cmdstan")).is_dir():
        yield path, "the active conda environment"


def version_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", version)))


def _inspect(path: Path, origin: str) -> Toolchain | str:
    """The toolchain at a path, or why there is none."""
    try:
        version = re.search(r"^CMDSTAN_VERSION := (\S+)", (path / "makefile").read_text(), re.MULTILINE)
    except OSError:
        version = None
    if not version:
        return "there is no CmdStan there"
    toolchain = Toolchain(path, version[1], origin)
    if version_numbers(toolchain.version) < OLDEST_VERSION:
        return f"version {toolchain.version} is older than {'.'.join(map(str, OLDEST_VERSION))}"
    if not os.access(toolchain.stanc, os.X_OK):
        return "it has not been built"
    compilers = [*os.environ.get("CXX", "").split()[:1], "g++", "clang++"]
    if toolchain.conda_prefix is None and not (shutil.which("make") and any(map(shutil.which, compilers))):
        return "make or a C++ compiler is missing"
    return toolchain


def _install(prefix: Path) -> None:
    if re.search(r"[\s,]", str(prefix)):
        raise ToolchainError(
            f"CmdStan cannot build from {prefix}", "set SBC_CACHE_DIR to a path without spaces or commas"
        )
    shutil.rmtree(prefix, ignore_errors=True)
    # In a process of its own, so that Ctrl-C stops it and its threads do not outlive it.
    command = [sys.executable, "-m", "sbccli.stan.cmdstan.install", f"cmdstan={INSTALLED_VERSION}", str(prefix)]
    finished = run_process(command, prefix.parent, own_group=True)
    if not (prefix / "complete").exists():
        raise ToolchainError(
            f"installing CmdStan from conda-forge failed: {finished.console.strip()[-1000:]}",
            "check the network and the free disk space, or point $CMDSTAN at an installation",
        )
