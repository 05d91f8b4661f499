"""The client of `entrypoint.watchdog.pause`, which pauses and kills the agent's processes."""

import socket
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from os import stat_result
from typing import NamedTuple

from clide.ipc import client, pause
from clide.ipc.protocol import Request, Result
from clide.util.errors import ClideError, OperationTimeoutError

DEFAULT_TIMEOUT_SECONDS = 20


class PauseError(OperationTimeoutError):
    def __init__(self, timeout_seconds: float) -> None:
        super().__init__(
            f"The box did not stop its processes within {timeout_seconds} s."
            " Run `clide halt` or `clide down`, then try again."
        )


class WriterProcess(NamedTuple):
    pid: int
    name: str
    paths: list[bytes]


class BoxProcesses:
    def __init__(self, listener: socket.socket | None, is_box_running: Callable[[], bool]) -> None:
        self._listener, self._is_box_running = listener, is_box_running
        self._connection: socket.socket | None = None

    @contextmanager
    def pause_processes(self, timeout_seconds: float) -> Iterator[None]:
        """Raise PauseError unless every process has stopped, or the box is not running."""
        with self._hold_connection(timeout_seconds):
            self._send_request(pause.PAUSE(timeout_seconds), timeout_seconds)
            yield

    def find_writers(
        self, files: Mapping[bytes, stat_result], database_paths: Collection[bytes], *, kill: bool
    ) -> list[WriterProcess]:
        """Return the processes that have any of `files` open for writing, or a database open."""
        if not files:
            return []
        paths_by_inode = {file_stat.st_ino: path for path, file_stat in files.items()}
        request = pause.FIND_WRITERS(
            files=[(file_stat.st_ino, file_stat.st_dev) for file_stat in files.values()],
            database_inodes=[files[path].st_ino for path in database_paths if path in files],
            should_kill=kill,
            timeout_seconds=DEFAULT_TIMEOUT_SECONDS,
        )
        with self._hold_connection(DEFAULT_TIMEOUT_SECONDS):
            rows = self._send_request(request, DEFAULT_TIMEOUT_SECONDS) or []
        return [
            WriterProcess(row["pid"], row["name"], sorted(map(paths_by_inode.__getitem__, inodes)))
            for row in rows
            if (inodes := row["inodes"])
        ]

    @contextmanager
    def _hold_connection(self, timeout_seconds: float) -> Iterator[None]:
        if self._connection:
            yield
            return
        self._connection = self._accept_connection(timeout_seconds)
        try:
            yield
        finally:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _accept_connection(self, timeout_seconds: float) -> socket.socket | None:
        deadline = time.monotonic() + timeout_seconds
        while self._listener and self._is_box_running():
            if time.monotonic() > deadline:
                raise PauseError(timeout_seconds)
            self._listener.settimeout(0.1)
            with suppress(TimeoutError):
                connection = self._listener.accept()[0]
                # The backlog can hold the closed connection of a watchdog that has exited.
                try:
                    connection.recv(1, socket.MSG_DONTWAIT | socket.MSG_PEEK)
                except BlockingIOError:
                    return connection
                connection.close()
        return None

    def _send_request(self, request: Request[Result], timeout_seconds: float) -> Result | None:
        """Return None if the box is not running."""
        if not self._connection:
            return None
        self._connection.settimeout(2 * timeout_seconds)
        try:
            with client.start_request(self._connection, request, "No response.") as responses:
                return responses.read_result()
        except ClideError:
            raise PauseError(timeout_seconds) from None
