"""Subclasses of uvicorn's HTTP protocol and server."""

import asyncio
import os
from types import FrameType

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import Server

from clide.lib.http import request_head

HEAD_TIMEOUT_SECONDS = 10


class BoundedH11Protocol(H11Protocol):
    """Adds the timeout and the exact size limit for a request head that uvicorn lacks.

    Unlike httptools, h11 limits how many header bytes are buffered for a client.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_head_timer()

    def data_received(self, data: bytes) -> None:
        is_reading_head = self.conn.their_state is h11.IDLE
        if is_reading_head and (
            error_response := request_head.check_head_size(self.conn.trailing_data[0] + data)
        ):
            self.transport.write(error_response)
            self.transport.close()
        else:
            super().data_received(data)

    def on_response_complete(self) -> None:
        self._head_timer.cancel()
        self._start_head_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._head_timer.cancel()
        super().connection_lost(exc)

    def _start_head_timer(self) -> None:
        previous_cycle = self.cycle

        def on_timeout() -> None:
            # After a WebSocket upgrade, the transport belongs to another protocol.
            if self.cycle is previous_cycle and self.transport.get_protocol() is self:
                self.transport.close()

        self._head_timer: asyncio.TimerHandle = self.loop.call_later(
            HEAD_TIMEOUT_SECONDS, on_timeout
        )


class ServiceServer(Server):
    """Runs a service of the box on listening sockets that the supervisor owns."""

    async def main_loop(self) -> None:
        """Tick once a second, not ten times: only the Date header depends on the tick."""
        while not await self.on_tick(0):  # noqa: ASYNC110 - periodic timer
            await asyncio.sleep(1)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # A graceful shutdown would wait for open streams and has nothing to save: shells run in
        # tmux, messages are on disk, clients reconnect, and the listening sockets must stay open.
        os._exit(0)
