"""The modules and libraries that a user's Python imports."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from sbccli.errors import InputError, Location
from sbccli.experiment.files import SourceFile, read_file, shown_path

_INSTALLED = (
    Path(__file__).parents[1],
    Path(sysconfig.get_path("stdlib")),
    *(Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix)),
)


def is_installed(path: Path) -> bool:
    """As part of Python, of sbc or of a package."""
    return "site-packages" in path.parts or "dist-packages" in path.parts or any(map(path.is_relative_to, _INSTALLED))


def imported_files() -> list[SourceFile]:
    """The source of every module so far imported that is not installed."""
    paths = {
        Path(module.__dict__["__file__"])
        for name, module in list(sys.modules.items())
        if not name.startswith(("_sbc_", "__main__"))
        and isinstance(getattr(module, "__dict__", {}).get("__file__"), str)
    }
    return [
        read_file(path, Location(shown_path(path)))
        for path in sorted(paths)
        if path.suffix == ".py" and not is_installed(path) and path.is_file()
    ]


def importable_neighbours(script: SourceFile) -> list[SourceFile]:
    """The modules beside a script that its import statements name, and theirs in turn, whether or not those run."""
    found, pending = {script.path: script}, [script]
    for file in pending:
        for level, name in _imports(file):
            folder = file.path.parents[level - 1] if 0 < level < len(file.path.parts) else script.path.parent
            for path in _files_of_module(folder, name):
                if path not in found and path.is_file():
                    with suppress(SyntaxError, ValueError, InputError):
                        module = read_file(path, Location(shown_path(path)))
                        ast.parse(module.content)
                        found[path] = module
                        pending.append(module)
    return pending[1:]


def _files_of_module(folder: Path, name: str) -> Iterator[Path]:
    for part in filter(None, name.split(".")):
        yield folder / f"{part}.py"
        folder /= part
        yield folder / "__init__.py"


def _imports(file: SourceFile) -> Iterator[tuple[int, str]]:
    """The number of leading dots, and the name, of each module that it may import."""
    for node in ast.walk(ast.parse(file.content)):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)


def imported_libraries(files: Iterable[SourceFile]) -> set[str]:
    """Those that these files import by name."""
    names = {name.partition(".")[0] for file in files for _, name in _imports(file)}
    return names - sys.stdlib_module_names - {"sbccli", ""}


def imported_versions(files: Iterable[SourceFile]) -> dict[str, str]:
    """Of those of their libraries that are loaded."""
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in sorted(imported_libraries(files))}
    return {name: version for name, version in found.items() if isinstance(version, str)}


@cache
def require_unchanged(files: tuple[SourceFile, ...]) -> None:
    """A worker imports from the disk, so it checks once that it will run the code that the launcher saw."""
    for file in files:
        if read_file(file.path, Location(file.shown)) != file:
            raise Location(file.shown).error("it changed while sbc was running", "run the same command again")
