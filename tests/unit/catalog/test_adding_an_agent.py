"""A copy of the source gets one descriptor and one adapter, and no existing file changes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clide.agent.guard_hook import EXIT_ALLOWED, EXIT_DENIED
from clide.lib.guard.rules import RULES_DIRECTORY
from tests.paths import PROJECT

EXAMPLE_DIRECTORY = Path(__file__).with_name("example_agent")
FAKE_CLI = """#!/bin/sh
printf '{"text": "%s"}\\n' "$*"
"""
# The box's absolute paths are redirected to the working directory.
WRITE_GUARD_CONFIG = """
from pathlib import Path
from clide.runtime import paths
from clide.settings.model import Settings
from entrypoint.provision import agent
paths.GUARD_RULES = Path("guard").resolve()
settings = Settings.from_values({"CLIDE_PLUGINS": "none", "CLIDE_CONFINE_FILES": "true"})
agent._write_guard_config(settings, settings.build_policy({}), Path.home())
"""
REDIRECT_BOX_PATHS = """
import os
from clide.agent.launcher import main as launcher
from clide.lib.guard import rules
rules.RULES_FILE, launcher._ACCOUNT_FILE = "guard/rules.json", "account.json"
launcher.AGENT_BIN_DIRECTORY = "./bin/"
os.getuid = lambda: 1000
"""


def run_python(source_copy, *arguments, stdin=None):
    environment = {
        "PATH": os.defpath,
        "PYTHONPATH": str(source_copy),
        "HOME": str(source_copy / "home"),
        "CLIDE_FIREWALL": "1",
    }
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=source_copy,
        env=environment,
        input=json.dumps(stdin) + "\n",
        capture_output=True,
        text=True,
        check=False,
    )


def get_output(source_copy, *arguments, stdin=None):
    result = run_python(source_copy, *arguments, stdin=stdin)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def source_copy(tmp_path_factory):
    root = tmp_path_factory.mktemp("source").resolve()
    for package in ("clide", "entrypoint", "firewall", "image"):
        shutil.copytree(PROJECT / package, root / package, ignore=shutil.ignore_patterns("page"))
    shutil.copy(EXAMPLE_DIRECTORY / "acme.toml", root / "clide/catalog/data/agents")
    shutil.copy(EXAMPLE_DIRECTORY / "acme.py", root / "clide/lib/agent_adapters")
    for name in ("home", "bin", "image/agents/acme"):
        (root / name).mkdir()
    (root / "image/agents/acme/package.json").write_text("{}")
    (root / "bin/acme").write_text(FAKE_CLI)
    (root / "bin/acme").chmod(0o755)
    (root / "account.json").write_text(json.dumps({"logins": {"CLIDE_LOGINS": ""}}))
    get_output(root, "-c", WRITE_GUARD_CONFIG)
    return root


def test_host_help_lists_new_agent(source_copy):
    assert "Run acme in the box" in get_output(source_copy, "-m", "clide.cli", "--help")


def test_settings_accept_new_agent(source_copy):
    program = """
from clide.host.cli.startup.images import BuildConfig
from clide.settings.model import Settings
values = {"CLIDE_CHAT_AGENT": "acme", "CLIDE_CHAT_MODE": "plan", "CLIDE_OWN_LOGIN": "acme"}
settings = Settings.from_values(values)
build_config = BuildConfig.from_values({"CLIDE_AGENTS": "acme"})
print(settings.clide_chat_agent, *settings.clide_own_login, build_config.agents)
"""
    assert get_output(source_copy, "-c", program) == "acme openai acme\n"


def test_managed_config_of_new_agent_is_rendered_and_linked(source_copy):
    assert json.loads((source_copy / "guard/acme.json").read_text()) == {
        "hook": ["/usr/local/bin/clide-guard", "acme"],
        "plugins": [],
    }
    get_output(source_copy, "image/install_agent_config.py", "clide/catalog/data/agents", "etc")
    assert (source_copy / "etc/acme/policy.json").readlink() == Path(RULES_DIRECTORY, "acme.json")
    assert (source_copy / "etc/acme/defaults.ini").read_text() == "telemetry = off\n"


def test_launcher_starts_new_agent(source_copy):
    program = REDIRECT_BOX_PATHS + "launcher.launch_agent('acme', ['hi'])"
    output = get_output(source_copy, "-c", program)
    assert json.loads(output) == {"text": "--no-sideloading --mode=auto hi"}
    assert "clide: end" in (source_copy / "home/.acme/AGENTS.md").read_text()


@pytest.mark.parametrize(
    ("path", "expected_status"), [("~/.acme/notes/a", EXIT_ALLOWED), ("/etc/hosts", EXIT_DENIED)]
)
def test_guard_confines_file_tool_of_new_agent(source_copy, path, expected_status):
    program = """
from clide.agent import guard_hook
from clide.lib.guard import rules
rules.RULES_FILE, guard_hook._ACCESS_REQUEST_SOCKET = "guard/rules.json", "absent.sock"
guard_hook.main()
"""
    call = {"name": "open_document", "input": {"path": path}, "cwd": "/workspace"}
    result = run_python(source_copy, "-c", program, "acme", stdin=call)
    assert result.returncode == expected_status, result.stderr
    if expected_status == EXIT_DENIED:
        assert json.loads(result.stdout) == {"allow": False, "reason": result.stderr.strip()}
        assert "inside /workspace" in result.stderr


def test_headless_runner_returns_reply_of_new_agent(source_copy):
    program = REDIRECT_BOX_PATHS + (
        "from clide.agent.headless.__main__ import handle_request; handle_request(os.getcwd())"
    )
    turn = {"agent": "acme", "mode": "plan", "prompt": "hi", "session": None, "skill": None}
    request = {"version": 1, "directory": "", "turn": turn}
    last_line = get_output(source_copy, "-c", program, stdin=request).splitlines()[-1]
    expected_result = {"reply": "--no-sideloading --mode=plan --json", "problem": None}
    assert json.loads(last_line) == {"end": expected_result}
