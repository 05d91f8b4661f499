"""Checks the backup's location and the images, and identifies the project."""

import os
from pathlib import Path

from clide.host.cli import process, projects, rpc
from clide.host.cli.backup.archive import Identity
from clide.host.cli.backup.volume import build_isolated_run_command
from clide.host.cli.compose import Compose
from clide.host.cli.startup import images, workspace
from clide.runtime import paths
from clide.util.errors import PermissionDeniedError, PrerequisiteError, quote_text

_ROOT_ONLY_PREFIX = f"{paths.PRIVATE.as_posix()}/"


def require_outside_workspaces(file: Path, compose: Compose) -> None:
    """An agent could read the box's keys from `file`, or insert grants and logins into it."""
    workspaces = [
        *_list_agent_mounts(compose),
        *(
            path
            for record in projects.list_records()
            for path in (record.workspace, *record.mounts)
        ),
    ]
    projects.require_no_symlink_escape(Path(os.path.abspath(file)))
    if any(file.resolve().is_relative_to(directory.resolve()) for directory in workspaces):
        display_path = quote_text(str(file), 200)
        raise PermissionDeniedError(
            f"{display_path} is in an agent's workspace. Keep backups elsewhere."
        )


def _list_agent_mounts(compose: Compose) -> list[Path]:
    """Return the sources of the workspace and of the mounts that compose.override.yaml adds."""
    return [
        Path(mount["source"].replace("$$", "$"))
        for mount in compose.model["services"]["web"]["volumes"]
        if mount["type"] == "bind" and not mount["target"].startswith(_ROOT_ONLY_PREFIX)
    ]


def require_images(compose: Compose) -> None:
    if not all(images.has_image(compose.get_image_name(service)) for service in ("web", "caddy")):
        raise PrerequisiteError("This box has not been built. Run `clide up` first.")
    rpc.require_current_image(compose.get_image_name("web"))


def query_identity(compose: Compose) -> Identity:
    """Requires a container, because the identity depends on the project's mount."""
    workspace.validate_workspace(compose.get_workspace(), compose.project.directory)
    project_dir = compose.model["services"]["checkpoints"]["environment"]["PROJECT_DIR"]
    command = [
        *build_isolated_run_command(compose),
        f"--volume={compose.get_workspace()}:/workspace:ro",
        f"--env=PROJECT_DIR={project_dir.replace('$$', '$')}",
        *("--entrypoint=clide-oneshot", compose.get_image_name("web")),
        "identity",
    ]
    return Identity.model_validate_json(process.check_output(command, "Cannot inspect the project"))
