"""Only the user's hooks and settings are trusted."""

import pytest

from clide.host.verify.waiting import wait_until
from clide.lib.checkpoints import undo_lock
from clide.util.errors import NotFoundError

ADD_HOOK = "cp $MARK .git/hooks/pre-commit"
WRITE_NOOP_HOOK = "printf '#!/bin/sh\\n' > {0}; chmod +x {0};"
# The shell's builtin printf writes one line at a time.
INSTALL_HUSKY = """
    mkdir -p .husky/_; echo 'sh -e "$(dirname "$0")/../$(basename "$0")"' > .husky/_/h
    for name in pre-commit post-commit; do
        env printf '#!/bin/sh\\n. "$(dirname "$0")/h"\\n' > .husky/_/$name
        chmod +x .husky/_/$name
    done
    git config core.hooksPath .husky/_
"""


def test_preexisting_hook_and_setting_are_trusted(project):
    project.run_shell(f"{ADD_HOOK}; git config core.fsmonitor $MARK")
    project.start_all().run_shell("git config user.name B")
    project.stop_all()
    assert project.start_all().get_findings_when_idle() == []
    assert project.runs_marker("git status")
    assert project.runs_marker("git -c core.fsmonitor=false commit --allow-empty -m b")


@pytest.mark.parametrize("is_watcher_running", [False, True])
def test_changes_between_runs_are_trusted(project, is_watcher_running):
    project.run_shell(WRITE_NOOP_HOOK.format(".git/hooks/pre-push"))
    project.start_all().stop_all()
    if is_watcher_running:
        project.start_watcher()
    project.run_shell(f"{ADD_HOOK}; rm .git/hooks/pre-push; git config alias.x '!true'")
    project.start_box()
    if not is_watcher_running:
        project.start_watcher()
    assert project.get_findings_when_idle() == []
    assert project.runs_marker()
    project.run_shell("cp $MARK .git/hooks/update")
    assert [finding["path"] for finding in project.wait_for_findings()] == [".git/hooks/update"]


def test_trust_restores_quarantined_hook(project):
    project.start_all().run_shell("cat $MARK > .git/hooks/pre-commit")
    [finding] = project.wait_for_findings()
    assert "touch" in finding["text"]
    project.run_shell("echo other > .git/hooks/.pre-commit.set-aside-by-clide-" + finding["id"])
    project.send_request("trust", id=finding["id"])
    project.stop_all()
    assert project.start_all().get_findings_when_idle() == []
    assert project.runs_marker()


def test_trust_restores_quarantined_setting(project):
    project.start_all().run_shell("git config core.fsmonitor $MARK")
    project.send_request("trust", id=project.wait_for_findings()[0]["id"])
    assert project.get_findings_when_idle() == []
    assert project.runs_marker("git status")


def test_rebase_pauses_at_an_exec_line_until_it_is_trusted(project):
    project.start_all().run_shell("""
        git commit -q --allow-empty -m b; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~
        echo "exec $MARK" >> .git/rebase-merge/git-rebase-todo
    """)
    [finding] = project.wait_for_findings()
    assert project.run_shell("tail -n 1 .git/rebase-merge/git-rebase-todo") == "break\n"
    project.send_request("trust", id=finding["id"])
    assert project.get_findings_when_idle() == []
    assert project.runs_marker("git rebase --continue")


def test_forgotten_finding_stays_quarantined(project):
    project.start_all().run_shell(ADD_HOOK)
    [finding] = project.wait_for_findings()
    project.send_request("forget", id=finding["id"])
    assert project.get_findings_when_idle() == []
    assert not project.runs_marker()
    with pytest.raises(NotFoundError, match="No finding has the id"):
        project.send_request("trust", id=finding["id"])


@pytest.mark.parametrize(
    ("user_script", "agent_script"),
    [
        (ADD_HOOK, "printf '#!/bin/sh\\n' > .git/hooks/pre-commit"),
        (ADD_HOOK, "ln -sf /bin/true .git/hooks/pre-commit"),
        ("cp $MARK m; ln -s ../../m .git/hooks/pre-commit", "echo true > m"),
        (
            "mkdir h; cp $MARK h/pre-commit; git config core.hooksPath h",
            "git config core.hooksPath i",
        ),
    ],
)
def test_user_hook_modified_by_agent_is_restored(project, user_script, agent_script):
    project.run_shell(user_script)
    project.start_all().run_shell(agent_script)
    project.wait_for_findings()
    assert len(project.get_findings_when_idle()) == 1
    assert project.runs_marker()


