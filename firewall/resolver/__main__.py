"""Serves DNS on the sockets that root opened."""

import asyncio
import socket
from contextlib import suppress
from functools import partial

import uvloop

from clide.util.unused_imports import skip_imports

# dnspython then finds none of its optional packages, such as those for DNS over HTTPS.
with skip_imports("importlib.metadata"):
    import dns._features  # noqa: F401

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.policy.allowlist import Policy
from clide.runtime import inherited, paths
from clide.util.file_versions import CachedFile
from clide.util.logs import configure_logging
from firewall.resolver.leasing_resolver import LeasingResolver
from firewall.resolver.responder import ResolveFunction, Responder, build_response
from firewall.resolver.upstream import UnavailableError

_IDLE_TIMEOUT_SECONDS = 10
_MAX_QUERY_BYTES = 4096


class UdpServer:
    """Not a uvloop endpoint: that sets SO_REUSEADDR, and the agent could then bind the port."""

    def __init__(self, resolve: ResolveFunction, listener: socket.socket) -> None:
        self._resolve, self._listener = resolve, listener
        self._reply_tasks: set[asyncio.Task[None]] = set()
        listener.setblocking(False)

    def receive_query(self) -> None:
        with suppress(OSError):
            reply = asyncio.create_task(
                self._send_response(*self._listener.recvfrom(_MAX_QUERY_BYTES))
            )
            self._reply_tasks.add(reply)
            reply.add_done_callback(self._reply_tasks.discard)

    async def _send_response(self, message: bytes, client: tuple[str, int]) -> None:
        if response := await build_response(message, self._resolve):
            with suppress(OSError):
                self._listener.sendto(response, client)


async def _handle_tcp_connection(
    resolve: ResolveFunction, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with suppress(OSError, asyncio.IncompleteReadError):
        while True:
            async with asyncio.timeout(_IDLE_TIMEOUT_SECONDS):
                message = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
                if not (response := await build_response(message, resolve, is_tcp=True)):
                    break
                writer.write(len(response).to_bytes(2) + response)
                await writer.drain()
    writer.close()


async def serve_dns() -> None:
    listeners = inherited.take_sockets("dns-")
    versions = {4 if s.family == socket.AF_INET else 6 for s in listeners.values()}
    recorder = AuditLogger.from_inherited_pipe()
    resolver = LeasingResolver(Policy(()), versions, recorder)

    def parse_policy(text: str) -> Policy:
        policy = Policy.from_json(text)
        resolver.set_policy(policy.with_chat)
        return policy

    policy_file = CachedFile(paths.POLICY, parse_policy)

    def get_current_policy() -> Policy:
        """Check the file on each query, so that a change applies as soon as it is written."""
        try:
            return policy_file.get_value()
        # The firewall controller could not write a more restrictive policy.
        except FileNotFoundError:
            resolver.set_policy(Policy(()))
            raise UnavailableError from None

    responder = Responder(get_current_policy, resolver.resolve_name, recorder)
    for name, listener in listeners.items():
        resolve = (
            responder.resolve_for_gateway if name == "dns-gateway" else responder.resolve_for_client
        )
        if listener.type == socket.SOCK_STREAM:
            await asyncio.start_server(partial(_handle_tcp_connection, resolve), sock=listener)
        else:
            asyncio.get_running_loop().add_reader(
                listener, UdpServer(resolve, listener).receive_query
            )
    await resolver.renew_leases()


if __name__ == "__main__":
    configure_logging("resolver")
    uvloop.run(serve_dns())
