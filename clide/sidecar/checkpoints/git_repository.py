"""Finds the git directories in a manifest, and classifies the paths in them."""

import os
from dataclasses import dataclass, field

from clide.lib.checkpoints.manifest import Manifest

_OBJECT_DIRECTORIES = (b"objects", b"lfs", b"annex")

# The refs, and the state that must match them. Each is a name prefix in the git directory.
_STATE_NAME_PREFIXES = tuple(
    b"HEAD index sharedindex. packed-refs refs logs reftable shallow worktrees sequencer rebase-"
    b" ORIG_HEAD MERGE_ AUTO_MERGE CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD BISECT_".split()
)


@dataclass
class Repository:
    """A repository that exists both now and in the checkpoint, and what undo does to its refs."""

    git_directory: bytes
    # Why the refs cannot be restored.
    error: str | None = None
    backup_paths: list[bytes] = field(default_factory=list)

    def is_state_path(self, path: bytes) -> bool:
        return get_relative_path(path, self.git_directory).startswith(_STATE_NAME_PREFIXES)

    def is_object_path(self, path: bytes) -> bool:
        return get_relative_path(path, self.git_directory).split(b"/")[0] in _OBJECT_DIRECTORIES


def find_git_directories(*manifests: Manifest) -> set[bytes]:
    """HEAD is not required, so that a repository whose HEAD was deleted keeps its commits."""
    return {
        os.path.dirname(path)
        for manifest in manifests
        for path, entry in manifest.entries.items()
        if path.endswith(b"objects") and os.path.basename(path) == b"objects" and entry.is_directory
        if os.path.join(os.path.dirname(path), b"refs") in manifest.entries
        if path.endswith(b".git/objects")
        or os.path.join(os.path.dirname(path), b"HEAD") in manifest.entries
    }


def get_relative_path(path: bytes, directory: bytes) -> bytes:
    """Return an empty path if `path` is not below `directory`."""
    prefix = directory + b"/" if directory else b""
    return path[len(prefix) :] if path.startswith(prefix) else b""
