import os
import pkgutil
import re
import subprocess
import sys
import tomllib

import pytest

from clide import cli
from clide.host.cli import commands, passthrough, projects
from clide.util import console
from clide.util.errors import InvalidInputError, NotFoundError
from tests.lab.cli_arguments import HUGE_NUMBER, UNDECODABLE_TEXT


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["log", "-n", HUGE_NUMBER], "--lines is out of range"),
        (["logs", "--tail", HUGE_NUMBER], "--tail is out of range"),
        (["checkpoints", "skipped", "--", f"-{HUGE_NUMBER}"], "ID is out of range"),
        (["log", "--host", UNDECODABLE_TEXT], "--host contains bytes that are not valid"),
        (["hooks", "trust", "1", UNDECODABLE_TEXT], "ID contains bytes that are not valid"),
        (["relay", "token", "add", UNDECODABLE_TEXT], "NAME contains bytes that are not valid"),
        # A file name can hold any bytes, so these get as far as looking for the box.
        (["undo", UNDECODABLE_TEXT], "No box exists"),
        (["backup", UNDECODABLE_TEXT], "No box exists"),
    ],
)
@pytest.mark.usefixtures("open_checkout")
def test_argument_is_checked_before_the_command_runs(arguments, expected_message):
    with pytest.raises((InvalidInputError, NotFoundError), match=expected_message):
        cli._dispatch_command(arguments)


def test_undecodable_key_on_stdin_prints_one_line_error(run_clide, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii:strict")
    result = run_clide("login", "openai", input="sk-proj-café-0123456789")
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
    assert not projects.get_shared_keys_path().exists()


@pytest.mark.parametrize("command", ["up", "backup"])
def test_symlink_loop_prints_one_line_error(run_clide, open_checkout, command):
    (loop := open_checkout.parent / "loop").symlink_to("loop")
    result = run_clide("--env-file", loop / ".env", command, loop)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr


def test_help_lists_every_command_once_under_a_heading_with_its_full_summary(run_clide):
    help_text = run_clide("--help").stdout
    _, *sections = help_text.partition("\nOptions:\n")[2].split("\n\n")
    names_by_heading = {
        section.partition(":\n")[0]: re.findall(r"^  (\w+)", section, re.MULTILINE)
        for section in sections
    }
    assert names_by_heading["Manage the box"][:2] == ["up", "down"]
    assert {"exec", "claude", "run"} <= set(names_by_heading["Work in the box"])
    module_names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    listed_names = [name for names in names_by_heading.values() for name in names]
    assert sorted(listed_names) == sorted([*module_names, *passthrough.get_summaries()])
    command_list = " ".join(" ".join(sections).split())
    assert "Stop the box. The project's files are not modified." in command_list
    assert "..." not in command_list.replace("[ARGUMENT...]", "")


def test_version_of_checkout_comes_from_pyproject(run_clide, pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    result = run_clide("--version")
    assert (result.returncode, result.stdout) == (0, f"clide {project['version']}\n")


@pytest.mark.slow
def test_version_of_installed_wheel_matches_its_file_name(tmp_path, pytestconfig):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    build_command = [*uv, "build", "--wheel", f"--out-dir={tmp_path}", pytestconfig.rootpath]
    subprocess.run(build_command, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    options = ["--no-deps", f"--python={sys.executable}", f"--target={tmp_path}/site"]
    subprocess.run([*uv, "pip", "install", *options, wheel], check=True)
    output = subprocess.check_output(
        [tmp_path / "site/bin/clide", "--version"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        text=True,
    )
    assert output == f"clide {wheel.name.split('-')[1]}\n"


def test_completion_suggests_nested_subcommand(pytestconfig):
    completion_variables = {"COMP_WORDS": "clide relay token re", "COMP_CWORD": "3"}
    result = subprocess.run(
        [sys.executable, "-m", "clide.cli"],
        env=os.environ | completion_variables | {"_CLIDE_COMPLETE": "complete_bash"},
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stdout.split() == ["revoke"]


def test_missing_file_error_has_path_and_no_errno():
    error = FileNotFoundError(2, "No such file or directory", "box.zip")
    assert console.describe_error(error).startswith("No such file or directory: 'box.zip'.")
