"""Signals an undo to the git watcher, because an undo may restore what the agent wrote.

`store_directory` is that of either sidecar service. The lock file is a sibling of both.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clide.ipc.sidecar_config import is_locked


@contextmanager
def hold_lock(store_directory: Path) -> Iterator[None]:
    with _get_lock_path(store_directory).open("ab") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        os.utime(lock_file.fileno())
        yield


def is_lock_held(store_directory: Path) -> bool:
    return is_locked(_get_lock_path(store_directory))


def get_last_lock_time(store_directory: Path) -> float:
    return (
        _get_lock_path(store_directory).stat().st_mtime
        if _get_lock_path(store_directory).exists()
        else 0
    )


def _get_lock_path(store_directory: Path) -> Path:
    return store_directory.with_name("undo.lock")
