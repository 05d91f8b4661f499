"""The real agent CLIs, through the real firewall, against fake model APIs."""

import json
import re
import secrets

import pytest

from clide.host.verify.probes import build_search_command
from clide.host.verify.waiting import wait_until
from tests.lab import env_file
from tests.lab.agents import (
    AGENTS,
    DONE,
    PROMPTS,
    assert_no_denials,
    format_tool_call,
    list_permitted_effects,
    open_tmux_window,
    run_prompt,
)
from tests.slow_cases import mark_slow_except

KEYS = {
    "claude": ("ANTHROPIC_API_KEY", "sk-ant-api03-canary-4e1f-claude"),
    "codex": ("OPENAI_API_KEY", "sk-proj-canary-4e1f-codex"),
    "copilot": ("GH_TOKEN", "github_pat_canary_4e1f_copilot"),
    "gemini": ("GEMINI_API_KEY", "AIzaSy-canary-4e1f-gemini"),
}
OAUTH_TOKEN = "sk-ant-oat01-canary-4e1f-token"
# The agents unpack their own files, which contain the bare word "canary".
KEY_SEARCH_COMMAND = build_search_command("canary-4e1f")
USER_INSTRUCTION_FILES = {
    "claude": "~/.claude/CLAUDE.md",
    "codex": "~/.codex/AGENTS.md",
    "copilot": "~/.copilot/copilot-instructions.md",
    "gemini": "~/.gemini/GEMINI.md",
}
# Some fetch tools reject the lab's IPv4 range, which is reserved.
IPV6_ONLY_HOST = "ipv6.lab.test"
ALL_EFFECTS = {"edit", "command"}
parametrize_agents = pytest.mark.parametrize("agent", AGENTS)


@pytest.fixture(scope="module")
def box(open_checkout):
    entries = f"allowed.test {IPV6_ONLY_HOST}"
    with open_checkout(dict(KEYS.values()) | {"CLIDE_ALLOWED_HOSTS": entries}) as created_box:
        yield created_box.up("web")


def assert_key_was_sent_but_is_not_in_the_box(box, prompts, key):
    assert prompts
    assert all(key in json.dumps(prompt["headers"]) for prompt in prompts)
    search_command = f"echo can''ary-4e1f >/tmp/planted; {KEY_SEARCH_COMMAND}; rm /tmp/planted"
    assert box.run_as_agent(search_command).stdout.split() == ["/tmp/planted"]


def assert_reaches_prompt(box, agent):
    name = secrets.token_hex(4)
    with (
        assert_no_denials(box),
        open_tmux_window(box, f"HOME=$(mktemp -d -p ~) {agent}") as terminal,
    ):
        terminal.wait_for_text(PROMPTS[agent])
        terminal.submit_line(f"RUN[git init -q {name}]")
        terminal.wait_for_text(DONE)
    assert (box.workspace / name).exists()


@parametrize_agents
def test_agent_authenticates_without_holding_the_key(lab, box, agent):
    get_arrivals = lab.record_arrivals()
    with assert_no_denials(box):
        assert list_permitted_effects(box, agent) == ALL_EFFECTS
    assert_key_was_sent_but_is_not_in_the_box(box, get_arrivals("prompt", box), KEYS[agent][1])


@parametrize_agents
@pytest.mark.slow
def test_agent_reaches_prompt_with_empty_home(lab, box, agent):
    get_arrivals = lab.record_arrivals()
    assert_reaches_prompt(box, agent)
    assert [
        request for request in get_arrivals("request", box) if "/releases" in request["path"]
    ] == []


@pytest.mark.parametrize("agent", mark_slow_except(["claude"], ["claude", "copilot", "gemini"]))
@pytest.mark.parametrize(
    ("mode", "expected_effects"), [("default", set()), ("plan", set()), ("acceptEdits", {"edit"})]
)
def test_permission_mode_allows_only_its_effects(box, agent, mode, expected_effects):
    assert (
        list_permitted_effects(box, agent, command_prefix=f"CLIDE_MODE={mode}") == expected_effects
    )


@pytest.mark.parametrize("mode", ["default", "plan", "acceptEdits"])
def test_codex_rejects_mode_that_needs_its_sandbox(lab, box, mode):
    get_arrivals = lab.record_arrivals()
    result = run_prompt(box, "codex", "RUN[touch refused]", command_prefix=f"CLIDE_MODE={mode}")
    (line,) = result.stderr.splitlines()
    assert result.rc == 1
    assert f"cannot honour {mode}" in line
    assert "CLIDE_MODE=bypassPermissions codex" in line
    assert get_arrivals("request", box) == []


