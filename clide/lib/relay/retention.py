"""Limits storage: quotas, and deletion of cleared or expired rows in small batches."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from sqlite3 import Connection

from clide.lib.relay import audit, channels, limits
from clide.lib.relay.database import Database, Transaction
from clide.lib.relay.errors import RelayError


def enforce_storage_quota(db: Connection, owner: str, size: int) -> None:
    """Raise RelayError if `size` more bytes would exceed a quota. Nothing is ever evicted."""
    max_bytes = limits.MAX_STORED_BYTES_PER_TOKEN
    usage_row = db.execute("SELECT bytes FROM usage WHERE owner = ?", (owner,)).fetchone()
    if (usage_row[0] if usage_row else 0) + size > max_bytes:
        raise RelayError(
            "full",
            f"This token may store {max_bytes // 1024**2} MiB of messages, so nothing was sent."
            " Have a channel that it wrote to cleared, once that is read.",
        )
    page_count = _read_pragma(db, "page_count") - _read_pragma(db, "freelist_count")
    if page_count * _read_pragma(db, "page_size") + size > limits.MAX_DATABASE_BYTES:
        raise RelayError(
            "full",
            f"The relay may store {limits.MAX_DATABASE_BYTES // 1024**3} GiB, so nothing was sent."
            " Ask its operator to clear channels or shorten retention.",
        )


def _delete_expired_keys(db: Connection, cutoff: float, batch_size: int) -> int:
    expired_query = "SELECT key FROM keys WHERE orphaned < ? LIMIT ?"
    return db.execute(
        f"DELETE FROM keys WHERE key IN ({expired_query})", (cutoff, batch_size)
    ).rowcount


def _release_free_pages(db: Connection, batch_size: int) -> int:
    """Return a batch of free pages to the file system."""
    page_count = min(batch_size, _read_pragma(db, "freelist_count"))
    for _ in range(page_count):  # Python steps this statement once, and a step frees one page.
        db.execute("PRAGMA incremental_vacuum(1)").close()
    return page_count


def _read_pragma(db: Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


BATCH_SIZE = 500
_DAY_SECONDS = 86400


@dataclass(frozen=True)
class RetentionPolicy:
    """How long rows are retained. 0 means forever."""

    message_seconds: int = 30 * _DAY_SECONDS
    audit_seconds: int = 90 * _DAY_SECONDS


async def run_retention_loop(
    database: Database, retention: RetentionPolicy, cleared: asyncio.Event
) -> None:
    interval_seconds = min(
        600, *(seconds or 600 for seconds in (retention.message_seconds, retention.audit_seconds))
    )
    while True:
        cleared.clear()
        with suppress(RelayError):  # The next iteration retries.
            await purge_expired_data(database, retention)
        with suppress(TimeoutError):
            async with asyncio.timeout(interval_seconds):
                await cleared.wait()


async def purge_expired_data(database: Database, retention: RetentionPolicy) -> None:
    now = time.time()
    cutoff = now - retention.message_seconds if retention.message_seconds else 0
    for name in await database.run_read(partial(channels.list_purgeable_channels, cutoff=cutoff)):
        await _delete_in_batches(
            database,
            partial(channels.purge_messages, name=name, cutoff=cutoff, batch_size=BATCH_SIZE),
        )
    if retention.audit_seconds:
        await _delete_in_batches(
            database,
            partial(
                audit.delete_expired_records,
                cutoff=now - retention.audit_seconds,
                batch_size=BATCH_SIZE,
            ),
        )
    await _delete_in_batches(
        database,
        partial(
            _delete_expired_keys, cutoff=now - limits.KEY_RETENTION_SECONDS, batch_size=BATCH_SIZE
        ),
    )
    await _delete_in_batches(database, partial(_release_free_pages, batch_size=BATCH_SIZE))


async def _delete_in_batches(database: Database, delete: Transaction[int]) -> None:
    while await database.run_write(delete) == BATCH_SIZE:  # noqa: ASYNC110 - lets other processes write
        await asyncio.sleep(0.01)
