import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress

import pytest
from websockets.exceptions import ConnectionClosed

from tests.unit.services.portal.harness import LOGIN, ORIGIN, TIMEOUT_SECONDS, FakeTtyd, Portal

UPGRADE = (
    b"Host: localhost\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)
MALFORMED_REQUESTS = [
    b"\x16\x03\x01\x02\x00 a TLS hello\r\n\r\n",
    b"GET / HTTP/1.0\r\n\r\n",
    b"OPTIONS * HTTP/1.1\r\nHost: localhost\r\n\r\n",
    b"HEAD / HTTP/1.1\r\nHost: \xff\r\nCookie: \xff\r\nOrigin: \xff\r\n\r\n",
    b"GET /%ff%00 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic /zr/\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n",
    b"POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nnot a chunk\r\n",
    b"POST /healthz HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    b"GET /ws HTTP/1.1\r\nHost: localhost\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    b"GET /ws HTTP/1.1\r\n" + UPGRADE + b"Cookie: \xff\r\n\r\n\x81\x81\x00\x00\x00\x00\xff",
    b"GET /ws HTTP/1.1\r\n" + UPGRADE + b"Content-Length: 1\r\n\r\nx",
    b"GET /ws HTTP/1.1\r\n" + UPGRADE + b"Origin: a\r\nOrigin: b\r\n\r\n",
    b"GET /ws HTTP/1.1\r\n" + UPGRADE + b"Sec-WebSocket-Protocol: \x22\r\n\r\n",
    b"GET /healthz HTTP/1.1\r\n" + UPGRADE + b"\r\n",
    b"POST /ws HTTP/1.1\r\n" + UPGRADE + b"\r\n",
]


def connect_to_portal(portal: Portal) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(TIMEOUT_SECONDS)
    connection.connect(str(portal.path))
    return connection


def test_sigterm_closes_terminals_and_preserves_listeners(
    portal: Portal, start_ttyd: Callable[..., FakeTtyd]
) -> None:
    start_ttyd()
    with portal.open_terminal() as terminal:
        portal.process.terminate()
        assert portal.process.wait(TIMEOUT_SECONDS) == 0
        with pytest.raises(ConnectionClosed):
            terminal.recv(TIMEOUT_SECONDS)
    portal.start()
    assert portal.send_get("/", auth=LOGIN).status_code == 200
    assert portal.log.read_text() == ""


def test_malformed_requests_return_4xx_without_logging(
    portal: Portal, start_ttyd: Callable[..., FakeTtyd]
) -> None:
    start_ttyd()
    for request in MALFORMED_REQUESTS:
        with connect_to_portal(portal) as closing_connection:
            closing_connection.sendall(request)
        with connect_to_portal(portal) as connection:
            connection.sendall(request)
            assert connection.recv(4096).startswith(b"HTTP/1.1 4"), request
    with connect_to_portal(portal) as connection:
        connection.sendall(
            b"POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 401")
        connection.sendall(b"junk after the answer\r\n")
    assert portal.send_get("/healthz").status_code == 200
    assert portal.log.read_text() == ""


def test_large_cookie_header_is_accepted_up_to_limit(
    portal: Portal, start_ttyd: Callable[..., FakeTtyd]
) -> None:
    start_ttyd()
    cookies = "; ".join([*(f"other{n}={'x' * 4000}" for n in range(15)), portal.log_in()])
    with portal.open_websocket({"Origin": ORIGIN, "Cookie": cookies}) as terminal:
        terminal.send(b"0typed")
        assert terminal.recv(TIMEOUT_SECONDS) == b"0typed"
    response = portal.send_get("/", headers={"Cookie": cookies + "x" * 6000})
    assert response.status_code == 431
    assert "Clear this host's cookies" in response.text


def test_oversized_header_is_rejected(portal: Portal) -> None:
    with connect_to_portal(portal) as connection:
        with suppress(ConnectionError):
            connection.sendall(b"GET / HTTP/1.1\r\nCookie: " + b"x" * 10_000_000)
        assert connection.recv(4096).startswith(b"HTTP/1.1 4")


@pytest.mark.slow
def test_head_timeout_closes_incomplete_requests_but_not_websockets(
    portal: Portal, start_ttyd: Callable[..., FakeTtyd]
) -> None:
    start_ttyd()
    partial_head = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
    with portal.open_terminal() as terminal, ExitStack() as stack:
        connections = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(3)]
        for connection, sent in zip(
            connections, (b"", partial_head, partial_head + b"\r\n"), strict=True
        ):
            connection.settimeout(TIMEOUT_SECONDS)
            connection.connect(str(portal.path))
            connection.sendall(sent)
        assert connections[2].recv(4096).startswith(b"HTTP/1.1 200")
        connections[2].sendall(partial_head)
        for connection in connections:
            assert b"HTTP" not in connection.makefile("rb").read()
        assert terminal.ping().wait(TIMEOUT_SECONDS)
