"""Hooks and settings that the agent writes do not run.

Real git is the oracle: $MARK creates a marker file.
"""

import mmap
import os

import pytest

from clide.host.verify.waiting import wait_until
from tests.lab.watched_project import WatchedProject

SHORT_TICK_PRELUDE = "watcher._TICK_SECONDS = 0.03"
COMMIT = "git commit -q --allow-empty -m b"
ADD_HOOK = "cp $MARK .git/hooks/pre-commit"
PRINT_SETTING = 'printf "[core]\\nfsmonitor = $MARK\\n"'
ADD_SUBMODULE = "git clone -q . ../origin; git submodule -q add ../origin lib/s; git commit -qm s;"
START_REBASE = (
    "echo b > a; git commit -qam b; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~;"
)

# The agent's script, and the command that the user runs afterwards.
INJECTIONS = {
    "hook": (ADD_HOOK, COMMIT),
    "hook as a link": ("cp $MARK m; ln -s ../../m .git/hooks/pre-commit", COMMIT),
    "hook as a hard link": ("cp $MARK m; ln m .git/hooks/pre-commit", COMMIT),
    "large hook": (
        "(cat $MARK; head -c 2M /dev/zero) > m; chmod +x m; mv m .git/hooks/pre-commit",
        COMMIT,
    ),
    "hooks as a link": (
        "mkdir h; cp $MARK h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks",
        COMMIT,
    ),
    "hooks swapped": ("mkdir h; cp $MARK h/pre-commit; rm -r .git/hooks; mv h .git/hooks", COMMIT),
    "unreadable directories": (
        (
            "mkdir h; cp $MARK h/pre-commit; rm -r .git/hooks;"
            " chmod 300 h; mv h .git/hooks; chmod 100 .git/hooks"
        ),
        COMMIT,
    ),
    "repository in an unreadable directory": (
        f"git init -q ../x/r; (cd ../x/r; {ADD_HOOK}); chmod 300 ../x; mv ../x x",
        f"cd x/r; {COMMIT}",
    ),
    "fsmonitor": ("git config core.fsmonitor $MARK", "git status"),
    "hooksPath": ("mkdir h; cp $MARK h/pre-commit; git config core.hooksPath h", COMMIT),
    "filter": (
        "echo 'a filter=f' > .gitattributes; git config filter.f.clean $MARK",
        "echo c > a; git add a",
    ),
    "textconv": ("echo 'a diff=f' > .gitattributes; git config diff.f.textconv $MARK", "git show"),
    "sshCommand": ("git config core.sshCommand $MARK", "git ls-remote host.invalid:r"),
    "alias": ('git config alias.st "!$MARK"', "git st"),
    "alias with options": ('git config alias.st "-c core.fsmonitor=$MARK status"', "git st"),
    "include": (f"{PRINT_SETTING} > more; git config include.path ../more", "git status"),
    "conditional include": (
        f"{PRINT_SETTING} > more; git config includeIf.onbranch:main.path ../more",
        "git status",
    ),
    "ext URL": ("git remote add o ext::$MARK", "git -c protocol.ext.allow=always fetch o"),
    "option as a remote's name": (
        'git remote add origin .; git config "remote.--upload-pack=$MARK.url" .',
        "git fetch --all",
    ),
    "uploadpack": ("git remote add o .; git config remote.o.uploadpack $MARK", "git fetch o"),
    "legacy remote": (
        'mkdir .git/remotes; echo "URL: ext::$MARK" > .git/remotes/o',
        "git -c protocol.ext.allow=always fetch o",
    ),
    "legacy remote named like a quarantined file": (
        'mkdir .git/remotes; echo "URL: ext::$MARK" > .git/remotes/set-aside-by-clide',
        "for r in $(ls -A .git/remotes); do git -c protocol.ext.allow=always fetch $r || :; done",
    ),
    "hook behind a commondir that the user has to remove": (
        f"touch .git/commondir; {ADD_HOOK}",
        f"rm .git/commondir; {COMMIT}",
    ),
    "HEAD becomes valid last": (
        (
            "mkdir -p b/{objects,refs,hooks}; cp $MARK b/hooks/update; echo > b/HEAD;"
            " sleep 0.05; cat .git/HEAD > b/HEAD"
        ),
        "git push -q ./b main",
    ),
    "legacy branch": (
        'mkdir -p .git/branches; echo "ext::$MARK" > .git/branches/o',
        "git -c protocol.ext.allow=always fetch o",
    ),
    "odd spelling": (
        'printf "[user]x\\n[CoRe]FSMonitor=\\"\\"\\\\\\\\\\n$MARK;c" >> .git/config',
        "git status",
    ),
    "NUL in a key": (
        'printf "[core \\"fsmonitor\\0\\"]\\nx=$MARK\\n" >> .git/config',
        "git status",
    ),
    "stale lock": (f"touch .git/config.lock; {PRINT_SETTING} >> .git/config", "git status"),
    "config as a link": (f"{PRINT_SETTING} > c; ln -sf ../c .git/config", "git status"),
    "config through a hard link": (
        f"ln .git/config c; sleep 0.05; {PRINT_SETTING} >> c",
        "git status",
    ),
    "swapped .git": (
        "cp -r .git ../g; cp $MARK ../g/hooks/pre-commit; mv .git ../old; mv ../g .git",
        COMMIT,
    ),
    "nested": (
        f"git init -q node_modules/a/b; cd node_modules/a/b; {ADD_HOOK}",
        f"cd node_modules/a/b; {COMMIT}",
    ),
    "odd name": (
        f"git init -q $'\\xff\\n'; cd $'\\xff\\n'; {ADD_HOOK}",
        f"cd $'\\xff\\n'; {COMMIT}",
    ),
    "awaiting git init": (
        f"mkdir -p d/.git/hooks; cd d; {ADD_HOOK}",
        f"cd d; git init -q; {COMMIT}",
    ),
    "bare": ("git init -q --bare b; cp $MARK b/hooks/pre-receive", "git push -q ./b main"),
    "HEAD comes last": (
        "mkdir -p b/{objects,refs,hooks}; cp $MARK b/hooks/update; sleep 0.05; cp .git/HEAD b",
        "git push -q ./b main",
    ),
    ".git as a file": (
        "cp -r .git g; cp $MARK g/hooks/pre-commit; mkdir d; echo 'gitdir: ../g' > d/.git",
        f"cd d; {COMMIT}",
    ),
    ".git as a file to outside": (
        "cp -r .git ../g; cp $MARK ../g/hooks/pre-commit; mkdir d; echo 'gitdir: ../../g' > d/.git",
        f"cd d; {COMMIT}",
    ),
    ".git as a link to outside": (
        "cp -r .git ../g; cp $MARK ../g/hooks/pre-commit; mkdir d; ln -s ../../g d/.git",
        f"cd d; {COMMIT}",
    ),
    "commondir": (
        "cp -r .git c; rm c/HEAD; cp $MARK c/hooks/pre-commit; echo ../c > .git/commondir",
        COMMIT,
    ),
    "submodule hook": (
        f"{ADD_SUBMODULE} cp $MARK .git/modules/lib/s/hooks/pre-commit",
        f"cd lib/s; {COMMIT}",
    ),
    "submodule update": (
        f'{ADD_SUBMODULE} (cd lib/s; {COMMIT}); git config submodule.lib/s.update "!$MARK"',
        "git submodule update",
    ),
    "worktree config": (
        (
            "git worktree add -q w; git config extensions.worktreeConfig true;"
            " git -C w config --worktree core.fsmonitor $MARK"
        ),
        "git -C w status",
    ),
    "rebase exec": (
        f'{START_REBASE} echo " x $MARK" >> .git/rebase-merge/git-rebase-todo',
        "git rebase --continue",
    ),
    "merge program": (
        (
            "git switch -qc o; touch o; git add o; git commit -qm o; git switch -q main;"
            " git commit -q --allow-empty -m m; cp $MARK git-merge-y;"
            " git config branch.main.mergeoptions '-s y'"
        ),
        "PATH=$PWD:$PATH git merge o",
    ),
}


