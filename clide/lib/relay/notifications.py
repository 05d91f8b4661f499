"""Wakes long polls and event streams when the database changes, in this process and in others."""

import asyncio
import errno
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clide.lib.relay.callers import Caller
from clide.lib.relay.messages import Page


class ChangeNotifier:
    """Notifies the other processes that use the same database.

    Each has a named pipe in one directory. Unlike a socket's path, a pipe's has no length limit.
    """

    def __init__(self, directory: Path, on_change: Callable[[], None]) -> None:
        directory.mkdir(0o700, exist_ok=True)
        self._on_change = on_change
        self._path = directory / secrets.token_hex(8)
        # Hidden until it has a reader, or another process would delete it as stale.
        temp_path = directory / f".{self._path.name}"
        os.mkfifo(temp_path, 0o600)
        self._read_fd = os.open(temp_path, os.O_RDONLY | os.O_NONBLOCK)
        self._write_fd = os.open(temp_path, os.O_WRONLY)
        temp_path.rename(self._path)
        asyncio.get_running_loop().add_reader(self._read_fd, self._on_readable)

    def notify_peers(self) -> None:
        """Never raises, since it follows a commit. A full pipe has a notification pending."""
        with suppress(OSError):
            for name in os.listdir(self._path.parent):
                if name != self._path.name and not name.startswith("."):
                    with suppress(OSError):
                        _notify_pipe(self._path.with_name(name))

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._read_fd)
        self._path.unlink(missing_ok=True)
        os.close(self._read_fd)
        os.close(self._write_fd)

    def _on_readable(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._read_fd, 65536)
        self._on_change()


def _notify_pipe(path: Path) -> None:
    try:
        pipe_fd = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError as error:
        if error.errno == errno.ENXIO:  # Its process has exited.
            path.unlink()
        return
    try:
        os.write(pipe_fd, b"!")
    finally:
        os.close(pipe_fd)


ALL_CHANNELS = "*"
# Another process may rewrite the token file, and no portable call reports that.
_REVOCATION_POLL_SECONDS = 0.5

# Its result is the new message, if this process wrote it.
Waiter = asyncio.Future[Page | None]


class WaiterRegistry:
    """This process's long polls and event streams, by channel."""

    def __init__(self) -> None:
        self._waiters: dict[str, set[Waiter]] = {}

    @contextmanager
    def register_waiter(self, channel: str) -> Iterator[Waiter]:
        """Register before reading, so that no write between the read and the wait is missed."""
        waiter: Waiter = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(channel, set())
        waiters.add(waiter)
        try:
            yield waiter
        finally:
            waiters.remove(waiter)
            if not waiters:
                del self._waiters[channel]

    def wake_channel(self, channel: str, page: Page | None) -> None:
        for name in channel, ALL_CHANNELS:
            for waiter in self._waiters.get(name, ()):
                if not waiter.done():
                    waiter.set_result(page)

    def wake_all_channels(self) -> None:
        for channel in self._waiters:
            self.wake_channel(channel, None)


async def wait_for_change(waiter: Waiter, caller: Caller, deadline: float) -> None:
    """Wait until `waiter` is done, the loop time is `deadline`, or the token becomes invalid."""
    loop = asyncio.get_running_loop()

    timer: asyncio.Handle

    def check_deadline() -> None:
        nonlocal timer
        if (remaining_seconds := deadline - loop.time()) > 0 and caller.is_valid():
            timer = loop.call_later(
                min(remaining_seconds, _REVOCATION_POLL_SECONDS), check_deadline
            )
        elif not waiter.done():
            waiter.set_result(None)

    timer = loop.call_soon(check_deadline)
    try:
        await waiter
    finally:
        timer.cancel()
    caller.require_valid_token()
