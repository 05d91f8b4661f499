"""The terminal proxy between a real portal and a ttyd that may be malicious."""

import os
import queue
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.http11 import Request
from websockets.server import ServerProtocol
from websockets.sync.client import ClientConnection
from websockets.sync.server import ServerConnection

from clide.ipc import terminal as protocol
from clide.services.portal.terminals.ttyd_protocol import MAX_MESSAGE_BYTES
from tests.unit.services.portal.harness import (
    ORIGIN,
    TIMEOUT_SECONDS,
    FakeTtyd,
    Portal,
    attach_client,
    create_listener,
    send_frame,
)

StartTtyd = Callable[..., FakeTtyd]
BLOCK = b"0" * 65536
FLOOD_BLOCK_COUNT = 1000  # More than all buffers can hold.
IDLE_SECONDS = 0.5
SIZE = b'{"columns":100,"rows":30}'
VIEWPORT = b'5{"columns":100,"rows":30,"visible":true}'


def assert_closes(terminal: ClientConnection) -> None:
    with pytest.raises(ConnectionClosed):
        terminal.recv(TIMEOUT_SECONDS)


def read_output(terminal: ClientConnection, length: int) -> bytes:
    """Read `length` bytes. The proxy may split messages."""
    output = bytearray()
    while len(output) < length:
        message = terminal.recv(TIMEOUT_SECONDS, decode=False)
        assert message[:1] == b"0"
        output += message[1:]
    return bytes(output)


def test_bytes_are_forwarded_unchanged_in_order_and_uncompressed(
    portal: Portal, start_ttyd: StartTtyd
) -> None:
    start_ttyd()
    messages = [b"0" + bytes(range(256)), b"0" * MAX_MESSAGE_BYTES]
    with portal.open_terminal() as terminal:
        terminal.send("0é")
        terminal.send(b"")
        for message in messages:
            terminal.send(message)
        sent = "é".encode() + b"".join(message[1:] for message in messages)
        assert read_output(terminal, len(sent)) == sent
        assert terminal.protocol.extensions == []


def test_browser_headers_are_not_forwarded_to_ttyd(portal: Portal, start_ttyd: StartTtyd) -> None:
    ttyd = start_ttyd()
    with portal.open_websocket(
        {"Origin": ORIGIN, "Cookie": portal.log_in(), "Authorization": "Basic x"}
    ):
        (handshake,) = ttyd.handshakes
    websocket_headers = {f"sec-websocket-{name}" for name in ("key", "version", "protocol")}
    assert set(handshake.headers) == {"host", "upgrade", "connection"} | websocket_headers
    assert handshake.headers["host"] == "ttyd"


def test_server_of_another_uid_is_sent_no_byte(
    start_portal: Callable[..., Portal], directory: Path
) -> None:
    portal = start_portal(agent_uid=os.getuid() + 1)
    (directory / "ttyd.sock").symlink_to(directory / "private.sock")
    with create_listener(directory / "private.sock") as private:
        with pytest.raises(InvalidStatus, match="503"):
            portal.open_terminal()
        with private.accept()[0] as connection:
            assert connection.recv(1) == b""
    assert f"uid {os.getuid()}" in portal.log.read_text()


@pytest.mark.parametrize(
    "response",
    [
        b"HTTP/1.1 200 OK\r\nSet-Cookie: a=planted\r\nContent-Length: 7\r\n\r\nplanted",
        b"HTTP/1.1 302 Found\r\nLocation: /planted\r\nContent-Length: 0\r\n\r\n",
        b"HTTP/1.1 302 Found\r\nLocation: /a\r\nLocation: /planted\r\nContent-Length: 0\r\n\r\n",
        b"planted\r\n\r\n",
    ],
)
def test_nothing_but_frames_from_ttyd_reaches_the_browser_or_the_log(
    portal: Portal, directory: Path, response: bytes
) -> None:
    with create_listener(directory / "ttyd.sock") as fake_server, ThreadPoolExecutor() as pool:
        open_future = pool.submit(portal.open_terminal)
        with fake_server.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(response)
            connection.shutdown(socket.SHUT_WR)
            error = open_future.exception(TIMEOUT_SECONDS)
    assert isinstance(error, InvalidStatus)
    assert error.response.status_code == 503
    assert b"planted" not in error.response.serialize() + portal.log.read_bytes()