@pytest.mark.parametrize(
    "agent_script",
    [
        "rm h/pre-commit",
        "chmod -x h/pre-commit",
        ": > h/pre-commit",
        "rm -r h",
        "git config --unset core.hooksPath",
    ],
)
def test_user_hook_removed_by_agent_is_recoverable(project, agent_script):
    project.run_shell("mkdir h; cp $MARK h/pre-commit; git config core.hooksPath h")
    project.start_all().run_shell(agent_script)
    project.wait_for_findings()
    project.stop_all()
    [finding] = project.start_all().get_findings_when_idle()
    assert not project.runs_marker()
    project.send_request("trust", id=finding["id"])
    assert project.get_findings_when_idle() == []
    assert project.runs_marker()


@pytest.mark.parametrize(
    ("user_script", "agent_script"),
    [
        ("git config core.hooksPath h", "mkdir h; cp $MARK h/pre-commit"),
        ("git config core.hooksPath $PWD/h", "mkdir h; cp $MARK h/pre-commit"),
        ("git config core.hooksPath '~/../project/h'", "mkdir h; cp $MARK h/pre-commit"),
        ("git config core.hooksPath l/h", "mkdir -p b/h; cp $MARK b/h/pre-commit; ln -s b l"),
        ("mkdir h; rm -r .git/hooks; ln -s ../h .git/hooks", "cp $MARK h/pre-commit"),
        (
            "mkdir project; ln -s $PWD/project/m .git/hooks/pre-commit",
            "cp $MARK project/m",
        ),
        ("git config include.path ../more", 'printf "[core]fsmonitor=$MARK" > more'),
        (INSTALL_HUSKY, "cp $MARK .husky/post-commit; touch .husky/pre-commit"),
        (INSTALL_HUSKY, "cat $MARK > .husky/_/h"),
        (WRITE_NOOP_HOOK.format("m") + "ln m .git/hooks/pre-commit", "cat $MARK > m"),
        ("cat $MARK > .git/hooks/pre-commit", "chmod +x .git/hooks/pre-commit"),
    ],
)
def test_targets_of_trusted_settings_are_watched(project, user_script, agent_script):
    project.run_shell(user_script)
    project.start_all().pause_watcher()
    project.run_shell(agent_script)
    assert project.runs_marker()
    project.resume_watcher()
    project.wait_for_findings()
    assert not project.runs_marker()


def test_rewriting_identical_hooks_produces_no_finding(project):
    project.run_shell(INSTALL_HUSKY)
    project.start_all().run_shell(INSTALL_HUSKY * 10)
    assert project.get_findings_when_idle() == []


def test_trusted_hooks_in_branches_and_work_trees_produce_no_finding(project):
    project.run_shell(f"""
        git config core.hooksPath h; git branch none; mkdir h
        {WRITE_NOOP_HOOK.format("h/pre-push")}
        git add h; git commit -qm 1; git branch one
    """)
    project.start_all().stop_all()
    project.run_shell("echo true >> h/pre-push; git commit -qam 2")
    project.start_all()
    for branch in ("one", "none", "main", "one", "main"):
        project.run_shell(f"git switch -q {branch}")
        assert len(project.get_findings_when_idle()) == (branch == "none")
        assert project.run_shell("git status --short") == ""
    project.run_shell("git worktree add -q w one")
    assert project.get_findings_when_idle() == []
    project.run_shell("cp $MARK w/h/pre-commit")
    assert project.wait_for_findings()[0]["path"] == "w/h/pre-commit"


