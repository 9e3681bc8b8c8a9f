"""The SQLite file that holds every finished simulation."""

import math
import os
import sqlite3
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sbccli.errors import InputError, ToolchainError
from sbccli.experiment.file_reads import OUTPUT, FileRead
from sbccli.experiment.files import shown_path
from sbccli.fitters.base import Diagnostics, Status
from sbccli.store.codec import decode, encode
from sbccli.store.inputs import input_hashes
from sbccli.store.outcome import Outcome
from sbccli.store.record import RunRecord

APPLICATION_ID = int.from_bytes(b"SBC!")
# A commit waits for the disk, so fast fits share one. A killed run loses at most this much work.
SECONDS_BETWEEN_COMMITS = 1.0
MIXED = "mixed"
"""In place of the digest of a file that was read: it changed during a run, so no version of it gives these fits."""

IDENTITY = "identity"
"""The note that tells a store from one that `--fresh` has put in its place."""
UPGRADED = "upgraded"
"""The note that holds when a store of an older format was last written."""

_SCHEMA = f"""
PRAGMA page_size = 16384;
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
CREATE TABLE notes (key TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE datasets (
    fingerprint TEXT NOT NULL, sim INTEGER NOT NULL, attempts INTEGER NOT NULL, content BLOB NOT NULL,
    PRIMARY KEY (fingerprint, sim)
);
CREATE TABLE fits (
    fingerprint TEXT NOT NULL, sim INTEGER NOT NULL, retry_on_resume INTEGER NOT NULL, seconds REAL NOT NULL,
    seed INTEGER, status TEXT NOT NULL, message TEXT NOT NULL, rhat REAL, ess REAL, ess_for_rule REAL,
    divergences INTEGER, treedepth_hits INTEGER, redone INTEGER NOT NULL, posterior BLOB,
    PRIMARY KEY (fingerprint, sim)
);
COMMIT;
"""
# Each takes a store to the next format. A new store goes through them too.
_MIGRATIONS = (
    """
    ALTER TABLE fits ADD COLUMN converged INTEGER;
    ALTER TABLE fits ADD COLUMN pareto_k REAL;
    ALTER TABLE fits ADD COLUMN distinct_draws INTEGER;
    """,
    """
    ALTER TABLE fits ADD COLUMN simulator_failed INTEGER NOT NULL DEFAULT 0;
    UPDATE fits SET simulator_failed = 1 WHERE message LIKE 'the simulator failed: %';
    UPDATE fits SET retry_on_resume = 1 WHERE simulator_failed AND message LIKE '%did not end within the timeout%';
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY, command TEXT NOT NULL, recency INTEGER NOT NULL, started TEXT NOT NULL,
        verdict TEXT NOT NULL, record BLOB NOT NULL
    );
    INSERT INTO runs (command, recency, started, verdict, record)
        SELECT key, 0, '', '', content FROM notes
        WHERE key IN ('run', 'design', 'bias') AND CAST(substr(content, 9) AS TEXT) != 'null' ORDER BY key DESC;
    DELETE FROM notes WHERE key IN ('run', 'design', 'bias') OR key LIKE 'files of %';
    CREATE TABLE inputs (digest TEXT PRIMARY KEY, content BLOB NOT NULL);
    CREATE TABLE files_read (
        fingerprint TEXT NOT NULL, script TEXT NOT NULL, path BLOB NOT NULL, absolute BLOB NOT NULL,
        digest TEXT NOT NULL, PRIMARY KEY (fingerprint, script, path)
    );
    """,
    "ALTER TABLE fits ADD COLUMN rejects_truth INTEGER NOT NULL DEFAULT 0;",
)
FORMAT = 1 + len(_MIGRATIONS)
_DIAGNOSTICS = [field.name for field in fields(Diagnostics)]
_OF_OUTCOME = ("seconds", "seed", "posterior")
_COLUMNS = ("fingerprint", "sim", *_OF_OUTCOME, *_DIAGNOSTICS)
_INSERT_FIT = f"INSERT OR REPLACE INTO fits ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"


class StoredFit(NamedTuple):
    sim: int
    outcome: Outcome


