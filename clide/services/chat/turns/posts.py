"""Routes `clide post` and `clide request` notifications to the turn that spawned the caller.

Each is one packet: a JSON object, plus an open file descriptor if it posts a file.
"""

import asyncio
import json
import logging
import os
import queue
import re
import socket
import stat
import struct
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

from clide.ipc import runner
from clide.ipc.posts import MAX_POST_LENGTH, NO_CONVERSATION_MESSAGE
from clide.services.chat.turns.dispatcher import TurnDispatcher
from clide.services.chat.turns.events import Event, HostRequested, PostedFile, PostedText
from clide.services.chat.turns.validation import replace_surrogates, sanitize_line
from clide.util.errors import ClideError, InvalidInputError, LimitExceededError, TooLargeError
from clide.util.processes import get_parent_pid

_MAX_CLOSE_BACKLOG = 2000

MAX_FILE_BYTES = 50 << 20
# Limits per turn.
MAX_POST_COUNT = 100
MAX_POSTED_BYTES = 200 << 20
_MAX_PACKET_BYTES = 6 * MAX_POST_LENGTH + 1024
# The kernel's limit. It would close any descriptors that are not received, in this thread.
_MAX_DESCRIPTOR_COUNT = 253
_MAX_PROCESS_DEPTH = 256
_RECEIVE_TIMEOUT_SECONDS = 5
_UCRED_STRUCT = struct.Struct("iII")

log = logging.getLogger(__name__)


class PostServer:
    def __init__(self, dispatchers: Mapping[int, TurnDispatcher], workspace: Path) -> None:
        """`dispatchers` maps the supervisor PID of each running turn to its dispatcher."""
        self._dispatchers, self._workspace = dispatchers, workspace

    def start_listening(self, listener: socket.socket) -> None:
        """Uses a reader callback, since an asyncio task would prevent the idle exit."""
        listener.setblocking(False)
        asyncio.get_running_loop().add_reader(listener, self._accept_connection, listener)

    def _accept_connection(self, listener: socket.socket) -> None:
        if is_close_backlog_full():
            loop = asyncio.get_running_loop()
            loop.remove_reader(listener)
            loop.call_later(1, self.start_listening, listener)
            return
        try:
            connection = listener.accept()[0]
        except OSError:
            return
        connection.setblocking(False)
        if (dispatcher := self._find_dispatcher(connection)) and dispatcher.has_capacity:
            handler_task = dispatcher.start_subtask(self._handle_connection(connection, dispatcher))
            handler_task.add_done_callback(lambda _: close_in_background(connection.detach()))
            return
        _send_response(
            connection,
            "Too many posts are waiting. Try again." if dispatcher else NO_CONVERSATION_MESSAGE,
        )
        close_in_background(connection.detach())

    def _find_dispatcher(self, connection: socket.socket) -> TurnDispatcher | None:
        credentials = connection.getsockopt(
            socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED_STRUCT.size
        )
        pid = _UCRED_STRUCT.unpack(credentials)[0]
        for _ in range(_MAX_PROCESS_DEPTH):
            if not pid or pid in self._dispatchers:
                break
            pid = get_parent_pid(pid)
        return self._dispatchers.get(pid)

    async def _handle_connection(
        self, connection: socket.socket, dispatcher: TurnDispatcher
    ) -> None:
        try:
            dispatcher.post_count += 1
            if dispatcher.post_count > MAX_POST_COUNT:
                raise LimitExceededError(
                    f"A turn may post {MAX_POST_COUNT} times. Put the rest in your reply."
                )
            with ExitStack() as stack:
                message, descriptors = await _receive_packet(connection, stack)
                # The turn's next file is read only after this one is delivered.
                async with dispatcher.post_lock:
                    await dispatcher.emit_event(
                        await self._parse_post(message, descriptors, dispatcher)
                    )
        except ClideError as error:
            _send_response(connection, str(error))
        except Exception:
            log.exception("Cannot deliver a post")
            _send_response(connection, "The post failed. Try again.")
        else:
            _send_response(connection, None)

    async def _parse_post(
        self, message: Any, descriptors: list[int], dispatcher: TurnDispatcher
    ) -> Event:
        match message, descriptors:
            case {"version": 1, "text": str(text)}, [] if (
                text.strip() and len(text) <= MAX_POST_LENGTH
            ):
                return PostedText(replace_surrogates(text))
            case {"version": 1, "request": str(request_id)}, [] if re.fullmatch(
                "[0-9a-f]{8}", request_id
            ):
                return HostRequested(request_id)
            case {"version": 1, "file": True}, [descriptor]:
                # The thread closes its own duplicate, since it outlives a cancelled turn.
                file = await asyncio.shield(
                    asyncio.to_thread(self._read_and_close_file, os.dup(descriptor))
                )
                dispatcher.posted_bytes += len(file.data)
                if dispatcher.posted_bytes > MAX_POSTED_BYTES:
                    raise LimitExceededError(
                        "A turn may post 200 MiB. Name the file in your reply instead."
                    )
                return file
        raise InvalidInputError("Invalid message on the post socket. Use `clide post`.")

    def _read_and_close_file(self, fd: int) -> PostedFile:
        try:
            return self._read_file(fd)
        finally:
            close_in_background(fd)

    def _read_file(self, fd: int) -> PostedFile:
        path, file_stat = Path(os.readlink(f"/proc/self/fd/{fd}")), os.fstat(fd)
        if not stat.S_ISREG(file_stat.st_mode) or not path.is_relative_to(self._workspace):
            raise InvalidInputError(f"Only a regular file inside {self._workspace} can be posted.")
        if file_stat.st_size > MAX_FILE_BYTES:
            raise TooLargeError(
                "The file is over 50 MiB. Split it, or name it in your reply instead."
            )
        try:
            data = os.pread(fd, file_stat.st_size, 0)
        except OSError as error:
            raise InvalidInputError(f"The file cannot be read. {error.strerror}.") from None
        return PostedFile(sanitize_line(path.name, 255) or "file", data)


async def _receive_packet(connection: socket.socket, stack: ExitStack) -> tuple[Any, list[int]]:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, readable.set)
    try:
        async with asyncio.timeout(_RECEIVE_TIMEOUT_SECONDS):
            await readable.wait()
        packet, descriptors, _, _ = socket.recv_fds(
            connection, _MAX_PACKET_BYTES, _MAX_DESCRIPTOR_COUNT
        )
        for descriptor in descriptors:
            stack.callback(close_in_background, descriptor)
        return json.loads(packet), descriptors
    except (OSError, ValueError, RecursionError):
        return None, []
    finally:
        loop.remove_reader(connection)


def _send_response(connection: socket.socket, error: str | None) -> None:
    with suppress(OSError):
        connection.send(runner.encode_line({"error": error}))


def close_in_background(fd: int) -> None:
    """For descriptors from the agent: closing a socket with SO_LINGER can block indefinitely."""
    _get_close_queue().put(fd)


def is_close_backlog_full() -> bool:
    """While true, accept nothing from the agent, or the service runs out of file descriptors."""
    return _get_close_queue().qsize() > _MAX_CLOSE_BACKLOG


@cache
def _get_close_queue() -> queue.SimpleQueue[int]:
    close_queue = queue.SimpleQueue[int]()

    def close_queued_descriptors() -> None:
        while True:
            with suppress(OSError):
                os.close(close_queue.get())

    threading.Thread(target=close_queued_descriptors, daemon=True).start()
    return close_queue
