"""Appends to the audit log, rotates it by size, and counts the events lost to a full disk."""

import os
import time
from itertools import pairwise
from pathlib import Path

from clide.lib.audit_log.events import Event, encode_event

FILE_NAME = "audit.jsonl"
MAX_FILE_BYTES = 32 << 20
ROTATED_FILE_COUNT = 8


def list_log_files(directory: Path) -> list[Path]:
    """Newest first."""
    return [
        directory / FILE_NAME,
        *(directory / f"{FILE_NAME}.{n}" for n in range(1, ROTATED_FILE_COUNT + 1)),
    ]


class LogFile:
    def __init__(self, directory: Path) -> None:
        self._path = directory / FILE_NAME
        self._lost_count = 0
        self.error_message: str | None = None

    def append_events(self, events: list[Event]) -> None:
        """Append `events`, after a `lost` event for any that an earlier call could not write."""
        loss_events = (
            [{"time": time.time(), "event": "lost", "count": self._lost_count}]
            if self._lost_count
            else []
        )
        text = "".join(encode_event(event) + "\n" for event in loss_events + events)
        try:
            if text and self._write_lines(text.encode()) >= MAX_FILE_BYTES:
                self._rotate_files()
        except OSError as error:
            self._lost_count += len(events)
            self.error_message = f"cannot write the audit log: {error.strerror}"
        else:
            self._lost_count, self.error_message = 0, None

    def _write_lines(self, lines: bytes) -> int:
        with self._path.open("ab", buffering=0) as file:
            start = file.tell()
            try:
                while lines:
                    lines = lines[file.write(lines) :]
            except OSError:
                file.truncate(start)  # A partial line would corrupt the next one.
                raise
            return file.tell()

    def _rotate_files(self) -> None:
        for newer, older in reversed(list(pairwise(list_log_files(self._path.parent)))):
            if newer.exists():
                os.replace(newer, older)
