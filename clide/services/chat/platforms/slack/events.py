"""Converts Slack's envelopes to the bridge's events, and drops duplicates."""

import re
import time
from collections import deque
from dataclasses import dataclass
from functools import partial

from clide.services.chat.platform import (
    COMMANDS,
    Attachment,
    ButtonPress,
    Channel,
    Command,
    Event,
    Message,
    Sender,
)
from clide.services.chat.platforms.slack import markup
from clide.services.chat.platforms.slack.markup import Json
from clide.services.chat.platforms.slack.web_api import MethodRejectedError, WebApi

# Slack can deliver an event a day late, and a stale /undo must not run.
_MAX_EVENT_AGE_SECONDS = 10 * 60
# Twice the number of events that Slack sends an app in that time.
_MAX_SEEN_EVENT_COUNT = 10_000
# The other subtypes are edits, deletions, joins and similar notifications.
_MESSAGE_SUBTYPES = (None, "file_share", "thread_broadcast", "me_message", "bot_message")


def build_channel(channel_id: str, thread_ts: str | None) -> Channel:
    is_direct = channel_id.startswith("D")
    if thread_ts:
        return Channel(f"{channel_id}/{thread_ts}", channel_id, is_direct)
    return Channel(channel_id, None, is_direct)


def parse_channel_id(channel_id: str) -> Json:
    channel, _, thread = channel_id.partition("/")
    return {"channel": channel, "thread_ts": thread or None}


@dataclass(frozen=True)
class _Interaction:
    api: WebApi
    channel: Channel
    user: str
    response_url: str

    async def send_acknowledgement(self) -> None:
        """The envelope was already acknowledged on receipt."""

    async def send_reply(self, text: str) -> None:
        body = markup.build_message(text)
        try:
            destination = parse_channel_id(self.channel.id)
            await self.api.call_method("chat.postEphemeral", user=self.user, **destination, **body)
        except MethodRejectedError:
            # The response URL also works where the bot is not a member, but only five times.
            ephemeral_options = {"response_type": "ephemeral", "replace_original": False}
            await self.api.post_to_url(self.response_url, json=body | ephemeral_options)


class EventParser:
    def __init__(self, api: WebApi) -> None:
        self.bot_id = self.team_id = ""
        self._api, self._start_time = api, time.time()
        self._seen_keys: deque[str] = deque(maxlen=_MAX_SEEN_EVENT_COUNT)

    def parse_envelope(self, envelope: Json) -> Event | None:
        match envelope["type"], envelope["payload"]:
            # A mention also arrives as `app_mention`, which is repeated when it is edited.
            case "events_api", {"event": {"type": "message"} as event} as payload:
                if (
                    event.get("subtype") in _MESSAGE_SUBTYPES
                    and self._is_from_own_team(event, bool(payload.get("is_ext_shared_channel")))
                    and self._is_new_message(event, bool(envelope.get("retry_attempt")))
                ):
                    return self._parse_message(event)
            case "slash_commands", {"team_id": self.team_id} as payload:
                if self._record_if_unseen(payload["trigger_id"]):
                    return self._parse_command(payload)
            case "interactive", {
                "type": "block_actions",
                "user": {"team_id": self.team_id},
            } as payload:
                if self._record_if_unseen(payload["trigger_id"]):
                    return self._parse_button_press(payload)
        return None

    def _is_from_own_team(self, event: Json, is_shared: bool) -> bool:
        """Another organization controls who joins its side of a shared channel."""
        team = event.get("user_team") or event.get("team")
        if not team and (files := event.get("files")) and files[0].get("user") == event.get("user"):
            team = files[0].get("user_team")
        return team == self.team_id if team else not is_shared

    def _is_new_message(self, event: Json, is_retry: bool) -> bool:
        sent_time = float(event["ts"])
        # The service may have handled a retried event before it restarted.
        if time.time() - sent_time > _MAX_EVENT_AGE_SECONDS or (
            is_retry and sent_time < self._start_time
        ):
            return False
        return self._record_if_unseen(f"{event['channel']}/{event['ts']}")

    def _record_if_unseen(self, key: str) -> bool:
        if key in self._seen_keys:
            return False
        self._seen_keys.append(key)
        return True

    def _parse_message(self, event: Json) -> Message | None:
        if event.get("user") == self.bot_id:
            return None
        own_text, mention_count = re.subn(
            rf"<@{self.bot_id}(?:\|[^<>]*)?> ?", "", event.get("text") or ""
        )
        # Shared messages go first, or they would become part of a command typed above them.
        shared = [
            _quote_shared_message(attachment)
            for attachment in event.get("attachments", ())
            if attachment.get("is_share")
        ]
        text = "\n\n".join([*shared, markup.decode_markup(own_text).strip()]).strip()
        files = [
            Attachment(
                file.get("name") or "file", file.get("size", 0), partial(self._download_file, file)
            )
            for file in event.get("files", ())
        ]
        if not (text or files or mention_count):
            return None
        channel = build_channel(event["channel"], event.get("thread_ts"))
        return Message(_parse_sender(event), channel, event["ts"], text, bool(mention_count), files)

    async def _download_file(self, file: Json, max_bytes: int) -> bytes:
        if file.get("file_access") == "check_file_info":
            file = (await self._api.call_method("files.info", file=file["id"]))["file"]
        url = "" if file.get("is_external") else file.get("url_private_download", "")
        return await self._api.download_file(url, max_bytes)

    def _parse_command(self, payload: Json) -> Command:
        name, *rest = markup.decode_markup(payload["text"]).strip().split(maxsplit=1) or [""]
        name = name.lower().removeprefix("/")
        if name not in COMMANDS:
            name, rest = "help", []
        sender = Sender(payload["user_id"], payload["user_name"])
        channel = build_channel(payload["channel_id"], None)
        interaction = _Interaction(self._api, channel, sender.id, payload["response_url"])
        return Command(sender, channel, name, "".join(rest), interaction)

    def _parse_button_press(self, payload: Json) -> ButtonPress:
        user = payload["user"]
        sender = Sender(user["id"], user.get("username", user["id"]))
        post = payload["message"]
        # A message becomes a thread's root when it gets a reply, but stays in its channel.
        thread = post.get("thread_ts") if post.get("thread_ts") != post["ts"] else None
        channel = build_channel(payload["channel"]["id"], thread)
        interaction = _Interaction(self._api, channel, sender.id, payload["response_url"])
        return ButtonPress(sender, channel, payload["actions"][0]["value"], interaction)


def _parse_sender(event: Json) -> Sender:
    # A message that an app posts with a user token also names that user, who did not type it.
    if bot := event.get("bot_id"):
        return Sender(bot, event.get("username") or bot, is_bot=True, webhook_id=bot)
    user = event.get("user", "")
    if app := event.get("app_id"):
        return Sender(app, app, is_bot=True)
    is_bot = user in ("", "USLACKBOT", "USLACK") or event.get("subtype") == "bot_message"
    return Sender(user, event.get("user_profile", {}).get("name") or user, is_bot)


def _quote_shared_message(shared: Json) -> str:
    lines = markup.decode_markup(shared.get("text") or "").splitlines()
    return "\n> ".join(["A forwarded message:", *lines])
