"""HTTP/1.1 between the gateway and the inspector. HAProxy has already normalized each message."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

import httptools
from multidict import CIMultiDict

from clide.services.inspector.bodies import MAX_BODY_BYTES, create_size_error
from clide.services.inspector.messages import Request, Response

READ_BYTES = 256 * 1024
PREFIX_BYTES = 8 * 2**20
_FRAMING_HEADERS = ("content-length", "transfer-encoding", "expect", "trailer")


class MessageParser:
    """Collects one message. `on_body_bytes` gets each chunk's length, and may raise.

    If `allows_streaming` is true for the headers, the body has no size limit, and the caller must
    take each chunk once `has_prefix` is true.
    """

    def __init__(
        self,
        on_body_bytes: Callable[[int], None],
        allows_streaming: Callable[[CIMultiDict[str]], bool] = lambda _: False,
    ) -> None:
        self.target = ""
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.has_headers = self.has_prefix = self.is_complete = self._is_streamed = False
        self._allows_streaming = allows_streaming
        self._chunks: list[bytes] = []
        self._body_length, self._on_body_bytes = 0, on_body_bytes

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise ConnectionError("the gateway does not pipeline messages")

    def on_url(self, chunk: bytes) -> None:
        self.target += chunk.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.has_headers:  # Trailers are dropped.
            self.headers.add(name.decode("latin-1"), value.decode("latin-1"))

    def on_headers_complete(self) -> None:
        self.has_headers, self._is_streamed = True, self._allows_streaming(self.headers)
        if not self._is_streamed and int(self.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise create_size_error()

    def on_body(self, chunk: bytes) -> None:
        if not self.has_prefix:
            self._body_length += len(chunk)
            if self._body_length > MAX_BODY_BYTES:
                raise create_size_error()
            self._on_body_bytes(len(chunk))
            self.has_prefix = self._is_streamed and self._body_length >= PREFIX_BYTES
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.is_complete = True

    def take_body(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def feed_parser(
    parser: httptools.HttpRequestParser | httptools.HttpResponseParser, data: bytes
) -> None:
    """Raise a callback's own exception, and ConnectionError for malformed HTTP."""
    try:
        with suppress(httptools.HttpParserUpgrade):
            parser.feed_data(data)
    except httptools.HttpParserCallbackError as error:
        raise error.__context__ or error from None
    except httptools.HttpParserError as error:
        raise ConnectionError(str(error)) from None


async def read_response(
    reader: asyncio.StreamReader, on_body_bytes: Callable[[int], None]
) -> Response:
    """Read the response to a request that had `Connection: close` and was not a HEAD."""
    while (head := await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 1"):
        pass
    message = MessageParser(on_body_bytes)
    parser = httptools.HttpResponseParser(message)
    feed_parser(parser, head)
    while not message.is_complete and (data := await reader.read(READ_BYTES)):
        feed_parser(parser, data)
    is_delimited = "content-length" in message.headers or "transfer-encoding" in message.headers
    if is_delimited and not message.is_complete:
        raise ConnectionError("the response is truncated")
    return Response(parser.get_status_code(), message.headers, message.take_body())


def serialize_request_head(request: Request, body_length: int | None) -> bytes:
    """With no `body_length`, the body is chunked."""
    target = request.path + ("?" + request.query if request.query else "")
    framing = "transfer-encoding: chunked"
    if body_length is not None:
        has_body = body_length or request.method not in ("GET", "HEAD")
        framing = f"content-length: {body_length}" if has_body else ""
    return _serialize_head(f"{request.method} {target} HTTP/1.1", request.headers, framing)


def serialize_chunk(data: bytes) -> list[bytes]:
    """Empty `data` ends a chunked body."""
    return [b"%x\r\n" % len(data), data, b"\r\n"]


def serialize_response(response: Response, request_method: str) -> bytes:
    has_body = response.status not in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)
    framing = f"content-length: {len(response.body)}" if has_body else ""
    head = _serialize_head(f"HTTP/1.1 {response.status} ", response.headers, framing)
    return head + response.body * (has_body and request_method != "HEAD")


def _serialize_head(start_line: str, headers: CIMultiDict[str], framing: str) -> bytes:
    lines = [start_line]
    lines += [f"{n}: {value}" for n, value in headers.items() if n.lower() not in _FRAMING_HEADERS]
    lines += [framing] if framing else []
    if any("\r" in line or "\n" in line for line in lines):
        raise ValueError("a request target or header contains a line break")
    return "\r\n".join([*lines, "", ""]).encode("latin-1")
