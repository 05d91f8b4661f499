from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from clide.host.cli import process, projects
from clide.host.cli.backup import archive, pause, preconditions, volume
from clide.host.cli.backup.volume import Volume
from clide.host.cli.compose import Compose
from clide.util import console, locks
from clide.util.errors import NotFoundError, escape_text


def run_command(
    file: Annotated[Path, typer.Argument(help="The file to create, such as box.zip.")],
) -> None:
    """Back up the home, state, checkpoints and certificates. Pauses a running box."""
    process.install_termination_handlers()
    project = projects.get_selected_project()
    compose = Compose(project)
    preconditions.require_outside_workspaces(file, compose)
    preconditions.require_images(compose)
    volumes = [Volume.from_compose(compose, key) for key in archive.VOLUME_KEYS]
    if not all(map(Volume.is_present, volumes)):
        raise NotFoundError("This box has nothing to save yet. Run `clide up` first.")
    with locks.acquire_lock(project.directory / "compose.yaml"):
        manifest = archive.Manifest(
            made=datetime.now(UTC),
            workspace=escape_text(str(compose.get_workspace())),
            identity=preconditions.query_identity(compose),
        )
        with archive.create_archive(file, manifest) as backup, pause.pause_box(compose):
            volume.pack_volumes(volumes, backup.create_member)
    console.print_message(
        f"Saved {escape_text(str(file))}. It contains neither .env nor the project's files."
    )