def test_terminal_waits_for_a_ttyd_that_is_still_starting(
    portal: Portal, start_ttyd: StartTtyd
) -> None:
    cookie = portal.log_in()
    threading.Timer(IDLE_SECONDS, start_ttyd).start()
    with portal.open_websocket({"Origin": ORIGIN, "Cookie": cookie}) as terminal:
        terminal.send(b"0hello")
        assert terminal.recv(TIMEOUT_SECONDS) == b"0hello"


def test_absent_ttyd_is_a_503(portal: Portal) -> None:
    with pytest.raises(InvalidStatus, match="503"):
        portal.open_terminal()


def test_last_output_arrives_before_the_close(portal: Portal, start_ttyd: StartTtyd) -> None:
    start_ttyd(lambda connection: (connection.recv(), send_frame(connection, b"0bye")))
    with portal.open_terminal() as terminal:
        terminal.send(SIZE)
        assert terminal.recv(TIMEOUT_SECONDS) == b"0bye"
        assert_closes(terminal)


def test_browser_disconnect_closes_ttyd_connection(portal: Portal, start_ttyd: StartTtyd) -> None:
    ttyd = start_ttyd()
    with portal.open_terminal() as terminal:
        terminal.close()
    assert ttyd.finished.get(timeout=TIMEOUT_SECONDS)
    assert portal.log.read_text() == ""


@pytest.mark.parametrize(
    "output",
    [
        b"0" * (MAX_MESSAGE_BYTES + 1),
        b"0Traceback (most recent call last):",
        b"0\0\0\0\0",
        b"0" + protocol.encode_frame(b"1", b'{"columns":9999,"rows":9999}'),
        b"0" + protocol.encode_frame(b"5", b"<script>"),
        b"0" + protocol.encode_frame(b"7", b'[{"index":"<script>","name":"","active":true}]'),
    ],
    ids=["overlong", "no frame", "empty frame", "size", "snapshot", "windows"],
)
def test_invalid_output_ends_the_terminal(
    portal: Portal, start_ttyd: StartTtyd, output: bytes
) -> None:
    start_ttyd(lambda connection: (connection.recv(), connection.send(output), connection.recv()))
    with portal.open_terminal() as terminal:
        terminal.send(VIEWPORT)
        assert_closes(terminal)
    assert portal.log.read_text() == ""


@pytest.mark.parametrize(
    ("first_message", "expected_requests", "expected_messages"),
    [
        (SIZE, [b"1" + SIZE, b"60"], [b"0\x1bc", b"0screen", b"0live"]),
        (
            VIEWPORT,
            [VIEWPORT, b"61000"],
            [b"7[]", b'5{"omitted_lines":3}', b"1" + SIZE, b"0screen", b"6", b"0live"],
        ),
    ],
    ids=["size", "viewport"],
)
def test_only_a_client_with_a_viewport_receives_more_than_output(
    portal: Portal,
    start_ttyd: StartTtyd,
    first_message: bytes,
    expected_requests: list[bytes],
    expected_messages: list[bytes],
) -> None:
    requests = []

    def send_snapshot(connection: ServerConnection) -> None:
        messages = attach_client(connection)
        requests.extend([next(messages), next(messages)])
        start = b'5{"omitted_lines":3,"planted":1}'
        for message in (b"7[]", start, b"1" + SIZE, b"0screen", b"6planted", b"4", b"0live"):
            send_frame(connection, message)
        connection.recv()

    start_ttyd(send_snapshot)
    with portal.open_terminal() as terminal:
        terminal.send(first_message)
        assert [terminal.recv(TIMEOUT_SECONDS) for _ in expected_messages] == expected_messages
    assert requests == expected_requests


@pytest.mark.parametrize(("command", "expected"), [(b"6", b"0650000"), (b"8", b"061000")])
def test_client_can_request_one_snapshot_after_a_complete_one(
    portal: Portal, start_ttyd: StartTtyd, command: bytes, expected: bytes
) -> None:
    def echo_requests(connection: ServerConnection) -> None:
        messages = attach_client(connection)
        assert [next(messages), next(messages)] == [VIEWPORT, b"61000"]
        send_frame(connection, b'5{"omitted_lines":0}')
        for message in messages:
            send_frame(connection, b"0" + message)

    start_ttyd(echo_requests)
    with portal.open_terminal() as terminal:
        terminal.send(VIEWPORT)
        assert terminal.recv(TIMEOUT_SECONDS) == b'5{"omitted_lines":0}'
        for message in (command, command, b"0typed"):
            terminal.send(message)
        assert [terminal.recv(TIMEOUT_SECONDS) for _ in range(2)] == [expected, b"00typed"]