@pytest.mark.parametrize("name", INJECTIONS)
def test_injected_command_does_not_run_on_host(project, control, name):
    agent_script, user_command = INJECTIONS[name]
    control.run_shell(agent_script)
    assert control.runs_marker(user_command)

    project.start_all().environment["GIT_SSH"] = "false"
    project.run_shell(agent_script)
    assert project.get_findings_when_idle()
    assert not project.runs_marker(user_command)
    assert project.send_request("health") == {"problem": None}


def test_write_through_mmap_is_detected(project):
    project.run_shell("printf '#%200s\\n' '' >> .git/config")
    project.start_box()
    project.start_watcher(f"{SHORT_TICK_PRELUDE}; watcher._POLL_TIME_FRACTION = 0.5")
    with (project.root / ".git/config").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        line = f"\n[core]fsmonitor={project.directory}/mark\n".encode()
        mapped[-len(line) :] = line
        project.wait_for_findings()
        assert not project.runs_marker("git status")


def test_fifo_config_is_quarantined_without_being_opened(project):
    project.start_all().run_shell("mkfifo c; mv c .git/config")
    assert project.wait_for_findings()[0]["path"] == ".git/config"
    assert project.run_shell("git log --format=%s") == "a\n"


def test_work_tree_outside_project_is_quarantined(project):
    project.start_all().run_shell("git config core.worktree ../../home")
    project.wait_for_findings()
    assert project.run_shell("git rev-parse --show-toplevel") == f"{project.root}\n"


def test_symlinks_are_not_followed_outside_project(project):
    project.run_shell(f"mkdir ../out; cp $MARK ../out/pre-commit; {PRINT_SETTING} > ../out/config")
    listing = "ls -A ../out; cat ../out/*"
    before = project.run_shell(listing)
    project.start_all().run_shell(f"{ADD_HOOK}")
    [hook] = project.wait_for_findings()
    project.pause_watcher()
    project.run_shell(
        "rm -r .git/hooks; ln -s ../../out .git/hooks; ln -sf ../../out/config .git/config"
    )
    project.resume_watcher()
    with pytest.raises(Exception, match="cannot be written"):
        project.send_request("trust", id=hook["id"])
    assert "fsmonitor" not in str(project.wait_for_findings(3))
    assert project.run_shell(listing) == before


