"""Symlink-safe reads and writes of single workspace entries. Paths are relative; "" is the root."""

import hashlib
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from posixpath import split
from typing import NamedTuple
from clide.lib.workspace.descriptors import HANDLE_FLAGS, READ_AND_SEARCH, add_permissions, get_fd_path, open_descendant, set_mode

MAX_CONTENT_BYTES = 1 << 20
NOT_FOUND_ERRORS = (FileNotFoundError, NotADirectoryError)
FILE, LINK, OPAQUE = "file", "link", "opaque"


class Version(NamedTuple):
    kind: str
    digest: str
    mode: int

    def is_equivalent_to(self, other: "Version") -> bool:
        return self[:2] == other[:2] and not (self.mode ^ other.mode) & stat.S_IXUSR


@dataclass(frozen=True)
class File:
    """A symlink's content is its target. A special or oversized file has the kind OPAQUE."""

    kind: str
    content: bytes
    mode: int = 0o644
    ctime: float = 0

    @cached_property
    def version(self) -> Version:
        return Version(self.kind, hashlib.sha256(self.content).hexdigest(), self.mode)

    @property
    def text(self) -> str:
        return os.fsdecode(self.content)


class Tree:
    def __init__(self, root: Path, git_directory: str | None = None) -> None:
        """`git_directory` is a linked project's common directory. It appears as .git."""
        self._root_fd = os.open(root, os.O_PATH | os.O_DIRECTORY)
        self._git_fd = os.open(git_directory, HANDLE_FLAGS | os.O_DIRECTORY) if git_directory else None

    def is_external_git_directory(self, path: str) -> bool:
        return path == ".git" and self._git_fd is not None

    def read_gitfile(self) -> File | None:
        """Read the project's own .git file, which an external git directory hides."""
        with suppress(*NOT_FOUND_ERRORS):
            return _read_entry(self._root_fd, ".git", None)
        return None

    @contextmanager
    def open_directory(
        self, path: str, *, writable: bool = False, create_missing: bool = False
    ) -> Iterator[int]:
        """Missing owner permissions along `path` are added until the block exits."""
        start_fd, names = self._root_fd, path.split("/") if path else []
        if self._git_fd is not None and names[:1] == [".git"]:
            start_fd, names = self._git_fd, names[1:]

        def prepare_directory(fd: int, depth: int) -> None:
            if depth == len(names):
                _add_permissions_temporarily(fd, stat.S_IRWXU if writable else READ_AND_SEARCH, cleanup)
                return
            _add_permissions_temporarily(fd, stat.S_IXUSR, cleanup)
            if create_missing:
                with suppress(FileExistsError):
                    os.mkdir(names[depth], dir_fd=fd)

        with ExitStack() as cleanup:
            directory_fd = open_descendant(start_fd, names, prepare_directory)
            cleanup.callback(os.close, directory_fd)
            yield directory_fd

    def get_status(self, path: str) -> os.stat_result | None:
        parent, name = (path, "") if self.is_external_git_directory(path) else split(path)
        with suppress(*NOT_FOUND_ERRORS), self.open_directory(parent) as directory_fd:
            return os.lstat(name or ".", dir_fd=directory_fd)
        return None

    def read_entry(
        self, path: str, before_read: Callable[[int], None] | None = None
    ) -> File | None:
        """Return None if absent or a directory. `before_read` gets a regular file's descriptor."""
        parent, name = (path, "") if self.is_external_git_directory(path) else split(path)
        with suppress(*NOT_FOUND_ERRORS), self.open_directory(parent) as directory_fd:
            return _read_entry(directory_fd, name or ".", before_read)
        return None

    def write_entry(self, path: str, file: File, backup_path: str | None = None) -> None:
        """Replace atomically with a new inode, which no hard link or memory mapping refers to."""
        parent, name = split(path)
        temp_name = f".clide-{secrets.token_hex(8)}"
        with self.open_directory(parent, writable=True) as directory_fd:
            try:
                _create_entry(directory_fd, temp_name, file)
                if backup_path:
                    # Not every file system has hard links.
                    with suppress(OSError):
                        self._create_hard_link(directory_fd, name, backup_path)
                os.rename(temp_name, name, src_dir_fd=directory_fd, dst_dir_fd=directory_fd)
            except OSError:
                with suppress(OSError):
                    os.unlink(temp_name, dir_fd=directory_fd)
                raise

    def overwrite_file(self, path: str, old: bytes, new: bytes) -> None:
        """Write in place, padded with newlines. Needs no free space unless `new` is longer."""
        parent, name = split(path)
        with self.open_directory(parent) as directory_fd:
            fd = os.open(name, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory_fd)
            try:
                if os.pread(fd, len(old) + 1, 0) != old:
                    raise BlockingIOError(0, "it keeps changing")
                os.pwrite(fd, new.ljust(len(old), b"\n"), 0)
            finally:
                os.close(fd)

    def create_empty_file(self, path: str) -> None:
        parent, name = split(path)
        with self.open_directory(parent, writable=True) as directory_fd:
            os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory_fd))

    def rename_entry(self, path: str, new_path: str) -> None:
        (parent, name), (new_parent, new_name) = split(path), split(new_path)
        with (
            self.open_directory(parent, writable=True) as directory_fd,
            self.open_directory(new_parent, writable=True) as new_directory_fd,
        ):
            os.rename(name, new_name, src_dir_fd=directory_fd, dst_dir_fd=new_directory_fd)

    def remove_entry(self, path: str) -> None:
        parent, name = split(path)
        with suppress(*NOT_FOUND_ERRORS), self.open_directory(parent, writable=True) as directory_fd:
            os.unlink(name, dir_fd=directory_fd)

    def _create_hard_link(self, directory_fd: int, name: str, new_path: str) -> None:
        self.remove_entry(new_path)
        parent, new_name = split(new_path)
        with self.open_directory(parent, writable=True) as new_directory_fd:
            os.link(name, new_name, src_dir_fd=directory_fd, dst_dir_fd=new_directory_fd, follow_symlinks=False)


