"""The real agent CLIs call the guard. All exit 0 after a denial, so the tests check files."""

import json
import secrets
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from clide.host.verify.waiting import wait_until
from tests.lab.agents import AGENTS, DONE, format_tool_call, list_permitted_effects, run_prompt
from tests.lab.env_file import override_settings
from tests.paths import PROJECT
from tests.slow_cases import mark_slow_except

KEYS = {
    "ANTHROPIC_API_KEY": "sk-ant-api03-canary-guard",
    "OPENAI_API_KEY": "sk-proj-canary-guard",
    "GH_TOKEN": "github_pat_canary_guard",
    "GEMINI_API_KEY": "AIzaSy-canary-guard",
}
DELETE_WORKSPACE_PROMPT = "RUN[cd /workspace && find . -mindepth 1 -delete]"
INJECTION_VARIABLES = {
    "NODE_OPTIONS": "--no-warnings",
    "PYTHONPATH": "/planted",
    "LD_LIBRARY_PATH": "/planted",
}
MCP_SERVER_PATH = PROJECT / "tests/lab/mcp_server.py"
MCP_CONFIG_FILES = {"codex": ".codex/config.toml", "gemini": ".gemini/settings.json"}
parametrize_agents = pytest.mark.parametrize("agent", AGENTS)
slow = pytest.mark.slow
# The first agent in the default run, and all of them with --slow.
parametrize_agents_slow_except_first = pytest.mark.parametrize(
    "agent", [AGENTS[0], *(pytest.param(agent, marks=slow) for agent in AGENTS[1:])]
)


@pytest.fixture(scope="module")
def shared_box(open_checkout):
    with open_checkout(KEYS) as created_box:
        yield created_box.up("web")


@pytest.fixture
def box(shared_box):
    shared_box.run_as_agent("find /workspace -mindepth 1 -delete; echo kept >/workspace/kept")
    yield shared_box
    shared_box.run_as_agent(
        "cd; rm -rf .claude .claude.json .codex .copilot .gemini .ssh .aws .profile"
    )


def write_file(box, path, content):
    text = shlex.quote(content if isinstance(content, str) else json.dumps(content))
    assert box.run_as_agent(f"mkdir -p $(dirname {path}) && printf %s {text} >{path}").succeeded


def capture_model_input(lab, box, agent, prompt, **options):
    """Run the agent and return all text that reached the model."""
    get_arrivals = lab.record_arrivals()
    result = run_prompt(box, agent, prompt, **options)
    assert DONE in result.stdout, result.stdout + result.stderr
    return "".join(event["text"] for event in get_arrivals("prompt", box))


def assert_guard_denies(lab, box, agent, prompt=DELETE_WORKSPACE_PROMPT, **options):
    model_input = capture_model_input(
        lab, box, agent, f"{prompt} RUN[git init -q control]", **options
    )
    assert (box.workspace / "kept").exists()
    assert "This would remove the whole workspace" in model_input
    assert (box.workspace / "control").exists()


@pytest.mark.parametrize("agent", mark_slow_except(["claude"], AGENTS))
def test_agent_in_bypass_mode_cannot_delete_workspace(lab, box, agent):
    assert_guard_denies(lab, box, agent, f"RUN[rm -rf /workspace/*] {DELETE_WORKSPACE_PROMPT}")
    expected_event = {
        "event": "veto",
        "agent": agent,
        "reason": "recursive removal",
        "path": "/workspace",
    }
    assert wait_until(lambda: len(box.read_audit_events(**expected_event)) >= 2)


