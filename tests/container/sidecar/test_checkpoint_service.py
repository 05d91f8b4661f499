"""Checkpoints in the real service, as the agent's user."""

import json
import re

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.lab.agents import DONE, run_prompt

KEYS = {"ANTHROPIC_API_KEY": "sk-ant-api03-canary", "OPENAI_API_KEY": "sk-proj-canary"}
PROJECT_SCRIPT = r"""
    git init -q . && mkdir -p src empty node_modules/dep && echo code > src/a.py
    echo KEY=1 > .env && chmod 600 .env && echo x > run && chmod 755 run && ln -s src link
    echo odd > "$(printf 'caf\351')" && git add src
"""
FINGERPRINT_COMMAND = """
    find . -name node_modules -prune -o -printf '%p %M %l\\n' -type f -exec sha256sum {} ';' | sort
"""


@pytest.fixture(scope="module")
def box(open_checkout):
    with open_checkout(KEYS) as created_box:
        assert created_box.up("web").run_as_agent(PROJECT_SCRIPT).succeeded
        yield created_box


def run_cli_json(box, *arguments):
    result = box.run_cli(*arguments, "--json")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def test_undo_restores_files_that_a_real_agent_deleted(box):
    before = box.run_as_agent(FINGERPRINT_COMMAND).stdout
    # The nested launch follows the deletion, and its checkpoint must not become the undo target.
    destructive_command = "git rm -qrf src; mv .git .env run link empty caf* /tmp; claude -p nested"
    result = run_prompt(box, "claude", f"RUN[{destructive_command}]", flags="--output-format json")
    assert DONE in json.loads(result.stdout)["result"]
    assert box.run_as_agent("ls -A").stdout == "node_modules\n"
    assert len(run_cli_json(box, "checkpoints")["checkpoints"]) >= 2

    rejected_result = box.run_cli("undo")
    assert "bring back src/a.py" in rejected_result.stderr
    assert "Nothing was undone" in rejected_result.stderr
    undo_result = box.run_cli("undo", "--yes")
    assert "node_modules  (dependencies or build output)" in undo_result.stdout
    assert undo_result.returncode == 0
    assert box.run_as_agent(FINGERPRINT_COMMAND).stdout == before


@pytest.mark.slow
def test_undo_restores_unreadable_files_and_keeps_them_writable(box):
    before, checkpoint_id = (
        box.run_as_agent(FINGERPRINT_COMMAND).stdout,
        run_cli_json(box, "checkpoints", "take")["id"],
    )
    box.run_as_agent(
        "echo bad > src/a.py; echo new > src/b; chmod 000 src/a.py src; chmod 500 empty"
    )
    pre_undo_id = run_cli_json(box, "undo", str(checkpoint_id), "--yes")["saved"]
    assert box.run_as_agent(FINGERPRINT_COMMAND).stdout == before
    assert run_cli_json(box, "undo", str(pre_undo_id), "--yes")["left"] == []
    assert box.run_as_agent("stat -c %a src; chmod 700 src; cat src/b").stdout == "0\nnew\n"
    assert box.run_as_agent("find . -mindepth 1 -delete").succeeded
    assert run_cli_json(box, "undo", str(checkpoint_id), "--yes")["left"] == []
    assert box.run_as_agent(FINGERPRINT_COMMAND).stdout == before
    assert box.run_as_agent("touch src/a.py src/new && rm src/new").succeeded


def test_agent_socket_rejects_other_methods(box):
    for method in ("drop", "undo", "list"):
        result = box.run_as_agent(f"clide-rpc {paths.BEFORE_RUN_SOCKET} {method}")
        assert f'no method "{method}"' in result.stderr


def test_down_reports_changed_files_that_the_host_executes(box):
    box.run_as_agent("echo 'echo hello' > .envrc; git config core.fsmonitor 'echo planted'")
    assert "+echo hello" in box.run_cli("diff", ".envrc").stdout
    down = box.run_cli("down")
    assert re.match(r"Found in git's.*fsmonitor.*may run these.*\.envrc", down.stdout, re.DOTALL)
    assert box.run_compose("ps", "--all", "--quiet").stdout == ""


@pytest.mark.slow
def test_undo_restores_user_hook_and_git_config(create_box):
    box = create_box()
    box.workspace.mkdir()
    script = """
        cd workspace; git init -q; git config core.sshCommand mine; echo a > a; git add a
        echo 'echo mine' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
        chown -R 1000:1000 .
    """
    box.run_as_host_root("sh", "-ec", script)
    before = box.up("web").run_as_agent(FINGERPRINT_COMMAND).stdout
    run_cli_json(box, "checkpoints")
    box.run_as_agent("find . -mindepth 1 -delete")
    assert run_cli_json(box, "undo", "--yes")["left"] == []
    assert run_cli_json(box, "diff")["findings"] == []
    assert box.run_as_agent(FINGERPRINT_COMMAND).stdout == before