class StoredRun(NamedTuple):
    record: RunRecord
    number: int
    started: str
    verdict: str


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.last_commit = time.monotonic()

    def commit(self) -> None:
        self.connection.commit()
        self.last_commit = time.monotonic()

    def commit_if_due(self) -> None:
        if self.connection.in_transaction and time.monotonic() - self.last_commit >= SECONDS_BETWEEN_COMMITS:
            self.commit()

    def note(self, key: str) -> Any:
        row = self.connection.execute("SELECT content FROM notes WHERE key = ?", (key,)).fetchone()
        return row and decode(row[0])

    def set_note(self, key: str, content: Any, *, commit: bool = True) -> None:
        self.connection.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, encode(content)))
        if commit:
            self.commit()

    def runs(self) -> list[StoredRun]:
        """The one that was last started or resumed comes last."""
        query = "SELECT record, number, started, verdict FROM runs ORDER BY recency, command = 'run'"
        return [StoredRun(RunRecord.from_dict(decode(row[0])), *row[1:]) for row in self.connection.execute(query)]

    def start_run(self, record: RunRecord, inputs: Mapping[str, bytes]) -> StoredRun:
        """It keeps the number of an earlier run if it only resumes that one."""
        number = next((run.number for run in self.runs() if run.record.identity == record.identity), None)
        self.add_inputs(inputs)
        started = time.strftime("%Y-%m-%d %H:%M")
        cursor = self.connection.execute(
            "INSERT OR REPLACE INTO runs VALUES (?, ?, (SELECT IFNULL(MAX(recency), 0) + 1 FROM runs), ?, '', ?)",
            (number, record.command, started, encode(asdict(record))),
        )
        self.commit()
        assert cursor.lastrowid
        return StoredRun(record, cursor.lastrowid, started, "")

    def set_record(self, number: int, record: RunRecord) -> None:
        self.connection.execute("UPDATE runs SET record = ? WHERE number = ?", (encode(asdict(record)), number))
        self.commit()

    def set_verdict(self, number: int, verdict: str) -> None:
        self.connection.execute("UPDATE runs SET verdict = ? WHERE number = ?", (verdict, number))

    def add_inputs(self, inputs: Mapping[str, bytes]) -> None:
        for name, digest in input_hashes(inputs).items():
            self.connection.execute("INSERT OR IGNORE INTO inputs VALUES (?, ?)", (digest, inputs[name]))

    def input(self, digest: str) -> bytes | None:
        row = self.connection.execute("SELECT content FROM inputs WHERE digest = ?", (digest,)).fetchone()
        return row and row[0]

    def inputs(self, record: RunRecord) -> dict[str, bytes] | None:
        """None for an older run whose `inputs/` were gone when its store was upgraded."""
        found = {name: self.input(digest) for name, digest in record.input_hashes.items()}
        contents = {name: content for name, content in found.items() if content is not None}
        return contents if len(contents) == len(found) else None

    def files_read(self, fingerprint: str) -> list[FileRead]:
        query = "SELECT script, path, absolute, digest FROM files_read WHERE fingerprint = ?"
        return [
            FileRead(script, os.fsdecode(path), os.fsdecode(absolute), digest)
            for script, path, absolute, digest in self.connection.execute(query, (fingerprint,))
        ]

    def add_files_read(self, fingerprint: str, reads: Iterable[FileRead]) -> None:
        statement = f"""
            INSERT INTO files_read VALUES (?, ?, ?, ?, ?) ON CONFLICT (fingerprint, script, path) DO UPDATE
            SET digest = CASE WHEN '{OUTPUT}' IN (digest, excluded.digest) THEN '{OUTPUT}' ELSE '{MIXED}' END
            WHERE digest != excluded.digest
        """
        for script, path, absolute, digest in reads:
            self.connection.execute(statement, (fingerprint, script, os.fsencode(path), os.fsencode(absolute), digest))

    def holds(self, fingerprint: str) -> bool:
        query = "SELECT 1 FROM fits WHERE fingerprint = ?1 UNION ALL SELECT 1 FROM datasets WHERE fingerprint = ?1"
        return bool(self.connection.execute(query, (fingerprint,)).fetchone())

    def finished(self, fits: str) -> set[int]:
        query = "SELECT sim FROM fits WHERE fingerprint = ? AND NOT retry_on_resume"
        return {sim for (sim,) in self.connection.execute(query, (fits,))}

    def failed(self, fits: str, most: int) -> list[int]:
        query = "SELECT sim FROM fits WHERE fingerprint = ? AND status = ? ORDER BY sim LIMIT ?"
        return [sim for (sim,) in self.connection.execute(query, (fits, Status.FAILED, most))]

    def count(self, fits: str, last: int) -> int:
        query = "SELECT COUNT(*) FROM fits WHERE fingerprint = ? AND sim <= ?"
        return self.connection.execute(query, (fits, last)).fetchone()[0]

    def mean_seconds(self, fits: str) -> float | None:
        return self.connection.execute("SELECT AVG(seconds) FROM fits WHERE fingerprint = ?", (fits,)).fetchone()[0]

    def dataset(self, datasets: str, sim: int) -> bytes | None:
        query = "SELECT content FROM datasets WHERE fingerprint = ? AND sim = ?"
        row = self.connection.execute(query, (datasets, sim)).fetchone()
        return row and row[0]

    def datasets(self, datasets: str, last: int) -> Iterator[tuple[int, bytes]]:
        return self.connection.execute(
            "SELECT sim, content FROM datasets WHERE fingerprint = ? AND sim <= ?", (datasets, last)
        )

    def add(self, datasets: str, fits: str, sim: int, outcome: Outcome) -> None:
        if outcome.dataset:
            row = (datasets, sim, outcome.attempts, outcome.dataset)
            self.connection.execute("INSERT OR IGNORE INTO datasets VALUES (?, ?, ?, ?)", row)
        own = (getattr(outcome, name) for name in _OF_OUTCOME)
        self.connection.execute(_INSERT_FIT, (fits, sim, *own, *vars(outcome.diagnostics).values()))

    def copy(self, table: Literal["datasets", "fits"], source: str, target: str, sims: Mapping[int, int]) -> None:
        """From one fingerprint to another. `sims` gives the old number for each new one."""
        names = ("attempts", "content") if table == "datasets" else _COLUMNS[2:]
        columns = ", ".join(names)
        self.connection.executemany(
            f"INSERT OR IGNORE INTO {table} (fingerprint, sim, {columns}) "
            f"SELECT ?, ?, {columns} FROM {table} WHERE fingerprint = ? AND sim = ?",
            ((target, new, source, old) for new, old in sims.items()),
        )

    def drop_unfinished(self, fits: str) -> None:
        self.connection.execute("DELETE FROM fits WHERE fingerprint = ? AND retry_on_resume", (fits,))

    def fits(self, datasets: str, fits: str, first: int, last: int) -> Iterator[StoredFit]:
        """In order, each with its dataset, one in memory at a time."""
        query = f"""
            SELECT fits.sim, seconds, seed, content, attempts, posterior, {", ".join(_DIAGNOSTICS)}
            FROM fits LEFT JOIN datasets ON datasets.fingerprint = ? AND datasets.sim = fits.sim
            WHERE fits.fingerprint = ? AND fits.sim BETWEEN ? AND ? ORDER BY fits.sim
        """
        for row in self.connection.execute(query, (datasets, fits, first, last)):
            yield StoredFit(row[0], Outcome(_diagnostics(row[6:]), *row[1:6]))


