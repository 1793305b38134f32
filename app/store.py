"""The step log: runs, their checkpoints and their rows, in one SQLite file.

Only the web process opens it. A slice's rows and the checkpoint after them are written in one
transaction, so whenever the server stops, no row is lost or doubled.
"""

import secrets
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from filelock import FileLock, Timeout

from ..engine import Spec
from ..engine.checkpoint import Checkpoint
from ..engine.outcomes import outcomes
from ..engine.rows import WIDTH, Batch
from .records import ACTIVE, Run, RunStatus

VERSION = 1
_CHUNK = 4096
_PRAGMAS = """
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 33554432;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = OFF;
"""
_SCHEMA = f"""
BEGIN;
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    created TEXT NOT NULL,
    status TEXT NOT NULL,
    device TEXT NOT NULL,
    error TEXT,
    spec TEXT NOT NULL,
    results TEXT NOT NULL,
    checkpoint BLOB NOT NULL
);
CREATE INDEX runs_by_status ON runs (status);
CREATE TABLE chunks (
    run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    optimizer INTEGER NOT NULL,
    first INTEGER NOT NULL,
    count INTEGER NOT NULL,
    rows BLOB NOT NULL,
    UNIQUE (run, optimizer, first)
);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_FIELDS = ("id", "created", "status", "device", "error", "spec", "results")
_SELECT_RUNS = f"SELECT {', '.join(_FIELDS)} FROM runs"


class StoreError(Exception):
    """The data folder cannot be used."""


def _run(row: Sequence[Any]) -> Run:
    fields = dict(zip(_FIELDS, row, strict=True))
    return Run(**fields | {name: orjson.loads(fields[name]) for name in ("spec", "results")})


def _results(spec: Spec, checkpoint: Checkpoint) -> str:
    return orjson.dumps([outcome.model_dump() for outcome in outcomes(spec, checkpoint)]).decode()


def _among(statuses: Sequence[RunStatus]) -> str:
    return f"status IN ({', '.join('?' * len(statuses))})"


class Store:
    """Safe to call from any thread. Reading never waits for a write."""

    def __init__(self, folder: Path) -> None:
        self._writing, self._reading = threading.Lock(), threading.Lock()
        try:
            with ExitStack() as stack:
                self._open(folder, stack)
                self._resources = stack.pop_all()
        except Timeout:
            raise StoreError(f"Another optiplay server is using {folder}.") from None
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"The data folder {folder} cannot be used: {error}") from None

    def _open(self, folder: Path, stack: ExitStack) -> None:
        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(folder / "optiplay.sqlite3", check_same_thread=False)
            stack.callback(connection.close)
            return connection

        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(FileLock(folder / "server.lock", timeout=0, thread_local=False))
        self._writer = connect()
        [version] = self._writer.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise StoreError(
                f"{folder} was written by a newer optiplay (format {version}; this one reads "
                f"{VERSION}). Upgrade, or choose another --data-dir."
            )
        self._writer.executescript(_PRAGMAS)
        if version == 0:
            self._writer.executescript(_SCHEMA)
        # Give back the space of deleted runs. It takes some space to do so, and can wait.
        with suppress(sqlite3.OperationalError):
            self._writer.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint;")
        self._reader = connect()

    def close(self) -> None:
        with self._writing, self._reading:
            self._resources.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._writing, self._writer:
            yield self._writer

    def _query(self, sql: str, *values: Any) -> list[Any]:
        with self._reading:
            return self._reader.execute(sql, values).fetchall()

    def create(self, spec: Spec, checkpoint: Checkpoint) -> Run:
        """Store a new, queued run."""
        created = datetime.now(UTC).isoformat(timespec="milliseconds")
        row = (secrets.token_hex(8), created, "queued", checkpoint.device, None)
        texts = (spec.model_dump_json(), _results(spec, checkpoint))
        with self._transaction() as db:
            db.execute(
                f"INSERT INTO runs ({', '.join(_FIELDS)}, checkpoint) VALUES (?,?,?,?,?,?,?,?)",
                (*row, *texts, checkpoint.to_bytes()),
            )
        return _run((*row, *texts))

    def get(self, run_id: str) -> Run | None:
        return next(map(_run, self._query(f"{_SELECT_RUNS} WHERE id = ?", run_id)), None)

    def newest(self, limit: int, offset: int) -> list[Run]:
        rows = self._query(f"{_SELECT_RUNS} ORDER BY number DESC LIMIT ? OFFSET ?", limit, offset)
        return [_run(row) for row in rows]

    def status(self, run_id: str) -> RunStatus | None:
        return next(
            (s for [s] in self._query("SELECT status FROM runs WHERE id = ?", run_id)), None
        )

    def active(self) -> list[str]:
        """The ids of queued and running runs, oldest first."""
        rows = self._query(f"SELECT id FROM runs WHERE {_among(ACTIVE)} ORDER BY number", *ACTIVE)
        return [run_id for [run_id] in rows]

    def resume_point(self, run_id: str) -> tuple[Spec, Checkpoint] | None:
        for spec, data in self._query("SELECT spec, checkpoint FROM runs WHERE id = ?", run_id):
            return Spec.model_validate(orjson.loads(spec)), Checkpoint.from_bytes(data)
        return None

    def move(
        self, run_id: str, old: Sequence[RunStatus], new: RunStatus, error: str | None = None
    ) -> bool:
        """Set the status to `new` if it is among `old`, and say whether it was."""
        with self._transaction() as db:
            sql = f"UPDATE runs SET status = ?, error = ? WHERE id = ? AND {_among(old)}"
            return db.execute(sql, (new, error, run_id, *old)).rowcount > 0

    def append(self, run_id: str, spec: Spec, batches: list[Batch], checkpoint: Checkpoint) -> bool:
        """Add a slice, unless the run was paused, cancelled or deleted while it was computed."""
        status = "done" if checkpoint.ended(spec) else "running"
        values = (status, _results(spec, checkpoint), checkpoint.to_bytes(), run_id, *ACTIVE)
        chunks = (
            (run_id, part.optimizer, part.first, len(part.rows), part.rows.astype("<f8").tobytes())
            for batch in batches
            for part in batch.split(_CHUNK)
        )
        with self._transaction() as db:
            sql = "UPDATE runs SET status = ?, results = ?, checkpoint = ? WHERE id = ? AND "
            if not db.execute(sql + _among(ACTIVE), values).rowcount:
                return False
            db.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", chunks)
        return True

    def read(self, run_id: str, optimizer: int, first: int, limit: int) -> Batch:
        """Up to `limit` rows from step `first`; none if there are none yet."""
        chunks = self._query(
            "SELECT first, count, rows FROM chunks WHERE run = ? AND optimizer = ? "
            "AND first > ? AND first + count > ? AND first < ? ORDER BY first",
            *(run_id, optimizer, first - _CHUNK, first, first + limit),
        )
        batches = [
            Batch(optimizer, start, np.frombuffer(rows, "<f8").reshape(count, -1))
            for start, count, rows in chunks
        ]
        if not batches:
            return Batch(optimizer, first, np.empty((0, WIDTH)))
        return Batch.joined(batches).between(first, first + limit)

    def delete(self, run_id: str) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM runs WHERE id = ?", (run_id,))
