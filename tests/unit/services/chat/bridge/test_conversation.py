import asyncio
import sqlite3
import time
from contextlib import closing
from itertools import pairwise

import pytest

from clide.services.chat.bridge.conversation import MAX_QUEUED_MESSAGE_COUNT
from clide.services.chat.bridge.store import ChatStore
from clide.services.chat.platform import COMMANDS, Attachment, Channel, PlatformError
from clide.services.chat.turns.events import (
    PostedFile,
    PostedText,
    Queued,
    Started,
    Text,
    ToolUse,
    TurnResult,
)
from clide.util.errors import TooLargeError
from tests.unit.services.chat.bridge.harness import (
    COLLABORATOR,
    DIRECT,
    GENERAL,
    OWNER,
    run_in_virtual_time,
)


def build_agent_script(*steps, result=None):
    """A numeric step is a delay in seconds. Any other step is an event."""

    async def simulate_agent(_turn, listener):
        for step in steps:
            await (
                asyncio.sleep(step) if isinstance(step, int | float) else listener.on_event(step)
            )
        return result

    return simulate_agent


def build_attachment(name, data, size=None):
    return Attachment(name, size or len(data), lambda _: asyncio.sleep(3, data))


@run_in_virtual_time
async def test_mention_opens_thread_that_resumes_after_restart(bridge):
    await bridge.send_message(OWNER, GENERAL, "not for the bot")
    thread = await bridge.send_message(OWNER, GENERAL, "one", mention=True)
    await bridge.send_message(OWNER, GENERAL, "apart", mention=True)
    await bridge.restart_bridge()
    await bridge.send_message(OWNER, thread, "two")
    first_turn, other_turn, second_turn = bridge.executor.turns
    assert (first_turn.session, other_turn.session, second_turn.session) == (
        None,
        None,
        "session-1",
    )
    assert first_turn.conversation_id == second_turn.conversation_id != other_turn.conversation_id
    assert [p.text for p in bridge.platform.posts if p.channel_id == thread.id] == [
        "echo one",
        "echo two",
    ]


@pytest.mark.parametrize("fails", [False, True])
@run_in_virtual_time
async def test_channel_without_threads_is_one_conversation_requiring_mention(bridge, fails):
    bridge.platform.has_threads = False
    bridge.platform.failing_methods = {"open_thread"} if fails else set()
    bridge.platform.delays["open_thread"] = 1
    await bridge.send_message(OWNER, GENERAL, "one", mention=True, wait=0)
    await bridge.send_message(OWNER, GENERAL, "two", mention=True)
    await bridge.send_message(OWNER, GENERAL, "not for the bot")
    await bridge.run_acl_command("add here")
    await bridge.send_message(COLLABORATOR, GENERAL, "three")
    assert bridge.texts == ["echo one", "echo two", "echo three"]
    assert [turn.session for turn in bridge.executor.turns] == [None, "session-1", "session-2"]


@run_in_virtual_time
async def test_turn_starts_while_thread_opens_and_first_text_is_not_delayed(bridge):
    bridge.platform.delays["open_thread"] = 2
    bridge.executor.script = build_agent_script(2, Text("first"), 60)
    await bridge.send_message(OWNER, GENERAL, "go", mention=True, wait=2.01)
    assert bridge.texts == ["first"]


@run_in_virtual_time
async def test_message_order_is_preserved_across_slow_download_and_command(bridge):
    await bridge.send_command(OWNER, DIRECT, "mode", {"mode": "PLAN"}, wait=0)
    await bridge.send_message(
        OWNER, DIRECT, "one", files=[build_attachment("../.a.txt", b"data")], wait=0
    )
    await bridge.send_message(OWNER, DIRECT, "two")
    first_turn, second_turn = bridge.executor.turns
    (stored,) = bridge.directory.glob("inbox/*/*")
    assert stored.read_bytes() == b"data"
    assert first_turn.prompt.startswith("one")
    assert first_turn.prompt.endswith(str(stored))
    assert (first_turn.mode, second_turn.prompt, second_turn.session) == (
        "plan",
        "two",
        "session-1",
    )


@run_in_virtual_time
async def test_oversized_attachment_and_full_queue_are_rejected(bridge):
    await bridge.send_message(
        OWNER, DIRECT, "big", files=[build_attachment("a", b"", size=1 << 30)]
    )
    assert (bridge.prompts, "Send it again" in bridge.texts[0]) == ([], True)
    bridge.executor.script = build_agent_script(100)
    for _ in range(MAX_QUEUED_MESSAGE_COUNT + 2):
        await bridge.send_message(OWNER, DIRECT, "go", wait=0.1)
    assert "are waiting here" in bridge.texts[-1]


