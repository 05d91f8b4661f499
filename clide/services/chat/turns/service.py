"""Implements `TurnExecutor` through the root spawner, which starts each runner as the agent."""

import asyncio
import socket
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final, TypeVar

from clide.ipc.runner import MAX_OUTPUT_LENGTH
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.guard.context import AGENT_BIN_DIRECTORY, WORKSPACE
from clide.runtime import paths
from clide.services.chat.turns import runner_connection, validation
from clide.services.chat.turns.dispatcher import RunnerResult, TurnDispatcher
from clide.services.chat.turns.events import (
    Queued,
    ShellResult,
    Started,
    Turn,
    TurnListener,
    TurnResult,
)
from clide.services.chat.turns.posts import PostServer
from clide.services.chat.turns.queue import QueueEntry, TurnQueue
from clide.services.chat.turns.runner_connection import RunnerError, RunnerKilledError
from clide.services.chat.turns.validation import replace_surrogates
from clide.util.errors import ClideError, ServiceUnavailableError

SHELL_TIMEOUT_SECONDS = 120
_VALIDATION_TIMEOUT_SECONDS = 30
_MAX_CONCURRENT_VALIDATIONS = 4
_TRUNCATION_NOTICE = "\n[Output truncated.]"

Result = TypeVar("Result")


@dataclass(frozen=True)
class TurnPaths:
    spawner_socket: Path = paths.TURNS_SOCKET
    workspace: Path = Path(WORKSPACE)
    agents_directory: Path = Path(AGENT_BIN_DIRECTORY)
    status_file: Path = paths.STATUS


