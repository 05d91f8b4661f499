"""Parents, scheduler states and CPU times of processes, from /proc."""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

# Running or waiting for a CPU, and waiting for a disk.
_BUSY_STATES = (b"R", b"D")
# Indexes in /proc/PID/stat, counted from the field after the name.
_STATE, _PARENT, _USER_TICKS, _SYSTEM_TICKS = 0, 1, 11, 12


class Activity(NamedTuple):
    is_busy: bool
    cpu_seconds: float


def get_parent_pid(pid: int) -> int:
    """Return 0 if `pid` has no parent or has exited."""
    fields = _read_stat(f"/proc/{pid}")
    return int(fields[_PARENT]) if fields else 0


def is_busy(pid: int) -> bool:
    """Whether a thread of `pid` has work to do. A stopped or deadlocked process has none."""
    with suppress(OSError):
        threads = (_read_stat(entry.path) for entry in list(os.scandir(f"/proc/{pid}/task")))
        return any(fields[_STATE] in _BUSY_STATES for fields in threads if fields)
    return False


def get_session_activity(session_ids: Collection[int]) -> Activity:
    """Sum over every process in these sessions."""
    has_busy_member, tick_count = False, 0
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if os.getsid(pid) in session_ids and (fields := _read_stat(f"/proc/{pid}")):
                has_busy_member |= is_busy(pid)
                tick_count += int(fields[_USER_TICKS]) + int(fields[_SYSTEM_TICKS])
    return Activity(has_busy_member, tick_count / os.sysconf("SC_CLK_TCK"))


def get_runnable_tasks_per_cpu() -> float:
    """For the whole host, at this instant."""
    with open("/proc/loadavg") as file:
        return int(file.read().split()[3].partition("/")[0]) / (os.cpu_count() or 1)


def _read_stat(directory: str) -> list[bytes]:
    with suppress(OSError), open(f"{directory}/stat", "rb") as file:
        # A process can put parentheses in its name, so the fields start after the last one.
        return file.read().rpartition(b")")[2].split()
    return []
