import asyncio
import os
import socket
import struct
from contextlib import suppress

import pytest

from clide.policy.proxy import Proxy
from firewall.tunnel import splicing
from firewall.tunnel.backoff import LoginBackoff
from firewall.tunnel.protocol import ProxyError
from firewall.tunnel.proxy_client import ProxyClient


async def open_stream(response):
    async def send_response(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(response)
        writer.close()

    async with await asyncio.start_server(send_response, "127.0.0.1", 0) as server:
        proxy = Proxy(*server.sockets[0].getsockname())
        connection, early_data = await ProxyClient(proxy, "").open_stream("docs.example", 443)
        connection.close()
        return early_data


def test_open_stream_returns_bytes_after_connect_response():
    assert asyncio.run(open_stream(b"HTTP/1.0 200 OK\r\n\r\nhello")) == b"hello"


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (b"HTTP/1.1 407 canary\r\nProxy-Authenticate: Basic realm=a\r\n\r\n", "refused the login"),
        (b"HTTP/1.1 407 canary\r\nProxy-Authenticate: NTLM\r\n\r\n", "no Basic login"),
        (b"HTTP/1.1 403 canary\r\n\r\ncanary", "refused CONNECT to port 443"),
        (b"HTTP/1.1 503 canary\r\n\r\n", "CLIDE_NO_PROXY"),
        (b"canary\r\n\r\n", "does not speak HTTP"),
        (b"canary", "no HTTP response"),
    ],
)
def test_proxy_error_omits_response_text(response, cause):
    with pytest.raises(ProxyError, match=cause) as error:
        asyncio.run(open_stream(response))
    assert "canary" not in str(error.value)


def test_response_follows_large_half_closed_request():
    data = os.urandom(4 << 20)
    (client, gateway_side), (proxy_side, server) = socket.socketpair(), socket.socketpair()
    gateway_side.setblocking(False)
    proxy_side.setblocking(False)

    def send_request():
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()

    def echo_request():
        server.sendall(server.makefile("rb").read())
        server.shutdown(socket.SHUT_WR)

    async def run_scenario():
        endpoints = map(asyncio.to_thread, (send_request, echo_request))
        return await asyncio.gather(*endpoints, splicing.splice_sockets(gateway_side, proxy_side))

    with client, gateway_side, proxy_side, server:
        assert asyncio.run(run_scenario())[0] == data


def test_stream_to_idle_host_ends_when_gateway_closes():
    (client, gateway_side), (proxy_side, server) = socket.socketpair(), socket.socketpair()
    gateway_side.setblocking(False)
    proxy_side.setblocking(False)
    client.sendall(b"last words")
    client.close()
    with gateway_side, proxy_side, server:
        asyncio.run(asyncio.wait_for(splicing.splice_sockets(gateway_side, proxy_side), 5))
        assert server.recv(99) == b"last words"


def test_reset_by_the_proxy_ends_the_stream_and_frees_its_descriptors():
    async def run_scenario():
        before = os.listdir("/proc/self/fd")
        await asyncio.wait_for(splicing.splice_sockets(gateway_side, proxy_side), 5)
        assert os.listdir("/proc/self/fd") == before

    with socket.create_server(("127.0.0.1", 0)) as listener:
        proxy_side = socket.create_connection(listener.getsockname())
        with listener.accept()[0] as server:
            server.sendall(b"cut short")
            server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client, gateway_side = socket.socketpair()
    gateway_side.setblocking(False)
    proxy_side.setblocking(False)
    with client, gateway_side, proxy_side:
        asyncio.run(run_scenario())
        assert client.recv(99) == b"cut short"


def test_response_is_complete_when_host_resets_upload():
    response = os.urandom(200_000)
    (client, gateway_side), (proxy_side, server) = socket.socketpair(), socket.socketpair()
    server.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
    with server:
        proxy_side.sendall(b"never read")
        server.sendall(response)
    client.sendall(b"more of the upload")
    gateway_side.setblocking(False)
    proxy_side.setblocking(False)

    def read_response():
        received = b""
        with suppress(ConnectionResetError):
            while chunk := client.recv(1 << 16):
                received += chunk
        return received

    async def run_scenario():
        read_task = asyncio.create_task(asyncio.to_thread(read_response))
        with gateway_side:
            await asyncio.wait_for(splicing.splice_sockets(gateway_side, proxy_side), 5)
        return await read_task

    with client, proxy_side:
        received = asyncio.run(run_scenario())
    assert len(received) == len(response)
    assert received == response


def test_blocked_upload_ends_when_gateway_closes(monkeypatch):
    monkeypatch.setattr(splicing, "_PROBE_INTERVAL_SECONDS", 0.05)
    (client, gateway_side), (proxy_side, server) = socket.socketpair(), socket.socketpair()
    gateway_side.setblocking(False)
    proxy_side.setblocking(False)
    with suppress(BlockingIOError):
        while True:
            proxy_side.send(bytes(1 << 16))

    async def run_scenario():
        splice_task = asyncio.create_task(splicing.splice_sockets(gateway_side, proxy_side))
        with client:
            client.sendall(b"stuck")
            await asyncio.sleep(0.2)
            assert not splice_task.done()
        await asyncio.wait_for(splice_task, 2)

    with gateway_side, proxy_side, server:
        asyncio.run(run_scenario())


def list_login_attempts(*bursts):
    """Each burst is a time, the names requested concurrently, and those that the proxy allows."""
    attempts, now, allowed_names = [], 0, ()
    backoff = LoginBackoff(lambda: now)

    async def send_response(reader, writer):
        name = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().removesuffix(":443")
        attempts.append((now, name))
        writer.write(b"HTTP/1.1 %d \r\n\r\n" % (200 if name in allowed_names else 407))
        writer.close()

    async def connect_through_proxy(proxy, name):
        with suppress(ProxyError):
            async with backoff.attempt_login(name):
                (await ProxyClient(proxy, "").open_stream(name, 443))[0].close()

    async def run_scenario():
        nonlocal now, allowed_names
        async with await asyncio.start_server(send_response, "127.0.0.1", 0) as server:
            proxy = Proxy(*server.sockets[0].getsockname())
            for burst in bursts:
                now, names, allowed_names = burst
                await asyncio.gather(*(connect_through_proxy(proxy, name) for name in names))

    asyncio.run(run_scenario())
    return attempts


def test_wrong_password_is_tried_three_times_in_an_hour():
    bursts = [(second, "abcdef", "") for second in range(0, 3600, 10)]
    assert list_login_attempts(*bursts) == [(0, "a"), (30, "a"), (330, "a")]


def test_password_that_expires_is_paused_for_every_host():
    assert list_login_attempts((0, "ab", "ab"), (1, "a", ""), (2, "abc", ""))[2:] == [(1, "a")]


def test_host_that_needs_no_login_neither_waits_nor_ends_the_pause():
    attempts = list_login_attempts((0, "a", "a"), (1, "b", "a"), (2, "a", "a"), (3, "bc", "a"))
    assert attempts == [(0, "a"), (1, "b"), (2, "a")]


def test_concurrent_failures_cause_one_backoff():
    assert list_login_attempts((0, "ab", "ab"), (1, "ab", ""), (31, "c", "c"))[-1] == (31, "c")


def test_successful_login_resets_backoff():
    attempts = list_login_attempts((0, "a", ""), (30, "a", "a"), (31, "a", ""), (61, "a", "a"))
    assert [second for second, _ in attempts] == [0, 30, 31, 61]
