"""The relay's audit table: sends, clears and rejected requests. It stores no message content."""

import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from clide.lib.relay import schema
from clide.util.errors import NotFoundError


class AuditRecord(NamedTuple):
    id: int
    time: float
    actor: str
    action: str
    channel: str | None
    seq: int | None
    detail: str | None


def format_timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def append_record(
    db: sqlite3.Connection,
    actor: str,
    action: str,
    channel: str | None = None,
    seq: int | None = None,
    detail: str | None = None,
    now: float | None = None,
) -> None:
    row = (now or time.time(), actor, action, channel, seq, detail)
    db.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)


def read_latest_records(db: sqlite3.Connection, count: int) -> list[AuditRecord]:
    rows = db.execute("SELECT * FROM audit ORDER BY id DESC LIMIT ?", (count,)).fetchall()
    return [AuditRecord(*row) for row in reversed(rows)]


def read_records_after(db: sqlite3.Connection, last_id: int) -> list[AuditRecord]:
    rows = db.execute("SELECT * FROM audit WHERE id > ? ORDER BY id LIMIT 500", (last_id,))
    return [AuditRecord(*row) for row in rows]


def delete_expired_records(db: sqlite3.Connection, cutoff: float, batch_size: int) -> int:
    """Delete one batch. The newest record is retained, or SQLite would reuse its id."""
    oldest_query = "SELECT id FROM audit WHERE id < (SELECT max(id) FROM audit) ORDER BY id LIMIT ?"
    return db.execute(
        f"DELETE FROM audit WHERE id IN ({oldest_query}) AND time < ?", (batch_size, cutoff)
    ).rowcount


def list_records(database: Path, count: int) -> dict[str, Any]:
    if not database.exists():
        raise NotFoundError(
            f"No relay database in {database.parent}. Pass its directory with --data."
        )
    schema.ensure_database(database)
    with closing(schema.open_connection(database, 10)) as db:
        records = read_latest_records(db, count)
    return {"records": [row._asdict() | {"time": format_timestamp(row.time)} for row in records]}