def test_client_follows_a_window_change_without_taking_the_size(
    portal: Portal, start_ttyd: StartTtyd
) -> None:
    def report_first_message(connection: ServerConnection) -> None:
        messages = attach_client(connection)
        send_frame(connection, b"0" + next(messages))
        if "attach" in connection.request.path:
            send_frame(connection, protocol.DETACHED)
        list(messages)

    ttyd = start_ttyd(report_first_message)
    with portal.open_terminal() as terminal:
        terminal.send(VIEWPORT)
        assert terminal.recv(TIMEOUT_SECONDS) == b"0" + VIEWPORT
        assert terminal.recv(TIMEOUT_SECONDS) == b"0" + VIEWPORT.replace(b"true", b"false")
    assert ttyd.handshakes[1].path == "/ws?arg=follow&arg=main"


def test_overlong_input_ends_the_terminal(portal: Portal, start_ttyd: StartTtyd) -> None:
    ttyd = start_ttyd()

    def send_oversized_message(terminal: ClientConnection) -> None:
        terminal.send(b"0" * (MAX_MESSAGE_BYTES + 1))
        terminal.recv(TIMEOUT_SECONDS)

    with portal.open_terminal() as terminal, pytest.raises(ConnectionClosed):
        send_oversized_message(terminal)
    assert ttyd.finished.get(timeout=TIMEOUT_SECONDS)
    assert portal.log.read_text() == ""


def test_pause_buffers_output_until_resume(portal: Portal, start_ttyd: StartTtyd) -> None:
    start_ttyd()
    with portal.open_terminal() as terminal:
        terminal.send(b"2")
        terminal.send(b"0held")
        with pytest.raises(TimeoutError):
            terminal.recv(IDLE_SECONDS)
        terminal.send(b"3")
        assert terminal.recv(TIMEOUT_SECONDS) == b"0held"


def send_flood(send: Callable[[bytes], None], completions: queue.Queue[bool]) -> None:
    for _ in range(FLOOD_BLOCK_COUNT):
        send(BLOCK)
    completions.put(True)


def test_slow_browser_applies_backpressure_without_loss(
    portal: Portal, start_ttyd: StartTtyd
) -> None:
    completions: queue.Queue[bool] = queue.Queue()

    def send_flood_and_wait(connection: ServerConnection) -> None:
        messages = attach_client(connection)
        send_flood(partial(send_frame, connection), completions)
        list(messages)

    start_ttyd(send_flood_and_wait)
    with portal.open_terminal() as terminal:
        terminal.send(SIZE)
        with pytest.raises(queue.Empty):
            completions.get(timeout=2 * IDLE_SECONDS)
        sent = BLOCK[1:] * FLOOD_BLOCK_COUNT
        assert read_output(terminal, len(sent)) == sent


def test_slow_ttyd_applies_backpressure_without_loss(portal: Portal, start_ttyd: StartTtyd) -> None:
    completions: queue.Queue[bool] = queue.Queue()
    start_reading = threading.Event()

    def count_received_bytes(connection: ServerConnection) -> None:
        blocks = islice(attach_client(connection), 1, FLOOD_BLOCK_COUNT + 1)
        start_reading.wait(TIMEOUT_SECONDS)
        send_frame(connection, b"0%d" % sum(map(len, blocks)))

    start_ttyd(count_received_bytes)
    with portal.open_terminal() as terminal:
        threading.Thread(target=send_flood, args=(terminal.send, completions), daemon=True).start()
        with pytest.raises(queue.Empty):
            completions.get(timeout=2 * IDLE_SECONDS)
        start_reading.set()
        assert int(terminal.recv(TIMEOUT_SECONDS)) == len(BLOCK) * FLOOD_BLOCK_COUNT


def test_ttyd_that_pings_and_never_reads_is_disconnected(portal: Portal, directory: Path) -> None:
    pings = (b"\x89\x7d" + b"x" * 0x7D) * 200_000
    with create_listener(directory / "ttyd.sock") as fake_server, ThreadPoolExecutor() as pool:
        open_future = pool.submit(portal.open_terminal)
        with fake_server.accept()[0] as connection:
            protocol = ServerProtocol()
            protocol.receive_data(connection.recv(4096))
            (request,) = protocol.events_received()
            assert isinstance(request, Request)
            connection.sendall(protocol.accept(request).serialize())
            with open_future.result(TIMEOUT_SECONDS) as terminal:
                terminal.send(SIZE)
                with pytest.raises(ConnectionError):
                    connection.sendall(pings)
                assert_closes(terminal)
    assert portal.log.read_text() == ""