@run_in_virtual_time
async def test_reply_streams_by_rate_limited_edits_with_transient_tool_status(bridge):
    text_steps = [step for n in range(100) for step in (Text(f"{n} "), 0.05)]
    bridge.executor.script = build_agent_script(
        Queued(2), 2, Started(), *text_steps, ToolUse("Bash", "`ls`"), 5, Text("end")
    )
    await bridge.send_message(OWNER, DIRECT, "go", wait=1)
    assert "2 ahead" in bridge.texts[0]
    await asyncio.sleep(9)
    assert bridge.texts[0].endswith("99 \n\nUsing `Bash 'ls'`")
    await asyncio.sleep(9)
    assert bridge.texts == [" ".join(map(str, range(100))) + " end"]
    times = [call_time for name, call_time in bridge.platform.calls if name in ("send", "edit")]
    assert min(later - earlier for earlier, later in pairwise(times)) >= 0.999


@run_in_virtual_time
async def test_long_reply_is_attached_as_file(bridge):
    steps = [step for _ in range(30) for step in (Text("word " * 200), 1)]
    bridge.executor.script = build_agent_script(*steps, result=TurnResult("done", "In short, yes."))
    await bridge.send_message(OWNER, DIRECT, "go", wait=60)
    *_, last, file = bridge.platform.posts
    assert (len(bridge.texts), file.data) == (4, b"word " * 6000)
    assert last.text.endswith("In short, yes.")


@run_in_virtual_time
async def test_oversized_reply_is_truncated_with_notice(bridge):
    bridge.executor.script = build_agent_script(*[Text("\n" * 100_000 + "x")] * 100)
    await bridge.send_message(OWNER, DIRECT, "go")
    note, file = bridge.platform.posts
    assert "reply.md" in note.text
    assert file.data.endswith(b"too large for this chat.]\n")


@pytest.mark.parametrize(
    ("result", "expected_text"),
    [
        (TurnResult("done", "Only at the end."), "Only at the end."),
        (TurnResult("done"), "Done."),
        (TurnResult("failed", error_message="**no** key"), "```\n**no** key\n```"),
        (TurnResult("stopped"), "stopped"),
    ],
)
@run_in_virtual_time
async def test_every_turn_result_is_reported(bridge, result, expected_text):
    bridge.executor.script = build_agent_script(ToolUse("Read", "a"), 2, result=result)
    await bridge.send_message(OWNER, DIRECT, "go")
    assert expected_text in bridge.texts[-1]


@run_in_virtual_time
async def test_replies_are_delivered_in_order_after_outage(bridge):
    bridge.executor.script = build_agent_script(Text("begun"), 5, Text(" and ended"))
    await bridge.send_message(OWNER, DIRECT, "one", wait=0)
    await bridge.send_message(OWNER, DIRECT, "two", wait=1)
    bridge.platform.is_down, bridge.executor.script = True, bridge.executor.echo_prompt
    await asyncio.sleep(3600)
    bridge.platform.is_down = False
    await asyncio.sleep(60)
    assert bridge.texts == ["begun and ended", "echo two"]


@pytest.mark.parametrize("failing", [{"edit"}, {"edit", "send"}])
@run_in_virtual_time
async def test_reply_is_delivered_when_edits_fail(bridge, failing):
    bridge.executor.script = build_agent_script(Text("begun"), 5, Text(" and ended"))
    await bridge.send_message(OWNER, DIRECT, "go", wait=1)
    bridge.platform.failing_methods = failing
    await asyncio.sleep(600)
    last = bridge.platform.posts[-1]
    assert (last.data or last.text.encode()) == b"begun and ended"


@run_in_virtual_time
async def test_agent_posts_stay_ordered_and_oversized_post_raises(bridge):
    async def simulate_agent(turn, listener):
        await build_agent_script(Text("a"), PostedText("b"), PostedFile("c", b"c"), Text("d"))(
            turn, listener
        )
        with pytest.raises(TooLargeError, match="100 kB"):
            await listener.on_event(PostedFile("big", bytes(100_001)))

    bridge.executor.script = simulate_agent
    await bridge.send_message(OWNER, DIRECT, "go")
    assert bridge.texts == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("command_text", "session"),
    [("/stop", "session-1"), ("/mode plan", "session-1"), ("/reset", None)],
)
@run_in_virtual_time
async def test_stop_mode_and_reset_cancel_running_and_queued_turns(bridge, command_text, session):
    bridge.executor.script = build_agent_script(Text("begun"), 1000)
    for text in ("one", "two", "/status", command_text, "three"):
        await bridge.send_message(OWNER, DIRECT, text)
    assert "It is working.\nMessages waiting: 1." in bridge.texts[1]
    assert "Stopped the agent, and dropped 1 waiting message." in bridge.texts[2]
    assert (bridge.executor.cancelled_count, bridge.prompts) == (1, ["one", "three"])
    assert bridge.executor.turns[-1].session == session


