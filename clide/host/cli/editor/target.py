"""The container that the editor attaches to, and the user that it runs as there."""

import os
import shutil

from clide.host.cli import process
from clide.host.cli.box import Box
from clide.host.cli.editor.configuration import SERVICE
from clide.runtime import paths
from clide.util.errors import ConflictError, InvalidSettingsError

_ACCOUNT_PATH = paths.AGENT_ACCOUNT.as_posix()
_REBUILD_OPTION = "--remove-existing-container"


def get_labels(name: str) -> list[str]:
    return [f"com.docker.compose.project={name}", f"com.docker.compose.service={SERVICE}"]


def require_no_name_override(name: str) -> None:
    if os.environ.get("COMPOSE_PROJECT_NAME", name) not in ("", name):
        raise InvalidSettingsError(
            "COMPOSE_PROJECT_NAME would lead the editor to another container. Unset it."
        )


def require_no_rebuild() -> None:
    """The editor would remove the box after this command, and cannot create another."""
    if not shutil.which("ps"):
        return
    parent_argv = process.capture_output(
        ["ps", "-ww", "-o", "args=", "-p", str(os.getppid())]
    ).stdout.split()
    if {_REBUILD_OPTION, f"{_REBUILD_OPTION}=true"} & set(parent_argv):
        raise ConflictError(
            "An editor cannot rebuild the box. Run `clide up` to rebuild it, then reopen this"
            " directory without rebuilding."
        )


def require_only_match(running_box: Box, name: str) -> None:
    """The editor picks the newest container with these labels, and another may have no firewall."""
    filters = [f"--filter=label={label}" for label in get_labels(name)]
    container_ids = process.check_output(
        ["docker", "ps", "--all", "--quiet", *filters], "No response from Docker"
    )
    if others := [other for other in container_ids.split() if other != running_box.container]:
        raise ConflictError(
            "The editor could mistake what `docker compose run` left behind for the box."
            f" Run `docker rm --force {' '.join(others)}`."
        )


def get_agent_user(running_box: Box) -> str:
    """Read root's file, because the agent could replace any program on its PATH."""
    return running_box.check_output("jq", "--raw-output", r'"\(.uid):\(.gid)"', _ACCOUNT_PATH)
