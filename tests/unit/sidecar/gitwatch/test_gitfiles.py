"""The watcher with a project whose paths differ between the host and the box."""

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime.git_layout import GitLayout
from tests.lab.watched_project import WatchedProject

ADD_HOOK = "cp $MARK $(git rev-parse --git-common-dir)/hooks/pre-commit"


def start_with_layout(project, layout):
    project.start_box()
    project.start_watcher(
        "from clide.runtime.git_layout import GitLayout;"
        "from clide.sidecar.gitwatch import service;"
        f"service.detect_layout = lambda *_: {layout!r}"
    )


@pytest.fixture
def linked_project(tmp_path):
    """The mirror is the root directory, so that the watcher opens the real common directory."""
    project = WatchedProject(tmp_path)
    project.run_shell(
        "git init -q ../main; cd ../main; git commit -q --allow-empty -m first;"
        "git config core.hooksPath .githooks; git worktree add -q ../project"
    )
    common_directory = f"{tmp_path}/main/.git"
    git_directory = f"{common_directory}/worktrees/project"
    start_with_layout(
        project, GitLayout(str(project.root), common_directory, git_directory, mirror="/")
    )
    yield project
    project.kill_all()


def test_absolute_gitfile_is_relative_only_while_box_runs(project):
    project.run_shell("git worktree add -q trees/inner")
    gitfile = project.root / "trees/inner/.git"
    original_text = gitfile.read_text()
    start_with_layout(project, GitLayout(str(project.root)))
    assert project.get_findings_when_idle() == []
    assert gitfile.read_text() == "gitdir: ../../.git/worktrees/inner\n"
    project.stop_all()
    assert gitfile.read_text() == original_text


def test_relative_gitfile_follows_a_move_on_the_host(project):
    project.run_shell("git worktree add -q trees/inner")
    start_with_layout(project, GitLayout(str(project.root)))
    project.get_findings_when_idle()
    project.pause_watcher()
    project.run_shell("git worktree move trees/inner inner")
    project.resume_watcher()
    assert project.get_findings_when_idle() == []
    assert project.run_shell("git -C inner branch --show-current") == "inner\n"


@pytest.mark.parametrize(
    "script",
    [
        ADD_HOOK,
        "git config core.fsmonitor $MARK",
        "mkdir .githooks; cp $MARK .githooks/pre-commit",
        "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor $MARK",
        "echo ../../../elsewhere > ../main/.git/worktrees/project/commondir",
        "echo ../../hidden > ../main/.git/worktrees/project/commondir",
        "git config core.worktree ../other",
        "mkdir nested; echo 'gitdir: ../../other/.git' > nested/.git",
    ],
)
def test_external_git_directory_is_watched(linked_project, script):
    assert linked_project.get_findings_when_idle() == []
    linked_project.run_shell(script)
    assert len(linked_project.get_findings_when_idle()) == 1
    assert not linked_project.runs_marker()


def test_routine_git_commands_in_linked_project_produce_no_finding(linked_project):
    linked_project.run_shell(
        'git switch -qc topic; git worktree add -q inner; git submodule -q add "$PWD/../main" sub;'
        "git commit -qm sub; git submodule -q update; git gc -q"
    )
    assert linked_project.get_findings_when_idle() == []
    assert linked_project.send_request("health") == {"problem": None}


def test_replaced_gitfile_is_unhealthy(linked_project):
    linked_project.run_shell("rm .git; git init -q")
    assert "its .git file has changed" in wait_until(
        lambda: linked_project.send_request("health")["problem"]
    )