@run_in_virtual_time
async def test_invalid_mode_is_rejected_and_disallowed_mode_falls_back(bridge):
    room = await bridge.create_room(options="codex bypassPermissions /web/")
    bridge.update_config(modes=("plan", "acceptEdits", "bypassPermissions"))
    for mode, cause in {"plna": "not a mode", "default": "not allowed", "plan": "cannot"}.items():
        assert cause in (await bridge.send_command(OWNER, room, "mode", mode)).text
    await bridge.send_message(OWNER, room, "one")
    await bridge.send_message(OWNER, Channel("thread", room.id), "in a thread of it")
    bridge.update_config(modes=("acceptEdits",))
    await bridge.send_message(OWNER, room, "two")
    assert [(turn.agent, turn.mode, turn.working_directory) for turn in bridge.executor.turns] == [
        ("codex", "bypassPermissions", "web"),
        ("codex", "bypassPermissions", "web"),
        ("codex", "acceptEdits", "web"),
    ]
    assert "no longer allowed" in bridge.texts[-2]


@run_in_virtual_time
async def test_only_explicit_mode_persists_for_channel(bridge):
    for name in ("status", "mode", "stop", "reset"):
        await bridge.send_command(OWNER, GENERAL, name)
    await bridge.send_message(OWNER, GENERAL, "!ls", mention=True)
    bridge.update_config(mode="default")
    await bridge.send_message(OWNER, GENERAL, "one", mention=True)
    await bridge.send_command(OWNER, GENERAL, "mode", "plan")
    await bridge.send_message(OWNER, GENERAL, "two", mention=True)
    assert [turn.mode for turn in bridge.executor.turns] == ["default", "plan"]


@run_in_virtual_time
async def test_rooms_are_created_listed_and_deleted(bridge):
    room = await bridge.create_room()
    for line in ("", "work", "a/b", "b nobody", "b claude plna", "b path=../x"):
        assert "Created" not in (await bridge.send_command(OWNER, GENERAL, "new", line)).text
    await bridge.create_room("other")
    await bridge.send_message(OWNER, room, "go", files=[build_attachment("a", b"a")])
    assert (
        "`work`: claude in `/workspace`"
        in (await bridge.send_command(OWNER, GENERAL, "rooms")).text
    )
    assert "not a room" in (await bridge.send_command(OWNER, GENERAL, "delete")).text
    await bridge.send_command(OWNER, room, "delete")
    await bridge.send_command(OWNER, GENERAL, "delete", "other")
    await bridge.restart_bridge()
    assert "no rooms" in (await bridge.send_command(OWNER, GENERAL, "rooms")).text
    assert (bridge.platform.rooms, list(bridge.directory.glob("inbox/*"))) == ({}, [])


@run_in_virtual_time
async def test_collected_messages_are_sent_as_one_prompt(bridge):
    room = await bridge.create_room()
    await bridge.send_message(OWNER, room, "/collect on")
    await bridge.send_message(OWNER, room, "one", files=[build_attachment("a.txt", b"a")], wait=0)
    for text in ("two", "/enter", "/enter", "/collect off", "three"):
        await bridge.send_message(OWNER, room, text)
    collected, last_prompt = bridge.prompts
    assert collected.startswith("one\n\ntwo\n")
    assert (collected.endswith("a.txt"), last_prompt) == (True, "three")


@run_in_virtual_time
async def test_shell_command_is_owner_only_and_can_be_disabled(bridge):
    await bridge.run_acl_command(f"add user:{COLLABORATOR.id}")
    room = await bridge.create_room(options="path=web")
    await bridge.send_message(COLLABORATOR, room, "!one")
    await bridge.send_message(OWNER, room, "!two")
    bridge.update_config(shell=False)
    await bridge.send_message(OWNER, room, "!three")
    assert (bridge.executor.commands, bridge.prompts) == ([("web", "two")], [])
    assert "status 3" in bridge.texts[1]
    assert bridge.texts[1].count("```") == 2


@run_in_virtual_time
async def test_skill_runs_help_lists_commands_and_unknown_command_is_rejected(bridge):
    for text in ("/skill review the tests", "/help", "/permissions"):
        await bridge.send_message(OWNER, DIRECT, text)
    assert [(turn.skill, turn.prompt) for turn in bridge.executor.turns] == [
        ("review", "the tests")
    ]
    assert all(f"`/{name}" in bridge.texts[-2] for name in COMMANDS)
    assert "no command" in bridge.texts[-1]


