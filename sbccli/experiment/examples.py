"""The experiments that come with sbc."""

import re
from pathlib import Path

from sbccli.errors import Location, require_known
from sbccli.experiment.load import load_experiment
from sbccli.experiment.needs import Needs

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout beside it.
ROOT = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent
MODELS = re.compile(r"(\.\./)+stan_models/")


def examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted((ROOT / "experiments").rglob("*.yaml"))}


def example_files(name: str, needs: Needs) -> dict[str, bytes]:
    """By relative path, with the experiment first and the models beside it."""
    known = examples()
    require_known(name, known, "example", Location("--example"))
    text = known[name].read_text(encoding="utf-8")
    paths = [file.path for file in load_experiment(known[name], (), needs).files]
    for path in paths:
        included = re.findall(r"^\s*#include (\S+)", path.read_text(encoding="utf-8"), re.MULTILINE)
        paths += [path.with_name(other) for other in included if path.with_name(other) not in paths]
    places = {"/".join(path.relative_to(ROOT.absolute()).parts[1:]): path.read_bytes() for path in paths}
    return {known[name].name: MODELS.sub("", text).encode(), **places}
