"""Work with all its files, for a machine that shares no disk with the launcher."""

import hashlib
import io
import pickle
import platform
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from sbccli import __version__
from sbccli.errors import InputError
from sbccli.experiment.files import SourceFile
from sbccli.experiment.imports import imported_libraries
from sbccli.experiment.user_code import script_folders
from sbccli.stan.cmdstan.engine import CmdStan, on_cmdstan
from sbccli.stan.cmdstan.toolchain import ensure_toolchain
from sbccli.stan.description import Description
from sbccli.stan.program import Program

CMDSTAN = "CmdStan"


@dataclass(frozen=True)
class Bundle:
    work: bytes
    files: dict[Path, bytes]
    folder: Path
    """The launcher's working folder."""
    import_roots: list[Path]
    versions: dict[str, str]
    """Of all that would change the results."""


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.files: dict[Path, SourceFile] = {}
        self.engines: dict[str, str] = {}

    def persistent_id(self, item: Any) -> Any:
        if isinstance(item, SourceFile):
            self.files[item.path] = item
            return "file", str(item.path)
        if isinstance(item, Program):
            is_compiled = isinstance(item.engine, CmdStan)
            self.engines[CMDSTAN if is_compiled else item.engine.name] = item.engine.version
            if is_compiled:
                return "compiled", (item.source, item.includes, item.code, item.text_digest)
        return ("path", str(item)) if isinstance(item, Path) else None


def pack(work: object) -> Bundle:
    packer = _Packer(stream := io.BytesIO())
    packer.dump(work)
    scripts = [file for path, file in packer.files.items() if path.suffix == ".py"]
    versions = versions_here(imported_libraries(scripts))
    versions = {name: version for name, version in versions.items() if version}
    versions |= packer.engines
    files = {path: file.content for path, file in packer.files.items()}
    return Bundle(stream.getvalue(), files, Path.cwd(), _import_roots([file.path for file in scripts]), versions)


def _import_roots(modules: list[Path]) -> list[Path]:
    """Where Python must look for them, besides the scripts' own folders."""
    roots = [
        root
        for entry in sys.path
        if entry and entry not in script_folders
        if any((root := Path(entry).absolute()) in path.parents for path in modules)
    ]
    packages = {path.parent for path in modules if path.name == "__init__.py"}
    return [*roots, *sorted(package.parent for package in packages if package.parent not in packages)]


@cache
def _own_code() -> str:
    """Two checkouts can differ under one version number."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(
        b"".join(path.read_bytes() for path in sources if "examples" not in path.parts[-3:])
    ).hexdigest()[:8]


def versions_here(libraries: Iterable[str]) -> dict[str, str]:
    """Empty for a library that is not installed."""
    versions = {"sbc": f"{__version__}+{_own_code()}", "the processor type": platform.machine()}
    versions["Python"] = ".".join(platform.python_version_tuple()[:2])
    versions |= {name: metadata.version(name) for name in ("numpy", "scipy")}
    if others := set(libraries) - versions.keys() - {CMDSTAN}:
        providers = metadata.packages_distributions()
        versions |= {name: metadata.version(providers[name][0]) if name in providers else "" for name in sorted(others)}
    return versions


def require_same(worker: str, theirs: dict[str, str], ours: dict[str, str]) -> None:
    if different := [
        f"{name} is {theirs[name] or 'missing'} there and {version} here"
        for name, version in ours.items()
        if theirs.get(name, version) != version
    ]:
        raise InputError(
            f"the worker {worker} is refused, since it would change the results: {'; '.join(different)}",
            "give it the same versions, or stop it; then run the same command to resume",
        )


def mirrored(root: Path, path: Path | str) -> Path:
    return root / str(path).lstrip("/")


class _Unpacker(pickle.Unpickler):
    def __init__(self, bundle: Bundle, root: Path, worker: str) -> None:
        super().__init__(io.BytesIO(bundle.work))
        self.bundle, self.root, self.worker = bundle, root, worker
        self.programs: dict[str, Program] = {}

    def persistent_load(self, identity: Any) -> Any:
        kind, content = identity
        if kind == "compiled":
            return self._built(Description(*content))
        path = mirrored(self.root, content)
        return SourceFile(path, self.bundle.files[Path(content)]) if kind == "file" else path

    def _built(self, described: Description) -> Program:
        """The compile cache and its lock make that once for each machine."""
        if described.text_digest not in self.programs:
            toolchain = ensure_toolchain(lambda _: None)
            require_same(self.worker, {CMDSTAN: toolchain.version}, self.bundle.versions)
            self.programs[described.text_digest] = on_cmdstan(described, toolchain, lambda _: None)
        return self.programs[described.text_digest]


def unpack(bundle: Bundle, root: Path, worker: str) -> Any:
    """Lay its files out under `root` as they lie on the launcher, and compile what CmdStan runs."""
    require_same(worker, versions_here(bundle.versions), bundle.versions)
    mirrored(root, bundle.folder).mkdir(parents=True, exist_ok=True)
    for path, content in bundle.files.items():
        if not (copy := mirrored(root, path)).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
    return _Unpacker(bundle, root, worker).load()
