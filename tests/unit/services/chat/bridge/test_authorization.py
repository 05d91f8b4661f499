import asyncio
from dataclasses import replace

import pytest

from clide.services.chat.bridge import audit_logger
from clide.services.chat.bridge.authorization import AccessRules, authorize_event
from clide.services.chat.platform import (
    COMMANDS,
    ButtonPress,
    Channel,
    Command,
    Message,
    Principal,
    Sender,
)
from clide.services.chat.turns.events import Queued, Started
from tests.unit.services.chat.bridge.harness import (
    COLLABORATOR,
    DIRECT,
    GENERAL,
    OTHER,
    OWNER,
    UNLISTED_USER,
    get_loop_time,
    run_in_virtual_time,
)

ROOM, WEBHOOK = Channel("room"), Sender("B1", "hook", is_bot=True, webhook_id="B00000001")
ROLE_MEMBER = replace(UNLISTED_USER, roles=frozenset({"staff"}))
ACL = {
    Principal("user", COLLABORATOR.id),
    Principal("role", "staff"),
    Principal("channel", OTHER.id),
}
RULES = AccessRules({OWNER.id}, ACL, {ROOM.id}, accepts_direct_messages=True)
CASES = [
    (replace(OWNER, is_bot=True), ROOM, False, "a bot"),
    (WEBHOOK, ROOM, False, "an unlisted webhook"),
    (UNLISTED_USER, ROOM, True, "in a private room"),
    (UNLISTED_USER, Channel("thread", ROOM.id), True, "in a private room"),
    (OWNER, GENERAL, True, "an owner"),
    (COLLABORATOR, GENERAL, True, "a listed user"),
    (ROLE_MEMBER, OTHER, True, "a listed role"),
    (UNLISTED_USER, OTHER, True, "a listed channel"),
    (UNLISTED_USER, Channel("thread", OTHER.id), True, "a listed channel"),
    (UNLISTED_USER, GENERAL, False, "not listed"),
    (replace(UNLISTED_USER, id="staff", name=OWNER.id), GENERAL, False, "not listed"),
    (OWNER, DIRECT, True, "an owner"),
    (COLLABORATOR, DIRECT, True, "a listed user"),
    (ROLE_MEMBER, replace(OTHER, is_direct=True), False, "not listed"),
    (UNLISTED_USER, replace(ROOM, is_direct=True), False, "not listed"),
]


def build_events(sender, channel):
    return (
        Message(sender, channel, "1", "hi"),
        Command(sender, channel, "stop", "", None),
        ButtonPress(sender, channel, "x", None),
    )


@pytest.mark.parametrize(("sender", "channel", "is_allowed", "reason"), CASES)
def test_authorize_event_gives_same_decision_for_every_event_type(
    sender, channel, is_allowed, reason
):
    for event in build_events(sender, channel):
        assert authorize_event(event, RULES) == (is_allowed, reason)
        assert authorize_event(event, replace(RULES, owners=())) == (False, "no owner is known")


def test_owner_direct_message_is_denied_if_platform_disallows_them():
    for event in build_events(OWNER, DIRECT):
        assert not authorize_event(event, replace(RULES, accepts_direct_messages=False)).is_allowed


@run_in_virtual_time
async def test_unlisted_user_gets_no_response_and_one_audit_event(bridge):
    thread = await bridge.send_message(OWNER, GENERAL, "hi", mention=True)
    call_count = len(bridge.platform.calls)
    await bridge.send_message(UNLISTED_USER, GENERAL, "talk among ourselves")
    assert bridge.audit_events == []
    for channel in (GENERAL, thread, DIRECT):
        for text in ("hi", "/reset", "!id", f"/acl add user:{UNLISTED_USER.id}"):
            await bridge.send_message(UNLISTED_USER, channel, text, mention=True, wait=0)
        for name in COMMANDS:
            assert vars(await bridge.send_command(UNLISTED_USER, channel, name, wait=0.1)) == {
                "acknowledged_time": None,
                "replies": [],
            }
    assert (len(bridge.platform.calls), bridge.prompts, bridge.executor.commands) == (
        call_count,
        ["hi"],
        [],
    )
    assert [(e["verdict"], e["user"]) for e in bridge.audit_events] == [
        ("refused", f"slack:{UNLISTED_USER.id}")
    ]


@run_in_virtual_time
async def test_denial_audit_events_are_capped_per_window(bridge):
    for number in range(200):
        await bridge.send_message(Sender(str(number), "x"), GENERAL, "hi", mention=True, wait=0)
    await asyncio.sleep(1)
    assert len(bridge.audit_events) == audit_logger.MAX_DENIALS_PER_WINDOW
    await asyncio.sleep(audit_logger.DENIAL_WINDOW_SECONDS)
    await bridge.send_message(UNLISTED_USER, GENERAL, "hi", mention=True)
    assert bridge.audit_events[-1]["user"] == f"slack:{UNLISTED_USER.id}"


