"""Symlink-safe access to the workspace for bulk scans. Paths are relative, in bytes."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Self

from clide.lib.workspace.descriptors import (
    HANDLE_FLAGS,
    READ_AND_SEARCH,
    add_permissions,
    get_fd_path,
    open_child_directory,
    open_descendant,
    set_mode,
)

_READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Workspace:
    """With `override_permissions`, missing owner permissions are added, and removed on exit."""

    def __init__(self, root: Path, *, override_permissions: bool = False) -> None:
        self._root_fd = os.open(root, HANDLE_FLAGS | os.O_DIRECTORY)
        self._override_permissions = override_permissions
        self._cached_parent: tuple[bytes, int] | None = None
        # The mode to set on each of these directories on exit.
        self.final_modes: dict[bytes, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._override_permissions = False
        for path, mode in sorted(self.final_modes.items(), reverse=True):
            with suppress(OSError), self.open_directory(path) as directory_fd:
                set_mode(directory_fd, mode)
        self.clear_parent_cache()
        os.close(self._root_fd)

    @contextmanager
    def open_directory(self, path: bytes) -> Iterator[int]:
        fd = self._open_directory_fd(path)
        try:
            yield fd
        finally:
            os.close(fd)

    def open_subdirectory(self, parent_fd: int, path: bytes) -> int:
        """Open the last component of `path` in `parent_fd`. The caller closes the result."""
        fd = open_child_directory(parent_fd, os.path.basename(path))
        self._ensure_permissions(fd, path, READ_AND_SEARCH)
        return fd

    def get_parent_fd(self, path: bytes, *, writable: bool = False) -> int:
        """The descriptor is valid until the next call. It is cached for consecutive siblings."""
        parent = os.path.dirname(path)
        if not self._cached_parent or self._cached_parent[0] != parent:
            self.clear_parent_cache()
            self._cached_parent = parent, self._open_directory_fd(parent)
        if writable:
            self._ensure_permissions(self._cached_parent[1], parent, stat.S_IRWXU)
        return self._cached_parent[1]

    def clear_parent_cache(self) -> None:
        if self._cached_parent:
            os.close(self._cached_parent[1])
            self._cached_parent = None

    def get_status(self, path: bytes) -> os.stat_result | None:
        """Return lstat(2) of `path`, or None if it does not exist."""
        try:
            return os.lstat(os.path.basename(path), dir_fd=self.get_parent_fd(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def open_file(self, path: bytes) -> FileIO:
        return self.open_file_at(self.get_parent_fd(path), os.path.basename(path))

    def open_file_at(self, directory_fd: int, name: bytes) -> FileIO:
        """Raise OSError unless `name` is a regular file."""
        try:
            fd = os.open(name, _READ_FLAGS, dir_fd=directory_fd)
        except PermissionError:
            if not self._override_permissions:
                raise
            fd = _open_unreadable_file(directory_fd, name)
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            os.close(fd)
            raise OSError(errno.EINVAL, "Not a regular file")
        return FileIO(fd)

    def read_file(self, path: bytes, max_bytes: int) -> bytes:
        with self.open_file(path) as file:
            if (size := os.fstat(file.fileno()).st_size) > max_bytes:
                raise OSError(errno.EFBIG, f"Larger than {max_bytes} bytes")
            return file.read(size)

    def _open_directory_fd(self, path: bytes) -> int:
        names = path.split(b"/") if path else []

        def prepare_directory(fd: int, depth: int) -> None:
            if depth < len(names) and names[depth] in (b"", b".", b".."):
                raise OSError(errno.EINVAL, "Not a normalized path in the workspace")
            if self._override_permissions:
                self._ensure_permissions(fd, b"/".join(names[:depth]), READ_AND_SEARCH)

        return open_descendant(self._root_fd, names, prepare_directory)

    def _ensure_permissions(self, fd: int, path: bytes, permission_bits: int) -> None:
        if self._override_permissions:
            with suppress(OSError):
                if old_mode := add_permissions(fd, permission_bits):
                    self.final_modes.setdefault(path, old_mode)


def _open_unreadable_file(directory_fd: int, name: bytes) -> int:
    path_fd = os.open(name, HANDLE_FLAGS, dir_fd=directory_fd)
    try:
        if not stat.S_ISREG(mode := os.fstat(path_fd).st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        set_mode(path_fd, mode | stat.S_IRUSR)
        try:
            return os.open(get_fd_path(path_fd), os.O_RDONLY)
        finally:
            set_mode(path_fd, mode)
    finally:
        os.close(path_fd)
