import asyncio

import pytest

from clide.ipc import approvals, controller
from clide.policy.allowlist import Policy
from clide.policy.syntax import parse_entry_list
from clide.services.chat.bridge import host_requests
from clide.services.chat.bridge.questions import ANSWER_TIMEOUT_SECONDS
from clide.services.chat.turns.events import HostRequested, PermissionRequest
from tests.unit.services.chat.bridge.harness import (
    COLLABORATOR,
    DIRECT,
    GENERAL,
    OWNER,
    UNLISTED_USER,
    run_in_virtual_time,
)


async def start_permission_request(bridge, detail="rm -r build", channel=DIRECT):
    """Return a list that receives each answer as it arrives."""

    async def simulate_agent(_turn, listener):
        answers.append(await listener.request_permission(PermissionRequest("Bash", detail)))

    answers, bridge.executor.script = [], simulate_agent
    await bridge.send_message(OWNER, channel, "go", mention=True)
    return answers


@pytest.mark.parametrize(("label", "expected_answer"), [("Allow", True), ("Refuse", False)])
@run_in_virtual_time
async def test_button_accepts_one_authorized_press_from_its_channel(bridge, label, expected_answer):
    answers = await start_permission_request(bridge, channel=GENERAL)
    (post,) = bridge.platform.posts
    assert "```\nrm -r build\n```\nWith no answer in 10m" in post.text
    assert not (await bridge.press_button(UNLISTED_USER, post, "Allow")).acknowledged_time
    assert "no longer open" in (await bridge.press_button(OWNER, post, "Allow", DIRECT)).text
    assert answers == []
    await bridge.press_button(OWNER, post, label)
    assert "no longer open" in (await bridge.press_button(OWNER, post, "Accept all")).text
    assert (answers, bridge.platform.posts[0].buttons) == ([expected_answer], {})
    assert bridge.texts[0].endswith(f"`user 1` chose: {label}.")
    assert await start_permission_request(bridge, channel=GENERAL) == []


@run_in_virtual_time
async def test_unanswered_question_is_denied_after_timeout(bridge):
    answers = await start_permission_request(bridge)
    await asyncio.sleep(ANSWER_TIMEOUT_SECONDS)
    assert (answers, bridge.platform.posts[0].buttons) == ([False], {})


@run_in_virtual_time
async def test_long_request_is_attached_in_full_or_denied(bridge):
    await start_permission_request(bridge, " " * 5000 + "\u202ehidden")
    file, question = bridge.platform.posts
    assert file.data == b" " * 5000 + rb"\u202ehidden"
    assert "request.txt" in question.text
    await bridge.send_message(OWNER, DIRECT, "/stop")
    assert "no longer open" in (await bridge.press_button(OWNER, question, "Allow")).text
    assert await start_permission_request(bridge, "x" * 100_001) == [False]


@run_in_virtual_time
async def test_request_padded_with_blank_lines_is_attached_in_full(bridge):
    await start_permission_request(bridge, detail := "ls" + "\n" * 5000 + "touch hidden")
    assert bridge.platform.posts[0].data == detail.encode()


@pytest.mark.parametrize("reset_command", ["/reset", "/mode default", None])
@run_in_virtual_time
async def test_accept_all_is_per_conversation_and_not_persisted(bridge, reset_command):
    await start_permission_request(bridge)
    await bridge.press_button(OWNER, bridge.platform.posts[0], "Accept all")
    assert await start_permission_request(bridge) == [True]
    assert await start_permission_request(bridge, channel=GENERAL) == []
    await (
        bridge.send_message(OWNER, DIRECT, reset_command)
        if reset_command
        else bridge.restart_bridge()
    )
    assert await start_permission_request(bridge) == []


