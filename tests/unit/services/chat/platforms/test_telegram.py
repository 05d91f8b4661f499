import re
import time

import pytest
from aiogram.client.telegram import TelegramAPIServer

from clide.host.verify.waiting import wait_until
from clide.services.chat.platform import Button, Channel, Command, LoginRejectedError, PlatformError
from clide.services.chat.platforms.telegram.adapter import TelegramAdapter
from clide.services.chat.platforms.telegram.markup import build_message
from tests.lab.chat import TOKENS

TOKEN = TOKENS["TELEGRAM_BOT_TOKEN"]


@pytest.fixture
def server(harness):
    return TelegramAPIServer.from_base(harness.start_server("telegram"))


@pytest.fixture
def telegram(harness, server):
    harness.run_future = harness.start_adapter(TelegramAdapter(TOKEN, server))
    wait_until(lambda: harness.platform.get_connection_error() is None)
    return harness.platform


def test_mention_opens_topic_only_in_forum(harness, telegram):
    harness.chat.send_message("owner", "general", "fix it", mention=True)
    message = harness.get_event()
    assert (message.sender.id, message.text, message.mentions_bot) == ("1001", "fix it", True)
    topic = harness.run_coroutine(telegram.open_thread(message, "fix it"))
    harness.chat.send_message("collaborator", topic.id, "and this")
    later = harness.get_event()
    assert (later.channel, later.mentions_bot) == (Channel(topic.id, message.channel.id), False)
    harness.chat.send_message("owner", "other", "hello", mention=True)
    plain = harness.get_event()
    assert harness.run_coroutine(telegram.open_thread(plain, "hello")) == plain.channel
    with pytest.raises(PlatformError, match="turn topics on"):
        harness.run_coroutine(telegram.create_room(plain.channel, "room", []))


def test_stale_forwarded_and_other_bot_commands_are_not_commands(harness, telegram):
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "someone"}
    harness.chat.send_message("owner", "other", "/undo@another_bot")
    harness.chat.send_message("owner", "other", "/undo", date=int(time.time()) - 3600)
    harness.chat.send_message("owner", "direct", "!rm -r src", forward_origin=origin)
    harness.chat.send_command("owner", "direct", "new", name="work", agent="codex")
    assert harness.get_event().text == "A forwarded message:\n!rm -r src"
    command = harness.get_event()
    assert isinstance(command, Command)
    assert (command.name, command.arguments, command.channel.is_direct) == (
        "new",
        "work codex",
        True,
    )


def test_files_are_transferred_and_album_is_one_message(harness, telegram):
    harness.chat.send_message(
        "owner", "direct", "compare", files={"a.txt": b"one", "b.txt": b"two"}
    )
    message = harness.get_event()
    contents = {file.name: harness.run_coroutine(file.read(3)) for file in message.attachments}
    assert (message.text, contents) == ("compare", {"a.txt": b"one", "b.txt": b"two"})
    with pytest.raises(PlatformError, match="larger"):
        harness.run_coroutine(message.attachments[0].read(2))
    harness.run_coroutine(telegram.send_file(message.channel.id, "out.bin", b"\0\1"))
    assert harness.chat.get_posts()[0]["file"] == {"name": "out.bin", "hex": "0001"}


def test_messages_are_rate_limited_without_mentions_and_edit_removes_buttons(harness, telegram):
    text = "😀 @admin **@boss** é@chief [x](tg://user?id=1)\n```py\n@cache\n```\n" + "`@a` " * 120
    text += "x" * (telegram.max_text_length - len(text) - 1)
    post = harness.run_coroutine(telegram.send_message("1001", text, [Button("Allow", "yes:1")]))
    assert "\n@cache\n" in harness.chat.get_posts()[0]["text"]
    harness.chat.press_button("collaborator", {"id": post}, "Allow")
    press = harness.get_event()
    assert (press.sender.id, press.value) == ("1002", "yes:1")
    harness.run_coroutine(press.interaction.send_acknowledgement())
    harness.run_coroutine(press.interaction.send_reply("second"))
    telegram.post_interval_seconds = 0
    for _ in range(2):
        harness.run_coroutine(telegram.edit_message("1001", post, "Allowed"))
    assert [(p["text"], p["buttons"]) for p in harness.chat.get_posts()] == [
        ("Allowed", {}),
        ("second", {}),
    ]
    assert harness.chat.get_violations() == []


def test_entity_offsets_use_utf16_units():
    post = build_message("😀 `a`\n```sh\nls 😀\n```")
    assert post["text"] == "😀 a\nls 😀"
    entities = [(e.type, e.offset, e.length, e.language) for e in post["entities"]]
    assert entities == [("code", 3, 1, None), ("pre", 5, 5, "sh")]


def test_outage_ends_the_run_without_showing_the_token(harness, telegram):
    harness.chat.set_outage(True)
    error = harness.run_future.exception(5)
    assert str(error) == "Telegram cannot be reached. Check the host's network."
    assert telegram.get_connection_error()


def test_invalid_token_raises_login_rejected(harness, server):
    assert isinstance(
        harness.start_adapter(TelegramAdapter("1:wrong", server)).exception(5), LoginRejectedError
    )
    with pytest.raises(LoginRejectedError):
        TelegramAdapter("no-colon")


def test_inline_bot_message_and_channel_post_are_not_user_commands(harness, telegram):
    inline_bot = {"id": 7, "is_bot": True, "first_name": "inline"}
    harness.chat.send_message("owner", "direct", "/undo", via_bot=inline_bot)
    assert harness.get_event().text == "A forwarded message:\n/undo"
    harness.chat.send_message("777000", "other", "news", sender_chat={"id": -5, "type": "channel"})
    assert harness.get_event().sender.is_bot


def test_unparsable_update_is_skipped(harness, telegram):
    harness.chat.send_message(
        "unlisted", "other", "new", forward_origin={"type": "not invented yet"}
    )
    harness.chat.send_message("owner", "direct", "next")
    assert harness.get_event().text == "next"


def test_agent_text_contains_no_tappable_command():
    text = build_message("Tap /undo or **/Reset**, not `/stop`, src/new or /new/file")["text"]
    assert re.findall(r"/\w+", text) == ["/stop", "/new", "/new", "/file"]


def test_rate_limited_message_is_retried_and_delivered_once(harness, telegram):
    telegram.post_interval_seconds = 0
    for text in ("one", "two"):
        harness.run_coroutine(telegram.send_message("1001", text))
    assert [post["text"] for post in harness.chat.get_posts()] == ["one", "two"]
    assert harness.chat.get_violations() == ["over one message a second"]


def test_file_over_bot_download_limit_is_rejected(harness, telegram):
    document = {"file_id": "big", "file_unique_id": "big", "file_size": 21 << 20}
    harness.chat.send_message("owner", "direct", "look", document=document)
    with pytest.raises(PlatformError, match="over 20 MiB"):
        harness.run_coroutine(harness.get_event().attachments[0].read(50 << 20))
