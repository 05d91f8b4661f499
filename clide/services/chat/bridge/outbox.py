"""A conversation's ordered outgoing messages. They can be queued before its thread exists."""

import asyncio
import io
from collections.abc import Awaitable, Callable
from itertools import zip_longest

from clide.services.chat.bridge.concurrency import BackgroundTasks
from clide.services.chat.bridge.markdown import count_utf16_units
from clide.services.chat.bridge.message_sender import MAX_MESSAGE_COUNT, MessageSender
from clide.services.chat.platform import PlatformError

_REPLY_FILE_NAME = "reply.md"
_MAX_FAILED_EDIT_COUNT = 2
MAX_REPLY_LENGTH = 2 << 20


class ReplyStream:
    """A reply that is streamed by editing its messages.

    Appending never blocks. `deliver_updates` sends the latest text whenever the rate limit allows.
    """

    def __init__(self, message_sender: MessageSender) -> None:
        self._message_sender = message_sender
        self._full_text = io.StringIO()
        # The prefix that fits in messages, so that an append costs the same at any reply length.
        self._visible_text = ""
        self._max_visible_length = MAX_MESSAGE_COUNT * message_sender.platform.max_text_length
        self._status, self._final_text, self._is_closed = "", "", False
        self._changed = asyncio.Event()
        # The ID and text of each message.
        self._sent_messages: list[tuple[str, str]] = []
        self._failed_edit_count = 0

    def append_text(self, text: str) -> None:
        self._visible_text = (self._visible_text + text)[: self._max_visible_length + 1]
        if self._full_text.tell() < MAX_REPLY_LENGTH:
            self._full_text.write(text)
            if self._full_text.tell() >= MAX_REPLY_LENGTH:
                self._full_text.write("\n[Reply truncated.]\n")
        if text.strip():
            self._status = ""
        self._changed.set()

    def show_status(self, line: str) -> None:
        """Show `line` below the text until more arrives. It remains only if there is no text."""
        self._status = line
        self._changed.set()

    def close(self, final_text: str = "") -> None:
        """`final_text` is the reply's last part, shown even if the full reply becomes a file."""
        self._final_text, self._is_closed = final_text, True
        self._changed.set()

    async def deliver_updates(self, channel_id: str) -> None:
        try:
            while not self._is_closed or self._get_next_change():
                self._changed.clear()
                if self._get_next_change():
                    await self._message_sender.call_with_retries(
                        channel_id, lambda: self._send_next_change(channel_id)
                    )
                else:
                    await self._changed.wait()
            needs_file = self._exceeds_message_limit(
                self._message_sender.split_text(self._visible_text)
            )
        except PlatformError:
            # The platform may be rejecting the text itself.
            needs_file = True
            while not self._is_closed:
                self._changed.clear()
                await self._changed.wait()
        if needs_file:
            await self._message_sender.send_text_file(
                channel_id, _REPLY_FILE_NAME, self._full_text.getvalue()
            )

    async def _send_next_change(self, channel_id: str) -> None:
        if not (change := self._get_next_change()):
            return
        (index, text), platform = change, self._message_sender.platform
        if index == len(self._sent_messages):
            self._sent_messages.append((await platform.send_message(channel_id, text), text))
            return
        message_id = self._sent_messages[index][0]
        try:
            await platform.edit_message(channel_id, message_id, text)
        except PlatformError:
            self._failed_edit_count += platform.get_connection_error() is None
            if self._failed_edit_count >= _MAX_FAILED_EDIT_COUNT:
                # The message may have been deleted, so it is posted again.
                self._sent_messages, self._failed_edit_count = self._sent_messages[:index], 0
            raise
        self._sent_messages[index], self._failed_edit_count = (message_id, text), 0

    def _get_next_change(self) -> tuple[int, str] | None:
        # A message cannot be edited to be empty.
        pairs = zip_longest(self._render_messages(), (text for _, text in self._sent_messages))
        changes = (
            (index, new_text or "…")
            for index, (new_text, old_text) in enumerate(pairs)
            if (new_text or "…") != old_text
        )
        return next(changes, None)

    def _render_messages(self) -> list[str]:
        chunks = self._message_sender.split_text(self._visible_text)
        if self._exceeds_message_limit(chunks):
            note = f"… The reply is too long, so the full text follows as {_REPLY_FILE_NAME}."
            chunks[MAX_MESSAGE_COUNT - 1 :] = [self._append_if_fits(note, self._final_text)]
        if self._status and not chunks:
            return [self._status]
        if self._status and not self._is_closed:
            chunks[-1] = self._append_if_fits(chunks[-1], self._status)
        return chunks

    def _append_if_fits(self, text: str, suffix: str) -> str:
        joined = f"{text}\n\n{suffix}"
        return (
            joined
            if suffix and count_utf16_units(joined) <= self._message_sender.platform.max_text_length
            else text
        )

    def _exceeds_message_limit(self, chunks: list[str]) -> bool:
        return len(chunks) > MAX_MESSAGE_COUNT or len(self._visible_text) > self._max_visible_length


class Outbox:
    def __init__(self, message_sender: MessageSender, background_tasks: BackgroundTasks) -> None:
        self._message_sender, self._background_tasks = message_sender, background_tasks
        self._channel_id, self._channel_assigned = "", asyncio.Event()
        self._send_lock = asyncio.Lock()
        self._stream: ReplyStream | None = None

    def set_channel(self, channel_id: str) -> None:
        self._channel_id = channel_id
        self._channel_assigned.set()

    @property
    def stream(self) -> ReplyStream:
        if not self._stream:
            self._stream = ReplyStream(self._message_sender)
            self._background_tasks.start_task(self._run_in_order(self._stream.deliver_updates))
        return self._stream

    def end_stream(self, final_text: str = "") -> None:
        """Later text starts a new message, below anything posted in between."""
        if self._stream:
            self._stream.close(final_text)
        self._stream = None

    def send_notice(self, text: str) -> None:
        """Queue a message that the bridge itself wrote."""
        self.enqueue_call(
            lambda channel_id: self._message_sender.send_text(
                channel_id, self._message_sender.apply_command_prefix(channel_id, text)
            )
        )

    def enqueue_call(self, call: Callable[[str], Awaitable[None]]) -> asyncio.Task[None]:
        self.end_stream()
        return self._background_tasks.start_task(self._run_in_order(call))

    async def wait_until_sent(self) -> str:
        """Wait until everything queued so far is sent, and return the channel ID."""
        await self.enqueue_call(lambda _: asyncio.sleep(0))
        return self._channel_id

    async def _run_in_order(self, call: Callable[[str], Awaitable[None]]) -> None:
        async with self._send_lock:
            await self._channel_assigned.wait()
            await call(self._channel_id)
