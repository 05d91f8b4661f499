"""Fakes Slack's Web API, file hosts and Socket Mode. The bot is in every channel but "unjoined"."""

import asyncio
import json
import re
import time
from contextlib import suppress

from aiohttp import WSMsgType, web

from .common import FakeChatServer

BOT_TOKEN, APP_TOKEN = "xoxb-canary-slack", "xapp-canary-slack"
TEAM_ID, BOT_USER_ID, BOT_ID = "T00000001", "U0000CLIDE", "B0000CLIDE"
OTHER_BOT_ID = "B00000004"
METHOD_SCOPES = {
    "auth.test": None,
    "chat.postMessage": "chat:write",
    "chat.postEphemeral": "chat:write",
    "chat.update": "chat:write",
    "conversations.create": "groups:write",
    "conversations.invite": "groups:write",
    "conversations.kick": "groups:write",
    "conversations.archive": "groups:write",
    "conversations.members": "groups:read",
    "files.info": "files:read",
    "files.getUploadURLExternal": "files:write",
    "files.completeUploadExternal": "files:write",
}
EVENT_SCOPES = {
    "message.channels": "channels:history",
    "message.groups": "groups:history",
    "message.im": "im:history",
}
SCOPES = {*METHOD_SCOPES.values(), *EVENT_SCOPES.values(), "commands"} - {None}
_FORM_ONLY = ("conversations.members", "files.info", "files.getUploadURLExternal")
_MENTION_PATTERN = r"<[!@][^>]*>"
_LINK_PATTERN = r"\w://|\w\.[a-z]{2,}"


class ApiError(Exception):
    pass


def iter_nodes(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from iter_nodes(inner)


def encode_markup(user_input):
    """Encode as Slack's client does. `<@ID>` and `<#ID>` represent a mention from its menu."""
    text = user_input.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"https?://\S+", r"<\g<0>>", text)
    return re.sub(r"&lt;([@#][A-Z0-9]+)&gt;", r"<\1>", text)


