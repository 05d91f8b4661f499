import json
import re
import time

import pytest

from clide.host.verify.waiting import wait_until
from clide.services.chat.platform import (
    Button,
    Channel,
    LoginRejectedError,
    PlatformError,
    Principal,
    Sender,
)
from clide.services.chat.platforms.slack import markup, socket_mode, web_api
from clide.services.chat.platforms.slack.adapter import SlackAdapter
from tests.lab.chat import TOKENS
from tests.lab.host.chats import slack as fake_server
from tests.paths import PROJECT

BOT_TOKEN, APP_TOKEN = TOKENS["SLACK_BOT_TOKEN"], TOKENS["SLACK_APP_TOKEN"]
OWNER, COLLABORATOR = (fake_server.FakeSlack.users[n] for n in ("owner", "collaborator"))
GENERAL, OTHER, DIRECT = (fake_server.FakeSlack.channels[n] for n in ("general", "other", "direct"))
TEXT_WITH_MENTIONS_AND_LINKS = (
    "<!channel> <@U00000001> @here <https://a.test/secret|x> ![i](https://a.test/i) a.test &lt;"
)


@pytest.fixture
def url(harness, monkeypatch):
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    return harness.start_server("slack") + "/api/"


@pytest.fixture
def slack(harness, url):
    yield connect_adapter(harness, SlackAdapter(BOT_TOKEN, APP_TOKEN, url))
    assert harness.chat.get_violations() == []


def connect_adapter(harness, slack):
    harness.run_future = harness.start_adapter(slack)
    wait_until(lambda: slack.get_connection_error() is None)
    return slack


def drain_events(harness):
    """Return every event received so far."""
    harness.chat.send_message("owner", "other", "the end")
    events = []
    while getattr(event := harness.get_event(), "text", None) != "the end":
        events.append(event)
    return events


def get_socket_state(harness):
    return harness.chat.call_method("get_socket_state")


def test_mention_is_delivered_once_and_opens_thread(harness, slack):
    timestamp = harness.chat.send_message("owner", "general", "fix it", mention=True)
    harness.chat.call_method("redeliver_envelope")
    [message] = drain_events(harness)
    assert (message.sender.id, message.text, message.mentions_bot) == (OWNER, "fix it", True)
    thread = harness.run_coroutine(slack.open_thread(message, "fix it"))
    assert thread == Channel(f"{GENERAL}/{timestamp}", GENERAL)
    harness.run_coroutine(slack.send_message(thread.id, "done"))
    harness.chat.send_message("collaborator", thread.id, "and this", subtype="thread_broadcast")
    harness.chat.send_message("collaborator", "direct", "hello")
    later, direct = drain_events(harness)
    assert (later.channel, later.mentions_bot) == (thread, False)
    assert harness.run_coroutine(slack.open_thread(later, "and this")) == thread
    assert direct.channel == Channel(DIRECT, None, is_direct=True)
    assert [post["channel_id"] for post in harness.chat.get_posts()] == [thread.id]


def test_retried_event_is_dropped_after_reconnection_or_restart(harness, slack, url):
    for create_successor in (lambda: slack, lambda: SlackAdapter(BOT_TOKEN, APP_TOKEN, url)):
        harness.chat.send_message("owner", "general", "once")
        assert harness.get_event().text == "once"
        harness.run_future.cancel()
        wait_until(lambda: not get_socket_state(harness)["sockets"])
        connect_adapter(harness, create_successor())
        harness.chat.call_method("redeliver_envelope")
        assert drain_events(harness) == []


def test_every_envelope_is_acknowledged_without_visible_response(harness, slack, caplog):
    harness.chat.send_command("unlisted", "general", "status")
    harness.chat.call_method("redeliver_envelope")
    harness.chat.send_message("owner", "general", "", type="reaction_added")
    harness.chat.send_message("owner", "general", "unreadable", ts="no time")
    assert [event.name for event in drain_events(harness)] == ["status"]
    wait_until(lambda: not get_socket_state(harness)["unacknowledged"], timeout_seconds=2)
    assert harness.chat.get_posts() == []
    assert "Cannot parse an event" in caplog.text


def test_edits_deletions_joins_and_old_messages_are_ignored(harness, slack):
    for subtype in ("message_changed", "message_deleted", "channel_join", "channel_topic"):
        harness.chat.send_message("owner", "general", "!ls", mention=True, subtype=subtype)
    harness.chat.send_message("owner", "general", "!ls", ts=f"{time.time() - 3600:.6f}")
    assert drain_events(harness) == []


