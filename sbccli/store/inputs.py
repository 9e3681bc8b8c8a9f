"""`inputs/`: the resolved experiment and each file that it uses, enough to run it again elsewhere."""

import copy
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sbccli.errors import InputError
from sbccli.experiment.document import write_yaml
from sbccli.experiment.files import SourceFile, shown_path
from sbccli.experiment.spec import Experiment

INPUTS = "inputs"
DERIVED = "derived"
EXPERIMENT = "experiment.yaml"


def snapshot(experiment: Experiment, files: Sequence[SourceFile]) -> dict[str, bytes]:
    """The content of `inputs/` by relative path. Files keep their places relative to each other."""
    folders = [path for path in experiment.named_paths.values() if path.is_dir()]
    root = Path(os.path.commonpath([*folders, *(file.path.parent for file in files)] or [Path("/")]))
    resolved = copy.deepcopy(experiment.resolved)
    contents = {file.path.relative_to(root).as_posix(): file.content for file in files}
    paths = {key: path.relative_to(root).as_posix() for key, path in experiment.named_paths.items()}
    # Datasets and fits that were made elsewhere can run to gigabytes, so they stay where they are.
    for key, path in (paths | experiment.named_patterns).items():
        parent: Any = resolved
        for part in key[:-1]:
            if isinstance(parent[part], str):
                # One folder, written without its list.
                parent[part] = [parent[part]]
            parent = parent[part]
        parent[key[-1]] = path
    for folder in folders:
        if not any(folder in file.path.parents for file in files):
            contents[(folder.relative_to(root) / ".keep").as_posix()] = b""
    return {EXPERIMENT: write_yaml(resolved).encode(), **contents}


def input_hashes(contents: Mapping[str, bytes]) -> dict[str, str]:
    return {name: SourceFile(Path(name), content).digest for name, content in contents.items()}


def is_run_from_copy(experiment: Experiment, folder: Path) -> bool:
    copy = (folder / INPUTS).resolve()
    return any(copy in file.path.resolve().parents for file in (experiment.file, *experiment.files))


def write_inputs(contents: Mapping[str, bytes], target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    for name, content in contents.items():
        # The names may come from a store that someone else made.
        if not Path(os.path.abspath(target / name)).is_relative_to(os.path.abspath(target)):
            raise InputError(f"the stored input `{name}` would lie outside {shown_path(target)}")
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(content)
