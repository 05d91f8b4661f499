"""What a command that is not installed leads to: a hint, a download, or neither."""

import subprocess
import sys

import pytest

from clide.agent.toolchains import store, version_files
from clide.agent.toolchains.__main__ import is_probe
from clide.agent.toolchains.missing_commands import describe_provider
from clide.agent.toolchains.model import Requirement
from clide.catalog.toolchains import find_toolchain, load_toolchain


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "get_home_directory", lambda: tmp_path / "home")

    def write_executable_file(name, text=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    return write_executable_file


@pytest.mark.parametrize(
    ("name", "text", "expected_ending"),
    [
        ("home/.tool/bin/tool", "", "home/.tool/bin/tool ~/.local/bin/"),
        ("node_modules/.bin/tool", "", "node_modules/.bin/tool"),
        ("package.json", '{"packageManager": "tool@1.0.0"}', "the hosts that were denied."),
        ("package.json", '{"packageManager": "other@1.0.0"}', "clide install tool"),
        ("mise.toml", 'tools."npm:@a/tool" = "1.2"', "npm install --global @a/tool@1.2"),
        ("mise.toml", 'tools."pipx:tool" = "latest"', "pipx install tool"),
        ("mise.toml", 'tools."go:a.test/tool" = "1.2"', "go install a.test/tool@v1.2"),
        ("mise.toml", 'tools."go:a.test/tool" = "latest"', "go install a.test/tool@latest"),
        ("mise.toml", 'tools."cargo:tool" = "1;id"', "cargo install 'tool@1;id'"),
    ],
)
def test_hint_names_the_provider(tmp_path, write_file, name, text, expected_ending):
    write_file(name, text)
    assert describe_provider("tool", tmp_path / "app").endswith(expected_ending)


def test_package_manager_field_pins_nub(tmp_path, write_file):
    nub = load_toolchain("nub")
    write_file("package.json", '{"packageManager": "nub@0.11.6"}')
    files = version_files.find_files(nub, tmp_path)
    assert version_files.find_requirement(nub, files) == Requirement("0.11.6")


def test_version_check_of_another_package_manager_is_a_probe(tmp_path, write_file):
    bun = load_toolchain("bun")
    write_file("package.json", "{}")
    assert is_probe(bun, "bun", version_files.find_files(bun, tmp_path), ["--version"])
    write_file("bun.lock", "{}")
    files = version_files.find_files(bun, tmp_path)
    assert not is_probe(bun, "bun", files, ["--version"])
    assert version_files.find_requirement(bun, files) is None


@pytest.mark.parametrize(
    ("caller_arguments", "expected_output"),
    [("env use 3.11", "False"), ("--python=3.11.4", "False"), ("env use 3.12", "True")],
)
def test_query_of_the_requested_python_is_no_probe(caller_arguments, expected_output):
    code = (
        "from clide.agent.toolchains.languages import python;"
        " print(python.is_probe('python3.11', ['-EsSc', 'pass']))"
    )
    caller = ["sh", "-c", '"$0" -c "$1"; :', sys.executable, code, *caller_arguments.split()]
    assert subprocess.check_output(caller, text=True).strip() == expected_output


@pytest.mark.parametrize(
    ("command_line", "is_expected"),
    [
        *((text, True) for text in ("go env GOPATH", "ruby -v", "rustc --print sysroot")),
        *((text, False) for text in ("hatch env create", "tox -v", "cargo -v new app")),
    ],
)
def test_only_a_query_is_a_probe(command_line, is_expected):
    command, *arguments = command_line.split()
    assert is_probe(find_toolchain(command), command, [], arguments) == is_expected
