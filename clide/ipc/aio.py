"""The RPC client and server for asyncio."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, closing, suppress
from typing import IO, Any

from clide.ipc import protocol
from clide.ipc.client import SocketPath, describe_no_response, map_connection_errors
from clide.ipc.protocol import Handler, Limits, Method, Params, Request, Result
from clide.util.errors import ClideError

_BODY_CHUNK_BYTES = 1 << 20


async def send_request(
    path: SocketPath, request: Request[Result], timeout_seconds: float
) -> Result:
    """Return the result, or raise the server's error. `timeout_seconds` covers the whole call."""
    with map_connection_errors(describe_no_response(path)):
        async with asyncio.timeout(timeout_seconds):
            reader, writer = await asyncio.open_unix_connection(path)
            with closing(writer):
                writer.write(protocol.encode_request(request))
                result: Result = await read_result(reader)
                return result


async def read_result(reader: asyncio.StreamReader) -> Any:
    """Skip any progress. Raise the server's error, or OSError if the connection fails."""
    while True:
        try:
            line = await reader.readline()
        except ValueError:
            raise ConnectionResetError("the response exceeds the reader's limit") from None
        if (response := protocol.decode_response(line)).is_result:
            return response.value


class Connection:
    """What a handler can do besides returning a result."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Holds the bytes that follow the request line.
        self.reader = reader
        # Set by a handler. The server sends it after the result line, and closes a file.
        self.response_body: bytes | IO[bytes] = b""
        self._writer = writer

    def send_progress(self, progress: object) -> None:
        self._writer.write(protocol.encode_progress(progress))

    async def wait_for_disconnect(self) -> None:
        """Return when the client closes its side, or sends another byte."""
        with suppress(OSError):
            await self.reader.read(1)

    async def send_last_line(self, line: bytes) -> None:
        with ExitStack() as stack:
            if isinstance(body := self.response_body, bytes):
                self._writer.write(line + body)
            else:
                stack.enter_context(body)
                self._writer.write(line)
                while chunk := await asyncio.to_thread(body.read, _BODY_CHUNK_BYTES):
                    self._writer.write(chunk)
                    await self._writer.drain()
            await self._writer.drain()


def bind_handler(
    method: Method[..., Params, Result], function: Callable[[Params, Connection], Awaitable[Result]]
) -> Handler:
    return Handler(method, function)


class Server:
    """Handles one request on each connection."""

    def __init__(
        self,
        handlers: Sequence[Handler],
        limits: Limits,
        check_unread_count: Callable[[int], None] | None = None,
    ) -> None:
        """`check_unread_count` gets the number of connections whose request has not yet arrived.

        It rejects the new connection by raising ClideError.
        """
        self._handlers, self._limits = handlers, limits
        self._check_unread_count = check_unread_count
        self._unread_count = 0

    async def start(self, listener: socket.socket) -> asyncio.Server:
        return await asyncio.start_unix_server(
            self._handle_connection, sock=listener, limit=self._limits.max_request_bytes
        )

    async def _handle_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        connection = Connection(reader, writer)
        # RuntimeError is what uvloop raises for a write after the client has disconnected.
        with closing(writer), suppress(OSError, RuntimeError):
            if last_line := await self._handle_request(connection):
                await connection.send_last_line(last_line)

    async def _handle_request(self, connection: Connection) -> bytes | None:
        try:
            if not (line := await self._read_line(connection.reader)):
                return None
            handler, params = protocol.route_request(protocol.decode_request(line), self._handlers)
            return protocol.encode_result(await handler.function(params, connection))
        except ClideError as error:
            return protocol.encode_error(error)
        except (ConnectionError, EOFError):
            return None
        except Exception as exception:
            return protocol.encode_error(
                protocol.report_unexpected_exception(exception, "clide logs")
            )

    async def _read_line(self, reader: asyncio.StreamReader) -> bytes:
        if self._check_unread_count:
            self._check_unread_count(self._unread_count)
        self._unread_count += 1
        try:
            async with asyncio.timeout(self._limits.timeout_seconds):
                return await reader.readline()
        except OSError:
            return b""
        except ValueError:
            raise protocol.build_size_error(self._limits) from None
        finally:
            self._unread_count -= 1
