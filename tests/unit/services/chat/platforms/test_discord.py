import asyncio
import re
import threading

import pytest
from discord.gateway import DiscordWebSocket, KeepAliveHandler
from discord.http import Route
from yarl import URL

from clide.host.verify.waiting import wait_until
from clide.services.chat.platform import (
    COMMANDS,
    Button,
    Channel,
    LoginRejectedError,
    PlatformError,
    Principal,
)
from clide.services.chat.platforms.discord import events, session
from clide.services.chat.platforms.discord.adapter import DiscordAdapter
from clide.services.chat.platforms.discord.errors import UNREACHABLE_MESSAGE
from clide.services.chat.platforms.discord.markup import suppress_link_previews
from clide.services.chat.platforms.discord.permissions import BOT_PERMISSIONS
from tests.lab.chat import TOKENS
from tests.lab.host.chats import discord as fake_server
from tests.paths import PROJECT

TOKEN = TOKENS["DISCORD_BOT_TOKEN"]
USERS, CHANNELS = fake_server.FakeDiscord.users, fake_server.FakeDiscord.channels
GENERAL = CHANNELS["general"]


@pytest.fixture
def chat(harness, monkeypatch):
    url = URL(harness.start_server("discord"))
    monkeypatch.setattr(Route, "BASE", f"{url}/api/v10")
    monkeypatch.setattr(DiscordWebSocket, "DEFAULT_GATEWAY", url.with_scheme("ws"))
    return harness.chat


@pytest.fixture
def discord(harness, chat):
    return connect_adapter(harness, DiscordAdapter(TOKEN))


def connect_adapter(harness, platform):
    harness.run_future = harness.start_adapter(platform)
    wait_until(lambda: platform.get_connection_error() is None)
    return platform


def restart_adapter(harness):
    harness.run_future.cancel()
    wait_until(lambda: not harness.chat.get_state()["is_connected"])
    return connect_adapter(harness, DiscordAdapter(TOKEN))


def test_mention_opens_thread_and_own_messages_are_ignored(harness, chat, discord, caplog):
    chat.send_message("owner", "general", "fix it", mention=True)
    message = harness.get_event()
    assert (message.text, message.mentions_bot, message.channel) == (
        "fix it",
        True,
        Channel(GENERAL),
    )
    thread = harness.run_coroutine(discord.open_thread(message, "😀\n" * 200))
    assert harness.run_coroutine(discord.open_thread(message, "")) == thread
    harness.run_coroutine(discord.send_message(thread.id, "On it"))
    chat.send_message("collaborator", thread.id, "and this")
    later = harness.get_event()
    assert (later.channel, later.mentions_bot) == (Channel(thread.id, GENERAL), False)
    assert (message.sender.roles, later.sender.roles) == (set(), {fake_server.CREW_ROLE_ID})
    assert chat.get_violations() == caplog.get_records("setup") == caplog.records == []


def test_forum_post_voice_chat_and_direct_message_open_no_thread(harness, chat, discord):
    post = chat.call_method("start_thread", user="owner", channel_id="forum")
    direct = Channel(CHANNELS["direct"], is_direct=True)
    for channel in (Channel(post, CHANNELS["forum"]), Channel(CHANNELS["voice"]), direct):
        chat.send_message("owner", channel.id, "hello", mention=True)
        message = harness.get_event()
        assert (
            harness.run_coroutine(discord.open_thread(message, "hello"))
            == message.channel
            == channel
        )
    chat.send_command("owner", "direct", "status")
    assert harness.get_event().channel == direct
    with pytest.raises(PlatformError, match="server"):
        harness.run_coroutine(discord.create_room(direct, "room", []))


