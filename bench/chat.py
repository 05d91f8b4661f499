"""A chat message, the task API and `clide run`, each against a bare `claude -p` in the same box."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import httpx

from bench.boxes import run_box
from bench.comparison import Comparison
from clide.lib.chat.config import ChatConfig
from clide.runtime import paths
from tests.lab.agents import DONE
from tests.lab.box import Box
from tests.lab.chat import OWNERS, TOKENS, FakeChatClient
from tests.lab.network import Lab

PROMPT = "Hello"
_KEY = {"ANTHROPIC_API_KEY": "sk-ant-api03-canary-anthropic"}
_TELEGRAM = {
    "TELEGRAM_BOT_TOKEN": TOKENS["TELEGRAM_BOT_TOKEN"],
    "BOT_OWNER_IDS": OWNERS["telegram"],
}
_CLAUDE = ("claude", "-p", f"--permission-mode={ChatConfig.mode}", PROMPT)
# Exceeds Telegram's 1 s between posts, so that no round waits for the previous one.
_ROUND_DELAY_SECONDS = 3
_TIMER_SCRIPT = f"""
import subprocess, sys, time
start_time = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], stdin=subprocess.DEVNULL, text=True)
print(1000 * (time.perf_counter() - start_time))
assert {DONE!r} in output, output
"""


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    with run_box(lab, _KEY | _TELEGRAM) as box:
        chat = FakeChatClient(lab.directory / "telegram.sock").wait_until_connected()
        contenders = {
            "": partial(_measure_chat_reply, chat),
            "claude -p": partial(_measure_bare_agent, box),
        }
        yield Comparison("A Telegram message to its first reply", "ms", contenders)
    with run_box(lab, _KEY) as box:
        token = box.up().run_cli("token", "add", "bench").stdout.strip()
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=box.url, headers=headers, trust_env=False, timeout=90) as api:
            for state, prepare in (
                ("active", _activate_service),
                ("inactive", _wait_for_idle_exit),
            ):
                prepare_box = partial(prepare, box)
                baseline = {"claude -p": partial(_measure_bare_agent, box)}
                by_api = {"": partial(_measure_task, prepare_box, partial(_run_task, api))}
                yield Comparison(f"The task API, {state}", "ms", by_api | baseline)
                by_cli = {
                    "": partial(_measure_task, prepare_box, partial(_run_cli, box, "run", PROMPT))
                }
                exec_baseline = {
                    "clide claude -p": partial(
                        _measure_task, lambda: None, partial(_run_cli, box, *_CLAUDE)
                    )
                }
                yield Comparison(f"`clide run`, {state}", "ms", by_cli | baseline | exec_baseline)


def _measure_bare_agent(box: Box) -> float:
    """Timed in the box, so that the baseline excludes `docker exec`."""
    return float(box.run("clide-enter", "python3", "-c", _TIMER_SCRIPT, *_CLAUDE).stdout)


def _measure_chat_reply(chat: FakeChatClient) -> float:
    """The fake server uses the host's clock, so infrequent polling costs no precision."""
    chat.send_command("owner", "direct", "reset")
    time.sleep(_ROUND_DELAY_SECONDS)
    chat.mark_position()
    start_time = time.time()
    chat.send_message("owner", "direct", PROMPT)
    for _ in range(300):
        time.sleep(0.2)
        if replies := [post for post in chat.get_posts() if DONE in post["text"]]:
            return 1000 * (float(replies[0].get("edited", replies[0]["time"])) - start_time)
    raise TimeoutError(f"no reply in {chat.get_posts()}")


def _run_task(api: httpx.Client) -> str:
    task = api.post("api/ingest", json={"prompt": PROMPT}).raise_for_status().json()
    return api.get(f"api/ingest/{task['id']}", params={"wait": 60}).text


def _run_cli(box: Box, *arguments: str) -> str:
    return str(box.run_cli(*arguments).stdout)


def _measure_task(prepare: Callable[[], None], run_task: Callable[[], str]) -> float:
    prepare()
    start_time = time.perf_counter()
    output = run_task()
    elapsed = time.perf_counter() - start_time
    if DONE not in output:
        raise RuntimeError(f"the agent did not finish: {output}")
    return 1000 * elapsed


def _activate_service(box: Box) -> None:
    """A service that has just started stays active for ten seconds."""
    box.kill("chat", "TERM")
    time.sleep(1)


def _wait_for_idle_exit(box: Box) -> None:
    box.run_supervisorctl("restart", "turns")  # It would stay active for minutes.
    box.run_as_root(f"until [ -e {paths.get_inactive_marker('chat')} ]; do sleep 0.5; done")
