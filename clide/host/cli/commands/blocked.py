from typing import Annotated

import typer

from clide.host.cli import denial_report
from clide.host.cli.options import AsJson


def run_command(
    list_all: Annotated[bool, typer.Option("--all", help="Show every row.")] = False,
    as_json: AsJson = False,
) -> None:
    """List denied requests that are still denied, with the command that allows each."""
    denial_report.report_denials(list_all=list_all, as_json=as_json)
