"""A private directory per task, with its record and the files that the agent posted. Blocking."""

import json
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from clide.ipc.task_schemas import Task
from clide.util.atomic_files import write_durably
from clide.util.errors import NotFoundError, StorageError, quote_text

RECORD_VERSION = 1
_RECORD_FILE_NAME = "task.json"


def encode_task(task: Task, **extra_fields: object) -> bytes:
    """Encodes as ASCII, since agent output may contain a lone surrogate, which UTF-8 cannot."""
    return json.dumps({**extra_fields, **msgspec.to_builtins(task)}).encode()


def encode_record(task: Task) -> bytes:
    return encode_task(task, version=RECORD_VERSION)


class TaskStore:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def create_task(self, task: Task) -> None:
        self._directory.mkdir(0o700, exist_ok=True)
        (self._directory / task.id).mkdir(0o700)
        self.save_record(task.id, encode_record(task))

    def save_record(self, task_id: str, record: bytes) -> None:
        write_durably(self._directory / task_id / _RECORD_FILE_NAME, record, mode=0o600)

    def save_file(self, task_id: str, file_number: int, data: bytes) -> None:
        write_durably(self._directory / task_id / str(file_number), data, mode=0o600)

    def open_file(self, task_id: str, file_number: int) -> BinaryIO:
        return (self._directory / task_id / str(file_number)).open("rb")

    def load_task(self, task_id: str, retention_seconds: float) -> Task:
        if not re.fullmatch(r"[0-9a-f]{32}", task_id) or self._is_expired(
            task_id, retention_seconds
        ):
            raise NotFoundError(
                f"There is no task {quote_text(task_id)}."
                " Check the id; a task is kept for CLIDE_CHAT_KEEP.",
            )
        with suppress(ValueError, KeyError, TypeError, msgspec.ValidationError):
            fields = json.loads((self._directory / task_id / _RECORD_FILE_NAME).read_bytes())
            if fields["version"] == RECORD_VERSION:
                return msgspec.convert(fields, Task)
        raise StorageError("The task's record is corrupt, or from a newer clide. Send it again.")

    def list_ids(self) -> list[str]:
        return [directory.name for directory in self._directory.glob("*")]

    def list_expired_ids(self, retention_seconds: float) -> list[str]:
        return [
            task_id for task_id in self.list_ids() if self._is_expired(task_id, retention_seconds)
        ]

    def delete_task(self, task_id: str) -> None:
        shutil.rmtree(self._directory / task_id, ignore_errors=True)

    def _is_expired(self, task_id: str, retention_seconds: float) -> bool:
        try:
            return (
                self._directory / task_id / _RECORD_FILE_NAME
            ).stat().st_mtime < time.time() - retention_seconds
        except FileNotFoundError:
            return True
