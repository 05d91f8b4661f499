"""Adjusts the manifest that undo restores, so that every git repository keeps its history."""

import hashlib
import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from clide.ipc.checkpoint_results import RepositorySummary
from clide.lib.checkpoints.manifest import (
    SKIP_SPECIAL_FILE,
    Entry,
    Manifest,
    format_path,
    is_within,
    iter_ancestors,
)
from clide.lib.workspace.workspace import Workspace
from clide.sidecar.checkpoints import git_refs
from clide.sidecar.checkpoints.changes import Change
from clide.sidecar.checkpoints.git_merge import REMOTE_PREFIX, MergedRefs, merge_refs
from clide.sidecar.checkpoints.git_objects import ObjectDatabase
from clide.sidecar.checkpoints.git_refs import RefState, drop_dangling_refs, get_id_length
from clide.sidecar.checkpoints.git_repository import (
    Repository,
    find_git_directories,
    get_relative_path,
)
from clide.sidecar.checkpoints.git_summary import summarize_refs
from clide.sidecar.checkpoints.store import DamagedDataError
from clide.sidecar.checkpoints.stream import StreamReader
from clide.util.errors import ConflictError, quote_text

_MAX_FILE_BYTES = 64 << 20
_MAX_POINTER_BYTES = 4096
# A partial fetch and a sparse worktree set these, and git cannot use either without them.
_REQUIRED_SETTING = re.compile(rb"(?im)^\s*(?:promisor|partialclone|worktreeconfig)\s*=.*")
_SHALLOW_LINE = re.compile(rb"[0-9a-f]{40,64}")
# Derived from the objects. Each consists of several files that must be mutually consistent.
_CACHE_PREFIXES = (b"objects/info/commit-graph", b"objects/pack/multi-pack-index")


