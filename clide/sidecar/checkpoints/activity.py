"""Detects whether the workspace may have changed, without scanning it."""

import time
from contextlib import suppress
from pathlib import Path

from clide.lib.workspace import inotify

_ENTRY_EVENT_MASK = inotify.CREATE | inotify.DELETE | inotify.MOVED_FROM | inotify.MOVED_TO
_WRITE_EVENT_MASK = inotify.MODIFY | inotify.ATTRIB | inotify.CLOSE_WRITE
# IN_ONESHOT, as a C int. Each directory reports once, so a busy one is free until the next scan.
_ONESHOT = -(1 << 31)
_WATCH_LIMIT_PATH = Path("/proc/sys/fs/inotify/max_user_watches")
# A write through mmap, or by the host of a VM's shared directory, raises no event.
_MAX_SCAN_AGE_SECONDS = 30 * 60


class ActivityMonitor:
    """If a watch cannot be added, the workspace always counts as changed, which only costs time."""

    def __init__(self) -> None:
        self._inotify: inotify.Inotify | None = None
        with suppress(OSError):
            self._inotify = inotify.Inotify()
        # The limit is per user, and the git watcher has priority.
        self._max_watch_count = int(_WATCH_LIMIT_PATH.read_text()) // 4
        self._generation = self._watch_count = 0
        self._scan_expiry_time = 0.0

    def begin_scan(self) -> int:
        generation = self.get_generation()
        self._watch_count, self._scan_expiry_time = 0, time.monotonic() + _MAX_SCAN_AGE_SECONDS
        return generation

    def watch_directory(self, dir_fd: int) -> None:
        self._watch_count += 1
        with suppress(OSError):
            if self._inotify and self._watch_count <= self._max_watch_count:
                self._inotify.add_watch(dir_fd, _ENTRY_EVENT_MASK | _WRITE_EVENT_MASK | _ONESHOT)
                return
        self.invalidate_scan()

    def invalidate_scan(self) -> None:
        self._scan_expiry_time = 0

    def get_generation(self) -> int:
        """It differs from what `begin_scan` returned if the workspace may have changed since."""
        self._generation += time.monotonic() >= self._scan_expiry_time
        while self._inotify and list(self._inotify.read_events()):
            self._generation += 1
        return self._generation
