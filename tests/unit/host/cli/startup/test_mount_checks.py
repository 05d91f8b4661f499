import json
import os
import socket
import subprocess
from pathlib import Path, PurePath

import pytest

from clide.host.cli import projects
from clide.host.cli.startup import extra_mounts
from clide.runtime.extra_mounts import MOUNTS_VARIABLE, ExtraMount, decode_mounts
from clide.settings.model import Settings
from clide.util.errors import InvalidSettingsError, PermissionDeniedError
from clide.util.mounts import Mount
from entrypoint.provision.extra_mounts import require_expected_mounts


@pytest.fixture
def home(tmp_path, monkeypatch):
    directory = tmp_path.resolve() / "user"
    for name in ("code/app/src", "code/shared/sub", "code/lib", "shared", ".ssh", "clide"):
        (directory / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(directory))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(directory / ".config"))
    return directory


def resolve_setting(home, text):
    entries = Settings.from_values({"CLIDE_MOUNTS": text}).clide_mounts
    return extra_mounts.resolve_mounts(entries, home / "code/app", home / "clide")


def test_targets_follow_relative_paths_unless_the_path_is_taken(home):
    (home / "my $docs").mkdir()
    mounts = resolve_setting(home, " ../shared/ :RW,\r\n~/my $docs:ro, ../lib, ~/shared, ../lib,")
    assert [(mount.source, mount.target, mount.is_writable) for mount in mounts] == [
        (f"{home}/code/shared", "/shared", True),
        (f"{home}/my $docs", "/my $docs", False),
        (f"{home}/code/lib", f"/mnt/extra{home}/code/lib", False),
        (f"{home}/shared", f"/mnt/extra{home}/shared", False),
    ]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("/", "whole file system"),
        ("~", "whole home directory"),
        ("~/.ssh", "may hold credentials"),
        ("/etc", "may hold credentials"),
        ("/run", "Docker socket"),
        ("~/clide", "own .env"),
        ("..", "overlaps the project"),
        ("src", "overlaps the project"),
        ("../shared, ../shared/sub", 'overlaps "../shared"'),
        ("../shared, ../shared:rw", 'overlaps "../shared"'),
        ("../absent", "is not a directory"),
        ("../shared ../lib", "separated by commas"),
        ("../shared:/shared", "no other colon"),
        ("../a\tb", "no control character"),
        ("$HOME/shared", "Only ~/ is expanded"),
        ("~other/shared", "Only ~/ is expanded"),
        ("${HOME}/shared", "unexpanded reference"),
        (",".join(map(str, range(17))), "over 16"),
    ],
)
def test_unsafe_or_malformed_mount_is_rejected(home, text, expected_message):
    with pytest.raises(InvalidSettingsError, match=f"^CLIDE_MOUNTS .*{expected_message}"):
        resolve_setting(home, text)


def test_symlink_is_rejected_and_never_followed_by_dot_dot(home):
    (home / "code/link").symlink_to(home / "shared")
    with pytest.raises(InvalidSettingsError, match=f'symlink.*"{home}/shared"'):
        resolve_setting(home, "../link")
    assert resolve_setting(home, "../link/../shared")[0].source == f"{home}/code/shared"


def test_directory_with_a_socket_is_rejected(home, monkeypatch):
    monkeypatch.chdir(home / "code/shared/sub")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("service")
    with pytest.raises(InvalidSettingsError, match='sub/service" is a socket'):
        resolve_setting(home, "../shared")


