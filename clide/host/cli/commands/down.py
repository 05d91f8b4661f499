import shutil
from typing import Annotated

import typer

from clide.host.cli import process, projects, shutdown_report
from clide.host.cli.compose import Compose
from clide.host.cli.startup import dependency_volumes
from clide.util import console
from clide.util.errors import CanceledError

_STATE_DESCRIPTION = "home, checkpoints, users, tokens, audit log and certificates"
_DELETE_HELP = (
    f"Also delete the box's {_STATE_DESCRIPTION}, and any settings that clide keeps for it."
)


def run_command(
    delete: Annotated[bool, typer.Option("--delete", help=_DELETE_HELP)] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Skip the confirmation prompt.")] = False,
) -> None:
    """Stop the box. The project's files are not modified."""
    project = projects.get_selected_project()
    compose = Compose(project)
    if not delete:
        shutdown_report.stop_box_and_report(compose)
        compose.run("down")
        dependency_volumes.remove_mount_points(compose)
        return
    description = f"settings, {_STATE_DESCRIPTION}" if project.is_managed else _STATE_DESCRIPTION
    if not (yes or console.prompt_for_confirmation(f"Delete the {description} of {compose.name}?")):
        raise CanceledError("Nothing was deleted. Answer y, or add --yes.")
    shutdown_report.stop_box_and_report(compose)
    compose.run("down", "--volumes")
    dependency_volumes.remove_mount_points(compose)
    dependency_volumes.delete_volumes(compose)
    if project.is_managed:
        tags = [f"{image}:{project.directory.name}" for image in ("clide", "clide-caddy")]
        process.capture_output(["docker", "image", "rm", "--no-prune", *tags])
    if (record := projects.get_record_directory(project)).exists():
        shutil.rmtree(record)
