"""Saying what differs between two runs in a store."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sbccli.errors import InputError
from sbccli.experiment.document import read_yaml
from sbccli.experiment.files import shown_path
from sbccli.experiment.overrides import data_sources
from sbccli.experiment.spec import CMDSTAN, STANLI
from sbccli.store.database import Store
from sbccli.store.inputs import DERIVED, EXPERIMENT, INPUTS
from sbccli.store.record import RunRecord

LONGEST_VALUE = 40
MAX_NAMED = 6
_REFIT_NOTHING = (
    *("n_sims", "alpha", "level", "bins", "quantities", "exclude", "derived", "split_by", "baseline"),
    *("design", "scenarios", "allow_mismatch", "fit.timeout"),
)


def changes(
    old: RunRecord,
    new: RunRecord,
    store: Store,
    folder: Path,
    *,
    of_fits: bool = False,
    also_edited: Sequence[str] = (),
) -> str:
    """With `of_fits`, only those that can call for new fits. `also_edited` are files that Python code has read."""
    found = []
    sources = [record.source for record in (old, new) if record.source and not record.source.startswith(INPUTS + "/")]
    if len(set(sources)) == 2:
        found.append("the experiment {} -> {}".format(*(shown_path(folder / source) for source in sources)))
    before, after = (_settings(record, store) for record in (old, new))
    if not (before and after):
        before, after = ({"seed": str(record.seed), "n_sims": str(record.n_sims)} for record in (old, new))
    for key in dict.fromkeys([*before, *after]):
        is_relevant = not of_fits or not any(f"{key}.".startswith(f"{start}.") for start in _REFIT_NOTHING)
        if is_relevant and before.get(key) != after.get(key):
            found.append(_in_words(key, before.get(key), after.get(key)))
    # A derived program only follows its model.
    edited = [name for name in _edited(old.input_hashes, new.input_hashes) if not Path(name).match(f"{DERIVED}/*.stan")]
    edited += [path for path in also_edited if os.path.basename(path) not in map(os.path.basename, edited)]
    found += [f"{name} was edited" for name in edited]
    found += [f"{name} {old.versions[name]} -> {new.versions[name]}" for name in changed_versions(old, new)]
    engines = [[name for name in (STANLI, CMDSTAN) if name in record.versions] for record in (old, new)]
    if all(engines) and engines[0] != engines[1]:
        found.append("the engine {} -> {}".format(*map(" and ".join, engines)))
    if old.is_optimised and not new.is_optimised:
        found.append("models are no longer built with `stanc --O1`")
    more = [f"and {len(found) - MAX_NAMED} more"] if len(found) > MAX_NAMED else []
    return "; ".join(found[:MAX_NAMED] + more)


def changed_versions(old: RunRecord, new: RunRecord) -> list[str]:
    """Of the libraries and programs that a fit depends on."""
    shared = [name for name in old.versions if name in new.versions and name not in ("sbc", "python")]
    return [name for name in shared if old.versions[name] != new.versions[name]]


def _settings(record: RunRecord, store: Store) -> dict[str, str]:
    """By dotted key, as text; none if the run's inputs are not in the store."""
    text = store.input(record.input_hashes.get(EXPERIMENT, ""))
    if text is None:
        return {}
    try:
        content = read_yaml(text.decode(), EXPERIMENT).content
    except InputError:
        return {}
    sources = data_sources(content.pop("data", None))
    content["data"] = {name: value for source in sources if isinstance(source, dict) for name, value in source.items()}
    content["data files"] = [os.path.basename(source) for source in sources if isinstance(source, str)] or None
    content |= {"seed": record.seed, "n_sims": record.n_sims}
    return dict(_flattened(content, ""))


def _flattened(content: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in content.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None and (value != {} or prefix):
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)


def _in_words(key: str, before: str | None, after: str | None) -> str:
    if after is None:
        return f"{key} was removed"
    if max(len(before or ""), len(after)) > LONGEST_VALUE:
        return f"{key} was {'added' if before is None else 'changed'}"
    return f"{key} was set to {after}" if before is None else f"{key} {before} -> {after}"


def _edited(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    # The folder that `inputs/` starts from may differ between runs.
    names = {os.path.basename(name) for name in before}
    for name, digest in after.items():
        is_edited = before[name] != digest if name in before else digest not in before.values()
        if name != EXPERIMENT and os.path.basename(name) in names and is_edited:
            yield name
