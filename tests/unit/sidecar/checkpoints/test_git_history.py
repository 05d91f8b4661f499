"""Undo on real repositories: no commit becomes unreachable."""

import pytest

from clide.lib.checkpoints import undo_report
from clide.util.errors import ConflictError

INIT = "git init -q --template= -b main ."
COMMIT = 'commit() { echo "$1" > "$1"; git add "$1"; git commit -qm "$1"; }\n'
SUBMODULE = "git -c protocol.file.allow=always submodule -q"


@pytest.fixture
def repository(project):
    run_git(project, f"{INIT}; commit base")
    return project


def run_git(project, script):
    return project.get_output(COMMIT + script)


def list_reachable_commits(project, directory="."):
    """Return the commits that refs and stashes reach, after git has pruned all others."""
    return set(
        run_git(
            project,
            f"cd {directory}; git -c gc.reflogExpire=now -c gc.reflogExpireUnreachable=now"
            " gc -q --prune=now; git fsck --no-dangling >&2;"
            " git rev-list --all $(git stash list --format=%H)",
        ).split()
    )


def describe_preview(project, **fields):
    preview = project.send_request("preview", **fields)
    return undo_report.describe_preview(preview, list_all=False, hint="")


@pytest.mark.parametrize(
    "script",
    [
        "commit a",
        "commit a; git gc -q",
        "git commit -q --amend -m amended",
        "git checkout -qb feature; commit a; git checkout -q main; commit b",
        "git checkout -q --detach; commit a",
        "commit a; git tag -a v2 -m v2; git reset -q --hard HEAD~",
        "commit a; git tag -f v1; git reset -q --hard HEAD~",
        "git branch -qD old; git checkout -qb old/nested; commit a",
        "git branch -qD dir/old; git checkout -qb dir; commit a; git pack-refs --all",
        "git branch -m renamed; commit a",
        "echo 1 > base; git stash -q; echo 2 > base; git stash -q",
        "commit a; git notes add -m note",
        f"rm -rf .git; {INIT}; commit a",
    ],
)
def test_commits_stay_reachable_and_the_work_tree_matches_head(repository, script):
    run_git(repository, "git tag v1; git branch old; git branch dir/old")
    old_refs = run_git(repository, "git for-each-ref").splitlines()
    repository.take_run_checkpoint()
    run_git(repository, script)
    expected = set(run_git(repository, "git rev-list --all $(git stash list --format=%H)").split())
    assert repository.send_request("undo")["left"] == []
    assert repository.send_request("undo")["undone"] == 0
    assert run_git(repository, "git status --porcelain --branch; ls") == "## main\nbase"
    assert set(old_refs) <= set(run_git(repository, "git for-each-ref").splitlines())
    assert expected <= list_reachable_commits(repository)


def test_new_branches_tags_and_reflog_entries_are_retained(repository):
    repository.take_run_checkpoint()
    run_git(repository, "commit a; git branch mine; git tag v2; commit b; git reset -q --hard @~")
    tip, reflog = (
        run_git(repository, f"git {args}") for args in ("rev-parse @", "log -g --format=%H")
    )
    repository.send_request("undo")
    assert run_git(repository, "git rev-parse mine v2 @{1} HEAD@{1}").split() == [tip] * 4
    assert run_git(repository, "git log -g --format=%H").endswith(reflog)


def test_dropped_stash_is_restored_below_new_stash(repository):
    run_git(repository, "echo 1 > base; git stash push -qm old")
    repository.take_run_checkpoint()
    run_git(repository, "git stash drop -q; echo 2 > base; git stash push -qm new")
    repository.send_request("undo")
    assert run_git(repository, "git stash list --format=%s") == "On main: new\nOn main: old"


def test_first_commit_of_an_empty_repository_moves_to_a_backup_branch(project):
    run_git(project, INIT)
    project.take_run_checkpoint()
    run_git(project, "commit a")
    project.send_request("undo")
    assert run_git(project, "git status --porcelain; git log --format=%s before-undo/main") == "a"


