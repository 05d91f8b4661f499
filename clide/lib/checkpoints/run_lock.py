"""Tracks running agents. Each holds a lock on the byte whose offset is its checkpoint's id.

A lock on a shared directory is visible across containers, and survives a service restart.
"""

import fcntl
import os
import struct
import subprocess
from pathlib import Path

_FLOCK = struct.Struct("hhqqi4x")
# It exits with its parent. It holds both ends of its stdin pipe, so `read` never returns.
_LOCK_HOLDER_COMMAND = [
    "/usr/bin/setpriv",
    "--pdeathsig=KILL",
    "/bin/sh",
    "-c",
    "echo; read _",
    "clide-run",
]


def acquire_run_lock(shared_directory: Path, checkpoint_id: int) -> None:
    """Hold the lock until this process exits.

    A child process holds it, because an agent may close inherited descriptors.
    """
    dir_fd = os.open(shared_directory, os.O_RDONLY)
    lock_request = _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, checkpoint_id, 1, 0)
    fcntl.fcntl(dir_fd, fcntl.F_OFD_SETLK, lock_request)
    read_fd, write_fd = os.pipe()
    holder = subprocess.Popen(
        _LOCK_HOLDER_COMMAND,
        stdin=read_fd,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=(dir_fd, write_fd),
        cwd="/",
        start_new_session=True,
    )
    assert holder.stdout
    holder.stdout.readline()
    for descriptor in (dir_fd, read_fd, write_fd):
        os.close(descriptor)


def is_run_active(shared_directory: Path, checkpoint_id: int | None = None) -> bool:
    """Return whether the run of `checkpoint_id` is active, or any run if that is None."""
    start, length = (0, 0) if checkpoint_id is None else (checkpoint_id, 1)
    dir_fd = os.open(shared_directory, os.O_RDONLY)
    try:
        lock_query = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, length, 0)
        return bool(
            _FLOCK.unpack(fcntl.fcntl(dir_fd, fcntl.F_GETLK, lock_query))[0] != fcntl.F_UNLCK
        )
    finally:
        os.close(dir_fd)
