"""A ctypes binding for inotify(7)."""

import ctypes
import os
import select
import struct
from collections.abc import Iterator
from typing import NamedTuple

MODIFY, ATTRIB, CLOSE_WRITE, OPEN = 0x2, 0x4, 0x8, 0x20
MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x40, 0x80, 0x100, 0x200
OVERFLOW, IGNORED, IS_DIRECTORY = 0x4000, 0x8000, 0x40000000

_HEADER = struct.Struct("iIII")
_libc = ctypes.CDLL(None, use_errno=True)


class Event(NamedTuple):
    watch_descriptor: int
    mask: int
    cookie: int
    name: str


class Inotify:
    def __init__(self) -> None:
        self._fd = _check_result(_libc.inotify_init1(os.O_CLOEXEC))

    def add_watch(self, fd: int, mask: int) -> int:
        """Watch by descriptor, because a path could be redirected through a symlink."""
        return _check_result(_libc.inotify_add_watch(self._fd, b"/proc/self/fd/%d" % fd, mask))

    def fileno(self) -> int:
        return self._fd

    def wait_for_events(self, timeout_seconds: float) -> bool:
        return bool(select.select([self._fd], [], [], timeout_seconds)[0])

    def read_events(self) -> Iterator[Event]:
        data, offset = os.read(self._fd, 1 << 18) if self.wait_for_events(0) else b"", 0
        while offset < len(data):
            watch_descriptor, mask, cookie, length = _HEADER.unpack_from(data, offset)
            offset += _HEADER.size + length
            yield Event(
                watch_descriptor,
                mask,
                cookie,
                os.fsdecode(data[offset - length : offset].rstrip(b"\0")),
            )

    def close(self) -> None:
        os.close(self._fd)


def _check_result(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