class TurnService:
    def __init__(self, recorder: AuditLogger, paths: TurnPaths | None = None) -> None:
        self._recorder, self._paths = recorder, paths or TurnPaths()
        # Shell commands have a separate queue, so that one can inspect a running turn.
        self._turn_queue, self._shell_queue = TurnQueue(), TurnQueue()
        self._validation_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_VALIDATIONS)
        self._dispatchers: dict[int, TurnDispatcher] = {}

    def serve_posts(self, listener: socket.socket) -> None:
        PostServer(self._dispatchers, self._paths.workspace).start_listening(listener)

    async def validate_options(self, agent: str, mode: str, working_directory: str) -> str:
        validation.require_agent_ready(
            agent, mode, self._paths.agents_directory, self._paths.status_file
        )
        validation.validate_directory_length(working_directory)
        if not working_directory:
            return ""
        # Only the agent's uid is guaranteed to have access to the workspace.
        with suppress(RunnerError, TimeoutError):
            async with (
                self._validation_semaphore,
                asyncio.timeout(_VALIDATION_TIMEOUT_SECONDS),
                runner_connection.start_runner(
                    self._paths.spawner_socket, directory=working_directory
                ) as connection,
            ):
                match await connection.receive_message():
                    case {"end": {"directory": str(resolved_directory)}} if (
                        validation.is_safe_relative_path(resolved_directory)
                    ):
                        return resolved_directory
        raise ServiceUnavailableError("Cannot check the working directory. Try again.")

    async def run_turn(self, turn: Turn, listener: TurnListener) -> TurnResult:
        validation.require_agent_ready(
            turn.agent, turn.mode, self._paths.agents_directory, self._paths.status_file
        )
        validation.validate_turn(turn)
        with self._turn_queue.enqueue_entry(turn.conversation_id) as entry:
            if not entry.started.is_set():
                await listener.on_event(Queued(self._turn_queue.count_entries_ahead(entry)))
                await _await_unless_stopped(entry, entry.started.wait())
            if entry.stopped.is_set():
                return TurnResult("stopped", error_message=entry.stop_reason)
            return await self._execute_turn(turn, listener, entry)

    async def run_shell_command(
        self, conversation_id: str, user: str, working_directory: str, command: str
    ) -> ShellResult:
        validation.validate_directory_length(working_directory)
        validation.validate_command_length(command)
        chunks: list[str] = []
        with self._shell_queue.enqueue_entry(conversation_id) as entry:
            if not await _await_unless_stopped(entry, entry.started.wait()):
                return ShellResult(None, "")
            start_time, verdict, status = time.monotonic(), "stopped", None
            try:
                with suppress(TimeoutError):
                    status = await _await_unless_stopped(
                        entry, self._stream_shell_command(working_directory, command, chunks)
                    )
                if status is not None:
                    verdict = "failed" if status else "done"
            except ClideError:
                verdict = "failed"
                raise
            except RunnerError as error:
                chunks.append(f"\n{error}")
                if isinstance(error, RunnerKilledError):
                    self._stop_waiting(error)
            finally:
                self._record_audit_event(
                    verdict, start_time, conversation=conversation_id, user=user, agent="shell"
                )
        output = "".join(chunks)
        return ShellResult(
            status,
            output[:MAX_OUTPUT_LENGTH] + _TRUNCATION_NOTICE * (len(output) > MAX_OUTPUT_LENGTH),
        )

    def stop_conversation(self, conversation_id: str) -> bool:
        return self._turn_queue.stop_conversation(
            conversation_id
        ) | self._shell_queue.stop_conversation(conversation_id)

    @property
    def queue_counts(self) -> tuple[int, int]:
        return len(self._turn_queue.running), len(self._turn_queue.waiting)

    async def _execute_turn(
        self, turn: Turn, listener: TurnListener, entry: QueueEntry
    ) -> TurnResult:
        start_time, runner_result, result = time.monotonic(), None, TurnResult("failed")
        try:
            runner_result = await _await_unless_stopped(entry, self._stream_turn(turn, listener))
            result = _build_turn_result(turn.agent, runner_result)
        except RunnerKilledError as error:
            result = TurnResult("stopped", error_message=str(error))
            self._stop_waiting(error)
        except RunnerError as error:
            result = TurnResult("failed", error_message=str(error))
        except asyncio.CancelledError:
            result = TurnResult("stopped")
            raise
        finally:
            self._record_audit_event(
                result.state,
                start_time,
                conversation=turn.conversation_id,
                user=turn.user,
                agent=turn.agent,
                mode=turn.mode,
                **(runner_result.metrics if runner_result else {}),
            )
        return replace(result, seconds=time.monotonic() - start_time)

    async def _stream_turn(self, turn: Turn, listener: TurnListener) -> RunnerResult:
        fields = {"agent": turn.agent, "mode": turn.mode, "prompt": replace_surrogates(turn.prompt)}
        request = fields | {"session": turn.session, "skill": turn.skill}
        async with runner_connection.start_runner(
            self._paths.spawner_socket, directory=turn.working_directory, turn=request
        ) as connection:
            await listener.on_event(Started())
            dispatcher = self._dispatchers[connection.supervisor_pid] = TurnDispatcher(
                connection, listener
            )
            try:
                return await dispatcher.dispatch_until_finished()
            finally:
                del self._dispatchers[connection.supervisor_pid]

    async def _stream_shell_command(
        self, working_directory: str, command: str, chunks: list[str]
    ) -> int:
        length = 0
        async with (
            runner_connection.start_runner(
                self._paths.spawner_socket,
                directory=working_directory,
                shell=replace_surrogates(command),
            ) as connection,
            asyncio.timeout(SHELL_TIMEOUT_SECONDS),
        ):
            while True:
                match await connection.receive_message():
                    case {"text": str(text)} if length <= MAX_OUTPUT_LENGTH:
                        chunks.append(replace_surrogates(text))
                        length += len(text)
                    case {"end": {"status": int(status)}} if 0 <= status < 256:
                        return status
                    case _:
                        raise runner_connection.create_protocol_error()

    def _stop_waiting(self, error: RunnerKilledError) -> None:
        """Otherwise the next queued turn would start right after a halt."""
        for entry in (*self._turn_queue.waiting, *self._shell_queue.waiting):
            entry.request_stop(str(error))

    def _record_audit_event(self, verdict: str, start_time: float, **fields: str | float) -> None:
        seconds = round(time.monotonic() - start_time, 1)
        self._recorder.record_event("turn", verdict, seconds=seconds, **fields)


def _build_turn_result(agent: str, runner_result: RunnerResult | None) -> TurnResult:
    if not runner_result:
        return TurnResult("stopped")
    error_message = (
        None
        if runner_result.error_message is None
        else f"{agent} failed. {runner_result.error_message}"
    )
    state: Final = "failed" if error_message else "done"
    return TurnResult(
        state, runner_result.reply, error_message, cost_usd=runner_result.metrics.get("cost_usd")
    )


async def _await_unless_stopped(
    entry: QueueEntry, coroutine: Coroutine[Any, Any, Result]
) -> Result | None:
    """In either case, `coroutine` has finished its cleanup when this returns."""
    work_task, stop_task = asyncio.create_task(coroutine), asyncio.create_task(entry.stopped.wait())
    try:
        await asyncio.wait([work_task, stop_task], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stop_task.cancel()
        work_task.cancel()
        await asyncio.wait([work_task])
    return None if work_task.cancelled() else work_task.result()
