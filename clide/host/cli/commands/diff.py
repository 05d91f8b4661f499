from typing import Annotated

import typer

from clide.host.cli import checkpoint_client, output, shutdown_report
from clide.host.cli.options import AsJson
from clide.ipc import checkpoints
from clide.lib.checkpoints import change_report


def run_command(
    arguments: checkpoint_client.SelectionArguments = None,
    patch: Annotated[
        bool, typer.Option("--patch", "-p", help="Show the changed lines. Implied by PATH.")
    ] = False,
    list_all: Annotated[bool, typer.Option("--all", help="List every path.")] = False,
    acknowledge: Annotated[
        bool,
        typer.Option(
            "--acknowledge", help="Suppress the warnings for the listed files until they change."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what has changed in the project since a checkpoint."""
    selection = checkpoint_client.parse_selection(arguments)
    patch = patch or bool(selection.paths)
    with checkpoint_client.open_sidecar() as service:
        result = checkpoint_client.send_request(
            service, checkpoints.DIFF(*selection, patch=patch), "Comparing"
        )
        findings = shutdown_report.list_findings(service)
        if acknowledge:
            fingerprints = {row["path"]: row["fingerprint"] for row in result["warnings"]}
            checkpoint_client.send_request(service, checkpoints.ACKNOWLEDGE(fingerprints))
    if as_json:
        output.print_json({"findings": findings, **result})
        return
    changes, since = result["changes"], change_report.format_title(result["checkpoint"])
    listing = change_report.describe_changes(changes, {}, list_all=list_all)
    patch_rows = [row for row in changes if selection.paths or list_all or not row["in_git"]]
    footer = change_report.describe_warning_commands(result["warnings"])
    if footer and acknowledge:
        footer = ["These are now acknowledged, and are listed again only if they change."]
    print(
        change_report.join_paragraphs(
            change_report.describe_warnings(result, findings) + footer,
            [f"Since {since}:", *listing] if changes else [f"Nothing has changed since {since}."],
            change_report.describe_skipped_files(result["skipped"], list_all=list_all),
            change_report.format_patch(patch_rows) if patch else [],
        )
    )