def test_shared_message_is_never_a_command_or_part_of_one(harness, slack):
    shared = [{"is_share": True, "text": f"!rm -r src\n<@{fake_server.BOT_USER_ID}> a &amp; b"}]
    harness.chat.send_message("owner", "general", "!echo", attachments=shared)
    [message] = drain_events(harness)
    assert (
        message.text
        == f"A forwarded message:\n> !rm -r src\n> <@{fake_server.BOT_USER_ID}> a & b\n\n!echo"
    )
    assert not message.mentions_bot


def test_app_message_has_bot_sender_even_with_owner_id(harness, slack):
    harness.chat.send_message("bot", "general", "a bot")
    harness.chat.send_message(None, "general", "docs", subtype="bot_message", bot_id="B00000009")
    harness.chat.send_message(
        "owner", "general", "as the owner", bot_id="B00000008", app_id="A00000008"
    )
    harness.chat.send_message("owner", "general", "as the owner", app_id="A00000008")
    harness.chat.send_message("USLACKBOT", "general", "a reminder")
    senders = [event.sender for event in drain_events(harness)]
    assert [sender.is_bot for sender in senders] == [True] * 5
    assert senders[1] == Sender("B00000009", "B00000009", is_bot=True, webhook_id="B00000009")
    assert OWNER not in {sender.id for sender in senders}


def test_users_of_another_workspace_are_ignored(harness, slack):
    post = {
        "id": harness.run_coroutine(
            slack.send_message(harness.chat.get_id("shared"), "?", [Button("Yes", "y")])
        )
    }
    for user in ("outsider", "collaborator"):
        harness.chat.send_message(user, "shared", "hello", mention=True)
        harness.chat.send_message(user, "shared", "", files={"a": b"a"})
        harness.chat.send_command(user, "shared", "status")
        harness.chat.press_button(user, post, "Yes")
    harness.chat.send_message(
        "outsider", "shared", "hello", team=fake_server.TEAM_ID, user_team="T00000002"
    )
    harness.chat.send_message("outsider", "shared", "hello", team=None)
    assert [event.sender.id for event in drain_events(harness)] == [COLLABORATOR] * 4


def test_slash_command_dispatches_subcommands_with_ephemeral_replies(harness, slack):
    harness.chat.send_command("owner", "general", "acl", action="add", who=f"<@{COLLABORATOR}>")
    harness.chat.send_command("owner", "unjoined", "nonsense", more="words")
    harness.chat.send_command("owner", "direct", "")
    commands = drain_events(harness)
    assert [(command.name, command.arguments) for command in commands] == [
        ("acl", f"add <@{COLLABORATOR}>"),
        ("help", ""),
        ("help", ""),
    ]
    for command in commands:
        harness.run_coroutine(command.interaction.send_acknowledgement())
        harness.run_coroutine(command.interaction.send_reply(TEXT_WITH_MENTIONS_AND_LINKS))
    assert [(post["channel_id"], post["only_for"]) for post in harness.chat.get_posts()] == [
        (command.channel.id, OWNER) for command in commands
    ]


def test_parse_mention_accepts_users_and_channels_but_not_groups():
    tokens = (f"<@{OWNER}>", f"<#{GENERAL}|general>", "<!subteam^S00000001>", "@owner")
    expected = [Principal("user", OWNER), Principal("channel", GENERAL), None, None]
    assert list(map(SlackAdapter(BOT_TOKEN, APP_TOKEN).parse_mention, tokens)) == expected


def test_messages_trigger_no_mention_or_preview_and_edit_removes_buttons(harness, slack):
    thread = f"{GENERAL}/1.000001"
    post = harness.run_coroutine(
        slack.send_message(
            thread,
            TEXT_WITH_MENTIONS_AND_LINKS,
            [Button("Allow", "y", "yes"), Button("n" * 99, "n")],
        )
    )
    assert harness.chat.get_posts()[0]["text"].startswith("<!channel> <@U00000001> @here")
    harness.chat.press_button("collaborator", {"id": post}, "Allow")
    press = harness.get_event()
    assert (press.sender.id, press.channel, press.value) == (
        COLLABORATOR,
        Channel(thread, GENERAL),
        "y",
    )
    harness.run_coroutine(press.interaction.send_reply("Not yours."))
    harness.run_coroutine(slack.edit_message(thread, post, TEXT_WITH_MENTIONS_AND_LINKS))
    edited, reply = harness.chat.get_posts()
    assert (edited["edits"], edited["buttons"]) == (1, {})
    assert (reply["channel_id"], reply["only_for"]) == (thread, COLLABORATOR)


