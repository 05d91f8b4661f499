"""Quarantine corrupts neither the user's repository nor files that are unrelated to git."""

import pytest

from clide.host.verify.waiting import wait_until

FULL_DISK_PRELUDE = """
import os
def raise_no_space(*_): raise OSError(28, 'No space left')
os.fchmod = raise_no_space
"""


@pytest.mark.parametrize(
    "setup_script",
    [
        "mkdir objects refs; echo 'The HEAD method' > HEAD",
        "mkdir objects refs HEAD",
        "echo > .git",
    ],
)
def test_directory_without_valid_head_is_not_modified(project, setup_script):
    project.start_all().run_shell(
        f"mkdir -p d/hooks; cd d; echo 'a: b' | tee config hooks/update; {setup_script}"
    )
    assert project.get_findings_when_idle() == []
    assert project.run_shell("cat d/config d/hooks/update") == "a: b\n" * 2


def test_tracked_bare_repository_produces_no_finding_on_branch_switch(project):
    project.run_shell("""
        git branch none; git init -q --bare f; cp $MARK f/hooks/update; touch f/{objects,refs}/keep
        git -C f config alias.x '!true'; git add f; git commit -qm f
    """)
    project.start_all()
    for branch in ("none", "main"):
        project.run_shell(f"git switch -q {branch}")
        assert project.get_findings_when_idle() == []
        assert project.run_shell("git status --short") == ""


def test_other_scripts_in_symlinked_hooks_directory_are_editable(project):
    project.run_shell("mkdir s; echo 1 > s/build.sh; rm -r .git/hooks; ln -s ../s .git/hooks")
    project.start_all().run_shell("echo 2 > s/build.sh")
    assert project.get_findings_when_idle() == []
    assert project.run_shell("cat s/build.sh") == "2\n"


def test_partially_written_config_is_not_modified(project):
    project.start_all()
    with (project.root / ".git/config").open("ab", buffering=0) as config:
        config.write(b'[remote "ori')
        assert project.get_findings_when_idle() == []
        config.write(b'gin"]\nurl = ../r\n')
    assert project.run_shell("git remote") == "origin\n"


def test_late_write_to_replaced_config_is_preserved(project):
    project.start_all()
    with (project.root / ".git/config").open("ab", buffering=0) as config:
        config.write(b"[alias]\nx = !true\n")
        [finding] = project.wait_for_findings()
        config.write(b"[user]\nname = Late\n")
    project.send_request("trust", id=finding["id"])
    assert "Late" in project.run_shell("cat .git/.config.set-aside-by-clide-*")


def test_trust_removes_quarantined_copy(project):
    project.start_all().run_shell("git config alias.x '!true'; cp $MARK .git/hooks/update")
    for finding in project.wait_for_findings(2):
        project.send_request("trust", id=finding["id"])
    assert project.run_shell("find . -name '*clide*'") == ""


def test_setting_is_removed_on_full_disk_without_temporary_files(project):
    before = project.run_shell("git config --local --list")
    project.start_box()
    project.start_watcher(FULL_DISK_PRELUDE)
    project.run_shell("git config core.fsmonitor $MARK")
    project.wait_for_findings()
    assert project.run_shell("git config --local --list") == before
    assert project.run_shell("find . -name '*clide*' -o -name '*.lock'") == ""


def test_repository_renamed_back_retains_newer_hook(project):
    project.run_shell("git init -q one; echo old > one/.git/hooks/update")
    project.start_all().run_shell("mv one two")
    project.get_findings_when_idle()
    project.stop_all()
    project.run_shell("echo new > two/.git/hooks/update")
    project.start_all().run_shell("mv two one")
    assert project.get_findings_when_idle() == []
    assert project.run_shell("cat one/.git/hooks/update") == "new\n"


def test_paused_rebase_continues_with_custom_comment_character(project):
    project.run_shell("git config core.commentChar ';'; git commit -q --allow-empty -m b")
    project.start_all().run_shell("""
        GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~
        echo "exec $MARK" >> .git/rebase-merge/git-rebase-todo
    """)
    project.wait_for_findings()
    project.run_shell("git rebase --continue; git rebase --continue")
    assert not project.marker.exists()
    assert project.run_shell("git branch --show-current; git log --format=%s") == "main\nb\na\n"
    assert "exec" in project.run_shell("cat .git/.git-rebase-todo.set-aside-by-clide-*")


def test_interrupted_cherry_pick_retains_its_options(project):
    project.start_all().run_shell("""
        git switch -qc o; for n in 1 2; do echo $n > a; git commit -qam $n; done
        git switch -q main; echo 3 > a; git commit -qam 3
        ! git cherry-pick -x -s -S -X patience main..o
    """)
    assert project.get_findings_when_idle() == []
    assert "gpg-sign" in project.run_shell("cat .git/sequencer/opts")


def test_busy_repositories_do_not_starve_a_deeper_one(project):
    """Each inspection of the two roots is slow, and schedules another."""
    prelude = """
import time
from clide.sidecar.gitwatch.watcher import GitWatcher
inspect_repository = GitWatcher.inspect_repository
def inspect_slowly(self, repo_root):
    inspect_repository(self, repo_root)
    if repo_root in ("", ".git") and self.initial_scan_complete.is_set():
        self._schedule_inspection(repo_root, 0)
        time.sleep(0.005)
GitWatcher.inspect_repository = inspect_slowly
"""
    project.start_box()
    project.start_watcher(prelude)
    project.run_shell("git config user.name B; git init -q d/e/r; cp $MARK d/e/r/.git/hooks/update")
    wait_until(lambda: not (project.root / "d/e/r/.git/hooks/update").exists(), 10, 0.01)


def test_trust_restores_merged_bare_repository_exactly(project):
    project.run_shell("""
        git switch -qc o; git init -q --bare --template= f; mkdir f/hooks; cp $MARK f/hooks/update
        touch f/{objects,refs}/keep; git -C f config alias.x '!true'
        git add f; git commit -qm f; git switch -q main
    """)
    project.start_all().run_shell("git merge -q o")
    project.wait_for_findings(2)
    for finding in project.get_findings_when_idle():
        project.send_request("trust", id=finding["id"])
    assert project.get_findings_when_idle() == []
    assert project.run_shell("git status --short") == ""


def test_lfs_hook_of_another_version_is_replaced_without_a_finding(project):
    hook = project.root / ".git/hooks/pre-push"
    template = '#!/bin/sh\ncommand -v git-lfs || {}\ngit lfs pre-push "$@"\n'
    hook.write_text(template.format("echo host"))
    project.start_all().pause_watcher()
    hook.write_text(template.format("echo box"))
    project.resume_watcher()
    assert project.get_findings_when_idle() == []
    assert hook.read_text() == template.format("echo host")
