"""Commands that edit .env or the shared keys file while another program writes it."""

import io
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from clide.host.cli import box, env_file, projects
from clide.host.cli.commands import allow, deny, login
from clide.host.cli.projects import Project
from clide.host.cli.startup import images, up
from clide.settings import envfile
from clide.util.errors import ConflictError

BASE_CONTENT = b"OPENAI_API_KEY=sk-proj-kept\n"
DELETED_LINE = b"GH_TOKEN=github_pat_deleted\n"
NEW_KEY = "sk-ant-api03-new"


def run_login_command(project, *, here):
    context = type("Context", (), {"args": []})
    login.run_command(context, "anthropic", key=True, here=here)


def record_base_image(project):
    build_config = images.BuildConfig.from_values({})
    up.save_detected_settings(
        project, build_config, replace(build_config, base_image="clide-base:trixie")
    )


# The command, and a setting that it writes.
COMMANDS = {
    "allow": (lambda _: allow.run_command("new.test"), "CLIDE_ALLOWED_HOSTS"),
    "deny": (lambda _: deny.run_command("new.test"), "CLIDE_ALLOWED_HOSTS"),
    "login": (lambda project: run_login_command(project, here=True), "ANTHROPIC_API_KEY"),
    "login-shared": (lambda project: run_login_command(project, here=False), "ANTHROPIC_API_KEY"),
    "up-and-restore": (up.prepare_settings, "TTYD_PASS"),
    "up-findings": (record_base_image, "CLIDE_BASE_IMAGE"),
}


@pytest.fixture
def project(open_checkout, monkeypatch):
    monkeypatch.setattr(box, "find_box", lambda _: None)
    monkeypatch.setattr(sys, "stdin", io.StringIO(NEW_KEY))
    monkeypatch.setenv(projects.ENV_FILE_VARIABLE, str(open_checkout / ".env"))
    return Project(open_checkout)


@pytest.fixture(params=COMMANDS)
def command_case(request, project, monkeypatch):
    """Return the function that runs the command, the file that it edits, and the setting."""
    run_command, setting_name = COMMANDS[request.param]
    path = project.env_file
    if request.param == "login-shared":
        monkeypatch.delenv(projects.ENV_FILE_VARIABLE)
        path = projects.get_shared_keys_path()
        path.parent.mkdir(parents=True)
    return lambda: run_command(project), path, setting_name


def save_in_place(path, content):
    path.write_bytes(content)


def save_by_rename(path, content):
    path.with_name("editor.tmp").write_bytes(content)
    path.with_name("editor.tmp").replace(path)


def test_waits_for_writer_that_truncated_the_file(command_case):
    run_command, path, setting_name = command_case
    with path.open("wb") as redirect:
        writer = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=redirect)
    timer = threading.Timer(0.4, writer.communicate, [BASE_CONTENT])
    timer.start()
    try:
        run_command()
    finally:
        timer.join()
    values = envfile.parse_env_file(path.read_bytes())
    assert values.get("OPENAI_API_KEY") == "sk-proj-kept"
    assert values[setting_name]


@pytest.mark.parametrize("save_file", [save_in_place, save_by_rename])
def test_line_deleted_during_the_command_stays_deleted(command_case, save_file, monkeypatch):
    run_command, path, setting_name = command_case
    path.write_bytes(BASE_CONTENT + DELETED_LINE)
    rewrite_value = env_file.rewrite_value

    def delete_line_then_rewrite(*arguments):
        monkeypatch.setattr(env_file, "rewrite_value", rewrite_value)
        save_file(path, BASE_CONTENT)
        return rewrite_value(*arguments)

    monkeypatch.setattr(env_file, "rewrite_value", delete_line_then_rewrite)
    run_command()
    values = envfile.parse_env_file(path.read_bytes())
    assert "GH_TOKEN" not in values
    assert values["OPENAI_API_KEY"] == "sk-proj-kept"
    assert values[setting_name]


def test_edit_is_reapplied_when_overwritten_before_the_box_reloads(project, monkeypatch):
    """`sed -i` read .env before the command saved it, and renames its result afterwards."""
    project.env_file.write_bytes(BASE_CONTENT + DELETED_LINE)

    class FakeBox:
        def wait_for_boot(self):
            pass

        def run_control_command(self, *_):
            return {"firewall": True, "entries": []}

        def sync_settings(self, content):
            if DELETED_LINE in content:
                save_by_rename(project.env_file, BASE_CONTENT)
                raise ConflictError("The box sees another .env than the one just saved.")

    monkeypatch.setattr(box, "find_box", lambda _: FakeBox())
    allow.run_command("new.test")
    assert project.env_file.read_bytes() == BASE_CONTENT + b"CLIDE_ALLOWED_HOSTS='new.test'\n"
