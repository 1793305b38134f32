"""The step log: runs and sweeps, with all that they have computed, in one SQLite file.

Only the web process opens it. A slice's rows and the checkpoint after them are written in one
transaction, so whenever the server stops, no row is lost or doubled.
"""

import math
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

from ..engine import Spec, SweepSpec
from ..engine.blocks import Floats
from ..engine.checkpoint import Checkpoint
from ..engine.devices import Device
from ..engine.outcomes import outcomes
from ..engine.problems import Network
from ..engine.rows import Batch, Keyframe
from ..engine.sweeps.library import headings
from ..engine.sweeps.pieces import Piece
from .records import ACTIVE, Record, Run, RunStatus, Sweep
from .schema import VERSION, upgrade
from .writing import to_json

_CHUNK = 4096
_MAX_DRAFTS = 200
_KEPT_BYTES = 2**27
"""What a network's earlier checkpoints may take up. They shorten the way back to any step."""
_PRAGMAS = """
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 33554432;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = OFF;
"""
_FIELDS = ("id", "created", "status", "device", "error", "spec", "results", "details")
_SELECT_RUNS = f"SELECT {', '.join(_FIELDS)} FROM runs"
_SAVE_CHECKPOINT = "INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?)"


class StoreError(Exception):
    """The data folder cannot be used."""


def _record(kind: type[Record], row: Sequence[Any]) -> Record:
    fields = dict(zip(_FIELDS, row, strict=True))
    fields |= {name: orjson.loads(fields[name]) for name in _FIELDS[-3:]}
    return kind(**fields.pop("details"), **fields)


def _results(spec: Spec, checkpoint: Checkpoint) -> list[dict[str, Any]]:
    return [outcome.model_dump() for outcome in outcomes(spec, checkpoint)]


