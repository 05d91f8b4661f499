"""Translates inotify events into directories to scan and repository roots to inspect."""

import os
import select
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from posixpath import join

from clide.lib.workspace import inotify
from clide.lib.workspace.inotify import Inotify
from clide.lib.workspace.descriptors import list_entries

_DIRECTORY_EVENT_MASK = inotify.CREATE | inotify.DELETE | inotify.MOVED_FROM | inotify.MOVED_TO
# Set on the file itself, so that a write through another hard link is detected.
_FILE_EVENT_MASK = inotify.MODIFY | inotify.CLOSE_WRITE | inotify.ATTRIB
_WATCH_LIMIT_MESSAGE = (
    "The host has run out of inotify watches or instances."
    " Raise fs.inotify.max_user_watches and max_user_instances there."
)
_UNSUPPORTED_MESSAGE = (
    "The project's file system reports no changes. Move the project to a local disk."
)


class WorkspaceMonitor:
    def __init__(self, root_fd: int, on_rename: Callable[[str, str], None]) -> None:
        self.new_directories: dict[str, None] = {}
        self.dirty_roots: set[str] = set()
        self.has_overflowed = False
        # The reason why changes may go undetected, or None.
        self.degraded_reason: str | None = None
        self.failed_watch_count = 0
        self._on_rename = on_rename
        self._directories: dict[int, str] = {}
        self._subscribers: dict[int, dict[str | None, set[str]]] = defaultdict(dict)
        self._last_moved_from = (0, "")
        self._inotify: Inotify | None = None
        self._wakeup_fd = os.eventfd(0)
        try:
            if supports_inotify(root_fd):
                self._inotify = Inotify()
            else:
                self.degraded_reason = _UNSUPPORTED_MESSAGE
        except OSError:
            self.degraded_reason = _WATCH_LIMIT_MESSAGE

    def clear_degraded_reason(self) -> None:
        """Call after a full scan. Has no effect if a watch could not be added during the scan."""
        if self._inotify and not self.failed_watch_count:
            self.degraded_reason = None

    def watch_directory(self, path: str, fd: int) -> int | None:
        if (watch_descriptor := self._add_watch(fd, _DIRECTORY_EVENT_MASK)) is not None:
            self._directories[watch_descriptor] = path
        return watch_descriptor

    def subscribe_to_directory(self, repo_root: str, path: str, fd: int, name: str | None) -> None:
        if (watch_descriptor := self.watch_directory(path, fd)) is not None:
            self._subscribers[watch_descriptor].setdefault(name and name.casefold(), set()).add(
                repo_root
            )

    def subscribe_to_file(self, repo_root: str, fd: int) -> None:
        if (watch_descriptor := self._add_watch(fd, _FILE_EVENT_MASK)) is not None:
            self._subscribers[watch_descriptor].setdefault(None, set()).add(repo_root)

    def wait_for_events(self, timeout_seconds: float) -> None:
        inotify_fds = [self._inotify.fileno()] if self._inotify else []
        select.select([self._wakeup_fd, *inotify_fds], [], [], timeout_seconds)

    def interrupt_wait(self) -> None:
        os.eventfd_write(self._wakeup_fd, 1)

    def process_events(self) -> bool:
        """Process the pending events, and return whether there were any."""
        events = list(self._inotify.read_events()) if self._inotify else []
        for watch_descriptor, mask, cookie, name in events:
            self.has_overflowed |= bool(mask & inotify.OVERFLOW)
            if subscribers := self._subscribers.get(watch_descriptor):
                # An inspection subscribes again to the paths that it still reads.
                self.dirty_roots.update(
                    subscribers.pop(None, ()), subscribers.pop(name.casefold(), ())
                )
            if mask & inotify.IGNORED:
                self._directories.pop(watch_descriptor, None)
                self._subscribers.pop(watch_descriptor, None)
            elif (directory := self._directories.get(watch_descriptor)) is not None:
                self._handle_directory_event(directory, name, mask, cookie)
        return bool(events)

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()

    def _handle_directory_event(self, directory: str, name: str, mask: int, cookie: int) -> None:
        is_new_entry = mask & (inotify.CREATE | inotify.MOVED_TO)
        if is_new_entry and name.casefold() in REPOSITORY_MARKERS:
            self.dirty_roots.add(directory)
        if mask & inotify.IS_DIRECTORY:
            path = join(directory, name)
            if is_new_entry:
                self.new_directories[path] = None
            if mask & inotify.MOVED_FROM:
                self._last_moved_from = (cookie, path)
            elif mask & inotify.MOVED_TO and cookie == self._last_moved_from[0]:
                self._on_rename(self._last_moved_from[1], path)

    def _add_watch(self, fd: int, mask: int) -> int | None:
        try:
            return self._inotify.add_watch(fd, mask) if self._inotify else None
        except PermissionError:
            raise
        except OSError:
            self.degraded_reason, self.failed_watch_count = (
                _WATCH_LIMIT_MESSAGE,
                self.failed_watch_count + 1,
            )
            return None


def supports_inotify(dir_fd: int) -> bool:
    """Probe with an open, the only event that can be triggered without modifying the project."""
    with closing(Inotify()) as probe:
        probe.add_watch(dir_fd, inotify.OPEN)
        list_entries(dir_fd)
        return probe.wait_for_events(0.5)


# A directory can become a repository root, where git finds a repository, by gaining one of these.
REPOSITORY_MARKERS = frozenset({".git", "head", "objects", "refs", "commondir"})
