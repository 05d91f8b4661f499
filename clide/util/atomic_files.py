"""Atomic file replacement. The launcher imports this, so it does not import pathlib or typing."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedWriter

_Path = str | os.PathLike[str]


@contextmanager
def open_replacement(
    path: _Path,
    mode: int = 0o666,
    *,
    ignore_umask: bool = False,
    group: int | None = None,
    sync: bool = False,
    temp_name: str | None = None,
) -> Iterator[BufferedWriter]:
    """Yield a new file that replaces `path` if the block succeeds, and is deleted otherwise.

    `group` is the file's gid, and implies `ignore_umask`. With `sync`, the content and the
    directory entry are on disk on return. The default `temp_name` is constant, so that the next
    write deletes what a crash left; writers that share no lock must each pass their own.
    """
    directory, name = os.path.split(path)
    temp_path = os.path.join(directory, temp_name or f".{name}.new")
    with suppress(FileNotFoundError):
        os.unlink(temp_path)
    has_exact_mode = ignore_umask or group is not None
    initial_mode = 0o600 if has_exact_mode else mode
    try:
        with open(temp_path, "xb", opener=partial(os.open, mode=initial_mode)) as file:
            if sys.platform != "win32" and has_exact_mode:
                if group is not None:
                    os.fchown(file.fileno(), -1, group)
                os.fchmod(file.fileno(), mode)
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temp_path, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temp_path)
        raise
    if sync:
        sync_directory(directory or ".")


def write_atomically(
    path: _Path,
    content: bytes,
    mode: int = 0o666,
    *,
    ignore_umask: bool = False,
    group: int | None = None,
    sync: bool = False,
    temp_name: str | None = None,
) -> None:
    """Replace `path` by `content`. See open_replacement for the options."""
    with open_replacement(
        path, mode, ignore_umask=ignore_umask, group=group, sync=sync, temp_name=temp_name
    ) as file:
        file.write(content)


def write_durably(path: _Path, content: bytes, mode: int = 0o666) -> None:
    """Return only once the content and the directory entry are both on disk."""
    write_atomically(path, content, mode, sync=True)


def get_process_temp_name() -> str:
    """Return a `temp_name` that no other running process uses."""
    return f".clide-{os.getpid()}"


def sync_directory(path: _Path) -> None:
    if sys.platform == "win32":
        return  # Windows cannot open a directory.
    directory_fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(directory_fd)
    finally:
        os.close(directory_fd)
