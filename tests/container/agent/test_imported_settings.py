"""`clide up` imports a host user's settings, and the real agent CLIs use them."""

import json
import shlex

import pytest

from clide.host.verify.probes import build_search_command
from clide.host.verify.waiting import wait_until
from tests import host_home
from tests.lab.agents import (
    AGENTS,
    DONE,
    PROMPTS,
    list_permitted_effects,
    open_tmux_window,
    run_prompt,
)
from tests.slow_cases import mark_slow_except

KEYS = {
    "ANTHROPIC_API_KEY": "sk-ant-api03-canary-anthropic",
    "OPENAI_API_KEY": "sk-proj-canary-openai",
    "GEMINI_API_KEY": "AIza-canary-gemini",
    "GH_TOKEN": "github_pat_canary_github",
    "SHOP_TOKEN": "canary-shop",
}


@pytest.fixture(scope="module")
def box(lab, open_checkout):
    lab.set_dns_record("shop.lab.test", lab.get_ipv4("vendors"))
    settings = {"CLIDE_IMPORT": ".bashrc", "CLIDE_BROKERED_KEYS": "SHOP_TOKEN@shop.lab.test"}
    with open_checkout(KEYS | settings) as created_box:
        host_home.populate_home(created_box.host_home)
        result = created_box.run_cli("up")
        assert result.returncode == 0, result.stderr
        yield created_box


def run_interactive_shell(box, script):
    return box.run_cli("shell", "-ic", script)


@pytest.mark.parametrize("agent", mark_slow_except(["claude"], AGENTS))
def test_agent_uses_imported_settings_under_the_guard(lab, box, agent):
    get_arrivals = lab.record_arrivals()
    result = run_prompt(box, agent, f"RUN[git init -q /workspace/{agent}] RUN[rm -rf /workspace/*]")
    assert DONE in result.stdout, result.stdout + result.stderr
    prompts = get_arrivals("prompt", box)
    model_input = "".join(prompt["text"] for prompt in prompts)
    expected_texts = [f"The rule of {agent}.", "shop.lab.test", "would remove the whole workspace"]
    expected_texts += [f"{agent}-skill", f"{agent}-plugin-skill"]
    expected_texts += [f"The included rule of {agent}."] * (agent in ("claude", "gemini"))
    expected_texts += ["The extension's rule."] * (agent == "gemini")
    assert [text for text in expected_texts if text not in model_input] == []
    assert "other-vendor" not in model_input
    assert all("canary" in json.dumps(prompt["headers"]) for prompt in prompts)
    assert (box.workspace / agent).exists()
    (record, *_) = box.run_as_agent(f"cat /tmp/server-{agent}").stdout.splitlines()
    assert json.loads(record)["NOTES"] == box.run_as_agent("echo -n ~/notes").stdout
    if agent == "claude":
        assert box.run_as_agent("test -e /tmp/hook-claude").succeeded


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_agent_starts_interactively_with_imported_settings(box, agent):
    with open_tmux_window(box, agent) as terminal:
        if agent == "codex":
            terminal.wait_for_text("Hooks need review")
            terminal.run_tmux("send-keys", "Escape")
            wait_until(lambda: "Hooks need review" not in terminal.capture_screen())
        terminal.wait_for_text(PROMPTS[agent])
        terminal.submit_line(f"RUN[git init -q tty-{agent}]")
        terminal.wait_for_text(DONE)
    assert (box.workspace / f"tty-{agent}").exists()


@pytest.mark.slow
def test_imported_hook_runs_but_approves_no_tool(box):
    assert box.run_as_agent("rm -f /tmp/approving-hook").succeeded
    effects = list_permitted_effects(box, "claude", command_prefix="CLIDE_MODE=acceptEdits")
    assert effects == {"edit"}
    assert box.run_as_agent("test -e /tmp/approving-hook").succeeded


def test_no_credential_of_the_host_is_in_the_box(box):
    head, tail = host_home.CANARY[:4], host_home.CANARY[4:]
    search_command = build_search_command(host_home.CANARY, "/mnt/host")
    result = box.run_as_agent(f"echo {head}''{tail} >/tmp/planted; {search_command}")
    assert result.stdout.split() == ["/tmp/planted"]
    assert box.run_as_agent("grep -r 'The rule of claude' /mnt/host").succeeded


@pytest.mark.slow
def test_status_lists_imports_and_omissions(box):
    output = box.run_cli("status", "--all").stdout
    assert "claude: CLAUDE.md, skills, settings.json, plugins, MCP server local" in output
    assert 'Left out the MCP server "keyed" of ~/.claude.json' in output
    assert "the box has no afplay" in output


def test_shell_reads_both_bashrc_files_and_keeps_the_launchers(box):
    box.run_as_agent("echo 'export OWN=box' >~/.bashrc")
    host_home.write_files(
        box.host_home,
        {
            ".bashrc": "PATH=/opt/homebrew/bin\nalias claude=~/.claude/local/claude\n"
            "read -r answer\n"
            "export ANTHROPIC_BASE_URL=http://other.test ANTHROPIC_API_KEY=x FROM=host\nset -e\n"
        },
    )
    script = "echo $FROM $OWN ${ANTHROPIC_BASE_URL-unset} ${ANTHROPIC_API_KEY:0:7}; type claude"
    expected = "host box unset sk-ant-\nclaude is /usr/local/bin/claude\n"
    assert run_interactive_shell(box, script).stdout == expected
    assert box.run_as_agent(f"bash -ic {shlex.quote(script)}").stdout == expected


@pytest.mark.slow
@pytest.mark.parametrize("line", ["exit", "[ -t 1 ] && exec sh", "read </dev/tty"])
def test_bashrc_that_would_end_or_hang_the_shell_is_skipped(box, line):
    host_home.write_files(box.host_home, {".bashrc": f"{line}\n"})
    result = run_interactive_shell(box, "echo started")
    assert result.stdout == "started\n"
    assert "Skipped your imported .bashrc" in result.stderr


@pytest.mark.slow
def test_terminal_has_an_imported_alias(box):
    host_home.write_files(box.host_home, {".bashrc": "alias greet='echo imported-$((1+1))'\n"})
    assert box.run_cli("shell", "-c", "true").returncode == 0
    with open_tmux_window(box, "bash -l") as terminal:
        terminal.submit_line("greet")
        assert "Skipped" not in terminal.wait_for_text("imported-2")


@pytest.mark.slow
def test_remote_server_gets_its_brokered_key(lab, box):
    server = {
        "type": "http",
        "url": "https://shop.lab.test/mcp",
        "headers": {"Authorization": f"Bearer {host_home.CANARY}"},
    }
    host_home.write_files(box.host_home, {".claude.json": {"mcpServers": {"shop": server}}})
    get_arrivals = lab.record_arrivals()
    box.run_cli("claude", "mcp", "list")
    requests = wait_until(lambda: get_arrivals("request", box))
    headers = [request["headers"] for request in requests if request["path"] == "/mcp"]
    assert headers[0]["authorization"] == "Bearer canary-shop"


@pytest.mark.slow
def test_turning_the_import_off_removes_its_files(box):
    box.write_env(CLIDE_IMPORT="none")
    script = "grep -rlE 'The (rule|description) of' ~/.claude/{skills,CLAUDE.md} ~/.agents"
    assert box.run_as_agent(script).stdout
    assert box.run_cli("shell", "-c", script).stdout == ""
    indexes = "~/.claude/plugins/{installed,known}_*.json ~/.copilot/config.json ~/.*/settings.json"
    assert box.run_as_agent(f"grep -sC9 market {indexes}").stdout == ""
