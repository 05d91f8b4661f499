"""What is queued for a client."""

import os
import socket
import time

import pytest

from clide.agent.terminal import client as client_module
from clide.ipc import terminal as protocol


@pytest.fixture
def socket_pair():
    near, far = socket.socketpair()
    with near, far:
        yield near, far


def test_stalled_client_still_learns_that_it_is_detached(socket_pair, monkeypatch):
    near, far = socket_pair
    client = client_module.Client(near, near.fileno(), "main", "attach")
    client.queue_snapshot(b"")
    client.queue_output(protocol.encode_data_frames(bytes(1_000_000)))
    assert client.is_stalled
    client.detach()
    later = time.monotonic() + client_module.MAX_STALL_SECONDS
    monkeypatch.setattr(client_module.time, "monotonic", lambda: later)
    client.drop_stalled_output()
    decoder, messages = protocol.FrameDecoder(), []
    while client.has_unsent_frames:
        client.write_available()
        messages += decoder.decode_messages(os.read(far.fileno(), 2_000_000))
    assert messages[-1:] == [protocol.DETACHED]
