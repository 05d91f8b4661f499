"""Message ids, and appending, reading and acknowledging messages within a transaction."""

import hashlib
import re
import time
from sqlite3 import Connection
from typing import Any, NamedTuple

import msgspec

from clide.lib.relay import audit, channels, limits, retention
from clide.lib.relay.callers import Caller
from clide.lib.relay.channels import Channel
from clide.lib.relay.errors import RelayError
from clide.lib.relay.requests import AckRequest, Envelope, ReceiveRequest, SendRequest

START_CURSOR = "0"


def build_message_id(salt: bytes, seq: int) -> str:
    """Return an id that contains `seq`, so it stays a valid cursor after the message is deleted.

    Its keyed hash detects an id from another channel or relay.
    """
    if not seq:
        return START_CURSOR
    return f"{seq}-{hashlib.blake2b(b'%d' % seq, key=salt, digest_size=8).hexdigest()}"


def _parse_message_id(cursor: str, salt: bytes) -> int | None:
    digits = re.match(r"[0-9]{1,18}", cursor)
    return int(digits[0]) if digits and build_message_id(salt, int(digits[0])) == cursor else None


_UNKNOWN_CURSOR_WARNING = (
    "since_id is not an id from this channel, so nothing is returned."
    " Go on from next_cursor for new messages, or leave since_id out for earlier ones."
)


class Page(NamedTuple):
    messages: list[bytes]
    next_cursor: str
    seq: int
    has_more: bool = False
    warning: str | None = None


class AppendResult(NamedTuple):
    receipt: dict[str, Any]
    page: Page | None


def append_message(
    db: Connection, caller: Caller, request: SendRequest, payload: dict[str, object]
) -> AppendResult:
    channel = channels.get_channel(db, request.channel)
    sender_fields = caller.get_sender_fields(request.sender)
    sender = sender_fields["sender"]
    keys = _build_dedupe_keys(caller, request)
    digest = _compute_digest(payload) if keys else b""
    if duplicate := _find_duplicate(db, keys, digest):
        if _store_dedupe_keys(db, keys, digest, channel, *duplicate):
            retention.enforce_storage_quota(db, caller.owner, 0)
        receipt = {**_build_header(channel, sender, *duplicate), "deduplicated": True}
        if duplicate[0] <= channel.last_removed_seq:
            receipt["warning"] = "It has since been cleared or expired. To resend, use a new key."
        return AppendResult(receipt, None)
    if channel.last_seq == channel.last_removed_seq:
        channel = channels.claim_channel(db, request.channel, caller.owner)
    seq, now = channel.last_seq + 1, time.time()
    timestamp = audit.format_timestamp(now)
    header = _build_header(channel, sender, seq, timestamp)
    encoded = msgspec.json.encode(header | sender_fields | payload)
    retention.enforce_storage_quota(db, caller.owner, len(encoded))
    row = (channel.id, seq, now, encoded, caller.owner)
    db.execute("INSERT INTO messages VALUES (?, ?, ?, ?, ?)", row)
    db.execute(
        "UPDATE channels SET last_seq = ?, last_sender = ?, last_timestamp = ? WHERE id = ?",
        (seq, sender, timestamp, channel.id),
    )
    _store_dedupe_keys(db, keys, digest, channel, seq, timestamp)
    audit.append_record(db, sender, "send", channel.name, seq, now=now)
    return AppendResult({**header, "deduplicated": False}, Page([encoded], header["id"], seq))


def read_latest_page(db: Connection, name: str, limit: int) -> Page:
    channel = channels.get_channel(db, name)
    encoded_messages = _select_messages(db, channel, channel.last_removed_seq, limit, "DESC")
    return Page(
        encoded_messages[::-1], build_message_id(channel.salt, channel.last_seq), channel.last_seq
    )


def read_page_after_cursor(db: Connection, caller: Caller, request: ReceiveRequest) -> Page:
    """Return the messages after `since_id` or, without it, after the consumer's cursor."""
    channel = channels.get_channel(db, request.channel)
    if not request.since_id:
        cursor_seq = _get_cursor_seq(db, caller, channel, request.consumer_id)
    elif (since_seq := _parse_cursor(request.since_id, channel)) is not None:
        cursor_seq = since_seq
    else:
        last_seq = channel.last_seq
        return Page(
            [], build_message_id(channel.salt, last_seq), last_seq, warning=_UNKNOWN_CURSOR_WARNING
        )
    start = max(cursor_seq, channel.last_removed_seq)
    encoded_messages = _select_messages(db, channel, start, request.limit, "ASC")
    end = start + len(encoded_messages)
    missed_warning = f"{start - cursor_seq} messages after your cursor were cleared or expired."
    warning = missed_warning if 0 < cursor_seq < start else None
    return Page(
        encoded_messages, build_message_id(channel.salt, end), end, end < channel.last_seq, warning
    )


