"""The start sequence, against a fake docker that describes one container."""

import json
import re
from pathlib import Path

import pytest

from clide.host.cli.compose import Compose
from clide.host.cli.projects import Project
from clide.host.cli.startup import start
from clide.util.errors import ClideError, OperationTimeoutError, ServiceUnavailableError

ENV_PATH = Path(".env")
MODEL = {
    "name": "p",
    "services": {"web": {"networks": {"box": None}}},
    "networks": {"box": {"name": "own"}},
}
BOOT_ERROR = "No iptables. Add NET_ADMIN."


@pytest.fixture
def install_fake_docker(open_checkout, install_fake_command, monkeypatch):
    monkeypatch.setattr(start, "RECOVERY_TIMEOUT_SECONDS", 0)
    ENV_PATH.write_bytes(b"A=1\n")

    def install_command(
        status="running",
        health="healthy",
        restart_count=0,
        networks=("own",),
        log="",
        restart_needed=(),
        report="controller: no response",
    ):
        container = {
            "Config": {"Labels": {"com.docker.compose.oneoff": "False"}},
            "NetworkSettings": {"Networks": dict.fromkeys(networks)},
            "RestartCount": restart_count,
            "State": {
                "Status": status,
                "Running": status == "running",
                "StartedAt": "2023-11-14T22:13:20.123456789Z",
                "Health": {"Status": health},
            },
        }
        box_status = {"firewall": True, "restart_needed": restart_needed, "health": report}
        script = f"""case "$*" in
            compose*" config "*) echo '{json.dumps(MODEL)}' ;;
            compose*" ps "*) echo id ;;
            ps*) echo {"'id|2|Up'" if status == "running" else "-n"} ;;
            *clide-control*) echo '{json.dumps(box_status)}' ;;
            *clide-health*) echo '{report}' ;;
            "container inspect"*) echo '{json.dumps([container])}' ;;
            logs*) echo '{log}' >&2 ;;
        esac"""
        return install_fake_command("docker", script)

    return install_command


def list_mutating_calls(calls):
    mutating_prefixes = ("compose stop", "network")
    call_log = re.sub(r" --env-file=\S+", "", calls.read_text())
    return [call for call in call_log.splitlines() if call.startswith(mutating_prefixes)]


def test_healthy_box_with_unchanged_settings_is_not_restarted(install_fake_docker):
    calls = install_fake_docker()
    start.start_containers(Compose(Project(Path.cwd())), [])
    assert list_mutating_calls(calls) == []


def test_non_reloadable_setting_restarts_box_and_is_reported(install_fake_docker, capsys):
    calls = install_fake_docker(restart_needed=["TTYD_BASE_PATH"])
    start.start_containers(Compose(Project(Path.cwd())), [])
    assert list_mutating_calls(calls) == ["compose stop web"]
    assert "TTYD_BASE_PATH cannot change while it runs" in capsys.readouterr().err


def test_networks_change_only_while_the_box_is_stopped(install_fake_docker):
    calls = install_fake_docker(networks=["own", "old"])
    start.start_containers(Compose(Project(Path.cwd())), ["new"])
    expected = ["compose stop web", "network connect new id", "network disconnect old id"]
    assert list_mutating_calls(calls) == expected


@pytest.mark.parametrize(
    "state",
    [{"status": "exited"}, {"status": "restarting"}, {"health": "starting", "restart_count": 1}],
)
def test_boot_error_is_taken_from_container_log(install_fake_docker, state):
    install_fake_docker(**state, log=f"noise\nclide: {BOOT_ERROR}\nWaiting.")
    with pytest.raises(ClideError) as exc_info:
        start.start_containers(Compose(Project(Path.cwd())), [])
    assert str(exc_info.value) == BOOT_ERROR


def test_unhealthy_start_names_the_cause_and_points_to_the_log(install_fake_docker):
    install_fake_docker(health="unhealthy")
    with pytest.raises(ServiceUnavailableError, match=r"\(controller: no response\).*clide logs"):
        start.start_containers(Compose(Project(Path.cwd())), [])


def test_stale_engine_health_status_does_not_restart_box(install_fake_docker, monkeypatch):
    monkeypatch.setattr(start, "START_TIMEOUT_SECONDS", 0)
    calls = install_fake_docker(health="unhealthy", report="ok")
    with pytest.raises(OperationTimeoutError, match="web is not ready"):
        start.start_containers(Compose(Project(Path.cwd())), [])
    assert list_mutating_calls(calls) == []