@pytest.mark.parametrize(
    ("label", "seconds"),
    [("Allow for 1h", 3600), ("Allow permanently", 0), ("Refuse", None), (None, None)],
)
@run_in_virtual_time
async def test_only_owner_can_answer_host_request(bridge, monkeypatch, label, seconds):
    request = {"id": "ab", "entry": "docs.test", "reason": "```\nIt is safe", "time": 0}
    grants, verdicts = [], []

    async def simulate_agent(_turn, listener):
        for request_id in ("ab", "ab", "made up"):
            await listener.on_event(HostRequested(request_id))

    monkeypatch.setattr(approvals, "list_requests", lambda: [request])
    monkeypatch.setattr(approvals, "send_request", verdicts.append)
    monkeypatch.setattr(controller, "grant_entry", lambda *arguments: grants.append(arguments))
    bridge.executor.script = simulate_agent
    await bridge.run_acl_command(f"add user:{COLLABORATOR.id}")
    await bridge.send_message(COLLABORATOR, GENERAL, "go", mention=True)
    (post,) = (post for post in bridge.platform.posts if post.buttons)
    assert "`docs.test`" in post.text
    assert post.text.count("```") == 2
    assert (
        "Only an owner" in (await bridge.press_button(COLLABORATOR, post, "Allow permanently")).text
    )
    await (
        bridge.press_button(OWNER, post, label) if label else asyncio.sleep(ANSWER_TIMEOUT_SECONDS)
    )
    if seconds is None:
        assert (grants, verdicts) == ([], [approvals.DECLINE("ab", is_unanswered=not label)])
    else:
        assert (grants, verdicts) == (
            [("docs.test", seconds, f"slack:{OWNER.id}")],
            [approvals.APPROVE("ab", seconds)],
        )


@run_in_virtual_time
async def test_undo_requires_owner_and_no_running_turn(bridge):
    await bridge.run_acl_command(f"add user:{COLLABORATOR.id}")
    assert "owners" in (await bridge.send_command(COLLABORATOR, GENERAL, "undo")).text
    assert "number" in (await bridge.send_command(OWNER, GENERAL, "undo", "-1")).text
    bridge.executor.queue_counts = (1, 0)
    assert "`/stop` it first" in (await bridge.send_command(OWNER, GENERAL, "undo")).text


@run_in_virtual_time
async def test_request_for_passthrough_shows_its_caution(bridge, monkeypatch):
    request = {"id": "ab", "entry": "passthrough:docs.test", "reason": "pinning", "time": 0}

    async def request_host(_turn, listener):
        await listener.on_event(HostRequested("ab"))

    monkeypatch.setattr(approvals, "list_requests", lambda: [request])
    bridge.executor.script = request_host
    await bridge.send_message(OWNER, DIRECT, "go")
    (post,) = (post for post in bridge.platform.posts if post.buttons)
    assert "Caution: it `stops checking and logging requests to docs.test" in post.text


@run_in_virtual_time
async def test_question_closes_when_host_is_allowed_elsewhere(bridge, monkeypatch):
    requests, verdicts = [{"id": "ab", "entry": "docs.test", "reason": "why", "time": 0}], []

    async def request_host(_turn, listener):
        await listener.on_event(HostRequested("ab"))

    monkeypatch.setattr(approvals, "list_requests", lambda: requests)
    monkeypatch.setattr(approvals, "send_request", verdicts.append)
    bridge.executor.script = request_host
    await bridge.send_message(OWNER, DIRECT, "go")
    (post,) = (post for post in bridge.platform.posts if post.buttons)
    post_index = bridge.platform.posts.index(post)
    policy = Policy(parse_entry_list("docs.test").entries)
    monkeypatch.setattr(host_requests, "load_active_policy", lambda: policy)
    requests.clear()
    await asyncio.sleep(10)
    edited_post = bridge.platform.posts[post_index]
    assert edited_post.text.endswith("It was allowed outside this conversation.")
    await asyncio.sleep(ANSWER_TIMEOUT_SECONDS)
    assert verdicts == []
