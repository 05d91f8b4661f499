"""Serves the gateway, which is the only client and has already evaluated each name."""

import asyncio
import json
import logging
import resource
import socket
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from functools import partial
from typing import NoReturn

from clide.ipc import health
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.policy.proxy import Proxy
from clide.runtime import inherited, paths
from clide.util.logs import configure_logging
from firewall.tunnel import protocol, splicing
from firewall.tunnel.backoff import LoginBackoff
from firewall.tunnel.protocol import ProxyError
from firewall.tunnel.proxy_client import ProxyClient

_LOOKUP_INTERVAL_SECONDS = 30

log = logging.getLogger(__name__)


async def handle_connection(
    proxy_client: ProxyClient, backoff: LoginBackoff, recorder: AuditLogger, client: socket.socket
) -> None:
    loop = asyncio.get_running_loop()
    fixed_header = await _receive_exact_bytes(client, protocol.FIXED_HEADER_BYTES)
    name, port = protocol.parse_target(
        fixed_header, await _receive_exact_bytes(client, protocol.parse_header_length(fixed_header))
    )
    try:
        async with (
            backoff.attempt_login(f"{name}:{port}") if proxy_client.auth_header else nullcontext()
        ):
            upstream, early_data = await proxy_client.open_stream(name, port)
    except ProxyError as error:
        reason = f"{proxy_client.proxy} {error}"
        recorder.record_event(
            "web", "failed", name=name, port=port, fault="proxy failure", reason=reason
        )
        return
    with upstream:
        await loop.sock_sendall(client, early_data)
        await splicing.splice_sockets(client, upstream)


async def _receive_exact_bytes(client: socket.socket, size: int) -> bytes:
    received = b""
    while len(received) < size:
        chunk = await asyncio.get_running_loop().sock_recv(client, size - len(received))
        if not chunk:
            raise ConnectionError
        received += chunk
    return received


async def _accept_connections(
    listener: socket.socket, handler: Callable[[socket.socket], Coroutine[None, None, None]]
) -> NoReturn:
    async def serve_client(client: socket.socket) -> None:
        with client, suppress(OSError):
            await handler(client)

    tasks: set[asyncio.Task[None]] = set()
    listener.setblocking(False)
    while True:
        try:
            client, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:  # Out of descriptors, until a stream ends.
            await asyncio.sleep(0.1)
            continue
        tasks.add(task := asyncio.create_task(serve_client(client)))
        task.add_done_callback(tasks.discard)


async def _refresh_proxy_addresses(proxy_client: ProxyClient) -> NoReturn:
    try:
        (await proxy_client.open_connection()).close()
    except ProxyError as error:
        log.warning("The proxy %s %s.", proxy_client.proxy, error)
    while True:
        await asyncio.sleep(_LOOKUP_INTERVAL_SECONDS)
        await proxy_client.resolve_addresses()


async def serve_tunnels() -> None:
    # A stream uses six descriptors, and some engines start a container with a limit of 1,024.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    config = json.loads(paths.TUNNEL_CONFIG.read_text())
    proxy, listeners = Proxy(config["host"], config["port"]), inherited.take_sockets("tunnel-")
    proxy_client = ProxyClient(
        proxy, protocol.format_authorization_header(config["user"], config["password"])
    )
    # Before the first health probe, so that a healthy box already denies the agent the proxy.
    with suppress(TimeoutError):
        await asyncio.wait_for(proxy_client.resolve_addresses(), 3)
    handler = partial(
        handle_connection, proxy_client, LoginBackoff(), AuditLogger.from_inherited_pipe()
    )
    # An unreachable proxy is not reported, since the terminal waits for a healthy box.
    await health.start_probe_server(listeners["tunnel-probe"])
    await asyncio.gather(
        _accept_connections(listeners["tunnel-streams"], handler),
        _refresh_proxy_addresses(proxy_client),
    )


if __name__ == "__main__":
    configure_logging("tunnel")
    # Not uvloop, which stops watching a socket that was reset with bytes still to be read.
    asyncio.run(serve_tunnels())
