"""Converts Telegram's updates to the bridge's events."""

import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from aiogram import methods, types

from clide.services.chat.platform import (
    COMMANDS,
    Attachment,
    ButtonPress,
    Channel,
    Command,
    Event,
    Message,
    PlatformError,
    Sender,
)
from clide.services.chat.platforms.telegram.api import BotApi

# Telegram queues a day of messages for an offline bot, and a stale /undo must not run.
_MAX_MESSAGE_AGE_SECONDS = 10 * 60

SendMessage = Callable[[str, str], Awaitable[str]]


@dataclass(frozen=True)
class _Interaction:
    api: BotApi
    send_message: SendMessage
    channel: Channel
    query_id: str | None = None

    async def send_acknowledgement(self) -> None:
        if self.query_id:
            # This only stops the button's spinner, and is rejected for an old press.
            with suppress(PlatformError):
                await self.api.call_method(
                    methods.AnswerCallbackQuery(callback_query_id=self.query_id)
                )

    async def send_reply(self, text: str) -> None:
        await self.send_message(self.channel.id, text)


class UpdateParser:
    def __init__(self, api: BotApi, send_message: SendMessage) -> None:
        self._api, self._create_interaction = api, partial(_Interaction, api, send_message)
        self.username = ""
        self.forum_ids: set[str] = set()

    def parse_updates(self, updates: list[types.Update]) -> Iterator[Event]:
        def get_album_key(update: types.Update) -> object:
            return (update.message and update.message.media_group_id) or update.update_id

        for _, group in groupby(updates, get_album_key):
            first, *rest = group
            if (query := first.callback_query) and isinstance(query.message, types.Message):
                channel = _convert_channel(query.message)
                interaction = self._create_interaction(channel, query.id)
                yield ButtonPress(
                    _convert_sender(query.from_user), channel, query.data or "", interaction
                )
            elif event := self._parse_album(
                [update.message for update in (first, *rest) if update.message]
            ):
                yield event

    def _parse_album(self, album: list[types.Message]) -> Event | None:
        if not album or not (first := album[0]).from_user:
            return None
        if time.time() - first.date.timestamp() > _MAX_MESSAGE_AGE_SECONDS:
            return None
        sender, channel = _convert_sender(first.from_user), _convert_channel(first)
        if first.sender_chat:  # A channel post or an anonymous admin: `from` is a placeholder.
            sender = replace(sender, is_bot=True)
        if first.chat.is_forum:
            self.forum_ids.add(str(first.chat.id))
        raw_text = "\n".join(filter(None, (part.text or part.caption for part in album)))
        # An inline bot chooses the text that is sent in a user's name.
        if is_forwarded := bool(first.forward_origin or first.via_bot):
            raw_text = f"A forwarded message:\n{raw_text}"
        elif command_match := re.fullmatch(r"/(\w+)(?:@(\w+))?(?:\s+(.*))?", raw_text, re.DOTALL):
            if command_match[2] and command_match[2].lower() != self.username.lower():
                return None
            name = "help" if command_match[1] == "start" else command_match[1]
            if name in COMMANDS:
                return Command(
                    sender, channel, name, command_match[3] or "", self._create_interaction(channel)
                )
        text, mention_count = re.subn(rf"(?i)(?<!\w)@{self.username}\b ?", "", raw_text)
        files = [attachment for part in album if (attachment := self._parse_attachment(part))]
        if not (text.strip() or files or mention_count):
            return None
        is_for_bot = (bool(mention_count) and not is_forwarded) or self._is_reply_to_bot(first)
        return Message(sender, channel, str(first.message_id), text.strip(), is_for_bot, files)

    def _is_reply_to_bot(self, message: types.Message) -> bool:
        replied_message = message.reply_to_message
        # In a topic, every message is a reply to the message that created the topic.
        if (
            not replied_message
            or replied_message.forum_topic_created
            or not replied_message.from_user
        ):
            return False
        return replied_message.from_user.id == self._api.bot_id

    def _parse_attachment(self, message: types.Message) -> Attachment | None:
        files_by_default_name = {
            "file": message.document,
            "photo.jpg": message.photo and message.photo[-1],
            "audio": message.audio,
            "video.mp4": message.video,
            "voice.ogg": message.voice,
        }
        for default_name, file in files_by_default_name.items():
            if file:
                name = getattr(file, "file_name", None) or default_name
                size = file.file_size or 0
                return Attachment(name, size, partial(self._api.download_file, file.file_id, size))
        return None


def _convert_sender(user: types.User) -> Sender:
    return Sender(str(user.id), user.username or user.full_name, user.is_bot)


def _convert_channel(message: types.Message) -> Channel:
    chat, is_direct = str(message.chat.id), message.chat.type == "private"
    if message.is_topic_message:
        return Channel(f"{chat}/{message.message_thread_id}", chat, is_direct)
    return Channel(chat, None, is_direct)


def parse_channel_id(channel_id: str) -> dict[str, Any]:
    chat, _, topic = channel_id.partition("/")
    return {"chat_id": int(chat), "message_thread_id": int(topic) if topic else None}
