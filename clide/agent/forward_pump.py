"""Connects stdin and stdout to a loopback port, for `clide forward`."""

import socket
import sys
from contextlib import suppress
from http import HTTPStatus

from clide.ipc.pump import pump_stdio
from clide.lib.http.request_head import build_response

# The engine cannot distinguish a half-closed client from a closed one, and a stream may never end.
_LINGER_SECONDS = 10


def pump_port(port: int) -> None:
    if connection := _connect_to_loopback(port):
        pump_stdio(connection, _LINGER_SECONDS)
        return
    text = f"Nothing in the box listens on port {port}. Start the server, and load this again."
    sys.stdout.buffer.write(build_response(HTTPStatus.BAD_GATEWAY, text))


def _connect_to_loopback(port: int) -> socket.socket | None:
    for address in ("127.0.0.1", "::1"):
        with suppress(OSError):
            connection = socket.create_connection((address, port))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
    return None
