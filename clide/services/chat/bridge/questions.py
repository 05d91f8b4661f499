"""Questions with buttons. Each accepts at most one answer, from the channel it was posted in."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from clide.services.chat.bridge.concurrency import BackgroundTasks
from clide.services.chat.bridge.markdown import (
    count_utf16_units,
    escape_invisible_characters,
    format_code_block,
    format_inline_code,
)
from clide.services.chat.bridge.message_sender import MessageSender
from clide.services.chat.platform import Button, ButtonPress, Sender
from clide.util import durations
from clide.util.errors import ConflictError, PermissionDeniedError

ANSWER_TIMEOUT_SECONDS = 10 * 60
_FOOTER_RESERVED_LENGTH = 500
_DETAIL_FILE_NAME = "request.txt"
_MAX_ATTEMPTS = 3
_SETTLED_CHECK_SECONDS = 2


class Question(NamedTuple):
    heading: str
    # Untrusted text. It is shown or attached in full.
    detail: str
    buttons: Sequence[Button]
    is_owner_only: bool = False
    # Returns the footer once the question has been settled outside this channel.
    check_settled: Callable[[], Awaitable[str | None]] | None = None


class Answer(NamedTuple):
    button: Button
    sender: Sender


@dataclass(frozen=True)
class _PendingQuestion:
    channel_id: str
    question: Question
    answer: asyncio.Future[Answer]


class QuestionManager:
    def __init__(self, message_sender: MessageSender, background_tasks: BackgroundTasks) -> None:
        self._message_sender, self._background_tasks = message_sender, background_tasks
        self._pending: dict[str, _PendingQuestion] = {}

    async def ask_question(self, channel_id: str, question: Question) -> Answer | None:
        key, loop = secrets.token_hex(12), asyncio.get_running_loop()
        pending = self._pending[key] = _PendingQuestion(channel_id, question, loop.create_future())
        buttons = [
            replace(candidate, value=f"{key}:{candidate.value}") for candidate in question.buttons
        ]
        message_id, footer = None, "The turn ended before an answer."
        try:
            text = await self._prepare_text(channel_id, question)
            timeout_notice = (
                "With no answer in"
                f" {durations.format_approximate_duration(ANSWER_TIMEOUT_SECONDS)}, it"
                " is refused."
            )
            message_id = await self._message_sender.send_message(
                channel_id, f"{text}\n{timeout_notice}", buttons, _MAX_ATTEMPTS
            )
            if settled_footer := await self._wait_for_answer(pending):
                footer = settled_footer
                return None
            if not pending.answer.done():
                footer = "Nobody answered before the timeout, so it was refused."
                return None
            answer = pending.answer.result()
            footer = f"{format_inline_code(answer.sender.name, 32)} chose: {answer.button.label}."
            return answer
        finally:
            del self._pending[key]
            if message_id:
                edit = partial(
                    self._message_sender.platform.edit_message,
                    channel_id,
                    message_id,
                    f"{text}\n{footer}",
                )
                self._background_tasks.start_task(
                    self._message_sender.call_with_retries(channel_id, edit, _MAX_ATTEMPTS)
                )

    def handle_press(self, press: ButtonPress, is_owner: bool) -> None:
        key, _, value = press.value.partition(":")
        pending = self._pending.get(key)
        buttons = (
            pending.question.buttons if pending and pending.channel_id == press.channel.id else ()
        )
        button = next((candidate for candidate in buttons if candidate.value == value), None)
        if not pending or not button or pending.answer.done():
            raise ConflictError("That question is no longer open, so the button did nothing.")
        if pending.question.is_owner_only and not is_owner:
            raise PermissionDeniedError("Only an owner can answer this question.")
        pending.answer.set_result(Answer(button, press.sender))

    @staticmethod
    async def _wait_for_answer(pending: _PendingQuestion) -> str | None:
        """Return a footer if the question was settled elsewhere before an answer or the timeout."""
        check_settled = pending.question.check_settled
        interval_seconds = _SETTLED_CHECK_SECONDS if check_settled else ANSWER_TIMEOUT_SECONDS
        for _ in range(ANSWER_TIMEOUT_SECONDS // interval_seconds):
            await asyncio.wait([pending.answer], timeout=interval_seconds)
            footer = await check_settled() if check_settled and not pending.answer.done() else None
            if pending.answer.done():
                break
            if footer:
                return footer
        return None

    async def _prepare_text(self, channel_id: str, question: Question) -> str:
        max_length = self._message_sender.platform.max_text_length - _FOOTER_RESERVED_LENGTH
        if len(question.detail) <= max_length:
            text = f"{question.heading}\n{format_code_block(question.detail)}"
            if count_utf16_units(text) <= max_length:
                return text
        # Never truncated: if the full detail cannot be attached, the question is not asked.
        await self._message_sender.send_file(
            channel_id,
            _DETAIL_FILE_NAME,
            escape_invisible_characters(question.detail).encode(),
            _MAX_ATTEMPTS,
        )
        return (
            f"{question.heading}\nIt is too long to show. Read {_DETAIL_FILE_NAME}, above, first."
        )