class HistoryPlanner:
    """Computes `target`, the manifest to restore, and `contents`, its generated files by digest."""

    def __init__(
        self,
        workspace: Workspace,
        reader: StreamReader,
        base: Manifest,
        current: Manifest,
        temp_directory: Path,
    ) -> None:
        self._workspace, self._reader, self._temp_directory = workspace, reader, temp_directory
        self._base, self._current = base, current
        self.target = Manifest(dict(base.entries), base.skipped)
        self.contents: dict[bytes, bytes] = {}
        self.repositories: list[Repository] = []
        self.summaries: list[RepositorySummary] = []
        self.unrestored: dict[bytes, str] = {}

    def plan_repositories(
        self, changes: Sequence[Change], selected_paths: Collection[bytes]
    ) -> None:
        """`changes` are all the differences between the two manifests, selected or not."""
        git_directories = find_git_directories(self._base, self._current)
        selected_changes = [c for c in changes if is_within(c.path, selected_paths or [b""])]
        self._require_no_pending_commit(selected_changes, git_directories)
        changes_by_directory = defaultdict(list)
        for change in changes if git_directories else ():
            if (
                path := next((p for p in iter_ancestors(change.path) if p in git_directories), None)
            ) is not None:
                changes_by_directory[path].append(change)
        retained_directories: list[bytes] = []
        for directory, repository_changes in changes_by_directory.items():
            repository = Repository(directory)
            if selected_paths and not (
                is_within(directory, selected_paths)
                or any(map(repository.is_state_path, selected_paths))
                or any(map(repository.is_object_path, selected_paths))
            ):
                continue
            if os.path.join(directory, b"objects") in self._base.entries:
                retained_directories += self._plan_existing_repository(
                    repository, repository_changes
                )
            elif self._retain_new_repository(repository, repository_changes):
                retained_directories.append(directory)
        self._retain_pointer_files(changes, retained_directories)

    def _retain_new_repository(self, repository: Repository, changes: Sequence[Change]) -> bool:
        directory = repository.git_directory
        current = RefState()
        with suppress(OSError):
            current = self._read_refs(self._current, directory)
            uses_reftable = os.path.join(directory, b"reftable") in self._current.entries
            if not (current.list_object_ids() or uses_reftable):
                return False
        for change in changes:
            name = get_relative_path(change.path, directory)
            is_git_path = repository.is_state_path(change.path) or repository.is_object_path(
                change.path
            )
            # A bare repository may share its directory with other files.
            if change.new and (is_git_path or name == b"config" or directory.endswith(b".git")):
                self._retain_path(change.path)
        # Commits that a clone has fetched are omitted from the summary.
        fetched = RefState({n: v for n, v in current.refs.items() if n.startswith(REMOTE_PREFIX)})
        with self._open_objects(directory, current) as objects:
            summary = summarize_refs(
                fetched, current, MergedRefs(current.refs, current.reflogs), objects
            )
        self.summaries.append({"path": format_path(directory), "is_new": True, **summary})
        return True

    def _plan_existing_repository(
        self, repository: Repository, changes: Sequence[Change]
    ) -> list[bytes]:
        """Return the directories of the linked worktrees that are retained."""
        directory = repository.git_directory
        for change in changes:
            is_cache = get_relative_path(change.path, directory).startswith(_CACHE_PREFIXES)
            if not change.old and repository.is_object_path(change.path) and not is_cache:
                self._retain_path(change.path)
        if any(change.path == os.path.join(directory, b"config") for change in changes):
            self._retain_required_config(directory)
        state_changes = [change for change in changes if repository.is_state_path(change.path)]
        has_current_refs = any(
            os.path.join(directory, name) in self._current.entries
            for name in (b"refs", b"packed-refs", b"logs")
        )
        if not (state_changes and has_current_refs):
            return []
        self.repositories.append(repository)
        for manifest in (self._base, self._current):
            for path, reason in manifest.skipped.items():
                if reason != SKIP_SPECIAL_FILE and repository.is_state_path(path):
                    repository.error = f"{format_path(path)} is {reason}"
        changed_names = [get_relative_path(change.path, directory) for change in state_changes]
        if any(change.new and b"reftable" in change.path.split(b"/") for change in state_changes):
            repository.error = "undo cannot merge refs in the reftable format"
        worktrees = self._find_retained_worktrees(directory)
        worktree_paths = [os.path.join(directory, worktree) for worktree in worktrees]
        for change in state_changes:
            if is_within(change.path, worktree_paths):
                self.target.entries.pop(change.path, None)
                if change.new:
                    self._retain_path(change.path)
        try:
            if not repository.error:
                self._plan_refs(repository, worktrees, changed_names)
        except DamagedDataError:
            repository.error = "their copy in the checkpoint is damaged"
        except OSError as error:
            repository.error = f"they cannot be read: {error.strerror}"
        return worktree_paths

    def _find_retained_worktrees(self, directory: bytes) -> list[bytes]:
        """Return those that are new, or outside the project where undo cannot restore the files."""
        worktrees = []
        for path in self._list_paths(self._current, os.path.join(directory, b"worktrees")):
            name = get_relative_path(path, directory)
            if name.count(b"/") == 2 and name.endswith(b"/gitdir"):
                components = self._read_pointer(path).split(b"/")
                suffixes = (b"/".join(components[index:]) for index in range(len(components) - 1))
                if path not in self._base.entries or self._base.entries.keys().isdisjoint(suffixes):
                    worktrees.append(os.path.dirname(name))
        return worktrees

    def _plan_refs(
        self, repository: Repository, worktrees: list[bytes], changed_names: list[bytes]
    ) -> None:
        directory = repository.git_directory
        if b"shallow" in changed_names:
            self._merge_shallow_files(directory)
        if not any(map(git_refs.is_ref_file, changed_names)):
            return
        base, current = (
            self._read_refs(self._base, directory),
            self._read_refs(self._current, directory),
        )
        base_ids, current_ids = base.list_object_ids(), current.list_object_ids()
        if base_ids and current_ids and get_id_length(base) != get_id_length(current):
            raise OSError(0, "the repository has another object format now")
        with self._open_objects(directory, current) as objects:
            if self._can_access_all_objects(repository):
                drop_dangling_refs(current, objects.find_missing_objects(current_ids - base_ids))
            merged = merge_refs(base, current, worktrees, objects.is_reachable)
            summary = summarize_refs(base, current, merged, objects)
        if any(summary.values()):
            self.summaries.append({"path": format_path(directory), "is_new": False, **summary})
        repository.backup_paths = [
            os.path.join(directory, name) for name in merged.backups.values() if name
        ]
        for name, value in merged.refs.items():
            if value != base.refs.get(name):
                self._generate_file(os.path.join(directory, name), [value])
        for name, lines in merged.reflogs.items():
            if lines != base.reflogs.get(name, []):
                self._generate_file(os.path.join(directory, git_refs.get_reflog_path(name)), lines)

    def _open_objects(self, directory: bytes, state: RefState) -> ObjectDatabase:
        return ObjectDatabase(
            self._workspace, directory, get_id_length(state), self._temp_directory
        )

    def _can_access_all_objects(self, repository: Repository) -> bool:
        """If not, an object that git reports as missing may exist for git on the host."""
        objects_path = os.path.join(repository.git_directory, b"objects")
        return os.path.join(
            objects_path, b"info/alternates"
        ) not in self._current.entries and not any(
            map(repository.is_object_path, self._current.skipped)
        )

    def _merge_shallow_files(self, directory: bytes) -> None:
        """Keep the current boundary, and each earlier boundary commit whose parents are missing."""
        path = os.path.join(directory, b"shallow")
        base_ids, current_ids = (
            set(
                _SHALLOW_LINE.findall(
                    self._read_file(manifest, path) if path in manifest.entries else b""
                )
            )
            for manifest in (self._base, self._current)
        )
        id_length = max(map(len, base_ids), default=0)
        with ObjectDatabase(self._workspace, directory, id_length, self._temp_directory) as objects:
            current_ids |= {
                commit_id
                for commit_id in base_ids - current_ids
                if not objects.has_history(commit_id)
            }
        if current_ids:
            self._generate_file(path, sorted(current_ids))
        else:
            self.target.entries.pop(path, None)

    def _retain_required_config(self, directory: bytes) -> None:
        path = os.path.join(directory, b"config")
        with suppress(OSError, DamagedDataError, KeyError):
            base_lines, current_lines = (
                set(_REQUIRED_SETTING.findall(self._read_file(manifest, path)))
                for manifest in (self._base, self._current)
            )
            if current_lines - base_lines:
                self.unrestored[path] = (
                    "a partial fetch or a worktree that stays needs its new settings"
                )

    def _require_no_pending_commit(
        self, changes: Sequence[Change], directories: set[bytes]
    ) -> None:
        """A git that waits for an editor or a hook would then commit what undo has removed."""
        for directory in sorted(directories):
            lock_path, lock_stat = os.path.join(directory, b"index.lock"), None
            with suppress(OSError):
                lock_stat = self._workspace.get_status(lock_path)
            work_tree = [directory.partition(b".git")[0].rstrip(b"/")]
            # An empty lock file is left by a killed git, and contains no index.
            if (
                lock_stat
                and lock_stat.st_size
                and any(is_within(c.path, work_tree) for c in changes)
            ):
                raise ConflictError(
                    f"Nothing was undone, since {quote_text(format_path(lock_path), 200)} shows a"
                    " git command in progress. Finish that command, or delete the file if none is"
                    " running."
                )

    def find_linked_git_directories(self, selected_paths: Collection[bytes]) -> set[bytes]:
        """Return the git directories of the submodules within `selected_paths`."""
        directories = set()
        for path, entry in self._current.entries.items():
            if path.endswith(b"/.git") and entry.is_file and is_within(path, selected_paths):
                pointer = self._read_pointer(path).removeprefix(b"gitdir: ")
                directories.add(os.path.normpath(os.path.join(os.path.dirname(path), pointer)))
        return directories & find_git_directories(self._base, self._current)

    def _retain_pointer_files(self, changes: Sequence[Change], directories: list[bytes]) -> None:
        """Keep the `.git` file of each worktree and submodule whose git directory stays."""
        suffixes = tuple(b"/".join(directory.split(b"/")[-2:]) for directory in directories)
        for change in changes if suffixes else ():
            is_new_pointer = change.verb == "added" and os.path.basename(change.path) == b".git"
            if is_new_pointer and self._read_pointer(change.path).endswith(suffixes):
                self._retain_path(change.path)

    def _retain_path(self, path: bytes) -> None:
        """Copy the current entry of `path` to `target`, with its parent directories."""
        entries = self.target.entries
        entries[path] = self._current.entries[path]
        for parent in iter_ancestors(os.path.dirname(path)):
            if parent in entries and entries[parent].is_directory:
                break
            if parent in entries:
                self.unrestored[parent] = "it is now a directory that holds git history"
            entries[parent] = self._current.entries[parent]

    def _generate_file(self, path: bytes, lines: Iterable[bytes]) -> None:
        entries, content = self.target.entries, b"".join(line + b"\n" for line in lines)
        if path in entries and entries[path].is_directory:
            for child in self._list_paths(self.target, path):
                del entries[child]
        ancestors = list(iter_ancestors(os.path.dirname(path)))
        template = next(entries[p] for p in ancestors if p in entries and entries[p].is_directory)
        for parent in ancestors:
            if parent not in entries or not entries[parent].is_directory:
                existing = self._current.entries.get(parent)
                entries[parent] = existing if existing and existing.is_directory else template
        digest, current_entry = hashlib.sha256(content).digest(), self._current.entries.get(path)
        if current_entry and current_entry.is_file:
            if self._read_file(self._current, path) == content:
                entries[path] = current_entry
                return
            mode, acls = current_entry.mode, current_entry.acls
        else:
            mode, acls = stat.S_IFREG | template.mode & 0o666, None
        entries[path] = Entry(mode, len(content), digest, acls=acls)
        self.contents[digest] = content

    def _read_refs(self, manifest: Manifest, directory: bytes) -> RefState:
        paths = [
            path
            for path in self._list_paths(manifest, directory)
            if git_refs.is_ref_file(get_relative_path(path, directory))
            and manifest.entries[path].is_file
        ]
        paths.sort(key=lambda path: manifest.entries[path].offset)
        return RefState.from_files(
            {get_relative_path(path, directory): self._read_file(manifest, path) for path in paths}
        )

    def _read_file(self, manifest: Manifest, path: bytes) -> bytes:
        entry = manifest.entries[path]
        if entry.has_same_content(self._current.entries.get(path)):
            return self._workspace.read_file(path, _MAX_FILE_BYTES)
        return b"".join(self._reader.read_chunks(entry))

    def _read_pointer(self, path: bytes) -> bytes:
        with suppress(OSError):
            return self._workspace.read_file(path, _MAX_POINTER_BYTES).strip()
        return b""

    @staticmethod
    def _list_paths(manifest: Manifest, directory: bytes) -> list[bytes]:
        prefix = os.path.join(directory, b"")
        return [path for path in manifest.entries if path.startswith(prefix)]