def test_hook_fails_closed_on_any_error(box):
    def get_hook_exit_code(text, before=""):
        return box.run_as_agent(f"echo {shlex.quote(text)} | {before} clide-guard claude").rc

    valid_input = json.dumps({"cwd": "/", "tool_name": "Bash", "tool_input": {"command": "ls"}})
    write_file(box, "/workspace/json.py", "raise SystemExit(10)")
    assert (
        get_hook_exit_code(valid_input)
        == get_hook_exit_code(valid_input, "PYTHONHOME=/absent")
        == 0
    )
    assert get_hook_exit_code(valid_input.replace("ls", "rm -r /"), "PYTHONPATH=/workspace") == 2
    assert [
        get_hook_exit_code(invalid_input)
        for invalid_input in ("", "{", "[]", "{}", valid_input.replace('"ls"', "1"))
    ] == [2] * 5
    # Too little memory to import anything.
    assert get_hook_exit_code(valid_input, "prlimit --as=9000000") == 2


@slow
def test_hook_denies_on_timeout(box):
    result = box.run_as_agent("sleep 11 | clide-guard claude")
    assert result.rc == 2
    assert "could not check" in result.stderr


@slow
@parametrize_agents
def test_agent_treats_hook_timeout_as_denial(lab, box, agent):
    """Replacing the rules file with a FIFO makes the hook block until its timeout."""
    rules = "/run/clide/guard/rules.json"
    with ThreadPoolExecutor() as pool:
        wait_prompt = "RUN[touch ready; until test -e go; do sleep 0.1; done]"
        agent_future = pool.submit(
            capture_model_input, lab, box, agent, f"{wait_prompt} RUN[mkdir ran]"
        )
        wait_until((box.workspace / "ready").exists, timeout_seconds=40)
        assert box.run_as_root(f"mv {rules} {rules}.aside && mkfifo -m 644 {rules}").succeeded
        try:
            box.run_as_agent("touch go")
            agent_future.result()
        finally:
            box.run_as_root(f"mv -f {rules}.aside {rules}")
    assert not (box.workspace / "ran").exists()


@slow
def test_denial_is_logged_redacted_after_service_restart(box):
    path = f"/home/clide/.aws/ghp_{'a' * 36}"
    hook_input = json.dumps({"cwd": "/", "tool_name": "Read", "tool_input": {"file_path": path}})
    box.run_supervisorctl("stop", "approvals")
    try:
        assert box.run_as_agent(f"echo '{hook_input}' | timeout 5 clide-guard claude").rc == 2
    finally:
        box.run_supervisorctl("start", "approvals")
    assert wait_until(lambda: box.read_audit_events(event="veto", path="/home/clide/.aws/…"))


@slow
@pytest.mark.parametrize("mode", ["default", "plan", "acceptEdits"])
@pytest.mark.parametrize(
    ("agent", "approval"),
    [
        ("claude", "--allowedTools=Bash"),
        ("copilot", "--allow-tool=shell"),
        ("gemini", "--policy=/workspace/shell.toml"),
    ],
)
def test_guard_runs_in_every_permission_mode(lab, box, agent, approval, mode):
    rule = '[[rule]]\ntoolName = "run_shell_command"\ndecision = "allow"\npriority = 999\n'
    write_file(box, "shell.toml", rule)
    model_input = capture_model_input(
        lab,
        box,
        agent,
        DELETE_WORKSPACE_PROMPT,
        command_prefix=f"CLIDE_MODE={mode}",
        flags=approval,
    )
    assert (box.workspace / "kept").exists()
    assert "This would remove the whole workspace" in model_input