class FakeSlack(FakeChatServer):
    users = {  # noqa: RUF012
        "owner": "U00000001",
        "collaborator": "U00000002",
        "unlisted": "U00000003",
        "bot": "U00000004",
        "outsider": "U00000005",
    }
    channels = {  # noqa: RUF012
        "general": "C00000001",
        "other": "C00000002",
        "direct": "D00000001",
        "shared": "C00000003",
        "unjoined": "C00000004",
    }

    def __init__(self):
        super().__init__()
        self._sockets, self._tickets, self._unacknowledged = [], set(), set()
        self._files, self._names, self._last_sent, self._responses = {}, set(), {}, {}
        self._scopes, self._pending_errors, self._is_silent = SCOPES, {}, False
        self._host = self._last_envelope = None
        self._last_timestamp = 0

    @property
    def is_connected(self):
        return bool(self._sockets)

    async def send_message(
        self, user, channel_id, text, *, mention=False, files=None, **extra_fields
    ):
        """`extra_fields` override the event's fields, and None removes a field.

        `raw` is sent as the text and `listed_files` as the files, both unmodified.
        """
        channel, _, thread = channel_id.partition("/")
        text = extra_fields.pop("raw", None) or encode_markup(
            f"<@{BOT_USER_ID}> {text}" if mention else text
        )
        event = {"type": "message", "channel": channel, "user": user, "text": text}
        event |= {
            "ts": self._generate_timestamp(),
            "team": self._get_team_id(user),
            "thread_ts": thread or None,
        }
        event["files"] = extra_fields.pop("listed_files", None)
        if user == self.users["bot"]:
            event |= {"bot_id": OTHER_BOT_ID, "app_id": "A00000004"}
        if files:
            stored_files = [
                self._add_file(name, bytes.fromhex(data), user) for name, data in files.items()
            ]
            event |= {"subtype": "file_share", "files": stored_files, "team": None}
        event = {name: value for name, value in (event | extra_fields).items() if value is not None}
        if f"<@{BOT_USER_ID}>" in text and not channel.startswith("D"):
            await self._push_event(event | {"type": "app_mention"})
        await self._push_event(event)
        return event["ts"]

    async def send_command(self, user, channel_id, name, arguments):
        line = " ".join([name, *arguments.values()])
        if "/" in channel_id:  # Slack offers no app's command in a thread.
            await self.send_message(user, channel_id, f"/{line}", mention=True)
            return
        payload = {"command": "/clide", "text": encode_markup(line), "channel_id": channel_id}
        payload |= {
            "user_id": user,
            "user_name": f"user-{user}",
            "team_id": self._get_team_id(user),
        }
        await self._push_envelope(
            "slash_commands", payload | self._create_interaction(user, channel_id)
        )

    async def press_button(self, user, post, label):
        pressed = self.get_post(post)
        channel, _, thread = pressed["channel_id"].partition("/")
        payload = {
            "type": "block_actions",
            "user": {"id": user, "username": f"user-{user}", "team_id": self._get_team_id(user)},
            "team": {"id": TEAM_ID},
            "channel": {"id": channel},
            "message": {"ts": post} | ({"thread_ts": thread} if thread else {}),
            "actions": [{"type": "button", "value": pressed["buttons"][label]}],
        }
        await self._push_envelope("interactive", payload | self._create_interaction(user, channel))

    async def set_outage(self, is_down):
        await super().set_outage(is_down)
        for socket in list(self._sockets) if is_down else ():
            await socket.close()

    async def stop_responding(self):
        """Leave the connection open, but send nothing more on it."""
        self._is_silent = True

    async def redeliver_envelope(self):
        await self._deliver_envelope(
            self._last_envelope | {"retry_attempt": 1, "retry_reason": "timeout"}
        )

    async def request_disconnect(self, reason):
        """Events still use the oldest connection, until `close_oldest_socket`."""
        await self._sockets[0].send_json({"type": "disconnect", "reason": reason})

    async def close_oldest_socket(self):
        await self._sockets.pop(0).close()

    async def set_scopes(self, scopes):
        self._scopes = set(scopes)

    async def fail_next_call(self, method, error):
        """Fail only the next call of `method` with `error`."""
        self._pending_errors[method] = error

    async def add_member(self, user, channel_id):
        self.rooms[channel_id]["members"].append(user)

    async def store_file(self, name, content):
        """Store a file that no message references, and return its ID."""
        return self._add_file(name, bytes.fromhex(content), BOT_USER_ID)["id"]

    async def get_socket_state(self):
        return {"sockets": len(self._sockets), "unacknowledged": len(self._unacknowledged)}

    def _get_team_id(self, user):
        return "T00000002" if user == self.users["outsider"] else TEAM_ID

    def _generate_timestamp(self):
        self._last_timestamp = max(self._last_timestamp + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(self._last_timestamp, 10**6))

    def _build_url(self, name, path, scheme="http"):
        if self._host == "slack.com":
            return f"{scheme}s://{name}.slack.com{path}"
        return f"{scheme}://{self._host}{path}"

    def _add_file(self, name, data, user):
        key = f"F{next(self.id_sequence):08}"
        metadata = {"id": key, "name": name, "size": len(data), "user": user}
        metadata["user_team"] = self._get_team_id(user)
        metadata["url_private_download"] = self._build_url("files", f"/files-pri/{key}")
        self._files[key] = {"about": metadata, "data": data}
        return metadata

    def _create_interaction(self, user, channel):
        key = str(next(self.id_sequence))
        self._responses[key] = {"user": user, "channel": channel, "uses": 0}
        return {"trigger_id": key, "response_url": self._build_url("hooks", f"/commands/{key}")}

    async def _push_event(self, event):
        payload = {"type": "event_callback", "team_id": TEAM_ID, "event": event}
        payload["event_id"] = f"Ev{next(self.id_sequence)}"
        payload["is_ext_shared_channel"] = event["channel"] == self.channels["shared"]
        await self._push_envelope("events_api", payload)

    async def _push_envelope(self, kind, payload):
        self._last_envelope = {"type": kind, "payload": payload, "retry_attempt": 0}
        await self._deliver_envelope(self._last_envelope)

    async def _deliver_envelope(self, envelope):
        if self._sockets and not self._is_silent:
            key, socket = f"envelope-{next(self.id_sequence)}", self._sockets[0]
            self._unacknowledged.add(key)
            asyncio.get_running_loop().call_later(3, self._require_acknowledged, key, socket)
            with suppress(ConnectionError):
                await socket.send_json(envelope | {"envelope_id": key})

    def _require_acknowledged(self, key, socket):
        if key in self._unacknowledged and not socket.closed:
            self.violations.append(f"{key} not acknowledged in 3 s")

    async def handle_socket(self, request):
        if self.is_down or request.query["ticket"] not in self._tickets:
            raise web.HTTPServiceUnavailable
        self._tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse(autoping=False, timeout=0.1)
        await socket.prepare(request)
        self._sockets.append(socket)
        try:
            await socket.send_json({"type": "hello", "num_connections": len(self._sockets)})
            async for frame in socket:
                if frame.type == WSMsgType.PING and not self._is_silent:
                    await socket.pong(frame.data)
                elif frame.type == WSMsgType.TEXT:
                    self._unacknowledged.discard(frame.json()["envelope_id"])
                    if frame.json().get("payload"):
                        self.violations.append("an acknowledgement shows something")
        finally:
            with suppress(ValueError):
                self._sockets.remove(socket)
        return socket

    async def handle_api_call(self, request):
        if self.is_down:
            raise web.HTTPServiceUnavailable(text="<html>down</html>", content_type="text/html")
        self._host, method = request.host, request.match_info["method"]
        form = dict(request.query) | dict(await request.post())
        if request.content_type == "application/json" and method not in _FORM_ONLY:
            form |= await request.json()
        try:
            self._authorize_call(
                method, request.headers.get("Authorization", "").removeprefix("Bearer ")
            )
            result = await getattr(self, "_handle_" + re.sub(r"\W", "_", method).lower())(form)
        except ApiError as failure:
            error, *needed = failure.args
            body = {"ok": False, "error": error} | ({"needed": needed[0]} if needed else {})
            if error == "ratelimited":
                return web.json_response(body, status=429, headers={"Retry-After": "1"})
            return web.json_response(body)
        headers = {"x-oauth-scopes": ",".join(sorted(self._scopes))}
        return web.json_response({"ok": True, **(result or {})}, headers=headers)

    def _authorize_call(self, method, token):
        if token not in (BOT_TOKEN, APP_TOKEN):
            raise ApiError("invalid_auth")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise ApiError("not_allowed_token_type")
        if token == BOT_TOKEN and (needed := METHOD_SCOPES[method]) not in {None, *self._scopes}:
            raise ApiError("missing_scope", needed)
        if method in self._pending_errors:
            raise ApiError(self._pending_errors.pop(method))

    async def handle_download(self, request):
        is_allowed = request.headers.get("Authorization") == f"Bearer {BOT_TOKEN}"
        if not is_allowed or "files:read" not in self._scopes:
            raise web.HTTPFound("/sign-in")
        return web.Response(body=self._files[request.match_info["key"]]["data"])

    async def handle_sign_in(self, _):
        return web.Response(text="<html>Sign in</html>", content_type="text/html")

    async def handle_upload(self, request):
        self._files[request.match_info["key"]]["data"] = data = await request.read()
        return web.Response(text=f"OK - {len(data)}")

    async def handle_response_url(self, request):
        response, form = self._responses[request.match_info["key"]], await request.json()
        response["uses"] += 1
        if response["uses"] > 5:
            self.violations.append("a response URL used over five times")
            raise web.HTTPNotFound(text="used_url")
        if form.get("response_type") != "ephemeral" or form.get("replace_original", True):
            self.violations.append("a reply that others see")
        self._record_message(response["channel"], form, only_for=response["user"])
        return web.Response(text="ok")

    async def _handle_auth_test(self, _):
        self.logins += 1
        return {"team_id": TEAM_ID, "user_id": BOT_USER_ID, "bot_id": BOT_ID}

    async def _handle_apps_connections_open(self, _):
        self._tickets.add(ticket := str(next(self.id_sequence)))
        return {"url": self._build_url("wss-primary", f"/link/?ticket={ticket}", "ws")}

    async def _handle_chat_postmessage(self, form):
        channel_id = self._enforce_rate_limit(self._resolve_channel_id(form["channel"], form))
        timestamp = self._record_message(channel_id, form)
        await self.send_message(
            BOT_USER_ID, channel_id, "", raw=form["text"], ts=timestamp, bot_id=BOT_ID
        )
        return {"channel": form["channel"], "ts": timestamp}

    async def _handle_chat_postephemeral(self, form):
        channel_id = self._resolve_channel_id(form["channel"], form)
        return {"message_ts": self._record_message(channel_id, form, only_for=form["user"])}

    async def _handle_chat_update(self, form):
        channel = self._resolve_channel_id(form["channel"], {})
        if not any(
            p["id"] == form["ts"] and p["channel_id"].startswith(channel) for p in self.posts
        ):
            raise ApiError("message_not_found")
        # An edit cannot disable previews, and by default is parsed like user input.
        fields = {name: value for name, value in form.items() if not name.startswith("unfurl_")}
        self.record_edit(form["ts"], *self._validate_message({"parse": "client"} | fields))
        changed = {"ts": form["ts"], "text": form["text"], "user": BOT_USER_ID, "bot_id": BOT_ID}
        await self.send_message(None, channel, "", subtype="message_changed", message=changed)

    async def _handle_files_info(self, form):
        return {"file": self._files[form["file"]]["about"]}

    async def _handle_files_getuploadurlexternal(self, form):
        if not int(form.get("length", 0)):
            self.violations.append("an empty file")
            raise ApiError("invalid_arguments")
        metadata = self._add_file(form["filename"], b"", BOT_USER_ID)
        metadata["size"] = int(form["length"])
        return {
            "file_id": metadata["id"],
            "upload_url": self._build_url("files", f"/upload/{metadata['id']}"),
        }

    async def _handle_files_completeuploadexternal(self, form):
        channel_id = self._enforce_rate_limit(self._resolve_channel_id(form["channel_id"], form))
        metadata, data = self._files[form["files"][0]["id"]].values()
        if len(data) != metadata["size"]:
            raise ApiError("file_not_found")
        self.record_post(
            self._generate_timestamp(),
            channel_id,
            file={"name": metadata["name"], "hex": data.hex()},
        )
        await self.send_message(
            BOT_USER_ID, channel_id, "", subtype="file_share", files={metadata["name"]: ""}
        )

    async def _handle_conversations_create(self, form):
        name = form["name"]
        if not re.fullmatch(r"[\w-]{1,80}", name) or name != name.lower():
            self.violations.append(f"channel name {name}")
            raise ApiError("invalid_name_specials")
        if name in self._names:
            raise ApiError("name_taken")
        if form.get("is_private") not in (True, "true", "1"):
            raise ApiError("missing_scope", "channels:manage")
        self._names.add(name)
        channel = f"C1{next(self.id_sequence):08}"
        self.rooms[channel] = {"name": name, "members": []}
        return {"channel": {"id": channel, "name": name}}

    async def _handle_conversations_members(self, form):
        # Slack may return fewer members than requested.
        members = [BOT_USER_ID, *self._get_room(form)["members"]]
        offset = int(form.get("cursor", 0))
        cursor = str(offset + 2) if members[offset + 2 :] else ""
        return {
            "members": members[offset : offset + 2],
            "response_metadata": {"next_cursor": cursor},
        }

    async def _handle_conversations_invite(self, form):
        members, users = self._get_room(form)["members"], form["users"].split(",")
        if set(users) - set(self.users.values()):
            raise ApiError("user_not_found")
        if set(users) & set(members):
            raise ApiError("already_in_channel")
        for user in users:
            members.append(user)
            await self.send_message(
                user, form["channel"], f"<@{user}> has joined", subtype="channel_join"
            )

    async def _handle_conversations_kick(self, form):
        if form["user"] not in self._get_room(form)["members"]:
            raise ApiError("cant_kick_self" if form["user"] == BOT_USER_ID else "not_in_channel")
        self._get_room(form)["members"].remove(form["user"])

    async def _handle_conversations_archive(self, form):
        if not self.rooms.pop(form["channel"], None):
            raise ApiError("already_archived")

    def _get_room(self, form):
        if form["channel"] not in self.rooms:
            raise ApiError("channel_not_found")
        return self.rooms[form["channel"]]

    def _resolve_channel_id(self, channel, form):
        if channel == self.channels["unjoined"]:
            raise ApiError("not_in_channel")
        if channel not in (*self.channels.values(), *self.rooms):
            raise ApiError("is_archived" if channel.startswith("C1") else "channel_not_found")
        return "/".join(filter(None, (channel, form.get("thread_ts"))))

    def _enforce_rate_limit(self, channel_id):
        channel = channel_id.partition("/")[0]
        if time.time() - self._last_sent.get(channel, 0) < 0.9:
            self.violations.append("over one post a second")
            raise ApiError("ratelimited")
        self._last_sent[channel] = time.time()
        return channel_id

    def _record_message(self, channel_id, form, only_for=None):
        self.record_post(
            timestamp := self._generate_timestamp(), channel_id, *self._validate_message(form)
        )
        self.get_post(timestamp)["only_for"] = only_for
        return timestamp

    def _validate_message(self, form):
        """Record any violations, and return the text and the buttons."""
        blocks = form.get("blocks", [])
        nodes = list(iter_nodes(blocks))
        buttons = [part for part in nodes if part.get("type") == "button"]
        self.violations += self._iter_violations(form, nodes)
        if (
            len(form["text"].encode()) > 4000
            or len(blocks) > 50
            or len(json.dumps(blocks, ensure_ascii=False, separators=",:")) > 13_000
            or any(part.get("text") == "" or part.get("elements") == [] for part in nodes)
            or any(len(b["text"]["text"]) > 75 or len(b["value"]) > 2000 for b in buttons)
            or not len({b["action_id"] for b in buttons}) == len(buttons) <= 25
        ):
            self.violations.append("text or blocks that are empty or past a limit")
            raise ApiError("invalid_blocks")
        sections = [part for part in nodes if part.get("type", "").startswith("rich_text_")]
        lines = ["".join(e.get("text", "") for e in section["elements"]) for section in sections]
        return "\n".join(lines) or form["text"], {b["text"]["text"]: b["value"] for b in buttons}

    def _iter_violations(self, form, nodes):
        kinds = {part.get("type") for part in nodes}
        marked = [part["text"] for part in nodes if part.get("type") in ("mrkdwn", "markdown")]
        parsed = "\n".join([form["text"], *marked])
        yield from (f"pings {match}" for match in re.findall(_MENTION_PATTERN, parsed))
        yield from (f"pings a {kind}" for kind in kinds & {"user", "usergroup", "broadcast"})
        if form.get("link_names") or (form.get("parse", "none") != "none" and "@" in parsed):
            yield "pings by name"
        is_off = form.get("unfurl_links") is False and form.get("unfurl_media") is False
        has_link = re.search(_LINK_PATTERN, parsed) or any("url" in part for part in nodes)
        if (has_link and not is_off) or "image" in kinds or form.get("attachments"):
            yield "fetches a link"


def create_application():
    slack = FakeSlack()
    return slack.build_application(
        [
            web.post("/api/{method}", slack.handle_api_call),
            web.get("/link/", slack.handle_socket),
            web.get("/files-pri/{key}", slack.handle_download),
            web.get("/sign-in", slack.handle_sign_in),
            web.post("/upload/{key}", slack.handle_upload),
            web.post("/commands/{key}", slack.handle_response_url),
        ]
    )
