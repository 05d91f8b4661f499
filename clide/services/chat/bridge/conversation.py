"""One conversation. Its turns run sequentially, and each resumes the previous turn's session."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from clide.lib.chat.attachment_limits import MAX_ATTACHMENT_BYTES, MAX_FILE_COUNT
from clide.services.chat.bridge.concurrency import BackgroundTasks, describe_error
from clide.services.chat.bridge.context import BridgeContext
from clide.services.chat.bridge.markdown import format_code_block, format_inline_code
from clide.services.chat.bridge.outbox import Outbox
from clide.services.chat.bridge.store import ConversationRecord
from clide.services.chat.bridge.turn_presenter import ToolApproval, TurnPresenter
from clide.services.chat.inbox.store import append_attachment_paths
from clide.services.chat.platform import Attachment, Event, Message, Sender
from clide.services.chat.turns.events import Turn
from clide.util import sizes
from clide.util.errors import (
    ClideError,
    InvalidInputError,
    LimitExceededError,
    PermissionDeniedError,
)

MAX_QUEUED_MESSAGE_COUNT = 20
MAX_HELD_MESSAGE_COUNT = 50
_RESTART_NOTICE = (
    "A restart interrupted this turn and dropped any queued messages. The agent may have done"
    " part of the work. Send another message to continue."
)

# Raises `ClideError` if the sender is no longer authorized.
AuthorizationCheck = Callable[[], None]


@dataclass(frozen=True)
class Prompt:
    text: str
    attachments: Sequence[Attachment] = ()
    stored_paths: Sequence[Path] = ()
    skill: str | None = None


class Conversation:
    def __init__(self, context: BridgeContext, record: ConversationRecord) -> None:
        self._context, self.record = context, record
        self.id = f"{context.platform.name}:{record.key}"
        self.outbox = Outbox(context.message_sender, context.background_tasks)
        self.approval = ToolApproval()
        self.held_prompts: list[tuple[Prompt, AuthorizationCheck]] = []
        self.parent_id: str | None = None
        self._last_job_number = 0
        self._jobs, self._job_lock = BackgroundTasks(), asyncio.Lock()
        if record.channel_id:
            self.outbox.set_channel(record.channel_id)

    @property
    def job_count(self) -> int:
        """The number of running and queued jobs."""
        return len(self._jobs.tasks)

    @property
    def mode(self) -> str:
        config = self._context.config()
        return self.record.mode if self.record.mode in config.modes else config.mode

    def submit_prompt(self, event: Event, prompt: Prompt) -> None:
        self._enqueue_turn(event.sender, prompt, [self._create_authorization_check(event)])

    def submit_shell_command(
        self, sender: Sender, command: str, require_authorization: AuthorizationCheck
    ) -> None:
        self._enqueue_job(
            partial(
                self._run_shell_command,
                self._context.audit_logger.format_user(sender),
                command,
                require_authorization,
            )
        )

    async def hold_message(self, message: Message) -> None:
        if len(self.held_prompts) >= MAX_HELD_MESSAGE_COUNT:
            raise LimitExceededError(
                f"{MAX_HELD_MESSAGE_COUNT} messages are held, which is the limit. Send `/enter`,"
                " then resend this."
            )
        require_authorization = self._create_authorization_check(message)
        stored_paths = await self._download_attachments(message.attachments)
        self.held_prompts.append(
            (Prompt(message.text, stored_paths=stored_paths), require_authorization)
        )
        self.schedule_save()

    def submit_held_prompts(self, event: Event) -> int:
        """Return the number of prompts submitted."""
        self.held_prompts = [
            (prompt, require_authorization)
            for prompt, require_authorization in self.held_prompts
            if self._passes_authorization(require_authorization)
        ]
        if count := len(self.held_prompts):
            text = "\n\n".join(prompt.text for prompt, _ in self.held_prompts if prompt.text)
            stored_paths = [path for prompt, _ in self.held_prompts for path in prompt.stored_paths]
            authorization_checks = [
                self._create_authorization_check(event),
                *(require_authorization for _, require_authorization in self.held_prompts),
            ]
            self._enqueue_turn(
                event.sender, Prompt(text, stored_paths=stored_paths), authorization_checks
            )
        self.held_prompts = []
        return count

    def report_restart(self) -> None:
        self.outbox.send_notice(_RESTART_NOTICE)
        self.outbox.enqueue_call(partial(self._finish_job, self._last_job_number))

    async def cancel_jobs(self) -> None:
        """Leave the record unfinished, so that the next start reports the interruption."""
        await self._jobs.cancel_tasks()

    async def stop_jobs(self) -> int:
        """Cancel the running and queued jobs, and return their number."""
        job_count = self.job_count
        await self._jobs.cancel_tasks()
        self._set_unfinished_flag(is_unfinished=False)
        return job_count

    async def change_mode(self, mode: str) -> int:
        stopped_count = await self.stop_jobs()
        self.record.mode = mode
        self.record.has_explicit_options = True
        self.approval = ToolApproval()
        await self.save_record()
        return stopped_count

    async def reset_session(self) -> int:
        stopped_count = await self.stop_jobs()
        self.record.session, self.approval, self.held_prompts = None, ToolApproval(), []
        await asyncio.to_thread(self._context.inbox.delete_files, self.id)
        return stopped_count

    async def save_record(self) -> None:
        self.record.last_used_time = time.time()
        if self.record.channel_id:
            await self._context.store.save_conversation(self.record)

    def schedule_save(self) -> None:
        """Save the record in the background, so that disk I/O does not delay the agent."""
        self._context.background_tasks.start_task(self.save_record())

    def _create_authorization_check(self, event: Event) -> AuthorizationCheck:
        reauthorize_event = self._context.access.create_reauthorizer(event)

        def require_authorization() -> None:
            if not (decision := reauthorize_event()).is_allowed:
                self._context.audit_logger.record_denial(event, decision.reason)
                name = format_inline_code(event.sender.name, 32)
                raise PermissionDeniedError(
                    f"A message from {name} was dropped, as they are no longer authorized."
                )

        return require_authorization

    def _passes_authorization(self, require_authorization: AuthorizationCheck) -> bool:
        try:
            require_authorization()
        except ClideError as error:
            self.outbox.send_notice(str(error))
            return False
        return True

    def _enqueue_turn(
        self, sender: Sender, prompt: Prompt, authorization_checks: Sequence[AuthorizationCheck]
    ) -> None:
        def require_authorization() -> None:
            for authorization_check in authorization_checks:
                authorization_check()

        self._enqueue_job(
            partial(
                self._run_turn,
                self._context.audit_logger.format_user(sender),
                prompt,
                require_authorization,
            )
        )

    def _set_unfinished_flag(self, is_unfinished: bool) -> None:
        if self.record.is_unfinished != is_unfinished:
            self.record.is_unfinished = is_unfinished
            self.schedule_save()

    async def _finish_job(self, job_number: int, _channel_id: str) -> None:
        if job_number == self._last_job_number:
            self._set_unfinished_flag(is_unfinished=False)

    def _enqueue_job(self, job: Callable[[], Awaitable[None]]) -> None:
        if self.job_count > MAX_QUEUED_MESSAGE_COUNT:
            raise LimitExceededError(
                f"{MAX_QUEUED_MESSAGE_COUNT} messages are waiting here. Resend it later, or use"
                " `/stop`."
            )
        self._last_job_number += 1
        self._set_unfinished_flag(is_unfinished=True)
        self._jobs.start_task(self._run_job(job, self._last_job_number))

    async def _run_job(self, job: Callable[[], Awaitable[None]], job_number: int) -> None:
        async with self._job_lock:
            try:
                await job()
            except Exception as error:
                self.outbox.send_notice(describe_error(error))
            finally:
                self.outbox.end_stream()
            self.outbox.enqueue_call(partial(self._finish_job, job_number))

    async def _run_turn(
        self, user: str, prompt: Prompt, require_authorization: AuthorizationCheck
    ) -> None:
        require_authorization()
        record = self.record
        paths = [*prompt.stored_paths, *await self._download_attachments(prompt.attachments)]
        if record.mode != self.mode:
            self.outbox.send_notice(
                f"{record.mode} is no longer allowed, so the mode is now {self.mode}."
            )
            record.mode, self.approval = self.mode, ToolApproval()
        text = append_attachment_paths(prompt.text, paths)
        turn = Turn(
            self.id,
            user,
            record.agent,
            record.mode,
            record.working_directory,
            text,
            record.session,
            prompt.skill,
        )
        presenter = TurnPresenter(
            self._context, self.outbox, self.approval, self._save_session, require_authorization
        )
        presenter.show_result(await self._context.executor.run_turn(turn, presenter))
        self.schedule_save()

    async def _run_shell_command(
        self, user: str, command: str, require_authorization: AuthorizationCheck
    ) -> None:
        require_authorization()
        result = await self._context.executor.run_shell_command(
            self.id, user, self.record.working_directory, command
        )
        status_messages = {None: "The command was stopped or timed out.", 0: ""}
        status_message = status_messages.get(
            result.status, f"The command exited with status {result.status}."
        )
        output = format_code_block(result.output) if result.output.strip() else "No output."
        self.outbox.send_notice(f"{status_message}\n{output}")

    def _save_session(self, session: str) -> None:
        self.record.session = session
        self.schedule_save()

    async def _download_attachments(self, attachments: Sequence[Attachment]) -> list[Path]:
        if not attachments:
            return []
        if (
            len(attachments) > MAX_FILE_COUNT
            or sum(attachment.size for attachment in attachments) > MAX_ATTACHMENT_BYTES
        ):
            raise InvalidInputError(
                f"A message may have at most {MAX_FILE_COUNT} files and"
                f" {sizes.format_size(MAX_ATTACHMENT_BYTES)} in total. Send it again with fewer or"
                " smaller files."
            )
        files, remaining_bytes = [], MAX_ATTACHMENT_BYTES
        for attachment in attachments:
            files.append((attachment.name, data := await attachment.read(remaining_bytes)))
            remaining_bytes -= len(data)
        return await asyncio.to_thread(self._context.inbox.store_files, self.id, files)
