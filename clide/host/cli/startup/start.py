"""Starts the box, then Caddy, and waits until each is ready."""

import time
from collections.abc import Callable, Sequence
from datetime import datetime

from clide.host.cli import env_file, process
from clide.host.cli.address import CADDY_PORT
from clide.host.cli.box import Box, BoxUnresponsiveError, find_box
from clide.host.cli.compose import Compose, inspect_container
from clide.host.cli.prerequisites.health_checks import inspect_with_fresh_health
from clide.host.cli.startup import hooks_mount, networks
from clide.util import console
from clide.util.errors import (
    ClideError,
    OperationTimeoutError,
    ServiceUnavailableError,
    escape_text,
)

# Longer than the nine minutes for which the health check waits for a boot.
START_TIMEOUT_SECONDS = 600
# After .env is fixed, the engine needs a few checks to report the box as healthy again.
RECOVERY_TIMEOUT_SECONDS = 10
ERROR_PREFIX = "clide: "


def start_containers(compose: Compose, extra_networks: Sequence[str]) -> None:
    previous_box = find_box(compose.project)
    if not previous_box:
        hooks_mount.refresh_overlay(compose)
    compose.run("up", "--no-start", "--no-build")
    box = compose.get_container_id("web")
    expected_networks = compose.get_box_networks() | set(extra_networks)
    if previous_box and not box.startswith(previous_box.container):
        console.print_message(
            "The image or a setting that Compose applies has changed, so the box restarts."
        )
    elif previous_box and (reason := _find_restart_reason(previous_box, expected_networks)):
        console.print_message(f"{reason}, so the box restarts.")
        compose.run("stop", "web")
    elif previous_box:
        console.print_message("The settings are active, and the box keeps running.")
    if previous_box and not find_box(compose.project) and hooks_mount.refresh_overlay(compose):
        compose.run("up", "--no-start", "--no-build")
        box = compose.get_container_id("web")
    networks.set_joined_networks(box, expected_networks)
    compose.run("up", "--detach", "--no-build", "--no-recreate", "web")
    _wait_until_ready("web", lambda: _is_healthy(box))
    compose.run("up", "--detach", "--no-build", "--no-recreate")
    caddy = compose.get_container_id("caddy")
    _wait_until_ready("caddy", lambda: _is_listening(caddy))


def _find_restart_reason(box: Box, expected_networks: set[str]) -> str | None:
    if networks.list_joined_networks(box.container) != expected_networks:
        return "CLIDE_NETWORKS has changed"
    box.wait_for_boot()
    try:
        if not box.run_control_command("status")["firewall"]:
            return "Settings are not reloaded with the firewall off" if _was_edited(box) else None
        pending_names = box.sync_settings(env_file.read_content(box.project.env_file))[
            "restart_needed"
        ]
    except BoxUnresponsiveError:
        return "Its services do not respond"
    if pending_names:
        return f"{', '.join(pending_names)} cannot change while it runs"
    if wait_for_recovery(box, RECOVERY_TIMEOUT_SECONDS):
        return None
    # On a slow machine the engine's status lags, and a restart would interrupt the agent's work.
    return (
        None
        if box.run_control_command("status")["health"] == "ok"
        else "Its services are not healthy"
    )


def wait_for_recovery(box: Box, timeout_seconds: float) -> bool:
    deadline = time.monotonic() + timeout_seconds
    while inspect_with_fresh_health(box.container)["State"]["Health"]["Status"] == "unhealthy":
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def _was_edited(box: Box) -> bool:
    started_at = datetime.fromisoformat(inspect_container(box.container)["State"]["StartedAt"])
    return box.project.env_file.stat().st_mtime > started_at.timestamp()


def _is_healthy(box: str) -> bool:
    details = inspect_with_fresh_health(box)
    state = details["State"]
    health = state["Health"]["Status"] if state["Status"] == "running" else "unhealthy"
    # Under a restart policy, a box that failed to boot restarts and stays "starting".
    if health == "unhealthy" or (health == "starting" and details["RestartCount"]):
        log = process.capture_output(["docker", "logs", "--since", state["StartedAt"], box])
        if line := find_boot_error(log.stderr):
            raise ClideError(line)
    if health == "unhealthy":
        check = process.capture_output(["docker", "exec", box, "clide-health"])
        if (report := escape_text(check.stdout.strip())) != "ok":
            cause = f" ({report})" if state["Status"] == "running" and report else ""
            raise ServiceUnavailableError(
                f"The box did not become healthy{cause}. See `clide logs`."
            )
    return bool(health == "healthy")


def find_boot_error(log: str) -> str | None:
    error_lines = [line for line in log.splitlines() if line.startswith(ERROR_PREFIX)]
    return error_lines[-1].removeprefix(ERROR_PREFIX) if error_lines else None


def _is_listening(caddy: str) -> bool:
    if inspect_container(caddy)["State"]["Status"] != "running":
        raise ServiceUnavailableError("Caddy stopped. See `clide logs --caddy`.")
    # Connect from inside: on the host, Docker's proxy accepts a connection before Caddy does.
    connect = ["bash", "-c", f": </dev/tcp/127.0.0.1/{CADDY_PORT}"]
    return process.capture_output(["docker", "exec", caddy, *connect]).returncode == 0


def _wait_until_ready(service: str, is_ready: Callable[[], bool]) -> None:
    started_at = time.monotonic()
    while not is_ready():
        elapsed = time.monotonic() - started_at
        if elapsed > START_TIMEOUT_SECONDS:
            raise OperationTimeoutError(
                f"{service} is not ready after {elapsed:.0f} s. See `clide logs`."
            )
        time.sleep(max(0.2, elapsed / 20))
