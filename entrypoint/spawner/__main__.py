"""Starts the runner as the agent for each connection from the chat service, and reads none.

Each connection gets a subreaper process, which the agent can neither signal nor escape. When the
runner exits or the chat service disconnects, it kills all of the runner's descendants.
"""

import ctypes
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from clide.ipc import health
from clide.runtime import inherited
from clide.util.processes import get_parent_pid
from entrypoint.common.enter import exec_as_agent

# Long enough for a person to read a reply and answer it.
_IDLE_EXIT_SECONDS = 10 * 60
_PR_SET_CHILD_SUBREAPER = 36


def serve_requests(
    request_listener: socket.socket, probe: socket.socket, exec_runner: Callable[[], object]
) -> None:
    """Return after the idle timeout. The subreapers keep running."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    last_request_at = time.monotonic()
    while (remaining_seconds := last_request_at + _IDLE_EXIT_SECONDS - time.monotonic()) > 0:
        for listener in select.select([request_listener, probe], [], [], remaining_seconds)[0]:
            if listener is probe:
                with suppress(OSError):
                    health.accept_probe(probe)
                continue
            with suppress(OSError), listener.accept()[0] as client:
                last_request_at = time.monotonic()
                if not os.fork():
                    _supervise_runner(client, exec_runner)


def _supervise_runner(client: socket.socket, exec_runner: Callable[[], object]) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # The service's own output is the box's log, which the agent must not write.
        for target_fd, fd in enumerate([client.fileno()] * 2 + [os.open(os.devnull, os.O_WRONLY)]):
            os.dup2(fd, target_fd)
        os.closerange(inherited.FIRST_FD, os.sysconf("SC_OPEN_MAX"))
        if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0:
            # The only line that the agent does not write: the pid that identifies its descendants.
            os.write(1, b"%d\n" % os.getpid())
            _wait_for_exit_or_disconnect(_start_runner(exec_runner))
    finally:
        _kill_descendants()
        os._exit(0)


def _start_runner(exec_runner: Callable[[], object]) -> int:
    if runner_pid := os.fork():
        return runner_pid
    try:
        os.setsid()
        os.umask(0o022)
        exec_runner()
    finally:
        os._exit(1)


def _wait_for_exit_or_disconnect(runner_pid: int) -> None:
    wakeup_fd, signal_fd = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(signal_fd, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    poller = select.poll()
    poller.register(0, select.POLLRDHUP)
    poller.register(wakeup_fd, select.POLLIN)
    while (exited_pid := os.waitpid(-1, os.WNOHANG)[0]) != runner_pid:
        if 0 in dict(poller.poll(0 if exited_pid else None)):
            return
        with suppress(BlockingIOError):
            os.read(wakeup_fd, 4096)


def _kill_descendants() -> None:
    """Repeat until no child remains: each killed process's children are reparented to this one."""
    own_pid, own_group = os.getpid(), os.getpgrp()
    with suppress(ChildProcessError):
        while True:
            # Newest first, and by groups, so that a chain of forks cannot stay ahead.
            for pid in map(int, filter(str.isdigit, reversed(os.listdir("/proc")))):
                if get_parent_pid(pid) == own_pid:
                    with suppress(ProcessLookupError):
                        group = os.getpgid(pid)
                        os.kill(pid if group == own_group else -group, signal.SIGKILL)
            time.sleep(0.001)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


if __name__ == "__main__":
    listeners = inherited.take_sockets("turns-")
    runner_command = [sys.executable, "-I", "-m", "clide.agent.headless"]
    serve_requests(
        listeners["turns-orders"], listeners["turns-probe"], lambda: exec_as_agent(runner_command)
    )
