"""What an engine without root cannot give."""

import errno
import shutil
import socket
from collections.abc import Iterator
from typing import Any

from clide.host.cli import process
from clide.host.cli.compose import Compose
from clide.host.cli.doctor.diagnosis import Diagnosis
from clide.host.cli.prerequisites import engine_info
from clide.host.cli.prerequisites.engine_info import require_recent_compose
from clide.util.errors import ClideError


def check_engine() -> Diagnosis:
    if not shutil.which("docker"):
        fix = "Install Docker Engine or Docker Desktop."
        return Diagnosis("Engine", "FAIL", f"There is no docker command. {fix}")
    result = process.capture_output(["docker", "version", "--format={{.Server.Version}}"])
    if result.returncode == 0:
        return Diagnosis("Engine", "ok", result.stdout.strip())
    fix = (
        "Run `sudo usermod -aG docker $USER`, and log in again."
        if "permission denied" in result.stderr.lower()
        else "Start Docker, or correct DOCKER_HOST or `docker context`."
    )
    return Diagnosis(
        "Engine", "FAIL", f"No response ({process.get_last_line(result.stderr)}). {fix}"
    )


def check_compose() -> Diagnosis:
    result = shutil.which("docker") and process.capture_output(
        ["docker", "compose", "version", "--short"]
    )
    if not result or result.returncode:
        fix = "Install Docker's Compose plugin, version 2 or later."
        return Diagnosis("Compose", "FAIL", f"`docker compose` does not run. {fix}")
    try:
        require_recent_compose(result.stdout.strip())
    except ClideError as error:
        return Diagnosis("Compose", "FAIL", str(error))
    return Diagnosis("Compose", "ok", result.stdout.strip())


def check_ports(compose: Compose) -> Iterator[Diagnosis]:
    published_ports = compose.check_output("ps", "--format={{.Ports}}", "caddy")
    for port in compose.model["services"]["caddy"].get("ports", ()):
        yield _check_port(
            port.get("host_ip", "0.0.0.0"), int(port.get("published", 0)), published_ports
        )


def _check_port(address: str, port_number: int, published_ports: str) -> Diagnosis:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    endpoint = f"[{address}]:{port_number}" if ":" in address else f"{address}:{port_number}"
    if f":{port_number}->" in published_ports:
        return Diagnosis("Port", "ok", f"{endpoint} serves this box")
    try:
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((address, port_number))
    except PermissionError:
        return Diagnosis("Port", "ok", f"{endpoint} requires root to bind, so it was not checked")
    except OSError as error:
        cause = (
            "is in use. Stop the process that listens there, or set"
            if error.errno == errno.EADDRINUSE
            else f"cannot be used ({error.strerror}). Set"
        )
        return Diagnosis("Port", "FAIL", f"{endpoint} {cause} another TTYD_PORT in .env.")
    return Diagnosis("Port", "ok", f"{endpoint} is free")


def check_rootless_limits(kind: engine_info.EngineKind, info: Any) -> Iterator[Diagnosis]:
    if not engine_info.is_rootless(info):
        return
    if info["CgroupVersion"] == "1":
        yield Diagnosis(
            "Limits",
            "warn",
            "A rootless engine on cgroup v1 does not limit the box's memory, CPU or processes."
            " Boot the host with systemd.unified_cgroup_hierarchy=1, or use a rootful engine.",
        )
    if not kind.is_podman:
        yield Diagnosis(
            "Files",
            "warn",
            "Under rootless Docker the agent's files belong to one of your subordinate uids."
            " Rootless Podman and rootful engines make them yours.",
        )
