"""What each container's supervisor tells the watchdog: a service's pid, and any crash loop."""

import json
import os
import signal
import time
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_FILE_SIZE_BYTES = 2048
_CRASH_LOOP_EXIT_COUNT = 3
# An exit after a longer uptime starts the count again. SIGKILL is also how `clide halt` ends ttyd.
_MAX_CRASH_UPTIME_SECONDS = 120
_MAX_KILLED_UPTIME_SECONDS = 5
_MIN_RECOVERY_SECONDS = 5


class ProcessInfo(NamedTuple):
    # Also the id of the service's session.
    pid: int = 0
    # On the monotonic clock.
    crash_loop_until: float = 0


class ProcessTable:
    def __init__(self, path: Path) -> None:
        """The file stays open, since the sidecar gives up root after this."""
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        self._info_by_service: dict[str, ProcessInfo] = defaultdict(ProcessInfo)
        self._crash_uptimes: dict[str, deque[float]] = defaultdict(
            lambda: deque(maxlen=_CRASH_LOOP_EXIT_COUNT)
        )

    def record_start(self, service: str, pid: int) -> None:
        self._write_info(service, self._info_by_service[service]._replace(pid=pid))

    def record_clean_exit(self, service: str) -> None:
        self._crash_uptimes[service].clear()

    def record_crash(self, service: str, exit_code: int, uptime: float) -> None:
        """A crash loop is over once the service has outlived twice its longest recent uptime."""
        uptimes, was_killed = self._crash_uptimes[service], exit_code == -signal.SIGKILL
        if uptime > (_MAX_KILLED_UPTIME_SECONDS if was_killed else _MAX_CRASH_UPTIME_SECONDS):
            uptimes.clear()
            return
        uptimes.append(uptime)
        if len(uptimes) == _CRASH_LOOP_EXIT_COUNT:
            until = time.monotonic() + _MIN_RECOVERY_SECONDS + 2 * max(uptimes)
            self._write_info(service, ProcessInfo(crash_loop_until=until))

    def _write_info(self, service: str, info: ProcessInfo) -> None:
        self._info_by_service[service] = info
        # Padded, so that one write replaces it all and needs no more disk space than the first.
        text = json.dumps(self._info_by_service).ljust(_FILE_SIZE_BYTES)
        with suppress(OSError):
            os.pwrite(self._fd, text.encode(), 0)


def read_process_table(path: Path) -> dict[str, ProcessInfo]:
    table: dict[str, ProcessInfo] = defaultdict(ProcessInfo)
    with suppress(FileNotFoundError, ValueError):
        for service, fields in json.loads(path.read_text()).items():
            table[service] = ProcessInfo(*fields)
    return table
