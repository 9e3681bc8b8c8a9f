"""Finding in a store what was read from the files of datasets and fits.

A further file only adds a simulation. A changed one starts a new version of the fingerprint, so that the earlier run
stays whole, and the simulations of the other files are copied to it.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from sbccli.errors import SimulationError
from sbccli.experiment.files import shown_path
from sbccli.experiment.schema import MAX_SIMULATIONS
from sbccli.fitters.files.fitter import FileFitter
from sbccli.prior.file_datasets import FileSource
from sbccli.runner.loop import tuning_key
from sbccli.store.codec import encode
from sbccli.store.database import Store
from sbccli.store.fingerprints import fingerprint

type Digests = Mapping[int, str]
"""By simulation."""


class Version(NamedTuple):
    key: str
    changed: list[int]
    """The simulations that rule out the last version, if this one is new."""
    earlier: str
    copied: dict[int, int]
    """Of the simulations that this version lacks, the number under which the `earlier` one has them."""


def version_of_datasets(store: Store, key: str, source: FileSource, edited: list[str]) -> Version:
    """It goes by their values, so a file that is only renamed, moved or laid out anew keeps its fits."""

    def digest(dataset: bytes) -> str:
        return hashlib.sha256(dataset).hexdigest()[:24]

    @cache
    def present() -> Digests:
        found = dict.fromkeys(range(1, source.size + 1), "")
        for sim in found:
            with suppress(SimulationError):
                found[sim] = digest(encode(source.draw(sim).values))
        return found

    def stored(version: str) -> Digests:
        return {sim: digest(dataset) for sim, dataset in store.datasets(version, MAX_SIMULATIONS)}

    version = _version(store, key, stored, present, may_move=True)
    store.copy("datasets", version.earlier, version.key, version.copied)
    for files in (source.simulator.files[sim - 1] for sim in version.changed if sim not in version.copied):
        edited.append(f"{files.shown} or {os.path.basename(files.truth)}" if files.truth else files.shown)
    return version


def copy_fits(store: Store, earlier: str, key: str, sims: Mapping[int, int]) -> None:
    """Our own fits of the datasets that were copied, with all that they rest on."""
    store.copy("fits", earlier, key, sims)
    store.add_files_read(key, store.files_read(earlier))
    if store.note(tuning_key(key)) is None:
        store.set_note(tuning_key(key), store.note(tuning_key(earlier)), commit=False)


def _digests_key(fits: str) -> str:
    return f"digests of {fits}"


def stored_digests(store: Store, fits: str) -> Digests:
    """Of the files from which these fits were read."""
    finished = store.finished(fits)
    return {int(sim): digest for sim, digest in (store.note(_digests_key(fits)) or {}).items() if int(sim) in finished}


def version_of_fits(
    store: Store, key: str, fitter: FileFitter, digests: Digests, n_sims: int, edited: list[str]
) -> str:
    def stored(version: str) -> Digests:
        return stored_digests(store, version)

    present = dict.fromkeys(range(1, n_sims + 1), "") | dict(digests)
    version = _version(store, key, stored, lambda: present, may_move=False)
    # A file that could not be read may be gone by now.
    store.drop_unfinished(version.key)
    store.copy("fits", version.earlier, version.key, version.copied)
    noted = {**stored(version.key), **digests}
    store.set_note(_digests_key(version.key), {str(sim): digest for sim, digest in noted.items()}, commit=False)
    edited += [shown_path(fitter.paths[sim][0]) for sim in version.changed if sim in fitter.paths]
    return version.key


def _version(
    store: Store, key: str, stored: Callable[[str], Digests], present: Callable[[], Digests], *, may_move: bool
) -> Version:
    """The latest version that no file contradicts, or else a new one."""
    note = f"file versions of {key}"
    versions = {version: stored(version) for version in store.note(note) or [key]}
    changed = {
        version: [sim for sim, digest in own.items() if present().get(sim, digest) != digest]
        for version, own in versions.items()
    }
    chosen = next((version for version in reversed(versions) if not changed[version]), None)
    last = list(versions)[-1]
    if chosen is None:
        chosen = fingerprint(key, "files", len(versions))
    held = versions.pop(chosen, {})
    store.set_note(note, [*versions, chosen], commit=False)
    offers = {version: _matches(own, present(), held, may_move) for version, own in versions.items()}
    earlier = max(reversed(offers), key=lambda version: len(offers[version]), default=chosen)
    return Version(chosen, [] if chosen in changed else changed[last], earlier, offers.get(earlier, {}))


def _matches(stored: Digests, present: Digests, held: Digests, may_move: bool) -> dict[int, int]:
    """Removing one file moves all the later datasets up, and must not cost their fits."""
    wanted = {sim: digest for sim, digest in present.items() if sim not in held}
    found = {sim: sim for sim, digest in wanted.items() if stored.get(sim) == digest}
    spare = defaultdict(list)
    for sim in stored.keys() - found.keys() if may_move else ():
        spare[stored[sim]].append(sim)
    return found | {sim: spare[digest].pop() for sim, digest in wanted.items() if sim not in found and spare[digest]}
