"""A FIFO queue that limits how many turns run concurrently, with one per conversation."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from clide.util.errors import LimitExceededError

MAX_RUNNING_COUNT = 3
MAX_WAITING_COUNT = 100
MAX_WAITING_PER_CONVERSATION = 20


class QueueEntry:
    def __init__(self, conversation_id: str) -> None:
        self.conversation_id = conversation_id
        self.started, self.stopped = asyncio.Event(), asyncio.Event()
        self.stop_reason: str | None = None

    def request_stop(self, reason: str | None = None) -> None:
        self.stop_reason = reason
        self.stopped.set()


class TurnQueue:
    def __init__(self) -> None:
        self.running: list[QueueEntry] = []
        self.waiting: list[QueueEntry] = []

    @contextmanager
    def enqueue_entry(self, conversation_id: str) -> Iterator[QueueEntry]:
        conversation_count = sum(entry.conversation_id == conversation_id for entry in self.waiting)
        if (
            len(self.waiting) >= MAX_WAITING_COUNT
            or conversation_count >= MAX_WAITING_PER_CONVERSATION
        ):
            raise LimitExceededError(
                "The queue is full. Send this again after some turns have finished."
            )
        entry = QueueEntry(conversation_id)
        self.waiting.append(entry)
        self._start_waiting_entries()
        try:
            yield entry
        finally:
            (self.running if entry.started.is_set() else self.waiting).remove(entry)
            self._start_waiting_entries()

    def count_entries_ahead(self, entry: QueueEntry) -> int:
        return len(self.running) + self.waiting.index(entry)

    def stop_conversation(self, conversation_id: str) -> bool:
        entries = [
            entry
            for entry in (*self.running, *self.waiting)
            if entry.conversation_id == conversation_id
        ]
        for entry in entries:
            entry.request_stop()
        return bool(entries)

    def _start_waiting_entries(self) -> None:
        for entry in list(self.waiting):
            is_busy = any(other.conversation_id == entry.conversation_id for other in self.running)
            if len(self.running) < MAX_RUNNING_COUNT and not is_busy and not entry.stopped.is_set():
                self.waiting.remove(entry)
                self.running.append(entry)
                entry.started.set()
