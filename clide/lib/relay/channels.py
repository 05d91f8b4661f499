"""The channels table, and message deletion. Each function runs in a transaction."""

import secrets
import time
from itertools import takewhile
from sqlite3 import Connection
from typing import NamedTuple

from clide.lib.relay import audit, limits
from clide.lib.relay.errors import RelayError


class Channel(NamedTuple):
    id: int
    name: str
    salt: bytes
    owner: str
    last_removed_seq: int  # The column `gone`.
    last_seq: int
    last_sender: str | None
    last_timestamp: str | None


def get_channel(db: Connection, name: str) -> Channel:
    """Return the channel, or an empty one with id 0 if it has never been written to."""
    row = db.execute("SELECT * FROM channels WHERE name = ?", (name,)).fetchone()
    return Channel(*row) if row else Channel(0, name, b"", "", 0, 0, None, None)


def list_nonempty_channels(db: Connection) -> list[Channel]:
    return [Channel(*row) for row in db.execute("SELECT * FROM channels WHERE last_seq > gone")]


def claim_channel(db: Connection, name: str, owner: str) -> Channel:
    """Count the channel against the quota of `owner`, its first sender, until it is empty again."""
    max_count = limits.MAX_COUNTS_PER_TOKEN["channels"]
    count_cursor = db.execute(
        "SELECT count(*) FROM channels WHERE owner = ? AND last_seq > gone", (owner,)
    )
    if count_cursor.fetchone()[0] >= max_count:
        raise RelayError(
            "limit", f"This token has created {max_count} channels. Reuse or clear one."
        )
    db.execute(
        "INSERT INTO channels (name, salt, owner) VALUES (?, ?, ?)"
        " ON CONFLICT (name) DO UPDATE SET owner = excluded.owner",
        (name, secrets.token_bytes(16), owner),
    )
    return get_channel(db, name)


def clear_channel(db: Connection, name: str, actor: str) -> int:
    """Mark all messages as removed. `purge_messages` deletes them later."""
    channel = get_channel(db, name)
    if count := channel.last_seq - channel.last_removed_seq:
        _mark_messages_removed(db, channel, channel.last_seq)
        audit.append_record(db, actor, "clear", name, channel.last_seq, f"{count} messages")
    return count


def list_purgeable_channels(db: Connection, cutoff: float) -> list[str]:
    rows = db.execute(
        "SELECT name FROM channels WHERE (SELECT seq <= gone OR time < ? FROM messages"
        " WHERE channel = channels.id ORDER BY seq LIMIT 1)",
        (cutoff,),
    )
    return [name for (name,) in rows]


def purge_messages(db: Connection, name: str, cutoff: float, batch_size: int) -> int:
    """Delete a batch of removed or expired messages, oldest first."""
    channel = get_channel(db, name)
    oldest_query = "SELECT seq, time FROM messages WHERE channel = ? ORDER BY seq LIMIT ?"
    rows = db.execute(oldest_query, (channel.id, batch_size)).fetchall()
    if not (
        purgeable_rows := list(
            takewhile(lambda row: row[0] <= channel.last_removed_seq or row[1] < cutoff, rows)
        )
    ):
        return 0
    through_seq = purgeable_rows[-1][0]
    db.execute("DELETE FROM messages WHERE channel = ? AND seq <= ?", (channel.id, through_seq))
    db.execute(
        "UPDATE keys SET orphaned = ? WHERE channel = ? AND seq <= ? AND orphaned IS NULL",
        (time.time(), channel.id, through_seq),
    )
    if through_seq > channel.last_removed_seq:
        _mark_messages_removed(db, channel, through_seq)
    return len(purgeable_rows)


def _mark_messages_removed(db: Connection, channel: Channel, through_seq: int) -> None:
    db.execute("UPDATE channels SET gone = ? WHERE id = ?", (through_seq, channel.id))