def test_directories_that_another_box_can_write_are_untrusted(home):
    (other_settings := home / "other").mkdir()
    shared = home / "code/shared"
    projects.save_record(projects.Project(other_settings), home / "shared", {str(shared): True})
    assert resolve_setting(home, "../shared")
    with pytest.raises(InvalidSettingsError, match="could replace"):
        resolve_setting(home, "../shared/sub")
    with pytest.raises(InvalidSettingsError, match=r"another box's \.env"):
        resolve_setting(home, "~/other")
    (shared / "link").symlink_to(home / "code/lib")
    with pytest.raises(PermissionDeniedError, match="agent may have created"):
        projects.require_no_symlink_escape(shared / "link")


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("git config core.hooksPath ../shared/hooks", "../shared"),
        ("git config --global core.hooksPath '~/shared'", "~/shared"),
        ("git config include.path ../../shared/absent", "../shared"),
        ("ln -s ../../../shared/check .git/hooks/pre-commit", "../shared"),
        ("ln -s shared/bashrc ~/.bashrc", "~/shared"),
        ("cd ../shared; git init -q; git config core.hooksPath sub", "../shared/sub"),
        ("git init -q ../shared", "../shared/.git/hooks"),
        ("git init -q --bare ../shared", "../shared"),
    ],
)
def test_directory_that_the_host_runs_can_only_be_read(home, script, path):
    subprocess.run(["sh", "-ec", f"git init -q; {script}"], cwd=home / "code/app", check=True)
    assert not resolve_setting(home, path)[0].is_writable
    with pytest.raises(InvalidSettingsError, match="Remove :rw"):
        resolve_setting(home, f"{path}:rw")


def test_writable_mount_needs_the_projects_owner(home, monkeypatch):
    real_stat = Path.stat

    def stat_with_other_owner(path, **options):
        fields = list(real_stat(path, **options))
        fields[4] += 5000 * (path.name == "shared")
        return os.stat_result(fields)

    monkeypatch.setattr(Path, "stat", stat_with_other_owner)
    with pytest.raises(InvalidSettingsError, match="another owner"):
        resolve_setting(home, "../shared:rw")


def test_overlay_keeps_the_start_of_write_access_until_the_mount_is_removed(home, monkeypatch):
    monkeypatch.setattr(extra_mounts.project_acl, "ensure_agent_access", lambda _: None)
    project, overlay = (
        projects.Project(home / "clide"),
        home / "clide/generated-mounts.compose.yaml",
    )
    projects.save_record(project, home / "code/app")

    def apply_setting(text):
        extra_mounts.update_overlay(project, resolve_setting(home, text), "")
        if not overlay.exists():
            return None
        variables = json.loads(overlay.read_text())["services"]["checkpoints"]["environment"]
        return decode_mounts(variables[MOUNTS_VARIABLE])[0].writable_since

    first_time = apply_setting("../shared:rw")
    assert apply_setting("../shared:rw, ../lib") == first_time
    assert apply_setting("") is None
    assert apply_setting("../shared:rw") > first_time


def test_boot_rejects_a_nested_or_missing_mount():
    mount = ExtraMount("../a", "/srv/a", "/a", True, environments=["node_modules"])
    table = [Mount("8:1", PurePath("/"), PurePath(t)) for t in ("/a", "/a/node_modules", "/a/disk")]
    require_expected_mounts(mount, table[:2])
    with pytest.raises(InvalidSettingsError, match='"disk" is another mount'):
        require_expected_mounts(mount, table)
    with pytest.raises(InvalidSettingsError, match="lacks that mount"):
        require_expected_mounts(mount, [])


@pytest.mark.parametrize("real_source", ["/home/me/.ssh", "/me/.config/gh", "/etc"])
def test_boot_rejects_a_source_that_a_symlink_has_redirected(real_source):
    mount = ExtraMount("../docs", "/home/me/docs", "/docs", False)
    for safe_source in ("/me/docs", "/@/.snapshots/1/snapshot/home/me/docs", "/", "/disk/manuals"):
        require_expected_mounts(mount, [Mount("8:1", PurePath(safe_source), PurePath("/docs"))])
    with pytest.raises(InvalidSettingsError, match="may hold credentials"):
        require_expected_mounts(mount, [Mount("8:1", PurePath(real_source), PurePath("/docs"))])
