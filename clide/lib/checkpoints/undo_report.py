"""Describes an undo in the user's terms, for a terminal, the panel or a chat.

Branch names, commit subjects and process names come from the agent.
"""

import os
import re
import time
from collections.abc import Sequence

from clide.ipc.checkpoint_results import (
    ChangeRow,
    Outcome,
    Preview,
    ProcessRow,
    RefReset,
    RepositorySummary,
    RunRow,
)
from clide.lib.checkpoints import change_report
from clide.util.durations import format_approximate_duration
from clide.util.errors import escape_text

_MAX_ROW_COUNT = 10
_GIT_SETTING_PATH = re.compile(
    r"\.git/(modules/.+/)?(config|info/(exclude|attributes|sparse-checkout)|hooks/[^/.]+)\Z"
)


def describe_preview(preview: Preview, *, list_all: bool, hint: str) -> list[str]:
    """Return the runs, commits and branches first, then the processes, then the files."""
    sections = [
        _describe_runs(preview["runs"]),
        *(_describe_repository(summary, list_all=list_all) for summary in preview["repositories"]),
        _describe_processes(preview["processes"], "These will be killed"),
        _describe_files(preview["changes"], list_all=list_all, hint=hint),
        change_report.describe_unrestored_files(preview["left"], "These will be left as they are:"),
    ]
    return [line for section in sections for line in section]


def describe_outcome(outcome: Outcome, *, list_all: bool) -> list[str]:
    sections = [
        *(_describe_repository(summary, list_all=list_all) for summary in outcome["repositories"]),
        _describe_processes(outcome["processes"], "These were killed"),
    ]
    return [line for section in sections for line in section]


def is_git_setting(path: str) -> bool:
    """Return whether a preview names `path`, although it is in a git directory."""
    return bool(_GIT_SETTING_PATH.search(path))


def _describe_runs(runs: Sequence[RunRow]) -> list[str]:
    rows = [
        f"  {run['agent'] or 'an agent'}, started"
        f" {format_approximate_duration(time.time() - run['time'])} ago"
        + ", still running"
        * run["is_running"]
        for run in reversed(runs)
    ]
    heading = f"{_format_count(len(runs), 'agent run')} since then, and any edits of your own:"
    return [heading, *_truncate_rows(rows, list_all=False)] if runs else []


def _describe_repository(summary: RepositorySummary, *, list_all: bool) -> list[str]:
    path = summary["path"]
    path = os.path.dirname(path) if os.path.basename(path) == ".git" else path
    name = f"repository {escape_text(path)}" if path else "the project's repository"
    note = ", which is newer than the checkpoint and keeps only its history" * summary["is_new"]
    lines = [f"Git, in {name}{note}:"]
    if count := summary["commit_count"]:
        count_suffix = " or more" * summary["is_commit_count_capped"]
        lines.append(
            f"  {_format_count(count, 'commit')}{count_suffix} since then, all kept reachable:"
        )
        lines += [f"    {c['id']} {c['subject']} ({c['author']})" for c in summary["commits"]]
        lines += ["    …"] * (count > len(summary["commits"]))
    rows = [f"  {_describe_reset(reset)}" for reset in summary["reset"]]
    rows += [f"  {summary['checkout']} is checked out again"] * bool(summary["checkout"])
    rows += [f"  {ref} comes back" for ref in summary["restored"]]
    rows += [f"  {ref} stays as it is" for ref in summary["retained"]]
    if count := summary["retained_stash_count"]:
        lines.append(f"  new stashes that stay: {count}")
    if count := summary["restored_stash_count"]:
        lines.append(f"  dropped stashes that come back: {count}")
    return list(map(escape_text, [*lines, *_truncate_rows(rows, list_all=list_all)]))


def _describe_reset(reset: RefReset) -> str:
    action = f"is reset to {reset['to']}" if reset["to"] else "is removed"
    backup = f"; {reset['backup']} keeps {reset['from']}" if reset["backup"] else ""
    return f"{reset['ref']} {action}{backup}"


def _describe_processes(processes: Sequence[ProcessRow], heading: str) -> list[str]:
    rows = [escape_text(f"  {row['name']} (pid {row['pid']}): {row['path']}") for row in processes]
    heading += ", for having a replaced file open in the box:"
    return [heading, *_truncate_rows(rows, list_all=False)] if rows else []


def _describe_files(changes: Sequence[ChangeRow], *, list_all: bool, hint: str) -> list[str]:
    if list_all:
        rows = change_report.describe_changes(changes, change_report.UNDO_VERBS, list_all=True)
        return ["Files:", *rows] if rows else []
    listed_changes: list[ChangeRow] = [
        {**row, "in_git": False}
        for row in changes
        if not row["in_git"] or is_git_setting(row["path"])
    ]
    rows = change_report.describe_changes(
        listed_changes, change_report.UNDO_VERBS, list_all=False, hint=hint
    )
    if len(listed_changes) < len(changes):
        rows.append("  git's own files follow the checkpoint, and no commit is deleted")
    return ["Files:", *rows] if rows else []


def _truncate_rows(rows: list[str], *, list_all: bool) -> list[str]:
    if list_all or len(rows) <= _MAX_ROW_COUNT:
        return rows
    return [*rows[:_MAX_ROW_COUNT], f"  and {len(rows) - _MAX_ROW_COUNT:,} more"]


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
