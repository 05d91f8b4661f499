"""The event loop between a program, its tmux pane and its clients."""

import os
import select
import signal
import socket
import termios
import time
import tty
from collections.abc import Mapping
from contextlib import suppress

from clide.agent.terminal import tmux
from clide.agent.terminal.client import MAX_STALL_SECONDS, Client
from clide.agent.terminal.pane import Pane
from clide.agent.terminal.program import Program
from clide.agent.terminal.terminal import Terminal

_PANE_FD = 0
_READ_BYTES = 64 * 1024
_POLL_SECONDS = 0.05
_MAX_FINAL_READ_COUNT = 16
# SIGINT, SIGQUIT and SIGTERM have no effect, so that a broad `pkill` does not end the shell.
_SIGNALS = (
    *(signal.SIGCHLD, signal.SIGHUP, signal.SIGWINCH),
    *(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
)
# An error with one client, or unexpected output from tmux, must not end the program.
_RECOVERABLE_ERRORS = (OSError, ValueError, LookupError, TypeError)


class PtyServer:
    def __init__(
        self,
        command: list[str],
        environment: Mapping[str, str],
        *,
        is_mirror: bool = False,
    ) -> None:
        """Start `command`. A mirror runs a tmux client, and ends when its last client leaves."""
        self._signal_fd, wakeup_fd = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup_fd, warn_on_full_buffer=False)
        for signal_number in _SIGNALS:
            signal.signal(signal_number, lambda *_: None)
        self.program = Program(command, environment, _PANE_FD)
        tty.setraw(_PANE_FD, termios.TCSANOW)
        os.set_blocking(_PANE_FD, False)
        self.pane = Pane(os.environ["TMUX_PANE"], _PANE_FD)
        self._terminal = Terminal(self.program, self.pane, is_mirror=is_mirror)
        self._is_mirror = is_mirror
        self._is_running = True

    def run(self) -> None:
        """Return when the program exits or the pane closes."""
        path = tmux.SOCKET_TEMPLATE.format(pid=os.getpid())
        with suppress(FileNotFoundError):
            os.unlink(path)
        with socket.socket(socket.AF_UNIX) as listener:
            os.fchmod(listener.fileno(), 0o600)
            listener.bind(path)
            listener.listen()
            while self._is_running:
                self._handle_events(listener)
            with suppress(FileNotFoundError):
                os.unlink(path)
        self._send_final_output()

    def _handle_events(self, listener: socket.socket) -> None:
        program, pane, clients = self.program, self.pane, self._terminal.clients
        read_fds = [self._signal_fd, listener.fileno()]
        read_fds += [client.connection.fileno() for client in clients]
        if program.is_input_full:
            read_fds += [client.fd for client in clients if not client.is_input_blocked]
        else:
            read_fds += [pane.fd, *(client.fd for client in clients)]
        if not self._is_output_blocked():
            read_fds.append(program.fd)
        write_fds = [client.fd for client in clients if client.has_unsent_frames]
        write_fds += [target.fd for target in (program, pane) if target.unwritten]
        readable_fds, _, _ = select.select(read_fds, write_fds, [], self._get_timeout())

        if self._signal_fd in readable_fds:
            self._handle_signals()
        if listener.fileno() in readable_fds:
            with suppress(*_RECOVERABLE_ERRORS):
                self._accept_client(listener)
        if program.fd in readable_fds and (output := program.read_output()):
            self._terminal.broadcast_output(output)
        for client in clients.copy():
            self._serve_client(client, readable_fds)
        try:
            if pane.fd in readable_fds:
                self._read_pane()
            program.write_available()
            pane.write_available()
        except OSError:  # tmux has closed the pane.
            self._is_running = False

    def _is_output_blocked(self) -> bool:
        """The fastest client that can type sets the pace. A read-only client never does."""
        stalls = [
            client.is_stalled
            for client in self._terminal.clients
            if client.is_synchronized and not client.is_read_only
        ]
        return self.pane.is_full or (bool(stalls) and all(stalls))

    def _get_timeout(self) -> float | None:
        if deadline := self.pane.deferral_deadline:
            return max(0, deadline - time.monotonic())
        is_waiting = any(
            client.is_stalled or (client.needs_snapshot and not client.has_unsent_frames)
            for client in self._terminal.clients
        )
        return _POLL_SECONDS if is_waiting else None

    def _handle_signals(self) -> None:
        signal_numbers = os.read(self._signal_fd, _READ_BYTES)
        if signal.SIGHUP in signal_numbers or self.program.poll_exit_status() is not None:
            self._is_running = False
        elif signal.SIGWINCH in signal_numbers:
            with suppress(*_RECOVERABLE_ERRORS):
                self._terminal.reload_tmux_state()

    def _read_pane(self) -> None:
        with suppress(BlockingIOError):
            if not (data := os.read(self.pane.fd, _READ_BYTES)):
                raise ConnectionResetError
            self._terminal.handle_tmux_input(data)

    def _accept_client(self, listener: socket.socket) -> None:
        connection, _ = listener.accept()
        connection.settimeout(MAX_STALL_SECONDS)
        request, (fd,), _, _ = socket.recv_fds(connection, 1024, 1)
        action, session = request.decode().split()
        self._terminal.add_client(Client(connection, fd, session, action))

    def _serve_client(self, client: Client, readable_fds: list[int]) -> None:
        try:
            if client.fd in readable_fds:
                self._terminal.handle_messages(client, client.receive_messages())
            if client.connection.fileno() in readable_fds:
                raise ConnectionResetError
            client.write_available()
            client.drop_stalled_output()
            if client.has_unsent_frames:
                return
            if client.is_detached:
                raise ConnectionAbortedError
            self._terminal.send_due_snapshot(client)
        except _RECOVERABLE_ERRORS:
            self._terminal.remove_client(client)
            if self._is_mirror and not self._terminal.clients:
                self._is_running = False

    def _send_final_output(self) -> None:
        for _ in range(_MAX_FINAL_READ_COUNT):
            self._terminal.broadcast_output(self.program.read_output())
        deadline = time.monotonic() + MAX_STALL_SECONDS
        for client in self._terminal.clients:
            client.detach()
        for client in self._terminal.clients:
            with suppress(OSError):
                client.write_available()
                while client.has_unsent_frames and (timeout := deadline - time.monotonic()) > 0:
                    select.select([], [client.fd], [], timeout)
                    client.write_available()
