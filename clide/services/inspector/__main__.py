"""Serves the gateway, which alone can connect. It starts at the first request."""

import asyncio
import gc
import resource

import uvloop

from clide.ipc import health
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.runtime import idle_exit, inherited, paths
from clide.services.inspector.budget import MemoryBudget
from clide.services.inspector.connection import Connection, SharedState
from clide.services.inspector.evaluation import PolicyFile
from clide.services.inspector.http1 import READ_BYTES
from clide.util.logs import configure_logging

# Long, because a start would delay an agent's next request.
_IDLE_EXIT_SECONDS = 30 * 60
# A backstop for the limits in `bodies` and `budget`. Past it a request fails, and nothing is sent.
_MAX_DATA_BYTES = 1536 * 2**20
_BACKLOG = 4096


async def serve_connections() -> None:
    loop = asyncio.get_running_loop()
    shared = SharedState(
        paths.INSPECTED_SOCKET,
        PolicyFile(paths.POLICY),
        AuditLogger.from_inherited_pipe(),
        MemoryBudget(),
    )
    last_active_at = loop.time()

    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal last_active_at
        await Connection(shared, reader, writer).serve_requests()
        last_active_at = loop.time()

    def handle_probe() -> None:
        shared.recorder.flush_lost_count()

    listeners = inherited.take_sockets("inspector-")
    await asyncio.start_unix_server(
        handle_connection, sock=listeners["inspector-requests"], limit=READ_BYTES, backlog=_BACKLOG
    )
    await health.start_probe_server(listeners["inspector-probe"], handle_probe)
    await idle_exit.exit_when_idle(lambda: loop.time() - last_active_at > _IDLE_EXIT_SECONDS)


if __name__ == "__main__":
    configure_logging("inspector")
    _, max_file_count = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_file_count, max_file_count))
    resource.setrlimit(resource.RLIMIT_DATA, (_MAX_DATA_BYTES, _MAX_DATA_BYTES))
    # Parsed JSON has no cycles, and a collection would scan it while it is being built.
    gc.set_threshold(100_000)
    uvloop.run(serve_connections())