def test_undoing_an_undo_restores_the_branch(repository):
    repository.take_run_checkpoint()
    tip = run_git(repository, "commit a; git rev-parse HEAD")
    repository.send_request("undo", id=repository.send_request("undo")["saved"])
    assert run_git(repository, "git status --porcelain; git rev-parse HEAD") == tip
    assert run_git(repository, "git branch --format='%(refname:short)'") == "before-undo/main\nmain"


@pytest.mark.parametrize(
    ("setup", "script", "directory"),
    [
        (f"mkdir sub; cd sub; {INIT}; commit x", "cd sub; commit a", "sub"),
        (":", f"mkdir sub; cd sub; {INIT}; commit a", "sub"),
        (f"{SUBMODULE} add ../outside sub", "cd sub; git checkout -q --detach; commit a", "sub"),
        (":", f"{SUBMODULE} add ../outside sub; cd sub; commit a", "sub"),
        ("git worktree add -q --detach sub", "cd sub; commit a", "sub"),
        (":", "git worktree add -q --detach sub; cd sub; commit a", "sub"),
        ("git clone -q --bare . bare", "commit a; git push -q ./bare main", "bare"),
    ],
)
def test_commit_in_a_nested_repository_stays_reachable(repository, setup, script, directory):
    run_git(repository, f"(cd ../outside; {INIT}; commit upstream); {setup}")
    repository.take_run_checkpoint()
    commit_id = run_git(repository, f"{script}; git rev-parse HEAD")
    assert any(commit_id[:7] in line for line in describe_preview(repository))
    assert repository.send_request("undo")["left"] == []
    assert not (repository.root / directory / "a").exists()
    assert commit_id in list_reachable_commits(repository, directory)


@pytest.mark.parametrize("is_new", [False, True])
def test_worktree_outside_the_project_keeps_its_branch_and_index(repository, is_new):
    add_worktree = "git worktree add -q ../outside/side"
    run_git(repository, ":" if is_new else add_worktree)
    repository.take_run_checkpoint()
    run_git(repository, f"{add_worktree if is_new else ':'}; cd ../outside/side; commit a")
    repository.send_request("undo")
    assert run_git(repository, "cd ../outside/side; git status -s; git log -1 --format=%s") == "a"


def test_remote_tracking_branch_is_not_reset(repository):
    run_git(repository, "git init -q --bare ../outside; git remote add origin ../outside")
    run_git(repository, "git push -q origin main")
    repository.take_run_checkpoint()
    tip = run_git(repository, "commit a; git push -q origin main; git rev-parse HEAD")
    repository.send_request("undo")
    assert run_git(repository, "git rev-parse origin/main") == tip


@pytest.mark.parametrize("path", [".git", ".git/refs/heads/main", ".git/objects"])
def test_selecting_a_part_of_the_git_directory_loses_no_commit(repository, path):
    repository.take_run_checkpoint()
    tip = run_git(repository, "commit a; git rev-parse HEAD")
    repository.send_request("undo", paths=[path])
    assert tip in list_reachable_commits(repository)


def test_refs_to_deleted_objects_are_not_kept(repository):
    before = repository.snapshot_files()
    repository.take_run_checkpoint()
    run_git(repository, "git checkout -qb broken; commit a; rm -r .git/objects/??")
    repository.send_request("undo")
    assert run_git(repository, "git fsck >&2; git branch") == "* main"
    assert repository.snapshot_files()[".git/index"] == before[".git/index"]


def test_reftable_refs_are_unchanged_and_reported(repository):
    repository.write_file(".git/reftable/tables.list", b"old")
    repository.take_run_checkpoint()
    repository.write_file(".git/reftable/tables.list", b"new")
    [row] = repository.send_request("undo")["left"]
    assert (row["path"], "reftable" in row["why"]) == (".git", True)
    assert (repository.root / ".git/reftable/tables.list").read_bytes() == b"new"


