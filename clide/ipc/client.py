"""The blocking RPC client."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Generic

from clide.ipc import protocol
from clide.ipc.protocol import NoResponseError, ProgressCallback, Request, Result

SocketPath = str | os.PathLike[str]


class ResponseReader(Generic[Result]):
    """Reads the response to one request from a socket or a pipe."""

    def __init__(self, stream: IO[bytes], no_response_message: str) -> None:
        self.stream, self._no_response_message = stream, no_response_message

    def read_progress(self) -> Any:
        """Return the next line's value, for a method that always sends progress first."""
        return self._read_response().value

    def read_result(self, on_progress: ProgressCallback | None = None) -> Result:
        while not (response := self._read_response()).is_result:
            if on_progress:
                on_progress(response.value)
        result: Result = response.value
        return result

    def _read_response(self) -> protocol.Response:
        with map_connection_errors(self._no_response_message):
            return protocol.decode_response(self.stream.readline())


def send_request(
    path: SocketPath,
    request: Request[Result],
    *,
    timeout_seconds: float | None,
    on_progress: ProgressCallback | None = None,
    no_response_message: str | None = None,
) -> Result:
    """Return the result, or raise the server's error. `timeout_seconds` applies to each line."""
    message = no_response_message or describe_no_response(path)
    with (
        open_connection(path, timeout_seconds, message) as connection,
        start_request(connection, request, message) as responses,
    ):
        return responses.read_result(on_progress)


def send_notification(path: SocketPath, request: Request[Any]) -> None:
    """Neither block nor read the response. The socket queues it while the service is inactive."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        connection.connect(os.fspath(path))
        connection.send(protocol.encode_request(request))


@contextmanager
def open_connection(
    path: SocketPath, timeout_seconds: float | None, no_response_message: str
) -> Iterator[socket.socket]:
    with map_connection_errors(no_response_message):
        connection = socket.socket(socket.AF_UNIX)
    with connection:
        connection.settimeout(timeout_seconds)
        with map_connection_errors(no_response_message):
            connection.connect(os.fspath(path))
        yield connection


@contextmanager
def start_request(
    connection: socket.socket,
    request: Request[Result],
    no_response_message: str,
    *,
    is_buffered: bool = True,
) -> Iterator[ResponseReader[Result]]:
    """Without `is_buffered`, unread lines stay in the socket, where `select` sees them."""
    # A server that rejects the request may close first. Its error can still be read.
    with map_connection_errors(no_response_message), suppress(BrokenPipeError):
        connection.sendall(protocol.encode_request(request))
    stream: Any = connection.makefile("rb", buffering=-1 if is_buffered else 0)
    with stream:
        yield ResponseReader(stream, no_response_message)


def describe_no_response(path: SocketPath) -> str:
    return f"No response from {os.fspath(path)}. Run `clide status` and `clide logs`."


@contextmanager
def map_connection_errors(no_response_message: str) -> Iterator[None]:
    """Raise NoResponseError for an OSError, which becomes its `__cause__`."""
    try:
        yield
    except OSError as error:
        raise NoResponseError(no_response_message) from error