def test_fake_server_records_mention_and_preview_violations(harness, url):
    client = web_api.WebApi(BOT_TOKEN, APP_TOKEN, url)
    unsafe_fields = {"channel": GENERAL, "text": "<!here> @me https://a.test", "link_names": "1"}
    timestamp = harness.run_coroutine(client.call_method("chat.postMessage", **unsafe_fields))["ts"]
    harness.run_coroutine(
        client.call_method("chat.update", ts=timestamp, **markup.build_message("x") | unsafe_fields)
    )
    assert harness.chat.get_violations() == ["pings <!here>", "pings by name", "fetches a link"] * 2


@pytest.mark.parametrize(
    "unit",
    ["&", "語", '"', "`a` ", "# **`a`** b\n", "```\n```\na\n", "[a](http://b)", " ", "\ud800"],
)
def test_max_length_text_fits_block_limits(harness, slack, unit):
    harness.run_coroutine(
        slack.send_message(GENERAL, (unit * slack.max_text_length)[: slack.max_text_length])
    )
    assert len(harness.chat.get_posts()) == 1


def test_threads_share_channel_rate_limit(harness, slack):
    for thread in ("1.000001", "1.000002"):
        harness.run_coroutine(slack.send_message(f"{GENERAL}/{thread}", "hello"))
    assert len(harness.chat.get_posts()) == 2


@pytest.mark.slow
def test_rate_limited_call_is_retried(harness, slack):
    harness.chat.call_method("fail_next_call", method="chat.postMessage", error="ratelimited")
    harness.run_coroutine(slack.send_message(GENERAL, "hello"))
    assert len(harness.chat.get_posts()) == 1


@pytest.mark.parametrize(
    ("slack_text", "expected"),
    [
        ("a &lt; b &amp;&amp; c &gt; &amp;lt; &copy;", "a < b && c > &lt; &copy;"),
        ("<https://a.test/?b=1&amp;c=2>", "https://a.test/?b=1&c=2"),
        ("run <http://setup.py|setup.py>", "run setup.py"),
        ("<mailto:git@a.test|git@a.test>:b/c", "git@a.test:b/c"),
        ("<https://a.test|the docs>", "the docs (https://a.test)"),
        ("<@U00000002|Some One> <#C00000001|>", "<@U00000002> <#C00000001>"),
        ("<!here> <!subteam^S00000001|@team>", "@here @team"),
        ("&lt;https://a.test|b&gt;", "<https://a.test|b>"),
    ],
)
def test_decode_markup_restores_plain_text(slack_text, expected):
    assert markup.decode_markup(slack_text) == expected


def test_markdown_becomes_rich_text():
    plain = " src/**/a/**/*.py 2*3*4 __init__ "
    text = f"# Title\n**a `b`** *c* ~~d~~{plain}[e](https://a.test)\n````md\n```\n**f**\n````\nend"
    sections = markup.build_message(text)["blocks"][0]["elements"]
    spans = [[(e["text"], *e.get("style", ())) for e in item["elements"]] for item in sections]
    assert sections[1]["type"] == "rich_text_preformatted"
    assert spans[1:] == [[("```\n**f**",)], [("end",)]]
    assert [span for span in spans[0] if span[0].strip()] == [
        ("Title", "bold"),
        ("a ", "bold"),
        ("b", "bold", "code"),
        ("c", "italic"),
        ("d", "strike"),
        (plain,),
        ("e ",),
        ("https://a.test", "code"),
    ]


