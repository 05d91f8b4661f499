"""Isolates the tests from the box that the user runs from this checkout."""

import os
import tomllib
from fnmatch import fnmatchcase

import pytest

from clide.host.cli import projects, standalone_relay
from clide.host.cli.imports import refresh
from tests.paths import PROJECT

_SETTING_PREFIXES = ("CLIDE_", "TTYD_", "CADDY_", "COMPOSE_", "PROJECT_DIR")
_USER_FILE_PATTERNS = (
    ".env",
    "workspace",
    "extra-ca.pem",
    "compose.override.yaml",
    "generated-*.compose.yaml",
)
# Evaluated at import, before the XDG variables are replaced.
_USER_DIRECTORIES = (
    f"{projects.get_config_directory()}/",
    f"{standalone_relay.get_default_directory().parent}/",
)


def list_shipped_compose_files():
    """Return the Compose files of the wheel. A glob would also match the user's own."""
    build = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    names = build["targets"]["wheel"]["force-include"]
    return [PROJECT / name for name in names if name.startswith("compose")]


def isolate_environment(monkeypatch, environment, directory):
    """Remove the shell's settings from `environment`, and move its homes to `directory`."""
    for name in [name for name in environment if name.startswith(_SETTING_PREFIXES)]:
        monkeypatch.delitem(environment, name)
    monkeypatch.setitem(environment, "XDG_CONFIG_HOME", str(directory / "config"))
    monkeypatch.setitem(environment, "XDG_DATA_HOME", str(directory / "data"))
    # HOME itself stays, since Docker, pip and npm keep their configuration there.
    monkeypatch.setitem(environment, refresh.HOME_VARIABLE, str(directory / "home"))


def reject_user_files(event, arguments):
    """An audit hook that fails a test which opens a file of the user's box in this process."""
    if event != "open" or isinstance(arguments[0], int):
        return
    path, mode = os.fsdecode(arguments[0]), arguments[1]
    # A relative path may be resolved against a `dir_fd`, by `os.open` (no mode) or by an opener.
    if mode != "r" and not os.path.isabs(path):
        return
    if _is_user_file(os.path.abspath(path)):
        pytest.fail(f"{path} belongs to the user's box. Use the `open_checkout` fixture.")


def _is_user_file(path):
    if not path.startswith(f"{PROJECT}/"):
        return path.startswith(_USER_DIRECTORIES)
    top_name = path.removeprefix(f"{PROJECT}/").partition("/")[0]
    return any(fnmatchcase(top_name, pattern) for pattern in _USER_FILE_PATTERNS)