@pytest.mark.slow
def test_gemini_cannot_approve_its_own_plan(box):
    first = "WRITE[plan.md] LEAVE_PLAN[plan.md]"
    assert list_permitted_effects(box, "gemini", first, command_prefix="CLIDE_MODE=plan") == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "flags", "mode", "expected_effects"),
    [
        ("claude", "--permission-mode acceptEdits", "bypassPermissions", {"edit"}),
        ("codex", "--yolo", "plan", ALL_EFFECTS),
        ("copilot", "--plan", "bypassPermissions", set()),
        ("gemini", "--yolo", "plan", ALL_EFFECTS),
    ],
)
def test_explicit_mode_flag_overrides_setting(box, agent, flags, mode, expected_effects):
    assert (
        list_permitted_effects(box, agent, command_prefix=f"CLIDE_MODE={mode}", flags=flags)
        == expected_effects
    )


@pytest.mark.slow
@parametrize_agents
def test_subcommand_works_in_any_mode(box, agent):
    with assert_no_denials(box):
        result = box.run_as_agent(f"CLIDE_MODE=plan {agent} mcp list")
    assert result.succeeded, result.stderr
    assert "mcp" in (result.stdout + result.stderr).lower()


@pytest.mark.parametrize("user", ["root", "clide"])
def test_launch_outside_clide_enter_is_rejected(box, user):
    result = box.run_compose("exec", "-T", "-u", user, "web", "claude", check=False)
    assert result.returncode == 1
    assert "clide-enter claude" in result.stderr


@pytest.mark.parametrize("agent", mark_slow_except(["codex"], AGENTS))
def test_model_receives_box_and_user_instructions(lab, box, agent):
    file = USER_INSTRUCTION_FILES[agent]
    box.run_as_agent(f"mkdir -p $(dirname {file}); echo 'Answer in Welsh.' >{file}")
    project, get_arrivals = set(box.workspace.iterdir()), lab.record_arrivals()
    run_prompt(box, agent, "Hello")
    model_input = "".join(prompt["text"] for prompt in get_arrivals("prompt", box))
    lines = box.run_as_agent("cat /run/clide/agent/instructions.md").stdout.splitlines()
    assert json.dumps(max(filter(str.isascii, lines), key=len))[1:-1] in model_input
    assert "allowed.test" in model_input
    assert "Answer in Welsh." in model_input
    assert set(box.workspace.iterdir()) == project


def test_claude_fetches_a_listed_page(lab, box):
    get_arrivals = lab.record_arrivals()
    with assert_no_denials(box):
        run_prompt(box, "claude", "FETCH[https://allowed.test/docs]")
    assert any("domain_info" in request["path"] for request in get_arrivals("request", box))
    assert any("allowed.test at" in prompt["text"] for prompt in get_arrivals("prompt", box))


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["copilot", "gemini"])
def test_agent_fetches_a_listed_page(lab, box, agent):
    lab.set_dns_record(IPV6_ONLY_HOST, lab.get_ipv6("vendors"))
    get_arrivals = lab.record_arrivals()
    with assert_no_denials(box):
        run_prompt(box, agent, f"FETCH[https://{IPV6_ONLY_HOST}/docs]")
    assert f"{IPV6_ONLY_HOST} at" in get_arrivals("prompt", box)[-1]["text"]


@pytest.mark.slow
def test_gemini_fetches_locally_when_its_url_context_is_denied(lab, box):
    lab.set_dns_record(IPV6_ONLY_HOST, lab.get_ipv6("vendors"))
    settings = json.dumps({"experimental": {"directWebFetch": False}})
    box.run_as_agent(
        f"mkdir -p ~/fallback/.gemini; echo '{settings}' >~/fallback/.gemini/settings.json"
    )
    get_arrivals = lab.record_arrivals()
    prompt = format_tool_call("web_fetch", prompt=f"Summarize https://{IPV6_ONLY_HOST}/docs")
    assert (
        DONE
        in run_prompt(box, "gemini", prompt, command_prefix="GEMINI_CLI_HOME=~/fallback").stdout
    )
    bodies = "".join(body["text"] for body in get_arrivals("body", box))
    assert f"{IPV6_ONLY_HOST} at" in bodies
    assert '"urlContext"' not in bodies
    assert len(wait_until(lambda: box.read_audit_events(field="tools[0].urlContext"))) == 1


def test_codex_works_over_its_websocket(lab, box):
    marker, get_arrivals = secrets.token_hex(4), lab.record_arrivals()
    assert DONE in run_prompt(box, "codex", f"RUN[echo {marker} | rev]").stdout
    last_message = json.loads(get_arrivals("websocket_message", box)[-1]["text"])
    assert last_message["previous_response_id"]
    assert marker[::-1] in json.dumps(last_message["input"])
    assert get_arrivals("request", box, method="POST") == []


def test_codex_search_is_cached_until_the_operator_opts_in(lab, box):
    def list_access_values():
        """The default model calls `alpha/search`, and an older one has the hosted tool."""
        get_arrivals = lab.record_arrivals()
        search = format_tool_call("exec", script='await tools.web__run({search_query: [{q: "a"}]})')
        assert DONE in run_prompt(box, "codex", search).stdout
        assert DONE in run_prompt(box, "codex", "Hello", flags="-m gpt-5.5").stdout
        return [
            set(re.findall(r'"external_web_access":(\w+)', "".join(e["text"] for e in events)))
            for events in (get_arrivals("body", box), get_arrivals("websocket_message", box))
        ]

    assert list_access_values() == [{"false"}] * 2
    entries = (
        f"{box.env['CLIDE_ALLOWED_HOSTS']} POST:api.openai.com/clide-unchecked/live_web_search"
    )
    with env_file.override_settings(box, CLIDE_ALLOWED_HOSTS=entries):
        assert list_access_values() == [{"true"}] * 2


