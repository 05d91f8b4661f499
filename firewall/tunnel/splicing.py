"""Moves bytes between two sockets inside the kernel."""

import asyncio
import os
import socket
from contextlib import closing, suppress

_CHUNK_BYTES = 1 << 16
# Long, since every open stream is probed at this interval.
_PROBE_INTERVAL_SECONDS = 30
_RESPONSE_DRAIN_SECONDS = 30


async def splice_sockets(gateway: socket.socket, proxy: socket.socket) -> None:
    """Return when both have finished sending, either has failed, or `gateway` has closed."""
    with (
        suppress(OSError),
        closing(_Splicer(gateway, proxy)) as request,
        closing(_Splicer(proxy, gateway)) as response,
    ):
        pending = {request.succeeded, response.succeeded}
        while pending:
            _, pending = await asyncio.wait(
                pending,
                timeout=1 if request.succeeded.done() else _PROBE_INTERVAL_SECONDS,
                return_when=asyncio.FIRST_COMPLETED,
            )
            if response.has_failed:
                return
            # Otherwise an idle host would keep streams open that the gateway no longer counts.
            if response.succeeded in pending:
                gateway.send(b"")  # On a Unix socket this fails once the peer has closed.
            if request.has_failed:
                # A host that aborts an upload may have sent an error response.
                await asyncio.wait([response.succeeded], timeout=_RESPONSE_DRAIN_SECONDS)
                return


class _Splicer:
    """One direction. Uses callbacks, since waking a task per chunk costs more than the splice."""

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self._loop = asyncio.get_running_loop()
        self._source, self._sink = source, sink
        self._pipe_read_fd, self._pipe_write_fd = os.pipe2(os.O_NONBLOCK)
        self._buffered_bytes = 0
        self.succeeded: asyncio.Future[bool] = self._loop.create_future()
        self._loop.add_reader(source.fileno(), self._transfer_chunk)

    @property
    def has_failed(self) -> bool:
        return self.succeeded.done() and not self.succeeded.result()

    def close(self) -> None:
        self._stop_watching()
        os.close(self._pipe_read_fd)
        os.close(self._pipe_write_fd)

    def _transfer_chunk(self) -> None:
        was_blocked = bool(self._buffered_bytes)
        try:
            self._buffered_bytes = self._buffered_bytes or os.splice(
                self._source.fileno(), self._pipe_write_fd, _CHUNK_BYTES
            )
            if not self._buffered_bytes:
                self._sink.shutdown(socket.SHUT_WR)
                self._set_result(succeeded=True)
            while self._buffered_bytes:
                self._buffered_bytes -= os.splice(
                    self._pipe_read_fd, self._sink.fileno(), self._buffered_bytes
                )
        except BlockingIOError:
            pass
        except OSError:
            self._set_result(succeeded=False)
            return
        if bool(self._buffered_bytes) != was_blocked:
            self._stop_watching()
            if self._buffered_bytes:
                self._loop.add_writer(self._sink.fileno(), self._transfer_chunk)
            else:
                self._loop.add_reader(self._source.fileno(), self._transfer_chunk)

    def _set_result(self, *, succeeded: bool) -> None:
        self._stop_watching()
        self.succeeded.set_result(succeeded)

    def _stop_watching(self) -> None:
        self._loop.remove_reader(self._source.fileno())
        self._loop.remove_writer(self._sink.fileno())