def advance_cursor(db: Connection, caller: Caller, request: AckRequest) -> dict[str, Any]:
    channel = channels.get_channel(db, request.channel)
    if (seq := _parse_cursor(request.message_id, channel)) is None:
        raise RelayError("not_found", "message_id is not from this channel. Pass a message's id.")
    previous_seq = _get_cursor_seq(db, caller, channel, request.consumer_id)
    if seq > previous_seq:
        if not previous_seq:
            _enforce_cursor_limit(db, caller)
        row = (caller.owner, channel.id, request.consumer_id, seq)
        db.execute("INSERT OR REPLACE INTO cursors VALUES (?, ?, ?, ?)", row)
    new_seq = max(seq, previous_seq)
    return {
        "channel": channel.name,
        "consumer_id": request.consumer_id,
        "message_id": build_message_id(channel.salt, new_seq),
        "seq": new_seq,
        "advanced": seq > previous_seq,
    }


def _enforce_cursor_limit(db: Connection, caller: Caller) -> None:
    max_count = limits.MAX_COUNTS_PER_TOKEN["cursors"]
    count_row = db.execute(
        "SELECT count(*) FROM cursors WHERE owner = ?", (caller.owner,)
    ).fetchone()
    # A cursor that points before the oldest message is equivalent to none.
    obsolete_condition = (
        "owner = ? AND seq <= (SELECT gone FROM channels WHERE id = cursors.channel)"
    )
    if (
        count_row[0] >= max_count
        and not db.execute(
            f"DELETE FROM cursors WHERE {obsolete_condition}", (caller.owner,)
        ).rowcount
    ):
        raise RelayError("limit", f"This token has {max_count} cursors. Reuse a consumer_id.")


def _get_cursor_seq(db: Connection, caller: Caller, channel: Channel, consumer: str) -> int:
    row = db.execute(
        "SELECT seq FROM cursors WHERE owner = ? AND channel = ? AND consumer = ?",
        (caller.owner, channel.id, consumer),
    ).fetchone()
    return int(row[0]) if row else 0


def _parse_cursor(cursor: str, channel: Channel) -> int | None:
    seq = _parse_message_id(cursor, channel.salt)
    return seq if seq is not None and seq <= channel.last_seq else None


def _select_messages(
    db: Connection, channel: Channel, after_seq: int, limit: int, order: str
) -> list[bytes]:
    rows = db.execute(
        f"SELECT json FROM messages WHERE channel = ? AND seq > ? ORDER BY seq {order} LIMIT ?",
        (channel.id, after_seq, limit),
    )
    encoded_messages: list[bytes] = []
    size = 0
    for (encoded,) in rows:
        size += len(encoded)
        if encoded_messages and size > limits.MAX_PAGE_BYTES:
            break
        encoded_messages.append(encoded)
    rows.close()
    return encoded_messages


def _build_header(channel: Channel, sender: str, seq: int, timestamp: str) -> dict[str, Any]:
    return {
        "id": build_message_id(channel.salt, seq),
        "seq": seq,
        "channel": channel.name,
        "sender": sender,
        "timestamp": timestamp,
    }


def _build_dedupe_keys(caller: Caller, request: SendRequest) -> list[bytes]:
    dedupe_key = request.message.dedupe_key if isinstance(request.message, Envelope) else ""
    keys_by_kind = {"idempotency": request.idempotency_key, "dedupe": dedupe_key}
    scope = (caller.owner, caller.get_sender_fields(request.sender)["sender"], request.channel)
    return [_compute_digest((scope, kind, key)) for kind, key in keys_by_kind.items() if key]


def _find_duplicate(db: Connection, keys: list[bytes], digest: bytes) -> tuple[int, str] | None:
    query = "SELECT payload, seq, timestamp FROM keys WHERE key = ?"
    rows = [row for key in keys for row in db.execute(query, (key,))]
    if any(row[0] != digest for row in rows):
        raise RelayError("conflict", "That key was used for another message. Use a new key.")
    return (rows[0][1], rows[0][2]) if rows else None


def _store_dedupe_keys(
    db: Connection, keys: list[bytes], digest: bytes, channel: Channel, seq: int, timestamp: str
) -> int:
    """Return the number of keys that were new."""
    orphaned = time.time() if seq <= channel.last_removed_seq else None
    rows = [(key, digest, seq, timestamp, channel.id, orphaned) for key in keys]
    return db.executemany("INSERT OR IGNORE INTO keys VALUES (?, ?, ?, ?, ?, ?)", rows).rowcount


def _compute_digest(value: object) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(value, order="sorted"), digest_size=16).digest()
