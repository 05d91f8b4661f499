"""Read-only clients cannot keep a terminal busy with snapshots."""

import os
import socket
from types import SimpleNamespace

import pytest

from clide.agent.terminal import terminal as terminal_module
from clide.agent.terminal.client import Client


@pytest.mark.parametrize(("action", "expected_count"), [("watch", 20), ("attach", 100)])
def test_only_read_only_snapshots_are_rate_limited(monkeypatch, action, expected_count):
    """The client repeats its request for 100 seconds, and each snapshot takes one."""
    clock, snapshot_times = SimpleNamespace(monotonic=lambda: clock.now, now=0), []

    def send_snapshot(client, line_count):
        snapshot_times.append(clock.now)
        client.is_synchronized = True
        clock.now += 1

    terminal = terminal_module.Terminal(None, None, is_mirror=False)
    monkeypatch.setattr(terminal_module, "time", clock)
    monkeypatch.setattr(terminal, "_send_snapshot", send_snapshot)
    with socket.socket(socket.AF_UNIX) as connection, open(os.devnull, "wb") as tty_file:
        client = Client(connection, tty_file.fileno(), "main", action)
        for second in range(100):
            clock.now = second
            terminal.handle_messages(client, [b"650000"])
    assert len(snapshot_times) == expected_count
