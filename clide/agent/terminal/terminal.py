"""A terminal's state, and what each message from a client does to it."""

import json
import os
import time
from contextlib import suppress
from itertools import groupby

from clide.agent.terminal import sequences, tmux
from clide.agent.terminal.client import Client
from clide.agent.terminal.pane import Pane
from clide.agent.terminal.program import Program
from clide.agent.terminal.snapshot import take_snapshot
from clide.ipc import terminal as protocol

_MAX_INITIAL_OUTPUT_BYTES = 4096
# A snapshot pauses the terminal, so read-only clients may use this fraction of its time.
_MAX_READ_ONLY_TIME_FRACTION = 0.2
_MAX_WINDOW_COUNT = 100
_MAX_WINDOW_NAME_LENGTH = 40


class Terminal:
    def __init__(self, program: Program, pane: Pane, *, is_mirror: bool) -> None:
        self.clients: list[Client] = []
        self._program, self._pane = program, pane
        # What `tmux.get_active_server_pid` returns for a session whose clients belong here.
        self._server_pid = None if is_mirror else os.getpid()
        self._enabled_modes: set[bytes] = set()
        # The client whose viewport the size follows. With none, tmux's own clients set the size.
        self._size_owner: Client | None = None
        # All output so far, while it is short. It gives a new shell's client a faster snapshot.
        self._initial_output: bytes | None = b""
        self._next_read_only_snapshot_time = 0.0

    def add_client(self, client: Client) -> None:
        self.clients.append(client)
        client.queue_message(protocol.ATTACHED)

    def remove_client(self, client: Client) -> None:
        self.clients.remove(client)
        client.close()
        if client is self._size_owner:
            self._release_size()

    def broadcast_output(self, output: bytes) -> None:
        is_styled_text = sequences.is_styled_text(output)
        if not is_styled_text and (owner := self._size_owner):
            # tmux knows only the colors of its own clients.
            output, responses = sequences.answer_color_queries(
                output, owner.foreground, owner.background
            )
            self._program.unwritten += responses
        self._pane.append_output(output, is_styled_text=is_styled_text)
        if not is_styled_text:
            sequences.update_modes(self._enabled_modes, output)
            output = sequences.remove_queries(output)
        if self._initial_output is not None:
            self._initial_output += output
            if len(self._initial_output) > _MAX_INITIAL_OUTPUT_BYTES:
                self._initial_output = None
        frames = protocol.encode_data_frames(output)
        for client in self.clients:
            client.queue_output(frames)

    def handle_tmux_input(self, data: bytes) -> None:
        """`data` is from a tmux client or `send-keys`, or is tmux's answer to a query."""
        self._program.unwritten += data
        if self._pane.has_fixed_size and not data.startswith(b"\x1b"):
            with suppress(OSError):
                if self._pane.has_tmux_client():
                    self._release_size()

    def handle_messages(self, client: Client, messages: list[bytes]) -> None:
        for command, group in groupby(messages, key=lambda message: message[:1]):
            # tmux reflows the whole history for each size, more slowly than a drag sends sizes.
            is_size = command in (protocol.SIZE, protocol.VIEWPORT)
            for message in list(group)[-1:] if is_size else group:
                self._handle_message(client, message)

    def _handle_message(self, client: Client, message: bytes) -> None:
        command, payload = message[:1], message[1:]
        if client.is_detached:
            return
        if command == protocol.DATA:
            if sequences.is_typed_input(payload):
                with suppress(OSError):  # Ctrl+C must arrive when no process can start.
                    self._take_size(client)
            self._program.unwritten += payload
            client.is_input_blocked = self._program.is_input_full
        elif command in (protocol.SIZE, protocol.VIEWPORT):
            fields = json.loads(payload)
            client.size = (fields["columns"], fields["rows"])
            client.foreground = fields.get("foreground", client.foreground)
            client.background = fields.get("background", client.background)
            if command == protocol.SIZE or self._may_take_size(client, fields["visible"]):
                self._take_size(client)
        elif command == protocol.REQUEST_SNAPSHOT:
            client.history_line_count = min(int(payload), protocol.RECENT_LINE_COUNT)
            client.requested_line_count = int(payload)
            self.send_due_snapshot(client)
        elif command == protocol.SELECT_WINDOW:
            with suppress(OSError):  # The window may have closed.
                tmux.run_command("select-window", "-t", f"={client.session}:{int(payload)}")
            client.detach()  # The portal holds further input until it has attached again.

    def send_due_snapshot(self, client: Client) -> None:
        start_time = time.monotonic()
        if not client.needs_snapshot or (
            client.is_read_only and start_time < self._next_read_only_snapshot_time
        ):
            return
        line_count = client.requested_line_count or client.history_line_count or 0
        client.requested_line_count = None
        self._send_snapshot(client, line_count)
        if client.is_read_only:
            duration = time.monotonic() - start_time
            self._next_read_only_snapshot_time = (
                start_time + duration / _MAX_READ_ONLY_TIME_FRACTION
            )

    def _send_snapshot(self, client: Client, history_line_count: int) -> None:
        client.drop_output()
        client.windows_json = b""
        self._update_windows([client])
        if client.is_detached:
            return
        if self._initial_output is None:
            output, omitted_count = take_snapshot(
                self._pane, history_line_count, self._enabled_modes
            )
        else:
            output, omitted_count, self._initial_output = self._initial_output, 0, None
        client.queue_message(
            protocol.SNAPSHOT_START, _encode_json({"omitted_lines": omitted_count})
        )
        client.queue_message(protocol.SIZE, self._encode_size())
        client.queue_snapshot(output)
        client.queue_message(protocol.SNAPSHOT_END)

    def reload_tmux_state(self) -> None:
        """Called on SIGWINCH, which the hooks in /etc/tmux-required.conf also send."""
        with suppress(OSError):
            self._redirect_nested_client()
        size = os.get_terminal_size(self._pane.fd)
        if not self._pane.has_fixed_size and size != self._program.size:
            self._size_owner = None
            self._set_program_size(size)
        self._update_windows([client for client in self.clients if client.is_synchronized])

    def _update_windows(self, clients: list[Client]) -> None:
        for session in {client.session for client in clients}:
            windows = tmux.list_windows(session)
            is_shown = windows and tmux.get_active_server_pid(windows) == self._server_pid
            for client in (client for client in clients if client.session == session):
                if not is_shown:
                    client.detach()
                else:
                    _send_windows(client, windows)

    def _redirect_nested_client(self) -> None:
        """After `tmux attach` in it, a terminal may draw itself, directly or through another."""
        tty_path = self._program.tty_path
        template = f"#{{pane_id}} #{{client_tty}}:{tmux.IS_SERVER_FORMAT}"
        fields = tmux.run_command("list-clients", "-F", template).decode(errors="replace").split()
        if self._pane.id in fields and f"{tty_path}:1" in fields:
            session = tmux.run_command("new-session", "-d", "-P", "-F", "#{session_id}")
            tmux.run_command("switch-client", "-c", tty_path, "-t", session.decode().strip())

    def _may_take_size(self, client: Client, is_visible: bool) -> bool:
        """Return whether the viewport of `client` applies although it has not typed."""
        if self._size_owner is None and client.size == self._program.size:
            return True
        return is_visible and (
            client is self._size_owner
            or (self.clients == [client] and not self._pane.has_tmux_client())
        )

    def _take_size(self, client: Client) -> None:
        if client.size is None:
            return
        if client.size != self._program.size:
            self._pane.set_size(*client.size)
            self._set_program_size(client.size)
        self._size_owner = client

    def _release_size(self) -> None:
        self._size_owner = None
        with suppress(OSError):
            self._pane.release_size()
            self._set_program_size(os.get_terminal_size(self._pane.fd))

    def _set_program_size(self, size: tuple[int, int]) -> None:
        if size != self._program.size:
            self._initial_output = None
            self._program.set_size(size)
            for client in self.clients:
                if client.is_synchronized:
                    client.queue_message(protocol.SIZE, self._encode_size())

    def _encode_size(self) -> bytes:
        columns, rows = self._program.size
        return _encode_json({"columns": columns, "rows": rows})


def _send_windows(client: Client, windows: list[tmux.Window]) -> None:
    bell_indexes = {window.index for window in windows if window.has_bell}
    if client.bell_indexes is not None and bell_indexes - client.bell_indexes:
        client.queue_message(protocol.DATA, b"\a")
    client.bell_indexes = bell_indexes
    windows_json = _encode_json(
        [
            {
                "index": window.index,
                "name": window.name[:_MAX_WINDOW_NAME_LENGTH],
                "active": window.is_active,
            }
            for window in windows[:_MAX_WINDOW_COUNT]
        ]
    )
    if windows_json != client.windows_json:
        client.windows_json = windows_json
        client.queue_message(protocol.WINDOWS, windows_json)


def _encode_json(value: object) -> bytes:
    return json.dumps(value).encode()
