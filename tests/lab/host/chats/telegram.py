"""Fakes Telegram's Bot API, with long polling. "general" is a forum, and "other" a plain group."""

import asyncio
import json
import re
import time

from aiohttp import web

from .common import FakeChatServer

TOKEN = "4242:canary-telegram"
BOT_USER = {"id": 4242, "is_bot": True, "first_name": "clide", "username": "clide_bot"}


class ApiError(Exception):
    pass


def count_utf16_units(text):
    return len(text.encode("utf-16-le")) // 2


class FakeTelegram(FakeChatServer):
    users = {"owner": "1001", "collaborator": "1002", "unlisted": "1003", "bot": "1004"}  # noqa: RUF012
    channels = {"general": "-1000000000001", "other": "-2002", "direct": "1001"}  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self._updates, self._files, self._last_sent = [], {}, {}
        self._update_event, self._last_poll_time = asyncio.Event(), 0

    @property
    def is_connected(self):
        return not self.is_down and time.time() - self._last_poll_time < 30

    async def send_message(
        self, user, channel_id, text, *, mention=False, files=None, **extra_fields
    ):
        text = f"@{BOT_USER['username']} {text}" if mention else text
        album = {"media_group_id": str(next(self.id_sequence))} if len(files or ()) > 1 else {}
        contents = [{"text": text}] if not files else []
        for name, content in (files or {}).items():
            key = f"file{next(self.id_sequence)}"
            self._files[key] = bytes.fromhex(content)
            document = {"file_id": key, "file_unique_id": key, "file_name": name}
            document["file_size"] = len(self._files[key])
            contents.append(
                {"document": document, **album, **({} if contents else {"caption": text})}
            )
        messages = [
            self._build_message(self._build_user(user), channel_id) | part | extra_fields
            for part in contents
        ]
        for message in messages:
            self._push_update(message=message)
        return str(messages[0]["message_id"])

    async def send_command(self, user, channel_id, name, arguments):
        await self.send_message(
            user, channel_id, " ".join([f"/{name}@{BOT_USER['username']}", *arguments.values()])
        )

    async def press_button(self, user, post, label):
        pressed = self.get_post(post)
        query = {
            "id": str(next(self.id_sequence)),
            "from": self._build_user(user),
            "chat_instance": "1",
        }
        query |= {
            "data": pressed["buttons"][label],
            "message": self._build_message(BOT_USER, pressed["channel_id"]),
        }
        self._push_update(callback_query=query)

    async def set_outage(self, is_down):
        await super().set_outage(is_down)
        self._last_poll_time = 0
        self._update_event.set()

    def _build_user(self, user):
        return {"id": int(user), "is_bot": user == self.users["bot"], "first_name": f"user {user}"}

    def _build_message(self, sender, channel_id):
        chat, _, topic = channel_id.partition("/")
        kind = "private" if int(chat) > 0 else "supergroup"
        metadata = {"id": int(chat), "type": kind, "is_forum": chat == self.channels["general"]}
        message = {"message_id": next(self.id_sequence), "date": int(time.time()), "chat": metadata}
        if topic:
            # In a topic, a message that replies to no other replies to the topic's first message.
            topic_message = {**message, "message_id": int(topic), "from": BOT_USER}
            topic_message["forum_topic_created"] = {"name": "topic", "icon_color": 0}
            message |= {"message_thread_id": int(topic), "is_topic_message": True}
            message["reply_to_message"] = topic_message
        return message | {"from": sender}

    def _push_update(self, **update):
        self._updates.append({"update_id": next(self.id_sequence), **update})
        self._update_event.set()

    async def handle_api_call(self, request):
        try:
            if request.match_info["token"] != TOKEN:
                raise ApiError(401, "Unauthorized")
            result = await getattr(self, "_" + request.match_info["method"])(await request.post())
            if self.is_down:
                raise ApiError(502, "Bad Gateway")
        except ApiError as failure:
            code, description, *wait = failure.args
            body = {"ok": False, "error_code": code, "description": description}
            body |= {"parameters": {"retry_after": wait[0]}} if wait else {}
            return web.json_response(body, status=code)
        return web.json_response({"ok": True, "result": result})

    async def handle_download(self, request):
        return web.Response(body=self._files[request.match_info["key"]])

    async def _getMe(self, _):  # noqa: N802
        self.logins += 1
        return BOT_USER

    async def _getUpdates(self, form):  # noqa: N802
        self._updates = [u for u in self._updates if u["update_id"] >= int(form.get("offset", 0))]
        self._last_poll_time = time.time()
        self._update_event.clear()
        if not self._updates and not self.is_down:
            waiting = asyncio.create_task(self._update_event.wait())
            await asyncio.wait([waiting], timeout=int(form.get("timeout", 0)))
            waiting.cancel()
        return self._updates

    async def _sendMessage(self, form):  # noqa: N802
        self._validate_message(form)
        message, channel_id = self._accept_message(form)
        rows = json.loads(form.get("reply_markup", "{}")).get("inline_keyboard", [])
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        self.violations += [f"long value: {v}" for v in buttons.values() if len(v.encode()) > 64]
        self.record_post(str(message["message_id"]), channel_id, form["text"], buttons)
        return message

    async def _editMessageText(self, form):  # noqa: N802
        self._validate_message(form)
        post = self.get_post(form["message_id"])
        if (post["text"], post["buttons"]) == (form["text"], {}):
            raise ApiError(400, "Bad Request: message is not modified")
        self.record_edit(post["id"], form["text"])
        return self._build_message(BOT_USER, post["channel_id"])

    async def _sendDocument(self, form):  # noqa: N802
        message, channel_id = self._accept_message(form)
        upload = form[form["document"].removeprefix("attach://")]
        file = {"name": upload.filename, "hex": upload.file.read().hex()}
        if not file["hex"]:
            raise ApiError(400, "Bad Request: file must be non-empty")
        self.record_post(str(message["message_id"]), channel_id, file=file)
        return message

    async def _getFile(self, form):  # noqa: N802
        key = form["file_id"]
        return {"file_id": key, "file_unique_id": key, "file_path": f"documents/{key}"}

    async def _createForumTopic(self, form):  # noqa: N802
        if form["chat_id"] != self.channels["general"]:
            raise ApiError(400, "Bad Request: the chat is not a forum")
        topic = next(self.id_sequence)
        self.rooms[f"{form['chat_id']}/{topic}"] = {"name": form["name"], "members": None}
        return {"message_thread_id": topic, "name": form["name"], "icon_color": 0}

    async def _deleteForumTopic(self, form):  # noqa: N802
        return bool(self.rooms.pop(f"{form['chat_id']}/{form['message_thread_id']}"))

    async def _answerCallbackQuery(self, _):  # noqa: N802
        return True

    _setMyCommands = _answerCallbackQuery  # noqa: N815

    def _accept_message(self, form):
        chat = form["chat_id"]
        if time.time() - self._last_sent.get(chat, 0) < 0.9:
            self.violations.append("over one message a second")
            raise ApiError(429, "Too Many Requests: retry after 1", 1)
        self._last_sent[chat] = time.time()
        channel_id = "/".join(filter(None, (chat, form.get("message_thread_id"))))
        return self._build_message(BOT_USER, channel_id), channel_id

    def _validate_message(self, form):
        text, entities = form["text"], json.loads(form.get("entities", "[]"))[:100]
        if not text.strip() or count_utf16_units(text) > 4096:
            self.violations.append(f"text of {count_utf16_units(text)} characters")
            raise ApiError(400, "Bad Request: message is empty or too long")
        code = [e for e in entities if e["type"] in ("code", "pre")]
        for match in re.finditer(r"(?<!\w)@\w+", text):
            offset = count_utf16_units(text[: match.start()])
            if not any(e["offset"] <= offset < e["offset"] + e["length"] for e in code):
                self.violations.append(f"pings {match[0]}")
        if "parse_mode" in form or {e["type"] for e in entities} - {"code", "pre", "bold"}:
            self.violations.append("markup that can ping or hide a link")
        if not json.loads(form.get("link_preview_options", "{}")).get("is_disabled"):
            self.violations.append("previews links")


def create_application():
    telegram = FakeTelegram()
    return telegram.build_application(
        [
            web.post("/bot{token}/{method}", telegram.handle_api_call),
            web.get(f"/file/bot{TOKEN}/documents/{{key}}", telegram.handle_download),
        ]
    )
