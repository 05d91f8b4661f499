"""Read-modify-write of a file that the user's editors and scripts may write concurrently."""

import ctypes
import errno
import os
import stat
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clide.host.cli.file_writers import acquire_lease, is_open_for_writing
from clide.util import console
from clide.util.atomic_files import sync_directory, write_durably
from clide.util.errors import (
    ConflictError,
    InvalidInputError,
    OperationTimeoutError,
    quote_text,
)

TIMEOUT_SECONDS = 30
_NOTICE_SECONDS = 1
_RETRY_SECONDS = 0.05
_AT_FDCWD = -100
# RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS.
_EXCHANGE_FLAG = 2
# The file is a mount point, or its directory is not writable.
_RENAME_IMPOSSIBLE = (errno.EBUSY, errno.EXDEV, errno.EROFS, errno.EACCES)


class _WriteConflictError(Exception):
    """Another process is writing the file, or has changed it since it was read."""


class _Snapshot(NamedTuple):
    content: bytes
    inode: int
    modified_ns: int
    link_count: int


def update_file(path: Path, transform: Callable[[bytes], bytes]) -> bytes:
    """Replace the content of `path` with `transform(content)`, and return the result.

    On a conflict with another writer, `transform` is called again with that writer's content.
    A missing file has empty content. A changed file gets mode 0600 and keeps its owner.
    """
    start_time, has_notified = time.monotonic(), False
    display_path = quote_text(str(path), 200)
    while True:
        with suppress(_WriteConflictError):
            return _try_update(path, transform)
        elapsed_seconds = time.monotonic() - start_time
        if elapsed_seconds > TIMEOUT_SECONDS:
            raise OperationTimeoutError(
                f"Another process is still using {display_path} after {TIMEOUT_SECONDS} s,"
                " so the file was not changed. Run this again when that process has closed it."
            )
        if elapsed_seconds > _NOTICE_SECONDS and not has_notified:
            console.print_message(f"Waiting for another process to close {display_path}.")
            has_notified = True
        time.sleep(_RETRY_SECONDS)


def read_stable_content(path: Path) -> bytes:
    """Return the content of `path` once no other process is writing it."""
    return update_file(path, lambda content: content)


def _try_update(path: Path, transform: Callable[[bytes], bytes]) -> bytes:
    target = Path(os.path.realpath(path))
    snapshot = _read_snapshot(target)
    _require_unchanged_file(target, snapshot)
    old_content = snapshot.content if snapshot else b""
    new_content = transform(old_content)
    if Path(os.path.realpath(path)) != target or _read_snapshot(target) != snapshot:
        raise _WriteConflictError
    if new_content == old_content:
        return new_content
    if snapshot and snapshot.link_count > 1:  # A rename would detach the other hard links.
        _overwrite_in_place(target, snapshot, new_content)
        return new_content
    try:
        _replace_file_atomically(target, snapshot, new_content)
    except OSError as error:
        if snapshot and error.errno == errno.ENOENT:
            raise _WriteConflictError from None  # An editor has renamed the file.
        if not snapshot or error.errno not in _RENAME_IMPOSSIBLE:
            raise
        _overwrite_in_place(target, snapshot, new_content)
    return new_content


def _read_snapshot(path: Path) -> _Snapshot | None:
    try:
        file_status = path.stat()
        if not stat.S_ISREG(file_status.st_mode):
            raise InvalidInputError(
                f"{quote_text(str(path), 200)} is not a regular file, so it cannot be edited."
                " Replace it with one."
            )
        return _Snapshot(
            path.read_bytes(), file_status.st_ino, file_status.st_mtime_ns, file_status.st_nlink
        )
    except FileNotFoundError:
        return None


def _is_unchanged(path: Path, snapshot: _Snapshot | None) -> bool:
    """Check for writers before comparing, or one that exits in between would be missed."""
    try:
        return not (snapshot and is_open_for_writing(path)) and _read_snapshot(path) == snapshot
    except FileNotFoundError:
        return False


