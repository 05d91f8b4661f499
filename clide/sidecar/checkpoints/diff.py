"""Describes changes for the operator: which of them a host may run, and their patches."""

import os
import stat
import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress

from clide.ipc.checkpoint_results import ChangeRow, SkippedRow
from clide.lib.checkpoints.manifest import (
    SKIP_SPECIAL_FILE,
    Entry,
    Manifest,
    format_path,
    is_in_git,
    is_within,
)
from clide.lib.workspace.host_files import changes_executable_part, classify_host_file
from clide.lib.workspace.workspace import Workspace
from clide.sidecar.checkpoints.changes import Change
from clide.sidecar.checkpoints.store import DamagedDataError
from clide.sidecar.checkpoints.stream import StreamReader
from clide.util.errors import escape_text

MAX_TEXT_BYTES = 1 << 20
MAX_PATCH_LENGTH = 4 << 20
_MAX_READ_FILE_COUNT = 1000
_DIFF_TIMEOUT_SECONDS = 5


class DiffBuilder:
    def __init__(self, workspace: Workspace, reader: StreamReader) -> None:
        self._workspace, self._reader = workspace, reader

    def build_rows(self, changes: Sequence[Change], *, patch: bool) -> list[ChangeRow]:
        """Files that a host may run are sorted first, and git's own files last."""
        rows = {change.path: describe_change(change) for change in changes}
        executable_changes = [change for change in changes if rows[change.path]["host_runs"]]
        for change, contents in self._read_contents(executable_changes):
            path = format_path(change.path)
            if (
                contents
                and _changes_only_content(change)
                and not changes_executable_part(path, *contents)
            ):
                rows[change.path]["host_runs"] = None
        sorted_changes = sorted(changes, key=lambda change: _get_sort_key(rows[change.path]))
        if patch:
            remaining_length = MAX_PATCH_LENGTH
            for change, contents in self._read_contents(
                [change for change in sorted_changes if change.kind != "folder"]
            ):
                rows[change.path]["patch"] = text = _format_patch(change, contents)
                if (remaining_length := remaining_length - len(text)) < 0:
                    break
        return [rows[change.path] for change in sorted_changes]

    def _read_contents(
        self, changes: Sequence[Change]
    ) -> Iterator[tuple[Change, tuple[bytes, bytes] | None]]:
        for change in sorted(
            changes[:_MAX_READ_FILE_COUNT], key=lambda c: c.old.offset if c.old else 0
        ):
            contents = None
            with suppress(OSError, DamagedDataError):
                if not (change.old and change.old.size > MAX_TEXT_BYTES):
                    contents = self._read_old_content(change.old), self._read_new_content(change)
            yield change, contents

    def _read_old_content(self, entry: Entry | None) -> bytes:
        if entry and entry.is_file:
            return b"".join(self._reader.read_chunks(entry))
        return _format_symlink(entry)

    def _read_new_content(self, change: Change) -> bytes:
        if change.new and change.new.is_file:
            return self._workspace.read_file(change.path, MAX_TEXT_BYTES)
        return _format_symlink(change.new)


def describe_skipped_paths(
    base: Manifest, current: Manifest, selected_paths: Collection[bytes]
) -> list[SkippedRow]:
    """`state` is "new" if only the workspace skips the path, and "gone" if it no longer exists."""
    rows: list[SkippedRow] = []
    for path, reason in sorted((base.skipped | current.skipped).items()):
        if selected_paths and not (
            is_within(path, selected_paths) or any(is_within(c, [path]) for c in selected_paths)
        ):
            continue
        exists = path in current.entries or is_within(path, current.skipped)
        if not exists and reason == SKIP_SPECIAL_FILE:
            continue
        state = "gone" if not exists else "same" if path in base.skipped else "new"
        host_runs = classify_host_file(format_path(path)) if state == "new" else None
        rows.append(
            {"path": format_path(path), "why": reason, "state": state, "host_runs": host_runs}
        )
    return sorted(rows, key=lambda row: (not row["host_runs"], row["state"] == "same"))


def describe_change(change: Change) -> ChangeRow:
    path = format_path(change.path)
    can_run = change.new and not change.new.is_directory
    return {
        "path": path,
        "change": change.verb,
        "kind": change.kind,
        "in_git": is_in_git(change.path),
        "host_runs": classify_host_file(path) if can_run else None,
    }


def _get_sort_key(row: ChangeRow) -> tuple[bool, bool]:
    return not row["host_runs"], row["in_git"]


def _changes_only_content(change: Change) -> bool:
    return change.kind == "file" and (not change.old or change.old.mode == _get_mode(change.new))


def _get_mode(entry: Entry | None) -> int:
    return entry.mode if entry else 0


def _format_symlink(entry: Entry | None) -> bytes:
    return b"link to %s\n" % entry.content if entry and stat.S_ISLNK(entry.mode) else b""


def _format_patch(change: Change, contents: tuple[bytes, bytes] | None) -> str:
    name = escape_text(format_path(change.path))
    old, new = (f"a/{name}" if change.old else "/dev/null"), f"b/{name}"
    header = f"--- {old}\n+++ {new if change.new else '/dev/null'}\n"
    if change.old and change.new and change.old.mode != change.new.mode:
        header = f"old mode {change.old.mode:o}\nnew mode {change.new.mode:o}\n{header}"
    if contents is None:
        return f"{header}Not shown: it is over 1 MiB, or unreadable.\n"
    if any(b"\0" in text for text in contents):
        return f"{header}Not shown: it is binary.\n"
    return header + _compute_hunks(contents).decode(errors="backslashreplace")


def _compute_hunks(contents: tuple[bytes, bytes]) -> bytes:
    """Use diff(1): difflib can take minutes on crafted input, and cannot be interrupted."""
    with ExitStack() as stack:
        files = [stack.enter_context(open(os.memfd_create("text"), "wb")) for _ in contents]
        for file, text in zip(files, contents, strict=True):
            file.write(text)
            file.flush()
        descriptors = [file.fileno() for file in files]
        try:
            result = subprocess.run(
                ["diff", "--text", "--unified", *(f"/proc/self/fd/{fd}" for fd in descriptors)],
                pass_fds=descriptors,
                capture_output=True,
                timeout=_DIFF_TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return b"Not shown: it takes too long to compare.\n"
    return b"".join(result.stdout.split(b"\n", 2)[2:])
