"""Makes a point-in-time copy of each changed database, for the checkpoint to store."""

import errno
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Self

from clide.lib.checkpoints.manifest import (
    SKIP_BUSY_DATABASE,
    SKIP_OVER_CAPACITY,
    Entry,
    Manifest,
    hash_stat,
)
from clide.lib.workspace.descriptors import get_fd_path
from clide.lib.workspace.workspace import Workspace
from clide.sidecar.checkpoints import databases, scanner
from clide.sidecar.checkpoints.box_processes import BoxProcesses, PauseError
from clide.sidecar.checkpoints.databases import Database
from clide.sidecar.checkpoints.file_locks import hold_sqlite_locks

_CHUNK_BYTES = 1 << 20
_MIN_FREE_BYTES = 256 * 10**6
_ATTEMPT_COUNT = 3
_PAUSE_TIMEOUT_SECONDS = 3
_WAL_HEADER_BYTES = 32

FileStats = dict[bytes, os.stat_result]


class DatabaseCopies:
    """The copies are concatenated in one unnamed file in `temp_directory`."""

    def __init__(self, workspace: Workspace, processes: BoxProcesses, temp_directory: Path) -> None:
        self._workspace, self._processes = workspace, processes
        self._temp_directory = temp_directory
        self._offsets: dict[bytes, int] = {}

    def __enter__(self) -> Self:
        self._spool = tempfile.TemporaryFile(dir=self._temp_directory)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._spool.close()

    def __contains__(self, path: bytes) -> bool:
        return path in self._offsets

    def read_chunks(self, path: bytes, size: int) -> Iterator[bytes]:
        self._spool.seek(self._offsets[path])
        for offset in range(0, size, _CHUNK_BYTES):
            yield self._spool.read(min(_CHUNK_BYTES, size - offset))

    def copy_changed_databases(self, manifest: Manifest, previous: Manifest) -> None:
        """Update `manifest` to describe the copies. `previous` is the newest checkpoint's."""
        for database in databases.find_databases(
            self._workspace, manifest, previous, trust_new_markers=True
        ):
            pairs = [
                (manifest.entries.get(path), previous.entries.get(path))
                for path in database.members
            ]
            if database.path in manifest.entries and any(
                (new.is_unstored or not new.has_same_content(old)) if new else old
                for new, old in pairs
            ):
                self._copy_database(database, manifest)

    def _copy_database(self, database: Database, manifest: Manifest) -> None:
        """Each strategy delays the database's writer more than the previous one."""
        is_sqlite = databases.is_sqlite(self._workspace, database.path)

        def lock_database(*, block_commits: bool) -> AbstractContextManager[None]:
            if not is_sqlite:
                return nullcontext()
            return hold_sqlite_locks(self._workspace, database.path, block_commits=block_commits)

        strategies: list[Callable[[], AbstractContextManager[None]]] = [
            lambda: lock_database(block_commits=False),
            lambda: self._processes.pause_processes(_PAUSE_TIMEOUT_SECONDS),
            *[lambda: lock_database(block_commits=True)] * 2,
        ]
        changed_paths: set[bytes] = set()
        for strategy in strategies:
            with suppress(PauseError), strategy():
                for _ in range(_ATTEMPT_COUNT):
                    start_offset = self._spool.seek(0, os.SEEK_END)
                    if not (paths := self._try_copy(database, manifest, is_sqlite=is_sqlite)):
                        return
                    changed_paths |= paths
                    self._spool.truncate(start_offset)
        # Only these are skipped, so that a busy companion cannot cause a source file to be skipped.
        for path in changed_paths:
            manifest.entries.pop(path, None)
            manifest.skipped[path] = SKIP_BUSY_DATABASE

    def _try_copy(self, database: Database, manifest: Manifest, *, is_sqlite: bool) -> set[bytes]:
        """Return the paths that changed during the copy. If there are none, update `manifest`."""
        entries: dict[bytes, Entry] = {}
        offsets: dict[bytes, int] = {}
        # SQLite only appends to this file until it rewrites the header, and any prefix is valid.
        wal_path = database.path + b"-wal" if is_sqlite else None
        path = database.path
        try:
            before = self._list_members(database, manifest)
            wal_header = self._read_wal_header(wal_path) if wal_path in before else None
            for path, file_stat in before.items():
                scanned = manifest.entries.get(path)
                if stat.S_ISDIR(file_stat.st_mode):
                    entries[path] = scanned or Entry(file_stat.st_mode)
                elif (
                    scanned
                    and scanned.stat_hash == hash_stat(file_stat)
                    and not scanned.is_unstored
                ):
                    entries[path] = scanned
                else:
                    offsets[path] = self._spool.tell()
                    entries[path] = self._copy_file(path, scanned)
            changed_paths = set()
            for path in offsets:
                if path == wal_path:
                    is_unchanged = self._read_wal_header(path) == wal_header
                else:
                    is_unchanged = self._has_content(path, entries[path])
                if not is_unchanged:
                    changed_paths.add(path)
            after = self._list_members(database, manifest)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES):
                # Skipping this file makes undo leave the whole database unchanged.
                scanner.skip_failed_path(manifest, path, error)
                manifest.skipped[path] = (
                    manifest.skipped[path] if error.errno == errno.EACCES else SKIP_OVER_CAPACITY
                )
            return {path}
        changed_paths |= before.keys() ^ after.keys()
        changed_paths |= {
            path
            for path in (before.keys() & after.keys()) - {wal_path}
            if _has_changed(path, before[path], after[path])
        }
        if not changed_paths:
            for path in database.members - entries.keys():
                if (entry := manifest.entries.get(path)) and not stat.S_ISLNK(entry.mode):
                    del manifest.entries[path]
            manifest.entries.update(entries)
            self._offsets.update(offsets)
        return changed_paths

    def _copy_file(self, path: bytes, scanned: Entry | None) -> Entry:
        digest, start_offset = hashlib.sha256(), self._spool.tell()
        with self._workspace.open_file(path) as file:
            entry = scanner.make_file_entry(file)
            if entry.size > shutil.disk_usage(self._temp_directory).free - _MIN_FREE_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            for chunk in scanner.read_chunks(file, entry.size):
                digest.update(chunk)
                self._spool.write(chunk)
        entry.size, entry.content = self._spool.tell() - start_offset, digest.digest()
        if scanned and scanned.content == entry.content:
            entry.offset = scanned.offset
        return entry

    def _has_content(self, path: bytes, entry: Entry) -> bool:
        """Timestamps miss a write through mmap, and a second write within one clock tick."""
        if databases.is_volatile(path):
            return True
        with self._workspace.open_file(path) as file:
            return scanner.compute_digest(file, entry.size + 1) == entry.content

    def _read_wal_header(self, path: bytes) -> bytes:
        with self._workspace.open_file(path) as file:
            return file.read(_WAL_HEADER_BYTES)

    def _list_members(self, database: Database, manifest: Manifest) -> FileStats:
        """Return the regular files and directories that `manifest` does not skip, primary first."""
        file_stats: FileStats = {}
        pending_paths = [database.path]
        if not database.is_directory:
            pending_paths += databases.list_companion_paths(database.path)
        self._workspace.clear_parent_cache()
        for path in pending_paths:
            if path in manifest.skipped or not (file_stat := self._workspace.get_status(path)):
                continue
            if stat.S_ISREG(file_stat.st_mode):
                file_stats[path] = file_stat
            elif stat.S_ISDIR(file_stat.st_mode) and database.is_directory:
                file_stats[path] = file_stat
                with self._workspace.open_directory(path) as directory_fd:
                    names = os.listdir(get_fd_path(directory_fd))
                pending_paths.extend(os.path.join(path, name) for name in names)
        return file_stats


def _has_changed(path: bytes, before: os.stat_result, after: os.stat_result) -> bool:
    return (
        not databases.is_volatile(path)
        and hash_stat(before) != hash_stat(after)
        and (stat.S_ISREG(before.st_mode) or stat.S_ISREG(after.st_mode))
    )
