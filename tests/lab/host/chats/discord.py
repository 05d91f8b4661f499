"""Fakes Discord's REST API, gateway and CDN for one server. "collaborator" has the role "crew"."""

import asyncio
import json
import re
import time
import zlib
from collections import Counter
from contextlib import suppress

from aiohttp import WSMsgType, web

from .common import FakeChatServer

TOKEN = "canary-discord.token"
BOT_ID, GUILD_ID, CATEGORY_ID, BOT_ROLE_ID, CREW_ROLE_ID = (
    str(9 * 10**17 + n) for n in range(1, 6)
)
TIMESTAMP = "2026-01-01T00:00:00+00:00"
TEXT, DIRECT, VOICE, THREAD, FORUM = 0, 1, 2, 11, 15
NO_EMBEDS, EPHEMERAL = 4, 64
GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1 << 9, 1 << 12, 1 << 15
MANAGE_CHANNELS, VIEW, SEND, ATTACH, HISTORY = (1 << n for n in (4, 10, 11, 15, 16))
MANAGE_ROLES, CREATE_THREADS, SEND_IN_THREADS = (1 << n for n in (28, 35, 38))
# As in the link in docs/chat.md.
INVITE_PERMISSIONS = 309506182160
SETTINGS = (
    "permissions",
    "has_intent",
    "team",
    "heartbeat",
    "is_stalling",
    "is_invited",
    "commands",
    "limits",
)


class ApiError(Exception):
    """The arguments are the HTTP status, Discord's error code and the message."""


def build_response(body, status=200):
    # discord.py does not parse a body whose content type has a charset.
    return web.Response(
        body=json.dumps(body).encode(), status=status, content_type="application/json"
    )


class GatewayConnection:
    """With zlib-stream, all payloads of a connection share one compression stream."""

    def __init__(self, socket, request):
        self.socket, self.request, self.is_silent = socket, request, False
        self._zlib = zlib.compressobj() if request.query.get("compress") == "zlib-stream" else None

    async def send_payload(self, op, data=None, **extra_fields):
        if self.is_silent:
            return
        text = json.dumps({"op": op, "d": data, "s": None, "t": None} | extra_fields)
        with suppress(ConnectionError):
            if self._zlib:
                compressed = self._zlib.compress(text.encode()) + self._zlib.flush(
                    zlib.Z_SYNC_FLUSH
                )
                await self.socket.send_bytes(compressed)
            else:
                await self.socket.send_str(text)

    def abort_transport(self):
        if self.request.transport:
            self.request.transport.abort()


