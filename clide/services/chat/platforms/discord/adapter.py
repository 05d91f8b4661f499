"""Implements `Platform` for Discord."""

import asyncio
import io
import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, Literal, NoReturn

import discord
from discord.http import Route

from clide.services.chat.platform import (
    Button,
    Channel,
    EventHandler,
    LoginRejectedError,
    Message,
    PlatformError,
    Principal,
    Room,
)
from clide.services.chat.platforms.discord.errors import catch_error_codes, translate_errors
from clide.services.chat.platforms.discord.events import DiscordClient
from clide.services.chat.platforms.discord.markup import build_message
from clide.services.chat.platforms.discord.permissions import (
    POST_PERMISSION_NAMES,
    ROOM_MEMBER_PERMISSIONS,
    ROOM_PERMISSION_NAMES,
)
from clide.services.chat.platforms.discord.session import GatewaySession

# Discord's JSON error codes.
_UNKNOWN_CHANNEL = 10003
_THREADS_UNSUPPORTED = 50024
_THREAD_ARCHIVED = 50083
_THREAD_EXISTS = 160004
_PRINCIPAL_KINDS: dict[str, Literal["user", "role", "channel"]] = {
    "@": "user",
    "@!": "user",
    "@&": "role",
    "#": "channel",
}


class DiscordAdapter:
    name = "discord"
    # Discord's limit is 2,000, and each link of nine or more characters may grow by two.
    max_text_length = 1600
    max_file_bytes = 10 << 20
    post_interval_seconds = 1.0
    accepts_direct_messages = False

    def __init__(self, token: str) -> None:
        self._token = token
        self._logged_in_client: DiscordClient | None = None
        self._session: GatewaySession | None = None

    async def run(self, on_event: EventHandler) -> NoReturn:
        """The client outlives a session, so that a reply in progress is still sent."""
        client = self._logged_in_client or DiscordClient()
        client.event_handler = on_event
        try:
            if not self._logged_in_client:
                async with translate_errors():
                    await client.login(self._token)
            self._logged_in_client, self._session = client, GatewaySession(client)
            async with translate_errors(timeout_seconds=None):
                await self._session.run_session()
        except (asyncio.CancelledError, LoginRejectedError):
            self._logged_in_client = None
            raise
        finally:
            self._session = None
            if not self._logged_in_client:
                await client.close()

    async def aclose(self) -> None:
        client, self._logged_in_client = self._logged_in_client, None
        if client:
            await client.close()

    def get_command_prefix(self, channel_id: str) -> str:
        return "/"

    def get_connection_error(self) -> str | None:
        return self._session.get_connection_error() if self._session else "It is connecting."

    async def fetch_owner_ids(self) -> frozenset[str]:
        """A team's developers are excluded: that role implies less trust than a shell."""
        async with translate_errors():
            application = await self._client.application_info()
        if not (team := application.team):
            return frozenset({str(application.owner.id)})
        return frozenset(
            str(member.id)
            for member in team.members
            if member.membership_state is discord.TeamMembershipState.accepted
            and (member.id == team.owner_id or member.role is discord.TeamMemberRole.admin)
        )

    def parse_mention(self, token: str) -> Principal | None:
        if not (match := re.fullmatch(r"<(@!?|@&|#)([0-9]{17,20})>", token)):
            return None
        return Principal(_PRINCIPAL_KINDS[match[1]], match[2])

    async def send_message(self, channel_id: str, text: str, buttons: Sequence[Button] = ()) -> str:
        async with translate_errors():
            response = await self._call_channel_api(
                "POST", channel_id, "/messages", json=build_message(text, buttons)
            )
        return str(response["id"])

    async def edit_message(self, channel_id: str, message_id: str, text: str) -> None:
        send_edit = partial(
            self._call_channel_api,
            "PATCH",
            channel_id,
            "/messages/{message}",
            build_message(text),
            message=message_id,
        )
        async with translate_errors():
            if await catch_error_codes(send_edit(), _THREAD_ARCHIVED):
                await self._call_channel_api("PATCH", channel_id, json={"archived": False})
                await send_edit()

    async def send_file(self, channel_id: str, name: str, data: bytes) -> None:
        if len(data) > self.max_file_bytes:
            raise PlatformError("Discord accepts no file over 10 MiB. Send a smaller one.")
        async with translate_errors(f"Attach Files, {POST_PERMISSION_NAMES}"):
            channel = self._client.get_partial_messageable(int(channel_id))
            await channel.send(file=discord.File(io.BytesIO(data), name), suppress_embeds=True)

    async def open_thread(self, message: Message, title: str) -> Channel:
        channel = message.channel
        if channel.parent_id or channel.is_direct:
            return channel
        path, body = "/messages/{message}/threads", {"name": _format_title(title)}
        async with translate_errors("Create Public Threads and Read Message History"):
            create_thread = self._call_channel_api(
                "POST", channel.id, path, body, message=message.id
            )
            if (
                await catch_error_codes(create_thread, _THREADS_UNSUPPORTED, _THREAD_EXISTS)
                == _THREADS_UNSUPPORTED
            ):
                return channel
        return Channel(message.id, channel.id)  # A thread has its first message's ID.

    async def create_room(
        self, origin_channel: Channel, name: str, members: Collection[Principal]
    ) -> Room:
        if origin_channel.is_direct:
            raise PlatformError("A room is a server channel. Send the command in a server.")
        async with translate_errors(ROOM_PERMISSION_NAMES):
            origin = await self._call_channel_api(
                "GET", origin_channel.parent_id or origin_channel.id
            )
            room = await self._client.http.create_channel(
                origin["guild_id"],
                0,
                name=_format_title(name),
                parent_id=origin.get("parent_id"),
                permission_overwrites=await self._build_overwrites(origin["guild_id"], members),
            )
        return Room(Channel(str(room["id"])), is_private=True)

    async def share_room(self, room_id: str, members: Collection[Principal]) -> None:
        async def update_overwrites() -> None:
            guild_id = (await self._call_channel_api("GET", room_id))["guild_id"]
            overwrites = await self._build_overwrites(guild_id, members)
            await self._call_channel_api(
                "PATCH", room_id, json={"permission_overwrites": overwrites}
            )

        async with translate_errors(ROOM_PERMISSION_NAMES):
            await catch_error_codes(
                update_overwrites(), _UNKNOWN_CHANNEL
            )  # A deleted room has no members.

    async def delete_room(self, room_id: str) -> None:
        async with translate_errors("Manage Channels"):
            await catch_error_codes(self._call_channel_api("DELETE", room_id), _UNKNOWN_CHANNEL)

    @property
    def _client(self) -> DiscordClient:
        if self._logged_in_client is None:
            raise PlatformError("Discord is not connected. Try again in a moment.")
        return self._logged_in_client

    async def _call_channel_api(
        self, method: str, channel_id: str, path: str = "", json: Any = None, **target_ids: str
    ) -> Any:
        route = Route(method, "/channels/{channel_id}" + path, channel_id=channel_id, **target_ids)
        return await self._client.http.request(route, **({"json": json} if json else {}))

    async def _build_overwrites(
        self, guild_id: str, members: Collection[Principal]
    ) -> list[dict[str, Any]]:
        # The ACL may name roles of other servers. The role with the server's ID is @everyone.
        guild_role_ids = {str(role["id"]) for role in await self._client.http.get_roles(guild_id)}
        roles = {member.id for member in members if member.kind == "role"} & (
            guild_role_ids - {guild_id}
        )
        users = {member.id for member in members if member.kind == "user"}
        users.add(str(self._client.user and self._client.user.id))
        view_permission = str(discord.Permissions(view_channel=True).value)
        return [{"id": guild_id, "type": 0, "allow": "0", "deny": view_permission}] + [
            {
                "id": target_id,
                "type": kind,
                "allow": str(ROOM_MEMBER_PERMISSIONS.value),
                "deny": "0",
            }
            for kind, target_ids in enumerate((roles, users))
            for target_id in sorted(target_ids)
        ]


def _format_title(text: str) -> str:
    return " ".join(text.split())[:50] or "clide"