@run_in_virtual_time
async def test_skill_prompt_includes_attachments(bridge):
    await bridge.send_message(
        OWNER, DIRECT, "/skill review this", files=[build_attachment("a.txt", b"a")]
    )
    assert bridge.prompts[0].endswith("a.txt")


@run_in_virtual_time
async def test_command_prefix_is_applied_only_to_bridge_messages(bridge):
    bridge.platform.prefix = "/clide "
    assert "`/clide acl list`" in await bridge.run_acl_command(f"remove user:{COLLABORATOR.id}")
    failure = TurnResult("failed", error_message="Try `/help`")
    bridge.executor.script = build_agent_script(Text("See `/help`"), result=failure)
    await bridge.send_message(OWNER, DIRECT, "go")
    agent_text, failure_text = bridge.texts
    assert agent_text == "See `/help`"
    assert "`/clide reset` starts a new session.\n```\nTry `/help`" in failure_text


@run_in_virtual_time
async def test_restart_is_reported_once_per_interrupted_conversation(bridge):
    await bridge.send_message(OWNER, GENERAL, "finished", mention=True)
    bridge.executor.script = build_agent_script(1000)
    await bridge.send_message(
        OWNER, await bridge.send_message(OWNER, GENERAL, "stopped", mention=True), "/stop"
    )
    running = await bridge.send_message(OWNER, GENERAL, "running", mention=True)
    bridge.executor.script, bridge.platform.is_down = bridge.executor.echo_prompt, True
    await bridge.send_message(OWNER, DIRECT, "its reply is not posted yet")
    bridge.platform.posts.clear()
    for bridge.platform.is_down in (True, False, False):
        await bridge.restart_bridge()
        await asyncio.sleep(10)
    assert sorted(post.channel_id for post in bridge.platform.posts) == [running.id, DIRECT.id]
    assert all("A restart interrupted this turn" in text for text in bridge.texts)


@run_in_virtual_time
async def test_deleting_room_cancels_turns_in_its_threads(bridge):
    room, bridge.executor.script = await bridge.create_room(), build_agent_script(1000)
    await bridge.send_message(OWNER, Channel("thread", room.id), "go")
    await bridge.send_command(OWNER, room, "delete")
    assert bridge.executor.cancelled_count == 1


@run_in_virtual_time
async def test_database_is_private_and_stores_no_message_content(bridge):
    thread = await bridge.send_message(OWNER, GENERAL, "canary", mention=True)
    for text in ("/collect", "canary", "!canary", "/skill canary"):
        await bridge.send_message(OWNER, thread, text)
    (file,) = bridge.directory.glob("*.sqlite*")
    assert file.stat().st_mode & 0o777 == 0o600
    assert b"session-2" in file.read_bytes()
    assert b"canary" not in file.read_bytes()


@run_in_virtual_time
async def test_idle_conversation_expires_and_room_keeps_its_options(bridge):
    room = await bridge.create_room(options="mode=plan")
    await bridge.send_message(OWNER, room, "one", files=[build_attachment("a", b"a")])
    thread = await bridge.send_message(OWNER, GENERAL, "two", mention=True)
    later = time.time() + bridge.config.keep_seconds + 1
    bridge.monkeypatch.setattr(time, "time", lambda: later)
    await bridge.send_message(OWNER, DIRECT, "recent")
    await asyncio.sleep(3700)
    await bridge.restart_bridge()
    assert list(bridge.directory.glob("inbox/*")) == []
    for channel in (thread, room, DIRECT):
        await bridge.send_message(OWNER, channel, "again")
    assert [(turn.mode, turn.session) for turn in bridge.executor.turns[3:]] == [
        ("plan", None),
        ("acceptEdits", "session-3"),
    ]


def test_newer_or_corrupt_database_is_rejected_unmodified(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "a.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    for content, cause in ((file.read_bytes(), "Update clide"), (b"x" * 999, "cannot be read")):
        file.write_bytes(content)
        with pytest.raises(PlatformError, match=cause):
            ChatStore(file)
        assert file.read_bytes() == content


@run_in_virtual_time
async def test_audit_events_store_channel_id_in_place_field(bridge):
    room = await bridge.create_room()
    await bridge.send_command(OWNER, room, "mode", "plan")
    await bridge.send_command(OWNER, room, "delete")
    assert [(event["verdict"], event["place"]) for event in bridge.audit_events] == [
        ("made", room.id),
        ("changed", room.id),
        ("deleted", room.id),
    ]