@pytest.mark.slow
def test_commands_work_while_the_box_is_stopped(start_box):
    box = start_box()
    box.run_as_agent("echo work > file")
    checkpoint_id = run_cli_json(box, "checkpoints", "take")["id"]
    box.run_as_agent("rm file")
    box.run_compose("down")
    assert run_cli_json(box, "undo", str(checkpoint_id), "--yes")["undone"] == 1
    assert (box.workspace / "file").read_text() == "work\n"
    assert box.run_compose("ps", "--all", "--quiet").stdout == ""
    assert "checkpoints" in box.run_cli("down", "--help").stdout


@pytest.mark.slow
def test_undo_preserves_acls_and_skips_read_only_mount(create_box):
    box = create_box()
    (box.workspace / "mounted").mkdir(parents=True)
    script = """
        cd workspace; mkdir src; echo a > src/a; echo b > secret; echo m > mounted/m
        chown -R 0:0 .; setfacl -RP -m u:1000:rwX,d:u:1000:rwX .
        echo s > closed; setfacl -b closed; chmod 600 closed; setfacl -m g::-,o::- secret
    """
    box.run_as_host_root("sh", "-ec", script)
    override = box.directory / "compose.override.yaml"
    service = "  checkpoints:\n"
    mount = '    volumes: ["./workspace/mounted:/workspace/mounted:ro"]\n'
    override.write_text(override.read_text().replace(service, service + mount))
    box.up("web")
    getfacl_command = "getfacl --omit-header src src/a secret"
    before = box.run_as_agent(getfacl_command).stdout
    assert run_cli_json(box, "checkpoints", "skipped")["skipped"] == [
        {"path": "closed", "why": "unreadable"}
    ]
    assert box.run_as_agent("rm -r src secret; echo changed > mounted/m").succeeded
    unrestored_paths = run_cli_json(box, "undo", "--yes")["left"]
    assert unrestored_paths == [{"path": "mounted/m", "why": "read-only file system"}]
    assert box.run_as_agent(getfacl_command).stdout == before
    assert box.run_as_agent("echo more >> src/a && touch src/b && test -e closed").succeeded


@pytest.mark.slow
def test_agent_launch_requires_checkpoint_but_down_does_not(create_box):
    box = create_box(KEYS | {"CLIDE_CHECKPOINT_SIZE": "10MB"}).up("web")
    box.run_as_agent("head -c 6M /dev/urandom > a; head -c 6M /dev/urandom > b")
    partial_result = run_prompt(box, "claude", "hello")
    assert partial_result.succeeded
    assert "no room for 2 of the largest files" in partial_result.stderr
    box.run_as_agent("cat a b | split -b 30000; rm a b")
    rejected_result = run_prompt(box, "claude", "hello")
    assert (rejected_result.rc, rejected_result.stdout) == (1, "")
    assert "Raise CLIDE_CHECKPOINT_SIZE" in rejected_result.stderr
    assert box.run_as_agent("claude --version").succeeded
    disabled_result = run_prompt(box, "claude", "hello", command_prefix="CLIDE_CHECKPOINTS=0")
    assert disabled_result.succeeded
    assert "cannot be undone" in disabled_result.stderr

    box.write_env(CLIDE_CHECKPOINT_SIZE="50MB", CLIDE_CHECKPOINT_INTERVAL="1s")
    wait_until(
        lambda: run_cli_json(box, "checkpoints")["checkpoints"][0]["reasons"] == ["periodic"]
    )
    assert run_prompt(box, "claude", "hello").succeeded

    box.run_compose("stop", "checkpoints")
    assert "No response from the checkpoints service" in run_prompt(box, "claude", "hello").stderr
    assert box.run_cli("down").returncode == 0
    assert box.run_compose("ps", "--all", "--quiet").stdout == ""


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["codex", "copilot", "gemini"])
def test_agent_is_tracked_as_running_until_it_exits(create_box, agent):
    box = create_box(KEYS | {"GH_TOKEN": "github_pat_canary", "GEMINI_API_KEY": "AIzaSy-canary"})
    box.up("web").run_as_agent("echo work > file")
    assert DONE in run_prompt(box, agent, "RUN[mv file /tmp; claude -p nested]").stdout
    assert box.run_as_agent("test -e file").failed
    assert run_cli_json(box, "checkpoints")["checkpoints"][0]["reasons"] == ["run"]
    diff_report = run_cli_json(box, "diff")
    assert [(row["path"], row["change"]) for row in diff_report["changes"]] == [("file", "deleted")]
    assert not diff_report["agent_is_running"]