def _checkpoint_row(
    run_id: str | None, spec: Spec, checkpoint: Checkpoint, since: int
) -> tuple[Any, ...]:
    """A network keeps up to 50 checkpoints, spread evenly; this one follows that of `since`."""
    spacing = spec.length / min(max(_KEPT_BYTES // max(checkpoint.size, 1), 2), 50)
    kept = isinstance(spec.problem, Network) and checkpoint.step // spacing > since // spacing
    return run_id, checkpoint.step, kept, checkpoint.to_bytes()


def _keyframe_row(run_id: str, optimizer: int, keyframe: Keyframe) -> tuple[Any, ...]:
    step, w, divisor = keyframe
    return run_id, optimizer, step, w.dtype.str, w.data, None if divisor is None else divisor.data


def _among(statuses: Sequence[RunStatus]) -> str:
    return f"status IN ({', '.join('?' * len(statuses))})"


_SAVE_RESULTS = f"UPDATE runs SET status = ?, results = ? WHERE id = ? AND {_among(ACTIVE)}"
_ADD_CHUNK = "INSERT INTO chunks VALUES (?, ?, ?, ?, ?)"


class Store:
    """Safe to call from any thread. Reading never waits for a write."""

    def __init__(self, folder: Path) -> None:
        self._writing, self._reading, self._bulk_reading = (threading.Lock() for _ in range(3))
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
        upgrade(self._writer, version)
        # Give back the space of drafts and deleted runs. That takes some space, and can wait.
        with suppress(sqlite3.OperationalError):
            self._writer.executescript("DELETE FROM runs WHERE draft = 1")
            self._writer.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint;")
        self._reader, self._bulk_reader = connect(), connect()

    def close(self) -> None:
        with self._writing, self._reading, self._bulk_reading:
            self._resources.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._writing, self._writer:
            yield self._writer

    def _query(self, sql: str, *values: Any) -> list[Any]:
        with self._reading:
            return self._reader.execute(sql, values).fetchall()

    def _bulk(self, sql: str, *values: Any) -> list[Any]:
        """A query for weights, which must not hold up the small ones."""
        with self._bulk_reading:
            return self._bulk_reader.execute(sql, values).fetchall()

    def _insert(
        self, db: sqlite3.Connection, kind: type[Record], device: Device, *parts: Any, draft: bool
    ) -> Record:
        """`parts` are the spec, the results, and the record's other fields."""
        created = datetime.now(UTC).isoformat(timespec="milliseconds")
        texts: list[str] = [to_json(part).decode() for part in parts]
        row: tuple[Any, ...] = (secrets.token_hex(8), created, "queued", device, None, *texts)
        sql = (
            f"INSERT INTO runs ({', '.join(_FIELDS)}, kind, draft) VALUES ({'?, ' * len(row)}?, ?)"
        )
        db.execute(sql, (*row, kind.kind, draft))
        return _record(kind, row)

    def create(self, spec: Spec, checkpoint: Checkpoint, *, draft: bool = False) -> Run:
        """Store a new, queued run. A draft is not listed, and does not outlast the server."""
        plan = spec.any_plan()
        parts = (
            spec.model_dump(),
            _results(spec, checkpoint),
            {"network": plan and plan.model_dump()},
        )
        with self._transaction() as db:
            run = self._insert(db, Run, checkpoint.device, *parts, draft=draft)
            db.execute(_SAVE_CHECKPOINT, _checkpoint_row(run.id, spec, checkpoint, 0))
        return run

    def create_sweep(
        self, spec: SweepSpec, device: Device, estimate: float, *, draft: bool = False
    ) -> Sweep:
        """Store a new, queued sweep. Its cells are chunks, and it needs no checkpoint."""
        results = [heading | {"done": 0} for heading in headings(spec)]
        parts = spec.model_dump(), results, {"cells": spec.cells, "estimate": estimate}
        with self._transaction() as db:
            return self._insert(db, Sweep, device, *parts, draft=draft)

    def add_cells(self, sweep_id: str, piece: Piece) -> None:
        """Add a finished piece, unless the sweep was paused, cancelled or deleted meanwhile."""
        assert piece.summary is not None
        with self._transaction() as db:
            sql = f"SELECT results, details FROM runs WHERE id = ? AND {_among(ACTIVE)}"
            for row in db.execute(sql, (sweep_id, *ACTIVE)).fetchall():
                results, details = map(orjson.loads, row)
                own, count = results[piece.optimizer], len(piece.cells)
                chunk = (own["done"], count, piece.summary.astype("<f8").tobytes())
                db.execute(_ADD_CHUNK, (sweep_id, piece.optimizer, *chunk))
                own |= {"done": own["done"] + count, "path": piece.path}
                status = (
                    "done" if all(x["done"] == details["cells"] for x in results) else "running"
                )
                db.execute(_SAVE_RESULTS, (status, to_json(results).decode(), sweep_id, *ACTIVE))

    def summaries(self, sweep_id: str, optimizer: int, first: int, stop: int) -> list[Floats]:
        """The cells done, from number `first` to the end of the piece that reaches `stop`."""
        chunks = self._bulk(
            "SELECT first, count, rows FROM chunks WHERE run = ? AND optimizer = ? "
            "AND first + count > ? AND first < ? ORDER BY first",
            *(sweep_id, optimizer, first, stop),
        )
        return [
            np.frombuffer(data, "<f8").reshape(-1, count)[:, max(first - start, 0) :]
            for start, count, data in chunks
        ]

    def keep(self, run_id: str) -> None:
        """Make a draft an ordinary run."""
        with self._transaction() as db:
            db.execute("UPDATE runs SET draft = 0 WHERE id = ?", (run_id,))

    def drop_drafts(self, replaced: str) -> list[str]:
        """Delete the oldest drafts, where there are too many, and `replaced` if it is one."""
        with self._transaction() as db:
            drafts = db.execute(
                "SELECT id FROM runs WHERE draft = 1 ORDER BY number DESC"
            ).fetchall()
            spent = [
                row for age, row in enumerate(drafts) if age >= _MAX_DRAFTS or row[0] == replaced
            ]
            db.executemany("DELETE FROM runs WHERE id = ?", spent)
        return [job_id for [job_id] in spent]

    def uses(self, dataset: str) -> bool:
        """Whether a run or sweep other than a draft trains on `dataset`."""
        named = (
            "json_extract(spec, '$.problem.dataset'), json_extract(spec, '$.run.problem.dataset')"
        )
        sql = f"SELECT 1 FROM runs WHERE NOT draft AND ? IN ({named})"
        return bool(self._query(f"{sql} LIMIT 1", dataset))

    def get(self, kind: type[Record], job_id: str) -> Record | None:
        rows = self._query(f"{_SELECT_RUNS} WHERE id = ? AND kind = ?", job_id, kind.kind)
        return _record(kind, rows[0]) if rows else None

    def newest(self, kind: type[Record], limit: int, offset: int) -> list[Record]:
        sql = f"{_SELECT_RUNS} WHERE draft = 0 AND kind = ? ORDER BY number DESC LIMIT ? OFFSET ?"
        return [_record(kind, row) for row in self._query(sql, kind.kind, limit, offset)]

    def status(self, run_id: str) -> RunStatus | None:
        return next(
            (s for [s] in self._query("SELECT status FROM runs WHERE id = ?", run_id)), None
        )

    def active(self) -> list[str]:
        """The ids of queued and running runs, oldest first."""
        rows = self._query(f"SELECT id FROM runs WHERE {_among(ACTIVE)} ORDER BY number", *ACTIVE)
        return [run_id for [run_id] in rows]

    def _checkpoint(self, run_id: str, latest: float) -> Checkpoint | None:
        sql = "SELECT data FROM checkpoints WHERE run = ? AND step <= ? ORDER BY step DESC LIMIT 1"
        return next((Checkpoint.from_bytes(x) for [x] in self._bulk(sql, run_id, latest)), None)

    def resume_point(self, run_id: str) -> tuple[Spec, Checkpoint] | None:
        run, checkpoint = self.get(Run, run_id), self._checkpoint(run_id, math.inf)
        return (Spec.model_validate(run.spec), checkpoint) if run and checkpoint else None

    def rewind(self, run_id: str, step: int) -> Checkpoint | None:
        """Where a network's training can start from, to get to `step` again."""
        before = self._checkpoint(run_id, step)
        if before and any(r.steps == step and r.verdict < 0 for r in before.racers):
            before = self._checkpoint(run_id, step - 1)  # Divergence has ruined those weights.
        if before:
            return before
        latest = self._checkpoint(run_id, math.inf)
        return latest and latest.rewound()

    def keyframe_steps(self, run_id: str, optimizer: int) -> list[int]:
        sql = "SELECT step FROM keyframes WHERE run = ? AND optimizer = ? ORDER BY step"
        return [step for [step] in self._query(sql, run_id, optimizer)]

    def keyframe(
        self, run_id: str, optimizer: int, latest: int, *, divisor: bool = False
    ) -> Keyframe | None:
        """The last one up to step `latest`, with its `divisor` only if that is asked for."""
        for step, dtype, *arrays in self._bulk(
            f"SELECT step, dtype, w{', divisor' * divisor} FROM keyframes "
            "WHERE run = ? AND optimizer = ? AND step <= ? ORDER BY step DESC LIMIT 1",
            *(run_id, optimizer, latest),
        ):
            return Keyframe(step, *(np.frombuffer(x, dtype) for x in arrays if x))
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
        values = (status, to_json(_results(spec, checkpoint)).decode(), run_id, *ACTIVE)
        since = min((batch.first for batch in batches), default=1) - 1
        saved = _checkpoint_row(run_id, spec, checkpoint, max(since, 0))
        keyframes = (_keyframe_row(run_id, b.optimizer, x) for b in batches for x in b.keyframes)
        chunks = (
            (run_id, part.optimizer, part.first, len(part.rows), part.rows.astype("<f8").tobytes())
            for batch in batches
            for part in batch.split(_CHUNK)
        )
        with self._transaction() as db:
            if not db.execute(_SAVE_RESULTS, values).rowcount:
                return False
            db.executemany(_ADD_CHUNK, chunks)
            db.executemany("INSERT INTO keyframes VALUES (?, ?, ?, ?, ?, ?)", keyframes)
            db.execute("DELETE FROM checkpoints WHERE run = ? AND NOT kept", (run_id,))
            db.execute(_SAVE_CHECKPOINT, saved)
        return True

    def read(self, run: Run, optimizer: int, first: int, limit: int) -> Batch:
        """Up to `limit` rows from step `first`; none if there are none yet."""
        form = run.row_format()
        chunks = self._query(
            "SELECT first, count, rows FROM chunks WHERE run = ? AND optimizer = ? "
            "AND first > ? AND first + count > ? AND first < ? ORDER BY first",
            *(run.id, optimizer, first - _CHUNK, first, first + limit),
        )
        batches = [
            Batch(optimizer, start, np.frombuffer(rows, "<f8").reshape(count, -1), form)
            for start, count, rows in chunks
        ]
        if not batches:
            return Batch(optimizer, first, np.empty((0, form.width)), form)
        return Batch.joined(batches).between(first, first + limit)

    def delete(self, run_id: str) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM runs WHERE id = ?", (run_id,))
