"""One connection from the gateway. Requests are buffered and evaluated; responses are not parsed.

An allowed request goes back to the gateway, with the PROXY protocol header that it arrived with.
"""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from ipaddress import ip_address
from pathlib import Path

import httptools
from multidict import CIMultiDict

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.policy import reasons
from clide.policy.allowlist import Policy
from clide.policy.guards import HANDLER_HEADER
from clide.services.inspector import http1
from clide.services.inspector.bodies import decode_body
from clide.services.inspector.budget import MemoryBudget
from clide.services.inspector.evaluation import (
    PolicyFile,
    evaluate_request,
    load_handler,
    report_denial,
)
from clide.services.inspector.messages import WEBSOCKET, DenialError, Handler, Request, Response

_PROXY_FIXED_BYTES = 16
_PROXY_IPV4_FAMILY = 1
_SUBREQUEST_TIMEOUT_SECONDS = 30
_LINGER_SECONDS = 5


@dataclass(frozen=True)
class SharedState:
    gateway_socket: Path
    policy_file: PolicyFile
    recorder: AuditLogger
    budget: MemoryBudget


class Connection:
    """Also the `Context` of the handlers."""

    def __init__(
        self, shared: SharedState, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._shared, self._reader, self._writer = shared, reader, writer
        self._upstream: asyncio.StreamWriter | None = None
        self._relay_task: asyncio.Task[None] | None = None
        # The gateway does not pipeline, so a new request shows that the last response is complete.
        self._is_response_pending = False

    @property
    def policy(self) -> Policy:
        return self._shared.policy_file.get_policy()

    async def serve_requests(self) -> None:
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                await self._read_proxy_header()
                while data := await self._reader.read(http1.READ_BYTES):
                    self._is_response_pending = False
                    with self._shared.budget.open_reservation() as reserve:
                        await self._handle_request(data, reserve)
        finally:
            self._close_upstream()
            self._writer.close()

    async def send_subrequest(self, request: Request) -> Response:
        request = replace(request, headers=request.headers.copy())
        request.headers.update({"connection": "close", "accept-encoding": "gzip"})
        request.headers.popall("content-encoding", None)
        async with asyncio.timeout(_SUBREQUEST_TIMEOUT_SECONDS):
            reader, writer = await self._connect_to_gateway()
            with closing(writer), self._shared.budget.open_reservation() as reserve:
                head = http1.serialize_request_head(request, len(request.body))
                writer.writelines([head, request.body])
                response = await http1.read_response(reader, reserve)
        encodings = response.headers.popall("content-encoding", [])
        response.body = response.body and decode_body(response.body, encodings)
        response.headers.popall("connection", None)
        return response

    async def _read_proxy_header(self) -> None:
        fixed = await self._reader.readexactly(_PROXY_FIXED_BYTES)
        fields = await self._reader.readexactly(int.from_bytes(fixed[14:16]))
        # The source address, the destination address, and then their ports.
        size = 4 if fixed[13] >> 4 == _PROXY_IPV4_FAMILY else 16
        self._proxy_header = fixed + fields
        self._address = str(ip_address(fields[size : 2 * size]))
        self._port = int.from_bytes(fields[2 * size + 2 : 2 * size + 4])

    async def _handle_request(self, data: bytes, reserve: Callable[[int], None]) -> None:
        message = http1.MessageParser(reserve, _allows_streaming)
        parser = httptools.HttpRequestParser(message)
        try:
            await self._read_request(parser, message, data)
        except DenialError as denial:
            self._send_denial(denial, *self._create_request(parser, message), is_closing=True)
            await self._discard_input()
            return
        handler, request = self._create_request(parser, message)
        wire_body = request.body
        try:
            _validate_upgrade(request)
            decoded_body = decode_body(wire_body, request.headers.getall("content-encoding", []))
            reserve(0 if decoded_body is wire_body else len(decoded_body))
            request.body = decoded_body
            response = await evaluate_request(handler, request, self)
        except DenialError as denial:
            # A client that is still uploading would report a write error in place of the denial.
            while not message.is_complete:
                await self._read_chunk(parser, message)
            self._send_denial(denial, handler, request)
            return
        if request.body != decoded_body:
            wire_body = request.body
            request.headers.popall("content-encoding", None)
        if not message.is_complete:
            await self._stream_request(request, parser, message)
        elif response:
            self._writer.write(http1.serialize_response(response, request.method))
            await self._writer.drain()
        elif "upgrade" in request.headers:
            await self._forward_upgrade(handler, request)
        else:
            await self._forward_request(request, wire_body)

    async def _read_request(
        self, parser: httptools.HttpRequestParser, message: http1.MessageParser, data: bytes
    ) -> None:
        http1.feed_parser(parser, data)
        while not (message.is_complete or message.has_prefix):
            if message.has_headers and "expect" in message.headers:
                del message.headers["expect"]
                self._writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            await self._feed_parser(parser)

    async def _feed_parser(self, parser: httptools.HttpRequestParser) -> None:
        if not (data := await self._reader.read(http1.READ_BYTES)):
            raise ConnectionError
        http1.feed_parser(parser, data)

    async def _read_chunk(
        self, parser: httptools.HttpRequestParser, message: http1.MessageParser
    ) -> bytes:
        """Return more of a streamed body, or nothing at its end."""
        while not (chunk := message.take_body()) and not message.is_complete:
            await self._feed_parser(parser)
        return chunk

    def _create_request(
        self, parser: httptools.HttpRequestParser, message: http1.MessageParser
    ) -> tuple[Handler, Request]:
        headers, target = message.headers, message.target
        if not target.startswith("/"):  # The absolute form.
            target = "/" + target.split("/", 3)[3]
        # A proxy at the origin would remove each header that `Connection` names.
        headers.popall("connection", None)
        headers.update({"connection": "upgrade"} if "upgrade" in headers else {})
        path, _, query = target.partition("?")
        host = headers["host"].partition(":")[0].lower().removesuffix(".")
        method = parser.get_method().decode()
        request = Request(method, host, self._port, path, query, headers, message.take_body())
        return load_handler(headers.pop(HANDLER_HEADER)), request

    async def _start_request(self) -> asyncio.StreamWriter:
        if not self._upstream:
            reader, self._upstream = await self._connect_to_gateway()
            self._relay_task = asyncio.create_task(self._relay_responses(reader))
        self._is_response_pending = True
        return self._upstream

    async def _forward_request(self, request: Request, wire_body: bytes) -> None:
        upstream = await self._start_request()
        upstream.writelines([http1.serialize_request_head(request, len(wire_body)), wire_body])
        await upstream.drain()

    async def _stream_request(
        self, request: Request, parser: httptools.HttpRequestParser, message: http1.MessageParser
    ) -> None:
        """Forward the prefix in `request.body`, and then the rest as it arrives."""
        upstream, length = await self._start_request(), request.headers.get("content-length")
        upstream.write(http1.serialize_request_head(request, int(length) if length else None))
        chunk = request.body
        while not upstream.is_closing():
            upstream.writelines([chunk] if length else http1.serialize_chunk(chunk))
            await upstream.drain()
            if not chunk:
                return
            chunk = await self._read_chunk(parser, message)
        raise ConnectionError

    async def _forward_upgrade(self, handler: Handler, request: Request) -> None:
        from clide.services.inspector import websocket  # Only some clients use it.

        async def evaluate_message(payload: bytes) -> bytes:
            message = replace(request, method=WEBSOCKET, body=payload)
            await evaluate_request(handler, message, self)
            return message.body

        self._close_upstream()
        reader, upstream = await self._connect_to_gateway()
        self._upstream, self._is_response_pending = upstream, True
        # With no extension negotiated, no message is compressed.
        request.headers.popall("sec-websocket-extensions", None)
        upstream.write(http1.serialize_request_head(request, 0))
        while (head := await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 103"):
            pass
        self._writer.write(head)
        self._relay_task = asyncio.create_task(self._relay_responses(reader))
        if not head.startswith(b"HTTP/1.1 101"):
            if head.startswith(b"HTTP/1.1 1"):
                raise ConnectionError("a later 101 would open a tunnel that is not inspected")
            return
        budget = self._shared.budget
        try:
            await websocket.forward_messages(self._reader, upstream, evaluate_message, budget)
        except DenialError as denial:
            self._close_upstream()
            _, error_json = self._report_denial(denial, handler, replace(request, method=WEBSOCKET))
            self._writer.write(websocket.serialize_denial(error_json))
            await self._discard_input()

    async def _relay_responses(self, reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while (data := await reader.read(http1.READ_BYTES)) and self._is_response_pending:
                self._writer.write(data)
                await self._writer.drain()
        if self._is_response_pending:
            self._writer.close()  # The end of the connection may delimit the response.
        self._close_upstream()

    async def _connect_to_gateway(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        path = str(self._shared.gateway_socket)
        reader, writer = await asyncio.open_unix_connection(path, limit=http1.READ_BYTES)
        writer.write(self._proxy_header)
        return reader, writer

    def _close_upstream(self) -> None:
        if self._upstream:
            self._upstream.transport.abort()
        if self._relay_task:
            self._relay_task.cancel()
        self._upstream = self._relay_task = None

    def _report_denial(
        self, denial: DenialError, handler: Handler, request: Request
    ) -> tuple[int, bytes]:
        return report_denial(denial, handler, request, self._address, self._shared.recorder)

    def _send_denial(
        self, denial: DenialError, handler: Handler, request: Request, *, is_closing: bool = False
    ) -> None:
        status, error_json = self._report_denial(denial, handler, request)
        headers = CIMultiDict({"content-type": "application/json"})
        headers.update({"connection": "close"} if is_closing else {})
        response = Response(status, headers, error_json)
        self._writer.write(http1.serialize_response(response, request.method))

    async def _discard_input(self) -> None:
        """Closing with unread input would reset the connection before the denial is read."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self._reader.read(http1.READ_BYTES):
                    pass
        raise ConnectionError


def _allows_streaming(headers: CIMultiDict[str]) -> bool:
    is_plain = "content-encoding" not in headers and "upgrade" not in headers
    return is_plain and load_handler(headers[HANDLER_HEADER]).reads_only_prefix


def _validate_upgrade(request: Request) -> None:
    upgrades = [value.lower() for value in request.headers.getall("upgrade", [])]
    has_body = (
        request.headers.get("content-length", "0") != "0" or "transfer-encoding" in request.headers
    )
    if upgrades and (upgrades != ["websocket"] or request.method != "GET" or has_body):
        detail = "only a GET with no body may be upgraded, and only to a WebSocket"
        raise DenialError(reasons.BODY_MALFORMED, detail, field="Upgrade", status=400)
