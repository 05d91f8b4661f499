"""Opens workspace paths one component at a time, relative to a descriptor, following no symlink."""

import os
import stat
from collections.abc import Callable, Sequence

HANDLE_FLAGS = os.O_PATH | os.O_NOFOLLOW
READ_AND_SEARCH = stat.S_IRUSR | stat.S_IXUSR


def open_child_directory(parent_fd: int, name: str | bytes) -> int:
    """Return an O_PATH descriptor. A symlink raises NotADirectoryError."""
    return os.open(name, HANDLE_FLAGS | os.O_DIRECTORY, dir_fd=parent_fd)


def open_descendant(
    start_fd: int, names: Sequence[str | bytes], on_directory: Callable[[int, int], None]
) -> int:
    """Return a new O_PATH descriptor of the directory that `names` lead to from `start_fd`.

    `on_directory(fd, depth)` is called for each directory, from the start at depth 0 to the last.
    """
    fd = os.dup(start_fd)
    try:
        for depth, name in enumerate(names):
            on_directory(fd, depth)
            parent_fd, fd = fd, open_child_directory(fd, name)
            os.close(parent_fd)
        on_directory(fd, len(names))
    except BaseException:
        os.close(fd)
        raise
    return fd


def add_permissions(fd: int, permission_bits: int) -> int | None:
    """Set missing `permission_bits` on a file of this uid. Return its old st_mode if it changed."""
    file_stat = os.fstat(fd)
    if file_stat.st_mode & permission_bits == permission_bits or file_stat.st_uid != os.getuid():
        return None
    set_mode(fd, file_stat.st_mode | permission_bits)
    return file_stat.st_mode


def set_mode(fd: int, mode: int) -> None:
    """Unlike fchmod(2), this accepts an O_PATH descriptor."""
    os.chmod(get_fd_path(fd), stat.S_IMODE(mode))


def get_fd_path(fd: int) -> bytes:
    """Return a path to the inode that `fd` refers to, even if it has since been renamed."""
    return b"/proc/self/fd/%d" % fd


def list_entries(directory_fd: int) -> dict[str, bool]:
    """Map each name to whether it is a directory. A symlink to one is not."""
    fd = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=directory_fd)
    try:
        with os.scandir(fd) as entries:
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    finally:
        os.close(fd)
