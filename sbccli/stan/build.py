"""Compiling a Stan program into the cache."""

import hashlib
import json
import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from sbccli.errors import ToolchainError
from sbccli.experiment.files import SourceFile, read_file, shown_path
from sbccli.experiment.spec import StanSource
from sbccli.stan.declarations import declarations, explained
from sbccli.stan.process import LOCATION, Finished, run_process
from sbccli.stan.program import Interface, Program
from sbccli.stan.toolchain import Say, Toolchain, cache_folder, locked, version_numbers

# These come last, so they beat conda's -O2 and -fPIC, and they give the same numbers on every processor. AVX would be
# faster still, but corrupts memory: Eigen's code for it gets mixed with the SSE code in CmdStan's prebuilt main.o.
# stanc's own optimiser is never used, since it changes what some valid programs mean.
CXX_FLAGS = "-O3 -fno-math-errno -fno-trapping-math -fno-stack-protector -fPIE"
if platform.machine() == "x86_64":
    CXX_FLAGS += " -msse4.2 -mtune=generic"


@dataclass(frozen=True)
class Description:
    """What stanc says of a program, which takes no compiling."""

    source: StanSource
    includes: tuple[SourceFile, ...]
    interface: Interface
    formatted: str
    """In one standard layout, with includes in place and no comments; empty if stanc cannot format it."""
    text_digest: str

    @property
    def digest(self) -> str:
        lines = [line for line in self.formatted.splitlines() if line.strip()]
        return _hash(lines) if lines else self.text_digest


def describe(source: StanSource, toolchain: Toolchain) -> Description:
    with _staged(source) as stage:
        finished = _stanc(source, toolchain, stage, "--info")
        if finished.code:
            message = _in_users_terms(finished.console, source)
            raise source.where.error(f"Stan cannot compile {source.file.shown}\n{message}")
        info = json.loads((stage / "stanc.out").read_text())
        layout = ["--auto-format", "--max-line-length=1000000", "--canonicalize=includes,strip-comments"]
        is_formatted = not _stanc(source, toolchain, stage, *layout).code
        formatted = (stage / "model.hpp").read_text(errors="replace") if is_formatted else ""
    includes = {name: _included(name, source) for name in sorted(info["included_files"])}
    files = {source.file.path.name: source.file, **includes}
    text_digest = _hash([[re.sub("^include[0-9]+/", "", name), file.digest] for name, file in files.items()])
    return Description(source, tuple(includes.values()), Interface.from_stanc(info, formatted), formatted, text_digest)


def compile_program(described: Description, toolchain: Toolchain, say: Say) -> Program:
    source = described.source
    folder = cache_folder() / "models" / _hash([described.digest, _build_settings(toolchain)])[:32]
    if not (folder / "model").exists():
        with locked(folder.with_suffix(".lock"), say, f"compiling {source.file.shown}"):
            if not (folder / "model").exists():
                say(f"Compiling {source.file.shown}")
                _build(described, toolchain, folder)
    return Program(
        source,
        described.includes,
        described.digest,
        described.text_digest,
        described.interface,
        folder / "model",
        declarations(described.formatted),
        tuple(explained(described.formatted)),
        _moved_lines(described, toolchain, folder),
        reads_tuples_by_column=version_numbers(toolchain.version) < (2, 40),
    )


def _moved_lines(described: Description, toolchain: Toolchain, folder: Path) -> dict[str, str]:
    """The executable may come from a file with other comments or another name, and its messages would point there."""
    built = json.loads((folder / "locations.json").read_text())
    if built["text_digest"] == described.text_digest:
        return {}
    return dict(zip(built["locations"], _locations(_translated(described.source, toolchain)), strict=False))


def _translated(source: StanSource, toolchain: Toolchain) -> bytes:
    with _staged(source) as stage:
        finished = _stanc(source, toolchain, stage)
        if finished.code:
            raise ToolchainError(f"stanc cannot translate {source.file.shown}:\n{finished.console.strip()[-2000:]}")
        return (stage / "model.hpp").read_bytes()


def _locations(code: bytes) -> list[str]:
    """The place of each statement, as Stan's messages give it."""
    return [found.replace("\\n", "\n") for found in LOCATION.findall(code.decode(errors="replace"))]


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _build_settings(toolchain: Toolchain) -> list[str]:
    local = toolchain.path / "make" / "local"
    return [
        str(toolchain.path),
        toolchain.version,
        platform.machine(),
        local.read_text() if local.exists() else "",
        CXX_FLAGS,
        os.environ.get("CXX", ""),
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


def _build(described: Description, toolchain: Toolchain, folder: Path) -> None:
    source, code = described.source, _translated(described.source, toolchain)
    folder.mkdir(exist_ok=True)
    # make needs a path without spaces; the cache has one wherever the temporary folder has not.
    parent = folder if re.search(r"[^\w/.@+-]", gettempdir()) else None
    with TemporaryDirectory(prefix="sbc-build-", dir=parent) as name:
        target = Path(name, "model")
        target.with_suffix(".hpp").write_bytes(code)
        environment = toolchain.build_environment() | {"CXXFLAGS_PROGRAM": CXX_FLAGS}
        finished = run_process(["make", str(target)], toolchain.path, environment=environment, own_group=True)
        if not finished.code:
            built = {"text_digest": described.text_digest, "locations": _locations(code)}
            (folder / "locations.json").write_text(json.dumps(built))
            shutil.move(target, folder / "partial")
            (folder / "partial").replace(folder / "model")
            return
    errors = [line[:300] for line in finished.console.splitlines() if re.search(r"error|\*\*\*|No space", line)]
    detail = "\n".join(errors[:10]) or finished.console.strip()[-2000:]
    raise ToolchainError(f"building {source.file.shown} with the CmdStan in {toolchain.path} failed:\n{detail}")
