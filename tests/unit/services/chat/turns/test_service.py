import asyncio
import os
from pathlib import Path

import pytest

from clide.lib.audit_log.events import format_event
from clide.services.chat.turns import queue, runner_connection, service
from clide.services.chat.turns.events import (
    PermissionRequest,
    Queued,
    Session,
    ShellResult,
    Started,
    Text,
    ToolUse,
)
from clide.util.errors import (
    InvalidInputError,
    InvalidSettingsError,
    LimitExceededError,
    ServiceUnavailableError,
)

SESSION = "11111111-2222-4333-8444-555555555555"
PRINT_PID_AND_SLEEP = "send(text=str(os.getpid())); time.sleep(60)"
LEAVE_A_STOPPED_DAEMON = """
if not (child := os.fork()):
    os.setsid()
    if not os.fork():
        send(text=str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)
    os._exit(0)
os.waitpid(child, 0)
os.kill(os.getpid(), signal.SIGSTOP)
"""


def is_alive(pid):
    return Path(f"/proc/{pid}").exists()


def test_events_are_sanitized_and_audit_event_has_metrics_but_no_text(harness):
    result, listener = harness.run_turn(
        f"send(session='{SESSION}'); send(text='secret \\ud83d')\n"
        "send(tool='Bash\\x1b', brief='a\\nb'); end('secret\\udc00', cost_usd=0.25, tokens=1e999)"
    )
    assert listener.events == [
        Started(),
        Session(SESSION),
        Text("secret ?"),
        ToolUse("Bash\\x1b", "a b"),
    ]
    assert (result.state, result.reply, result.cost_usd) == ("done", "secret?", 0.25)
    (audit_event,) = harness.read_audit_events()
    assert "secret" not in str(audit_event)
    assert format_event(audit_event | {"seconds": 2}) == (
        'turn done for "ann" in "task:0": claude, plan, 2.0 s, $0.2500'
    )


@pytest.mark.parametrize(
    ("code", "expected_error"),
    [
        ("os.write(1, b'junk\\xff\\n')", "invalid message"),
        ("print('[' * 100000)", "invalid message"),
        ("print('1' * 100000)", "invalid message"),
        ("while True: sys.stdout.write('x' * 65536)", "invalid message"),
        ("send(session='--resume')", "invalid message"),
        (f"send(session='{SESSION}\\n')", "invalid message"),
        ("send(text=7)", "invalid message"),
        ("while True: send(text='x' * 200000)", "over 32 MiB"),
        ("while True: send(ask='1', tool='Bash', detail='')", "over 1,000 times"),
        ("end(problem='no\\ngood')", "claude failed. no good"),
    ],
)
def test_invalid_runner_output_fails_turn_with_one_line_error(harness, code, expected_error):
    result, _ = harness.run_turn(code)
    assert (result.state, harness.service.queue_counts) == ("failed", (0, 0))
    assert expected_error in result.error_message


def test_read_timeout_fails_turn(harness, monkeypatch):
    monkeypatch.setattr(runner_connection, "READ_TIMEOUT_SECONDS", 0.05)
    assert "no output" in harness.run_turn("time.sleep(60)")[0].error_message


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ({"agent": "../claude"}, "is not an agent"),
        ({"agent": "copilot"}, "not installed. Add it to CLIDE_AGENTS"),
        ({"agent": "gemini"}, "no key. Run `clide login gemini`"),
        ({"agent": "codex"}, "does not support plan"),
        ({"mode": "Plan"}, "is not a mode"),
        ({"session": "--yolo"}, "Invalid session ID"),
        ({"session": f"{SESSION}\n"}, "Invalid session ID"),
        ({"skill": "a\n"}, "Invalid skill name"),
        ({"skill": "-a"}, "Invalid skill name"),
        ({"code": " "}, "is empty"),
        ({"code": "x" * (3 << 20)}, "too long"),
    ],
)
def test_invalid_turn_is_rejected_before_start(harness, listener, fields, expected_error):
    with pytest.raises((InvalidInputError, InvalidSettingsError), match=expected_error):
        harness.run_turn(**{"code": "end()", "listener": listener} | fields)
    assert listener.events == []


