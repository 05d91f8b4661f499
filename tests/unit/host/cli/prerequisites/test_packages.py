"""A `clide` command installs nothing on the host without asking, even as root or in CI."""

import io
import os
import sys

import pytest

from clide.host.cli import process
from clide.host.cli.prerequisites import base_image, packages
from clide.host.cli.startup import project_acl
from clide.util import console
from clide.util.errors import CanceledError, InvalidInputError


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def apt_calls(monkeypatch, install_fake_command):
    monkeypatch.delenv("CLIDE_RUN_BY_SCRIPT", raising=False)
    monkeypatch.setenv("CI", "true")
    monkeypatch.setattr(console, "is_root", lambda: True)
    monkeypatch.setattr(process, "prefix_with_sudo", lambda command: command)
    monkeypatch.setattr(project_acl, "MIN_REGULAR_UID", os.getuid() + 1)
    monkeypatch.setattr(packages, "find_command", lambda _: None)
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    install_fake_command("docker", "exit 1")
    install_fake_command("mmdebstrap", "exit 1")
    return install_fake_command("apt-get", "")


@pytest.mark.parametrize("stdin", [io.StringIO("y\n"), FakeTerminal("n\n")])
@pytest.mark.parametrize("package", ["acl", "mmdebstrap"])
def test_nothing_is_installed_without_consent(apt_calls, monkeypatch, tmp_path, stdin, package):
    monkeypatch.setattr(sys, "stdin", stdin)
    with pytest.raises((CanceledError, InvalidInputError), match=f"install {package}"):
        project_acl.ensure_agent_access(
            tmp_path
        ) if package == "acl" else base_image.ensure_base_image("")
    assert apt_calls.read_text() == ""


def test_package_is_installed_after_consent(apt_calls, monkeypatch):
    monkeypatch.setattr(sys, "stdin", FakeTerminal("y\n"))
    packages.install_packages("acl")
    assert apt_calls.read_text().endswith(" acl\n")


def test_script_installs_unattended(apt_calls, monkeypatch):
    monkeypatch.setenv("CLIDE_RUN_BY_SCRIPT", "1")
    packages.install_packages("acl")
    assert apt_calls.read_text().endswith(" acl\n")


def test_project_that_has_its_acl_needs_no_package(apt_calls, tmp_path):
    process.check_output(["setfacl", "-m", "u:1000:rwx,d:u:1000:rwx", tmp_path], "setfacl failed")
    project_acl.ensure_agent_access(tmp_path)
    assert apt_calls.read_text() == ""
