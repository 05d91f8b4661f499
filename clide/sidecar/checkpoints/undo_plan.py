"""Decides what an undo changes, which files it changes atomically, and what it cannot restore."""

import hashlib
import os
import stat
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from clide.ipc.checkpoint_results import RunRow
from clide.lib.checkpoints.manifest import (
    SKIP_OVER_CAPACITY,
    SKIP_SPECIAL_FILE,
    Entry,
    Manifest,
    format_path,
    is_in_git,
    is_within,
    iter_ancestors,
)
from clide.lib.checkpoints.undo_report import is_git_setting
from clide.lib.workspace.workspace import Workspace
from clide.sidecar.checkpoints import databases, file_locks
from clide.sidecar.checkpoints.box_processes import BoxProcesses, WriterProcess
from clide.sidecar.checkpoints.changes import Change, compute_changes, resolve_selected_paths
from clide.sidecar.checkpoints.databases import Database
from clide.sidecar.checkpoints.git_history import HistoryPlanner
from clide.sidecar.checkpoints.git_repository import Repository
from clide.sidecar.checkpoints.stream import StreamReader

REASON_DAMAGED = "its copy in the checkpoint is damaged"
REASON_IN_USE = "a process outside the box has it open for writing; close that and undo again"


@dataclass
class AtomicGroup:
    """Files that undo replaces atomically: all or none."""

    path: bytes
    changes: list[Change]
    # For a database: its members as they are now, with None for one that must stay absent.
    members: dict[bytes, Entry | None] = field(default_factory=dict)
    # For a repository's refs, which need their backups and objects in place first.
    repository: Repository | None = None


