"""Formats changes for a terminal or a chat. All paths and patch lines are untrusted."""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from clide.ipc.checkpoint_results import (
    ChangedPath,
    ChangeRow,
    CheckpointInfo,
    PathReason,
    SkippedRow,
    UndoResult,
    WarningList,
    WarningRow,
)
from clide.ipc.gitwatch import FindingDetails
from clide.util.durations import format_approximate_duration
from clide.util.errors import escape_text

_MAX_CHANGE_ROW_COUNT = 40
_MAX_SKIPPED_ROW_COUNT = 10
_LIST_ALL_HINT = "; --all lists them"
# A line before "\ No newline at end of file" has no ending.
_LF_LINE = re.compile(r"\n[ +-][^\n]*(?<!\r)\n(?!\\)")
_REASON_LABELS = {
    "start": "box started",
    "run": "before a run",
    "periodic": "periodic",
    "undo": "before an undo",
    "manual": "on request",
}
# The action that an undo takes for each type of change.
UNDO_VERBS = {
    "added": "remove",
    "deleted": "bring back",
    "changed": "revert",
    "replaced": "replace",
    "mode": "reset mode",
}


def format_reasons(checkpoint: CheckpointInfo) -> str:
    return ", ".join(_REASON_LABELS[reason] for reason in checkpoint["reasons"])


def format_title(checkpoint: CheckpointInfo) -> str:
    age = format_approximate_duration(time.time() - checkpoint["time"])
    return f"checkpoint {checkpoint['id']} ({format_reasons(checkpoint)}, {age} ago)"


def describe_warnings(diff: WarningList, findings: Sequence[FindingDetails]) -> list[str]:
    """List what could run on the host.

    The list is never truncated, or decoys could hide entries.
    """
    lines = []
    if findings:
        lines += ["Found in git's files, which git on your machine runs. See `clide hooks`:"]
        lines += [escape_text(f"  {finding['path']}: {finding['what']}") for finding in findings]
    if rows := diff["warnings"]:
        lines += ["Your machine may run these. Read them before you use the project there:"]
        lines += [f"{_format_row(row, {})}  ({row['host_runs']})" for row in rows]
    return lines


def describe_warning_commands(rows: Sequence[WarningRow]) -> list[str]:
    """Return the lines that follow `describe_warnings` in a terminal."""
    if not rows:
        return []
    checkpoint_id = min((row["checkpoint"] for row in rows if row["checkpoint"]), default="ID")
    return [
        f"`clide diff {checkpoint_id} PATH` shows a file's change.",
        "Each stays listed until it is undone, or you run `clide diff --acknowledge`.",
    ]


def describe_changes(
    changes: Sequence[ChangeRow],
    verbs: Mapping[str, str],
    *,
    list_all: bool,
    hint: str = _LIST_ALL_HINT,
) -> list[str]:
    rows = [row for row in changes if list_all or not row["in_git"]]
    listed_rows = rows if list_all else rows[:_MAX_CHANGE_ROW_COUNT]
    lines = [_format_row(row, verbs) for row in listed_rows]
    if omitted_rows := rows[len(listed_rows) :]:
        lines.append(
            f"  and {len(omitted_rows):,} more ({_format_counts(omitted_rows, verbs)}){hint}"
        )
    if not list_all and (git_rows := [row for row in changes if row["in_git"]]):
        lines.append(f"  in .git: {_format_counts(git_rows, verbs)}")
    return lines


def describe_skipped_files(
    rows: Sequence[SkippedRow], *, list_all: bool, hint: str = _LIST_ALL_HINT
) -> list[str]:
    listed_rows = rows if list_all else rows[:_MAX_SKIPPED_ROW_COUNT]
    lines = ["Skipped, so neither compared nor undone:"] if rows else []
    for row in listed_rows:
        state = {"gone": "; it is gone", "new": "; new"}.get(row["state"], "")
        lines.append(f"  {escape_text(row['path'])}  ({row['why']}{state})")
    if omitted_count := len(rows) - len(listed_rows):
        lines.append(f"  and {omitted_count:,} more{hint}")
    return lines


def format_undo_summary(outcome: UndoResult) -> str:
    count = outcome["undone"]
    return (
        f"Undid {count:,} change{'s' * (count != 1)} since {format_title(outcome['checkpoint'])}."
    )


def describe_unrestored_files(
    rows: Sequence[PathReason], heading: str = "Left as it is:"
) -> list[str]:
    lines = [escape_text(f"  {row['path']}: {row['why']}") for row in rows]
    return [heading, *lines] if lines else []


def format_patch(changes: Sequence[ChangeRow]) -> list[str]:
    lines = [
        "\t".join(map(escape_text, line.split("\t")))
        for row in changes
        if "patch" in row
        for line in _summarize_crlf(row["patch"]).removesuffix("\n").split("\n")
    ]
    if omitted_count := sum("patch" not in row and row["kind"] != "folder" for row in changes):
        lines.append(
            f"The patch is truncated: {omitted_count:,} files are omitted. Specify fewer paths."
        )
    return lines


def _summarize_crlf(patch: str) -> str:
    """If every line of content ends with CRLF, say so once. Mixed endings stay visible."""
    _, _, hunks = patch.partition("\n@@ ")
    if "\r\n" not in hunks or _LF_LINE.search(hunks):
        return patch
    return patch.replace("\r\n", "\n") + "\\ All lines end with CRLF\n"


def join_paragraphs(*groups: Sequence[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in groups if lines)


def _format_row(row: ChangedPath, verbs: Mapping[str, str]) -> str:
    slash = "/" if row.get("kind") == "folder" else ""
    return f"  {verbs.get(row['change'], row['change']):<10} {escape_text(row['path'])}{slash}"


def _format_counts(rows: Sequence[ChangeRow], verbs: Mapping[str, str]) -> str:
    counts = Counter(row["change"] for row in rows).items()
    return ", ".join(
        f"{count:,} {f'to {verbs[verb]}' if verbs else verb}" for verb, count in counts
    )
