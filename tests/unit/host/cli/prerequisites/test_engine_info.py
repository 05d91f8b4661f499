from pathlib import PurePath, PureWindowsPath

import pytest

from clide.host.cli.doctor import host_checks
from clide.host.cli.prerequisites.engine_info import EngineKind, get_required_settings
from clide.host.cli.projects import Project
from clide.host.cli.startup import up
from clide.settings.workspace import is_home_directory


def build_engine_kind(client, platform, component="Engine"):
    server = {"Os": "linux", "Platform": {"Name": platform}, "Components": [{"Name": component}]}
    return EngineKind.from_version({"Client": {"Os": client}, "Server": server})


@pytest.mark.parametrize(
    ("client", "platform", "is_separate"),
    [
        ("linux", "Docker Engine - Community", False),
        ("linux", "", False),
        ("linux", "Docker Desktop 4.40.0 (187762)", True),
        ("darwin", "Docker Engine - Community", True),
        ("windows", "Docker Desktop 4.40.0 (187762)", True),
    ],
)
def test_dependencies_are_separate_where_the_engine_is_in_a_vm(client, platform, is_separate):
    expected = {"CLIDE_DEPENDENCIES": "separate"} if is_separate else {}
    assert get_required_settings(build_engine_kind(client, platform)) == expected


def test_user_setting_overrides_engine_default(open_checkout):
    (open_checkout / ".env").write_text("CLIDE_DEPENDENCIES=shared\n")
    engine_defaults = {"CLIDE_DEPENDENCIES": "separate", "CLIDE_USERNS": "keep-id"}
    settings, _ = up.prepare_settings(Project(open_checkout), defaults=engine_defaults)
    assert (settings.clide_dependencies, settings.clide_userns) == ("shared", "keep-id")


@pytest.mark.parametrize(
    ("component", "options", "cgroups", "expected_checks"),
    [
        ("Engine", None, "1", []),
        ("Engine", ["name=rootless"], "2", ["Files"]),
        ("Podman Engine", ["name=rootless"], "2", []),
        ("Podman Engine", ["name=rootless"], "1", ["Limits"]),
    ],
)
def test_doctor_warns_about_rootless_limits(component, options, cgroups, expected_checks):
    info = {"SecurityOptions": options, "CgroupVersion": cgroups}
    diagnoses = host_checks.check_rootless_limits(build_engine_kind("linux", "", component), info)
    assert [diagnosis.check for diagnosis in diagnoses] == expected_checks


@pytest.mark.parametrize(
    "home", [PureWindowsPath(r"C:\Users\name"), PurePath("/host_mnt/c/Users/name")]
)
def test_is_home_directory_matches_windows_home_but_not_subdirectory(home):
    assert is_home_directory(home)
    assert not is_home_directory(home / "project")