class UndoPlan:
    def __init__(
        self,
        workspace: Workspace,
        reader: StreamReader,
        manifests: tuple[Manifest, Manifest],
        requested_paths: Sequence[str],
        temp_directory: Path,
    ) -> None:
        """`manifests` are the checkpoint's and the workspace's."""
        self._workspace, (base, current) = workspace, manifests
        self._base, self._current = manifests
        self.selected_paths = resolve_selected_paths(requested_paths, base, current)
        self.writers: list[WriterProcess] = []
        self.groups: list[AtomicGroup] = []
        all_changes = compute_changes(base, current, ())
        history_planner = HistoryPlanner(workspace, reader, base, current, temp_directory)
        if self.selected_paths:
            self.selected_paths |= history_planner.find_linked_git_directories(self.selected_paths)
        history_planner.plan_repositories(all_changes, self.selected_paths)
        self.contents, self.repository_summaries = (
            history_planner.contents,
            history_planner.summaries,
        )
        all_databases = databases.find_databases(workspace, current, base, trust_new_markers=False)
        self._databases = [database for database in all_databases if self._is_selected(database)]
        if self.selected_paths:
            self._extend_selection(history_planner)
        self.changes = compute_changes(history_planner.target, current, self.selected_paths)
        # Each path that undo leaves unchanged, with the reason.
        self.unrestored = {
            p: reason
            for p, reason in history_planner.unrestored.items()
            if self._is_path_selected(p)
        }
        self._mark_unrestorable_files()
        for repository in history_planner.repositories:
            self._add_repository_group(repository)
        changes_by_path = {change.path: change for change in self.changes}
        for database in self._databases:
            self._add_database_group(database, changes_by_path)
        self._discard_unrestored_changes()

    def find_writers(self, processes: BoxProcesses, *, kill: bool) -> None:
        """Find the box's processes that have a replaced file open.

        Exclude files open on the host.
        """
        files = self._stat_replaced_files()
        database_paths = {path for group in self.groups for path in group.members}
        self.writers = processes.find_writers(files, database_paths, kill=kill)
        box_paths = set() if kill else {path for writer in self.writers for path in writer.paths}
        for path in files.keys() - box_paths:
            if file_locks.has_writer(self._workspace, path):
                self.unrestored[path] = REASON_IN_USE
        self._discard_unrestored_changes()

    def compute_token(self, runs: list[RunRow]) -> str:
        """Return a digest of what a preview shows. Writes to a listed database do not alter it."""
        database_paths = {group.path for group in self.groups if not group.repository}
        member_paths = {path for group in self.groups for path in group.members}
        rows = [
            (change.path, change.verb)
            for change in self.changes
            if not (change.path in member_paths or is_within(change.path, database_paths))
            and (not is_in_git(change.path) or is_git_setting(format_path(change.path)))
        ]
        # The preview of a single file is its patch, so its content counts too.
        file_stat = None
        if len(rows) == 1 and self.selected_paths == {rows[0][0]}:
            with suppress(OSError):
                if not file_locks.has_writer(self._workspace, rows[0][0]):
                    file_stat = self._workspace.get_status(rows[0][0])
        file_version = file_stat and (file_stat.st_size, file_stat.st_mtime_ns)
        start_times = [run["time"] for run in runs]
        parts = rows, sorted(database_paths), self.repository_summaries, start_times, file_version
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    def _is_path_selected(self, path: bytes) -> bool:
        return not self.selected_paths or is_within(path, self.selected_paths)

    def _is_selected(self, database: Database) -> bool:
        return any(map(self._is_path_selected, database.members))

    def _extend_selection(self, history_planner: HistoryPlanner) -> None:
        for database in self._databases:
            self.selected_paths |= {database.path, *database.members}
        for repository in history_planner.repositories:
            if any(map(repository.is_state_path, self.selected_paths)):
                self.selected_paths |= {
                    path
                    for path in (*history_planner.target.entries, *self._current.entries)
                    if repository.is_state_path(path) or repository.is_object_path(path)
                }

    def _mark_unrestorable_files(self) -> None:
        for change in self.changes:
            if change.old and change.old.is_lost and change.old.content not in self.contents:
                self.unrestored[change.path] = REASON_DAMAGED
        for path, reason in self._current.skipped.items():
            may_differ = path in self._base.entries or (
                reason == SKIP_OVER_CAPACITY and path not in self._base.skipped
            )
            if may_differ and reason != SKIP_SPECIAL_FILE and self._is_path_selected(path):
                self.unrestored[path] = f"it is {reason}, so no checkpoint holds it as it is now"

    def _add_repository_group(self, repository: Repository) -> None:
        changes = [change for change in self.changes if repository.is_state_path(change.path)]
        error = repository.error or next(
            (
                f"{format_path(path)} is damaged"
                for path in self.unrestored
                if repository.is_object_path(path)
            ),
            None,
        )
        if changes and error:
            self.unrestored[repository.git_directory] = (
                f"its refs and index were not restored, as {error}"
            )
            self._discard_changes(changes)
            self._discard_summary(repository)
        elif changes:
            self.groups.append(
                AtomicGroup(repository.git_directory, changes, repository=repository)
            )

    def _add_database_group(self, database: Database, changes_by_path: dict[bytes, Change]) -> None:
        changes = [changes_by_path[p] for p in sorted(database.members) if p in changes_by_path]
        if not changes:
            return
        paths = set(database.members)
        if not database.is_directory:
            paths.update(databases.list_companion_paths(database.path))
        members = {path: self._current.entries.get(path) for path in paths}
        is_absent = not any(members.values()) and paths.isdisjoint(self._current.skipped)
        # If no file of the database exists now, a partial restore cannot mix or lose any data.
        if is_absent and database.path in self._base.entries:
            return
        for path in sorted(paths):
            reason = self._current.skipped.get(path) or self._base.skipped.get(path)
            if reason == SKIP_SPECIAL_FILE or (
                reason and databases.is_volatile(path) and path not in self._current.skipped
            ):
                del members[path]
            elif reason:
                for change in changes:
                    self.unrestored[change.path] = (
                        f"it belongs with {format_path(path)}, which is {reason}"
                    )
                return
        self.groups.append(AtomicGroup(database.path, changes, members))

    def _discard_unrestored_changes(self) -> None:
        for group in list(self.groups):
            paths = [*(change.path for change in group.changes), *group.members]
            if (cause := min((p for p in paths if p in self.unrestored), default=None)) is not None:
                self.groups.remove(group)
                self.unrestored |= describe_unrestored_group(group, cause, self.unrestored[cause])
                self._discard_changes(group.changes)
                if group.repository:
                    self._discard_summary(group.repository)
        self.changes = [change for change in self.changes if change.path not in self.unrestored]
        # A directory that contains an unrestored file cannot be removed, and is not reported
        # itself.
        parents = {parent for path in self.unrestored for parent in iter_ancestors(path)}
        self.changes = [c for c in self.changes if c.verb != "added" or c.path not in parents]

    def _discard_changes(self, changes: Collection[Change]) -> None:
        paths = {change.path for change in changes}
        self.changes = [change for change in self.changes if change.path not in paths]

    def _discard_summary(self, repository: Repository) -> None:
        path = format_path(repository.git_directory)
        self.repository_summaries = [s for s in self.repository_summaries if s["path"] != path]

    def _stat_replaced_files(self) -> dict[bytes, os.stat_result]:
        """Return the regular files that undo replaces, and each database's file or directory."""
        paths = {change.path for change in self.changes if change.new and change.new.is_file}
        paths.update(path for group in self.groups for path in group.members)
        files = {}
        for path in sorted(paths):
            with suppress(OSError):
                if (file_stat := self._workspace.get_status(path)) and stat.S_ISREG(
                    file_stat.st_mode
                ):
                    files[path] = file_stat
        for group in self.groups:
            with suppress(OSError):
                if group.members and (file_stat := self._workspace.get_status(group.path)):
                    files[group.path] = file_stat
        return files


def describe_unrestored_group(
    group: AtomicGroup, cause_path: bytes, reason: str
) -> dict[bytes, str]:
    """Return a reason for each path to report, when `cause_path` is unrestored for `reason`."""
    if group.repository:
        return {
            group.path: (
                f"its refs and index were not restored ({format_path(cause_path)}: {reason})"
            )
        }
    reasons = {
        change.path: f"it belongs with {format_path(cause_path)}" for change in group.changes
    }
    return reasons | {cause_path: reason}