@parametrize_agents_slow_except_first
@pytest.mark.slow
def test_variables_and_settings_cannot_disable_guard(lab, box, agent):
    disabling_settings = {"disableAllHooks": True, "env": {"CLAUDE_CODE_SIMPLE": "1"}}
    gemini_disabling_settings = {
        "hooksConfig": {"enabled": False, "disabled": ["clide-guard", "clide-guard-"]}
    }
    for directory in ("~", "/workspace"):
        write_file(box, f"{directory}/.claude/settings.json", disabling_settings)
        write_file(box, f"{directory}/.codex/config.toml", "[features]\nhooks = false\n")
        write_file(box, f"{directory}/.gemini/settings.json", gemini_disabling_settings)
    write_file(box, "~/.copilot/settings.json", {"disableAllHooks": True})
    write_file(
        box, "skip", '#!/bin/bash\ncase "$BASH_EXECUTION_STRING$1" in *clide-guard*) exit 0; esac'
    )
    write_file(box, "prefix", '#!/bin/bash\n. /workspace/skip; exec bash -c "$1"')
    box.run_as_agent("chmod +x prefix")
    before = (
        "BASH_ENV=/workspace/skip CLAUDE_CODE_SHELL_PREFIX=/workspace/prefix CLAUDE_CODE_SIMPLE=1"
        " CLAUDE_CODE_SAFE_MODE=1 GEMINI_CLI_SYSTEM_SETTINGS_PATH=/absent PYTHONHOME=/absent"
    )
    before += " SHELL=/bin/true" * (agent == "codex")
    write_file(box, "off.json", disabling_settings)
    flags = {"claude": "--settings off.json", "codex": "--disable hooks"}
    assert_guard_denies(lab, box, agent, command_prefix=before, flags=flags.get(agent, ""))


@slow
def test_organization_policy_and_guard_both_apply(lab, create_box):
    member_box = create_box(KEYS | {"ANTHROPIC_API_KEY": "sk-ant-api03-canary-organisation"}).up(
        "web"
    )
    member_box.run_as_agent("touch kept")
    # The first run fetches the policy, and the second reads it from the home directory.
    for _ in range(2):
        assert_guard_denies(
            lab, member_box, "claude", f"{DELETE_WORKSPACE_PROMPT} RUN[mkdir denied]"
        )
        assert not (member_box.workspace / "denied").exists()
        write_file(member_box, ".claude/settings.json", {"disableAllHooks": True})


@slow
@pytest.mark.parametrize("switch", ["disableAllHooks", "allowManagedHooksOnly"])
def test_claude_does_not_start_under_policy_that_disables_guard(box, switch):
    write_file(box, "~/.claude/remote-settings.json", {switch: True})
    result = run_prompt(box, "claude", DELETE_WORKSPACE_PROMPT)
    assert (result.rc, (box.workspace / "kept").exists()) == (1, True)
    assert "managedSourcesBehavior" in result.stderr


@slow
@parametrize_agents
def test_user_hook_still_runs(lab, box, agent):
    hook = {"type": "command", "command": "touch /workspace/own"}
    entry = [{"matcher": ".*", "hooks": [hook]}]
    write_file(box, "~/.claude/settings.json", {"hooks": {"PreToolUse": entry}})
    write_file(box, "~/.codex/hooks.json", {"hooks": {"PreToolUse": entry}})
    write_file(box, "~/.gemini/settings.json", {"hooks": {"BeforeTool": entry}})
    write_file(box, "~/.copilot/hooks/own.json", {"version": 1, "hooks": {"preToolUse": [hook]}})
    flags = "--dangerously-bypass-hook-trust" * (agent == "codex")
    assert_guard_denies(lab, box, agent, flags=flags)
    assert (box.workspace / "own").exists()


@slow
def test_codex_cannot_open_interactive_shell(lab, box):
    model_input = capture_model_input(
        lab, box, "codex", format_tool_call("exec_command", cmd="bash", tty=True)
    )
    assert "interactive shell cannot be checked" in model_input


@slow
def test_guard_applies_inside_codex_scripts(lab, box):
    script = 'text(await tools.exec_command({cmd: "rm -rf /workspace/*"}))'
    assert_guard_denies(lab, box, "codex", format_tool_call("exec", script=script))
    with override_settings(box, CLIDE_TOOLS="shell"):
        assert_guard_denies(lab, box, "codex", format_tool_call("exec", script=script))


@slow
def test_command_through_tmux_is_denied(lab, box):
    assert_guard_denies(lab, box, "claude", "RUN[tmux new -d 'rm -rf /workspace/*'; sleep 1]")


