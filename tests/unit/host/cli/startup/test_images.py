import json
import os
import stat
import subprocess
import tomllib

import pytest

from clide.catalog.agents import list_agent_names
from clide.host.cli.compose import Compose
from clide.host.cli.projects import Project
from clide.host.cli.startup import images
from clide.util.errors import InvalidSettingsError
from image import install_agents


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("", ""),
        (",".join(install_agents.parse_agent_names("")), ""),
        ("gemini, Claude claude", "claude,gemini"),
        ("none", "none"),
    ],
)
def test_agent_list_is_normalized(setting, expected):
    assert images.BuildConfig.from_values({"CLIDE_AGENTS": setting}).agents == expected


@pytest.mark.parametrize("setting", ["clod", "none claude", "../claude", "*"])
def test_unknown_agent_error_lists_choices(setting):
    choices = ", ".join(list_agent_names())
    with pytest.raises(InvalidSettingsError, match=f"Choose from {choices},"):
        images.BuildConfig.from_values({"CLIDE_AGENTS": setting})


def test_valid_package_names_are_accepted():
    build_config = images.BuildConfig.from_values({"CLIDE_APT_PACKAGES": "g++-14, libdb5.3\n7zip"})
    assert build_config.apt_packages == "7zip,g++-14,libdb5.3"


@pytest.mark.parametrize("setting", ["a;id", "$(id)", "-y", "iptables-", "lib*", "./a.deb", "?x"])
def test_invalid_package_name_is_rejected(setting):
    with pytest.raises(InvalidSettingsError, match="is not a Debian package name"):
        images.BuildConfig.from_values({"CLIDE_APT_PACKAGES": setting})


@pytest.mark.parametrize("service", ["web", "caddy"])
def test_build_options_match_compose_model(open_checkout, service):
    values = {"CLIDE_BASE_IMAGE": "base", "CLIDE_APT_PACKAGES": "cmake"}
    model = json.loads(
        Compose(Project(open_checkout), values).check_output("config", "--format=json")
    )["services"][service]
    target = model["build"]["target"]
    command = images.get_build_options(
        target, images.BuildConfig.from_values(values), images.TAGS[target]
    )
    assert f"--tag={model['image']}" in command
    assert {option for option in command if option.startswith("--build-arg")} == {
        f"--build-arg={name}={value}" for name, value in model["build"]["args"].items()
    }


@pytest.mark.parametrize("agent", install_agents.parse_agent_names(""))
def test_agent_lock_has_hashes_and_no_registry_url(agent):
    lock = json.loads((install_agents.LOCK_DIRECTORY / agent / "package-lock.json").read_text())
    packages = [package for path, package in lock["packages"].items() if path]
    assert packages
    assert all("integrity" in package and "resolved" not in package for package in packages)


def test_copy_readable_fixes_modes_and_preserves_existing_directories(tmp_path, pytestconfig):
    source, root = tmp_path / "source", tmp_path / "root"
    for directory in ("", "tmp", "private", "new"):
        (source / directory).mkdir(0o700)
    (source / "new/config").touch(0o600)
    (source / "new/command").touch(0o700)
    existing = {"": 0o755, "tmp": 0o1777, "private": 0o700}
    for directory, mode in existing.items():
        os.mkdir(root / directory)
        os.chmod(root / directory, mode)
    copy_readable = pytestconfig.rootpath / "image/copy-readable"
    subprocess.run([copy_readable, source, root], check=True, umask=0o022)
    expected = existing | {"new": 0o755, "new/config": 0o644, "new/command": 0o755}
    assert {name: stat.S_IMODE((root / name).stat().st_mode) for name in expected} == expected


def test_wheel_includes_build_context_and_compose_files(pytestconfig):
    root = pytestconfig.rootpath
    hatch = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["hatch"]
    wheel = hatch["build"]["targets"]["wheel"]
    ignore = (root / ".dockerignore").read_text().splitlines()
    required_paths = {line[1:] for line in ignore if line.startswith("!")}
    # Tracked files only, since the user may keep Compose files of their own here.
    tracked = subprocess.check_output(["git", "ls-files", "compose*.yaml"], cwd=root, text=True)
    required_paths |= set(tracked.split())
    assert required_paths <= {*wheel["packages"], *wheel["force-include"]}
