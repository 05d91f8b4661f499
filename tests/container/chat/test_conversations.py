"""Users of each fake chat platform control the real agents."""

import re
import secrets
from contextlib import ExitStack
from functools import partial

import pytest

from clide.catalog.chat_platforms import PLATFORMS
from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.lab.chat import TOKENS, FakeChatClient
from tests.lab.env_file import override_settings

PLATFORM_NAMES = [name for name, spec in PLATFORMS.items() if set(spec.token_names) <= set(TOKENS)]
slow = partial(pytest.param, marks=pytest.mark.slow)
DONE = "All directives were attempted."


@pytest.fixture
def chat_clients(lab, chat_box):
    clients = {
        name: FakeChatClient(lab.directory / f"{name}.sock").wait_until_connected()
        for name in PLATFORM_NAMES
    }
    yield clients
    assert [violation for chat in clients.values() for violation in chat.get_violations()] == []


@pytest.fixture
def chat(chat_clients):
    """For behavior that is the same on every platform."""
    return chat_clients["telegram"]


@pytest.fixture
def unique_name():
    return f"made-{secrets.token_hex(4)}"


def create_room(chat, name, **settings):
    chat.send_command("owner", "general", "new", name=name, **settings)
    chat.wait_for_post("Created the room")
    channel_id = chat.wait_for_post("This room is")["channel_id"]
    chat.mark_position()
    return channel_id


def send_and_wait(chat, channel_id, text, expected=DONE, **extra_fields):
    assert chat.get_violations() == []
    chat.mark_position()
    chat.send_message("owner", channel_id, text, **extra_fields)
    return chat.wait_for_post(expected, seconds=60)


@pytest.mark.parametrize("platform", PLATFORM_NAMES)
def test_message_makes_claude_write_file_and_reply(chat_box, chat_clients, platform, unique_name):
    chat = chat_clients[platform]
    reply = send_and_wait(chat, "general", f"WRITE[/workspace/{unique_name}]", mention=True)
    assert (chat_box.workspace / unique_name).read_text() == "written by the model\n"
    assert reply["channel_id"] != chat.get_id("general")
    wait_until(
        lambda: chat_box.read_audit_events(event="turn", user=f"{platform}:{chat.get_id('owner')}")
    )


@pytest.mark.parametrize("platform", [PLATFORM_NAMES[0], *map(slow, PLATFORM_NAMES[1:])])
def test_unlisted_user_message_command_and_button_are_ignored(
    chat_box, chat_clients, platform, unique_name
):
    chat = chat_clients[platform]
    chat.send_command("owner", "general", "mode", mode="default")
    chat.wait_for_post("The mode is now default")
    question = send_and_wait(
        chat, "general", f"WRITE[/workspace/{unique_name}]", "Accept all", mention=True
    )
    chat.send_message("unlisted", "general", f"WRITE[/workspace/{unique_name}]", mention=True)
    chat.send_command("unlisted", "general", "new", name="denied-room")
    chat.press_button("unlisted", question, "Allow")
    wait_until(
        lambda: chat_box.read_audit_events(
            event="chat", user=f"{platform}:{chat.get_id('unlisted')}"
        )
    )
    # Events are handled in order, so the question is still open only if the press was ignored.
    chat.press_button("owner", question, "Refuse")
    chat.wait_for_post("chose: Refuse")
    chat.wait_for_post(DONE)
    assert {post["channel_id"] for post in chat.get_posts()} == {question["channel_id"]}
    assert not (chat_box.workspace / unique_name).exists()
    assert "denied-room" not in str(chat.get_state()["rooms"])
    chat.send_command("owner", "general", "mode", mode="acceptEdits")
    chat.wait_for_post("The mode is now acceptEdits")


@pytest.mark.slow
@pytest.mark.parametrize("down_platforms", [["telegram"], PLATFORM_NAMES], ids=["one", "all"])
def test_health_check_fails_during_outage_and_recovers(chat_box, chat_clients, down_platforms):
    def reports_all_outages():
        health = chat_box.run_as_root("clide-health")
        lines = [f"{PLATFORMS[name].title} is not connected" for name in down_platforms]
        return health.failed and all(line in health.stdout for line in lines)

    assert chat_box.run_as_root("clide-health").succeeded
    with ExitStack() as outages:
        for chat in map(chat_clients.get, down_platforms):
            chat.set_outage(True)
            outages.callback(chat.set_outage, False)
        wait_until(reports_all_outages, timeout_seconds=60)
    wait_until(lambda: chat_box.run_as_root("clide-health").succeeded, timeout_seconds=90)


@pytest.mark.slow
def test_conversation_is_resumed_after_restart(lab, chat_box, chat, unique_name):
    thread = send_and_wait(chat, "general", f"Remember {unique_name}", mention=True)["channel_id"]
    chat_box.run_compose("restart", "web")
    chat_box.wait_until_healthy()
    get_arrivals = lab.record_arrivals()
    send_and_wait(chat, thread, "What was it?")
    prompts = [prompt["text"] for prompt in get_arrivals("prompt", chat_box)]
    assert any(unique_name in text and "What was it?" in text for text in prompts)


