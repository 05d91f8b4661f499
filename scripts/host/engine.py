"""Installs and starts a Docker engine if none responds. An existing one is never reconfigured."""

import os
import shutil
import sys
import time
from pathlib import Path

from clide.host.cli import process
from clide.host.cli.prerequisites import packages
from clide.util import console
from clide.util.errors import PrerequisiteError, quote_text
from scripts.host import distribution

SYSTEMD_DIRECTORY = Path("/run/systemd/system")
LOG_PATH = "/var/log/dockerd.log"
START_TIMEOUT_SECONDS = 60


def ensure_engine() -> None:
    if _is_responding():
        return
    _require_local_engine()
    if not (shutil.which("docker") and packages.find_command("dockerd")):
        packages.install_packages(*distribution.require_docker_packages("Docker Engine").engine)
    if not _is_responding():
        _start_engine()


def _is_responding() -> bool:
    if not shutil.which("docker"):
        return False
    result = process.capture_output(["docker", "version"])
    if result.returncode and "permission denied" in result.stderr.lower():
        raise PrerequisiteError(
            "Permission denied on Docker's socket. Run `sudo usermod -aG docker $USER`, log in"
            " again and retry."
        )
    return result.returncode == 0


def _require_local_engine() -> None:
    """Starting dockerd helps only if the client would connect to it."""
    if sys.platform == "darwin":
        raise PrerequisiteError(
            "Docker is not running. Install Docker Desktop, start it and retry."
        )
    if host := os.environ.get("DOCKER_HOST"):
        raise PrerequisiteError(
            f"No response from the engine at {quote_text(host)}. Start it, or unset DOCKER_HOST."
        )
    if shutil.which("docker"):
        context = process.capture_output(["docker", "context", "show"])
        if context.returncode == 0 and (name := context.stdout.strip()) != "default":
            raise PrerequisiteError(
                f"No response from the engine of Docker's context {quote_text(name)}. Start it, or"
                " run `docker context use default`."
            )


def _start_engine() -> None:
    if SYSTEMD_DIRECTORY.is_dir():
        console.announce_change("start Docker's service")
        start_command, log_location = ["systemctl", "start", "docker"], "`journalctl -u docker`"
    else:
        console.announce_change(f"start dockerd in the background, logging to {LOG_PATH}")
        path = os.pathsep.join(packages.SBIN_DIRECTORIES)
        detach_script = (
            f"cd / && PATH=$PATH:{path} setsid --fork dockerd </dev/null >>{LOG_PATH} 2>&1"
        )
        start_command, log_location = ["sh", "-c", detach_script], LOG_PATH
    error_message = f"Docker did not start. Fix the error in {log_location}, then retry."
    process.check_call(process.prefix_with_sudo(start_command), error_message)
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while not _is_responding():
        if time.monotonic() > deadline:
            raise PrerequisiteError(error_message)
        time.sleep(0.25)
