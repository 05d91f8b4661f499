import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from clide.host.cli import projects
from clide.host.cli.compose import Compose, read_public_assignments
from clide.host.cli.startup import managed_projects, up, workspace
from clide.settings import envfile
from clide.util.errors import InvalidSettingsError, NotFoundError, PermissionDeniedError


@pytest.fixture
def workspaces(open_checkout):
    directories = [open_checkout.parent / name for name in ("one/My $app", "two/My $app")]
    for directory in directories:
        (directory / "src").mkdir(parents=True)
    return directories


def test_projects_have_distinct_names_images_networks_and_ports(workspaces, monkeypatch):
    for name in ("COMPOSE_PROJECT_NAME", "COMPOSE_FILE", "TTYD_PORT", "PROJECT_DIR"):
        monkeypatch.setenv(name, "meant-for-another-app")
    one, two = (
        Compose(managed_projects.find_or_create_project(directory)) for directory in workspaces
    )
    assert [one.get_workspace(), two.get_workspace()] == workspaces
    assert one.name != two.name
    assert one.get_image_name("web") != two.get_image_name("web")
    assert one.get_box_networks().isdisjoint(two.get_box_networks())
    assert one.model["services"]["caddy"]["ports"] != two.model["services"]["caddy"]["ports"]
    assert [file.name for file in workspaces[0].iterdir()] == ["src"]
    assert stat.S_IMODE(projects.get_config_directory().stat().st_mode) == 0o700


def test_project_is_found_from_subdirectory_ignoring_its_files(workspaces, monkeypatch):
    project = managed_projects.find_or_create_project(workspaces[0])
    monkeypatch.chdir(workspaces[0] / "src")
    Path(".env").touch()
    Path("compose.yaml").touch()
    assert (
        projects.get_selected_project()
        == up.resolve_project(None)
        == managed_projects.find_or_create_project(Path(".."))
        == project
    )
    monkeypatch.chdir(workspaces[1])
    with pytest.raises(NotFoundError, match="No box exists"):
        projects.get_selected_project()


def test_workspace_overlapping_config_directory_is_rejected(open_checkout):
    for directory in (
        open_checkout.parent,
        projects.create_private_directory(projects.get_shared_keys_path().parent),
    ):
        with pytest.raises(InvalidSettingsError, match="keys"):
            managed_projects.find_or_create_project(directory)
    assert projects.list_records() == []


def test_workspace_containing_other_env_file_is_rejected(open_checkout, workspaces):
    projects.save_record(projects.Project(open_checkout), workspaces[0])
    with pytest.raises(InvalidSettingsError, match="another box's"):
        managed_projects.find_or_create_project(open_checkout)


def test_env_file_passed_to_compose_has_no_secrets(open_checkout):
    (open_checkout / ".env").write_text(
        "TTYD_PASS=a$canary\nDATABASE_URL=canary\nexport CLIDE_CPUS=1 #"
        " why\nCLIDE_ALLOWED_HOSTS=a.test\n  half a line\nCOMPOSE_PROJECT_NAME=named\n"
    )
    project = projects.Project(open_checkout)
    assert [line.name for line in read_public_assignments(project)] == [
        "CLIDE_CPUS",
        "COMPOSE_PROJECT_NAME",
    ]
    assert Compose(project).name == "named"
    assert Compose(project).model["services"]["web"]["cpus"] == 1


def test_port_without_address_binds_to_loopback(open_checkout):
    (open_checkout / ".env").write_text("TTYD_PORT=7700\n")
    settings, _ = up.prepare_settings(projects.Project(open_checkout))
    assert not settings.ttyd_port.is_on_all_interfaces


def test_stopped_project_is_listed_and_status_exits_3(run_clide, workspaces):
    up_result = run_clide("up", workspaces[0], "--no-start")
    (row,) = json.loads(run_clide("ls", "--json").stdout)
    assert (row["running"], row["workspace"]) == (False, str(workspaces[0]))
    assert row["settings"] in up_result.stderr
    assert run_clide("status", cwd=workspaces[0]).returncode == 3
    assert run_clide("down", "--delete", cwd=workspaces[0]).returncode == 1
    assert Path(row["settings"]).exists()


