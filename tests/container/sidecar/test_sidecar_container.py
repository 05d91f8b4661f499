"""The `checkpoints` container runs as the agent's uid, but is inaccessible to the agent."""

import json
import subprocess

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths


def read_init_status(box):
    script = "grep -hE '^(Uid|CapPrm|CapEff|NoNewPrivs)' /proc/1/status"
    lines = (
        box.get_container("checkpoints").exec_run(["sh", "-c", script]).output.decode().splitlines()
    )
    return {name: set(values) for name, *values in map(str.split, lines)}


def test_service_runs_as_agent_user_without_capabilities_or_network(box):
    no_capabilities = {"0" * 16}
    expected = {
        "Uid:": {"1000"},
        "CapPrm:": no_capabilities,
        "CapEff:": no_capabilities,
        "NoNewPrivs:": {"1"},
    }
    wait_until(lambda: read_init_status(box) == expected)
    assert box.get_container("checkpoints").exec_run("ls /sys/class/net").output.split() == [b"lo"]


def test_agent_sees_neither_the_store_nor_the_processes(box):
    assert box.run_as_agent("ls -A /var/lib/clide-checkpoints").stdout == ""
    assert box.run_as_agent("pgrep -f 'entrypoint[.]sidecar'").failed
    assert box.run_as_agent(
        f"touch {paths.SIDECAR_VOLUME}/x || rm -f {paths.SIDECAR_CONFIG}"
    ).failed


@pytest.mark.parametrize("path", [paths.CHECKPOINTS_SOCKET, paths.GITWATCH_SOCKET])
def test_only_root_and_portal_can_connect_to_sockets(box, path):
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{path}')"
    wait_until(lambda: box.run("python3", "-c", connect, user="clide-portal").succeeded)
    assert "PermissionError" in box.run_python(connect).stderr


@pytest.mark.slow
def test_healthcheck_reports_stopped_service(start_box):
    box = start_box()
    box.run_compose("stop", "checkpoints")
    wait_until(
        lambda: "No response from the checkpoints service" in box.run_as_root("clide-health").stdout
    )
    box.run_compose("start", "checkpoints")
    box.wait_until_healthy()


@pytest.mark.slow
def test_service_remounts_replaced_workspace_directory(start_box):
    box = start_box()
    box.run_as_host_root(
        "sh", "-ec", "mv workspace old; cp -a old workspace; touch workspace/fresh"
    )
    box.run_compose("restart", "--no-deps", "web")
    list_command = ["docker", "exec", box.get_container("checkpoints").name, "ls", "/workspace"]
    wait_until(
        lambda: b"fresh" in subprocess.run(list_command, capture_output=True, check=False).stdout
    )
    box.wait_until_healthy()
    assert json.loads(box.run_cli("diff", "--json").stdout)["changes"] == []
