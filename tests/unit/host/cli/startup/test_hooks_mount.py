import os

import pytest

from clide.host.cli.startup.hooks_mount import copy_hooks
from clide.runtime.git_layout import GitLayout


@pytest.fixture
def hooks_directory(tmp_path):
    (tmp_path / "outside/hooks").mkdir(parents=True)
    (tmp_path / "outside/hooks/update").write_text("private")
    (tmp_path / "project/.git/hooks").mkdir(parents=True)
    return tmp_path / "project/.git/hooks"


def test_symlink_is_copied_without_its_target(tmp_path, hooks_directory):
    (hooks_directory / "update").symlink_to(tmp_path / "outside/hooks/update")
    (hooks_directory / "pre-push").write_text("mine")
    assert copy_hooks(GitLayout(f"{tmp_path}/project"), tmp_path / "copy")
    assert (tmp_path / "copy/update").is_symlink()
    assert (tmp_path / "copy/pre-push").read_text() == "mine"


@pytest.mark.parametrize(("name", "target"), [(".git", "outside"), (".git/hooks", "outside/hooks")])
def test_symlinked_directory_is_not_mounted(tmp_path, hooks_directory, name, target):
    (tmp_path / "project" / name).rename(tmp_path / "old")
    (tmp_path / "project" / name).symlink_to(tmp_path / target)
    assert not copy_hooks(GitLayout(f"{tmp_path}/project"), tmp_path / "copy")


@pytest.mark.parametrize(("create_file", "name"), [(os.mkfifo, "update"), (os.mknod, "helper.py")])
def test_directory_with_non_hook_file_is_not_mounted(tmp_path, hooks_directory, create_file, name):
    create_file(hooks_directory / name)
    assert not copy_hooks(GitLayout(f"{tmp_path}/project"), tmp_path / "copy")


def test_project_without_repository_has_no_hooks_mount(tmp_path):
    assert not copy_hooks(GitLayout(str(tmp_path)), tmp_path / "copy")
    assert os.listdir(tmp_path) == []


def test_box_hooks_persist_until_the_host_changes_them(tmp_path, hooks_directory):
    copy = tmp_path / "copy"
    for name in ("pre-commit", "pre-push", "post-merge"):
        (hooks_directory / name).write_text("host")
    assert copy_hooks(GitLayout(f"{tmp_path}/project"), copy)
    for name in ("pre-commit", "commit-msg"):
        (copy / name).write_text("box")
    (copy / "pre-push").unlink()
    (copy / "pre-push").symlink_to(tmp_path / "outside/hooks/update")
    (hooks_directory / "pre-push").write_text("changed")
    (hooks_directory / "post-merge").unlink()
    assert copy_hooks(GitLayout(f"{tmp_path}/project"), copy)
    contents = {path.name: path.read_text() for path in copy.iterdir()}
    assert contents == {"pre-commit": "box", "commit-msg": "box", "pre-push": "changed"}
    assert (tmp_path / "outside/hooks/update").read_text() == "private"


@pytest.mark.parametrize("is_main_checkout", [False, True])
def test_link_to_a_tracked_script_resolves_in_box(tmp_path, hooks_directory, is_main_checkout):
    checkout = hooks_directory.parents[1]
    (hooks_directory / "pre-push").symlink_to(checkout / "scripts/check")
    (hooks_directory / "pre-commit").symlink_to("../../scripts/check")
    layout = GitLayout(str(checkout))
    if is_main_checkout:
        layout = GitLayout(
            f"{tmp_path}/outside",
            str(hooks_directory.parent),
            f"{hooks_directory.parent}/worktrees/a",
        )
    assert copy_hooks(layout, tmp_path / "copy")
    targets = [str(path.readlink()) for path in (tmp_path / "copy").iterdir()]
    assert targets == ["/workspace/scripts/check"] * 2