def test_piped_key_is_shared_unless_project_has_own_key(run_clide, workspaces):
    project = managed_projects.find_or_create_project(workspaces[0])
    result = run_clide("login", "claude", cwd=workspaces[0], input="sk-ant-oat01-canary\n")
    assert "canary" not in result.stdout + result.stderr
    shared = {"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-canary"}
    assert envfile.parse_env_file(projects.get_shared_keys_path().read_bytes()) == shared
    assert stat.S_IMODE(projects.get_shared_keys_path().stat().st_mode) == 0o600
    run_clide("login", "gh", "--here", cwd=workspaces[0], input="github_pat_first")
    run_clide("login", "github", cwd=workspaces[0], input="github_pat_second")
    assert envfile.parse_env_file(project.env_file.read_bytes())["GH_TOKEN"] == "github_pat_second"
    assert envfile.parse_env_file(projects.get_shared_keys_path().read_bytes()) == shared


@pytest.mark.parametrize(
    ("arguments", "stdin"),
    [(["claude", "sk-canary-123"], ""), (["sk-canary-123"], ""), (["gemini"], "a canary\nb")],
)
def test_key_in_argument_or_malformed_key_is_not_saved_or_printed(run_clide, arguments, stdin):
    result = run_clide("login", *arguments, input=stdin)
    assert result.returncode == 1
    assert "canary" not in result.stdout + result.stderr
    assert not projects.get_shared_keys_path().exists()


def test_login_offers_host_gh_token_with_scopes(open_checkout, install_fake_command, pytestconfig):
    install_fake_command(
        "gh", """[ $2 = token ] && echo gho_canary || echo " - Token scopes: 'repo'" """
    )
    master_fd, slave_fd = os.openpty()
    os.write(master_fd, b"y\n")
    result = subprocess.run(
        [sys.executable, "-m", "clide.cli", "login", "github"],
        cwd=pytestconfig.rootpath,
        stdin=slave_fd,
        capture_output=True,
        text=True,
        check=True,
    )
    os.close(master_fd)
    os.close(slave_fd)
    assert "scopes: 'repo'" in result.stderr
    assert "canary" not in result.stdout + result.stderr
    assert envfile.parse_env_file(projects.get_shared_keys_path().read_bytes()) == {
        "GH_TOKEN": "gho_canary"
    }


def test_completion_suggests_command_names(run_clide, monkeypatch):
    monkeypatch.setenv("_CLIDE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "clide co")
    monkeypatch.setenv("COMP_CWORD", "1")
    assert run_clide().stdout.split() == ["codex", "copilot"]


def test_usage_error_exits_2_and_wrapper_failure_exits_125(run_clide):
    assert run_clide("stauts").returncode == run_clide("exec").returncode == 2
    assert run_clide("--env-file", "nowhere/.env", "exec", "true").returncode == 125


def test_entry_point_imports_no_slow_library(pytestconfig):
    program = "import sys, clide.cli; print(*sys.modules)"
    module_names = subprocess.check_output(
        [sys.executable, "-c", program], cwd=pytestconfig.rootpath
    )
    assert {b"typer", b"pydantic", b"dotenv"}.isdisjoint(module_names.split())


def test_symlink_out_of_workspace_is_rejected(workspaces, monkeypatch):
    managed_projects.find_or_create_project(workspaces[0])
    link = workspaces[0] / "docs"
    link.symlink_to(workspaces[1])
    monkeypatch.chdir(link)
    monkeypatch.setenv("PWD", str(link))
    for path in (None, link):
        with pytest.raises(PermissionDeniedError, match="A symlink in a workspace points to"):
            up.resolve_project(path)


def test_settings_inside_other_workspace_are_rejected(workspaces):
    managed_projects.find_or_create_project(workspaces[0])
    with pytest.raises(InvalidSettingsError, match="another box's workspace"):
        workspace.validate_workspace(workspaces[1], workspaces[0] / "clide")