def test_archived_thread_is_resolved_after_restart_in_message_order(harness, chat, discord):
    thread = Channel(chat.call_method("start_thread", user="owner", channel_id="general"), GENERAL)
    post = harness.run_coroutine(discord.send_message(thread.id, "before"))
    chat.call_method("archive_thread", channel_id=thread.id)
    discord = restart_adapter(harness)
    harness.run_coroutine(discord.edit_message(thread.id, post, "after"))
    assert chat.get_posts()[0]["text"] == "after"
    for number in range(5):
        chat.send_message("owner", thread.id, str(number))
    messages = [harness.get_event() for _ in range(5)]
    assert [(m.text, m.channel) for m in messages] == [(str(n), thread) for n in range(5)]
    chat.send_command("owner", thread.id, "stop")
    assert harness.get_event().channel == thread


def test_only_bot_role_counts_as_mention(harness, chat, discord):
    chat.send_message("owner", "general", f"<@&{fake_server.BOT_ROLE_ID}> go")
    others = f"@everyone <@&{fake_server.CREW_ROLE_ID}> <@{USERS['collaborator']}> go"
    chat.send_message("owner", "general", others)
    messages = [harness.get_event(), harness.get_event()]
    assert [(m.text, m.mentions_bot) for m in messages] == [("go", True), (others, False)]


def test_system_edited_and_forwarded_messages_are_not_commands(harness, chat, discord):
    chat.send_message("owner", "general", "!a thread's new name", type=4)
    chat.send_message("owner", "general", "!edited", event="MESSAGE_UPDATE")
    chat.send_message("owner", "general", "!rm -r src", {"a": b"1"}, mention=True, forwarded=True)
    message = harness.get_event()
    assert message.text == f"A forwarded message:\n<@{fake_server.BOT_ID}> !rm -r src"
    assert (message.mentions_bot, harness.run_coroutine(message.attachments[0].read(1))) == (
        False,
        b"1",
    )


def test_bots_and_webhooks_are_marked(harness, chat, discord):
    for user in ("owner", "bot", "webhook"):
        chat.send_message(user, "general", "deploy")
    senders = [harness.get_event().sender for _ in range(3)]
    bot_flags = [(sender.is_bot, sender.webhook_id) for sender in senders]
    assert bot_flags == [(False, None), (True, None), (True, USERS["webhook"])]


def test_commands_are_written_only_when_they_differ(harness, chat, discord):
    def count_command_writes():
        return chat.get_state()["calls"][f"PUT /applications/{fake_server.BOT_ID}/commands"]

    restart_adapter(harness)
    commands = chat.get_state()["commands"]
    assert ({command["name"] for command in commands}, count_command_writes()) == (set(COMMANDS), 1)
    del commands[-1]["options"][-1]
    chat.call_method("update_settings", commands=commands)
    restart_adapter(harness)
    assert (count_command_writes(), chat.get_violations()) == (2, [])


@pytest.mark.parametrize("is_acknowledged", [True, False])
def test_command_reply_is_ephemeral(harness, chat, discord, is_acknowledged):
    chat.send_command("collaborator", "general", "new", name="work", mode="plan")
    command = harness.get_event()
    assert (command.name, command.arguments) == ("new", {"name": "work", "mode": "plan"})
    assert command.sender.roles == {fake_server.CREW_ROLE_ID}

    async def send_responses():
        first = [command.interaction.send_acknowledgement()] if is_acknowledged else []
        replies = [
            command.interaction.send_reply(f"@everyone https://a.test/{n}") for n in range(2)
        ]
        await asyncio.gather(*first, *replies, command.interaction.send_acknowledgement())

    harness.run_coroutine(send_responses())
    assert [post["only_for"] for post in chat.get_posts()] == [USERS["collaborator"]] * 2
    assert chat.get_violations() == []


def test_late_acknowledgement_raises_and_records_violation(harness, chat, discord):
    chat.send_command("owner", "general", "status")
    chat.call_method("age_interactions", seconds=3.1)
    with pytest.raises(PlatformError, match="Discord rejected"):
        harness.run_coroutine(harness.get_event().interaction.send_acknowledgement())
    assert chat.get_violations() == ["an interaction answered after 3 s"]