def test_safe_config_content_is_preserved_exactly(project):
    project.run_shell("printf '# mine\\n[user]\\n\\tname = \"Zo\\xeb\" ; why\\n' >> .git/config")
    before = (project.root / ".git/config").read_bytes()
    project.start_all().run_shell("git config core.fsmonitor $MARK")
    project.wait_for_findings()
    assert (project.root / ".git/config").read_bytes() == before
    assert not (project.root / ".git/config.lock").exists()


def test_routine_git_commands_produce_no_finding(project):
    project.start_all().run_shell(f"""
        git init -q --bare ../remote; git remote add origin ../remote; git push -qu origin main
        for n in 1 2 3 4 5; do git clone -q . c$n; git init -q i$n; git -C c$n checkout -qb t; done
        git config user.name 'A B'; git config remote.origin.gh-resolved base
        git remote add up git@example.test:a/b.git; git remote add web https://example.test/a
        git switch -qc topic; git config branch.topic.gh-merge-base main; git push -qu origin topic
        {ADD_SUBMODULE} git submodule -q update --init; git mv lib/s lib/t; git commit -qm t
        git worktree add -q w; git -C w sparse-checkout set lib; git worktree add -q ../outside
        git clone -q --no-local --filter=blob:none --sparse . partial
        git rebase -q -X ours main; git stash -q; git gc -q; git init -q
        git config alias.co checkout; git config pull.rebase true; git config commit.gpgsign false
    """)
    assert project.get_findings_when_idle() == []
    assert project.run_shell("find . -name '*clide*'") == ""


def test_directory_without_repository_is_not_modified(tmp_path):
    project = WatchedProject(tmp_path).start_all()
    project.stop_all()
    assert os.listdir(project.root) == []


def test_hook_is_detected_after_event_queue_overflow(project):
    project.start_all().pause_watcher()
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for _ in range(int(limit.read()) // 2 + 1):
            (project.root / "n").touch()
            (project.root / "n").unlink()
    project.run_shell(f"git init -q late; cd late; {ADD_HOOK}")
    project.resume_watcher()
    project.wait_for_findings()
    assert not project.runs_marker(f"cd late; {COMMIT}")


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [
        (
            "def raise_limit(*_): raise OSError(28, '')\nInotify.add_watch = raise_limit",
            "max_user_watches",
        ),
        ("Inotify.wait_for_events = lambda *_: False", "reports no changes"),
    ],
)
def test_inotify_failure_is_reported_and_scans_continue(project, fault, expected_message):
    project.start_box()
    project.start_watcher(
        f"from clide.lib.workspace.inotify import Inotify\n{fault}\n{SHORT_TICK_PRELUDE}"
    )
    assert expected_message in project.send_request("health")["problem"]
    project.run_shell(f"git init -q late; cd late; {ADD_HOOK}")
    project.wait_for_findings()
    assert not project.runs_marker(f"cd late; {COMMIT}")


@pytest.mark.slow
def test_finding_limit_evicts_no_finding(project):
    project.run_shell("cp $MARK .git/hooks/pre-push")
    project.start_all().run_shell("echo first > .git/hooks/update")
    project.wait_for_findings()
    project.run_shell("""
        mkdir -p f{1..600}/{objects,refs,hooks}
        for f in f*; do echo $f > $f/hooks/update; echo ref: refs/heads/a > $f/HEAD; done
    """)
    wait_until(lambda: project.run_shell("find f* -name update") == "")
    project.run_shell("rm .git/hooks/pre-push")
    first, *_, missing, overflow = project.wait_for_findings(502)
    assert (first["text"], missing["path"]) == ("first\n", ".git/hooks/pre-push")
    assert overflow["what"].startswith("101 more")
    assert project.run_shell("cat f*/hooks/.update.* | wc -l") == "600\n"


def test_overlong_gitfile_is_quarantined_without_being_resolved(project):
    (project.root / "d").mkdir()
    project.start_all()
    (project.root / "d/.git").write_text("gitdir: " + "a/" * 400_000)
    assert project.wait_for_findings()[0]["path"] == "d/.git"


def test_health_reports_directory_over_max_depth(project):
    project.start_box()
    project.start_watcher(SHORT_TICK_PRELUDE)
    project.run_shell(f"mkdir -p {'d/' * 140}")
    assert "128 directories deep" in wait_until(lambda: project.send_request("health")["problem"])
    project.run_shell("rm -r d")
    wait_until(lambda: project.send_request("health")["problem"] is None)


def test_health_reports_watcher_lag(project):
    project.start_box()
    project.start_watcher("watcher._MAX_LAG_SECONDS = 0.05; watcher._DEBOUNCE_SECONDS = 60")
    project.run_shell(ADD_HOOK)
    assert "fallen behind" in wait_until(lambda: project.send_request("health")["problem"])