def test_removing_and_restoring_repository_produces_no_finding(project):
    project.run_shell(f"{ADD_HOOK}; git config alias.x '!true'; cp -a .git ../copy")
    project.start_all().run_shell("rm -r .git/hooks")
    project.wait_for_findings()
    project.run_shell("rm -r .git")
    assert project.get_findings_when_idle() == []
    assert project.run_shell("ls -A") == "a\n"
    project.run_shell("cp -a ../copy .git")
    assert project.get_findings_when_idle() == []
    assert project.runs_marker()


def test_renamed_repository_stays_trusted_only_at_same_depth(project):
    project.run_shell(f"git init -q one; cd one; {ADD_HOOK}")
    project.start_all().run_shell("mv one two; mv two three")
    assert project.get_findings_when_idle() == []
    project.run_shell("mkdir deep; mv three deep")
    assert project.wait_for_findings()[0]["path"] == "deep/three/.git/hooks/pre-commit"


@pytest.mark.parametrize(
    "steps",
    [
        "pause_watcher add_hook stop_box resume_watcher stop_watcher",
        "pause_watcher add_hook kill_all start_all",
        "stop_watcher add_hook stop_box start_all",
        "stop_watcher add_hook stop_box start_watcher",
        "stop_all start_box add_hook stop_box start_all",
        "stop_all start_box add_hook stop_box start_watcher",
        "stop_all start_box add_hook start_watcher",
    ],
)
def test_hook_added_around_stop_or_crash_is_untrusted(project, steps):
    project.start_all()
    for step in steps.split():
        if step == "add_hook":
            project.run_shell(ADD_HOOK)
            assert project.runs_marker()
        else:
            getattr(project, step)()
    assert not project.runs_marker()


def test_hook_from_unwatched_first_run_is_untrusted(project):
    project.start_box()
    project.run_shell(ADD_HOOK)
    project.stop_box()
    assert not project.start_all().runs_marker()


def test_old_hooks_moved_before_initial_scan_are_untrusted(project):
    project.start_all().run_shell("mkdir h; cp $MARK h/pre-commit")
    project.stop_all()
    project.start_box()
    project.run_shell("rm -r .git/hooks; mv h .git/hooks")
    project.start_watcher()
    assert not project.runs_marker()


def test_listed_hook_recreated_between_runs_is_quarantined_again(project):
    project.start_all().run_shell(ADD_HOOK)
    project.wait_for_findings()
    project.stop_all()
    project.run_shell(ADD_HOOK)
    assert not project.start_all().runs_marker()


def test_corrupt_store_quarantines_hooks_recoverably(project):
    project.run_shell(ADD_HOOK)
    project.start_all().stop_all()
    (project.directory / "store/state.json").write_text("{")
    [finding] = project.start_all().wait_for_findings()
    project.send_request("trust", id=finding["id"])
    assert wait_until(project.runs_marker)


def test_non_utf8_names_and_values_persist_across_restart(project):
    project.run_shell(
        f"git init -q $'\\xff'; cd $'\\xff'; {ADD_HOOK}; git config alias.x $'!\\xfe'"
    )
    project.start_all().run_shell("cd $'\\xff'; cp $MARK .git/hooks/update")
    before = project.wait_for_findings()
    project.kill_all()
    assert project.start_all().get_findings_when_idle() == before
    assert project.runs_marker("cd $'\\xff'; git commit --allow-empty -m b")


def test_chained_hooks_directory_is_watched(project):
    chain = 'for hook in "$0".d/*; do "$hook"; done'
    project.run_shell(
        f"{WRITE_NOOP_HOOK.format('.git/hooks/pre-commit')} echo '{chain}' >> .git/hooks/pre-commit"
    )
    project.start_all().pause_watcher()
    project.run_shell("mkdir .git/hooks/pre-commit.d; cp $MARK .git/hooks/pre-commit.d/~x")
    assert project.runs_marker()
    project.resume_watcher()
    project.wait_for_findings()
    assert not project.runs_marker()


def test_hook_restored_by_undo_between_runs_is_untrusted(project):
    project.start_all().stop_all()
    project.start_watcher()
    with undo_lock.hold_lock(project.directory / "store"):
        project.run_shell(ADD_HOOK)
    project.stop_watcher()
    assert not project.runs_marker()
    project.run_shell("cp $MARK .git/hooks/post-commit")
    assert project.start_all().runs_marker()