def test_files_are_downloaded_and_uploaded(harness, slack):
    harness.chat.send_message(
        "owner", "direct", "compare", files={"a.txt": b"one", "b.txt": b"two"}
    )
    message = harness.get_event()
    contents = {file.name: harness.run_coroutine(file.read(3)) for file in message.attachments}
    assert (message.text, contents) == ("compare", {"a.txt": b"one", "b.txt": b"two"})
    with pytest.raises(PlatformError, match="larger"):
        harness.run_coroutine(message.attachments[0].read(2))
    harness.run_coroutine(slack.send_file(f"{DIRECT}/1.000001", "out.bin", b"\0\1"))
    with pytest.raises(PlatformError, match="empty"):
        harness.run_coroutine(slack.send_file(DIRECT, "empty", b""))
    [post] = harness.chat.get_posts()
    assert (post["channel_id"], post["file"]) == (
        f"{DIRECT}/1.000001",
        {"name": "out.bin", "hex": "0001"},
    )
    assert drain_events(harness) == []
    harness.chat.call_method("set_scopes", scopes=[])
    with pytest.raises(PlatformError, match="302"):  # Not the content of the sign-in page.
        harness.run_coroutine(message.attachments[0].read(1000))


def test_shared_channel_file_is_fetched_and_external_file_is_rejected(harness, slack):
    key = harness.chat.call_method("store_file", name="a.txt", content=b"one".hex())
    files = [{"id": key, "file_access": "check_file_info"}, {"id": "F1", "is_external": True}]
    harness.chat.send_message("owner", "shared", "", subtype="file_share", listed_files=files)
    withheld, linked = harness.get_event().attachments
    assert harness.run_coroutine(withheld.read(3)) == b"one"
    with pytest.raises(PlatformError, match="outside Slack"):
        harness.run_coroutine(linked.read(3))


def test_token_is_not_sent_to_other_hosts(harness, slack, url):
    harness.chat.send_message("owner", "direct", "", files={"a": b"a"})
    address = harness.get_event().attachments[0].read.args[0]["url_private_download"]
    client = web_api.WebApi(BOT_TOKEN, APP_TOKEN, url)
    assert harness.run_coroutine(client.download_file(address, 1)) == b"a"
    # The same fake server, under a host name that is not Slack's.
    with pytest.raises(PlatformError, match="outside Slack"):
        harness.run_coroutine(client.download_file(address.replace("127.0.0.1", "localhost"), 1))


@pytest.mark.parametrize(
    "address",
    [
        "https://notslack.com/",
        "https://slack.com.a.test/",
        "https://files.slack.com@a.test/",
        "https://a.test/.slack.com",
        "https://files.slack.com:8443/",
        "http://files.slack.com:443/",
        "https://[/",
        "",
    ],
)
def test_validate_slack_url_rejects_lookalike_hosts(address):
    validate_url = web_api.WebApi(
        BOT_TOKEN, APP_TOKEN, "https://slack.com/api/"
    )._validate_slack_url
    assert validate_url("https://files.slack.com/a")
    assert validate_url("wss://wss-backup.slack.com/link")
    with pytest.raises(PlatformError, match="outside Slack"):
        validate_url(address)


def test_share_room_sets_exact_membership(harness, slack):
    def build_principals(*ids):
        return [Principal("user", item) for item in ids]

    def get_rooms():
        return harness.chat.get_state()["rooms"]

    members = [
        *build_principals(OWNER, COLLABORATOR, "U0000GONE", "1001"),
        Principal("channel", GENERAL),
    ]
    room = harness.run_coroutine(
        slack.create_room(Channel(GENERAL), "My Work!", members)
    ).channel.id
    assert get_rooms() == {room: {"name": "my-work", "members": [OWNER, COLLABORATOR]}}
    harness.chat.call_method("add_member", user="unlisted", channel_id=room)
    harness.run_coroutine(slack.share_room(room, build_principals(OWNER)))
    assert get_rooms()[room]["members"] == [OWNER]
    harness.chat.call_method(
        "fail_next_call", method="conversations.kick", error="restricted_action"
    )
    with pytest.raises(PlatformError, match="Ask an admin"):
        harness.run_coroutine(slack.share_room(room, []))
    for _ in range(2):
        harness.run_coroutine(slack.delete_room(room))
    harness.chat.call_method(
        "fail_next_call", method="conversations.invite", error="restricted_action"
    )
    with pytest.raises(PlatformError):
        harness.run_coroutine(slack.create_room(Channel(GENERAL), "half made", members))
    assert get_rooms() == {}
    recreated_room = harness.run_coroutine(
        slack.create_room(Channel(GENERAL), "my work", [])
    ).channel.id
    assert get_rooms()[recreated_room]["name"].startswith("my-work-")
    assert drain_events(harness) == []


