import sys
from typing import Annotated

import typer

from clide.host.cli import checkpoint_client, output
from clide.host.cli.options import AsJson
from clide.host.cli.sidecar import Sidecar
from clide.ipc import checkpoints
from clide.ipc.checkpoint_results import UndoResult
from clide.lib.checkpoints import change_report, undo_report
from clide.util import console
from clide.util.errors import CanceledError


def run_command(
    arguments: checkpoint_client.SelectionArguments = None,
    yes: Annotated[bool, typer.Option("--yes", help="Skip the confirmation prompt.")] = False,
    list_all: Annotated[bool, typer.Option("--all", help="List every path.")] = False,
    as_json: AsJson = False,
) -> None:
    """Restore the project, or some paths, to a checkpoint. This can be reverted."""
    selection = checkpoint_client.parse_selection(arguments)
    with checkpoint_client.open_sidecar() as service:
        if yes:
            outcome = checkpoint_client.send_request(
                service, checkpoints.UNDO(*selection), "Undoing"
            )
        else:
            outcome = _confirm_and_undo(service, selection, list_all=list_all)
    output.print_result(outcome, _format_outcome(outcome, list_all=list_all), as_json=as_json)
    if outcome["left"]:
        raise typer.Exit(1)


def _confirm_and_undo(
    service: Sidecar, selection: checkpoints.Selection, *, list_all: bool
) -> UndoResult:
    preview = checkpoint_client.send_request(
        service, checkpoints.PREVIEW_UNDO(*selection), "Comparing"
    )
    if not preview["changes"]:
        return {**preview, "saved": None, "undone": 0}  # type: ignore[typeddict-unknown-key]
    lines = undo_report.describe_preview(preview, list_all=list_all, hint="; --all lists them")
    heading = f"This goes back to {change_report.format_title(preview['checkpoint'])}."
    print(heading, *lines, sep="\n", file=sys.stderr)
    if preview["agent_is_running"]:
        console.print_message(
            "An agent is still running, and may change files again. `clide halt` ends it."
        )
    if not console.prompt_for_confirmation("Undo? The current state is saved first."):
        raise CanceledError("Nothing was undone. Answer y, or add --yes.")
    request = checkpoints.UNDO(preview["checkpoint"]["id"], selection.paths, preview["token"])
    return checkpoint_client.send_request(service, request, "Undoing")


def _format_outcome(outcome: UndoResult, *, list_all: bool) -> str:
    since, count = change_report.format_title(outcome["checkpoint"]), outcome["undone"]
    revert_command = output.format_clide_command("undo", str(outcome["saved"]))
    summary = [
        f"{change_report.format_undo_summary(outcome)} `{revert_command}` takes this back."
        if count
        else f"Nothing was undone since {since}. `clide checkpoints` lists the others."
    ]
    return change_report.join_paragraphs(
        summary,
        undo_report.describe_outcome(outcome, list_all=list_all) if count else [],
        change_report.describe_unrestored_files(outcome["left"]),
        change_report.describe_skipped_files(outcome["skipped"], list_all=list_all),
    )
