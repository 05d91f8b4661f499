"""The task API. The chat service runs the tasks, and bodies are streamed through in chunks."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from clide.ipc import aio, protocol, tasks
from clide.ipc.task_schemas import NewTask, Task
from clide.lib.chat.attachment_limits import MAX_ATTACHMENT_BYTES
from clide.services.portal.api import Caller, Operation, get_content_length
from clide.util.errors import InvalidInputError, ServiceUnavailableError
from clide.util.sizes import MIB

_RESPONSE_TIMEOUT_SECONDS = tasks.MAX_WAIT_SECONDS + 60
_MAX_ID_LENGTH = 100


class TaskApi:
    def __init__(self, socket_path: Path) -> None:
        self._socket_path = socket_path

    def get_operations(self) -> list[Operation]:
        task_path = "/api/ingest/{task}"
        return [
            Operation(
                "POST",
                "/api/ingest",
                self._start_task,
                passthrough_types=(NewTask, Task),
                status=202,
            ),
            Operation(
                "GET",
                task_path,
                self._show_task,
                passthrough_types=(None, Task),
                query_parameters=("wait",),
            ),
            Operation("POST", f"{task_path}/stop", self._stop_task, passthrough_types=(None, Task)),
            Operation("DELETE", task_path, self._delete_task),
            Operation("GET", f"{task_path}/files/{{number}}", self._download_posted_file),
        ]

    async def _start_task(self, caller: Caller, request: Request) -> Response:
        """Submit a prompt to an agent, with up to 20 attachments and 50 MiB."""
        too_large_message = (
            f"The body is over {tasks.MAX_BODY_BYTES // MIB} MiB."
            f" Attach at most {MAX_ATTACHMENT_BYTES // MIB} MiB, and copy the rest into the"
            " project."
        )
        size = get_content_length(request, tasks.MAX_BODY_BYTES, too_large_message)
        return await self._forward_request(tasks.SUBMIT(caller.user, size), 202, request)

    async def _show_task(self, task: str, wait: str | None) -> Response:
        """Get a task's state and result.

        With `wait`, block until the task ends, for up to that many seconds (0 to 60).
        """
        wait = "0" if wait is None else wait
        if not re.fullmatch(r"[0-9]{1,2}", wait) or int(wait) > tasks.MAX_WAIT_SECONDS:
            raise InvalidInputError(
                f"`wait` must be from 0 to {tasks.MAX_WAIT_SECONDS} seconds. Poll to wait longer."
            )
        return await self._forward_request(tasks.SHOW(task[:_MAX_ID_LENGTH], int(wait)))

    async def _stop_task(self, task: str) -> Response:
        """Stop a queued or running task, and return it."""
        return await self._forward_request(tasks.STOP(task[:_MAX_ID_LENGTH]))

    async def _delete_task(self, task: str) -> None:
        """Delete a task that has ended, with its attachments and posts."""
        await self._forward_request(tasks.DELETE(task[:_MAX_ID_LENGTH]))

    async def _download_posted_file(self, task: str, number: str) -> Response:
        """Download a file that the agent posted. `number` is the post's `file`."""
        return await self._forward_request(
            tasks.GET_FILE(task[:_MAX_ID_LENGTH], number[:_MAX_ID_LENGTH])
        )

    async def _forward_request(
        self,
        rpc_request: protocol.Request[tasks.BodyHeader],
        status: int = 200,
        request: Request | None = None,
    ) -> Response:
        try:
            reader, writer = await asyncio.open_unix_connection(self._socket_path)
            try:
                writer.write(protocol.encode_request(rpc_request))
                header = await _read_response_header(reader, writer, request)
            except BaseException:
                writer.transport.abort()
                raise
        except OSError:
            message = "No response from the chat service, which runs tasks. See `clide logs`."
            raise ServiceUnavailableError(message) from None
        if not header["size"]:
            writer.close()
        headers = {"Content-Length": str(header["size"]), "Content-Type": "application/json"}
        if header["filename"] is not None:
            headers["Content-Type"] = "application/octet-stream"
            name = quote(header["filename"])
            headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{name}"
        return StreamingResponse(_stream_response_body(reader, writer), status, headers)


async def _read_response_header(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: Request | None
) -> tasks.BodyHeader:
    """Send the body concurrently: the service may respond early, as when the client stalls."""
    header_task: asyncio.Task[tasks.BodyHeader] = asyncio.create_task(aio.read_result(reader))
    pending_tasks = [
        header_task,
        *([asyncio.create_task(_forward_body(request, writer))] if request else []),
    ]
    try:
        if request:
            for finished_task in (
                await asyncio.wait(pending_tasks, return_when=asyncio.FIRST_COMPLETED)
            )[0]:
                finished_task.result()
        return await asyncio.wait_for(header_task, _RESPONSE_TIMEOUT_SECONDS)
    finally:
        for task in pending_tasks:
            task.cancel()


async def _forward_body(request: Request, writer: asyncio.StreamWriter) -> None:
    # The reader detects a closed connection. For that, uvloop raises RuntimeError here.
    with suppress(ConnectionError, RuntimeError):
        async for chunk in request.stream():
            writer.write(chunk)
            await writer.drain()


async def _stream_response_body(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> AsyncIterator[bytes]:
    try:
        while chunk := await reader.read(tasks.CHUNK_BYTES):
            yield chunk
    finally:
        writer.close()
