"""Implements `Platform` for Telegram."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NoReturn

from aiogram import methods, types
from aiogram.client.telegram import PRODUCTION, TelegramAPIServer

from clide.services.chat.platform import (
    COMMANDS,
    Button,
    Channel,
    EventHandler,
    Message,
    PlatformError,
    Principal,
    Room,
)
from clide.services.chat.platforms.rate_limiter import RateLimiter
from clide.services.chat.platforms.telegram.api import BotApi, Result, UpdatePoller
from clide.services.chat.platforms.telegram.events import UpdateParser, parse_channel_id
from clide.services.chat.platforms.telegram.markup import build_message


class TelegramAdapter:
    name = "telegram"
    max_text_length = 4096
    max_file_bytes = 50_000_000
    post_interval_seconds = 1.0
    accepts_direct_messages = True

    def __init__(self, token: str, server: TelegramAPIServer = PRODUCTION) -> None:
        self._api = BotApi(token, server)
        self._poller = UpdatePoller(self._api)
        self._event_parser = UpdateParser(self._api, self.send_message)
        # All topics of a chat share its rate limit.
        self._rate_limiter = RateLimiter()

    async def run(self, on_event: EventHandler) -> NoReturn:
        try:
            self._event_parser.username = (
                await self._api.call_method(methods.GetMe())
            ).username or ""
            menu = [
                types.BotCommand(command=name, description=spec.help)
                for name, spec in COMMANDS.items()
            ]
            await self._api.call_method(methods.SetMyCommands(commands=menu))
            while True:
                for event in self._event_parser.parse_updates(await self._poller.fetch_updates()):
                    on_event(event)
        finally:
            self._poller.is_connected = False

    async def aclose(self) -> None:
        """Not called after a failed poll, since an interrupted message would be sent twice."""
        await self._api.close()

    def get_command_prefix(self, channel_id: str) -> str:
        return "/"

    def get_connection_error(self) -> str | None:
        return None if self._poller.is_connected else "It is connecting."

    async def fetch_owner_ids(self) -> frozenset[str]:
        return frozenset()

    def parse_mention(self, token: str) -> Principal | None:
        return None  # A bot cannot resolve a username to an ID.

    async def send_message(self, channel_id: str, text: str, buttons: Sequence[Button] = ()) -> str:
        row = [
            types.InlineKeyboardButton(text=button.label, callback_data=button.value)
            for button in buttons
        ]
        keyboard = types.InlineKeyboardMarkup(inline_keyboard=[row]) if row else None
        destination = parse_channel_id(channel_id)
        method = methods.SendMessage(**destination, **build_message(text), reply_markup=keyboard)
        return str((await self._call_rate_limited(destination["chat_id"], method)).message_id)

    async def edit_message(self, channel_id: str, message_id: str, text: str) -> None:
        chat_id = parse_channel_id(channel_id)["chat_id"]
        method = methods.EditMessageText(
            chat_id=chat_id, message_id=int(message_id), **build_message(text)
        )
        try:
            await self._call_rate_limited(chat_id, method)
        except PlatformError as error:
            if "not modified" not in str(error):
                raise

    async def send_file(self, channel_id: str, name: str, data: bytes) -> None:
        destination = parse_channel_id(channel_id)
        method = methods.SendDocument(**destination, document=types.BufferedInputFile(data, name))
        await self._call_rate_limited(destination["chat_id"], method)

    async def open_thread(self, message: Message, title: str) -> Channel:
        if message.channel.id in self._event_parser.forum_ids:
            with suppress(PlatformError):  # The bot may lack permission to manage topics.
                return await self._create_topic(message.channel, title)
        return message.channel

    async def create_room(
        self, origin_channel: Channel, name: str, members: Collection[Principal]
    ) -> Room:
        try:
            return Room(await self._create_topic(origin_channel, name), is_private=False)
        except PlatformError as error:
            fix = "A room is a topic: turn topics on here, and let the bot manage them."
            raise PlatformError(f"{error} {fix}") from None

    async def share_room(self, room_id: str, members: Collection[Principal]) -> None:
        """A topic has no members of its own."""

    async def delete_room(self, room_id: str) -> None:
        await self._api.call_method(methods.DeleteForumTopic(**parse_channel_id(room_id)))

    async def _call_rate_limited(
        self, chat_id: int, method: methods.TelegramMethod[Result]
    ) -> Result:
        async with self._rate_limiter.acquire_slot(chat_id, self.post_interval_seconds):
            return await self._api.call_method(method)

    async def _create_topic(self, origin_channel: Channel, name: str) -> Channel:
        chat_id = origin_channel.parent_id or origin_channel.id
        topic = await self._api.call_method(
            methods.CreateForumTopic(chat_id=int(chat_id), name=name[:64])
        )
        return Channel(f"{chat_id}/{topic.message_thread_id}", chat_id, origin_channel.is_direct)
