"""Basic usage through each real adapter and the real bridge."""

import pytest
from aiogram.client.telegram import TelegramAPIServer
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from clide.host.verify.waiting import wait_until
from clide.services.chat.platforms.discord.adapter import DiscordAdapter
from clide.services.chat.platforms.slack.adapter import SlackAdapter
from clide.services.chat.platforms.telegram.adapter import TelegramAdapter
from clide.services.chat.turns.events import PermissionRequest, Text
from tests.lab.chat import OWNERS, TOKENS
from tests.unit.services.chat.bridge.harness import BridgeHarness


@pytest.fixture(params=["discord", "slack", "telegram"])
def bridge(request, harness, tmp_path, monkeypatch, caplog):
    url, bridge = harness.start_server(request.param), BridgeHarness(tmp_path, monkeypatch)
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(Route, "BASE", f"{url}/api/v10")
    monkeypatch.setattr(DiscordWebSocket, "DEFAULT_GATEWAY", URL(url).with_scheme("ws"))
    bridge.platform = {
        "discord": DiscordAdapter(TOKENS["DISCORD_BOT_TOKEN"]),
        "slack": SlackAdapter(TOKENS["SLACK_BOT_TOKEN"], TOKENS["SLACK_APP_TOKEN"], f"{url}/api/"),
        "telegram": TelegramAdapter(TOKENS["TELEGRAM_BOT_TOKEN"], TelegramAPIServer.from_base(url)),
    }[request.param]
    bridge.update_config(owners=tuple(OWNERS.values()))
    harness.run_coroutine(bridge.start())
    harness.start_adapter(bridge.platform, bridge.on_event)
    wait_until(lambda: bridge.platform.get_connection_error() is None)
    yield bridge
    harness.run_coroutine(bridge.stop())
    assert harness.chat.get_violations() == []
    assert [record for record in caplog.get_records("call") if record.exc_info] == []


def test_mention_without_text_gets_help_hint(harness, bridge):
    harness.chat.send_message("owner", "general", "", mention=True)
    hint = harness.chat.wait_for_post("Write what the agent should do", seconds=5)["text"]
    assert ("/clide help" if bridge.platform.name == "slack" else "/help") in hint


@pytest.mark.slow
def test_listed_user_can_use_room_until_removed(harness, bridge):
    async def simulate_agent(turn, listener):
        is_allowed = await listener.request_permission(
            PermissionRequest("Bash", "echo `id` @all https://a.test/x")
        )
        await listener.on_event(Text(f"@everyone allowed: {is_allowed} https://a.test/y"))

    chat, bridge.executor.script = harness.chat, simulate_agent
    collaborator = f"user:{chat.get_id('collaborator')}"
    chat.send_command("owner", "general", "acl", action="add", who=collaborator)
    chat.wait_for_post("Added")
    chat.send_command("collaborator", "general", "new", name="work")
    room = chat.wait_for_post("This room is")["channel_id"]
    chat.send_message("collaborator", room, "go")
    question = chat.wait_for_post("echo `id` @all https://a.test/x")
    chat.press_button("collaborator", question, "Allow")
    chat.wait_for_post("allowed: True")
    chat.send_message("collaborator", room, "!id")
    chat.wait_for_post("is restricted to the bot's owners")
    chat.send_command("owner", "general", "acl", action="remove", who=collaborator)
    chat.wait_for_post("Removed")
    chat.send_command("owner", "general", "delete", name="work")
    chat.wait_for_post("Deleted the room")
    chat.send_message("owner", "general", "again", mention=True)
    thread = wait_until(lambda: next((p for p in chat.get_posts() if p["buttons"]), None))[
        "channel_id"
    ]
    chat.send_message("collaborator", thread, "/reset", mention=True)
    chat.send_message("owner", thread, "/stop", mention=True)
    chat.wait_for_post("Stopped the agent")
    chat.send_message("owner", thread, "/help", mention=True)
    chat.wait_for_post("@clide /stop" if bridge.platform.name == "slack" else "/stop")
    assert (bridge.prompts, bridge.executor.commands) == (["go", "again"], [])
    assert not any("starts a new session." in post["text"] for post in chat.get_posts())
