from pathlib import Path
from typing import Annotated

import typer

from clide.host.cli import address, output, projects
from clide.host.cli.options import AsJson
from clide.host.cli.startup import up
from clide.util import console


def run_command(
    directory: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="The project directory. Default: the current one."),
    ] = None,
    start: Annotated[bool, typer.Option(help="With --no-start, only write the settings.")] = True,
    as_json: AsJson = False,
) -> None:
    """Build and start a project's box, and print its URL and login."""
    project = up.resolve_project(directory)
    up.print_settings_path(project)
    settings, _ = up.prepare_settings(
        project, directory if projects.get_explicit_project() else None
    )
    for note in settings.spelling_notes:
        console.print_message(note)
    if not start:
        if as_json:
            output.print_json({"settings": str(project.env_file)})
        return
    with console.redirect_stdout_to_stderr():
        compose = up.build_and_start(project, rebuild=True)
    console.print_message("The box is up. `clide down` stops it.")
    address.print_address(compose, as_json)
