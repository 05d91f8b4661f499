"""Uses fake docker and podman. tests/container/engines/test_podman.py runs the real ones."""

import json

import pytest

from clide.host.cli.prerequisites import health_checks
from clide.util.errors import PrerequisiteError


@pytest.fixture
def install_fake_engine(install_fake_command, monkeypatch, tmp_path):
    """Return a function that fakes a healthy box, and returns podman's argument log."""
    monkeypatch.setattr(health_checks, "_SYSTEMD_DIRECTORY", tmp_path / "systemd")

    def install_commands(health, variable="container=podman", podman="exit 0"):
        state = {"Status": "running", "Health": {"Status": health}}
        details = json.dumps([{"Config": {"Env": [variable]}, "State": state}])
        install_fake_command("docker", f"echo '{details}'")
        return install_fake_command("podman", podman)

    return install_commands


@pytest.mark.parametrize(
    ("health", "variable", "has_systemd", "is_checked"),
    [
        ("starting", "container=podman", False, True),
        ("unhealthy", "container=podman", False, True),
        ("healthy", "container=podman", False, False),
        ("starting", "container=podman", True, False),
        ("starting", "LANG=C.UTF-8", False, False),
    ],
)
def test_health_check_runs_only_for_stale_status_without_systemd(
    install_fake_engine, tmp_path, health, variable, has_systemd, is_checked
):
    calls = install_fake_engine(health, variable)
    if has_systemd:
        (tmp_path / "systemd").mkdir()
    health_checks.inspect_with_fresh_health("id")
    assert ("healthcheck run id" in calls.read_text()) is is_checked


def test_container_unknown_to_podman_fails_immediately(install_fake_engine):
    install_fake_engine("starting", podman="echo 'Error: no such container' >&2; exit 125")
    with pytest.raises(
        PrerequisiteError, match=r"Without systemd .* no such container\. Run clide as"
    ):
        health_checks.inspect_with_fresh_health("id")
