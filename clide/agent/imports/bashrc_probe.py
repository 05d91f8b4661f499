"""Tries the imported shell startup files on a terminal of their own, before a shell reads them."""

import os
import pty
import select
import signal
import time
from contextlib import suppress

_TIMEOUT_SECONDS = 5
_MARKER = b"clide-probe-finished"
# The marker is split, so that `set -v` does not print it.
_SCRIPT = 'for file; do . "$file" </dev/null; done; builtin echo clide-probe-"finished"'


def run_probe(paths: list[str]) -> bool:
    """Return whether bash reads `paths` in time, and neither exits nor is replaced."""
    pid, terminal_fd = pty.fork()
    if pid == 0:
        os.execv("/bin/bash", ["bash", "--norc", "-i", "+m", "-c", _SCRIPT, "bash", *paths])
    deadline, output = time.monotonic() + _TIMEOUT_SECONDS, b""
    with suppress(OSError):
        while _MARKER not in output and (timeout := deadline - time.monotonic()) > 0:
            if select.select([terminal_fd], [], [], timeout)[0]:
                if not (chunk := os.read(terminal_fd, 65_536)):
                    break
                output = output[-len(_MARKER) :] + chunk
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    os.close(terminal_fd)
    os.waitpid(pid, 0)
    return _MARKER in output
