"""A connection to a runner. The runner has the agent's uid, so all of its output is untrusted."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from clide.ipc import runner as ipc_runner
from clide.services.chat.turns.validation import sanitize_line
from clide.util.errors import InvalidInputError

MAX_LINE_BYTES = 4 << 20
MAX_OUTPUT_BYTES = 32 << 20
READ_TIMEOUT_SECONDS = 60 * 60
MAX_ERROR_LENGTH = 600
_MAX_LINES_PER_SECOND = 5000
_LINES_PER_BATCH = 100
_START_TIMEOUT_SECONDS = 30
_EXIT_TIMEOUT_SECONDS = 5


class RunnerError(Exception):
    """The run cannot continue. The message tells the user why."""


class RunnerKilledError(RunnerError):
    def __init__(self) -> None:
        super().__init__(
            "The agent was terminated externally, such as by `clide halt`. Send it again."
        )


class RunnerConnection:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, supervisor_pid: int
    ) -> None:
        self._reader, self._writer = reader, writer
        # The root-owned ancestor of every process in this run.
        self.supervisor_pid = supervisor_pid
        self._line_count = self._received_bytes = 0

    def send_message(self, **fields: object) -> None:
        self._writer.write(ipc_runner.encode_line(fields))

    async def receive_message(self) -> Any:
        self._line_count += 1
        if not self._line_count % _LINES_PER_BATCH:
            await asyncio.sleep(_LINES_PER_BATCH / _MAX_LINES_PER_SECOND)
        try:
            async with asyncio.timeout(READ_TIMEOUT_SECONDS):
                line = await self._reader.readuntil()
            message = json.loads(line)
        except TimeoutError:
            raise RunnerError(
                "The agent produced no output for an hour, and was terminated."
            ) from None
        except (asyncio.IncompleteReadError, OSError):
            raise RunnerKilledError from None
        except (asyncio.LimitOverrunError, ValueError, RecursionError):
            raise create_protocol_error() from None
        self._received_bytes += len(line)
        if self._received_bytes > MAX_OUTPUT_BYTES:
            raise RunnerError(
                "The agent wrote over 32 MiB, and was terminated. Ask for a file instead."
            )
        match message:
            case {"rejection": str(reason)}:
                raise InvalidInputError(sanitize_line(reason, MAX_ERROR_LENGTH))
            case {"fault": str(fault)}:
                error_message = sanitize_line(fault, MAX_ERROR_LENGTH)
                raise RunnerError(f"The agent could not be run ({error_message}). Try again.")
        return message


def create_protocol_error() -> RunnerError:
    return RunnerError("The agent sent an invalid message, and was terminated. Try again.")


@asynccontextmanager
async def start_runner(socket_path: Path, **request: object) -> AsyncIterator[RunnerConnection]:
    """On exit, terminate the runner and its descendants, and wait until they have exited."""
    writer = None
    try:
        try:
            async with asyncio.timeout(_START_TIMEOUT_SECONDS):
                reader, writer = await asyncio.open_unix_connection(
                    socket_path, limit=MAX_LINE_BYTES
                )
                runner = RunnerConnection(reader, writer, int(await reader.readline()))
        except (OSError, ValueError):
            raise RunnerError("The box could not start the agent. See `clide doctor`.") from None
        runner.send_message(version=ipc_runner.VERSION, **request)
        try:
            yield runner
        finally:
            with suppress(OSError):
                writer.get_extra_info("socket").shutdown(socket.SHUT_WR)
                async with asyncio.timeout(_EXIT_TIMEOUT_SECONDS):
                    while await reader.read(MAX_LINE_BYTES):
                        pass
    finally:
        if writer:
            writer.transport.abort()
