"""The methods with which the checkpoint service has the watchdog pause the agent's processes.

The roles are reversed: the service listens, and sends requests to the watchdog, which connects.
"""

from typing import NamedTuple, TypedDict

from clide.ipc.protocol import Method


class PauseParams(NamedTuple):
    timeout_seconds: float


class WriterParams(NamedTuple):
    # Pairs of an inode and a device number.
    files: list[tuple[int, int]]
    database_inodes: list[int]
    should_kill: bool
    timeout_seconds: float


class Writer(TypedDict):
    pid: int
    name: str
    inodes: list[int]


# Each fails with OperationTimeoutError if a process has not stopped or exited in time.
PAUSE = Method("pause", PauseParams, type(None))
FIND_WRITERS = Method("find_writers", WriterParams, list[Writer])
