"""Copies bytes between stdio and a socket, which lets the host reach it through `docker exec`."""

import os
import socket
import sys
import threading
import time
from contextlib import suppress

_CHUNK_BYTES = 1 << 16


def pump_stdio(connection: socket.socket, linger_seconds: float | None = None) -> None:
    """Return when the peer closes. With `linger_seconds`, exit that long after stdin ends."""
    threading.Thread(target=_copy_stdin, args=(connection, linger_seconds), daemon=True).start()
    with suppress(OSError):
        while chunk := connection.recv(_CHUNK_BYTES):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()


def _copy_stdin(connection: socket.socket, linger_seconds: float | None) -> None:
    with suppress(OSError):
        while chunk := os.read(0, _CHUNK_BYTES):
            connection.sendall(chunk)
        connection.shutdown(socket.SHUT_WR)
    if linger_seconds is not None:
        time.sleep(linger_seconds)
        os._exit(0)
