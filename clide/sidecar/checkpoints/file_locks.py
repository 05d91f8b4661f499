"""File locks and leases, which also detect processes of the host and of other containers."""

import fcntl
import os
import signal
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import FileIO
from pathlib import Path

from clide.lib.workspace.workspace import Workspace

_FLOCK = struct.Struct("hhqqi4x")
# These deny a lease for reasons other than a writer.
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb")
# Offsets and lengths from SQLite's file format: the shared lock of the database file, and the
# first two read locks of its -shm file, which keep a checkpoint from starting or resetting the log.
_SQLITE_SHARED_LOCK = (0x40000002, 510)
_SQLITE_WAL_READ_LOCKS = (123, 2)
_LOCK_TIMEOUT_SECONDS = 1


class WriteDetector:
    """While it is open, another process blocks in open(2) if it asks for write access."""

    def __init__(self, file: FileIO) -> None:
        self._file = file
        self._has_lease = self._had_writer = False
        if _supports_leases(os.fstat(file.fileno()).st_dev):
            # The default signal, SIGIO, would terminate this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                self._has_lease = True
            except OSError as error:
                # Any other error means that the file has another owner, or that leases are off.
                self._had_writer = isinstance(error, BlockingIOError)

    def has_writer(self) -> bool:
        if self._has_lease:
            return fcntl.fcntl(self._file, fcntl.F_GETLEASE) != fcntl.F_RDLCK
        return self._had_writer or is_locked(self._file)


def is_locked(file: FileIO) -> bool:
    """Return whether another process holds an fcntl(2) or flock(2) lock on `file`."""
    try:
        query = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        if _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_OFD_GETLK, query))[0] != fcntl.F_UNLCK:
            return True
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_UN)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def has_writer(workspace: Workspace, path: bytes) -> bool:
    with suppress(OSError), workspace.open_file(path) as file:
        return WriteDetector(file).has_writer()
    return False


@contextmanager
def hold_sqlite_locks(workspace: Workspace, path: bytes, *, block_commits: bool) -> Iterator[None]:
    """Acquire the locks of a SQLite reader, if they are available.

    The locks on the -shm file delay no writer. `block_commits` adds the shared lock, which blocks a
    writer in rollback journal mode.
    """
    ranges = {path + b"-shm": _SQLITE_WAL_READ_LOCKS}
    if block_commits:
        ranges[path] = _SQLITE_SHARED_LOCK
    files = []
    try:
        for locked_path, (offset, length) in ranges.items():
            with suppress(OSError):
                files.append(file := workspace.open_file(locked_path))
                # In an unused -shm file they would fail the recovery by the next connection.
                if locked_path == path or is_locked(file):
                    _acquire_read_lock(file, offset, length)
        yield
    finally:
        for file in files:
            file.close()


def _acquire_read_lock(file: FileIO, offset: int, length: int) -> None:
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    request = _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, offset, length, 0)
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, request)
            return
        time.sleep(0.0002)


@cache
def _supports_leases(device: int) -> bool:
    device_field = f" {os.major(device)}:{os.minor(device)} "
    return not any(
        device_field in line and line.partition(" - ")[2].startswith(_NETWORK_FILE_SYSTEMS)
        for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    )
