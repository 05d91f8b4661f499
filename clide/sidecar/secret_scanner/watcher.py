"""Reports each file of the project that is created or saved, without following a link."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from posixpath import join

from clide.lib.workspace import inotify
from clide.lib.workspace.descriptors import list_entries
from clide.lib.workspace.events import supports_inotify
from clide.lib.workspace.inotify import Inotify
from clide.lib.workspace.skip_policy import GENERATED_DIRECTORY_NAMES
from clide.lib.workspace.workspace import Workspace

MAX_DIRECTORY_COUNT = 50_000
_MAX_DEPTH = 64
_EVENT_MASK = inotify.CREATE | inotify.MOVED_TO | inotify.CLOSE_WRITE | inotify.ATTRIB
_SKIPPED_NAMES = {".git", "site-packages", *map(os.fsdecode, GENERATED_DIRECTORY_NAMES)}
# A directory that changed more recently can change again without a new mtime.
_MTIME_RESOLUTION_NS = 2 * 10**9


class ProjectWatcher:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.is_truncated = False
        self.inotify: Inotify | None = None
        self._paths_by_watch: dict[int, str] = {}
        # The directories that have no watch are polled. None forces another listing.
        self._mtimes_by_polled_path: dict[str, int | None] = {"": None}
        with suppress(OSError), workspace.open_directory(b"") as root_fd:
            self.inotify = Inotify() if supports_inotify(root_fd) else None

    def read_changes(self) -> Iterator[str]:
        """Yield the path of each file or .git directory that may have changed since the last call.

        The kernel queues an event before the write returns, so no completed write is missed.
        """
        directories = [
            path for path in list(self._mtimes_by_polled_path) if self._has_directory_changed(path)
        ]
        for watch, mask, _, name in self._read_events():
            if mask & inotify.OVERFLOW:
                directories.append("")
            elif mask & inotify.IGNORED:
                self._paths_by_watch.pop(watch, None)
            elif name and (parent := self._paths_by_watch.get(watch)) is not None:
                if not mask & inotify.IS_DIRECTORY or name == ".git":
                    yield join(parent, name)
                elif name not in _SKIPPED_NAMES:
                    directories.append(join(parent, name))
        if directories:
            yield from self._scan_directories(directories)

    def _read_events(self) -> list[inotify.Event]:
        """Drain the queue, unless it fills as fast as it is read. That counts as an overflow."""
        events: list[inotify.Event] = []
        while self.inotify and (batch := list(self.inotify.read_events())):
            events += batch
            if len(events) > MAX_DIRECTORY_COUNT:
                return [*events, inotify.Event(-1, inotify.OVERFLOW, 0, "")]
        return events

    def _has_directory_changed(self, path: str) -> bool:
        try:
            with self._workspace.open_directory(os.fsencode(path)) as fd:
                return os.fstat(fd).st_mtime_ns != self._mtimes_by_polled_path[path]
        except OSError:
            del self._mtimes_by_polled_path[path]
            return False

    def _scan_directories(self, paths: list[str]) -> Iterator[str]:
        """Breadth first, so that MAX_DIRECTORY_COUNT leaves out only the deepest."""
        queue, visited_paths = deque(paths), set[str]()
        while queue:
            if (path := queue.popleft()) in visited_paths:
                continue
            visited_paths.add(path)
            for name, is_directory in self._list_directory(path).items():
                child_path = join(path, name)
                if not is_directory or name == ".git":
                    yield child_path
                elif name in _SKIPPED_NAMES or child_path in self._mtimes_by_polled_path:
                    continue
                elif len(visited_paths) + len(queue) < MAX_DIRECTORY_COUNT:
                    queue.append(child_path)
                else:
                    self.is_truncated = True

    def _list_directory(self, path: str) -> dict[str, bool]:
        if path.count("/") >= _MAX_DEPTH:
            self.is_truncated = True
            return {}
        with suppress(OSError), self._workspace.open_directory(os.fsencode(path)) as fd:
            self._register_directory(path, fd)
            return list_entries(fd)
        return {}

    def _register_directory(self, path: str, fd: int) -> None:
        with suppress(OSError):  # The host has run out of watches.
            if self.inotify and len(self._paths_by_watch) < MAX_DIRECTORY_COUNT:
                self._paths_by_watch[self.inotify.add_watch(fd, _EVENT_MASK)] = path
                self._mtimes_by_polled_path.pop(path, None)
                return
        mtime = os.fstat(fd).st_mtime_ns
        is_stable = time.time_ns() - mtime > _MTIME_RESOLUTION_NS
        self._mtimes_by_polled_path[path] = mtime if is_stable else None
