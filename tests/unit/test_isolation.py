"""`scripts/test` neither sees nor changes the box that the user runs from the same checkout."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import docker
import pytest

from clide.host.cli import projects
from clide.host.cli.prerequisites import certificates, engine_info
from clide.host.verify.box import ENVIRONMENT
from scripts import lab_images
from scripts.commands import setup
from tests.paths import PROJECT

CERTIFICATE = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"


@pytest.mark.parametrize("environment", [os.environ, ENVIRONMENT], ids=["process", "lab"])
def test_unit_tests_have_no_engine(environment):
    result = subprocess.run(["docker", "info"], env=environment, capture_output=True, check=False)
    assert result.returncode != 0
    with pytest.raises(docker.errors.DockerException):
        docker.from_env(environment=environment)


def test_config_directory_is_temporary(tmp_path_factory):
    assert projects.get_config_directory().is_relative_to(tmp_path_factory.getbasetemp())
    assert ENVIRONMENT["XDG_CONFIG_HOME"] == str(projects.get_config_home())


@pytest.mark.parametrize("name", [".env", "workspace/a", "generated-git.compose.yaml"])
def test_reading_a_user_file_fails_the_test(name, monkeypatch):
    monkeypatch.chdir(PROJECT)
    for path in (PROJECT / name, Path(name)):
        with pytest.raises(pytest.fail.Exception, match="belongs to the user's box"):
            path.read_bytes()


def test_no_test_names_an_image_tag_of_the_user():
    tag = r"clide(-caddy)?(:latest)?"
    python_use = rf"""((containers|images|lab)\.(run|create|get)\(\s*|"image": )"{tag}\""""
    patterns = {"*.py": python_use, "Dockerfile": rf"(FROM |--from=){tag}\s"}
    offenders = [
        path
        for name, pattern in patterns.items()
        for directory in ("tests/lab", "tests/container", "tests/browser", "bench")
        for path in (PROJECT / directory).rglob(name)
        if re.search(pattern, path.read_text())
    ]
    assert offenders == [], "Use BOX_IMAGE or CADDY_IMAGE from scripts.lab_images."


def test_installing_the_test_tools_keeps_the_users_clide_command(open_checkout):
    shutil.copytree(PROJECT / "scripts", open_checkout / "scripts")
    for directory in ("requirements", ".venv/bin"):
        (open_checkout / directory).mkdir(parents=True)
    for name in ("requirements/box.txt", ".venv/installed-lock.txt", ".venv/bin/clide"):
        (open_checkout / name).write_text("# box\n")
    (open_checkout / "requirements/dev.txt").write_text("# dev\n")
    (open_checkout / ".venv/bin/python").symlink_to(shutil.which("echo"))

    result = subprocess.run(["scripts/test"], capture_output=True, text=True, check=False)

    assert (open_checkout / ".venv/bin/clide").exists()
    assert "--requirement requirements/dev.txt" in result.stdout


def test_lab_setup_changes_no_image_tag_or_file_of_the_user(
    open_checkout, install_fake_command, monkeypatch
):
    calls = install_fake_command("docker", "")
    monkeypatch.setattr(
        engine_info, "detect_engine_kind", lambda: engine_info.EngineKind(False, False)
    )
    monkeypatch.setattr(setup, "set_up_host", lambda: None)
    monkeypatch.setattr(lab_images, "CA_BUNDLE", open_checkout.parent / "bundle.pem")
    monkeypatch.setattr(os, "environ", os.environ.copy())
    (open_checkout / ".env").write_text(
        "CLIDE_AGENTS=claude\nCLIDE_APT_PACKAGES=cmake\nCLIDE_EXTRA_CA=./extra-ca.pem\n"
    )
    (open_checkout / "extra-ca.pem").write_bytes(certificates.HEADER + CERTIFICATE)
    contents = {path: path.read_bytes() for path in open_checkout.iterdir()}

    setup.set_up_lab()

    tags = {word for word in calls.read_text().split() if word.startswith("--tag=")}
    assert tags == {"--tag=clide:test", "--tag=clide-caddy:test", "--tag=clide-lab"}
    assert "cmake" not in calls.read_text()
    assert {path: path.read_bytes() for path in open_checkout.iterdir()} == contents
    assert CERTIFICATE.strip() in lab_images.CA_BUNDLE.read_bytes()
