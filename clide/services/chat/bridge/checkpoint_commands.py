"""`/diff` and `/undo`. Checkpoints cover the whole project, not one conversation."""

import asyncio
import re
from typing import NamedTuple

from clide.ipc import checkpoints
from clide.ipc.protocol import Request, Result
from clide.lib.checkpoints import change_report, undo_report
from clide.runtime import paths
from clide.services.chat.bridge.markdown import format_code_block, format_inline_code
from clide.util.errors import InvalidInputError

_READ_TIMEOUT_SECONDS = 30
_AGENT_RUNNING_WARNING = "An agent is still running in a terminal, and may change files again."


class UndoResult(NamedTuple):
    text: str
    checkpoint: int
    saved_checkpoint: int | None
    # Identifies the preview if `text` asks for confirmation.
    token: str | None = None


async def get_diff() -> tuple[str, str]:
    """Return a summary and the patch."""
    response = await _send_request(checkpoints.DIFF(patch=True))
    checkpoint_title = change_report.format_title(response["checkpoint"])
    listing = change_report.join_paragraphs(
        change_report.describe_warnings(response, []),
        change_report.describe_changes(response["changes"], {}, list_all=False, hint=""),
        change_report.describe_skipped_files(response["skipped"], list_all=False, hint=""),
    )
    heading = (
        f"Since {checkpoint_title}:"
        if response["changes"]
        else f"Nothing has changed since {checkpoint_title}."
    )
    patch = change_report.format_patch([row for row in response["changes"] if not row["in_git"]])
    text = f"{heading}\n{format_code_block(listing)}" if listing else heading
    return text, "".join(f"{line}\n" for line in patch)


async def undo_changes(checkpoint_argument: str | None, preview_token: str | None) -> UndoResult:
    """Ask for confirmation if more than one run's file changes would be reverted.

    `preview_token` is the token of the previous confirmation request.
    """
    if checkpoint_argument and not re.fullmatch(r"[0-9]{1,18}", checkpoint_argument):
        raise InvalidInputError(
            f"Invalid checkpoint number {format_inline_code(checkpoint_argument)}. Use `/undo` or"
            " `/undo 12`."
        )
    preview = await _send_request(
        checkpoints.PREVIEW_UNDO(int(checkpoint_argument) if checkpoint_argument else None)
    )
    checkpoint_id = preview["checkpoint"]["id"]
    checkpoint_title = change_report.format_title(preview["checkpoint"])
    if not (preview["changes"] or preview["left"]):
        return UndoResult(
            f"Nothing has changed since {checkpoint_title}, so nothing was undone.",
            checkpoint_id,
            None,
        )
    notes = [_AGENT_RUNNING_WARNING] * preview["agent_is_running"]
    needs_confirmation = len(preview["runs"]) > 1 or preview["repositories"] or preview["processes"]
    if needs_confirmation and preview_token != preview["token"]:
        summary = "\n".join(undo_report.describe_preview(preview, list_all=False, hint=""))
        question = (
            f"This would revert to {checkpoint_title}. Send `/undo {checkpoint_id}` to confirm."
        )
        return UndoResult(
            "\n".join([question, *notes, format_code_block(summary)]),
            checkpoint_id,
            None,
            preview["token"],
        )
    outcome = await _send_request(checkpoints.UNDO(checkpoint_id, token=preview["token"]))
    working_tree_changes = [row for row in outcome["changes"] if not row["in_git"]]
    listing = change_report.join_paragraphs(
        undo_report.describe_outcome(outcome, list_all=False),
        change_report.describe_changes(
            working_tree_changes, change_report.UNDO_VERBS, list_all=False, hint=""
        ),
        change_report.describe_unrestored_files(outcome["left"]),
        change_report.describe_skipped_files(outcome["skipped"], list_all=False, hint=""),
    )
    lines = [
        f"{change_report.format_undo_summary(outcome)} `/undo {outcome['saved']}` reverts this.",
        *notes,
    ]
    return UndoResult(
        "\n".join([*lines, format_code_block(listing)] if listing else lines),
        checkpoint_id,
        outcome["saved"],
    )


async def _send_request(request: Request[Result]) -> Result:
    checkpoints.require_sidecar()
    return await asyncio.to_thread(
        checkpoints.send_request, paths.CHECKPOINTS_SOCKET, request, _READ_TIMEOUT_SECONDS
    )