def test_buttons_work_after_restart_and_are_removed_by_edit(harness, chat, discord):
    buttons = [Button(f"Choice {n}", f"yes:{n}", "yes") for n in range(6)]
    post = harness.run_coroutine(discord.send_message(GENERAL, "@everyone may I?", buttons))
    discord = restart_adapter(harness)
    chat.press_button("collaborator", {"id": post}, "Choice 5")
    press = harness.get_event()
    assert (press.sender.id, press.channel, press.value) == (
        USERS["collaborator"],
        Channel(GENERAL),
        "yes:5",
    )
    harness.run_coroutine(press.interaction.send_acknowledgement())
    harness.run_coroutine(press.interaction.send_reply("Not yours"))
    harness.run_coroutine(discord.edit_message(GENERAL, post, "@here see https://a.test/secret"))
    edited, reply = chat.get_posts()
    assert (edited["text"], edited["buttons"]) == ("@here see <https://a.test/secret>", {})
    assert (reply["only_for"], chat.get_violations()) == (USERS["collaborator"], [])


def test_links_are_bracketed_outside_code_and_still_fit(harness, chat, discord):
    unchanged_text = "`https://a.test` <https://b.test>\n```\ncurl https://c.test\n```\n"
    harness.run_coroutine(
        discord.send_message(GENERAL, unchanged_text + r"[d](https://d.test/x). \`https://e.test `")
    )
    assert (
        chat.get_posts()[0]["text"]
        == unchanged_text + r"[d](<https://d.test/x>). \`<https://e.test> `"
    )
    harness.run_coroutine(
        discord.send_message(GENERAL, ("http://a " * 200)[: discord.max_text_length])
    )
    assert chat.get_violations() == []


def test_suppress_link_previews_brackets_exactly_the_url():
    text = "[a](https://a.test),[b](https://b.test) (see https://c.test/C_(language))."
    bracketed = "[a](<https://a.test>),[b](<https://b.test>) (see <https://c.test/C_(language)>)."
    assert suppress_link_previews(text) == bracketed


def test_fake_server_records_mention_preview_and_size_violations(harness, chat, discord):
    harness.run_coroutine(
        discord._call_channel_api("POST", GENERAL, "/messages", {"content": "@everyone"})
    )
    discord.max_file_bytes += 1
    too_large = discord.send_file(GENERAL, "big", bytes(discord.max_file_bytes))
    for call in (discord.send_message(GENERAL, "x" * 2001), too_large):
        with pytest.raises(PlatformError, match="Discord rejected"):
            harness.run_coroutine(call)
    sizes = ["text of 2001 characters", "file of 10485761 bytes"]
    assert chat.get_violations() == ["can ping", "can unfurl a link", *sizes]


def test_files_are_downloaded_and_uploaded_within_size_limits(harness, chat, discord):
    chat.send_message("owner", "general", "", {"a.txt": b"one"})
    (file,) = harness.get_event().attachments
    assert (file.name, file.size, harness.run_coroutine(file.read(3))) == ("a.txt", 3, b"one")
    with pytest.raises(PlatformError, match="larger"):
        harness.run_coroutine(file.read(2))
    with pytest.raises(PlatformError, match="10 MiB"):
        harness.run_coroutine(discord.send_file(GENERAL, "big", bytes(discord.max_file_bytes + 1)))
    harness.run_coroutine(discord.send_file(GENERAL, "out.bin", b"\0\1"))
    assert [post["file"] for post in chat.get_posts()] == [{"name": "out.bin", "hex": "0001"}]
    assert chat.get_violations() == []