@pytest.mark.slow
def test_default_conversation_asks_before_a_command(chat_box, chat, unique_name):
    prompt = f"RUN[git init -q {unique_name}]"
    question = send_and_wait(chat, "general", prompt, "Accept all", mention=True)
    assert not (chat_box.workspace / unique_name).exists()
    chat.press_button("owner", question, "Accept all")
    chat.wait_for_post(DONE)
    assert (chat_box.workspace / unique_name).is_dir()


@pytest.mark.slow
def test_accept_all_answers_the_later_questions(chat_box, chat, unique_name):
    channel_id = create_room(chat, unique_name, agent="claude", mode="default")
    question = send_and_wait(
        chat, channel_id, f"RUN[touch {unique_name}-1] RUN[touch {unique_name}-2]", "Accept all"
    )
    assert f"touch {unique_name}-1" in question["text"]
    assert list(chat_box.workspace.glob(f"{unique_name}-*")) == []
    chat.press_button("owner", question, "Accept all")
    chat.wait_for_post(DONE)
    assert len(list(chat_box.workspace.glob(f"{unique_name}-*"))) == 2


@pytest.mark.slow
def test_owner_allows_host_with_button(chat_box, chat, unique_name):
    channel_id = create_room(chat, unique_name, agent="claude", mode="bypassPermissions")
    fetch = "curl -fsS https://neighbour.test/"
    assert chat_box.run_as_agent(fetch).failed
    question = send_and_wait(
        chat,
        channel_id,
        "RUN[clide request neighbour.test --reason 'for the docs']",
        "Allow for 1h",
    )
    assert "for the docs" in question["text"]
    chat.press_button("owner", question, "Allow for 1h")
    try:
        chat.wait_for_post(DONE)
        wait_until(
            lambda: chat_box.read_audit_events(event="grant", user="telegram:1001", seconds=3600)
        )
        assert chat_box.run_as_agent(fetch).succeeded
    finally:
        chat_box.run_cli("deny", "neighbour.test")


@pytest.mark.slow
def test_attachment_is_stored_and_posted_back(chat, unique_name):
    channel_id = create_room(chat, unique_name, agent="claude", mode="bypassPermissions")
    copy = (
        f"cp $(find {paths.INBOX} -name {unique_name}.bin) . && clide post --file {unique_name}.bin"
    )
    send_and_wait(chat, channel_id, f"RUN[{copy}]", files={f"{unique_name}.bin": b"\0\xff"})
    assert [post["file"] for post in chat.get_posts() if post["file"]] == [
        {"name": f"{unique_name}.bin", "hex": "00ff"}
    ]


@pytest.mark.slow
def test_diff_shows_change_and_undo_is_reversible(chat_box, chat, unique_name):
    channel_id = create_room(chat, unique_name)
    send_and_wait(chat, channel_id, f"WRITE[/workspace/{unique_name}]")
    wait_until(lambda: "It is idle" in send_and_wait(chat, channel_id, "/status", "It is")["text"])
    patch = send_and_wait(chat, channel_id, "/diff", "changes.diff")
    assert b"+written by the model" in bytes.fromhex(patch["file"]["hex"])
    assert unique_name in chat.wait_for_post("Since checkpoint")["text"]
    undo_reply = send_and_wait(chat, channel_id, "/undo", "reverts this")["text"]
    assert unique_name in undo_reply
    assert not (chat_box.workspace / unique_name).exists()
    send_and_wait(chat, channel_id, re.search(r"/undo \d+", undo_reply)[0], "bring back")
    assert (chat_box.workspace / unique_name).exists()


@pytest.mark.slow
def test_shell_command_runs_as_agent_if_guard_allows_it(chat_box, chat, unique_name):
    channel_id = create_room(chat, unique_name)
    send_and_wait(chat, channel_id, f"!touch {unique_name}; echo uid $(id -u)", "uid 1000")
    send_and_wait(chat, channel_id, "!mkswap /tmp/absent", "Refused by clide's guard")
    assert (chat_box.workspace / unique_name).exists()


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["codex", "copilot", "gemini"])
def test_the_other_agents_work_and_resume(lab, chat_box, chat, unique_name, agent):
    channel_id = create_room(chat, unique_name, agent=agent, mode="bypassPermissions")
    send_and_wait(chat, channel_id, f"RUN[touch {unique_name}]")
    assert (chat_box.workspace / unique_name).exists()
    wait_until(lambda: "It is idle" in send_and_wait(chat, channel_id, "/status", "It is")["text"])
    get_arrivals = lab.record_arrivals()
    send_and_wait(chat, channel_id, "What was it?")
    prompts = [prompt["text"] for prompt in get_arrivals("prompt", chat_box)]
    assert any(unique_name in text and "What was it?" in text for text in prompts)


@pytest.mark.slow
def test_listed_webhook_triggers_stored_prompt(chat_box, chat_clients, unique_name):
    chat = chat_clients["discord"]
    triggers = f"docs=WRITE[/workspace/{unique_name}]"
    with override_settings(
        chat_box, CLIDE_CHAT_WEBHOOKS=chat.get_id("webhook"), CLIDE_CHAT_TRIGGERS=triggers
    ):
        chat.wait_until_connected().send_message("webhook", "general", "docs")
        chat.wait_for_post(DONE, seconds=60)
    assert (chat_box.workspace / unique_name).read_text() == "written by the model\n"