def test_user_invited_by_room_member_is_ignored(harness, slack):
    room = harness.run_coroutine(
        slack.create_room(Channel(GENERAL), "work", [Principal("user", OWNER)])
    ).channel.id
    post = {"id": harness.run_coroutine(slack.send_message(room, "?", [Button("Yes", "y")]))}
    harness.chat.call_method("add_member", user="unlisted", channel_id=room)
    for user in ("unlisted", "owner"):
        harness.chat.send_message(user, room, "hello")
        harness.chat.send_message(user, f"{room}/{post['id']}", "hello")
        harness.chat.send_command(user, room, "stop")
        harness.chat.press_button(user, post, "Yes")
    assert [event.sender.id for event in drain_events(harness)] == [OWNER] * 4


def test_routine_refresh_loses_no_event(harness, slack):
    harness.chat.call_method("request_disconnect", reason="warning")
    harness.chat.send_command("owner", "general", "stop")
    wait_until(lambda: get_socket_state(harness)["sockets"] == 2)
    harness.chat.send_command("owner", "general", "diff")
    harness.chat.call_method("request_disconnect", reason="refresh_requested")
    harness.chat.call_method("close_oldest_socket")
    harness.chat.send_command("owner", "general", "undo")
    assert sorted(command.name for command in drain_events(harness)) == ["diff", "stop", "undo"]
    assert (
        slack.get_connection_error(),
        get_socket_state(harness)["sockets"],
        harness.run_future.done(),
    ) == (
        None,
        1,
        False,
    )


def test_old_connection_is_closed_if_slack_leaves_it_open(harness, slack, monkeypatch):
    monkeypatch.setattr(socket_mode, "_OVERLAP_SECONDS", 0.1)
    [old] = slack._socket_mode._connections
    harness.chat.call_method("request_disconnect", reason="refresh_requested")
    wait_until(lambda: old.closed and get_socket_state(harness)["sockets"] == 1)
    assert (drain_events(harness), slack.get_connection_error()) == ([], None)


def test_unresponsive_connection_is_reported_and_ends_run(harness, url, monkeypatch):
    monkeypatch.setattr(socket_mode, "PING_INTERVAL_SECONDS", 0.4)
    slack = connect_adapter(harness, SlackAdapter(BOT_TOKEN, APP_TOKEN, url))
    harness.chat.call_method("stop_responding")
    wait_until(slack.get_connection_error)
    assert str(harness.run_future.exception(5)) == web_api.UNREACHABLE_MESSAGE


def test_outage_ends_the_run_and_fails_a_post(harness, slack):
    harness.chat.set_outage(True)
    assert str(harness.run_future.exception(5)) == web_api.UNREACHABLE_MESSAGE
    assert slack.get_connection_error()
    with pytest.raises(PlatformError, match="cannot be reached"):
        harness.run_coroutine(slack.send_message(GENERAL, "hello"))


def test_disabled_socket_mode_raises_login_rejected(harness, slack):
    harness.chat.call_method("request_disconnect", reason="link_disabled")
    with pytest.raises(LoginRejectedError, match="Socket Mode is off"):
        harness.run_future.result(5)


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        (("xoxb-wrong", APP_TOKEN), "SLACK_BOT_TOKEN"),
        (("xoxp-a-persons", APP_TOKEN), "SLACK_BOT_TOKEN"),
        ((BOT_TOKEN, "xapp-wrong"), "SLACK_APP_TOKEN"),
        ((BOT_TOKEN, BOT_TOKEN), "SLACK_APP_TOKEN"),
    ],
)
def test_wrong_token_is_named(harness, url, tokens, expected):
    with pytest.raises(LoginRejectedError, match=f"^Slack rejects {expected}[^\n]*$"):
        harness.start_adapter(SlackAdapter(*tokens, url)).result(5)


def test_missing_scope_is_named_at_login(harness, url):
    harness.chat.call_method("set_scopes", scopes=list(fake_server.SCOPES - {"im:history"}))
    with pytest.raises(LoginRejectedError, match=r"lacks im:history\. Add .* reinstall"):
        harness.start_adapter(SlackAdapter(BOT_TOKEN, APP_TOKEN, url)).result(5)


def test_documented_manifest_lists_exactly_required_scopes_and_events():
    page = (PROJECT / "docs/chat.md").read_text()
    manifest = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    assert set(manifest["oauth_config"]["scopes"]["bot"]) == fake_server.SCOPES == web_api.SCOPES
    events = manifest["settings"]["event_subscriptions"]["bot_events"]
    assert set(events) == set(fake_server.EVENT_SCOPES)