class FakeDiscord(FakeChatServer):
    users = {  # noqa: RUF012
        name: str(10**17 + n)
        for n, name in enumerate(("owner", "collaborator", "unlisted", "bot", "webhook"), 1)
    }
    channels = {  # noqa: RUF012
        name: str(2 * 10**17 + n)
        for n, name in enumerate(("general", "other", "direct", "forum", "voice"), 1)
    }

    def __init__(self):
        super().__init__()
        self.permissions = INVITE_PERMISSIONS
        self.has_intent = True
        self.team = None
        self.is_invited = True
        self.heartbeat, self.is_stalling, self.commands = 41250, False, []
        # The bodies of the 429 responses for the next posts. A string is the proxy's HTML page.
        self.limits = []
        self.resumed_at, self.calls = [], Counter()
        self._connection = self._session = None
        self._intents, self._events, self._files, self._interactions = 0, [], {}, {}
        self._cdn, self._channels = "", {}
        for channel_id, kind in zip(
            self.channels.values(), (TEXT, TEXT, DIRECT, FORUM, VOICE), strict=True
        ):
            self._add_channel(channel_id, kind, "channel", CATEGORY_ID)

    @property
    def is_connected(self):
        return self._connection is not None

    async def get_state(self):
        extra_fields = {name: getattr(self, name) for name in ("resumed_at", "calls", "commands")}
        return (
            await super().get_state()
            | extra_fields
            | {"roles": {"crew": CREW_ROLE_ID, "bot": BOT_ROLE_ID}}
        )

    async def send_message(
        self, user, channel_id, text, *, mention=False, files=None, **extra_fields
    ):
        """`event` may be MESSAGE_UPDATE. With `forwarded`, the text and files form a forward."""
        event = extra_fields.pop("event", "MESSAGE_CREATE")
        message = self._build_message(user, channel_id, f"<@{BOT_ID}> {text}" if mention else text)
        for name, content in (files or {}).items():
            url = await self.store_file(content)
            metadata = {"id": self._generate_id(), "filename": name, "size": len(content) // 2}
            message["attachments"].append(metadata | {"url": url, "proxy_url": url})
        if extra_fields.pop("forwarded", False):
            message = self._build_message(user, channel_id, "") | {
                "message_snapshots": [{"message": message}]
            }
        is_direct = self._channels[channel_id]["type"] == DIRECT
        if not (self._intents & MESSAGE_CONTENT or is_direct or message["mentions"]):
            message |= {"content": "", "attachments": []}
        if self._intents & (DIRECT_MESSAGES if is_direct else GUILD_MESSAGES):
            self._unarchive_thread(channel_id)
            await self._dispatch_event(event, message | extra_fields)
        return message["id"]

    async def store_file(self, content):
        """Put a file on the CDN, and return its URL."""
        key = self._generate_id()
        self._files[key] = bytes.fromhex(content)
        return f"{self._cdn}/attachments/{GUILD_ID}/{key}/file?ex=1&hm=2"

    async def send_command(self, user, channel_id, name, arguments):
        definition = next(command for command in self.commands if command["name"] == name)
        options = {
            option["name"]: option.get("required") for option in definition.get("options", ())
        }
        if not {n for n in options if options[n]} <= arguments.keys() <= options.keys():
            raise web.HTTPBadRequest(text=f"Discord's client would not send /{name} {arguments}")
        provided_options = [
            {"type": 3, "name": key, "value": value} for key, value in arguments.items()
        ]
        data = {"id": definition["id"], "type": 1, "name": name} | (
            {"options": provided_options} if provided_options else {}
        )
        await self._dispatch_interaction(2, user, channel_id, data)

    async def press_button(self, user, post, label):
        pressed = self.get_post(post)
        data = {"component_type": 2, "custom_id": pressed["buttons"][label]}
        message = self._build_message(BOT_ID, pressed["channel_id"], pressed["text"]) | {"id": post}
        await self._dispatch_interaction(3, user, pressed["channel_id"], data, message=message)

    async def set_outage(self, is_down):
        await super().set_outage(is_down)
        if is_down and self._connection:
            self._connection.abort_transport()
            self._connection = None

    async def update_settings(self, **settings):
        for name in SETTINGS:
            setattr(self, name, settings.get(name, getattr(self, name)))

    async def request_reconnect(self, resumable=True):
        """Ask the bot to reconnect, as Discord does every few hours."""
        connection, self._connection = self._connection, None
        self._session = self._session if resumable else None
        await (connection.send_payload(7) if resumable else connection.send_payload(9, False))

    async def stop_responding(self):
        """Leave the connection open, but send nothing more on it."""
        self._connection.is_silent = True

    async def start_thread(self, user, channel_id):
        """In the forum, this is a post."""
        thread = self._add_channel(self._generate_id(), THREAD, "thread", channel_id, owner_id=user)
        await self._dispatch_event("THREAD_CREATE", thread | {"newly_created": True})
        return thread["id"]

    async def archive_thread(self, channel_id):
        self._channels[channel_id]["thread_metadata"]["archived"] = True
        await self._dispatch_event("THREAD_UPDATE", self._channels[channel_id])

    async def age_interactions(self, seconds):
        for interaction in self._interactions.values():
            interaction["time"] -= seconds

    # The gateway

    async def handle_gateway(self, request):
        if self.is_down:
            raise web.HTTPServiceUnavailable
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        connection = GatewayConnection(socket, request)
        await connection.send_payload(10, {"heartbeat_interval": self.heartbeat})
        try:
            async for frame in socket:
                if frame.type is WSMsgType.TEXT:
                    await self._handle_payload(connection, **json.loads(frame.data))
        finally:
            if self._connection is connection:
                self._connection = None
        return socket

    async def _handle_payload(self, connection, op, d):
        if op == 1:
            await connection.send_payload(11)
        elif self.is_stalling:
            return
        elif op in (2, 6) and d["token"] != TOKEN:
            await connection.socket.close(code=4004)
        elif op == 2:
            await self._handle_identify(connection, d["intents"])
        elif op == 6 and (self._session is None or d["session_id"] != self._session):
            await connection.send_payload(9, False)
        elif op == 6:
            self.resumed_at.append(connection.request.host)
            sequence = d["seq"]
            while sequence < len(self._events):
                sequence += 1
                await connection.send_payload(0, **self._events[sequence - 1])
            self._connection = connection
            await self._dispatch_event("RESUMED", {})

    async def _handle_identify(self, connection, intents):
        self.logins += 1
        if not (intents & MESSAGE_CONTENT and self.has_intent):
            self.violations.append("no Message Content intent")
        if intents & MESSAGE_CONTENT and not self.has_intent:
            await connection.socket.close(code=4014)
            return
        host = connection.request.host
        is_lab = host == "gateway.discord.gg"
        self._cdn = "https://cdn.discordapp.com" if is_lab else f"http://{host}"
        self._connection, self._session = connection, self._generate_id()
        self._intents, self._events = intents, []
        ready = {"v": 10, "user": self._build_user(BOT_ID), "session_id": self._session}
        ready["resume_gateway_url"] = (
            "wss://gateway-us-east1-b.discord.gg" if is_lab else f"ws://{host}"
        )
        ready["guilds"] = [{"id": GUILD_ID, "unavailable": True}] * self.is_invited
        await self._dispatch_event("READY", ready | {"application": {"id": BOT_ID, "flags": 0}})
        if self.is_invited:
            await self._dispatch_event("GUILD_CREATE", self._build_guild())

    async def _dispatch_event(self, name, data):
        event = {"data": json.loads(json.dumps(data)), "t": name, "s": len(self._events) + 1}
        self._events.append(event)
        if self._connection:
            await self._connection.send_payload(0, **event)

    async def _dispatch_interaction(self, kind, user, channel_id, data, **extra_fields):
        key, channel = self._generate_id(), self._channels[channel_id]
        self._interactions[key] = {
            "time": time.time(),
            "channel_id": channel_id,
            "user": user,
            "answer": None,
        }
        event = {"id": key, "token": key, "application_id": BOT_ID, "type": kind, "version": 1}
        event |= {"data": data, "channel": channel, "attachment_size_limit": 10 << 20}
        if channel["type"] == DIRECT:
            event["user"] = self._build_user(user)
        else:
            event |= {
                "guild_id": GUILD_ID,
                "member": self._build_member(user) | {"user": self._build_user(user)},
            }
        await self._dispatch_event("INTERACTION_CREATE", event | extra_fields)

    # The REST API

    def build_route(self, method, path, handler):
        async def handle_request(request):
            self.calls[f"{method} {path}"] += 1
            try:
                if self.is_down:
                    raise ApiError(503, 0, "Service Unavailable")
                if "{token}" not in path and request.headers.get("Authorization") != f"Bot {TOKEN}":
                    raise ApiError(401, 0, "401: Unauthorized")
                if (
                    "{channel_id}" in path
                    and request.match_info["channel_id"] not in self._channels
                ):
                    raise ApiError(404, 10003, "Unknown Channel")
                if self.limits and handler == self.create_message:
                    limited = build_response(limit := self.limits.pop(0), 429)
                    limited.headers.update({} if isinstance(limit, str) else {"Via": "1.1 google"})
                    return limited
                return build_response(
                    await handler(await self._read_body(request), **request.match_info)
                )
            except ApiError as error:
                status, code, message = error.args
                return build_response({"code": code, "message": message}, status)

        return web.route(method, f"/api/v10{path}", handle_request)

    async def _read_body(self, request):
        if request.content_type != "multipart/form-data":
            return await request.json() if request.can_read_body else {}
        form = await request.post()
        upload = form["files[0]"]
        with upload.file:
            content = await asyncio.to_thread(upload.file.read)
        if len(content) > 10 << 20:
            self._reject_request(f"file of {len(content)} bytes", 413, 40005)
        file = {"name": upload.filename, "hex": content.hex()}
        return json.loads(form["payload_json"]) | {"file": file}

    async def handle_download(self, request):
        if request.match_info["key"] not in self._files:
            raise web.HTTPNotFound
        return web.Response(body=self._files[request.match_info["key"]])

    async def get_current_user(self, _):
        return self._build_user(BOT_ID)

    async def get_application(self, _):
        """`team` lists each member's name, role and state. The first owns it."""
        metadata = {
            "id": BOT_ID,
            "name": "clide",
            "description": "",
            "icon": None,
            "verify_key": "",
        }
        metadata |= {"bot_public": False, "bot_require_code_grant": False}
        if not self.team:
            return metadata | {"owner": self._build_user(self.users["owner"])}
        members = [
            {"user": self._build_user(self.users[name]), "role": role, "membership_state": state}
            for name, role, state in self.team
        ]
        team = {"id": self._generate_id(), "name": "team", "icon": None, "members": members}
        team["owner_user_id"] = members[0]["user"]["id"]
        return metadata | {"team": team, "owner": self._build_user(team["id"])}

    async def get_commands(self, _):
        return self.commands

    async def put_commands(self, body):
        for command in body:
            options = command.get("options", [])
            required = [bool(option.get("required")) for option in options]
            for part in (command, *options):
                if not re.fullmatch(r"[-_a-z0-9]{1,32}", part["name"]):
                    self._reject_request(f"the name {part['name']}")
                if not 1 <= len(part["description"]) <= 100:
                    self._reject_request(f"the description of {part['name']}")
            if required != sorted(required, reverse=True):
                self._reject_request("a required option after an optional one")
            command["options"] = [{k: v for k, v in o.items() if v} for o in options]
        self.commands = [
            {k: v for k, v in command.items() if v}
            | {"id": self._generate_id(), "type": 1, "nsfw": False}
            for command in reversed(body)
        ]
        return self.commands

    async def get_roles(self, _):
        return self._build_guild()["roles"]

    async def get_channel(self, _, channel_id):
        return self._channels[channel_id]

    async def create_channel(self, body):
        self._require_permissions(MANAGE_CHANNELS)
        members = self._get_viewers(body.get("permission_overwrites", []))
        room = self._add_channel(
            self._generate_id(), body["type"], body["name"], body.get("parent_id")
        )
        self.rooms[room["id"]] = {"name": room["name"], "members": members}
        await self._dispatch_event("CHANNEL_CREATE", room)
        return room

    async def edit_channel(self, body, channel_id):
        if body.get("archived") is False:
            self._unarchive_thread(channel_id)
        if "permission_overwrites" in body:
            self._require_permissions(MANAGE_CHANNELS | MANAGE_ROLES)
            self.rooms[channel_id]["members"] = self._get_viewers(body["permission_overwrites"])
        return self._channels[channel_id]

    async def delete_channel(self, _, channel_id):
        self._require_permissions(MANAGE_CHANNELS)
        self.rooms.pop(channel_id, None)
        await self._dispatch_event("CHANNEL_DELETE", self._channels[channel_id])
        return self._channels.pop(channel_id)

    async def create_thread(self, body, channel_id, message):
        self._require_permissions(CREATE_THREADS | HISTORY)
        if self._channels[channel_id]["type"] != TEXT:
            raise ApiError(400, 50024, "Cannot execute action on this channel type")
        if message in self._channels:
            raise ApiError(400, 160004, "A thread has already been created for this message")
        thread = self._add_channel(message, THREAD, body["name"], channel_id, owner_id=BOT_ID)
        await self._dispatch_event("THREAD_CREATE", thread | {"newly_created": True})
        await self._dispatch_event(
            "MESSAGE_CREATE", self._build_message(BOT_ID, message, "") | {"type": 21}
        )
        return thread

    async def create_message(self, body, channel_id):
        kind = self._channels[channel_id]["type"]
        self._require_permissions(VIEW | (SEND_IN_THREADS if kind == THREAD else SEND))
        self._require_permissions(ATTACH * ("file" in body))
        if kind == FORUM:
            self._reject_request("a message in a forum", 400, 50008)
        self._unarchive_thread(channel_id)
        message = self._record_message(body, channel_id)
        await self._dispatch_event("MESSAGE_CREATE", message)
        return message

    async def edit_message(self, body, channel_id, message):
        if not any(
            (post["id"], post["channel_id"]) == (message, channel_id) for post in self.posts
        ):
            raise ApiError(404, 10008, "Unknown Message")
        if self._channels[channel_id].get("thread_metadata", {}).get("archived"):
            raise ApiError(400, 50083, "Thread is archived")
        buttons = self._validate_message(body)
        remaining_buttons = buttons if "components" in body else self.get_post(message)["buttons"]
        self.record_edit(message, body["content"], remaining_buttons)
        edited = self._build_message(BOT_ID, channel_id, body["content"]) | {"id": message}
        await self._dispatch_event("MESSAGE_UPDATE", edited)
        return edited

    async def answer_interaction(self, body, key, token):
        interaction = self._interactions[token]
        if interaction["answer"]:
            self._reject_request("an interaction answered twice", 400, 40060)
        if time.time() - interaction["time"] > 3:
            self._reject_request("an interaction answered after 3 s", 404, 10062)
        if body["type"] == 4:
            self._record_reply(body["data"], interaction)
        interaction["answer"] = body
        return {"interaction": {"id": key, "type": 2}}

    async def create_followup(self, body, token):
        interaction = self._interactions[token]
        if not (first := interaction["answer"]) or time.time() - interaction["time"] > 15 * 60:
            self._reject_request(
                "a follow-up with no answer before it, or after 15 minutes", 401, 50027
            )
        if first["type"] == 5:
            # It replaces the deferred response, and inherits its visibility.
            flags = body.get("flags", 0) & ~EPHEMERAL | first.get("data", {}).get("flags", 0)
            body, interaction["answer"] = body | {"flags": flags}, {"type": 4}
        return self._record_reply(body, interaction)

    def _record_reply(self, body, interaction):
        message = self._record_message(body, interaction["channel_id"])
        if body.get("flags", 0) & EPHEMERAL:
            self.posts[-1]["only_for"] = interaction["user"]
        return message

    def _record_message(self, body, channel_id):
        buttons = self._validate_message(body)
        message = self._build_message(BOT_ID, channel_id, body.get("content") or "")
        self.record_post(message["id"], channel_id, message["content"], buttons, body.get("file"))
        return message

    def _validate_message(self, body):
        """Record any violations, and return the buttons."""
        text, rows = body.get("content") or "", body.get("components", [])
        if len(text) > 2000 or not (text.strip() or "file" in body):
            self._reject_request(f"text of {len(text)} characters")
        allowed = body.get("allowed_mentions")
        if allowed is None or any(allowed.values()):
            self.violations.append("can ping")
        prose = re.sub(r"(?s)\\.|(`+).+?\1|<https?://[^\s>]+>", "", text)
        if (
            not body.get("flags", 0) & NO_EMBEDS
            or body.get("embeds")
            or re.search(r"https?://\w", prose)
        ):
            self.violations.append("can unfurl a link")
        buttons = [button for row in rows for button in row["components"]]
        if len(rows) > 5 or any(len(row["components"]) > 5 for row in rows):
            self._reject_request("too many buttons")
        if any(not 0 < len(b["label"]) <= 80 or len(b["custom_id"]) > 100 for b in buttons):
            self._reject_request("a button's label or value")
        if len({button["custom_id"] for button in buttons}) < len(buttons):
            self._reject_request("two buttons with one value")
        return {button["label"]: button["custom_id"] for button in buttons}

    def _get_viewers(self, overwrites):
        """Return the users and roles that can view a room, except the bot. None means everyone."""
        for overwrite in overwrites:
            self._require_permissions(int(overwrite["allow"]) | int(overwrite["deny"]))
            if overwrite["type"] == 0 and overwrite["id"] not in (
                GUILD_ID,
                BOT_ROLE_ID,
                CREW_ROLE_ID,
            ):
                self._reject_request("a role of another server", 404, 10011)
        viewers = {o["id"] for o in overwrites if int(o["allow"]) & VIEW}
        if GUILD_ID in viewers or not any(
            o["id"] == GUILD_ID and int(o["deny"]) & VIEW for o in overwrites
        ):
            return None
        if not viewers & {BOT_ID, BOT_ROLE_ID}:
            self.violations.append("a room that shuts the bot out")
        return sorted(viewers - {BOT_ID})

    def _require_permissions(self, permissions):
        if permissions & ~self.permissions:
            raise ApiError(403, 50013, "Missing Permissions")

    def _reject_request(self, violation, status=400, code=50035):
        self.violations.append(violation)
        raise ApiError(status, code, violation)

    # Payload builders

    def _generate_id(self):
        return str(3 * 10**17 + next(self.id_sequence))

    def _build_user(self, user):
        is_bot = user in (BOT_ID, self.users["bot"], self.users["webhook"])
        metadata = {"id": user, "username": f"user{user}", "discriminator": "0", "avatar": None}
        return metadata | ({"bot": True} if is_bot else {})

    def _build_member(self, user):
        roles = {self.users["collaborator"]: [CREW_ROLE_ID], BOT_ID: [BOT_ROLE_ID]}.get(user, [])
        return {"roles": roles, "joined_at": TIMESTAMP, "flags": 0, "deaf": False, "mute": False}

    def _build_message(self, user, channel_id, text):
        message = {
            "id": self._generate_id(),
            "channel_id": channel_id,
            "type": 0,
            "author": self._build_user(user),
        }
        message |= {"content": text, "timestamp": TIMESTAMP, "edited_timestamp": None}
        message |= {
            "attachments": [],
            "embeds": [],
            "mention_roles": re.findall(r"<@&(\d+)>", text),
        }
        message["mentions"] = [
            self._build_user(user_id) for user_id in re.findall(r"<@!?(\d+)>", text)
        ]
        if self._channels[channel_id]["type"] == DIRECT:
            return message
        if user == self.users["webhook"]:
            return message | {"guild_id": GUILD_ID, "webhook_id": user}
        return message | {"guild_id": GUILD_ID, "member": self._build_member(user)}

    def _add_channel(self, key, kind, name, parent, **extra_fields):
        if not 1 <= len(name.strip()) <= 100:
            self._reject_request(f"a name of {len(name)} characters")
        channel = {"id": key, "type": kind}
        if kind == DIRECT:
            channel["recipients"] = [self._build_user(self.users["owner"])]
        else:
            channel |= {"guild_id": GUILD_ID, "name": name, "parent_id": parent, "position": 0}
        if kind == VOICE:
            channel |= {"bitrate": 64000, "user_limit": 0}
        if kind == THREAD:
            metadata = {
                "archived": False,
                "auto_archive_duration": 1440,
                "archive_timestamp": TIMESTAMP,
            }
            channel |= {"message_count": 0, "member_count": 1, "thread_metadata": metadata}
        self._channels[key] = channel | extra_fields
        return self._channels[key]

    def _unarchive_thread(self, channel_id):
        """Sends no event, which is the worst case: the bot gets messages of an uncached thread."""
        self._channels[channel_id].get("thread_metadata", {})["archived"] = False

    def _build_guild(self):
        roles = [{"id": GUILD_ID, "name": "@everyone"}, {"id": CREW_ROLE_ID, "name": "crew"}]
        roles.append(
            {"id": BOT_ROLE_ID, "name": "clide", "managed": True, "tags": {"bot_id": BOT_ID}}
        )
        channels = [c for c in self._channels.values() if c["type"] not in (DIRECT, THREAD)]
        threads = [c for c in self._channels.values() if c["type"] == THREAD]
        guild = {"id": GUILD_ID, "name": "lab", "unavailable": False, "member_count": 5}
        guild["threads"] = [t for t in threads if not t["thread_metadata"]["archived"]]
        guild["members"] = [self._build_member(BOT_ID) | {"user": self._build_user(BOT_ID)}]
        return guild | {"roles": roles, "channels": channels}


def create_application():
    discord = FakeDiscord()
    channel, message = "/channels/{channel_id}", "/channels/{channel_id}/messages/{message}"
    calls = [
        ("GET", "/users/@me", discord.get_current_user),
        ("GET", "/oauth2/applications/@me", discord.get_application),
        ("GET", f"/applications/{BOT_ID}/commands", discord.get_commands),
        ("PUT", f"/applications/{BOT_ID}/commands", discord.put_commands),
        ("POST", f"/guilds/{GUILD_ID}/channels", discord.create_channel),
        ("GET", f"/guilds/{GUILD_ID}/roles", discord.get_roles),
        ("GET", channel, discord.get_channel),
        ("PATCH", channel, discord.edit_channel),
        ("DELETE", channel, discord.delete_channel),
        ("POST", f"{channel}/messages", discord.create_message),
        ("PATCH", message, discord.edit_message),
        ("POST", f"{message}/threads", discord.create_thread),
        ("POST", "/interactions/{key}/{token}/callback", discord.answer_interaction),
        ("POST", f"/webhooks/{BOT_ID}/{{token}}", discord.create_followup),
    ]
    return discord.build_application(
        [
            web.get("/", discord.handle_gateway),
            web.get("/attachments/{channel_id}/{key}/{name}", discord.handle_download),
            *(discord.build_route(*call) for call in calls),
        ]
    )
