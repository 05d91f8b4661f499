import os
import subprocess

import pytest

from clide.host.cli import process
from clide.host.cli.startup import project_acl
from clide.util.errors import ClideError


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A project whose owner is treated as a system account, so that the test needs no root."""
    monkeypatch.setattr(project_acl, "MIN_REGULAR_UID", os.getuid() + 1)
    monkeypatch.setattr(process, "prefix_with_sudo", lambda command: command)
    monkeypatch.setenv("CI", "true")
    directory = tmp_path / "it's a $project"
    (directory / "src").mkdir(parents=True)
    (directory / "src/main.c").touch(0o600)
    (directory / "-x").touch(0o644)
    return directory


def read_acls(path):
    return subprocess.check_output(["getfacl", "-RPpn", path], text=True)


def run_undo_command(capsys):
    command = capsys.readouterr().err.partition("To undo that: ")[2]
    subprocess.run(["sh", "-c", command], check=True)


def test_acl_grants_write_without_execute_on_existing_and_new_files(project):
    project_acl.ensure_agent_access(project)
    (project / "src/new.c").touch()
    assert "user:1000:rw-\n" in read_acls(project / "src/main.c")
    assert "user:1000:rw" in read_acls(project / "src/new.c")


def test_symlinks_are_not_followed(project, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "key").touch()
    for directory in (project, project / "src"):
        (directory / "to-directory").symlink_to(outside)
        (directory / "to-file").symlink_to(outside / "key")
    before = read_acls(outside)
    project_acl.ensure_agent_access(project)
    assert read_acls(outside) == before


def test_undo_command_restores_modes(project, capsys):
    before = read_acls(project)
    project_acl.ensure_agent_access(project)
    assert read_acls(project) != before
    run_undo_command(capsys)
    assert read_acls(project) == before


def test_undo_command_preserves_existing_acls(project, capsys):
    subprocess.run(["setfacl", "-m", "u:4321:r", project / "src/main.c"], check=True)
    project_acl.ensure_agent_access(project)
    run_undo_command(capsys)
    assert "user:4321:r--" in read_acls(project)
    assert "user:1000:" not in read_acls(project)


def test_project_with_acl_is_not_modified_again(project, install_fake_command):
    project_acl.ensure_agent_access(project)
    calls = install_fake_command("setfacl", "")
    project_acl.ensure_agent_access(project)
    assert calls.read_text() == ""


def test_failed_recursion_leaves_root_directory_without_acl(project, install_fake_command):
    install_fake_command("find", "echo 'Operation not supported' >&2; exit 1")
    with pytest.raises(ClideError, match="chown: Operation not supported"):
        project_acl.ensure_agent_access(project)
    assert "user:1000:" not in read_acls(project)


def test_project_of_regular_user_is_not_modified(project, monkeypatch):
    monkeypatch.setattr(project_acl, "MIN_REGULAR_UID", os.getuid())
    project_acl.ensure_agent_access(project)
    assert "user:1000:" not in read_acls(project)
