"""The blocking RPC server."""

import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from clide.ipc import protocol
from clide.ipc.protocol import Handler, Limits, Method, Params, ProgressCallback, Result
from clide.util.errors import ClideError


def bind_handler(
    method: Method[..., Params, Result],
    function: Callable[[Params, ProgressCallback], Result],
    *,
    validates_params: bool = True,
) -> Handler:
    """Turn `validates_params` off only for a trusted client, to avoid importing msgspec."""
    return Handler(method, function, validates_params)


def accept_request(listener: socket.socket, handlers: Sequence[Handler], limits: Limits) -> None:
    """Accept one connection, and handle one request on it."""
    with listener.accept()[0] as connection:
        handle_request(connection, handlers, limits)


def serve_in_threads(
    listener: socket.socket,
    handlers: Sequence[Handler],
    limits: Limits,
    max_client_count: int,
    log_command: str,
) -> NoReturn:
    """Handle each connection in a thread. Clients beyond `max_client_count` wait in the backlog."""
    slots = threading.BoundedSemaphore(max_client_count)

    def handle_connection(connection: socket.socket) -> None:
        try:
            handle_request(connection, handlers, limits)
        except Exception as exception:
            error = protocol.report_unexpected_exception(exception, log_command)
            with suppress(OSError):
                connection.sendall(protocol.encode_error(error))
        finally:
            connection.close()
            slots.release()

    while True:
        slots.acquire()
        threading.Thread(target=handle_connection, args=[listener.accept()[0]], daemon=True).start()


def handle_request(connection: socket.socket, handlers: Sequence[Handler], limits: Limits) -> bool:
    """Return whether `connection` can carry another request.

    The handler runs to its end even if the client disconnects. Its ClideError is sent to the
    client, and any other exception propagates.
    """
    is_connected = True

    def send_line(line: bytes) -> None:
        nonlocal is_connected
        try:
            if is_connected:
                connection.sendall(line)
        except OSError:
            is_connected = False

    connection.settimeout(limits.timeout_seconds)
    if not (line := _read_line(connection, limits)):
        return False
    try:
        if len(line) > limits.max_request_bytes:
            raise protocol.build_size_error(limits)
        handler, params = protocol.route_request(protocol.decode_request(line), handlers)
        result = handler.function(params, lambda step: send_line(protocol.encode_progress(step)))
    except ClideError as error:
        send_line(protocol.encode_error(error))
    else:
        send_line(protocol.encode_result(result))
    return is_connected and line.endswith(b"\n")


def _read_line(connection: socket.socket, limits: Limits) -> bytes:
    """A client sends nothing more until it has the response, so no buffered byte is lost."""
    with suppress(OSError), connection.makefile("rb") as stream:
        return stream.readline(limits.max_request_bytes + 1)
    return b""
