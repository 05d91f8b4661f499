"""CLIDE_MOUNTS, in a box that `clide up` has started."""

import json
import os
import secrets

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.lab.agents import AGENTS, DONE, run_prompt
from tests.lab.git_host import GitHost

SECRET = f"canary-{secrets.token_hex(12)}"
DOCS = "/my $docs"
SETUP_SCRIPT = f"""
    mkdir -p ../shared-lib/node_modules/dep '../my $docs' ../lib
    echo API_TOKEN={SECRET} >'../my $docs/.env'; echo fallback >../lib/file
    cd ../shared-lib; git init -q; git commit -q --allow-empty -m Start
    git worktree add -q ../host-worktree
    echo 'module.exports = "from the library"' >index.js; echo host >node_modules/dep/index.js
    printf '#!/bin/sh\\n' >.git/hooks/post-commit; chmod +x .git/hooks/post-commit
"""


@pytest.fixture(scope="module")
def host(open_checkout, tmp_path_factory):
    git_host = GitHost(tmp_path_factory.mktemp("mounts"))
    git_host.run(SETUP_SCRIPT)
    settings = {
        "PROJECT_DIR": str(git_host.project),
        "CLIDE_MOUNTS": "../shared-lib:rw, ../my $docs, ../lib",
        "CLIDE_CONFINE_FILES": "true",
        "ANTHROPIC_API_KEY": "sk-ant-api03-canary-anthropic",
        "OPENAI_API_KEY": "sk-proj-canary-openai",
        "GEMINI_API_KEY": "AIza-canary-gemini",
        "GH_TOKEN": "github_pat_canary_github",
    }
    with open_checkout(settings) as box:
        git_host.box = box
        git_host.run_cli("up")
        yield git_host


def test_relative_paths_resolve_and_only_rw_is_writable(host):
    assert host.run_in_box("""node -p 'require("../shared-lib")'""") == "from the library"
    host.run_in_box("echo written >../shared-lib/new")
    assert host.run("cat ../shared-lib/new") == "written"
    assert "Read-only file system" in host.box.run_as_agent(f"touch '..{DOCS}/new'").stderr
    fallback_target = f"/mnt/extra{host.root}/work/lib"
    assert host.run_in_box(f"cat {fallback_target}/file") == "fallback"
    status_text = host.run_cli("status").stdout
    assert f"{host.root}/work/shared-lib at /shared-lib, writable" in status_text
    assert f"at {fallback_target}, read-only" in status_text
    assert f"`{DOCS}`, which is `..{DOCS}`" in host.run_in_box(f"cat {paths.AGENT_INSTRUCTIONS}")


def test_hook_and_setting_in_a_writable_mount_are_quarantined(host):
    assert host.list_findings() == []
    host.run_in_box(
        "cd /shared-lib; echo 'touch ran' >.git/hooks/pre-commit; git config core.fsmonitor planted"
    )
    findings = wait_until(lambda: len(rows := host.list_findings()) == 2 and rows)
    ids_by_path = {finding["path"]: finding["id"] for finding in findings}
    assert set(ids_by_path) == {"/shared-lib/.git/hooks/pre-commit", "/shared-lib/.git/config"}
    assert host.run("ls ../shared-lib/.git/hooks | grep -v sample") == "post-commit"
    assert "planted" not in host.run("cat ../shared-lib/.git/config")
    host.run_cli("hooks", "trust", ids_by_path["/shared-lib/.git/hooks/pre-commit"])
    assert host.run("cat ../shared-lib/.git/hooks/pre-commit") == "touch ran"


@pytest.mark.slow
def test_hosts_environments_and_worktrees_in_a_writable_mount_survive(host):
    host.run("mkdir -p ../shared-lib/late; echo home = /usr >../shared-lib/late/pyvenv.cfg")
    host.run_in_box(
        "cd /shared-lib; mkdir node_modules/dep; echo box >node_modules/dep/index.js;"
        " git worktree prune"
    )
    assert host.run("cat ../shared-lib/node_modules/dep/index.js") == "host"
    assert "host-worktree" in host.run("git -C ../shared-lib worktree list")
    assert "installed on the host" in host.box.run_as_agent("rm /shared-lib/late/pyvenv.cfg").stderr


@pytest.mark.parametrize(
    "agent", ["claude", *(pytest.param(name, marks=pytest.mark.slow) for name in AGENTS[1:])]
)
def test_agent_reads_a_mount_without_approval_and_its_secret_is_redacted(lab, host, agent):
    path, get_arrivals = f"{DOCS}/.env", lab.record_arrivals()
    if agent == "gemini":  # It rejects the name .env itself.
        host.run(f"cp '..{path}' '..{DOCS}/copy.txt'")
        path = f"{DOCS}/copy.txt"
    prompt = f"RUN[cat '{path}']" if agent == "codex" else f"READ[{path}]"
    prefix = "" if agent == "codex" else "CLIDE_MODE=default"
    result = run_prompt(host.box, agent, prompt, command_prefix=prefix)
    assert DONE in result.stdout, result.stdout + result.stderr
    texts = [arrival["text"] for arrival in get_arrivals("prompt", host.box)]
    assert "API_TOKEN=[clide-redacted:API_TOKEN]" in texts[-1], texts[-1][-1500:]
    assert SECRET not in "".join(texts)
    assert json.loads(host.run_cli("status", "--json").stdout)["secrets"]["files"] == [
        f"{DOCS}/.env"
    ]


@pytest.mark.slow
def test_hook_that_the_user_adds_while_the_box_is_down_is_trusted(host):
    host.run_cli("down")
    host.run("echo 'exit 0' >../shared-lib/.git/hooks/pre-push")
    host.run_cli("up")
    assert not [row for row in host.list_findings() if "pre-push" in row["path"]]
    assert os.path.exists(host.root / "work/shared-lib/.git/hooks/pre-push")


@pytest.mark.slow
def test_restart_fails_once_a_read_only_mount_has_a_pipe(host):
    host.run("mkfifo ../lib/pipe")
    (container := host.box.container).restart()
    wait_until(lambda: b"is a socket, pipe or device" in container.logs(), timeout_seconds=40)


@pytest.mark.slow
def test_plain_compose_does_not_start_without_the_mounts(create_box):
    error_line = create_box({"CLIDE_MOUNTS": "../shared-lib"}).get_startup_error()
    assert "CLIDE_MOUNTS, which only `clide up` can apply" in error_line
