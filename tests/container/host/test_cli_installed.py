"""The installed `clide` command, run from directories outside the checkout."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from clide.host.cli import env_file
from clide.host.verify.waiting import wait_until
from scripts.lab_images import CA_BUNDLE
from tests.lab import editor
from tests.lab.box import CLI, ENVIRONMENT
from tests.paths import PROJECT

pytestmark = pytest.mark.slow
UV = [sys.executable, "-m", "uv", "--quiet"]


class CliUser:
    def __init__(self, directory, new_box, exit_stack):
        self.directory, self._create_box, self._exit_stack = directory, new_box, exit_stack
        self.command = CLI
        self.environment = ENVIRONMENT | {
            "XDG_CONFIG_HOME": str(directory / "config"),
            "PYTHONPATH": str(PROJECT),
        }

    def install_cli(self, create_source):
        del self.environment["PYTHONPATH"]
        uv_directories = {
            "UV_TOOL_DIR": self.directory / "tools",
            "UV_TOOL_BIN_DIR": self.directory / "bin",
        }
        install = [*UV, "tool", "install", f"--python={sys.executable}", create_source]
        subprocess.run(install, env=ENVIRONMENT | uv_directories, cwd=self.directory, check=True)
        self.command = [self.directory / "bin/clide"]

    def run_cli(self, directory, *arguments, input="", check=True):  # noqa: A002 - as in subprocess
        result = subprocess.run(
            [*self.command, *arguments],
            cwd=directory,
            env=self.environment,
            input=input,
            capture_output=True,
            text=True,
            check=False,
        )
        assert not (check and result.returncode), result.stderr[-3000:]
        return result

    def create_project(self, name):
        """Create a project and attach it to the lab network before its first start."""
        directory, template_box = self.directory / name, self._create_box()
        (directory / "src").mkdir(parents=True)
        file = Path(
            json.loads(self.run_cli(directory, "up", "--no-start", "--json").stdout)["settings"]
        )
        # A managed project builds its own image tags.
        override = (template_box.directory / "compose.override.yaml").read_text()
        override = re.sub(r"(?m)^( +)image: .*", r"\1pull_policy: never", override)
        file.with_name("compose.override.yaml").write_text(override)
        ca_bundle = CA_BUNDLE.read_bytes() + b"\n"
        file.with_name("ca.pem").write_bytes(
            ca_bundle + (template_box.directory / "lab-ca.pem").read_bytes()
        )
        # The assigned port may belong to a stopped box of the user's.
        changes = {"CLIDE_EXTRA_CA": "ca.pem", "TTYD_PORT": template_box.env["TTYD_PORT"]}
        file.write_bytes(env_file.set_values(file.read_bytes(), changes))
        self._exit_stack.callback(self.run_cli, directory, "down", "--delete", "--yes")
        return directory


@pytest.fixture
def user(tmp_path, create_box):
    with ExitStack() as exit_stack:
        yield CliUser(tmp_path.resolve(), create_box, exit_stack)


def build_wheel(directory):
    subprocess.run([*UV, "build", f"--out-dir={directory}/dist", PROJECT], check=True)
    return next(directory.glob("dist/*.whl"))


def create_git_source(directory):
    repository = directory / "clide.git"
    subprocess.run(["git", "init", "--quiet", "--bare", repository], check=True)
    git = ["git", f"--git-dir={repository}", f"--work-tree={PROJECT}"]
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "add", "--all"], cwd=PROJECT, check=True)
    subprocess.run([*git, *author, "commit", "--quiet", "--no-gpg-sign", "-m", "All"], check=True)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("create_source", [build_wheel, create_git_source])
def test_installed_cli_builds_and_runs_box_from_any_directory(user, create_source):
    user.install_cli(create_source(user.directory))
    (record,) = user.directory.glob("tools/clide/lib/*/site-packages/clide-*.dist-info/RECORD")
    installed = {line.partition("/")[0] for line in record.read_text().splitlines()}
    assert installed == {"clide", record.parent.name, ".."}
    directory = user.create_project("my app")
    result = user.run_cli(
        directory / "src", "exec", "sh", "-c", "cat >made; pwd", input="by the agent"
    )
    assert (result.stdout, (directory / "src/made").read_text()) == (
        "/workspace/src\n",
        "by the agent",
    )
    assert f"Settings: {user.directory}/config/clide/projects/my-app-" in result.stderr
    assert [file.name for file in directory.iterdir()] == ["src"]


def test_two_projects_share_only_keys(lab, user):
    first_project, second_project = user.create_project("one"), user.create_project("two")
    urls = {
        json.loads(user.run_cli(directory, "up", "--json").stdout)["url"]
        for directory in (first_project, second_project)
    }
    assert len(urls) == 2
    projects = json.loads(user.run_cli(user.directory, "ls", "--json").stdout)
    assert [row["running"] for row in projects] == [True, True]

    def run_succeeds(directory, script):
        return user.run_cli(directory, "exec", "sh", "-c", script, check=False).returncode == 0

    user.run_cli(first_project, "allow", "allowed.test")
    fetch = "curl --fail http://allowed.test/ && touch ~/mark"
    assert (run_succeeds(first_project, fetch), run_succeeds(second_project, fetch)) == (
        True,
        False,
    )
    assert not run_succeeds(second_project, "test -e ~/mark")

    user.run_cli(first_project, "login", "gemini", input="AIza-canary-shared")
    wait_until(lambda: "GEMINI_API_KEY" in user.run_cli(second_project, "status").stdout)
    assert not run_succeeds(second_project, "cat /etc/clide/private/shared/keys.env")

    # The worst case: both are on one network, and the address is allowed.
    network_settings = lab.docker.containers.get(f"clide-{projects[1]['name']}-web-1").attrs[
        "NetworkSettings"
    ]
    server = network_settings["Networks"][lab.name]["IPAddress"] + ":8000"
    assert run_succeeds(second_project, "tmux new-session -d python3 -m http.server 8000")
    wait_until(lambda: run_succeeds(second_project, f"curl --fail {server}"))
    user.run_cli(first_project, "allow", server)
    assert not run_succeeds(first_project, f"curl --max-time 3 {server}")


def test_update_rebuilds_and_keeps_home_and_state(lab, user):
    directory = user.create_project("app")
    user.run_cli(directory, "exec", "sh", "-c", "echo kept >~/note")
    user.run_cli(directory, "allow", "allowed.test", "--for", "1h")
    (row,) = json.loads(user.run_cli(directory, "ls", "--json").stdout)

    def get_image_id():
        return lab.docker.containers.get(f"clide-{row['name']}-web-1").attrs["Image"]

    locked_image = get_image_id()
    user.run_cli(directory, "update")
    updated_image = get_image_id()
    assert updated_image != locked_image
    script = "cat ~/note; curl -sfo /dev/null http://allowed.test/ && claude --version"
    assert user.run_cli(directory, "exec", "sh", "-c", script).stdout.startswith("kept\n")
    user.run_cli(directory, "up")
    assert get_image_id() == updated_image


@pytest.mark.exclusive  # test_verify_command.py expects no other `clide verify` lab.
def test_installed_cli_runs_doctor_and_verify_with_shared_key(user):
    user.install_cli(build_wheel(user.directory))
    directory = user.create_project("app")
    user.run_cli(directory, "login", "gemini", input="AIza-shared-by-all")
    user.run_cli(directory, "exec", "true")
    assert json.loads(user.run_cli(directory, "doctor", "--json").stdout)["ok"]
    report = json.loads(user.run_cli(directory, "verify", "--json").stdout)
    assert any("becomes GEMINI_API_KEY" in check["check"] for check in report["checks"])
    assert (report["ok"], report["left_out"]) == (True, [])
    user.run_cli(directory, "status")


def test_agent_hooks_stay_in_box_and_box_starts_after_git_directory_is_removed(user):
    directory = user.create_project("repository")
    subprocess.run(["git", "init", "--quiet", directory], check=True)
    (directory / ".git/hooks/pre-commit").write_text("#!/bin/sh\necho the users hook\n")
    (directory / ".git/hooks/pre-commit").chmod(0o755)

    def run_as_agent(script):
        return user.run_cli(
            directory, "exec", "sh", "-c", f"exec 2>&1; {script}", check=False
        ).stdout

    assert run_as_agent("echo x > .git/hooks/pre-push") == ""
    assert not list(directory.glob(".git/hooks/*pre-push"))
    commit = "git -c user.name=T -c user.email=t@example.test commit -q --allow-empty -m m"
    assert run_as_agent(f"git init -q && {commit} && mv .git old") == "the users hook\n"
    user.run_cli(directory, "down")
    assert run_as_agent("ls -A") == "old\nsrc\n"


def test_editor_attaches_to_a_managed_project(lab, user):
    project = user.create_project("edited")
    user.run_cli(project, "exec", "touch", "/tmp/same-box")
    desktop = editor.Desktop(lab, user.directory, project)
    result = desktop.up()
    assert result.succeeded, result.stderr
    assert desktop.run_as_agent("id -un; ls /tmp/same-box").stdout == "clide\n/tmp/same-box\n"
    assert [path.name for path in project.iterdir()] == ["src"]
