"""The experiments that come with sbc."""

import re
from pathlib import Path

from sbccli.errors import InputError, suggest_key
from sbccli.experiment.load import load_experiment

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout beside it.
ROOT = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent
MODELS = "../stan_models/"


def examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted((ROOT / "experiments").glob("*.yaml"))}


def example_files(name: str) -> tuple[dict[str, bytes], str]:
    """By relative path, with the models beside the experiment; and the command that it is for."""
    known = examples()
    if name not in known:
        close = suggest_key(name, known)
        raise InputError(f"--example: there is none called `{name}`\nFix: {close or '`sbc init` lists them'}")
    text = known[name].read_text(encoding="utf-8")
    command = (re.findall(r"^# For `sbc (\w+)`", text) or ["run"])[0]
    paths = [file.path for file in load_experiment(known[name], (), command).files]
    for path in paths:
        included = re.findall(r"^\s*#include (\S+)", path.read_text(encoding="utf-8"), re.MULTILINE)
        paths += [path.with_name(other) for other in included if path.with_name(other) not in paths]
    places = {"/".join(path.relative_to(ROOT.absolute()).parts[1:]): path.read_bytes() for path in paths}
    return {known[name].name: text.replace(MODELS, "").encode(), **places}, command
