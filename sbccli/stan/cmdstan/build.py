"""Compiling a Stan program into the cache, with CmdStan's own flags."""

import os
import platform
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from sbccli.errors import ToolchainError
from sbccli.stan.cmdstan.process import run_process
from sbccli.stan.cmdstan.toolchain import Say, Toolchain, cache_folder, locked
from sbccli.stan.description import Description, hash_of


def executable_for(described: Description, toolchain: Toolchain, say: Say) -> Path:
    # A derived program is not on the disk, so its path would mislead.
    shown = described.name if described.source.is_derived else described.source.file.shown
    folder = cache_folder() / "models" / hash_of([described.code.text, _build_settings(toolchain)])[:32]
    if not (folder / "model").exists():
        with locked(folder.with_suffix(".lock"), say, f"compiling {shown}"):
            if not (folder / "model").exists():
                say(f"Compiling {shown}")
                _build(described, toolchain, folder)
    return folder / "model"


def _build_settings(toolchain: Toolchain) -> list[str]:
    local = toolchain.path / "make" / "local"
    settings = local.read_text() if local.exists() else ""
    return [str(toolchain.path), toolchain.version, platform.machine(), settings, os.environ.get("CXX", "")]


def _build(described: Description, toolchain: Toolchain, folder: Path) -> None:
    source = described.source
    folder.mkdir(exist_ok=True)
    # make needs a path without spaces; the cache has one wherever the temporary folder has not.
    parent = folder if re.search(r"[^\w/.@+-]", gettempdir()) else None
    with TemporaryDirectory(prefix="sbc-build-", dir=parent) as stage:
        target = Path(stage, "model")
        # make would translate it too, but with any STANCFLAGS of make/local, and `--O1` changes what programs mean.
        Path(stage, "source.txt").write_text(described.code.text, encoding="utf-8")
        flags = ["--filename-in-msg=model.stan", "--name=sbc_model", "--o=model.hpp"]
        translated = run_process([str(toolchain.stanc), *flags, "source.txt"], stage)
        if translated.code:
            raise source.where.error(
                f"CmdStan {toolchain.version} cannot compile {source.file.shown}\n{translated.console.strip()[-2000:]}"
            )
        environment = toolchain.build_environment()
        finished = run_process(["make", str(target)], toolchain.path, environment=environment, own_group=True)
        if not finished.code:
            shutil.move(target, folder / "partial")
            (folder / "partial").replace(folder / "model")
            return
    errors = [line[:300] for line in finished.console.splitlines() if re.search(r"error|\*\*\*|No space", line)]
    detail = "\n".join(errors[:10]) or finished.console.strip()[-2000:]
    raise ToolchainError(f"building {source.file.shown} with the CmdStan in {toolchain.path} failed:\n{detail}")
