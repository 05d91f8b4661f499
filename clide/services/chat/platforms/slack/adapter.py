"""Implements `Platform` for Slack."""

import re
import secrets
from collections.abc import Collection, Sequence
from contextlib import suppress
from io import BytesIO
from typing import NoReturn

from slack_sdk.web.async_client import AsyncWebClient

from clide.catalog.chat_platforms import PLATFORMS
from clide.services.chat.platform import (
    Button,
    Channel,
    Event,
    EventHandler,
    Message,
    PlatformError,
    Principal,
    Room,
)
from clide.services.chat.platforms.rate_limiter import RateLimiter
from clide.services.chat.platforms.slack import markup
from clide.services.chat.platforms.slack.events import EventParser, build_channel, parse_channel_id
from clide.services.chat.platforms.slack.socket_mode import SocketModeListener
from clide.services.chat.platforms.slack.web_api import MethodRejectedError, WebApi

_USER_ID_PATTERN = PLATFORMS["slack"].user_id_pattern
_CHANNEL_ID_PATTERN = PLATFORMS["slack"].channel_id_pattern
# A deactivated user or a guest must not prevent the others from being invited.
_INVITE_ERROR_CODES = ("user_not_found", "cant_invite", "user_is_restricted", "ura_max_channels")


class SlackAdapter:
    name = "slack"
    max_text_length = 3000
    max_file_bytes = 1_000_000_000
    post_interval_seconds = 1.0
    accepts_direct_messages = True

    def __init__(
        self, bot_token: str, app_token: str, base_url: str = AsyncWebClient.BASE_URL
    ) -> None:
        self._api = WebApi(bot_token, app_token, base_url)
        self._event_parser = EventParser(self._api)
        self._socket_mode = SocketModeListener(self._api)
        self._rate_limiter = RateLimiter()
        self._room_members: dict[str, set[str]] = {}

    async def run(self, on_event: EventHandler) -> NoReturn:
        def on_envelope(envelope: markup.Json) -> None:
            if (event := self._event_parser.parse_envelope(envelope)) and self._is_sender_member(
                event
            ):
                on_event(event)

        identity = await self._api.authenticate_bot()
        self._event_parser.bot_id = identity["user_id"]
        self._event_parser.team_id = identity["team_id"]
        await self._socket_mode.receive_envelopes(on_envelope)

    async def aclose(self) -> None:
        """Nothing to close: each call uses its own connection."""

    def get_command_prefix(self, channel_id: str) -> str:
        """Slack intercepts a leading slash, and offers no app commands in a thread."""
        return "@clide /" if parse_channel_id(channel_id)["thread_ts"] else "/clide "

    def get_connection_error(self) -> str | None:
        return None if self._socket_mode.is_open else "It is connecting."

    async def fetch_owner_ids(self) -> frozenset[str]:
        return frozenset()

    def parse_mention(self, token: str) -> Principal | None:
        """A user group is not treated as a role: by default, any member can join one."""
        match = re.fullmatch(
            rf"<(?:@({_USER_ID_PATTERN})|#({_CHANNEL_ID_PATTERN}))(?:\|[^<>]*)?>", token
        )
        return match and (
            Principal("user", match[1]) if match[1] else Principal("channel", match[2])
        )

    async def send_message(self, channel_id: str, text: str, buttons: Sequence[Button] = ()) -> str:
        destination = parse_channel_id(channel_id)
        async with self._rate_limiter.acquire_slot(
            destination["channel"], self.post_interval_seconds
        ):
            response = await self._api.call_method(
                "chat.postMessage", **destination, **markup.build_message(text, buttons)
            )
        return str(response["ts"])

    async def edit_message(self, channel_id: str, message_id: str, text: str) -> None:
        channel = parse_channel_id(channel_id)["channel"]
        # All channels share a limit of fifty edits per minute.
        async with self._rate_limiter.acquire_slot("edits", 1.2 * self.post_interval_seconds):
            await self._api.call_method(
                "chat.update", channel=channel, ts=message_id, **markup.build_message(text)
            )

    async def send_file(self, channel_id: str, name: str, data: bytes) -> None:
        if not data:
            raise PlatformError("The file is empty, and Slack rejects empty files.")
        upload = await self._api.call_method(
            "files.getUploadURLExternal", filename=name, length=len(data)
        )
        await self._api.post_to_url(upload["upload_url"], data=BytesIO(data))
        destination = parse_channel_id(channel_id)
        async with self._rate_limiter.acquire_slot(
            destination["channel"], self.post_interval_seconds
        ):
            await self._api.call_method(
                "files.completeUploadExternal",
                files=[{"id": upload["file_id"]}],
                channel_id=destination["channel"],
                thread_ts=destination["thread_ts"],
            )

    async def open_thread(self, message: Message, title: str) -> Channel:
        return (
            message.channel
            if message.channel.parent_id
            else build_channel(message.channel.id, message.id)
        )

    async def create_room(
        self, origin_channel: Channel, name: str, members: Collection[Principal]
    ) -> Room:
        name = re.sub(r"[^\w-]+", "-", name.lower())[:70].strip("-_") or "room"
        try:
            room_id = await self._create_channel(name)
        except MethodRejectedError as error:
            if error.code != "name_taken":
                raise
            # An archived channel keeps its name.
            room_id = await self._create_channel(f"{name}-{secrets.token_hex(2)}")
        try:
            await self.share_room(room_id, members)
        except PlatformError:
            with suppress(PlatformError):
                await self.delete_room(room_id)
            raise
        return Room(Channel(room_id), is_private=True)

    async def share_room(self, room_id: str, members: Collection[Principal]) -> None:
        expected_members = {
            member.id
            for member in members
            if member.kind == "user" and re.fullmatch(_USER_ID_PATTERN, member.id)
        }
        self._room_members[room_id] = expected_members
        current_members = await self._fetch_members(room_id)
        for user in sorted(current_members - expected_members - {self._event_parser.bot_id}):
            await self._call_ignoring_errors(
                ["not_in_channel"], "conversations.kick", channel=room_id, user=user
            )
        for user in sorted(expected_members - current_members):
            ignored_codes = ["already_in_channel", *_INVITE_ERROR_CODES]
            await self._call_ignoring_errors(
                ignored_codes, "conversations.invite", channel=room_id, users=user
            )

    async def delete_room(self, room_id: str) -> None:
        """Archives the channel, since Slack does not let a bot delete one."""
        ignored_codes = ["already_archived", "channel_not_found"]
        await self._call_ignoring_errors(ignored_codes, "conversations.archive", channel=room_id)

    def _is_sender_member(self, event: Event) -> bool:
        """Any member of a private channel can invite others, but a room must stay private."""
        members = self._room_members.get(event.channel.parent_id or event.channel.id)
        return members is None or event.sender.is_bot or event.sender.id in members

    async def _create_channel(self, name: str) -> str:
        response = await self._api.call_method("conversations.create", name=name, is_private="true")
        return str(response["channel"]["id"])

    async def _fetch_members(self, room_id: str) -> set[str]:
        members, cursor = set[str](), None
        while True:
            page = await self._api.call_method(
                "conversations.members", channel=room_id, cursor=cursor
            )
            members.update(page["members"])
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                return members

    async def _call_ignoring_errors(
        self, ignored_codes: Collection[str], method: str, **fields: str
    ) -> None:
        try:
            await self._api.call_method(method, **fields)
        except MethodRejectedError as error:
            if error.code not in ignored_codes:
                raise
