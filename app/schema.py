"""The store's tables. A new file goes through every version in turn, as an old one does."""

import sqlite3

_VERSIONS = (
    """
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
    """,
    # A network's checkpoint is too large to rewrite with every change of a run's status.
    """
    CREATE TABLE checkpoints (
        run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
        step INTEGER NOT NULL,
        kept INTEGER NOT NULL,
        data BLOB NOT NULL,
        UNIQUE (run, step)
    );
    INSERT INTO checkpoints SELECT id, 0, 0, checkpoint FROM runs;
    ALTER TABLE runs DROP COLUMN checkpoint;
    ALTER TABLE runs ADD COLUMN kind TEXT NOT NULL DEFAULT 'run';
    ALTER TABLE runs ADD COLUMN details TEXT NOT NULL DEFAULT '{}';
    ALTER TABLE runs ADD COLUMN draft INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX runs_by_draft ON runs (draft, kind, number);
    CREATE TABLE keyframes (
        run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
        optimizer INTEGER NOT NULL,
        step INTEGER NOT NULL,
        dtype TEXT NOT NULL,
        w BLOB NOT NULL,
        divisor BLOB,
        UNIQUE (run, optimizer, step)
    );
    """,
)

VERSION = len(_VERSIONS)


def upgrade(db: sqlite3.Connection, version: int) -> None:
    """Bring a file of `version`, where 0 is empty, up to date: wholly or not at all."""
    if version < VERSION:
        steps = "".join(_VERSIONS[version:])
        db.executescript(f"BEGIN; {steps} PRAGMA user_version = {VERSION}; COMMIT;")
