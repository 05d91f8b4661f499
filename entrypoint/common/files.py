"""Creates files and directories with exact owners. Root here cannot bypass file permissions."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from clide.util.atomic_files import write_atomically
from entrypoint.common import thread_identity
from firewall.common import layout


def write_file(
    path: Path, text: str, *, mode: int = 0o644, group: int = 0, durable: bool = False
) -> None:
    """Replace a root-owned file atomically."""
    write_atomically(path, text.encode(), mode, group=group, sync=durable)


def get_fallback_path(path: Path) -> Path:
    """Return the path of a version of `path` that grants no access. The boot writes it."""
    return path.with_suffix(".fallback")


def write_or_fall_back(path: Path, text: str, *, group: int) -> None:
    """For a file that grants access. The fallback is hard-linked, so it needs no free space."""
    try:
        write_file(path, text, mode=0o640, group=group)
    except OSError:
        temp_path = path.with_suffix(".link")
        temp_path.unlink(missing_ok=True)
        temp_path.hardlink_to(get_fallback_path(path))
        temp_path.replace(path)
        raise


def write_for_portal(path: Path, text: str, *, durable: bool = False) -> None:
    write_file(path, text, mode=0o640, group=layout.PORTAL_UID, durable=durable)


def write_for_approvers(path: Path, text: str) -> None:
    write_file(path, text, mode=0o640, group=layout.OPERATOR_GID)


def make_directory(path: Path, mode: int = 0o755, *, owner: int = 0, group: int = 0) -> None:
    """The parent of `path` must be writable only by root."""
    path.mkdir(exist_ok=True)
    os.chown(path, 0, 0)
    path.chmod(mode)
    os.chown(path, owner, group)


def clear_directory(path: Path) -> None:
    """Delete the regular files in `path`. Under `docker run`, /run survives a restart."""
    owner = path.stat()
    with switch_user(owner.st_uid, owner.st_gid):
        for file in path.iterdir():
            file.unlink()


@contextmanager
def switch_user(uid: int, gid: int) -> Iterator[None]:
    """Set the effective ids of this thread only: the controller's other thread runs iptables."""
    groups = os.getgroups()
    thread_identity.set_groups([])
    thread_identity.set_gids(effective=gid)
    thread_identity.set_uids(effective=uid)
    try:
        yield
    finally:
        thread_identity.set_uids(effective=0)
        thread_identity.set_gids(effective=0)
        thread_identity.set_groups(groups)


@contextmanager
def open_mounted_file(path: Path) -> Iterator[BufferedReader]:
    """Open a host file that only its owner may read, below a directory that only root may enter."""
    path_fd = _open_path_descriptor(path)
    try:
        owner = os.fstat(path_fd)
        if not stat.S_ISREG(owner.st_mode):
            raise OSError(0, "it is not a file")
        with (
            switch_user(owner.st_uid, owner.st_gid),
            open(f"/proc/self/fd/{path_fd}", "rb") as file,
        ):
            yield file
    finally:
        os.close(path_fd)


def stat_mounted_file(path: Path) -> os.stat_result:
    path_fd = _open_path_descriptor(path)
    try:
        return os.fstat(path_fd)
    finally:
        os.close(path_fd)


def _open_path_descriptor(path: Path) -> int:
    parent, name = os.path.split(path)
    dir_fd = os.open(parent, os.O_PATH | os.O_DIRECTORY)
    try:
        owner = os.fstat(dir_fd)
        with switch_user(owner.st_uid, owner.st_gid):
            return os.open(name, os.O_PATH, dir_fd=dir_fd)
    finally:
        os.close(dir_fd)