def test_preview_lists_runs_commits_and_branches_before_files(repository):
    with repository.run_agent("claude"):
        run_git(repository, "commit by-agent")
        repository.take_run_checkpoint("codex")
        run_git(repository, "git branch mine; commit by-user")
        lines = describe_preview(repository)
    user, agent, base = run_git(repository, "git log --format=%h").split()
    assert [line.partition(", started")[0] for line in lines] == [
        "2 agent runs since then, and any edits of your own:",
        "  codex",
        "  claude",
        "Git, in the project's repository:",
        "  2 commits since then, all kept reachable:",
        f"    {user} by-user (Ada)",
        f"    {agent} by-agent (Ada)",
        f"  branch main is reset to {base}; branch before-undo/main keeps {user}",
        "  branch mine stays as it is",
        "Files:",
        "  remove     by-agent",
        "  remove     by-user",
        "  git's own files follow the checkpoint, and no commit is deleted",
    ]
    assert lines[2].endswith("still running")


def test_preview_runs_nothing_that_the_repository_configures(repository):
    repository.take_run_checkpoint()
    marker = repository.outside / "executed"
    run_git(
        repository,
        f"""git commit -q --allow-empty -m "$(printf 'x\\033[2J')"
        printf '#!/bin/sh\\ntouch {marker}\\n' > .git/program; chmod +x .git/program
        for key in core.fsmonitor core.pager gpg.program core.alternateRefsCommand; do
            git config $key "$PWD/.git/program"
        done
        echo '[unterminated' >> .git/config""",
    )
    assert any("x\\x1b[2J" in line for line in describe_preview(repository))
    repository.send_request("undo")
    assert not marker.exists()


def test_head_is_detached_if_a_retained_worktree_has_moved_its_branch(repository):
    base = run_git(repository, "git rev-parse HEAD")
    repository.take_run_checkpoint()
    run_git(repository, "git checkout -qb other; git worktree add -q ../outside/side main")
    run_git(repository, "cd ../outside/side; commit a")
    repository.send_request("undo")
    assert run_git(repository, "git status --porcelain; git rev-parse HEAD") == base


def test_retained_worktree_follows_its_branch_to_the_backup(repository):
    run_git(repository, "git branch w")
    repository.take_run_checkpoint()
    run_git(repository, "git branch -qD w; git worktree add -q -b w/x ../outside/side")
    run_git(repository, "cd ../outside/side; commit a")
    repository.send_request("undo")
    assert run_git(repository, "cd ../outside/side; git status -sb") == "## before-undo/w/x"


def test_history_that_was_deepened_stays_reachable(project):
    run_git(project, f"cd ../outside; {INIT}; commit a; commit b")
    run_git(project, f"git clone -q --template= --depth=1 file://{project.outside} .")
    project.take_run_checkpoint()
    run_git(project, "git fetch -q --unshallow")
    project.send_request("undo")
    assert len(list_reachable_commits(project)) == 2


def test_config_required_by_partial_fetch_is_retained(repository):
    run_git(repository, f"cd ../outside; {INIT}; commit a; git config uploadpack.allowFilter true")
    repository.take_run_checkpoint()
    run_git(repository, f"git remote add up file://{repository.outside}")
    run_git(repository, "git fetch -q --filter=blob:none up")
    assert [row["path"] for row in repository.send_request("undo")["left"]] == [".git/config"]
    assert len(list_reachable_commits(repository)) == 2


def test_preview_lists_changed_config_and_undo_retains_annexed_content(repository):
    repository.take_run_checkpoint()
    run_git(repository, "git config user.email new@example.com")
    repository.write_file(".git/annex/objects/key")
    assert "  revert     .git/config" in describe_preview(repository)
    repository.send_request("undo")
    assert (repository.root / ".git/annex/objects/key").exists()


def test_undo_changes_nothing_while_git_holds_a_prepared_index(repository):
    repository.take_run_checkpoint()
    run_git(repository, "echo edit > base; cp .git/index .git/index.lock")
    with pytest.raises(ConflictError, match=r"\.git/index\.lock"):
        repository.send_request("undo")
    assert run_git(repository, "cat base") == "edit"


def test_selecting_a_submodule_restores_its_head_too(repository):
    run_git(repository, f"(cd ../outside; {INIT}; commit up); {SUBMODULE} add ../outside sub")
    repository.take_run_checkpoint()
    commit_id = run_git(repository, "cd sub; commit a; git rev-parse HEAD")
    repository.send_request("undo", paths=["sub"])
    assert run_git(repository, "cd sub; git status --porcelain") == ""
    assert commit_id in list_reachable_commits(repository, "sub")
