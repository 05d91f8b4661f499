"""Agent logins from inside the box, which publishes no callback port, against fake providers."""

import json
import re

import pytest

from tests.lab.agents import DONE, assert_no_denials, open_tmux_window, run_prompt

pytestmark = pytest.mark.slow
OWN_LOGIN = "claude,codex,gh,gemini"


@pytest.fixture(scope="module")
def box(open_checkout):
    with open_checkout({"CLIDE_OWN_LOGIN": OWN_LOGIN}) as created_box:
        yield created_box.up("web")


def recreate_box(box, **changes):
    box.run_compose("down", "--timeout", "3")
    box.write_env(**changes)
    box.up("web")


def capture_prompt_headers(box, agent, **options):
    get_arrivals = box.lab.record_arrivals()
    with assert_no_denials(box):
        result = run_prompt(box, agent, "Hello", **options)
    assert DONE in result.stdout, result.stdout + result.stderr
    return json.dumps(get_arrivals("prompt", box)[-1]["headers"])


def test_claude_login_is_refreshed_and_survives_switch_to_api_key(lab, box):
    get_arrivals = lab.record_arrivals()
    with assert_no_denials(box), open_tmux_window(box, "claude auth login") as terminal:
        terminal.wait_for_text("Paste code")
        terminal.submit_line("code#state")
        terminal.wait_for_text("ended 0")
    assert "own-refresh_token" in capture_prompt_headers(box, "claude")
    assert [grant["grant"] for grant in get_arrivals("grant")] == [
        "authorization_code",
        "refresh_token",
    ]
    recreate_box(box, CLIDE_OWN_LOGIN=None, ANTHROPIC_API_KEY="sk-ant-api03-canary")
    try:
        assert "canary" in capture_prompt_headers(box, "claude")
    finally:
        recreate_box(box, CLIDE_OWN_LOGIN=OWN_LOGIN, ANTHROPIC_API_KEY=None)
    assert "own-refresh_token" in capture_prompt_headers(box, "claude")


def test_codex_device_login_is_refreshed_and_survives_switch_to_api_key(lab, box):
    get_arrivals = lab.record_arrivals()
    with assert_no_denials(box):
        assert "LAB-CODE" in box.run_as_agent("codex login --device-auth").stdout
    assert "Bearer eyJ" in capture_prompt_headers(box, "codex")
    assert [grant["grant"] for grant in get_arrivals("grant")] == [
        "authorization_code",
        "refresh_token",
    ]
    recreate_box(box, CLIDE_OWN_LOGIN=None, OPENAI_API_KEY="sk-proj-canary")
    try:
        assert "canary" in capture_prompt_headers(box, "codex")
    finally:
        recreate_box(box, CLIDE_OWN_LOGIN=OWN_LOGIN, OPENAI_API_KEY=None)
    assert "Bearer eyJ" in capture_prompt_headers(box, "codex")


def test_codex_login_accepts_pasted_callback(box):
    codex = "CODEX_HOME=~/pasted codex"
    with assert_no_denials(box), open_tmux_window(box, f"{codex} login") as terminal:
        state = re.search(r"state=([\w-]+)", terminal.wait_for_text("--device-auth"))[1]
        box.run_as_agent(f"curl -L 'http://127.0.0.1:1455/auth/callback?code=code&state={state}'")
        terminal.wait_for_text("ended 0")
    assert "ChatGPT" in box.run_as_agent(f"{codex} login status").stderr


def test_github_device_logins_survive_recreation(box):
    with assert_no_denials(box), open_tmux_window(box, "copilot login --device-code") as terminal:
        terminal.wait_for_text("(y/N)")
        terminal.submit_line("y")
        terminal.wait_for_text("ended 0")
    recreate_box(box)
    assert "gho_own" in capture_prompt_headers(box, "copilot")
    with assert_no_denials(box):
        assert box.run_as_agent("gh auth login --web </dev/null").succeeded
    recreate_box(box)
    assert box.run_as_agent("gh auth token").stdout == "gho_own\n"


def test_gemini_persists_key_entered_in_the_box(box):
    with assert_no_denials(box), open_tmux_window(box, "gemini") as terminal:
        terminal.wait_for_text("Use Gemini API Key")
        terminal.run_tmux("send-keys", "2")
        terminal.wait_for_text("Enter Gemini API Key")
        terminal.submit_line("AIzaSy-own")
        terminal.wait_for_text("Type your message")
    recreate_box(box)
    get_arrivals = box.lab.record_arrivals()
    with open_tmux_window(box, "gemini Hello") as terminal:
        terminal.wait_for_text(DONE)
    assert get_arrivals("prompt", box)[-1]["headers"]["x-goog-api-key"] == "AIzaSy-own"
