"""Builds the workspace's manifest.

A file is read only if its metadata cannot show whether it changed.
"""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import FileIO

from clide.lib.checkpoints.manifest import (
    SKIP_SPECIAL_FILE,
    SKIP_TOO_DEEP,
    SKIP_UNREADABLE,
    Entry,
    Manifest,
    hash_stat,
    is_in_git,
)
from clide.lib.workspace.descriptors import get_fd_path
from clide.lib.workspace.skip_policy import SkipPolicy
from clide.lib.workspace.workspace import Workspace
from clide.sidecar.checkpoints.databases import list_primary_paths
from clide.util.errors import LimitExceededError, StorageError

MAX_ENTRY_COUNT = 1_000_000
_MAX_PATH_BYTES = 100 * MAX_ENTRY_COUNT
_MAX_DEPTH = 200
_CHUNK_BYTES = 1 << 20
# File timestamps are coarse, so a second write within this time may leave the stat hash unchanged.
_TIMESTAMP_RESOLUTION_NS = 2 * 10**9
_ACL_ATTRIBUTES = ("system.posix_acl_access", "system.posix_acl_default")
# The entry was deleted, or replaced by one of another type.
_VANISHED_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO)


class WorkspaceScanner:
    """Entries of `previous` are reused. `on_directory` gets each descriptor before it is listed."""

    def __init__(
        self,
        workspace: Workspace,
        skip_policy: SkipPolicy,
        previous: Manifest,
        target: Manifest,
        on_directory: Callable[[int, int], None],
    ) -> None:
        self._workspace, self._skip_policy, self._on_directory = (
            workspace,
            skip_policy,
            on_directory,
        )
        self._previous, self._target = previous.entries, target.entries
        self._manifest = Manifest()
        self._entry_count = self._path_bytes = 0

    def scan_workspace(self) -> Manifest:
        try:
            with self._workspace.open_directory(b"") as root_fd:
                self._scan_directory(root_fd, b"")
        except OSError as error:
            raise StorageError(
                f"The workspace cannot be read ({error.strerror}). Fix its mode with chmod."
            ) from None
        return self._manifest

    def _scan_directory(self, dir_fd: int, path: bytes) -> None:
        self._on_directory(dir_fd, self._entry_count)
        names = self._list_names(dir_fd, path)
        mode = self._workspace.final_modes.get(path) or os.fstat(dir_fd).st_mode
        self._manifest.entries[path] = Entry(mode, acls=read_acls(get_fd_path(dir_fd)))
        prefix = path + b"/" if path else b""
        for name in names:
            try:
                if reason := self._visit_entry(dir_fd, name, prefix + name):
                    self._manifest.skipped[prefix + name] = reason
            except OSError as error:
                skip_failed_path(self._manifest, prefix + name, error)

    def _list_names(self, dir_fd: int, path: bytes) -> list[bytes]:
        names = []
        with os.scandir(get_fd_path(dir_fd)) as listing:
            for entry in listing:
                names.append(entry.name)
                self._entry_count += 1
                self._path_bytes += len(path) + len(entry.name)
                if self._entry_count > MAX_ENTRY_COUNT or self._path_bytes > _MAX_PATH_BYTES:
                    raise LimitExceededError(
                        f"The workspace exceeds the limit of {MAX_ENTRY_COUNT:,} files, or 100 MB"
                        " of paths. List a large directory in CLIDE_CHECKPOINT_SKIP."
                    )
        return sorted(names)

    def _visit_entry(self, dir_fd: int, name: bytes, path: bytes) -> str | None:
        """Add `path` to the manifest, or return the reason why it is skipped."""
        file_stat = os.lstat(name, dir_fd=dir_fd)
        if stat.S_ISDIR(file_stat.st_mode):
            return self._visit_directory(dir_fd, name, path)
        if name.endswith(b".lock") and is_in_git(path):
            return None  # If restored, it would block every later git command.
        is_companion = False
        for primary_path in list_primary_paths(path):
            primary = self._manifest.entries.get(primary_path)
            is_companion |= bool(primary and primary.is_file)
        if reason := self._skip_policy.get_file_skip_reason(
            path, name, file_stat.st_size, is_companion=is_companion
        ):
            return reason
        if stat.S_ISREG(file_stat.st_mode):
            self._manifest.entries[path] = self._scan_file(dir_fd, name, path, file_stat)
        elif stat.S_ISLNK(file_stat.st_mode):
            self._manifest.entries[path] = Entry(
                file_stat.st_mode, 0, os.readlink(name, dir_fd=dir_fd)
            )
        else:
            return SKIP_SPECIAL_FILE
        return None

    def _visit_directory(self, parent_fd: int, name: bytes, path: bytes) -> str | None:
        if path.count(b"/") >= _MAX_DEPTH:
            return SKIP_TOO_DEEP
        if reason := self._skip_policy.get_directory_skip_reason(path, name):
            return reason
        dir_fd = self._workspace.open_subdirectory(parent_fd, path)
        try:
            self._scan_directory(dir_fd, path)
        finally:
            os.close(dir_fd)
        return None

    def _scan_file(self, dir_fd: int, name: bytes, path: bytes, file_stat: os.stat_result) -> Entry:
        previous = self._previous.get(path)
        if previous and previous.stat_hash == hash_stat(file_stat) and not previous.is_lost:
            return previous
        candidates = [
            entry
            for entry in (previous, self._target.get(path))
            if entry and entry.is_file and entry.size == file_stat.st_size
        ]
        if not candidates and os.access(name, os.R_OK, dir_fd=dir_fd, follow_symlinks=False):
            return Entry(file_stat.st_mode, file_stat.st_size)
        with self._workspace.open_file_at(dir_fd, name) as file:
            entry = make_file_entry(file)
            entry.content = compute_digest(file, entry.size)
        entry.offset = next(
            (
                candidate.offset
                for candidate in candidates
                if candidate.content == entry.content and candidate.offset >= 0
            ),
            -1,
        )
        return entry


def make_file_entry(file: FileIO) -> Entry:
    """Call before reading, so that a write during the read invalidates the stat hash."""
    file_stat = os.fstat(file.fileno())
    is_stable = time.time_ns() - file_stat.st_ctime_ns > _TIMESTAMP_RESOLUTION_NS
    stat_hash = hash_stat(file_stat) if is_stable else 0
    return Entry(
        file_stat.st_mode, file_stat.st_size, stat_hash=stat_hash, acls=read_acls(file.fileno())
    )


def read_chunks(file: FileIO, size: int) -> Iterator[bytes]:
    """Yield at most `size` bytes, even if the file grows."""
    while size and (chunk := file.read(min(size, _CHUNK_BYTES))):
        size -= len(chunk)
        yield chunk


def compute_digest(file: FileIO, size: int) -> bytes:
    digest = hashlib.sha256()
    for chunk in read_chunks(file, size):
        digest.update(chunk)
    return digest.digest()


def read_acls(file: int | bytes) -> dict[str, bytes] | None:
    with suppress(OSError):
        names = os.listxattr(file)
        return {name: os.getxattr(file, name) for name in _ACL_ATTRIBUTES if name in names} or None
    return None


def skip_failed_path(manifest: Manifest, path: bytes, error: OSError) -> None:
    manifest.entries.pop(path, None)
    if error.errno not in _VANISHED_ERRNOS:
        manifest.skipped[path] = SKIP_UNREADABLE
