"""Tests the setup scripts against fakes of the programs that would modify the machine."""

import io
import os
import sys

import pytest

from clide.host.cli import process
from clide.host.cli.prerequisites import base_image
from clide.host.cli.startup import networks
from clide.util import console
from clide.util.errors import (
    CanceledError,
    InvalidInputError,
    InvalidSettingsError,
    PrerequisiteError,
)
from scripts.host import distribution, engine, plugins


@pytest.fixture(autouse=True)
def fake_system_commands(monkeypatch, install_fake_command):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("CI", "true")
    monkeypatch.setenv("CLIDE_RUN_BY_SCRIPT", "1")
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(process, "prefix_with_sudo", lambda command: command)
    for name in ("apt-get", "dockerd", "mmdebstrap", "systemctl"):
        install_fake_command(name, "")


def test_responding_engine_is_not_modified(install_fake_command):
    docker, apt = install_fake_command("docker", ""), install_fake_command("apt-get", "")
    engine.ensure_engine()
    assert (docker.read_text(), apt.read_text()) == ("version\n", "")


def test_stopped_engine_is_started_by_systemd(install_fake_command, monkeypatch, tmp_path):
    monkeypatch.setattr(engine, "SYSTEMD_DIRECTORY", tmp_path)
    systemctl = install_fake_command("systemctl", "")
    install_fake_command(
        "docker", f'if [ "$1" = context ]; then echo default; else [ -s {systemctl} ]; fi'
    )
    engine.ensure_engine()
    assert systemctl.read_text() == "start docker\n"


def test_without_systemd_dockerd_is_started_detached(install_fake_command, monkeypatch, tmp_path):
    monkeypatch.setattr(engine, "SYSTEMD_DIRECTORY", tmp_path / "absent")
    monkeypatch.setattr(engine, "LOG_PATH", str(tmp_path / "log"))
    install_fake_command("dockerd", "echo listening")
    is_running_test = f"[ -s {engine.LOG_PATH} ]"
    install_fake_command(
        "docker", f'if [ "$1" = context ]; then echo default; else {is_running_test}; fi'
    )
    engine.ensure_engine()
    assert (tmp_path / "log").read_text() == "listening\n"


@pytest.mark.parametrize(
    ("docker", "platform", "fix"),
    [
        ("echo 'dial unix: permission denied' >&2; exit 1", "linux", "usermod -aG docker"),
        ("exit 1", "darwin", "Docker Desktop"),
        ('[ "$1" = context ] && echo remote', "linux", "docker context use default"),
    ],
)
def test_unreachable_engine_error_names_fix(
    install_fake_command, monkeypatch, docker, platform, fix
):
    install_fake_command("docker", docker)
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(PrerequisiteError, match=fix):
        engine.ensure_engine()


@pytest.mark.parametrize(
    ("os_release", "expected"),
    [
        ({"ID": "debian", "VERSION_CODENAME": "bookworm"}, distribution.DEBIAN_12),
        ({"ID": "debian", "VERSION_CODENAME": "trixie"}, distribution.DEBIAN),
        ({"ID": "debian", "VERSION_CODENAME": "bullseye"}, None),
        ({"ID": "ubuntu", "ID_LIKE": "debian"}, distribution.UBUNTU),
        ({"ID": "linuxmint", "ID_LIKE": "ubuntu debian"}, distribution.UBUNTU),
        ({"ID": "fedora"}, None),
    ],
)
def test_find_packages_selects_by_distribution(os_release, expected):
    assert distribution.find_packages(os_release) == expected


@pytest.mark.parametrize("version", ["2.24.4", "2.26.1-4", "v2.100.0-desktop.1", "5.0.0", "dev"])
def test_recent_compose_is_not_reinstalled(install_fake_command, version):
    install_fake_command("docker", f"echo {version}")
    apt = install_fake_command("apt-get", "")
    plugins.ensure_plugins()
    assert apt.read_text() == ""


@pytest.mark.parametrize("version", ["2.24.3", "2.9.0", "1.29.2"])
def test_old_compose_is_rejected(install_fake_command, version):
    install_fake_command("docker", f"echo {version}")
    with pytest.raises(PrerequisiteError, match=f"{version} is too old"):
        plugins.ensure_plugins()


@pytest.mark.parametrize(
    ("successful_pattern", "expected", "last_step"),
    [
        ("image*trixie-slim", base_image.OFFICIAL_IMAGE, "image"),
        ("image*clide-base*", base_image.BOOTSTRAPPED_IMAGE, "image"),
        ("pull*", base_image.OFFICIAL_IMAGE, "pull"),
        ("import*", base_image.BOOTSTRAPPED_IMAGE, "import"),
    ],
)
def test_base_image_is_reused_then_pulled_then_bootstrapped(
    install_fake_command, successful_pattern, expected, last_step
):
    docker = install_fake_command(
        "docker", f'case "$*" in {successful_pattern}) ;; *) exit 1 ;; esac'
    )
    assert base_image.ensure_base_image("") == expected
    assert docker.read_text().splitlines()[-1].startswith(last_step)


def test_configured_base_image_has_no_fallback(install_fake_command):
    install_fake_command("docker", "exit 1")
    with pytest.raises(InvalidSettingsError, match='CLIDE_BASE_IMAGE: "corp/debian"'):
        base_image.ensure_base_image("corp/debian")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("shop", "there is no network"), ("host", "built-in"), ("bridge", "built-in")],
)
def test_unjoinable_network_is_rejected(install_fake_command, name, cause):
    install_fake_command("docker", r"printf 'bridge bridge\nhost host\nshop_default bridge\n'")
    with pytest.raises(InvalidSettingsError, match=cause):
        networks.require_joinable(["shop_default", name])


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def non_root_user(fake_system_commands, monkeypatch):
    monkeypatch.delenv("CI")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)


@pytest.mark.parametrize("stdin", [FakeTerminal("n\n"), FakeTerminal("\n"), io.StringIO("y\n")])
def test_host_change_requires_confirmation_at_terminal(non_root_user, monkeypatch, stdin):
    monkeypatch.setattr(sys, "stdin", stdin)
    with pytest.raises((CanceledError, InvalidInputError), match="install acl yourself"):
        console.announce_change("install acl")


def test_confirmed_host_change_proceeds(non_root_user, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", FakeTerminal("Y\n"))
    console.announce_change("install acl")
    assert capsys.readouterr().err == "clide: About to install acl.\nGo ahead? [y/N] "
