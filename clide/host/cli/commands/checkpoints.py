import re
import time
from typing import Annotated

import typer

from clide.host.cli import checkpoint_client, output
from clide.host.cli.options import AsJson
from clide.ipc import checkpoints
from clide.ipc.checkpoint_results import CheckpointInfo
from clide.ipc.protocol import Request, Result
from clide.lib.checkpoints import change_report
from clide.util import console
from clide.util.durations import format_approximate_duration
from clide.util.errors import CanceledError, InvalidInputError, escape_text, quote_text
from clide.util.sizes import format_size

app = typer.Typer(help="List, take, verify or delete the project's checkpoints.")


@app.callback(invoke_without_command=True)
def list_checkpoints(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        return
    listing = _send_request(checkpoints.LIST())
    if as_json:
        output.print_json(listing)
        return
    rows = [_format_row(checkpoint, listing["default"]) for checkpoint in listing["checkpoints"]]
    output.print_table(("ID", "AGE", "WHEN", "FILES", "SIZE", "SKIPPED", ""), rows)
    print(f"{format_size(listing['used'])} of {format_size(listing['bound'])} in use.")
    if listing["damage"]:
        console.print_message(listing["damage"])
    if not listing["enabled"]:
        console.print_message("Checkpoints are off, by CLIDE_CHECKPOINTS in .env.")
    elif listing["problem"]:
        console.print_message(f"The last checkpoint failed. {listing['problem']}")


@app.command("take")
def take_checkpoint(as_json: AsJson = False) -> None:
    """Take a checkpoint now, unless nothing has changed."""
    result = _send_request(checkpoints.TAKE())
    output.print_result(result, f"Checkpoint {result['id']} holds the project.", as_json=as_json)
    if result["damage"]:
        console.print_message(result["damage"])


@app.command("verify")
def verify_store(as_json: AsJson = False) -> None:
    """Read the whole store, repair any damage, and list the lost files."""
    report = _send_request(checkpoints.VERIFY())
    lines = ["The store is intact."]
    if report["had_damage"]:
        lines = ["The store was damaged and has been repaired. Check the disk that holds it."]
    elif report["checkpoints"]:
        lines = ["The store has no new damage."]
    for checkpoint in report["checkpoints"]:
        if (paths := checkpoint["lost_paths"]) is None:
            lines.append(f"Checkpoint {checkpoint['id']} cannot be read.")
        else:
            lines.append(f"Checkpoint {checkpoint['id']} has lost:")
            lines += [f"  {escape_text(path)}" for path in paths]
    output.print_result(report, "\n".join(lines), as_json=as_json)
    if report["checkpoints"]:
        raise typer.Exit(1)


@app.command("skipped")
def list_skipped_files(
    checkpoint: Annotated[
        int | None, typer.Argument(metavar="[ID]", help="Default: the newest checkpoint.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the paths that a checkpoint skipped, with the reasons."""
    result = _send_request(checkpoints.LIST_SKIPPED(checkpoint))
    if as_json:
        output.print_json(result)
    elif result["skipped"]:
        output.print_table(
            ("PATH", "WHY"), [(row["path"], row["why"]) for row in result["skipped"]]
        )
    else:
        print(f"Checkpoint {result['id']} skipped nothing.")


@app.command("drop")
def drop_checkpoints(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="IDs, or ranges such as 3-9.")],
    yes: Annotated[bool, typer.Option("--yes", help="Skip the confirmation prompt.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete checkpoints, including protected ones, and free their disk space."""
    ranges = [_parse_id_range(user_input) for user_input in ids]
    if not (
        yes or console.prompt_for_confirmation(f"Permanently delete checkpoints {' '.join(ids)}?")
    ):
        raise CanceledError("Nothing was deleted. Answer y, or add --yes.")
    outcome = _send_request(checkpoints.DROP(ranges))
    count = len(outcome["dropped"])
    line = (
        f"Dropped {count} checkpoint{'s' * (count != 1)}. {format_size(outcome['used'])} is in use."
    )
    output.print_result(outcome, line, as_json=as_json)


def _send_request(request: Request[Result]) -> Result:
    with checkpoint_client.open_sidecar() as container:
        return checkpoint_client.send_request(container, request, "Checkpoints")


def _parse_id_range(user_input: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", user_input)
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise InvalidInputError(f"{quote_text(user_input)} is not an id. Write it like 7, or 3-9.")
    return int(match[1]), int(match[2] or match[1])


def _format_row(checkpoint: CheckpointInfo, default_id: int | None) -> tuple[object, ...]:
    notes = {
        f"damaged: {checkpoint['lost']:,} lost": checkpoint["lost"],
        "protected": checkpoint["protected"],
        "diff and undo go here": checkpoint["id"] == default_id,
    }
    return (
        checkpoint["id"],
        format_approximate_duration(time.time() - checkpoint["time"]),
        change_report.format_reasons(checkpoint),
        f"{checkpoint['files']:,}",
        format_size(checkpoint["size"]),
        checkpoint["skipped"],
        "; ".join(note for note, applies in notes.items() if applies),
    )
