import time
from collections.abc import Callable
from typing import Annotated

import typer

from clide.host.cli import output, projects, sidecar
from clide.host.cli.options import AsJson
from clide.ipc import gitwatch
from clide.ipc.protocol import Request, Result
from clide.runtime import paths
from clide.util import console, durations
from clide.util.errors import escape_text

FindingIds = Annotated[list[str], typer.Argument(metavar="ID...", help="From `clide hooks`.")]

app = typer.Typer(help="Review quarantined git hooks and settings.")


@app.callback(invoke_without_command=True)
def list_findings(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        return
    listing = _send_request(gitwatch.LIST_FINDINGS())
    if as_json or not listing["findings"]:
        output.print_result(listing, "Nothing is quarantined.", as_json=as_json)
        return
    output.print_table(("ID", "WHEN", "PATH", "WHAT"), map(_format_row, listing["findings"]))
    console.print_message("Read one with `clide hooks show ID`, then `trust` or `forget` it.")


@app.command("show")
def show_finding(
    finding_id: Annotated[str, typer.Argument(metavar="ID", help="From `clide hooks`.")],
    as_json: AsJson = False,
) -> None:
    """Print the content that `trust` would restore."""
    finding = _send_request(gitwatch.SHOW_FINDING(finding_id))
    lines = (escape_text(line.expandtabs(4)) for line in finding["text"].rstrip("\n").split("\n"))
    heading = escape_text(f"{finding['path']}: {finding['what']}")
    text = "\n".join([heading, *(f"| {line}" for line in lines)])
    output.print_result(finding, text, as_json=as_json)


@app.command("trust")
def trust_findings(finding_ids: FindingIds) -> None:
    """Restore a quarantined item as trusted, so that your git runs it."""
    _resolve_findings(gitwatch.TRUST_FINDING, finding_ids, "is restored and trusted")


@app.command("forget")
def forget_findings(finding_ids: FindingIds) -> None:
    """Remove an item from the list without changing the project."""
    _resolve_findings(gitwatch.FORGET_FINDING, finding_ids, "is removed from the list")


def _resolve_findings(
    method: Callable[[str], Request[gitwatch.FindingReference]],
    finding_ids: list[str],
    outcome: str,
) -> None:
    with sidecar.ensure_running(projects.get_selected_project()) as service:
        for finding_id in dict.fromkeys(finding_ids):
            result = service.send_request(paths.GITWATCH_SOCKET, method(finding_id))
            print(escape_text(f"{finding_id} ({result['path']}) {outcome}."), flush=True)


def _send_request(request: Request[Result]) -> Result:
    with sidecar.ensure_running(projects.get_selected_project()) as service:
        return service.send_request(paths.GITWATCH_SOCKET, request)


def _format_row(finding: gitwatch.FindingDetails) -> tuple[str, ...]:
    age = durations.format_approximate_duration(max(0, time.time() - finding["time"]))
    return finding["id"], f"{age} ago", escape_text(finding["path"]), escape_text(finding["what"])
