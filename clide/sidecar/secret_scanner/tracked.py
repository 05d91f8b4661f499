"""Finds which values are in the project's tracked files. git is never run."""

import os
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from ahocorasick_rs import BytesAhoCorasick

from clide.lib.git import index as index_module
from clide.lib.workspace.workspace import Workspace
from clide.runtime.git_layout import GitLayout

_MAX_INDEX_BYTES = 64 * 2**20
_MAX_GITFILE_BYTES = 4096
_MAX_FILE_BYTES = 2**20
_SEARCH_TIMEOUT_SECONDS = 5


def list_tracked_paths(
    workspace: Workspace, layout: GitLayout, repository_paths: Iterable[str]
) -> set[bytes]:
    """A repository whose index cannot be read tracks nothing, so all its secrets are redacted."""
    tracked_paths: set[bytes] = set()
    for repository_path in repository_paths:
        root = os.fsencode(repository_path)
        with suppress(OSError, ValueError):
            paths = _read_repository_index(workspace, layout, root)
            tracked_paths.update(os.path.join(root, path) for path in paths)
    return tracked_paths


def _read_repository_index(workspace: Workspace, layout: GitLayout, root: bytes) -> list[bytes]:
    if not root and layout.is_linked:
        path = os.path.relpath(layout.host_git_directory, layout.host_common_directory)
        with Workspace(Path(layout.box_common_directory)) as common_directory:
            return _read_index(common_directory, b"" if path == "." else os.fsencode(path))
    git_directory = os.path.join(root, b".git")
    with suppress(OSError):  # It is a file only in a submodule or a linked worktree.
        target = (
            workspace.read_file(git_directory, _MAX_GITFILE_BYTES).removeprefix(b"gitdir:").strip()
        )
        git_directory = os.path.normpath(os.path.join(root, target))
    return _read_index(workspace, git_directory)


def _read_index(workspace: Workspace, git_directory: bytes) -> list[bytes]:
    index = workspace.read_file(os.path.join(git_directory, b"index"), _MAX_INDEX_BYTES)
    return index_module.parse_tracked_paths(index, _MAX_INDEX_BYTES)


def search_files(workspace: Workspace, paths: Iterable[bytes], values: Collection[str]) -> set[str]:
    """Return the `values` that occur in a file. At the timeout, the deepest files are left out."""
    patterns, found_values = list(values), set[str]()
    automaton = BytesAhoCorasick([pattern.encode() for pattern in patterns])
    deadline = time.monotonic() + _SEARCH_TIMEOUT_SECONDS
    for path in sorted(paths, key=lambda path: (path.count(b"/"), path)):
        if len(found_values) == len(patterns) or time.monotonic() > deadline:
            break
        with suppress(OSError):
            content = workspace.read_file(path, _MAX_FILE_BYTES)
            matches = automaton.find_matches_as_indexes(content, overlapping=True)
            found_values.update(patterns[index] for index, _, _ in matches)
    return found_values
