"""MCP over stdin and stdout."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator
from typing import Any, BinaryIO, cast

from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp_types import INVALID_REQUEST, ErrorData, JSONRPCError
from msgspec import json

from clide.lib.relay import limits
from clide.lib.relay.callers import CallerRegistry
from clide.lib.relay.core import RelayCore
from clide.lib.relay.errors import RelayError
from clide.lib.relay.tools import RelayMcpServer

_EDGE_BYTES = 256
_ID_PATTERN = rb'"id"\s*:\s*(-?(?:0|[1-9][0-9]{0,17})|"[\w.:-]{1,100}")'
# Clients put the id before the parameters or after them.
_ID_AT_AN_EDGE = re.compile(rb"^\s*\{[^{[]*?%s\s*,|%s[^]}]*\}\s*$" % (_ID_PATTERN, _ID_PATTERN))


async def serve_stdio(core: RelayCore, callers: CallerRegistry, secret: str) -> None:
    async def read_lines() -> AsyncIterator[str]:
        while line := await asyncio.to_thread(_read_bounded_line, sys.stdin.buffer):
            try:
                if len(line) > limits.MAX_REQUEST_BYTES:
                    raise limits.build_too_large_error()
                limits.validate_json_depth(line, limits.MAX_REQUEST_DEPTH)
                text = _decode_line(line)
            except RelayError as error:
                await outgoing.send(SessionMessage(_build_error_response(line, error)))
            else:
                yield text

    tools = RelayMcpServer(core, lambda _: callers.identify_caller(secret))
    async with core.run(), stdio_server(cast(Any, read_lines())) as (incoming, outgoing):
        await tools.serve_streams(incoming, outgoing)


def _read_bounded_line(stream: BinaryIO) -> bytes:
    """Read one line. If it is too long, return only its start and its end."""
    line = chunk = stream.readline(limits.MAX_REQUEST_BYTES + 1)
    tail = b""
    while chunk and not chunk.endswith(b"\n"):
        chunk = stream.readline(65536)
        tail = (tail + chunk)[-_EDGE_BYTES:]
    return line + tail


def _decode_line(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        raise RelayError("invalid", "The request is not valid UTF-8. Encode it as UTF-8.") from None


def _build_error_response(line: bytes, error: RelayError) -> JSONRPCError:
    match = _ID_AT_AN_EDGE.search(line[:_EDGE_BYTES] + b"{}" + line[-_EDGE_BYTES:])
    return JSONRPCError(
        jsonrpc="2.0",
        id=json.decode(match[1] or match[2]) if match else None,
        error=ErrorData(code=INVALID_REQUEST, message=str(error)),
    )