@run_in_virtual_time
async def test_ids_of_another_platform_are_ignored(bridge):
    await bridge.run_acl_command(f"add user:{COLLABORATOR.id}")
    bridge.update_config(channels=("-100123",))
    await bridge.send_message(COLLABORATOR, DIRECT, "one")
    bridge.update_config(owners=("1001",))
    await bridge.send_message(COLLABORATOR, DIRECT, "two")
    await bridge.send_message(Sender("1001", "x"), DIRECT, "three")
    assert bridge.prompts == ["one"]


@run_in_virtual_time
async def test_channel_setting_allows_only_its_channel_threads_and_rooms(bridge):
    inside, outside = await bridge.create_room("in"), await bridge.create_room("out", channel=OTHER)
    bridge.update_config(channels=(GENERAL.id,))
    thread = await bridge.send_message(OWNER, GENERAL, "channel", mention=True)
    for channel in (thread, inside, outside, OTHER, DIRECT):
        await bridge.send_message(OWNER, channel, channel.id, mention=True)
    assert bridge.prompts == ["channel", thread.id, inside.id]


@run_in_virtual_time
async def test_webhook_can_only_trigger_stored_prompt(bridge):
    bridge.update_config(webhooks=(WEBHOOK.webhook_id,), triggers={"docs": "Update the docs."})
    await bridge.run_acl_command("add here")
    for text in ("docs and more", "DOCS", "/reset", "!id", ""):
        await bridge.send_message(WEBHOOK, GENERAL, text, mention=True)
    await bridge.send_message(replace(WEBHOOK, webhook_id="B00000002"), GENERAL, "docs")
    assert (bridge.prompts, bridge.texts) == ([], [])
    await bridge.send_message(WEBHOOK, OTHER, "docs", files=[object()])
    assert bridge.prompts == ["Update the docs."]
    assert bridge.executor.turns[0].user == "slack:B00000001"


@run_in_virtual_time
async def test_platform_owners_are_fetched_once_per_minute(bridge):
    bridge.platform.owner_ids = frozenset({COLLABORATOR.id})
    await asyncio.sleep(61)
    for _ in range(20):
        await bridge.send_message(COLLABORATOR, DIRECT, "in", wait=2)
    assert [name for name, _ in bridge.platform.calls].count("owners") == 2
    bridge.platform.owner_ids = frozenset()
    await asyncio.sleep(21)
    await bridge.send_message(COLLABORATOR, DIRECT, "out")
    assert bridge.prompts == ["in"] * 20


@run_in_virtual_time
async def test_stale_owners_expire_without_delaying_interactions(bridge):
    bridge.platform.owner_ids = frozenset({COLLABORATOR.id})
    await asyncio.sleep(61)
    bridge.platform.delays["owners"] = 1000
    for _ in range(30):
        start_time = get_loop_time()
        burst = [
            await bridge.send_command(COLLABORATOR, GENERAL, "status", wait=0) for _ in range(4)
        ]
        await asyncio.sleep(3)
        assert all(item.acknowledged_time - start_time < 2 for item in burst)
    await asyncio.sleep(100)
    assert not (await bridge.send_command(COLLABORATOR, GENERAL, "status")).acknowledged_time


@run_in_virtual_time
async def test_acl_is_owner_only_and_persists_across_restart(bridge):
    assert "Added" in await bridge.run_acl_command(f"add <@{COLLABORATOR.id}> here")
    await bridge.restart_bridge()
    assert (
        f"`user:{COLLABORATOR.id}`, added by `user:{OWNER.id}` on 20"
        in await bridge.run_acl_command("list")
    )
    for line in ("list", f"add user:{UNLISTED_USER.id}"):
        assert "owners" in (await bridge.send_command(COLLABORATOR, GENERAL, "acl", line)).text
    assert "not listed" in await bridge.run_acl_command(
        f"remove <@{COLLABORATOR.id}> <@{UNLISTED_USER.id}>"
    )
    await bridge.send_message(COLLABORATOR, DIRECT, "in")
    await bridge.run_acl_command(f"remove <@{COLLABORATOR.id}>")
    await bridge.restart_bridge()
    await bridge.send_message(COLLABORATOR, DIRECT, "out")
    assert bridge.prompts == ["in"]
    assert [item["verdict"] for item in bridge.audit_events] == [
        "added",
        "added",
        "removed",
        "refused",
    ]


