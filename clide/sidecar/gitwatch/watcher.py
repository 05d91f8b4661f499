"""The event loop: inspects changed repositories, and in between scans directories for new ones."""

import errno
import heapq
import math
import os
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from posixpath import join

from clide.ipc.sidecar_config import is_box_running
from clide.lib.workspace.descriptors import list_entries
from clide.lib.workspace.events import WorkspaceMonitor
from clide.lib.workspace.tree import NOT_FOUND_ERRORS, Tree
from clide.runtime.git_layout import GitLayout
from clide.sidecar.gitwatch import inspection
from clide.sidecar.gitwatch.authorship import AuthorshipTracker
from clide.sidecar.gitwatch.gitfiles import GitfileResolver
from clide.sidecar.gitwatch.path_resolver import MAX_DIRECTORY_DEPTH
from clide.sidecar.gitwatch.quarantine import Quarantine
from clide.sidecar.gitwatch.store import TrustedInterval, WatcherStore
from clide.util.errors import quote_text

# Lets a writer finish, so that the complete file is checked and stored.
_DEBOUNCE_SECONDS = 0.005
_RETRY_DELAY_SECONDS = 0.02
_SCAN_SLICE_SECONDS = 0.003
_TICK_SECONDS = 1.0
_STOP_TIMEOUT_SECONDS = 1.5
_BOX_STOP_TIMEOUT_SECONDS = 0.75
_STARVATION_SECONDS = 0.1
_MAX_LAG_SECONDS = 10
# The maximum fraction of time spent polling. Polling detects writes through mmap, which raise no
# event.
_POLL_TIME_FRACTION = 0.005


