"""Compiling a Stan program into the cache."""

import hashlib
import json
import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sbccli.errors import ToolchainError
from sbccli.experiment.files import SourceFile, read_file, shown_path
from sbccli.experiment.spec import StanSource
from sbccli.stan.declarations import declarations, explained
from sbccli.stan.process import Finished, run_process
from sbccli.stan.program import Interface, Program
from sbccli.stan.toolchain import Say, Toolchain, cache_folder, locked

# stanc's optimiser saves about a third of the time, but has broken valid programs before.
OPTIMISATIONS = ("O1", "O0")
# These come last, so they beat conda's -O2 and -fPIC, and they give the same numbers on every processor. AVX would be
# faster still, but corrupts memory: Eigen's code for it gets mixed with the SSE code in CmdStan's prebuilt main.o.
CXX_FLAGS = "-O3 -fno-math-errno -fno-trapping-math -fno-stack-protector -fPIE"
if platform.machine() == "x86_64":
    CXX_FLAGS += " -msse4.2 -mtune=generic"
_BUILD_VARIABLES = ("CXX", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")


def compile_program(source: StanSource, toolchain: Toolchain, say: Say, *, optimise: bool = True) -> Program:
    with _staged(source) as stage:
        description, formatted = _described(source, toolchain, stage)
        includes = {name: _included(name, source) for name in sorted(description["included_files"])}
        files = {source.file.path.name: source.file, **includes}
        digest = _hash([[re.sub("^include[0-9]+/", "", name), file.digest] for name, file in files.items()])
        optimisations = OPTIMISATIONS if optimise else OPTIMISATIONS[-1:]
        folder = cache_folder() / "models" / _hash([digest, optimisations, _build_settings(toolchain)])[:32]

        def built() -> str | None:
            return next((level for level in optimisations if (folder / f"model_{level}").exists()), None)

        if not built():
            with locked(folder.with_suffix(".lock"), say, f"compiling {source.file.shown}"):
                if not built():
                    say(f"Compiling {source.file.shown}" + ("" if optimise else ", without stanc's optimiser"))
                    _build(source, toolchain, stage, folder, optimisations)
    level = built()
    assert level
    return Program(
        source,
        tuple(includes.values()),
        digest,
        Interface.from_stanc(description),
        folder / f"model_{level}",
        level,
        declarations(formatted),
        tuple(explained(formatted)),
    )


def describe(source: StanSource, toolchain: Toolchain) -> tuple[Interface, str]:
    """Without compiling: its interface, and its text in one standard layout."""
    with _staged(source) as stage:
        description, formatted = _described(source, toolchain, stage)
    return Interface.from_stanc(description), formatted


def _described(source: StanSource, toolchain: Toolchain, stage: Path) -> tuple[dict[str, Any], str]:
    info = _stanc(source, toolchain, stage, "--info")
    if info.code:
        raise source.where.error(f"Stan cannot compile {source.file.shown}\n{_in_users_terms(info.console, source)}")
    description = json.loads((stage / "stanc.out").read_text())
    layout = ["--auto-format", "--max-line-length=1000000", "--canonicalize=includes,strip-comments"]
    is_formatted = not _stanc(source, toolchain, stage, *layout).code
    return description, (stage / "model.hpp").read_text(errors="replace") if is_formatted else ""


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _build_settings(toolchain: Toolchain) -> list[str]:
    local = toolchain.path / "make" / "local"
    flags = [CXX_FLAGS, *(os.environ.get(name, "") for name in _BUILD_VARIABLES)]
    return [
        str(toolchain.path),
        toolchain.version,
        platform.machine(),
        local.read_text() if local.exists() else "",
        *flags,
    ]


@contextmanager
def _staged(source: StanSource) -> Iterator[Path]:
    """A scratch folder with plain names for the user's files, since make splits at spaces and stanc at commas."""
    with TemporaryDirectory(prefix="sbc-build-") as name:
        stage = Path(name)
        (stage / "source.txt").write_bytes(source.file.content.removeprefix(b"\xef\xbb\xbf"))
        for number, folder in enumerate(source.include_paths):
            (stage / f"include{number}").symlink_to(folder)
        yield stage


def _stanc(source: StanSource, toolchain: Toolchain, stage: Path, *flags: str) -> Finished:
    folders = ",".join(f"include{number}" for number in range(len(source.include_paths)))
    # The name ends up inside a C++ string.
    shown = re.sub(r"[^A-Za-z0-9_.-]", "_", source.file.path.name)
    command = [str(toolchain.stanc), f"--include-paths={folders}", f"--filename-in-msg={shown}", "--name=sbc_model"]
    with (stage / "stanc.out").open("wb") as output:
        return run_process([*command, "--o=model.hpp", *flags, "source.txt"], stage, output=output)


def _included(name: str, source: StanSource) -> SourceFile:
    link, _, rest = name.partition("/")
    path = source.include_paths[int(link.removeprefix("include"))] / rest if link else Path(name)
    return read_file(path, source.where)


def _in_users_terms(console: str, source: StanSource) -> str:
    def folder(match: re.Match[str]) -> str:
        return shown_path(source.include_paths[int(match[1])])

    return re.sub(r"\binclude([0-9]+)\b", folder, console).strip()


def _build(source: StanSource, toolchain: Toolchain, stage: Path, folder: Path, optimisations: tuple[str, ...]) -> None:
    environment = toolchain.build_environment()
    folder.mkdir(exist_ok=True)
    # make needs a path without spaces; the cache has one wherever the temporary folder has not.
    parent = folder if re.search(r"[^\w/.@+-]", str(stage)) else stage
    for level in optimisations:
        # The last resort is CmdStan's stock build.
        flags = {} if level == OPTIMISATIONS[-1] else {"CXXFLAGS_PROGRAM": CXX_FLAGS}
        with TemporaryDirectory(dir=parent) as name:
            target = Path(name, "model")
            finished = _stanc(source, toolchain, stage, f"--{level}")
            if not finished.code:
                shutil.move(stage / "model.hpp", target.with_suffix(".hpp"))
                finished = run_process(
                    ["make", str(target)], toolchain.path, environment=environment | flags, own_group=True
                )
            if not finished.code:
                shutil.move(target, folder / "partial")
                (folder / "partial").replace(folder / f"model_{level}")
                return
    errors = [line[:300] for line in finished.console.splitlines() if re.search(r"error|\*\*\*|No space", line)]
    detail = "\n".join(errors[:10]) or finished.console.strip()[-2000:]
    raise ToolchainError(f"building {source.file.shown} with the CmdStan in {toolchain.path} failed:\n{detail}")
