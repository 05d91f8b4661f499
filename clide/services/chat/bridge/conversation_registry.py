"""Looks up, creates and deletes the conversation of each channel."""

import asyncio
import time
from contextlib import suppress

from clide.services.chat.bridge.context import BridgeContext
from clide.services.chat.bridge.conversation import Conversation, Prompt
from clide.services.chat.bridge.store import ConversationRecord
from clide.services.chat.platform import Channel, Message, PlatformError

_MAX_TITLE_LENGTH = 48


class ConversationRegistry:
    def __init__(self, context: BridgeContext) -> None:
        self._context, self._store = context, context.store
        self._active: dict[str, Conversation] = {}
        # Conversations whose thread is still being opened.
        self._awaiting_thread: set[Conversation] = set()

    def is_dedicated_channel(self, channel: Channel) -> bool:
        record = self._store.conversations.get(channel.id)
        is_dedicated = record is not None and record.kind == "own"
        return is_dedicated or channel.is_direct or channel.parent_id in self._store.rooms

    def get_conversation(self, channel: Channel) -> Conversation:
        """A lookup stores no record, which would pin the channel to the current defaults."""
        if record := self._store.conversations.get(channel.id):
            return self.get_by_record(record)
        record = self._create_child_record(channel)
        record.channel_id = channel.id
        record.kind = "own" if self.is_dedicated_channel(channel) else "shared"
        return Conversation(self._context, record)

    def start_conversation(self, channel: Channel) -> Conversation:
        conversation = self.get_by_record(
            self._store.conversations.setdefault(channel.id, self.get_conversation(channel).record)
        )
        conversation.parent_id = channel.parent_id
        return conversation

    def get_by_record(self, record: ConversationRecord) -> Conversation:
        if record.channel_id not in self._active:
            self._active[record.channel_id] = Conversation(self._context, record)
        return self._active[record.channel_id]

    async def submit_prompt(self, message: Message, prompt: Prompt) -> None:
        """The caller must serialize the messages of a channel."""
        conversation = self.get_conversation(message.channel)
        if conversation.record.kind == "own":
            self.start_conversation(message.channel).submit_prompt(message, prompt)
        elif conversation.record.session or conversation.job_count:
            # No thread could be opened last time, so this may continue the same conversation.
            channel = await self._open_thread(message)
            if channel.id != message.channel.id:
                conversation = Conversation(
                    self._context, self._create_child_record(message.channel)
                )
                self._assign_channel(conversation, message, channel)
            conversation.submit_prompt(message, prompt)
        else:
            new_conversation = Conversation(
                self._context, self._create_child_record(message.channel)
            )
            self._awaiting_thread.add(new_conversation)
            new_conversation.submit_prompt(message, prompt)
            try:
                self._assign_channel(new_conversation, message, await self._open_thread(message))
            except Exception:
                self._assign_channel(new_conversation, message, message.channel)
                raise

    def report_unfinished_turns(self) -> None:
        for record in self._store.conversations.values():
            if record.is_unfinished:
                self.get_by_record(record).report_restart()

    async def stop_threads(self, room_id: str) -> None:
        await asyncio.gather(
            *(
                conversation.stop_jobs()
                for conversation in self._active.values()
                if conversation.parent_id == room_id
            )
        )

    async def delete_conversation(self, channel_id: str) -> None:
        await self.get_by_record(self._store.conversations[channel_id]).reset_session()
        await self._store.delete_conversation(channel_id)
        self._active.pop(channel_id, None)

    def list_expired_channel_ids(self) -> list[str]:
        return [
            channel_id for channel_id in self._store.conversations if self._has_expired(channel_id)
        ]

    async def expire_conversation(self, channel_id: str) -> None:
        """A room keeps its agent, mode and working directory until it is deleted."""
        if not self._has_expired(channel_id):
            return
        if channel_id in self._store.rooms:
            conversation = self.get_by_record(self._store.conversations[channel_id])
            await conversation.reset_session()
            await conversation.save_record()
        else:
            await self.delete_conversation(channel_id)

    async def close(self) -> None:
        await asyncio.gather(
            *(
                conversation.cancel_jobs()
                for conversation in {*self._active.values(), *self._awaiting_thread}
            )
        )

    def _has_expired(self, channel_id: str) -> bool:
        record = self._store.conversations.get(channel_id)
        conversation = self._active.get(channel_id)
        if not record or (conversation and conversation.job_count):
            return False
        return time.time() - record.last_used_time > self._context.config().keep_seconds

    def _create_child_record(self, channel: Channel) -> ConversationRecord:
        records, config = self._store.conversations, self._context.config()
        for ancestor in (records.get(channel.id), records.get(channel.parent_id or "")):
            if ancestor and ancestor.has_explicit_options:
                return ConversationRecord(
                    "",
                    "own",
                    ancestor.agent,
                    ancestor.mode,
                    ancestor.working_directory,
                    has_explicit_options=True,
                )
        return ConversationRecord("", "own", config.agent, config.mode)

    async def _open_thread(self, message: Message) -> Channel:
        title = " ".join(message.text.split())[:_MAX_TITLE_LENGTH] or "Files"
        with suppress(PlatformError):
            return await self._context.platform.open_thread(message, title)
        return message.channel

    def _assign_channel(
        self, conversation: Conversation, message: Message, channel: Channel
    ) -> None:
        record = conversation.record
        record.channel_id = channel.id
        record.kind = "shared" if channel.id == message.channel.id else "own"
        self._store.conversations[channel.id], self._active[channel.id] = record, conversation
        self._awaiting_thread.discard(conversation)
        conversation.outbox.set_channel(channel.id)
        conversation.schedule_save()
