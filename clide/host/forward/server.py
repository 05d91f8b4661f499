"""Listens on the host's loopback and proxies each connection into the box."""

import errno
import select
import socket
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import IO, NoReturn

from clide.lib.http import request_head
from clide.lib.http.request_head import ForwardOrigin
from clide.util.errors import ClideError, ConflictError

# Each costs a process on the host, and a page of the agent's can make the browser open them.
MAX_CONNECTION_COUNT = 64
_CHUNK_BYTES = 1 << 16
_HEAD_TIMEOUT_SECONDS = 30
_DRAIN_TIMEOUT_SECONDS = 1
_CAPACITY_TIMEOUT_SECONDS = 2
# On Windows, Ctrl+C does not interrupt select().
_SELECT_TIMEOUT_SECONDS = 0.5


def create_listeners(port: int) -> list[socket.socket]:
    """Listen on IPv4 and IPv6, because a browser may resolve *.localhost to either."""
    listeners = []
    try:
        listeners.append(socket.create_server(("127.0.0.1", port)))
        port = listeners[0].getsockname()[1]
        listeners.append(socket.create_server(("::1", port), family=socket.AF_INET6))
    except OSError as error:
        if listeners and error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
            return listeners  # This machine has no IPv6.
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error})"
        raise ConflictError(
            f"Port {port} on this machine {cause}. Choose another with --host-port."
        ) from None
    return listeners


def serve_forever(
    listeners: Sequence[socket.socket],
    site: ForwardOrigin,
    get_pump_command: Callable[[], list[str]],
) -> NoReturn:
    """`get_pump_command` returns a command that connects its stdio to the server in the box."""
    capacity = threading.Semaphore(MAX_CONNECTION_COUNT)

    def handle_connection(client: socket.socket) -> None:
        with client, suppress(OSError):
            _proxy_connection(client, site, get_pump_command)
        capacity.release()

    while True:
        for listener in select.select(listeners, [], [], _SELECT_TIMEOUT_SECONDS)[0]:
            with suppress(ConnectionAbortedError):
                client, _ = listener.accept()
                if capacity.acquire(timeout=_CAPACITY_TIMEOUT_SECONDS):
                    threading.Thread(target=handle_connection, args=(client,), daemon=True).start()
                else:
                    _reject_connection(client)


def _reject_connection(client: socket.socket) -> None:
    text = f"{MAX_CONNECTION_COUNT} connections are open, which is the limit. Close some pages."
    with client, suppress(OSError):
        client.sendall(request_head.build_response(HTTPStatus.SERVICE_UNAVAILABLE, text))
        client.setblocking(False)
        client.recv(_CHUNK_BYTES)  # Closing with unread data would reset the connection.


def _proxy_connection(
    client: socket.socket, site: ForwardOrigin, get_pump_command: Callable[[], list[str]]
) -> None:
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not (received := _receive_head(client)):
        return
    if local_response := request_head.check_request_head(received, site):
        _send_response(client, local_response)
        return
    try:
        command = get_pump_command()
    except ClideError as error:
        _send_response(client, request_head.build_response(HTTPStatus.BAD_GATEWAY, str(error)))
        return
    # Nothing from the box reaches the operator's terminal.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0
    ) as process:
        assert process.stdin
        assert process.stdout
        sender = threading.Thread(
            target=_copy_to_pipe, args=(received, client, process.stdin), daemon=True
        )
        sender.start()
        try:
            while chunk := process.stdout.read(_CHUNK_BYTES):
                client.sendall(chunk)
            client.shutdown(socket.SHUT_WR)
            sender.join(_DRAIN_TIMEOUT_SECONDS)
        finally:
            process.kill()
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
            sender.join()


def _receive_head(client: socket.socket) -> bytes:
    client.settimeout(_HEAD_TIMEOUT_SECONDS)
    received = b""
    while (
        request_head.HEAD_TERMINATOR not in received and len(received) < request_head.MAX_HEAD_BYTES
    ):
        chunk = client.recv(_CHUNK_BYTES)
        received += chunk
        if not chunk or not received[:1].isalpha():  # TLS, for example, waits for a reply.
            break
    client.settimeout(None)
    return received


def _send_response(client: socket.socket, response: bytes) -> None:
    client.sendall(response)
    client.shutdown(socket.SHUT_WR)
    # Closing with a body unread would reset the connection, and lose the response.
    client.settimeout(_DRAIN_TIMEOUT_SECONDS)
    while client.recv(_CHUNK_BYTES):
        pass


def _copy_to_pipe(chunk: bytes, client: socket.socket, pipe: IO[bytes]) -> None:
    with suppress(OSError), pipe:
        while chunk:
            chunk = chunk[pipe.write(chunk) :] or client.recv(_CHUNK_BYTES)
