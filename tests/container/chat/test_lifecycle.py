"""Tasks and tokens across box stops, starts and settings edits."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.lab.agents import DONE
from tests.lab.chat import OWNERS, TOKENS, FakeChatClient

pytestmark = pytest.mark.slow

KEY = {"ANTHROPIC_API_KEY": "sk-ant-api03-canary-anthropic"}


def run_as_chat_user(box, script):
    return box.run("sh", "-c", script, user="clide-chat")


def start_long_task(box, pool):
    task = pool.submit(box.run_cli, "run", "--mode=bypassPermissions", "RUN[sleep 73 | cat]")
    wait_until(lambda: box.run_as_agent("pgrep -xf 'sleep 73'").succeeded, timeout_seconds=60)
    return task


def test_stop_during_turn_is_clean_and_next_boot_deletes_expired_tasks(start_box):
    box = start_box(KEY)
    old = json.loads(box.run_cli("run", "--json", "--file=compose.yaml", "Hello").stdout)["id"]
    with ThreadPoolExecutor() as pool:
        task = start_long_task(box, pool)
        time.sleep(5)  # The service runs one cleanup soon after it starts.
        expired_paths = f"{paths.TASKS}/{old} {paths.INBOX}/task-*"
        assert run_as_chat_user(
            box, f"find {expired_paths} -exec touch -d '40 days ago' {{}} +"
        ).succeeded
        box.run_compose("stop", "--timeout=3")
    assert box.get_container("web").attrs["State"]["ExitCode"] == 0
    assert (task.result().returncode, task.result().stderr.count("\n")) == (125, 1), task.result()
    box.up()
    wait_until(
        lambda: run_as_chat_user(box, f"ls -d {expired_paths}").stdout == "", timeout_seconds=20
    )
    assert len(run_as_chat_user(box, f"ls {paths.TASKS}").stdout.split()) == 1
    assert "Traceback" not in box.read_logs()


@pytest.mark.parametrize("firewall", ["1", "0"])
def test_token_is_added_and_removed_while_the_box_runs(lab, start_box, firewall):
    # Not Telegram, which allows one poller per token.
    box = start_box(KEY | {"CLIDE_FIREWALL": firewall, "BOT_OWNER_IDS": OWNERS["slack"]})
    slack = {name: token for name, token in TOKENS.items() if name.startswith("SLACK")}
    is_inactive_command = f"test -e {paths.get_inactive_marker('chat')}"
    chat = FakeChatClient(lab.directory / "slack.sock")
    login_count = chat.get_state()["logins"]
    if firewall == "0":  # Without the firewall, no gateway injects the key.
        assert "claude failed. Not logged in" in box.run_cli("run", "Hello").stderr
        box.run_as_agent(f"echo '{json.dumps({'env': KEY})}' >~/.claude/settings.json")
    assert box.run_cli("run", "Hello").stdout == f"{DONE}\n"
    box.write_env(**slack)
    wait_until(lambda: chat.get_state()["logins"] > login_count, timeout_seconds=30)
    assert box.run_as_agent(f"cat {paths.CHAT_CONFIG}").failed
    box.write_env(**dict.fromkeys(slack))
    wait_until(lambda: box.run_as_root(is_inactive_command).succeeded, timeout_seconds=40)
    assert run_as_chat_user(box, f"grep canary {paths.CHAT_CONFIG}").rc == 1
    assert "canary" not in box.read_logs()


def test_turn_survives_spawner_kill_but_not_chat_service_kill(box):
    with ThreadPoolExecutor() as pool:
        task = start_long_task(box, pool)
        box.kill("turns")
        assert box.run_cli("run", "Hello").stdout == f"{DONE}\n"
        assert box.run_as_agent("pgrep -xf 'sleep 73'").succeeded
        box.kill("chat")
    assert "The task was cut short" in task.result().stderr
    wait_until(lambda: box.run_as_agent("pgrep -xf 'sleep 73'").failed)
    assert box.run_cli("run", "Hello").stdout == f"{DONE}\n"


def test_activating_chat_service_activates_spawner(box):
    wait_until(
        lambda: box.run_as_root(f"test -e {paths.get_inactive_marker('chat')}").succeeded,
        timeout_seconds=30,
    )
    box.run_supervisorctl("restart", "turns")
    wait_until(lambda: box.run_as_root(f"test -e {paths.get_inactive_marker('turns')}").succeeded)
    assert box.get_pid("chat")
    assert box.get_pid_if_active("turns")