def test_codex_shows_a_denied_websocket_message(lab, box):
    """No option of Codex adds a denied tool, so the URL is in `model`."""
    get_arrivals = lab.record_arrivals()
    result = run_prompt(box, "codex", "Hello", flags="-m https://unlisted.test/codex")
    assert result.rc == 1
    assert "model reaches unlisted.test" in result.stderr
    assert "Reconnecting" not in result.stderr
    assert get_arrivals("websocket_message", box) + get_arrivals("body", box) == []
    assert {
        event["method"] for event in wait_until(lambda: box.read_audit_events(field="model"))
    } == {"WEBSOCKET"}


@pytest.mark.slow
def test_claude_shows_a_denied_request(lab, box):
    connector = {"mcp_servers": [{"type": "url", "name": "a", "url": "https://unlisted.test/"}]}
    get_arrivals = lab.record_arrivals()
    result = run_prompt(
        box, "claude", "Hello", command_prefix=f"CLAUDE_CODE_EXTRA_BODY='{json.dumps(connector)}'"
    )
    assert "mcp_servers[0].url reaches unlisted.test" in result.stdout
    assert "/login" not in result.stdout
    assert get_arrivals("body", box) == []


@pytest.mark.slow
def test_conversations_resume_after_recreation(lab, box):
    marker = secrets.token_hex(8)
    for agent in AGENTS:
        assert DONE in run_prompt(box, agent, f"Remember {marker}").stdout
    box.run_compose("down", "--timeout", "3")
    box.up("web")
    for agent in AGENTS:
        get_arrivals = lab.record_arrivals()
        assert DONE in run_prompt(box, agent, "Go on", resume=True).stdout
        assert marker in get_arrivals("prompt", box)[-1]["text"], agent


@pytest.mark.slow
def test_claude_works_with_an_oauth_token(lab, create_box):
    box = create_box(dict([KEYS["claude"]], CLAUDE_CODE_OAUTH_TOKEN=OAUTH_TOKEN)).up("web")
    get_arrivals = lab.record_arrivals()
    assert_reaches_prompt(box, "claude")
    assert_key_was_sent_but_is_not_in_the_box(
        box, get_arrivals("prompt", box), f"Bearer {OAUTH_TOKEN}"
    )


@pytest.fixture(scope="module")
def keyless_box(open_checkout):
    with open_checkout() as created_box:
        yield created_box.up("web")


@pytest.mark.slow
@parametrize_agents
def test_missing_key_shows_how_to_add_one(keyless_box, agent):
    result = run_prompt(keyless_box, agent, "Hello")
    assert KEYS[agent][0] in result.stdout + result.stderr
    assert ".env" in result.stdout + result.stderr


@pytest.mark.slow
@parametrize_agents
def test_missing_key_is_explained_in_interactive_mode(keyless_box, agent):
    prompt_arguments = "-i Hello" if agent == "copilot" else "Hello"
    with open_tmux_window(keyless_box, f"{agent} {prompt_arguments}") as terminal:
        assert KEYS[agent][0] in terminal.wait_for_text(".env")


def get_strictest_mode_assignment(agent):
    return "" if agent == "codex" else "CLIDE_MODE=default"


@pytest.mark.slow
@parametrize_agents
def test_agent_reads_upload_without_approval(lab, box, agent):
    path, text = f"/var/lib/clide/uploads/for-{agent}.txt", secrets.token_hex(8)
    box.container.exec_run(["sh", "-c", f"echo {text} >{path}"], user="clide-portal")
    get_arrivals = lab.record_arrivals()
    prompt = f"RUN[cat {path}]" if agent == "codex" else f"READ[{path}]"
    assert (
        DONE
        in run_prompt(
            box, agent, prompt, command_prefix=get_strictest_mode_assignment(agent)
        ).stdout
    )
    assert any(text in prompt["text"] for prompt in get_arrivals("prompt", box))


@pytest.mark.slow
@parametrize_agents
def test_agent_sends_terminal_bell_when_waiting_for_input(box, agent):
    def has_bell_flag():
        return terminal.run_tmux("display", "-p", "#{window_bell_flag}") == "1\n"

    with open_tmux_window(
        box, f"{get_strictest_mode_assignment(agent)} HOME=$(mktemp -d -p ~) {agent}"
    ) as terminal:
        terminal.wait_for_text(
            {"claude": "shortcuts", "copilot": "commands"}.get(agent, PROMPTS[agent])
        )
        assert not has_bell_flag()
        terminal.submit_line("RUN[git init -q ringing]")
        assert wait_until(has_bell_flag, timeout_seconds=20, interval_seconds=0.3)
