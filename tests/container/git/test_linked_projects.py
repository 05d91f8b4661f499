"""Projects whose repository is outside them: linked worktrees and submodules."""

import json

import pytest

from clide.host.verify.waiting import wait_until
from tests.slow_cases import mark_slow_except

LIBRARY = "git init -q ../library; git -C ../library commit -q --allow-empty -m library\n"
# The script that makes work/project, and its common git directory relative to work.
LAYOUTS = {
    "worktree": (
        LIBRARY + "cd ..; git init -q main; cd main; git submodule -q add ../library nested;"
        "git commit -qm first; git worktree add -q ../project; git worktree add -q ../sibling;"
        "git -C ../project submodule -q update --init",
        "main/.git",
    ),
    "submodule": (
        LIBRARY + "cd ..; rmdir project; git init -q origin; cd origin;"
        "git submodule -q add ../library nested; git commit -qm first; cd ..; git init -q;"
        'git submodule -q add "$PWD/origin" project; git submodule -q update --init --recursive',
        ".git/modules/project",
    ),
}
USER_HOOK = r"""
cd "$project"; hook=$(git rev-parse --git-common-dir)/hooks/post-commit
printf '#!/bin/sh\necho user-hook\n' > $hook; chmod +x $hook
"""
ADD_REMOTE = "git remote add forge git@github.com:ours/linked.git"
COMMIT = "git commit -q --allow-empty -m message 2>&1"


@pytest.fixture(scope="module", params=mark_slow_except([*LAYOUTS][:1], LAYOUTS))
def linked_host(request, start_git_host):
    script, common_directory = LAYOUTS[request.param]
    with start_git_host(f"project=$PWD\n{script}{USER_HOOK}{ADD_REMOTE}") as host:
        host.common_directory = host.project.parent / common_directory
        yield host


def test_commit_reaches_the_main_repository(linked_host):
    expected_worktrees = linked_host.run("git worktree list --porcelain | grep ^worktree")
    output = linked_host.run_in_box(
        "git switch -qc feature; echo b > b; git add b; git commit -qm from-box 2>&1;"
        "git branch gone; git gc -q; git branch -qD gone; git worktree prune;"
        "git rev-parse --show-toplevel"
    )
    assert output == "user-hook\n/workspace"
    assert linked_host.run("git log -1 --format=%s feature; git status --short") == "from-box"
    assert linked_host.run("git worktree list --porcelain | grep ^worktree") == expected_worktrees


def test_remotes_of_the_main_repository_are_writable(linked_host):
    status = json.loads(linked_host.box.run_as_root("clide-control status").stdout)
    assert status["repositories"] == ["github.com/ours/linked"]


def test_hooks_config_and_pointer_are_protected(linked_host):
    config = linked_host.common_directory / "config"
    assert linked_host.box.run_as_agent("echo 'gitdir: /tmp' > .git || mv .git old").failed
    linked_host.run_in_box(
        "hook=$(git rev-parse --git-common-dir)/hooks/pre-commit;"
        r"printf '#!/bin/sh\necho agent-hook\n' > $hook; chmod +x $hook;"
        "git config core.fsmonitor 'echo agent-monitor >&2'"
    )
    wait_until(lambda: "fsmonitor" not in config.read_text())
    assert linked_host.run(COMMIT) == "user-hook"
    [finding] = linked_host.list_findings()
    assert finding["path"] == ".git/config"
    linked_host.run_cli("hooks", "forget", finding["id"])


@pytest.mark.slow
def test_nested_submodules_and_worktrees_work_on_both_sides(linked_host):
    linked_host.run_in_box(
        f"git submodule -q update; (cd nested; {COMMIT}); git worktree add -q trees/made;"
        f"git init -q /tmp/added; (cd /tmp/added; {COMMIT});"
        "git -c protocol.file.allow=always submodule -q add /tmp/added added"
    )
    script = "for path in nested added trees/made; do git -C $path rev-parse --show-toplevel; done"
    for run, root in (
        (linked_host.run, linked_host.project),
        (linked_host.run_in_box, "/workspace"),
    ):
        assert run(script).split() == [f"{root}/nested", f"{root}/added", f"{root}/trees/made"]
    assert linked_host.list_findings() == []


@pytest.mark.slow
def test_sibling_inside_a_bare_repository_is_hidden_and_survives(start_git_host):
    script = (
        f"{LIBRARY} cd ..; rmdir project; git clone -q --bare library ../bare; rm -rf library;"
        "mv ../bare/* .; git worktree add -q project; git worktree add -q sibling; touch sibling/a"
    )
    with start_git_host(script) as host:
        output = host.run_in_box(
            f"{COMMIT}; git worktree prune; ls -A $(git rev-parse --git-common-dir)/sibling"
        )
        assert output == ""
        assert host.run("git rev-list --count HEAD; git -C ../sibling status --short") == "2\n?? a"
