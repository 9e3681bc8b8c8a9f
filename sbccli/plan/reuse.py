"""Finding a plan's datasets and fits in a store.

A fingerprint has all that is known before the fits. The files that Python code reads during them are known only
afterwards, so a fingerprint may have several versions in a store, one for each state of those files.
"""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sbccli.errors import InputError, Location
from sbccli.experiment.file_reads import OUTPUT, FileRead, UserCode, digest_of
from sbccli.experiment.files import MEGABYTE, read_file, shown_path
from sbccli.fitters.files.fitter import FileFitter
from sbccli.plan.planner import Plan
from sbccli.plan.reuse_of_files import Version, copy_fits, version_of_datasets, version_of_fits
from sbccli.prior.file_datasets import FileSource
from sbccli.store.database import MIXED, UPGRADED, Store
from sbccli.store.fingerprints import fingerprint
from sbccli.store.inputs import snapshot

LARGEST_COPY = 50 * MEGABYTE


def in_store(plan: Plan, store: Store) -> tuple[Plan, list[str]]:
    """The plan under the keys that this store has for it; and the files whose change rules out an earlier version."""
    keys: dict[str, str] = {}
    edited: list[str] = []
    in_files: dict[str, Version] = {}
    for job, identity in zip(plan.jobs, plan.identities, strict=True):
        datasets = job.datasets_fingerprint
        if datasets not in keys:
            keys[datasets] = _version(
                store, datasets, identity.former_datasets, job.datasets_code, identity.read_for_datasets, edited
            )
            store.add_files_read(keys[datasets], identity.read_for_datasets)
            if isinstance(job.source, FileSource):
                in_files[datasets] = version_of_datasets(store, keys[datasets], job.source, edited)
                keys[datasets] = in_files[datasets].key
        fits = _version(store, identity.fits.on(keys[datasets]), None, job.fits_code, identity.read_for_fits, edited)
        store.add_files_read(fits, identity.read_for_fits)
        if isinstance(job.fitter, FileFitter):
            fits = version_of_fits(store, fits, job.fitter, identity.digests, plan.record.n_sims, edited)
        elif datasets in in_files and (version := in_files[datasets]).copied:
            earlier = _version(store, identity.fits.on(version.earlier), None, job.fits_code, [], [])
            copy_fits(store, earlier, fits, version.copied)
        keys[job.fingerprint] = fits
    jobs = tuple(
        replace(job, datasets_fingerprint=keys[job.datasets_fingerprint], fingerprint=keys[job.fingerprint])
        for job in plan.jobs
    )
    scenarios = []
    for scenario in plan.record.scenarios:
        arms = [replace(arm, fingerprint=keys[arm.fingerprint], datasets=keys[arm.datasets]) for arm in scenario.arms]
        scenarios.append(replace(scenario, fingerprint=keys[scenario.fingerprint], arms=arms))
    return replace(plan, record=replace(plan.record, scenarios=scenarios), jobs=jobs), list(dict.fromkeys(edited))


def _version(
    store: Store, key: str, former: str | None, code: UserCode, reads: list[FileRead], edited: list[str]
) -> str:
    note = f"versions of {key}"
    versions = store.note(note)
    if versions is None:
        versions = [former if former and store.holds(former) else key]
        if store.holds(versions[0]):
            store.add_files_read(versions[0], _presumably_read(code, reads, store.note(UPGRADED) or math.inf))
    changed: list[Path] = []
    for version in versions:
        changed = list(_changed_files(store.files_read(version), code))
        if not changed:
            break
    else:
        edited += map(shown_path, changed)
        version = fingerprint(key, len(versions))
        versions.append(version)
    store.set_note(note, versions, commit=False)
    return version


def _presumably_read(code: UserCode, reads: list[FileRead], last_written: float) -> Iterator[FileRead]:
    """Format 2 did not note what was read. A file is taken to be as it was, unless it is newer than the store."""
    for read in (*reads, *(code.described(str(file.path), file.digest) for file in code.neighbours)):
        path = code.locate(read)
        is_newer = read.digest != OUTPUT and path.exists() and path.stat().st_mtime > last_written
        yield read._replace(digest=MIXED) if is_newer else read


def _changed_files(reads: Sequence[FileRead], code: UserCode) -> Iterator[Path]:
    for read in reads:
        if read.digest != OUTPUT and digest_of(code.locate(read)) != read.digest:
            yield code.locate(read)


def _files_read(plan: Plan, store: Store) -> Iterator[tuple[FileRead, Path]]:
    for key, code in {key: code for job in plan.jobs for key, code in job.code.items() if code.scripts}.items():
        yield from ((read, code.locate(read)) for read in store.files_read(key))


def changed_during_run(plan: Plan, store: Store) -> list[str]:
    return list(dict.fromkeys(shown_path(path) for read, path in _files_read(plan, store) if read.digest == MIXED))


def with_files_read(plan: Plan, store: Store) -> dict[str, bytes]:
    """The plan's inputs, and what its Python has read from its own folder. Hidden files may hold secrets."""
    files = []
    for read, path in _files_read(plan, store):
        if read.script and not any(part.startswith(".") for part in read.path.split(os.sep)):
            with suppress(InputError):
                file = read_file(path, Location(read.path), LARGEST_COPY)
                if file.digest == read.digest:
                    files.append(file)
    return snapshot(plan.experiment, [*plan.files, *files]) if files else plan.inputs
