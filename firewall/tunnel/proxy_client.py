"""Resolves the upstream proxy, connects to it and opens a CONNECT tunnel."""

import asyncio
import os
import socket
import time
from contextlib import ExitStack

import dns.asyncquery
import dns.exception
import dns.message

from clide.policy.proxy import Proxy
from firewall.common import layout
from firewall.tunnel import protocol
from firewall.tunnel.protocol import ProxyError

_CONNECT_TIMEOUT_SECONDS = 5
# Below the gateway's timeout, so that the cause is logged first.
_RESPONSE_TIMEOUT_SECONDS = 20
_MAX_HEAD_BYTES = 1 << 16
# A lookup costs more than the rest of a connection, so a burst shares one.
_ADDRESS_CACHE_SECONDS = 1


class ProxyClient:
    def __init__(self, proxy: Proxy, auth_header: str) -> None:
        self.proxy, self.auth_header = proxy, auth_header
        self._addresses: list[str] = []
        self._stale_at = 0.0

    async def open_stream(self, name: str, port: int) -> tuple[socket.socket, bytes]:
        """Return the socket, and any bytes of the stream that arrived with the proxy's response."""
        loop, received = asyncio.get_running_loop(), b""
        with ExitStack() as cleanup:
            connection = cleanup.enter_context(await self.open_connection())
            try:
                async with asyncio.timeout(_RESPONSE_TIMEOUT_SECONDS):
                    await loop.sock_sendall(
                        connection,
                        protocol.format_connect_request(name, port, self.auth_header),
                    )
                    while b"\r\n\r\n" not in received:
                        chunk = await loop.sock_recv(connection, _MAX_HEAD_BYTES)
                        if not chunk or len(received) > _MAX_HEAD_BYTES:
                            raise ConnectionError
                        received += chunk
            except OSError:
                raise ProxyError("sent no HTTP response; check the port in CLIDE_PROXY") from None
            head, _, early_data = received.partition(b"\r\n\r\n")
            protocol.require_connect_success(head, port)
            cleanup.pop_all()
        return connection, early_data

    async def open_connection(self) -> socket.socket:
        cause = "its name has no address"
        for address in await self.resolve_addresses():
            connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
            connection.setblocking(False)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
                    await asyncio.get_running_loop().sock_connect(
                        connection, (address, self.proxy.port)
                    )
            except OSError as error:
                connection.close()
                cause = os.strerror(error.errno) if error.errno else "timed out"
            else:
                return connection
        raise ProxyError(f"cannot be reached ({cause}); check CLIDE_PROXY")

    async def resolve_addresses(self) -> list[str]:
        """Return the proxy's addresses. The lookup also restricts them to this service's uid."""
        host = self.proxy.host
        if not self.proxy.has_host_name:
            return [host]
        if not self._addresses or time.monotonic() >= self._stale_at:
            v4, v6 = await asyncio.gather(
                _query_addresses(host, "A"), _query_addresses(host, "AAAA")
            )
            self._addresses, self._stale_at = v4 + v6, time.monotonic() + _ADDRESS_CACHE_SECONDS
        return self._addresses


async def _query_addresses(name: str, record_type: str) -> list[str]:
    query = dns.message.make_query(f"{layout.EVERY_ADDRESS}.{name}.", record_type)
    try:
        response = await dns.asyncquery.udp(query, "127.0.0.1", 13, layout.GATEWAY_DNS_PORT)
    except (dns.exception.DNSException, OSError):
        return []
    return [record.address for records in response.answer for record in records]
