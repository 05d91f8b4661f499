"""The SQLite schema and connection settings. Table and column names are a stored format."""

import logging
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from clide.util import locks
from clide.util.errors import StorageError

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"clrl")
_SCHEMA_STATEMENTS = (
    # A row outlives its messages, so no seq is reused. Messages with seq > `gone` are visible.
    """CREATE TABLE channels (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, salt BLOB NOT NULL, owner TEXT NOT NULL,
        gone INTEGER NOT NULL DEFAULT 0, last_seq INTEGER NOT NULL DEFAULT 0,
        last_sender TEXT, last_timestamp TEXT)""",
    "CREATE INDEX channels_in_use ON channels (owner) WHERE last_seq > gone",
    """CREATE TABLE messages (
        channel INTEGER NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL, json BLOB NOT NULL,
        owner TEXT NOT NULL, PRIMARY KEY (channel, seq))""",
    "CREATE TABLE usage (owner TEXT PRIMARY KEY, bytes INTEGER NOT NULL) WITHOUT ROWID",
    """CREATE TRIGGER charge AFTER INSERT ON messages BEGIN
        INSERT INTO usage VALUES (new.owner, length(new.json))
        ON CONFLICT (owner) DO UPDATE SET bytes = bytes + excluded.bytes; END""",
    """CREATE TRIGGER refund AFTER DELETE ON messages BEGIN
        UPDATE usage SET bytes = bytes - length(old.json) WHERE owner = old.owner; END""",
    # A key outlives its message (deleted at `orphaned`), or a late retry would be a duplicate.
    """CREATE TABLE keys (
        key BLOB PRIMARY KEY, payload BLOB NOT NULL, seq INTEGER NOT NULL, timestamp TEXT NOT NULL,
        channel INTEGER NOT NULL, orphaned REAL) WITHOUT ROWID""",
    "CREATE INDEX keys_of_messages ON keys (channel, seq) WHERE orphaned IS NULL",
    "CREATE INDEX orphaned_keys ON keys (orphaned) WHERE orphaned IS NOT NULL",
    """CREATE TABLE cursors (
        owner TEXT, channel INTEGER, consumer TEXT, seq INTEGER NOT NULL,
        PRIMARY KEY (owner, channel, consumer)) WITHOUT ROWID""",
    # Event streams read this table in id order.
    """CREATE TABLE audit (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, actor TEXT NOT NULL,
        action TEXT NOT NULL, channel TEXT, seq INTEGER, detail TEXT)""",
)

log = logging.getLogger(__name__)


def open_connection(path: Path, busy_timeout_seconds: float) -> sqlite3.Connection:
    db = sqlite3.connect(path, busy_timeout_seconds, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA fullfsync = ON")  # On macOS, fsync alone stops at the drive's cache.
    db.execute("PRAGMA journal_size_limit = 16777216")
    return db


def ensure_database(path: Path) -> None:
    """Create the database, or validate the existing one."""
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    if path.stat().st_mode & 0o077:
        log.warning("Other users can open %s. Run `chmod 600 %s*`.", path, path)
    try:
        with locks.acquire_lock(path.parent), closing(open_connection(path, 10)) as db:
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                _create_schema(db)
            id_and_version = db.execute(
                "SELECT * FROM pragma_application_id, pragma_user_version"
            ).fetchone()
    except sqlite3.Error as error:
        raise StorageError(f"Cannot use {path}: {error}. Restore it, or move it away.") from None
    if id_and_version != (_APPLICATION_ID, VERSION):
        raise StorageError(
            f"{path} belongs to another program or a newer clide. Upgrade, or move it away."
        )


def _create_schema(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("BEGIN IMMEDIATE")
    for statement in _SCHEMA_STATEMENTS:
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {VERSION}")
    db.execute("COMMIT")
