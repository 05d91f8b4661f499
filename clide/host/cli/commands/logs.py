import subprocess
from typing import Annotated

import typer

from clide.host.cli import projects
from clide.host.cli.compose import Compose


def run_command(
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing new lines.")
    ] = False,
    tail: Annotated[int | None, typer.Option(min=0, help="Show only the last N lines.")] = None,
    caddy: Annotated[bool, typer.Option("--caddy", help="Show Caddy's log instead.")] = False,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Show the checkpoints service's log instead.")
    ] = False,
) -> None:
    """Show the log of the box's services."""
    service = "caddy" if caddy else "checkpoints" if checkpoints else "web"
    container = Compose(projects.get_selected_project()).get_container_id(service)
    options = [f"--tail={'all' if tail is None else tail}", *["--follow"] * follow]
    # Not through Compose, which writes terminal escapes even into a pipe.
    result = subprocess.run(
        ["docker", "logs", *options, container], stderr=subprocess.STDOUT, check=False
    )
    raise typer.Exit(1 if result.returncode else 0)
