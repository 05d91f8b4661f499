from typing import Annotated

import typer

from clide.host.cli import box, passthrough
from clide.host.cli.options import AsJson


def run_command(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME[@VERSION]]...", help="Such as libpq-dev or go@1.24."),
    ] = None,
    should_list: Annotated[bool, typer.Option("--list", help="List what is installed.")] = False,
    should_remove: Annotated[bool, typer.Option("--remove", help="Remove each NAME.")] = False,
    as_json: AsJson = False,
) -> None:
    """Install a toolchain, library, tool or database in the box, with no restart."""
    running_box = box.require_running_box()
    running_box.require_same_version()
    flags = {"--list": should_list, "--remove": should_remove, "--json": as_json}
    options = [flag for flag, is_set in flags.items() if is_set]
    command = ["/usr/local/bin/clide", "install", *options, "--", *(names or [])]
    raise typer.Exit(passthrough.run_as_agent(running_box, command))
