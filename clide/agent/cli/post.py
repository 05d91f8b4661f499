"""`clide post`. The chat service identifies the conversation by this process's ancestry."""

import json
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clide.ipc.posts import MAX_POST_LENGTH, NO_CONVERSATION_MESSAGE
from clide.runtime import on_demand, paths
from clide.util.errors import (
    ClideError,
    InvalidInputError,
    ServiceUnavailableError,
    escape_text,
    quote_text,
)

_NOTIFICATION_TIMEOUT_SECONDS = 10


def post_text(text: str) -> None:
    if not text.strip() or len(text) > MAX_POST_LENGTH:
        raise InvalidInputError(
            f"Give 1 to {MAX_POST_LENGTH:,} characters, or post a file with --file."
        )
    _send_post({"text": text})


def post_file(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError as error:
        raise InvalidInputError(
            f"{quote_text(path)}: {error.strerror}. Name a file in /workspace."
        ) from None
    _send_post({"file": True}, [descriptor])


def announce_request(request_id: str) -> None:
    """Errors are ignored: outside a turn there is no conversation, and the request stays valid."""
    with suppress(ClideError):
        _send_post({"request": request_id}, timeout_seconds=_NOTIFICATION_TIMEOUT_SECONDS)


def _send_post(
    message: dict[str, object],
    descriptors: Sequence[int] = (),
    timeout_seconds: float | None = None,
) -> None:
    if on_demand.is_inactive("chat"):
        raise ServiceUnavailableError(NO_CONVERSATION_MESSAGE)
    packet = json.dumps({"version": 1, **message}, ensure_ascii=False).encode(errors="replace")
    if error := send_packet(paths.POSTS_SOCKET, packet, descriptors, timeout_seconds):
        raise ClideError(escape_text(error))


def send_packet(
    socket_path: Path, packet: bytes, descriptors: Sequence[int], timeout_seconds: float | None
) -> str | None:
    """Return the service's error message, or None on success."""
    with (
        suppress(OSError, ValueError),
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection,
    ):
        connection.settimeout(timeout_seconds)
        connection.connect(str(socket_path))
        # The service may send an error and close the socket before or after this call.
        with suppress(ConnectionError):
            socket.send_fds(connection, [packet], descriptors)
        try:
            response = connection.recv(4096)
        except ConnectionResetError:
            response = connection.recv(4096)
        error: str | None = json.loads(response)["error"]
        return error
    return "No response from the chat service, so this may not have been posted. Try again."
