"""Detects whether another process has a file open for writing."""

import errno
import os
import shutil
import signal
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

from clide.host.cli import process

# These deny a lease with EAGAIN whether or not the file has a writer.
_NETWORK_FILESYSTEMS = ("nfs", "nfs4", "cifs", "smb3")


def is_open_for_writing(path: Path) -> bool:
    if sys.platform == "win32":
        return _has_sharing_violation(path)
    if sys.platform != "linux":
        return _query_lsof(path)
    with path.open("rb") as file:
        has_lease = acquire_lease(file)
    return _scan_proc_descriptors(path) if has_lease is None else not has_lease


def acquire_lease(file: IO[bytes]) -> bool | None:
    """Make other writers wait in open() until `file` is closed.

    Return False if the file has another writer, or, for a writable `file`, another reader.
    Return None where leases are unavailable.
    """
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        # A writer that breaks the lease would otherwise terminate this process with SIGIO.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK if file.writable() else fcntl.F_RDLCK)
    except OSError as error:
        device = os.fstat(file.fileno()).st_dev
        return False if error.errno == errno.EAGAIN and not _is_network_device(device) else None
    return True


def _is_network_device(device: int) -> bool:
    return any(
        line.split()[2] == f"{os.major(device)}:{os.minor(device)}"
        and line.partition(" - ")[2].split()[0] in _NETWORK_FILESYSTEMS
        for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    )


def _scan_proc_descriptors(path: Path) -> bool:
    """Only processes that this user may inspect are visible."""
    file_status = path.stat()
    for process_directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for descriptor in (process_directory / "fd").iterdir():
                with suppress(OSError):
                    # The link's own mode is the descriptor's access mode.
                    is_writable = descriptor.lstat().st_mode & stat.S_IWUSR
                    if is_writable and os.path.samestat(descriptor.stat(), file_status):
                        return True
    return False


def _query_lsof(path: Path) -> bool:
    lsof = shutil.which("lsof") or shutil.which("lsof", path="/usr/sbin")
    if not lsof:
        return False
    # One line per descriptor: "a", then r (read), w (write) or u (both).
    fields = process.capture_output([lsof, "-w", "-Fa", "--", path]).stdout.split()
    return "aw" in fields or "au" in fields


def _has_sharing_violation(path: Path) -> bool:
    """Windows cannot rename a file that was opened without FILE_SHARE_DELETE."""
    try:
        path.rename(path)
    except PermissionError:
        return True
    return False
