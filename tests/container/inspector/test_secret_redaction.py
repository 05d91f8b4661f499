"""The project's secrets reach the lab's model API only as placeholders."""

import json
import shlex

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.lab.agents import AGENTS, DONE, format_tool_call, run_prompt
from tests.lab.env_file import override_settings
from tests.lab.project_secrets import ENV_FILE, PLACEHOLDER, save_password, send_prompt

KEYS = {
    "ANTHROPIC_API_KEY": "sk-ant-api03-canary-secrets",
    "OPENAI_API_KEY": "sk-proj-canary-secrets",
    "GH_TOKEN": "github_pat_canary_secrets",
    "GEMINI_API_KEY": "AIzaSy-canary-secrets",
}
REWRITTEN_TEXT = f"DB_PASSWORD={PLACEHOLDER}\nPORT=4000\n"
SHELL_CALLS = {
    "claude": lambda command: format_tool_call("Bash", command=command),
    "codex": lambda command: format_tool_call("exec_command", cmd=command),
    "copilot": lambda command: format_tool_call("bash", command=command, description="Rewrite"),
    "gemini": lambda command: format_tool_call("run_shell_command", command=command),
}


@pytest.fixture(scope="module")
def box(open_checkout):
    with open_checkout(KEYS) as created_box:
        created_box.up("web")
        assert created_box.run_as_agent("git init -q && echo '.env*' > .gitignore").succeeded
        yield created_box


def get_secrets_status(box):
    return json.loads(box.run_cli("status", "--json").stdout)["secrets"]


@pytest.mark.parametrize(
    "agent", [AGENTS[0], *(pytest.param(agent, marks=pytest.mark.slow) for agent in AGENTS[1:])]
)
def test_agent_sends_the_placeholder_and_its_rewrite_keeps_the_secret(lab, box, agent):
    password, get_arrivals = save_password(box), lab.record_arrivals()
    tool_calls = [
        f"READ[{ENV_FILE}]" if agent != "codex" else "",
        "RUN[cat .env; . ./.env; echo $DB_PASSWORD > /tmp/program-input]",
        SHELL_CALLS[agent](f"printf {shlex.quote(REWRITTEN_TEXT)} > .env"),
        format_tool_call("Write", file_path=ENV_FILE, content=REWRITTEN_TEXT)
        if agent == "claude"
        else "",
        # Gemini's file tools reject .env before they call the guard.
        f"WRITE[{ENV_FILE}]" if agent != "gemini" else "RUN[cp .gitignore .env]",
        "RUN[sed -i s/^PORT=.*/PORT=4000/ .env]",
    ]
    result = run_prompt(box, agent, " ".join(tool_calls))
    assert DONE in result.stdout, result.stdout + result.stderr
    received_text = "".join(prompt["text"] for prompt in get_arrivals("prompt", box))
    assert password not in received_text
    assert f"DB_PASSWORD={PLACEHOLDER}" in received_text
    assert bool(get_arrivals("websocket_message", box)) == (agent == "codex")
    assert "NODE_ENV=production" in received_text
    assert "is a placeholder that only you see" in received_text
    assert "would replace all of a file" in received_text
    assert box.run_as_agent("cat /tmp/program-input").stdout == f"{password}\n"
    expected_text = f"DB_PASSWORD={password}\nNODE_ENV=production\nPORT=4000\n"
    assert box.run_as_agent("cat .env").stdout == expected_text


def test_secret_is_reported_by_name_and_arrives_only_once_exempt(lab, box):
    path = "apps/api/.env.local"
    password = save_password(box, path)
    assert PLACEHOLDER in send_prompt(lab, box, password)[1]
    assert wait_until(
        lambda: box.read_audit_events(event="secret", variable="DB_PASSWORD", file=path)
    )
    status_text = box.run_cli("status").stdout
    assert path in status_text
    logs = box.run_compose("logs").stdout
    assert password not in status_text + logs + json.dumps(box.read_audit_events())
    assert box.run_as_agent(f"grep -rs {password} {paths.SIDECAR_VOLUME} /run/clide").stdout == ""
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{paths.SECRETS_SOCKET}')"
    assert "PermissionError" in box.run_python(connect).stderr
    with override_settings(box, CLIDE_UNREDACTED_FILES=".env.local"):
        wait_until(lambda: path not in get_secrets_status(box)["files"])
        assert password in send_prompt(lab, box, password)[1]


@pytest.mark.slow
def test_first_request_after_a_restart_hides_new_and_removed_values(lab, box):
    removed_password = save_password(box)
    assert PLACEHOLDER in send_prompt(lab, box, removed_password)[1]
    box.run_compose("stop", "checkpoints")
    password = save_password(box)
    box.run_compose("stop", "web")
    box.up("web")
    _, received_text = send_prompt(lab, box, f"{removed_password} {password}")
    assert f"{PLACEHOLDER} {PLACEHOLDER}" in received_text


@pytest.mark.slow
def test_request_is_denied_while_the_scanner_is_down(lab, box):
    password = save_password(box)
    box.run_compose("stop", "checkpoints")
    try:
        response, received_text = send_prompt(lab, box, password)
        assert (response.status, received_text) == (503, "")
        assert "the checkpoints container does not respond" in response.text
        assert get_secrets_status(box) == {"state": "unavailable", "files": []}
    finally:
        box.run_compose("start", "checkpoints")
        box.wait_until_healthy()
    assert PLACEHOLDER in send_prompt(lab, box, password)[1]