def test_permission_decision_is_returned_to_runner(harness):
    result, listener = harness.run_turn(
        "send(ask='1', tool='Good', detail='a\\nb'); send(ask='2', tool='Bad', detail='')\n"
        "end(str([json.loads(input())['allow'] for _ in range(2)]))"
    )
    assert result.reply == "[True, False]"
    assert listener.get_events(PermissionRequest) == [
        PermissionRequest("Good", "a\nb"),
        PermissionRequest("Bad", ""),
    ]


@pytest.mark.parametrize("stop_method", ["stop", "cancel"])
def test_stopping_turn_kills_suspended_daemon(harness, stop_method):
    async def run_scenario():
        task, listener = harness.start_turn(LEAVE_A_STOPPED_DAEMON, "a")
        daemon = (await listener.wait_for_event(Text)).text
        assert is_alive(daemon)
        assert harness.service.stop_conversation("a") if stop_method == "stop" else task.cancel()
        await asyncio.wait([task])
        assert not is_alive(daemon)
        assert not harness.service.stop_conversation("a")
        await asyncio.sleep(0)
        assert len(asyncio.all_tasks()) == 1

    asyncio.run(run_scenario())
    assert [event["verdict"] for event in harness.read_audit_events()] == ["stopped"]


def test_queue_runs_three_turns_in_fifo_order_one_per_conversation(harness):
    async def run_scenario():
        tasks, listeners = zip(
            *(harness.start_turn(PRINT_PID_AND_SLEEP, name) for name in "aabcde"), strict=True
        )
        await listeners[3].wait_for_event(Text)
        assert harness.service.queue_counts == (3, 3)
        assert [listener.get_events(Queued) for listener in listeners] == [
            [],
            [Queued(1)],
            [],
            [],
            [Queued(4)],
            [Queued(5)],
        ]
        harness.service.stop_conversation("b")
        await listeners[4].wait_for_event(Started)
        assert not listeners[1].get_events(Started) + listeners[5].get_events(Started)
        for name in "eacd":
            harness.service.stop_conversation(name)
        assert {result.state for result in await asyncio.gather(*tasks)} == {"stopped"}
        assert not listeners[1].get_events(Started) + listeners[5].get_events(Started)

    asyncio.run(run_scenario())


def test_queue_is_bounded_and_halt_stops_queued_turns(harness):
    async def run_scenario():
        started = [
            harness.start_turn(PRINT_PID_AND_SLEEP, "a")
            for _ in range(queue.MAX_WAITING_PER_CONVERSATION + 1)
        ]
        with pytest.raises(LimitExceededError, match="queue is full"):
            await harness.start_turn(PRINT_PID_AND_SLEEP, "a")[0]
        os.kill(int((await started[0][1].wait_for_event(Text)).text), 9)
        for task, _ in started:
            assert (await task).state == "stopped"
            assert "clide halt" in task.result().error_message

    asyncio.run(run_scenario())
    assert len(harness.read_audit_events()) == 1


def test_shell_timeout_kills_command_and_returns_output(harness, monkeypatch):
    monkeypatch.setattr(service, "SHELL_TIMEOUT_SECONDS", 0.5)
    result = asyncio.run(harness.service.run_shell_command("a", "ann", "", PRINT_PID_AND_SLEEP))
    assert result == ShellResult(None, result.output)
    assert not is_alive(int(result.output))


@pytest.mark.parametrize("reported_directory", ["/etc", "a/../..", "a\\n"])
def test_directory_outside_workspace_from_runner_is_rejected(harness, reported_directory):
    with pytest.raises(ServiceUnavailableError):
        asyncio.run(
            harness.service.validate_options(
                "claude", "plan", f"send(end={{'directory': '{reported_directory}'}})"
            )
        )
