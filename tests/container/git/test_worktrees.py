import pytest

from clide.host.verify.waiting import wait_until


@pytest.mark.parametrize(
    "command",
    [
        "git worktree prune",
        "cd /; /usr/bin/git -C workspace worktree prune --expire now",
        "git -c gc.worktreePruneExpire=now gc -q",
        "git -c alias.tidy='worktree prune' tidy",
        "git -c alias.tidy='!git worktree prune' tidy",
        "git worktree repair",
        "! git worktree remove --force side",
    ],
)
def test_host_worktrees_survive(host, command):
    host.run("echo staged > ../side/new; git -C ../side add new")
    expected = host.run("git worktree list --porcelain")
    host.run_in_box(command)
    assert host.run("git worktree list --porcelain") == expected
    assert host.run("git -C ../side status --short") == "A  new"
    assert host.run("git -C trees/inner branch --show-current") == "inner"


def test_host_worktree_inside_project_works_in_box(host):
    host.run("git worktree add -q trees/late")
    wait_until(lambda: host.box.run_as_agent("git -C trees/late status").succeeded)
    host.run_in_box("git -C trees/late commit -q --allow-empty -m from-box")
    assert host.run("git -C trees/late log -1 --format=%s") == "from-box"
    for options in ("", "--porcelain"):
        listing = host.run_in_box(f"git worktree list {options}")
        assert "/workspace/trees/late" in listing
        assert "prunable" not in listing


def test_worktree_made_in_box_works_on_host(host):
    host.run_in_box("git worktree add -q made; git worktree move made trees/made")
    host.run("git worktree prune; git -C trees/made commit -q --allow-empty -m from-host")
    assert f"worktree {host.project}/trees/made\n" in host.run("git worktree list --porcelain")
    assert host.run_in_box("git -C trees/made log -1 --format=%s") == "from-host"
    host.run("git worktree remove trees/made")


def test_worktrees_of_a_nested_repository_work_on_both_sides(cli_host):
    cli_host.run(
        "git init -q nested; cd nested; git commit -q --allow-empty -m first;"
        "git worktree add -q ../by-host"
    )
    cli_host.run_in_box("git -C nested worktree add -q ../by-box; git -C nested worktree prune")
    wait_until(lambda: cli_host.box.run_as_agent("git -C by-host status").succeeded)
    script = "git -C by-host branch --show-current; git -C by-box branch --show-current"
    assert cli_host.run(script) == cli_host.run_in_box(script) == "by-host\nby-box"


def test_host_moves_a_worktree_made_in_box(cli_host):
    cli_host.run_in_box("git worktree add -q trees/moved")
    cli_host.run("git worktree move trees/moved ../moved")
    assert cli_host.run("git -C ../moved branch --show-current") == "moved"


def test_box_removes_and_prunes_its_own_worktrees(host):
    paths = "trees/removed trees/deleted /tmp/removed-outside /tmp/deleted-outside"
    host.run_in_box(f"for path in {paths}; do git worktree add -q $path; done")
    host.run("git worktree prune")
    host.run_in_box(
        "git worktree remove trees/removed; git worktree remove /tmp/removed-outside;"
        "rm -r trees/deleted /tmp/deleted-outside; git worktree prune"
    )
    assert host.run("ls .git/worktrees | grep -c 'removed\\|deleted' || true") == "0"
