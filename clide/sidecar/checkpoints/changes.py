"""Computes the differences between a checkpoint and the workspace."""

import os
import re
import stat
from collections.abc import Collection, Iterable
from typing import NamedTuple

from clide.lib.checkpoints.manifest import (
    SKIP_SPECIAL_FILE,
    Entry,
    Manifest,
    is_in_git,
    is_within,
    iter_ancestors,
)
from clide.util.errors import NotFoundError, quote_text

_OBJECTS_DIRECTORY = re.compile(rb".*/objects(?=/)", re.DOTALL)


class Change(NamedTuple):
    path: bytes
    old: Entry | None
    new: Entry | None

    @property
    def verb(self) -> str:
        if not (self.old and self.new):
            return "deleted" if self.old else "added"
        if stat.S_IFMT(self.old.mode) != stat.S_IFMT(self.new.mode):
            return "replaced"
        return "mode" if self.old.content == self.new.content else "changed"

    @property
    def kind(self) -> str:
        entry = self.new or self.old
        assert entry
        return "folder" if entry.is_directory else "file" if entry.is_file else "link"


def compute_changes(
    base: Manifest, current: Manifest, selected_paths: Collection[bytes]
) -> list[Change]:
    """A path that either manifest skips has unknown content, and is never reported as changed."""
    # A socket or a FIFO has no content, so it hides no change.
    skipped_paths = {
        path
        for manifest in (base, current)
        for path, reason in manifest.skipped.items()
        if reason != SKIP_SPECIAL_FILE
    }
    all_changes = [
        Change(path, entry, current.entries.get(path))
        for path, entry in base.entries.items()
        if not entry.has_same_content(current.entries.get(path))
    ]
    all_changes += [
        Change(path, None, entry)
        for path, entry in current.entries.items()
        if path not in base.entries
    ]
    # A selected file can only be restored together with its parent directories.
    ancestors = {
        directory
        for path in selected_paths
        if path in base.entries
        for directory in iter_ancestors(path)
    }

    # Git may have moved a skipped pack's objects to new files, and a pack needs its index.
    incomplete_object_directories = {
        match[0]
        for path in skipped_paths
        if (match := _OBJECTS_DIRECTORY.match(path)) and is_in_git(path)
    }

    def is_reportable(change: Change) -> bool:
        if (
            not change.old
            and incomplete_object_directories
            and is_within(change.path, incomplete_object_directories)
        ):
            return False
        if skipped_paths and is_within(change.path, skipped_paths):
            return False
        is_missing_parent = change.path in ancestors and change.verb != "mode"
        return not selected_paths or is_missing_parent or is_within(change.path, selected_paths)

    return sorted(filter(is_reportable, all_changes), key=lambda change: change.path)


def resolve_selected_paths(
    requested_paths: Iterable[str], base: Manifest, current: Manifest
) -> set[bytes]:
    selected_paths = set()
    for text in requested_paths:
        path = os.path.normpath(os.fsencode(text))
        path = b"" if path == b"." else path
        if not text or not any(
            path in manifest.entries or is_within(path, manifest.skipped)
            for manifest in (base, current)
        ):
            raise NotFoundError(
                f"{quote_text(text, 200)} is in neither the checkpoint nor the workspace."
                " `clide diff` lists what changed."
            )
        selected_paths.add(path)
    return selected_paths
