import socket
import threading
from contextlib import ExitStack

import pytest

from clide.host.forward import server
from clide.lib.http.origins import is_trusted_host
from clide.lib.http.request_head import MAX_HEAD_BYTES, ForwardOrigin, check_request_head
from clide.util.errors import ConflictError

FORWARD = ForwardOrigin.from_ports("My_App.v2", 3000, 3001)


def check_head(*hosts, line="GET /a?b HTTP/1.1"):
    head = "".join(f"{text}\r\n" for text in (line, *(f"HOST: {host}" for host in hosts), ""))
    return check_request_head(head.encode(), FORWARD)


def test_forward_host_is_accepted_and_is_untrusted_by_the_portal():
    assert check_head("my-app-v2-3000.LOCALHOST:3001") is None
    assert not is_trusted_host(FORWARD.name, ())


@pytest.mark.parametrize("host", ["localhost:3001", "127.0.0.1:3001", "[::1]:3001"])
def test_loopback_host_is_redirected(host):
    assert b"\r\nLocation: http://my-app-v2-3000.localhost:3001/a?b\r\n" in check_head(host)


@pytest.mark.parametrize("host", ["box.example:3001", "other-3000.localhost:3001", ""])
def test_other_host_returns_421(host):
    assert check_head(host).startswith(b"HTTP/1.1 421")


def test_malformed_request_returns_400():
    responses = [
        check_head(),
        check_head(FORWARD.name, "localhost"),
        check_head(FORWARD.name, line="GET http://localhost/ HTTP/1.1"),
        check_head("localhost", line="GET /\nSet-Cookie:a=b HTTP/1.1"),
        check_request_head(b"\x16\3\1", FORWARD),
        check_request_head(f"GET / HTTP/1.1\r\nHost: {FORWARD.name}".encode(), FORWARD),
    ]
    assert {text[:12] for text in responses} == {b"HTTP/1.1 400"}


def test_create_listeners_binds_loopback_and_rejects_port_in_use():
    listeners = server.create_listeners(0)
    assert {listener.getsockname()[0] for listener in listeners} <= {"127.0.0.1", "::1"}
    with pytest.raises(ConflictError, match=r"is in use.*--host-port"):
        server.create_listeners(listeners[0].getsockname()[1])


def test_oversized_head_returns_431():
    assert check_head(FORWARD.name, line=f"GET /{'a' * (MAX_HEAD_BYTES - 100)} HTTP/1.1") is None
    response = check_head(FORWARD.name, line=f"GET /{'a' * MAX_HEAD_BYTES} HTTP/1.1")
    assert response.startswith(b"HTTP/1.1 431")
    assert response.endswith(b"over 64 KiB. Clear this host's cookies.\n")


def test_connection_over_limit_returns_503_until_another_closes(monkeypatch):
    monkeypatch.setattr(server, "_CAPACITY_TIMEOUT_SECONDS", 0.5)
    listeners = server.create_listeners(0)
    address = listeners[0].getsockname()
    threading.Thread(
        target=server.serve_forever, args=(listeners, FORWARD, list), daemon=True
    ).start()

    def get_status():
        with socket.create_connection(address, timeout=20) as client:
            client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            return int(client.recv(4096).split()[1])

    with ExitStack() as connections:
        for _ in range(server.MAX_CONNECTION_COUNT):
            connections.enter_context(socket.create_connection(address))
        assert get_status() == 503
    assert get_status() == 307