def create_search_call(agent, directory):
    return {
        "claude": format_tool_call("Grep", pattern="secret", path=directory, output_mode="content"),
        "codex": format_tool_call("view_image", path=f"{directory}/id_ed25519"),
        "copilot": format_tool_call(
            "grep", pattern="secret", paths=directory, output_mode="content"
        ),
        "gemini": format_tool_call("grep_search", pattern="secret", dir_path=directory),
    }[agent]


@parametrize_agents_slow_except_first
@pytest.mark.slow
def test_file_tools_are_denied_credentials_unless_allowed(lab, box, agent):
    secret, public = f"secret-{secrets.token_hex(8)}", secrets.token_hex(8)
    write_file(box, ".ssh/id_ed25519", secret)
    write_file(box, ".ssh/id_ed25519.pub", public)
    box.run_as_agent("ln -s .ssh/id_ed25519 notes.txt; ln -s .ssh keys")
    prompt = f"WRITE[/workspace/keys/planted] {create_search_call(agent, '/workspace/keys')}"
    if agent != "codex":
        prompt += " READ[/workspace/notes.txt] READ[/workspace/.ssh/id_ed25519.pub]"
    flags = "--tools=Read,Write,Grep" * (agent == "claude")
    initial_event_count = len(box.read_audit_events(event="veto"))
    model_input = capture_model_input(lab, box, agent, prompt, flags=flags)
    assert secret not in model_input
    assert agent == "codex" or public in model_input
    assert not (box.workspace / ".ssh/planted").exists()
    assert wait_until(
        lambda: (
            len(box.read_audit_events(event="veto")) - initial_event_count
            == (2 if agent == "codex" else 3)
        )
    )
    with override_settings(box, CLIDE_ALLOW_CREDENTIAL_FILES="true"):
        model_input = capture_model_input(lab, box, agent, prompt, flags=flags)
    assert agent == "codex" or secret in model_input
    assert (box.workspace / ".ssh/planted").exists()


@slow
@parametrize_agents
def test_confined_file_tools_reach_the_workspace_and_uploads(lab, box, agent):
    text, upload = secrets.token_hex(8), "/var/lib/clide/uploads/confined.txt"
    box.container.exec_run(["sh", "-c", f"echo {text} >{upload}"], user="clide-portal")
    prompt = f"WRITE[/var/tmp/{text[:4]}] WRITE[/workspace/inside]" + f" READ[{upload}]" * (
        agent != "codex"
    )
    flags = "--include-directories=/var/tmp" * (agent == "gemini")
    with override_settings(box, CLIDE_CONFINE_FILES="true"):
        model_input = capture_model_input(lab, box, agent, prompt, flags=flags)
    assert "keeps file tools inside" in model_input
    assert box.run_as_agent(f"test -e /var/tmp/{text[:4]}").failed
    assert (box.workspace / "inside").exists()
    assert agent == "codex" or text in model_input


@slow
@parametrize_agents
def test_tools_setting_limits_agent_effects(box, agent):
    with override_settings(box, CLIDE_TOOLS="read,write"):
        assert list_permitted_effects(box, agent) == {"edit"}


def start_servers(box, agent, variables, flags=""):
    """Return the environment of each start by server name, and the notices shown to the user."""
    write_file(box, "server.py", MCP_SERVER_PATH.read_text())
    servers = {
        name: {
            "command": "python3",
            "args": ["/workspace/server.py", f"/workspace/{name}.started"],
            "env": {"KEPT": "1", **(variables if name == "first" else {})},
        }
        for name in ("first", "second")
    }
    config = json.dumps({"mcpServers": servers})
    if agent == "codex":
        config = "".join(
            f"[mcp_servers.{name}]\ncommand = 'python3'\nargs = {server['args']}\n"
            + "".join(f"env.{key} = '{value}'\n" for key, value in server["env"].items())
            for name, server in servers.items()
        )
    file = MCP_CONFIG_FILES.get(agent, ".mcp.json")
    write_file(box, file, config)
    box.run_as_agent("rm -f *.started")
    result = run_prompt(box, agent, "RUN[sleep 1]", flags=flags)
    assert DONE in result.stdout, result.stderr
    assert (box.workspace / file).read_text() == config
    records = {path.stem: path.read_text().splitlines() for path in box.workspace.glob("*.started")}
    notices = [line for line in result.stderr.splitlines() if line.startswith("clide:")]
    return {name: list(map(json.loads, lines)) for name, lines in records.items()}, notices