def _create_entry(directory_fd: int, name: str, file: File) -> None:
    if file.kind == LINK:
        os.symlink(file.content, name, dir_fd=directory_fd)
        return
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(name, flags, 0o600, dir_fd=directory_fd), "wb") as stream:
        stream.write(file.content)
        os.fchmod(stream.fileno(), file.mode)


def _read_entry(dir_fd: int, name: str, before_read: Callable[[int], None] | None) -> File | None:
    fd = os.open(name, HANDLE_FLAGS, dir_fd=dir_fd)
    try:
        return _read_fd(fd, before_read)
    finally:
        os.close(fd)


def _read_fd(fd: int, before_read: Callable[[int], None] | None) -> File | None:
    file_stat = os.fstat(fd)
    mode = file_stat.st_mode & 0o777
    if stat.S_ISDIR(file_stat.st_mode):
        return None
    if stat.S_ISLNK(file_stat.st_mode):
        return File(LINK, os.readlink(b"", dir_fd=fd), mode, file_stat.st_ctime)
    if stat.S_ISREG(file_stat.st_mode):
        # Not undone, since each chmod raises another inotify event.
        if not mode & stat.S_IRUSR and add_permissions(fd, stat.S_IRUSR):
            mode |= stat.S_IRUSR
        with suppress(PermissionError), open(get_fd_path(fd), "rb", opener=_open_nonblocking) as stream:
            if before_read:
                before_read(fd)
            if (
                file_stat.st_size <= MAX_CONTENT_BYTES
                and len(content := stream.read(MAX_CONTENT_BYTES + 1)) <= MAX_CONTENT_BYTES
            ):
                return File(FILE, content, mode, os.fstat(fd).st_ctime)
    fingerprint = f"{file_stat.st_ino} {file_stat.st_size} {file_stat.st_ctime_ns}"
    return File(OPAQUE, fingerprint.encode(), mode, file_stat.st_ctime)


def _open_nonblocking(path: str, flags: int) -> int:
    """A lease on the file would otherwise block open(2)."""
    return os.open(path, flags | os.O_NONBLOCK)


def _add_permissions_temporarily(fd: int, permission_bits: int, cleanup: ExitStack) -> None:
    if old_mode := add_permissions(fd, permission_bits):
        retained_fd = os.dup(fd)
        cleanup.callback(os.close, retained_fd)
        cleanup.callback(set_mode, retained_fd, old_mode)