def _require_unchanged_file(path: Path, snapshot: _Snapshot | None) -> None:
    if not _is_unchanged(path, snapshot):
        raise _WriteConflictError


def _replace_file_atomically(target: Path, snapshot: _Snapshot | None, content: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".env.") as temp_directory:
        temp_path = Path(temp_directory, "content")
        write_durably(temp_path, content, 0o600)
        if snapshot and sys.platform != "win32":
            os.chown(temp_path, target.stat().st_uid, -1)
        if snapshot and sys.platform != "win32" and _swap_and_verify(temp_path, target, snapshot):
            return
        if not snapshot and _create_file_exclusively(temp_path, target):
            return
        _require_unchanged_file(target, snapshot)
        try:
            temp_path.replace(target)
        except PermissionError:
            if sys.platform != "win32":
                raise
            raise _WriteConflictError from None  # Windows cannot replace an open file.
        _sync_parent(target)


def _swap_and_verify(temp_path: Path, target: Path, snapshot: _Snapshot) -> bool:
    """Return False, with nothing changed, if the filesystem has no atomic exchange."""
    new_snapshot = _read_snapshot(temp_path)
    with target.open("rb") as old_file:
        if acquire_lease(old_file) is False or _read_snapshot(target) != snapshot:
            raise _WriteConflictError
        if not _exchange_files(temp_path, target):
            return False
        _sync_parent(target)
        # temp_path is now the displaced file, so a write after the check is visible there.
        if _is_unchanged(temp_path, snapshot):
            return True
        _exchange_files(temp_path, target)
    _sync_parent(target)
    if _is_unchanged(temp_path, new_snapshot):
        raise _WriteConflictError
    saved_path = Path(tempfile.mkdtemp(dir=target.parent, prefix=".env.conflict-"), "content")
    temp_path.replace(saved_path)
    raise ConflictError(
        f"{quote_text(str(target), 200)} was written twice while it was being replaced. The"
        f" second version is in {quote_text(str(saved_path), 200)}. Merge it and retry."
    )


def _create_file_exclusively(temp_path: Path, target: Path) -> bool:
    """Return False if `target` exists by now, or if the filesystem has no hard links."""
    try:
        os.link(temp_path, target)
    except OSError:
        return False
    temp_path.unlink()
    _sync_parent(target)
    return True


def _sync_parent(path: Path) -> None:
    if sys.platform != "win32":
        sync_directory(path.parent)


def _exchange_files(first_path: Path, second_path: Path) -> bool:
    """Swap two files atomically. Return False on any failure, such as no filesystem support."""
    if sys.platform == "win32":
        return False
    libc, first, second = ctypes.CDLL(None), bytes(first_path), bytes(second_path)
    if hasattr(libc, "renameat2"):
        return not libc.renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE_FLAG)
    return hasattr(libc, "renamex_np") and not libc.renamex_np(first, second, _EXCHANGE_FLAG)


def _overwrite_in_place(target: Path, snapshot: _Snapshot, content: bytes) -> None:
    """Never truncate first: newline padding keeps the file valid until it is shortened."""
    _require_unchanged_file(target, snapshot)
    old_size = len(snapshot.content)
    with target.open("r+b", buffering=0) as file:
        if acquire_lease(file) is False or file.read() != snapshot.content:
            raise _WriteConflictError
        try:
            # Allocate first, so that a full disk fails before any old byte is overwritten.
            padding = b"\n" * (len(content) - old_size)
            while padding:
                padding = padding[file.write(padding) :]
        except OSError:
            file.truncate(old_size)
            raise
        file.seek(0)
        file.write(content.ljust(old_size, b"\n"))
        file.truncate(len(content))
        os.fsync(file.fileno())
    with suppress(PermissionError):
        target.chmod(0o600)
