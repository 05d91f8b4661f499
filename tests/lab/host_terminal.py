"""A pseudo-terminal on the host, with `clide` running in it."""

import os
import re
import select
import subprocess
import termios
from contextlib import contextmanager, suppress

from clide.host.verify.waiting import wait_until
from tests.lab.box import CLI


def run_cli_in_terminal(box, *arguments):
    return run_in_terminal(box, *CLI, *arguments)


@contextmanager
def run_in_terminal(box, *command):
    master_fd, slave_fd = os.openpty()
    termios.tcsetwinsize(master_fd, (40, 150))
    process = subprocess.Popen(
        ["setsid", "--ctty", *command],
        env=box.cli_environment | {"TERM": "unheard-of"},
        cwd=box.directory,
        stdin=slave_fd,
        stdout=slave_fd,
        stderr=slave_fd,
    )
    try:
        yield HostTerminal(master_fd, process)
    finally:
        os.close(master_fd)
        os.close(slave_fd)
        process.wait(timeout=15)


class HostTerminal:
    def __init__(self, descriptor, process):
        self._descriptor, self.process, self.screen = descriptor, process, ""

    def type_text(self, text):
        os.write(self._descriptor, text.encode())

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._descriptor, (rows, columns))

    def wait_for_text(self, pattern):
        with suppress(AssertionError):
            return wait_until(lambda: re.search(pattern, self._read_output()), timeout_seconds=30)
        raise AssertionError(f"no {pattern!r} in {self.screen!r}")

    def wait_for_exit(self):
        wait_until(lambda: (self._read_output(), self.process.poll())[1] is not None)
        return self.process.returncode

    def _read_output(self):
        while select.select([self._descriptor], [], [], 0)[0]:
            self.screen += os.read(self._descriptor, 65536).decode(errors="replace")
        return self.screen
