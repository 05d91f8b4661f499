"""Converts Discord's gateway events to the bridge's events."""

import asyncio
import logging
import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import aiohttp
import discord

from clide.services.chat.platform import (
    Attachment,
    ButtonPress,
    Channel,
    Command,
    EventHandler,
    Message,
    PlatformError,
    Sender,
)
from clide.services.chat.platforms.discord import slash_commands
from clide.services.chat.platforms.discord.errors import translate_errors
from clide.services.chat.platforms.discord.markup import suppress_link_previews
from clide.services.chat.platforms.discord.permissions import BOT_PERMISSIONS
from clide.services.chat.platforms.discord.session import HEARTBEAT_TIMEOUT_SECONDS

log = logging.getLogger(__name__)
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


@dataclass
class _Interaction:
    native: discord.Interaction
    # Discord accepts one initial response, and follow-ups only after it.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def send_acknowledgement(self) -> None:
        async with self.lock, translate_errors():
            if not self.native.response.is_done():
                await self.native.response.defer(ephemeral=True)

    async def send_reply(self, text: str) -> None:
        async with self.lock, translate_errors():
            response, text = self.native.response, suppress_link_previews(text)
            if response.is_done():
                await self.native.followup.send(text, ephemeral=True, suppress_embeds=True)
            else:
                await response.send_message(text, ephemeral=True, suppress_embeds=True)


class DiscordClient(discord.Client):
    """Handles messages and interactions. It has no edit handler, so an edit never runs anything."""

    event_handler: EventHandler

    def __init__(self) -> None:
        super().__init__(
            intents=discord.Intents(guilds=True, messages=True, message_content=True),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            member_cache_flags=discord.MemberCacheFlags.none(),
            heartbeat_timeout=HEARTBEAT_TIMEOUT_SECONDS,
            max_ratelimit_timeout=60,
        )
        self._channel_locks = WeakValueDictionary[int, asyncio.Lock]()
        # A call cancelled while it waits on a global rate limit would block all others forever.
        request = self.http.request
        self.http.request = lambda *route, **options: asyncio.shield(request(*route, **options))  # type: ignore[method-assign,assignment]

    async def setup_hook(self) -> None:
        await slash_commands.register_commands(self)

    async def on_connect(self) -> None:
        if not self.guilds:
            invite_url = discord.utils.oauth_url(
                self.application_id or 0, permissions=BOT_PERMISSIONS
            )
            log.warning("Discord: The bot is in no server. Invite it: %s", invite_url)

    async def on_message(self, message: discord.Message) -> None:
        is_user_message = message.type in (discord.MessageType.default, discord.MessageType.reply)
        if not is_user_message or message.author == self.user:
            return
        async with self._channel_locks.setdefault(message.channel.id, asyncio.Lock()):
            channel: Any = message.channel
            try:
                # An archived thread is not cached, so its parent must be fetched.
                if isinstance(channel, discord.PartialMessageable):
                    async with translate_errors():
                        channel = await self.fetch_channel(channel.id)
            except PlatformError as error:
                log.warning("Discord: A message in %s was dropped. %s", channel.id, error)
                return
            event = self._convert_message(message, _convert_channel(channel))
            if event.text or event.attachments or event.mentions_bot:
                self.event_handler(event)

    async def on_interaction(self, native: discord.Interaction) -> None:
        data: Any = native.data
        sender, channel = _convert_sender(native.user), _convert_channel(native.channel)
        if native.type is discord.InteractionType.component:
            self.event_handler(
                ButtonPress(sender, channel, data["custom_id"], _Interaction(native))
            )
        elif native.type is discord.InteractionType.application_command:
            arguments = {option["name"]: option["value"] for option in data.get("options", ())}
            self.event_handler(
                Command(sender, channel, data["name"], arguments, _Interaction(native))
            )

    def _convert_message(self, message: discord.Message, channel: Channel) -> Message:
        bot_id = self.user and self.user.id
        text, files = re.sub(rf"<@!?{bot_id}> ?", "", message.content), [*message.attachments]
        is_for_bot = self.user in message.mentions
        # The bot's role has the bot's name, so users mention it by mistake.
        if role := message.guild and message.guild.self_role:
            text, count = re.subn(rf"<@&{role.id}> ?", "", text)
            is_for_bot |= bool(count)
        for forwarded in message.message_snapshots:
            text += f"\nA forwarded message:\n{forwarded.content}"
            files += forwarded.attachments
        attachments = [
            Attachment(file.filename, file.size, partial(download_attachment, file.url))
            for file in files
        ]
        sender = _convert_sender(message.author, message.webhook_id)
        return Message(sender, channel, str(message.id), text.strip(), is_for_bot, attachments)


async def download_attachment(url: str, max_bytes: int) -> bytes:
    """discord.py's `Attachment.read` has no size limit."""
    data = bytearray()
    async with translate_errors(), aiohttp.ClientSession() as session, session.get(url) as response:
        if not response.ok:
            raise PlatformError("Discord no longer has the file. Send it again.")
        async for chunk in response.content.iter_any():
            data += chunk
            if len(data) > max_bytes:
                raise PlatformError("The file is larger than stated. Send a smaller one.")
    return bytes(data)


def _convert_sender(user: discord.User | discord.Member, webhook_id: int | None = None) -> Sender:
    member_roles = user.roles if isinstance(user, discord.Member) else []
    roles = frozenset(str(role.id) for role in member_roles if not role.is_default())
    is_bot = user.bot or user.system or bool(webhook_id)
    return Sender(str(user.id), user.name, is_bot, roles, str(webhook_id) if webhook_id else None)


def _convert_channel(channel: Any) -> Channel:
    if isinstance(channel, discord.Thread):
        return Channel(str(channel.id), str(channel.parent_id))
    return Channel(str(channel.id), is_direct=isinstance(channel, discord.abc.PrivateChannel))
