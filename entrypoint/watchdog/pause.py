"""Pauses the agent's processes for the `checkpoints` service, and kills those with stale files.

The service runs in another pid namespace, so this thread connects to it and waits for requests.
Closing the connection resumes every process, so a killed service leaves none paused.
"""

import os
import signal
import socket
import stat
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn, TextIO

from clide.ipc import pause, server
from clide.ipc.protocol import Limits
from clide.util.errors import OperationTimeoutError

# A request lists every file that an undo replaces, and the connection is idle between requests.
_LIMITS = Limits(max_request_bytes=1 << 30, timeout_seconds=None)
_RECONNECT_SECONDS = 0.5
_POLL_SECONDS = 0.001
# The watchdog probes ttyd and would restart it. It writes nothing in the project.
_EXEMPT_NAME = "ttyd"
_SHELL_NAMES = ("bash", "sh", "dash", "zsh", "fish")
_STOPPED_STATES = "Tt"
_EXITED_STATES = "ZX"


class ProcessStatus(NamedTuple):
    name: str
    state: str
    parent_pid: int


class ProcessController:
    """`state_file` holds the paused pids, so that a restarted watchdog can resume them."""

    def __init__(self, list_pids: Callable[[], Collection[int]], state_file: TextIO) -> None:
        self._list_pids, self._state_file = list_pids, state_file
        state_file.seek(0)
        self._paused_pids = [int(token) for token in state_file.read().split()]

    def handle_connection(self, connection: socket.socket) -> None:
        # The client is trusted, and validation would keep msgspec in the watchdog's memory.
        handlers = [
            server.bind_handler(pause.PAUSE, self._handle_pause, validates_params=False),
            server.bind_handler(
                pause.FIND_WRITERS, self._handle_find_writers, validates_params=False
            ),
        ]
        try:
            with suppress(OSError):
                while server.handle_request(connection, handlers, _LIMITS):
                    pass
        finally:
            self.resume_processes()

    def resume_processes(self) -> None:
        """Resume children first: a shell that sees its child stopped makes it a background job."""
        while self._paused_pids:
            _send_signal(self._paused_pids.pop(), signal.SIGCONT)
        self._state_file.truncate(0)

    def _handle_pause(self, params: pause.PauseParams, _: object) -> None:
        if not self._pause_processes(time.monotonic() + params.timeout_seconds):
            raise OperationTimeoutError("A process did not stop in time.")

    def _handle_find_writers(self, params: pause.WriterParams, _: object) -> list[pause.Writer]:
        deadline = time.monotonic() + params.timeout_seconds
        writers = self._find_writers(dict(params.files), set(params.database_inodes))
        if params.should_kill:
            pids = [writer["pid"] for writer in writers]
            for pid in pids:
                _send_signal(pid, signal.SIGKILL)
            if not _wait_for_state(pids, "", deadline):
                raise OperationTimeoutError("A killed process did not exit in time.")
        return writers

    def _pause_processes(self, deadline: float) -> bool:
        """Stop one generation at a time, parents first, for the reason in `resume_processes`."""
        visited_pids: set[int] = set()
        while running := self._find_running_processes(visited_pids):
            roots = [pid for pid, status in running.items() if status.parent_pid not in running]
            visited_pids.update(roots)
            self._paused_pids += roots
            with suppress(OSError):
                print(*roots, file=self._state_file, flush=True)
            for pid in roots:
                _send_signal(pid, signal.SIGSTOP)
            if time.monotonic() > deadline or not _wait_for_state(roots, _STOPPED_STATES, deadline):
                return False
        return True

    def _find_running_processes(self, excluded_pids: set[int]) -> dict[int, ProcessStatus]:
        statuses = {
            pid: _read_status(f"/proc/{pid}") for pid in set(self._list_pids()) - excluded_pids
        }
        return {
            pid: status
            for pid, status in statuses.items()
            if status
            and status.state not in _STOPPED_STATES
            and (status.name, status.parent_pid) != (_EXEMPT_NAME, os.getppid())
        }

    def _find_writers(
        self, devices_by_inode: dict[int, int], database_inodes: set[int]
    ) -> list[pause.Writer]:
        """A reader of one of `database_inodes` counts too, as it holds locks and cached pages."""
        writers: list[pause.Writer] = []
        for pid in self._list_pids():
            inodes = {
                inode
                for device, inode, is_writable in _list_open_files(pid)
                if devices_by_inode.get(inode) == device
                and (is_writable or inode in database_inodes)
            }
            inodes.update(devices_by_inode.keys() & _list_writable_mappings(pid))
            if not (status := _read_status(f"/proc/{pid}")):
                continue
            # An idle database server may have no file open, but runs in its data directory.
            with suppress(OSError):
                cwd = os.stat(f"/proc/{pid}/cwd")
                if (
                    devices_by_inode.get(cwd.st_ino) == cwd.st_dev
                    and status.name not in _SHELL_NAMES
                ):
                    inodes.add(cwd.st_ino)
            if inodes:
                writers.append({"pid": pid, "name": status.name, "inodes": sorted(inodes)})
        return writers


def serve_requests(connect: Callable[[], socket.socket], state_file: TextIO) -> NoReturn:
    """The calling thread must have the agent's effective uid, which limits whom it signals."""
    controller = ProcessController(_list_signalable_pids, state_file)
    controller.resume_processes()
    while True:
        try:
            connection = connect()
        except OSError:
            time.sleep(_RECONNECT_SECONDS)
            continue
        with connection:
            controller.handle_connection(connection)


def _list_signalable_pids() -> list[int]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [pid for pid in pids if pid != os.getpid() and _send_signal(pid, 0)]


def _send_signal(pid: int, signal_number: int) -> bool:
    try:
        os.kill(pid, signal_number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _read_status(task_directory: str) -> ProcessStatus | None:
    with suppress(OSError, ValueError):
        # A process chooses its own name, which the last parenthesis ends.
        prefix, _, fields = Path(task_directory, "stat").read_bytes().rpartition(b")")
        state, parent_pid = fields.split()[:2]
        name = prefix.partition(b"(")[2].decode(errors="replace")
        return ProcessStatus(name, state.decode(), int(parent_pid))
    return None


def _wait_for_state(pids: Collection[int], expected_states: str, deadline: float) -> bool:
    """Return whether every thread of `pids` exits, or enters one of `expected_states`, in time."""
    for pid in pids:
        while not _has_state(pid, expected_states):
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
    return True


def _has_state(pid: int, expected_states: str) -> bool:
    with suppress(OSError):
        for thread_id in os.listdir(f"/proc/{pid}/task"):
            status = _read_status(f"/proc/{pid}/task/{thread_id}")
            if status and status.state not in expected_states + _EXITED_STATES:
                return False
    return True


def _list_open_files(pid: int) -> Iterator[tuple[int, int, bool]]:
    """Yield the device, the inode and whether it is writable, for each descriptor of `pid`."""
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                path = f"/proc/{pid}/fd/{fd}"
                status = os.stat(path)
                yield status.st_dev, status.st_ino, bool(os.lstat(path).st_mode & stat.S_IWUSR)


def _list_writable_mappings(pid: int) -> set[int]:
    """Return inodes only: on btrfs and overlayfs, `maps` and stat(2) give different devices."""
    with suppress(OSError):
        rows = (line.split() for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines())
        return {
            int(row[4])
            for row in rows
            if row[1] == b"rw-s" and row[5:] and row[5].startswith(b"/workspace/")
        }
    return set()