@pytest.mark.parametrize("entry", [f"user:{COLLABORATOR.id}", f"channel:{GENERAL.id}"])
@run_in_virtual_time
async def test_removed_user_loses_room_access(bridge, entry):
    await bridge.run_acl_command(f"add {entry}")
    room = await bridge.create_room(sender=COLLABORATOR)
    assert bridge.platform.rooms[room.id] == {OWNER.id, COLLABORATOR.id}
    await bridge.send_message(COLLABORATOR, room, "in")
    bridge.platform.failing_methods = {"share_room"}
    assert "could not be changed" in await bridge.run_acl_command(f"remove {entry}")
    await bridge.send_message(COLLABORATOR, room, "out")
    await bridge.restart_bridge()
    await bridge.send_message(COLLABORATOR, room, "still out")
    assert bridge.prompts == ["in"]
    bridge.platform.failing_methods = set()
    await bridge.restart_bridge()
    assert bridge.platform.rooms[room.id] == {OWNER.id}


@run_in_virtual_time
async def test_only_private_room_authorizes_its_members(bridge):
    private = await bridge.create_room("private")
    bridge.platform.rooms_are_private = False
    for room in (private, await bridge.create_room("open")):
        await bridge.send_message(UNLISTED_USER, room, room.id)
    assert bridge.prompts == [private.id]
    assert (
        "does not let you"
        in (await bridge.send_command(UNLISTED_USER, private, "new", "mine")).text
    )
    assert "Only an owner" in (await bridge.send_command(UNLISTED_USER, private, "delete")).text
    assert "private" not in (await bridge.send_command(UNLISTED_USER, private, "rooms")).text


@pytest.mark.parametrize("is_removed", [False, True])
@pytest.mark.parametrize("is_in_room", [False, True])
@pytest.mark.parametrize("entry", [f"user:{COLLABORATOR.id}", f"channel:{GENERAL.id}"])
@run_in_virtual_time
async def test_queued_message_is_reauthorized(bridge, entry, is_in_room, is_removed):
    await bridge.run_acl_command(f"add {entry}")
    channel = (
        await bridge.create_room(sender=COLLABORATOR)
        if is_in_room
        else Channel("thread", GENERAL.id)
    )
    bridge.executor.script = lambda *_: asyncio.sleep(100)
    for sender, text in ((OWNER, "one"), (COLLABORATOR, "theirs"), (OWNER, "two")):
        await bridge.send_message(sender, channel, text, mention=True)
    await bridge.run_acl_command(f"remove {entry}" if is_removed else "list")
    await asyncio.sleep(300)
    assert bridge.prompts == (["one", "two"] if is_removed else ["one", "theirs", "two"])
    assert any("`user 2` was dropped" in text for text in bridge.texts) == is_removed


@run_in_virtual_time
async def test_queued_turn_is_reauthorized_on_start(bridge):
    async def simulate_agent(_turn, listener):
        await listener.on_event(Queued(3))
        await asyncio.sleep(100)
        await listener.on_event(Started())

    bridge.executor.script = simulate_agent
    await bridge.run_acl_command(f"add user:{COLLABORATOR.id}")
    await bridge.send_message(COLLABORATOR, DIRECT, "go")
    await bridge.run_acl_command(f"remove user:{COLLABORATOR.id}")
    await asyncio.sleep(200)
    assert "was dropped" in bridge.texts[-1]


@run_in_virtual_time
async def test_held_messages_of_removed_user_are_dropped(bridge):
    await bridge.run_acl_command(f"add user:{COLLABORATOR.id}")
    room = await bridge.create_room()
    for sender, text in ((OWNER, "/collect"), (COLLABORATOR, "theirs"), (OWNER, "mine")):
        await bridge.send_message(sender, room, text)
    await bridge.run_acl_command(f"remove user:{COLLABORATOR.id}")
    await bridge.send_message(OWNER, room, "/enter")
    assert bridge.prompts == ["mine"]


@pytest.mark.parametrize("change", [{"shell": False}, {"owners": (COLLABORATOR.id,)}])
@run_in_virtual_time
async def test_queued_shell_command_is_reauthorized(bridge, change):
    await bridge.run_acl_command(f"add user:{OWNER.id}")
    bridge.executor.script = lambda *_: asyncio.sleep(100)
    for text in ("one", "!ls"):
        await bridge.send_message(OWNER, DIRECT, text)
    bridge.update_config(**change)
    await asyncio.sleep(200)
    assert (bridge.executor.commands, "`!COMMAND`" in bridge.texts[-1]) == ([], True)
