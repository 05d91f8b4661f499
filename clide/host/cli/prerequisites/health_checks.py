"""Podman runs health checks from systemd timers. Without systemd, clide runs them."""

import shutil
import sys
from pathlib import Path
from typing import Any

from clide.host.cli import process
from clide.host.cli.compose import inspect_container
from clide.util.errors import PrerequisiteError

# The path by which Podman detects systemd.
_SYSTEMD_DIRECTORY = Path("/run/systemd/system")
# The image's --retries.
_HEALTH_RETRY_COUNT = 2
_EXIT_UNHEALTHY = 1
_CANNOT_CHECK_MESSAGE = "Without systemd only the podman command can check the box's health"


def inspect_with_fresh_health(container: str) -> Any:
    """Return the container's details with an up-to-date health status."""
    details = inspect_container(container)
    if not _needs_manual_check(details):
        return details
    # The engine's health check waits for a state change, so run it only after one.
    is_healthy = (
        process.capture_output(["docker", "exec", container, "clide-health"]).returncode == 0
    )
    for _ in range(_HEALTH_RETRY_COUNT):
        if details["State"]["Health"]["Status"] == ("healthy" if is_healthy else "unhealthy"):
            break
        error_message = _run_health_check(container)
        details = inspect_container(container)
        if details["State"]["Status"] != "running":
            break
        if error_message:
            raise PrerequisiteError(
                f"{_CANNOT_CHECK_MESSAGE}: {error_message}. Run clide as the user of that Podman."
            )
    return details


def _needs_manual_check(details: Any) -> bool:
    return (
        details["State"]["Status"] == "running"
        and "container=podman" in details["Config"].get("Env", ())
        and sys.platform == "linux"
        and not _SYSTEMD_DIRECTORY.is_dir()
    )


def _run_health_check(container: str) -> str:
    """Return an error message if the check could not run, else ""."""
    if not shutil.which("podman"):
        raise PrerequisiteError(f"{_CANNOT_CHECK_MESSAGE}. Install it.")
    result = process.capture_output(["podman", "healthcheck", "run", container])
    return "" if result.returncode in (0, _EXIT_UNHEALTHY) else process.get_last_line(result.stderr)
