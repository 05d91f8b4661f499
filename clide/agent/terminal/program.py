"""A terminal's program, on a pty of its own."""

import os
import signal
import termios
from collections.abc import Mapping
from contextlib import suppress

from clide.agent.terminal import sequences

_MAX_UNWRITTEN_BYTES = 1024 * 1024
_READ_BYTES = 64 * 1024
# The program's terminal is the browser's emulator, so it must not adapt its output to tmux.
_TMUX_VARIABLES = ("TMUX", "TMUX_PANE", "TERM_PROGRAM", "TERM_PROGRAM_VERSION")
_TERMINAL_VARIABLES = {"TERM": "xterm-256color", "COLORTERM": "truecolor"}


class Program:
    def __init__(
        self, command: list[str], environment: Mapping[str, str], template_fd: int
    ) -> None:
        """The pty starts with the size and the attributes of `template_fd`."""
        # The slave stays open here, so that reading the master never fails.
        self.fd, slave_fd = os.openpty()
        self.tty_path = os.ttyname(slave_fd)
        termios.tcsetattr(slave_fd, termios.TCSANOW, termios.tcgetattr(template_fd))
        self.size: tuple[int, int] = (0, 0)
        self.set_size(os.get_terminal_size(template_fd))
        os.set_blocking(self.fd, False)
        variables = {name: environment[name] for name in environment if name not in _TMUX_VARIABLES}
        # The first tty that a new session opens becomes its controlling terminal.
        file_actions = [
            (os.POSIX_SPAWN_OPEN, 0, self.tty_path, os.O_RDWR, 0),
            (os.POSIX_SPAWN_DUP2, 0, 1),
            (os.POSIX_SPAWN_DUP2, 0, 2),
        ]
        self.pid = os.posix_spawn(
            command[0],
            command,
            variables | _TERMINAL_VARIABLES,
            file_actions=file_actions,
            setsid=True,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these.
        )
        self.exit_status: int | None = None
        self.unwritten = bytearray()
        self._incomplete_output = b""

    @property
    def is_input_full(self) -> bool:
        return len(self.unwritten) > _MAX_UNWRITTEN_BYTES

    def poll_exit_status(self) -> int | None:
        """Continue a stopped program, as tmux does: no shell above it could run `fg`."""
        if self.exit_status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED)
            if os.WIFSTOPPED(status):
                os.killpg(pid, signal.SIGCONT)
            elif pid:
                self.exit_status = os.waitstatus_to_exitcode(status)
        return self.exit_status

    def set_size(self, size: tuple[int, int]) -> None:
        columns, rows = size
        self.size = (columns, rows)
        termios.tcsetwinsize(self.fd, (rows, columns))

    def read_output(self) -> bytes:
        """Return whole escape sequences and characters only, so a snapshot can go between reads."""
        chunks, byte_count = [self._incomplete_output], 0
        with suppress(BlockingIOError):
            while byte_count < _READ_BYTES:
                chunks.append(os.read(self.fd, _READ_BYTES))
                byte_count += len(chunks[-1])
        output, self._incomplete_output = sequences.split_incomplete_suffix(b"".join(chunks))
        return output

    def write_available(self) -> None:
        if self.unwritten:
            with suppress(BlockingIOError):
                del self.unwritten[: os.write(self.fd, self.unwritten[:_READ_BYTES])]