def test_room_is_visible_only_to_its_members(harness, chat, discord):
    owner = Principal("user", USERS["owner"])
    collaborator = Principal("user", USERS["collaborator"])
    roles = [
        Principal("role", role)
        for role in (fake_server.CREW_ROLE_ID, fake_server.GUILD_ID, "7" * 18)
    ]
    thread = Channel(chat.call_method("start_thread", user="owner", channel_id="general"), GENERAL)
    members = [owner, *roles, Principal("channel", GENERAL)]
    room = harness.run_coroutine(discord.create_room(thread, "work", members)).channel.id
    assert chat.get_state()["rooms"] == {
        room: {"name": "work", "members": [owner.id, fake_server.CREW_ROLE_ID]}
    }
    harness.run_coroutine(discord.share_room(room, [collaborator]))
    assert chat.get_state()["rooms"][room]["members"] == [collaborator.id]
    chat.send_message("collaborator", room, "hello")
    assert harness.get_event().channel == Channel(room)
    for _ in range(2):
        harness.run_coroutine(discord.delete_room(room))
    harness.run_coroutine(discord.share_room(room, [owner]))
    assert (chat.get_state()["rooms"], chat.get_violations()) == ({}, [])


def test_owners_are_application_owner_or_accepted_team_admins(harness, chat, discord):
    assert harness.run_coroutine(discord.fetch_owner_ids()) == {USERS["owner"]}
    team = [("collaborator", "developer", 2), ("bot", "admin", 2), ("unlisted", "admin", 1)]
    team += [("owner", "developer", 2), ("webhook", "read_only", 2)]
    chat.call_method("update_settings", team=team)
    assert harness.run_coroutine(discord.fetch_owner_ids()) == {USERS["collaborator"], USERS["bot"]}


def test_parse_mention_requires_full_match():
    parse_mention, number = DiscordAdapter(TOKEN).parse_mention, "1" * 18
    for sign, kind in {"@": "user", "@!": "user", "@&": "role", "#": "channel"}.items():
        assert parse_mention(f"<{sign}{number}>") == Principal(kind, number)
    assert not any(map(parse_mention, ["@everyone", "<@1>", f"<@{number}>x", f"<@{'١' * 18}>"]))  # noqa: RUF001


def test_short_outage_resumes_without_message_loss_or_login(harness, chat, discord, monkeypatch):
    monkeypatch.setattr(session, "RESUME_DELAYS_SECONDS", (0.05,) * 200)
    discord = restart_adapter(harness)
    chat.call_method("request_reconnect")
    wait_until(lambda: chat.get_state()["resumed_at"])
    chat.set_outage(True)
    wait_until(discord.get_connection_error)
    chat.send_message("owner", "general", "meanwhile")
    chat.set_outage(False)
    assert harness.get_event().text == "meanwhile"
    wait_until(lambda: discord.get_connection_error() is None)
    assert (chat.get_state()["logins"], len(chat.get_state()["resumed_at"])) == (2, 2)


def test_invalid_session_ends_run_but_sending_still_works(harness, chat, discord):
    chat.call_method("request_reconnect", resumable=False)
    assert "ended the session" in str(harness.run_future.exception(5))
    assert discord.get_connection_error()
    assert chat.get_state()["logins"] == 1
    harness.run_coroutine(discord.send_message(GENERAL, "still here"))
    connect_adapter(harness, discord)
    chat.send_message("owner", "general", "again")
    assert (harness.get_event().text, chat.get_state()["logins"]) == ("again", 2)


def test_long_outage_ends_run_and_stops_heartbeat_thread(harness, chat, monkeypatch):
    monkeypatch.setattr(session, "RESUME_DELAYS_SECONDS", (0, 0))
    connect_adapter(harness, DiscordAdapter(TOKEN))
    chat.set_outage(True)
    assert str(harness.run_future.exception(5)) == UNREACHABLE_MESSAGE
    wait_until(lambda: not any(isinstance(t, KeepAliveHandler) for t in threading.enumerate()))
    harness.run_coroutine(harness.platform._client.close())


