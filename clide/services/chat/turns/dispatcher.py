"""Dispatches a runner's messages to the turn's listener, and returns permission decisions."""

import asyncio
import logging
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from clide.ipc.runner import MAX_TEXT_LENGTH, USAGE_FIELDS
from clide.services.chat.turns import validation
from clide.services.chat.turns.events import (
    Event,
    PermissionRequest,
    Session,
    Text,
    ToolUse,
    TurnListener,
)
from clide.services.chat.turns.runner_connection import (
    MAX_ERROR_LENGTH,
    RunnerConnection,
    RunnerError,
    create_protocol_error,
)
from clide.services.chat.turns.validation import replace_surrogates, sanitize_line

MAX_SUBTASK_COUNT = 32
MAX_PERMISSION_REQUEST_COUNT = 1000
_MAX_NAME_LENGTH = 100
_MAX_SUMMARY_LENGTH = 200
_MAX_METRIC_VALUE = 10**12

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunnerResult:
    reply: str
    error_message: str | None
    metrics: dict[str, float]


class TurnDispatcher:
    def __init__(self, runner: RunnerConnection, listener: TurnListener) -> None:
        self._runner, self._listener = runner, listener
        self._event_lock = asyncio.Lock()
        self._subtasks: set[asyncio.Task[None]] = set()
        self._session, self._permission_request_count = "", 0
        self.post_lock = asyncio.Lock()
        self.post_count = self.posted_bytes = 0

    async def dispatch_until_finished(self) -> RunnerResult:
        try:
            while not (result := await self._handle_message(await self._runner.receive_message())):
                pass
            return result
        finally:
            for subtask in self._subtasks:
                subtask.cancel()

    async def emit_event(self, event: Event) -> None:
        async with self._event_lock:
            await self._listener.on_event(event)

    @property
    def has_capacity(self) -> bool:
        return len(self._subtasks) < MAX_SUBTASK_COUNT

    def start_subtask(self, subtask: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `subtask` concurrently with the turn. It is cancelled when the turn ends."""
        task = asyncio.create_task(subtask)
        self._subtasks.add(task)
        task.add_done_callback(self._subtasks.discard)
        return task

    async def _handle_message(self, message: Any) -> RunnerResult | None:
        match message:
            case {"text": str(text)} if len(text) <= MAX_TEXT_LENGTH:
                await self.emit_event(Text(replace_surrogates(text)))
            case {"session": str(session)} if validation.SESSION_ID_PATTERN.fullmatch(session):
                if session != self._session:
                    self._session = session
                    await self.emit_event(Session(session))
            case {"tool": str(tool), "brief": str(summary)}:
                name = sanitize_line(tool, _MAX_NAME_LENGTH)
                await self.emit_event(ToolUse(name, sanitize_line(summary, _MAX_SUMMARY_LENGTH)))
            case {"ask": str(request_id), "tool": str(tool), "detail": str(detail)} if (
                len(request_id) <= _MAX_NAME_LENGTH and len(detail) <= MAX_TEXT_LENGTH
            ):
                self._handle_permission_request(
                    request_id,
                    PermissionRequest(
                        sanitize_line(tool, _MAX_NAME_LENGTH), replace_surrogates(detail)
                    ),
                )
            case {"end": {"reply": str(reply), "problem": str() | None as error_message}}:
                metrics = message["end"]
                return RunnerResult(
                    replace_surrogates(reply[: 2 * MAX_TEXT_LENGTH]),
                    None
                    if error_message is None
                    else sanitize_line(error_message, MAX_ERROR_LENGTH),
                    {
                        name: metrics[name]
                        for name in USAGE_FIELDS
                        if _is_valid_metric(metrics.get(name))
                    },
                )
            case _:
                raise create_protocol_error()
        return None

    def _handle_permission_request(self, request_id: str, permission: PermissionRequest) -> None:
        self._permission_request_count += 1
        if self._permission_request_count > MAX_PERMISSION_REQUEST_COUNT:
            raise RunnerError(
                f"The agent requested permission over {MAX_PERMISSION_REQUEST_COUNT:,} times, and"
                " was terminated. Split the task."
            )
        if self.has_capacity:
            self.start_subtask(self._respond_to_permission_request(request_id, permission))
        else:
            self._runner.send_message(ask=request_id, allow=False)

    async def _respond_to_permission_request(
        self, request_id: str, permission: PermissionRequest
    ) -> None:
        try:
            is_allowed = await self._listener.request_permission(permission)
        except Exception:
            log.exception("Cannot request a permission")
            is_allowed = False
        self._runner.send_message(ask=request_id, allow=is_allowed)


def _is_valid_metric(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < _MAX_METRIC_VALUE