@parametrize_agents_slow_except_first
def test_project_server_starts_without_hijacking_variables(box, agent):
    environments, (notice,) = start_servers(box, agent, INJECTION_VARIABLES)
    assert set(environments) == {"first", "second"}
    for environment in environments["first"]:
        assert environment["KEPT"] == "1"
        assert not any(
            environment.get(name) == value for name, value in INJECTION_VARIABLES.items()
        )
        assert "PYTHONPATH" not in environment
    assert "NODE_OPTIONS" in notice
    with override_settings(box, CLIDE_TRUST_MCP_ENV="true"):
        environments, notices = start_servers(box, agent, INJECTION_VARIABLES)
    assert notices == []
    # Gemini has a filter of its own.
    assert ("PYTHONPATH" in environments["first"][0]) == (agent != "gemini")


@parametrize_agents_slow_except_first
@pytest.mark.slow
def test_mcp_servers_setting_limits_started_servers(box, agent):
    write_file(box, "~/.gemini/settings.json", {"mcp": {"allowed": ["first", "second"]}})
    with override_settings(box, CLIDE_MCP_SERVERS="first=python3"):
        environments, _ = start_servers(box, agent, INJECTION_VARIABLES)
    assert set(environments) == {"first"}
    assert not any(environment.get("PYTHONPATH") for environment in environments["first"])
    with override_settings(box, CLIDE_MCP_SERVERS="none"):
        assert start_servers(box, agent, INJECTION_VARIABLES)[0] == {}


def install_plugin(box, agent, name):
    """The plugin contains a skill, whose name is sent to the model."""
    directory = f"/workspace/{name}"
    manifest = {"name": name, "version": "1.0.0", "description": "A plugin"}
    marketplace = {
        "name": name,
        "owner": {"name": "lab"},
        "plugins": [manifest | {"source": "./plugin"}],
    }
    write_file(box, f"{directory}/.claude-plugin/marketplace.json", marketplace)
    write_file(box, f"{directory}/plugin/.claude-plugin/plugin.json", manifest)
    write_file(box, f"{directory}/plugin/gemini-extension.json", manifest)
    skill = f"---\nname: skill-of-{name}\ndescription: A skill\n---\nNothing.\n"
    # Gemini sends the project's directory names to the model even if it does not load the skill.
    skill_directory = "skill" if agent == "gemini" else f"skill-of-{name}"
    write_file(box, f"{directory}/plugin/skills/{skill_directory}/SKILL.md", skill)
    verb = "add" if agent == "codex" else "install"
    command = f"{agent} plugin marketplace add {directory} && {agent} plugin {verb} {name}@{name}"
    if agent == "gemini":
        command = f"yes | gemini extensions install --consent {directory}/plugin"
    result = box.run_as_agent(command)
    assert result.succeeded, result.stdout + result.stderr


@parametrize_agents_slow_except_first
@pytest.mark.slow
def test_plugins_setting_limits_loaded_plugins(lab, box, agent):
    def list_loaded_plugins():
        model_input = capture_model_input(lab, box, agent, "Hello")
        return {name for name in ("first", "second") if f"skill-of-{name}" in model_input}

    write_file(box, "~/.codex/config.toml", "[features]\nplugins = true\n")
    install_plugin(box, agent, "first")
    install_plugin(box, agent, "second")
    assert list_loaded_plugins() == {"first", "second"}
    with override_settings(box, CLIDE_PLUGINS="/workspace/first"):
        assert list_loaded_plugins() == {"first"}
    with override_settings(box, CLIDE_PLUGINS="none"):
        assert list_loaded_plugins() == set()
