import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from clide.host.cli import env_file
from clide.host.cli.compose import Compose
from clide.host.cli.prerequisites import base_image
from clide.host.cli.projects import Project
from clide.host.cli.startup import up
from clide.settings import envfile
from clide.util.errors import InvalidInputError, InvalidSettingsError

ENV_PATH = Path(".env")


@pytest.fixture(autouse=True)
def git_config(open_checkout, monkeypatch):
    file = open_checkout.parent / "gitconfig"
    file.write_text("[user]\nname = Siobhán O'Neill\nemail = s@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(file))
    return file


def read_saved_values():
    return envfile.parse_env_file(env_file.read_content(ENV_PATH))


def test_first_run_writes_quoted_password_and_git_identity():
    settings, _ = up.prepare_settings(Project(Path.cwd()))
    (password,) = re.findall(
        r"(?m)^TTYD_PASS='(\w{32})'$", env_file.read_content(ENV_PATH).decode()
    )
    assert settings.ttyd_pass.get_secret_value() == password
    assert (
        read_saved_values()["GIT_COMMITTER_NAME"]
        == read_saved_values()["GIT_AUTHOR_NAME"]
        == "Siobhán O'Neill"
    )
    assert (
        read_saved_values()["GIT_COMMITTER_EMAIL"]
        == read_saved_values()["GIT_AUTHOR_EMAIL"]
        == "s@example.com"
    )


def test_second_run_leaves_env_file_unchanged(git_config):
    up.prepare_settings(Project(Path.cwd()))
    initial_content = env_file.read_content(ENV_PATH)
    git_config.write_text("[user]\nname = Someone Else\n")
    up.prepare_settings(Project(Path.cwd()))
    assert env_file.read_content(ENV_PATH) == initial_content


def test_unquotable_git_name_is_skipped_with_warning(git_config, capsys):
    subprocess.run(["git", "config", "--global", "user.name", "CORP\\sam"], check=True)
    up.prepare_settings(Project(Path.cwd()))
    assert "GIT_AUTHOR_NAME" not in read_saved_values()
    assert "GIT_AUTHOR_NAME" in capsys.readouterr().err


def test_password_is_generated_for_copied_example(open_checkout):
    ENV_PATH.write_bytes((open_checkout / ".env.example").read_bytes())
    up.prepare_settings(Project(Path.cwd()))
    assert len(read_saved_values()["TTYD_PASS"]) == 32


def test_no_login_is_generated_with_ttyd_no_auth():
    ENV_PATH.write_bytes(b"TTYD_NO_AUTH=true\n")
    up.prepare_settings(Project(Path.cwd()))
    assert env_file.read_content(ENV_PATH) == b"TTYD_NO_AUTH=true\n"


@pytest.mark.parametrize(
    "name", ["my app", "a$HOME", "a$$b", "${x", "a #b", "it's", 'a "b"', "é,ü", "-rf"]
)
def test_compose_mounts_exact_directory_with_special_characters(open_checkout, monkeypatch, name):
    directory = open_checkout.parent / name
    directory.mkdir()
    monkeypatch.setenv("PROJECT_DIR", "/exported/by/the/shell")
    up.prepare_settings(Project(open_checkout), open_checkout.parent / name)
    assert read_saved_values()["PROJECT_DIR"] == str(directory)
    assert Compose(Project(Path.cwd())).get_workspace() == directory


@pytest.mark.parametrize(
    ("relative_path", "cause"),
    [
        ("missing", "not a directory"),
        ("gitconfig", "not a directory"),
        ("a:b", "colon"),
        ("a\\b", "backslash"),
        ("clide", "own .env"),
        ("link-to-clide", "own .env"),
        ("/", "whole file system"),
    ],
)
def test_invalid_workspace_raises_one_line_error_and_writes_nothing(
    open_checkout, relative_path, cause
):
    (open_checkout.parent / "a:b").mkdir()
    (open_checkout.parent / "a\\b").mkdir()
    (open_checkout.parent / "link-to-clide").symlink_to(open_checkout)
    with pytest.raises(
        (InvalidInputError, InvalidSettingsError), match=rf"\A[^\n]*{cause}[^\n]*\Z"
    ):
        up.prepare_settings(Project(open_checkout), open_checkout.parent / relative_path)
    assert not ENV_PATH.exists()


@pytest.mark.parametrize(
    "line", [b"TTYD_PASS=short", b"CLIDE_AGENTS=clod", b"CLIDE_APT_PACKAGES=a;b", b"CLIDE_AGENT=x"]
)
def test_invalid_setting_is_reported_before_writing(line):
    ENV_PATH.write_bytes(line)
    with pytest.raises(InvalidSettingsError, match=line.partition(b"=")[0].decode()):
        up.prepare_settings(Project(Path.cwd()))
    assert env_file.read_content(ENV_PATH) == line


def test_detected_settings_are_saved_for_plain_compose():
    _, requested = up.prepare_settings(Project(Path.cwd()))
    up.save_detected_settings(
        Project(Path.cwd()), requested, replace(requested, base_image=base_image.OFFICIAL_IMAGE)
    )
    assert "CLIDE_BASE_IMAGE" not in read_saved_values()
    resolved = replace(
        requested, base_image=base_image.BOOTSTRAPPED_IMAGE, extra_ca="./extra-ca.pem"
    )
    up.save_detected_settings(Project(Path.cwd()), requested, resolved)
    assert read_saved_values()["CLIDE_BASE_IMAGE"] == "clide-base:trixie"
    assert read_saved_values()["CLIDE_EXTRA_CA"] == "./extra-ca.pem"
