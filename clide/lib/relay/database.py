"""Runs transactions off the event loop, in one thread for writes and another for reads."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from clide.lib.relay import limits, schema
from clide.lib.relay.errors import RelayError

BUSY_TIMEOUT_SECONDS = 2.0

Result = TypeVar("Result")
Transaction = Callable[[sqlite3.Connection], Result]

log = logging.getLogger(__name__)


class Database:
    def __init__(self, path: Path) -> None:
        schema.ensure_database(path)
        self._writer, self._reader = (
            schema.open_connection(path, BUSY_TIMEOUT_SECONDS),
            schema.open_connection(path, BUSY_TIMEOUT_SECONDS),
        )
        self._write_executor, self._read_executor = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._queued_count = 0
        self.is_failing = False

    async def run_read(self, transaction: Transaction[Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(
            self._read_executor, _run_transaction, self._reader, "BEGIN", transaction
        )

    async def run_write(
        self, transaction: Transaction[Result], on_commit: Callable[[Result], None] = lambda _: None
    ) -> Result:
        """Return after the commit. `on_commit` runs in the writer thread, even on cancellation."""
        deadline = time.monotonic() + BUSY_TIMEOUT_SECONDS

        def run_and_notify() -> Result:
            if time.monotonic() > deadline:
                raise _build_busy_error()
            result = _run_transaction(self._writer, "BEGIN IMMEDIATE", transaction)
            on_commit(result)
            return result

        if self._queued_count >= limits.MAX_QUEUED_WRITES:
            raise _build_busy_error()
        self._queued_count += 1
        try:
            result = await asyncio.get_running_loop().run_in_executor(
                self._write_executor, run_and_notify
            )
        except RelayError as error:
            self.is_failing |= error.code == "unavailable"
            raise
        finally:
            self._queued_count -= 1
        self.is_failing = False
        return result

    def close(self) -> None:
        for executor, db in (
            (self._read_executor, self._reader),
            (self._write_executor, self._writer),
        ):
            executor.shutdown()
            db.close()


def _run_transaction(
    db: sqlite3.Connection, begin_statement: str, transaction: Transaction[Result]
) -> Result:
    try:
        with db:
            db.execute(begin_statement)
            return transaction(db)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            raise _build_busy_error() from None
        log.error("Database error: %s. Check its disk.", error)
        message = f"The relay's database failed: {error}. Tell its operator, and try again later."
        raise RelayError("unavailable", message, 30) from None


def _build_busy_error() -> RelayError:
    return RelayError("busy", "The relay is busy; nothing was changed. Retry in a second.", 1)