def test_unresponsive_connection_is_reported_until_resumed(harness, chat, monkeypatch):
    for module in (events, session):
        monkeypatch.setattr(module, "HEARTBEAT_TIMEOUT_SECONDS", 0.4)
    monkeypatch.setattr(session, "HANDSHAKE_TIMEOUT_SECONDS", 1)
    chat.call_method("update_settings", heartbeat=50)
    discord = connect_adapter(harness, DiscordAdapter(TOKEN))
    chat.call_method("update_settings", is_stalling=True)
    chat.call_method("stop_responding")
    wait_until(discord.get_connection_error)
    chat.send_message("owner", "general", "anybody there?")
    chat.call_method("update_settings", is_stalling=False)
    assert harness.get_event().text == "anybody there?"
    wait_until(lambda: discord.get_connection_error() is None)
    assert chat.get_state()["logins"] == 1


def test_heartbeat_timeout_is_reported_before_library_disconnects(discord, monkeypatch):
    monkeypatch.setattr(session, "HEARTBEAT_TIMEOUT_SECONDS", 0)
    assert "stopped responding" in discord.get_connection_error()


def test_wrong_token_and_missing_intent_name_the_fix(harness, chat):
    error = harness.start_adapter(DiscordAdapter("wrong")).exception(5)
    assert isinstance(error, LoginRejectedError)
    assert "DISCORD_BOT_TOKEN" in str(error)
    chat.call_method("update_settings", has_intent=False)
    error = harness.start_adapter(DiscordAdapter(TOKEN)).exception(5)
    assert isinstance(error, LoginRejectedError)
    assert "Turn on Message Content Intent" in str(error)
    assert (chat.get_state()["logins"], chat.get_violations()) == (1, ["no Message Content intent"])


def test_missing_permission_is_named(harness, chat, discord):
    chat.send_message("owner", "general", "hello")
    chat.call_method("update_settings", permissions=0)
    calls = {
        "Send Messages": discord.send_message(GENERAL, "hello"),
        "Attach Files": discord.send_file(GENERAL, "a", b"1"),
        "Create Public Threads": discord.open_thread(harness.get_event(), "hello"),
        "Manage Channels": discord.create_room(Channel(GENERAL), "room", []),
    }
    for permission, call in calls.items():
        with pytest.raises(PlatformError, match=f"^The bot lacks .* Give it .*{permission}.*$"):
            harness.run_coroutine(call)


def test_bot_in_no_server_logs_documented_invite_url(harness, chat, caplog):
    chat.call_method("update_settings", is_invited=False)
    connect_adapter(harness, DiscordAdapter(TOKEN))
    wait_until(lambda: "Invite it" in caplog.text)
    manual = (PROJECT / "docs/chat.md").read_text()
    link = re.search(r"https://discord.com/oauth2/\S+", manual)[0]
    assert link.replace("APPLICATION_ID", fake_server.BOT_ID) in caplog.text
    assert BOT_PERMISSIONS.value == fake_server.INVITE_PERMISSIONS


def test_short_rate_limit_is_retried_and_long_one_raises(harness, chat, discord):
    chat.call_method("update_settings", limits=[{"retry_after": 0.05}])
    harness.run_coroutine(discord.send_message(GENERAL, "once"))
    for limit in ({"retry_after": 600}, "<html>Access denied</html>"):
        chat.call_method("update_settings", limits=[limit])
        with pytest.raises(PlatformError, match="rate-limited the bot"):
            harness.run_coroutine(discord.send_message(GENERAL, "never"))
    assert [post["text"] for post in chat.get_posts()] == ["once"]


def test_send_cancelled_during_global_rate_limit_blocks_no_other(harness, chat, discord):
    chat.call_method("update_settings", limits=[{"retry_after": 0.4, "global": True}])
    with pytest.raises(TimeoutError):
        harness.run_coroutine(asyncio.wait_for(discord.send_message(GENERAL, "given up"), 0.2))
    harness.run_coroutine(asyncio.wait_for(discord.send_message(GENERAL, "next"), 3))
    assert chat.wait_for_post("next")


def test_aclose_between_sessions_closes_connector(harness, chat, discord):
    connector = discord._client.http.connector
    chat.call_method("request_reconnect", resumable=False)
    assert isinstance(harness.run_future.exception(10), PlatformError)
    assert not connector.closed
    harness.run_coroutine(discord.aclose())
    assert connector.closed