@lru_cache(maxsize=16)
def _diagnostics(row: tuple[Any, ...]) -> Diagnostics:
    """Fits without numbers to report share one object."""
    found = dict(zip(_DIAGNOSTICS, row, strict=True))
    # SQLite keeps NaN as NULL.
    found |= {name: math.nan for name in ("rhat", "ess", "ess_for_rule", "pareto_k") if found[name] is None}
    found["status"] = Status(found["status"])
    found |= {name: bool(found[name]) for name in ("retry_on_resume", "simulator_failed", "rejects_truth")}
    found["converged"] = None if found["converged"] is None else bool(found["converged"])
    return Diagnostics(**found)


@contextmanager
def open_store(path: Path) -> Iterator[Store]:
    """The caller holds the folder's lock. The journal is SQLite's default rollback one, which network disks support."""
    shown = shown_path(path)
    connection = None
    try:
        last_written = os.path.getmtime(path) if os.path.exists(path) else None
        connection = sqlite3.connect(path)
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            connection.executescript(_SCHEMA)
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise InputError(f"{shown} was not made by sbc", "choose another --out")
        if (found := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise InputError(f"{shown} has format {found}, and this sbc reads format {FORMAT}", "upgrade sbc")
        for version, steps in enumerate(_MIGRATIONS[found - 1 :], found + 1):
            connection.executescript(f"BEGIN; {steps} PRAGMA user_version = {version}; COMMIT;")
        store = Store(connection)
        if found < FORMAT and last_written:
            store.set_note(UPGRADED, last_written)
        if not last_written:
            store.set_note(IDENTITY, uuid.uuid4().hex)
        try:
            yield store
        finally:
            connection.commit()
    except sqlite3.OperationalError as error:
        raise ToolchainError(
            f"cannot use {shown}: {error}. The simulations stored so far are safe.",
            "check the free space and the permissions there, then run the same command to resume",
        ) from None
    except sqlite3.DatabaseError as error:
        raise InputError(f"{shown} is damaged: {error}", "restore it, move it away, or choose another --out") from None
    finally:
        if connection:
            connection.close()