class GitWatcher:
    def __init__(
        self, workspace: Path, store_directory: Path, layout: GitLayout, writable_since: float = 0
    ) -> None:
        git_directory = layout.box_common_directory if layout.is_linked else None
        self.tree, self.store = Tree(workspace, git_directory), WatcherStore(store_directory)
        self.lock, self.initial_scan_complete = threading.Lock(), threading.Event()
        self._is_stopping = False
        self._authorship = AuthorshipTracker(self.tree, self.store, writable_since)
        self.quarantine = Quarantine(self.tree, self.store, self._authorship)
        with self.tree.open_directory("") as root_fd:
            self._monitor = WorkspaceMonitor(root_fd, self._on_rename)
        gitfiles = GitfileResolver(self.tree, layout)
        self._context = inspection.InspectionContext(
            self.tree, self.store, self.quarantine, self._monitor, layout, gitfiles
        )
        # Each repository root, with the CPU seconds that its last inspection took.
        self._repo_roots: dict[str, float] = {}
        self._delayed_heap: list[tuple[float, str]] = []
        self._ready_heap: list[tuple[int, str]] = []
        self._ready_roots: set[str] = set()
        self._enqueue_times: dict[str, float] = {}
        self._full_scan_queue: deque[str] = deque()
        self._new_directories: list[str] = []
        self._full_scan: tuple[float, TrustedInterval | None] | None = None
        self._failures: dict[str, tuple[float, str]] = {}
        self._unreadable_directories: set[str] = set()
        self._save_error: str | None = None
        self._overflow_time = math.inf
        self._next_tick_time = self._next_poll_time = 0.0
        self._next_full_scan_time = self._next_save_time = 0.0
        self._up_to_date_time = self._scan_complete_time = time.monotonic()

    def get_health_error(self) -> str | None:
        if degraded_reason := self._monitor.degraded_reason:
            return f"Git hooks are detected only by periodic scans. {degraded_reason}"
        for path, (failure_time, cause) in self._failures.copy().items():
            if time.monotonic() - failure_time > _TICK_SECONDS:
                return (
                    f"Git's files in {quote_text(path or '.')} cannot be checked ({cause}). Do not"
                    " run git there until that is fixed."
                )
        if time.monotonic() - min(self._up_to_date_time, self._overflow_time) > _MAX_LAG_SECONDS:
            return "The git watcher has fallen behind. Do not run git in the project yet."
        return self._save_error

    def run(self) -> None:
        self.save_state()
        self._begin_full_scan()
        while not self._is_stopping:
            with self.lock:
                wait_seconds = self._run_iteration()
            self._monitor.wait_for_events(wait_seconds)
        with self.lock:
            self._run_final_scan()
        self._monitor.close()

    def stop(self) -> None:
        self._is_stopping = True
        self._monitor.interrupt_wait()

    def inspect_repository(self, repo_root: str) -> None:
        start_time, start_cpu_time = time.monotonic(), time.thread_time()
        result = inspection.Inspection(self._context, repo_root)
        try:
            if result.run():
                self._repo_roots[repo_root] = time.thread_time() - start_cpu_time
            else:
                self._repo_roots.pop(repo_root, None)
        except OSError as error:
            if not isinstance(error, PermissionError) or self._is_accessible_to_agent(repo_root):
                result.errors.append(error)
        if result.errors:
            self._record_failure(repo_root, result.errors[0])
            if start_time - self._failures[repo_root][0] < _TICK_SECONDS:
                self._schedule_inspection(repo_root, _RETRY_DELAY_SECONDS)
        else:
            self._failures.pop(repo_root, None)
            for finding_id, finding in list(self.store.state.findings.items()):
                if (
                    finding.missing_from == repo_root
                    and finding_id not in result.missing_finding_ids
                ):
                    self.store.remove_finding(finding_id)

    def _run_iteration(self) -> float:
        """Do a bounded amount of work, and return the seconds to wait before the next call."""
        self._process_events()
        now = time.monotonic()
        if now >= self._next_tick_time:
            self._run_periodic_tasks(now)
        while self._delayed_heap and self._delayed_heap[0][0] <= now:
            repo_root = heapq.heappop(self._delayed_heap)[1]
            # Prioritize by depth, so that many nested repositories cannot delay the project's own.
            if repo_root not in self._ready_roots:
                self._ready_roots.add(repo_root)
                heapq.heappush(
                    self._ready_heap, (repo_root.count("/") + bool(repo_root), repo_root)
                )
        oldest_root, enqueue_time = next(iter(self._enqueue_times.items()), ("", now))
        self._scan_complete_time = self._scan_complete_time if self._new_directories else now
        self._up_to_date_time = min(enqueue_time, self._scan_complete_time)
        due_roots = [heapq.heappop(self._ready_heap)[1]] if self._ready_heap else []
        self._ready_roots.difference_update(due_roots)
        # Also take the oldest, so that busy shallow repositories cannot starve a deeper one.
        for repo_root in due_roots + [oldest_root] * (now - enqueue_time > _STARVATION_SECONDS):
            if self._enqueue_times.pop(repo_root, None) is not None:
                self.inspect_repository(repo_root)
        slice_deadline = time.monotonic() + _SCAN_SLICE_SECONDS
        while self._new_directories or self._full_scan_queue:
            self._scan_next_directory()
            if time.monotonic() > slice_deadline:
                break
        if self._full_scan and not (
            self._full_scan_queue or self._new_directories or self._ready_heap
        ):
            self._end_full_scan()
        if self.store.is_dirty and now >= self._next_save_time and not self._ready_heap:
            self.save_state()
        if self._ready_heap or self._new_directories or self._full_scan_queue:
            return 0
        # Short enough to notice a stop signal that was delivered to another thread.
        wait_seconds = (
            _RETRY_DELAY_SECONDS if self.store.is_dirty and not self._save_error else 0.25
        )
        return (
            max(0, min(wait_seconds, self._delayed_heap[0][0] - now))
            if self._delayed_heap
            else wait_seconds
        )

    def _process_events(self) -> bool:
        monitor = self._monitor
        had_events = monitor.process_events()
        for repo_root in monitor.dirty_roots:
            self._schedule_inspection(repo_root, _DEBOUNCE_SECONDS)
        self._new_directories += reversed(monitor.new_directories)
        monitor.dirty_roots, monitor.new_directories = set(), {}
        if monitor.has_overflowed:
            monitor.has_overflowed = False
            self._overflow_time = min(self._overflow_time, time.monotonic())
            self._begin_full_scan()
        return had_events

    def _schedule_inspection(self, repo_root: str, delay_seconds: float) -> None:
        if repo_root not in self._enqueue_times:
            self._enqueue_times[repo_root] = time.monotonic()
            heapq.heappush(
                self._delayed_heap, (self._enqueue_times[repo_root] + delay_seconds, repo_root)
            )

    def _run_periodic_tasks(self, now: float) -> None:
        self._next_tick_time = now + _TICK_SECONDS
        if now >= self._next_poll_time:
            self._next_poll_time = now + sum(self._repo_roots.values()) / _POLL_TIME_FRACTION
            for repo_root in self._repo_roots:
                self._schedule_inspection(repo_root, 0)
        for repo_root in self._failures.keys() - self._unreadable_directories:
            self._schedule_inspection(repo_root, 0)
        self._new_directories += self._unreadable_directories
        interval = self._authorship.get_trusted_interval()
        has_interval_ended = interval is not None and interval.end_time is not None
        proposed_interval = interval is None and self._authorship.propose_trusted_interval()
        is_due = now >= self._next_full_scan_time and (
            self._monitor.degraded_reason or proposed_interval
        )
        if not self._full_scan and (has_interval_ended or is_due):
            self._begin_full_scan()

    def _begin_full_scan(self) -> None:
        self._monitor.failed_watch_count = 0
        self._full_scan = (time.time(), self._authorship.propose_trusted_interval())
        self._full_scan_queue = deque([""])
        roots_with_missing_files = {
            finding.missing_from for finding in self.store.state.findings.values()
        }
        for repo_root in self._repo_roots.keys() | {
            repo_root for repo_root in roots_with_missing_files if repo_root is not None
        }:
            self._schedule_inspection(repo_root, 0)

    def _end_full_scan(self) -> None:
        assert self._full_scan
        (start_time, proposed_interval), self._full_scan = self._full_scan, None
        self._overflow_time = math.inf
        self._monitor.clear_degraded_reason()
        self._next_full_scan_time = time.monotonic() + 4 * (time.time() - start_time)
        interval = self._authorship.get_trusted_interval()
        if interval and interval.end_time is not None and interval.end_time <= start_time:
            self._authorship.end_trusted_interval()
            interval = None
        if not interval and proposed_interval:
            # The box's last processes may have written files after the scan began.
            self._process_events()
            for repo_root in list(self._enqueue_times):
                self.inspect_repository(repo_root)
            if not self._failures and not self._new_directories:
                self._authorship.begin_trusted_interval(proposed_interval)
        self.save_state()
        self.initial_scan_complete.set()

    def _scan_next_directory(self) -> None:
        queue = self._new_directories or self._full_scan_queue
        path = (
            self._new_directories.pop()
            if self._new_directories
            else self._full_scan_queue.popleft()
        )
        try:
            with self.tree.open_directory(path) as fd:
                self._monitor.watch_directory(path, fd)
                children = list_entries(fd)
            if not path and self._context.layout.is_linked:
                children[".git"] = True
            if path.count("/") >= MAX_DIRECTORY_DEPTH:
                raise OSError(errno.ELOOP, f"over {MAX_DIRECTORY_DEPTH} directories deep")
        except NOT_FOUND_ERRORS:
            children = {}
        except OSError as error:
            if not isinstance(error, PermissionError) or self._is_accessible_to_agent(path):
                self._record_failure(path, error)
                self._unreadable_directories.add(path)
            return
        if path in self._unreadable_directories:
            self._unreadable_directories.remove(path)
            self._failures.pop(path, None)
        queue.extend(join(path, name) for name, is_directory in children.items() if is_directory)
        if inspection.is_repository_root({name.casefold() for name in children}):
            if queue is self._full_scan_queue:
                self.inspect_repository(path)
            else:
                self._schedule_inspection(path, _DEBOUNCE_SECONDS)

    def _is_accessible_to_agent(self, path: str) -> bool:
        """Another user's private directory, such as a database's, cannot have the agent's files."""
        with suppress(OSError), self.tree.open_directory(os.path.dirname(path)) as fd:
            name = os.path.basename(path) or "."
            is_owner = os.lstat(name, dir_fd=fd).st_uid == os.getuid()
            return is_owner or os.access(name, os.X_OK, dir_fd=fd, follow_symlinks=False)
        return True

    def _record_failure(self, path: str, error: OSError) -> None:
        failure_time = self._failures.get(path, (time.monotonic(),))[0]
        self._failures[path] = (failure_time, error.strerror or "an error")

    def _on_rename(self, old_path: str, new_path: str) -> None:
        """At another depth, a relative path in a trusted hook could resolve inside the project."""
        if old_path.count("/") == new_path.count("/"):
            self.store.handle_rename(old_path, new_path)

    def _run_final_scan(self) -> None:
        start_time = time.monotonic()
        deadline = start_time + _STOP_TIMEOUT_SECONDS
        # When the container engine stops, it signals both containers simultaneously.
        while is_box_running() and time.monotonic() < start_time + _BOX_STOP_TIMEOUT_SECONDS:
            time.sleep(min(self._run_iteration(), _DEBOUNCE_SECONDS))
        self._begin_full_scan()
        while time.monotonic() < deadline and (self._full_scan or self._enqueue_times):
            time.sleep(min(self._run_iteration(), _DEBOUNCE_SECONDS))
        may_have_missed_events = (
            self._overflow_time < math.inf
            or self._monitor.degraded_reason
            or not self.initial_scan_complete.is_set()
        )
        is_up_to_date = not (may_have_missed_events or self._enqueue_times or self._new_directories)
        if self._full_scan and is_up_to_date:
            # The tree is too large to scan in time, but events have reported every change.
            self._end_full_scan()
        self.save_state()

    def save_state(self) -> None:
        start_time = time.monotonic()
        try:
            self.store.save_state()
            self._save_error = None
        except OSError as error:
            self._save_error = f"Findings cannot be saved ({error.strerror}). Free some disk space."
        self._next_save_time = time.monotonic() + 4 * (time.monotonic() - start_time)
