from typing import Annotated

import typer

from clide.host.cli import status_report
from clide.host.cli.options import AsJson


def run_command(
    list_all: Annotated[bool, typer.Option("--all", help="List every entry.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the box's health, allowlist, logins, secret files and imported settings."""
    status_report.report_status(list_all=list_all, as_json=as_json)
