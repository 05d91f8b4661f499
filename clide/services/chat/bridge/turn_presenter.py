"""Shows a turn's events and result in its conversation."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from clide.services.chat.bridge.concurrency import describe_error
from clide.services.chat.bridge.context import BridgeContext
from clide.services.chat.bridge.markdown import format_code_block, format_inline_code
from clide.services.chat.bridge.outbox import Outbox
from clide.services.chat.bridge.questions import Question
from clide.services.chat.platform import Button, PlatformError
from clide.services.chat.turns import events
from clide.util.errors import ClideError, ServiceUnavailableError

_BUTTONS = (
    Button("Allow", "once", "yes"),
    Button("Accept all", "all"),
    Button("Refuse", "no", "no"),
)
# The agent blocks on its posts, and receives an error if one fails.
_MAX_POST_ATTEMPTS = 2


@dataclass
class ToolApproval:
    accepts_all: bool = False


class TurnPresenter:
    def __init__(
        self,
        context: BridgeContext,
        outbox: Outbox,
        approval: ToolApproval,
        save_session: Callable[[str], None],
        require_authorization: Callable[[], None],
    ) -> None:
        self._context, self._outbox, self._approval = context, outbox, approval
        self._save_session, self._require_authorization = save_session, require_authorization
        self._question_lock = asyncio.Lock()
        self._has_final_text = self._was_queued = False

    async def on_event(self, event: events.Event) -> None:
        outbox, message_sender = self._outbox, self._context.message_sender
        match event:
            case events.Session(session):
                self._save_session(session)
            case events.Queued(turns_ahead):
                self._was_queued = True
                outbox.stream.show_status(f"Waiting for a free agent, with {turns_ahead} ahead.")
            case events.Started():
                self._require_authorization()
                if self._was_queued:
                    outbox.stream.show_status("Working…")
            case events.Text(text):
                self._has_final_text |= bool(text.strip())
                outbox.stream.append_text(text)
            case events.ToolUse(tool, summary):
                self._has_final_text = False
                outbox.stream.show_status(f"Using {format_inline_code(f'{tool} {summary}', 100)}")
            case events.PostedText(text):
                await self._send_post(
                    lambda channel_id: message_sender.send_text(
                        channel_id, text, _MAX_POST_ATTEMPTS
                    )
                )
            case events.PostedFile(name, data):
                await self._send_post(
                    lambda channel_id: message_sender.send_file(
                        channel_id, name, data, _MAX_POST_ATTEMPTS
                    )
                )
            case events.HostRequested(request_id):
                self._context.background_tasks.start_task(self._request_owner_approval(request_id))

    async def request_permission(self, permission: events.PermissionRequest) -> bool:
        async with self._question_lock:
            if self._approval.accepts_all:
                return True
            question = Question(
                f"May the agent use {format_inline_code(permission.tool)}?",
                permission.detail,
                _BUTTONS,
            )
            channel_id = await self._outbox.wait_until_sent()
            try:
                answer = await self._context.questions.ask_question(channel_id, question)
            except (ClideError, PlatformError) as error:
                self._outbox.send_notice(
                    f"{format_inline_code(permission.tool)} was denied, as the request cannot be"
                    f" shown. {error}"
                )
                return False
            if not answer:
                return False
            choice = answer.button.value
            reason = f"{answer.button.label} for {permission.tool}"
            self._context.audit_logger.record_event(
                "chat", "answered", answer.sender, place=channel_id, reason=reason
            )
            self._approval.accepts_all = choice == "all"
            return choice != "no"

    def show_result(self, result: events.TurnResult) -> None:
        if result.state == "done":
            if not self._has_final_text:
                self._outbox.stream.append_text(f"\n\n{result.reply.strip() or 'Done.'}")
            self._outbox.end_stream(result.reply)
        elif result.state == "stopped":
            self._outbox.send_notice(f"The agent was stopped. {result.error_message or ''}".strip())
        else:
            cause = format_code_block(result.error_message or "It gave no reason.")
            self._outbox.send_notice(
                f"The agent failed. If this persists, `/reset` starts a new session.\n{cause}"
            )

    async def _send_post(self, call: Callable[[str], Awaitable[None]]) -> None:
        try:
            await self._outbox.enqueue_call(call)
        except PlatformError as error:
            raise ServiceUnavailableError(str(error)) from None

    async def _request_owner_approval(self, request_id: str) -> None:
        """Runs in the background, since the request outlives the turn."""
        try:
            await self._context.host_requests.handle_request(
                await self._outbox.wait_until_sent(), request_id
            )
        except Exception as error:
            self._outbox.send_notice(describe_error(error))
