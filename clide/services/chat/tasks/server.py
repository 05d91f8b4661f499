"""Handles the task requests of the portal and of `clide run`. See `clide.ipc.tasks`."""

import asyncio
import socket
from contextlib import nullcontext

from clide.ipc import aio, tasks
from clide.ipc.protocol import Limits
from clide.ipc.task_schemas import Task
from clide.ipc.tasks import BodyHeader
from clide.services.chat.tasks import submissions
from clide.services.chat.tasks.manager import TaskManager
from clide.services.chat.tasks.store import encode_task
from clide.util.errors import RequestTimeoutError
from clide.util.sizes import MIB

READ_TIMEOUT_SECONDS = 30
_MAX_LARGE_BODY_COUNT = 2
# Before the service's idle exit, but after its first agent has started.
_CLEANUP_DELAY_SECONDS = 5


class TaskServer:
    def __init__(self, manager: TaskManager) -> None:
        self._manager = manager
        # Each takes up to three times its size in memory. Further senders block.
        self._large_body_slots = asyncio.Semaphore(_MAX_LARGE_BODY_COUNT)

    async def start(self, listener: socket.socket) -> asyncio.Server:
        self._manager.schedule_cleanup(_CLEANUP_DELAY_SECONDS)
        handlers = [
            aio.bind_handler(tasks.SUBMIT, self._submit_task),
            aio.bind_handler(tasks.FOLLOW, self._follow_task),
            aio.bind_handler(tasks.SHOW, self._show_task),
            aio.bind_handler(tasks.STOP, self._stop_task),
            aio.bind_handler(tasks.DELETE, self._delete_task),
            aio.bind_handler(tasks.GET_FILE, self._get_file),
        ]
        return await aio.Server(handlers, Limits(1 << 16, READ_TIMEOUT_SECONDS)).start(listener)

    async def _submit_task(
        self, params: tasks.SubmitParams, connection: aio.Connection
    ) -> BodyHeader:
        return _set_task_body(connection, await self._receive_task(params, connection))

    async def _follow_task(
        self, params: tasks.SubmitParams, connection: aio.Connection
    ) -> BodyHeader:
        task = await self._receive_task(params, connection)

        async def stop_on_disconnect() -> None:
            await connection.wait_for_disconnect()
            await self._manager.stop_task(task.id)

        watcher = asyncio.create_task(stop_on_disconnect())
        try:
            return _set_task_body(connection, await self._manager.get_task(task.id, wait=None))
        finally:
            watcher.cancel()

    async def _show_task(self, params: tasks.ShowParams, connection: aio.Connection) -> BodyHeader:
        return _set_task_body(
            connection, await self._manager.get_task(params.id, params.wait_seconds)
        )

    async def _stop_task(self, params: tasks.TaskParams, connection: aio.Connection) -> BodyHeader:
        return _set_task_body(connection, await self._manager.stop_task(params.id))

    async def _delete_task(self, params: tasks.TaskParams, _: aio.Connection) -> BodyHeader:
        await self._manager.delete_task(params.id)
        return {"size": 0, "filename": None}

    async def _get_file(self, params: tasks.FileParams, connection: aio.Connection) -> BodyHeader:
        post, connection.response_body = await self._manager.open_posted_file(
            params.id, params.number
        )
        return {"size": post.size or 0, "filename": post.filename}

    async def _receive_task(self, params: tasks.SubmitParams, connection: aio.Connection) -> Task:
        async with self._large_body_slots if params.size > MIB else nullcontext():
            body = await _read_body(connection.reader, params.size)
            new_task, files = await asyncio.to_thread(submissions.parse_submission, body)
            return await self._manager.submit_task(params.user, new_task, files)


async def _read_body(reader: asyncio.StreamReader, size: int) -> bytearray:
    body = bytearray()
    try:
        while len(body) < size:
            async with asyncio.timeout(READ_TIMEOUT_SECONDS):
                body += await reader.readexactly(min(tasks.CHUNK_BYTES, size - len(body)))
    except TimeoutError:
        raise RequestTimeoutError("The body stopped arriving. Send it again.") from None
    return body


def _set_task_body(connection: aio.Connection, task: Task) -> BodyHeader:
    connection.response_body = body = encode_task(task)
    return {"size": len(body), "filename": None}
