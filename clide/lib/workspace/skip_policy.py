"""Decides which paths a checkpoint skips. When in doubt, a path is included and stays included.

Therefore no edit of .gitignore or of git's index can remove source files from checkpoints.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from clide.ipc.checkpoint_options import CheckpointOptions
from clide.lib.checkpoints.manifest import (
    SKIP_GENERATED,
    SKIP_LISTED,
    SKIP_OVER_CAPACITY,
    SKIP_TOO_LARGE,
    Manifest,
    is_in_git,
    iter_ancestors,
)
from clide.lib.git import index as index_module
from clide.lib.workspace.descriptors import get_fd_path
from clide.lib.workspace.workspace import Workspace

GENERATED_DIRECTORY_NAMES = frozenset(
    b"node_modules bower_components .pnpm-store .next .nuxt .svelte-kit .turbo .parcel-cache"
    b" __pycache__ .venv .tox .nox .mypy_cache .pytest_cache .ruff_cache"
    b" .gradle .dart_tool .stack-work .zig-cache".split()
)
_AMBIGUOUS_DIRECTORY_NAMES = frozenset(
    b"build _build .build dist out target vendor venv obj deps Pods coverage .cache".split()
)
_MAX_INDEX_BYTES = 128 << 20
# For all indexes together. The service's memory limit is 2 GB.
_MAX_TRACKED_PATH_BYTES = 300 * 10**6
_MAX_TEXT_FILE_BYTES = 256 << 10


class SkipPolicy:
    """Paths in `previous_manifests` stay included. Paths that `target` skipped stay skipped."""

    def __init__(
        self,
        workspace: Workspace,
        options: CheckpointOptions,
        previous_manifests: Sequence[Manifest],
        target: Manifest,
    ) -> None:
        self._workspace, self._options = workspace, options
        self._previous_manifests, self._target = previous_manifests, target
        self._patterns = [os.fsencode(pattern) for pattern in options.skip]
        self._tracked_paths: dict[bytes, set[bytes] | None] = {}
        self._remaining_bytes = _MAX_TRACKED_PATH_BYTES
        self._ignore_patterns: dict[bytes, list[bytes]] = {}

    def get_directory_skip_reason(self, path: bytes, name: bytes) -> str | None:
        if self._is_listed(path, name):
            return SKIP_LISTED
        if name not in GENERATED_DIRECTORY_NAMES and name not in _AMBIGUOUS_DIRECTORY_NAMES:
            return None
        if self._target.skipped.get(path) != SKIP_GENERATED and (
            self._was_included(path)
            or not (name in GENERATED_DIRECTORY_NAMES or self._is_ignored(path))
        ):
            return None
        return None if self._is_managed_by_git(path) else SKIP_GENERATED

    def get_file_skip_reason(
        self, path: bytes, name: bytes, size: int, *, is_companion: bool
    ) -> str | None:
        """`is_companion` is true if the file is part of a database that the checkpoint includes."""
        if is_companion:
            return SKIP_OVER_CAPACITY if size > self._options.size else None
        if self._patterns and self._is_listed(path, name):
            return SKIP_LISTED
        if (
            size <= self._options.largest_file
            or self._was_included(path)
            or self._is_managed_by_git(path)
        ):
            return SKIP_OVER_CAPACITY if size > self._options.size else None
        return SKIP_TOO_LARGE

    def _is_listed(self, path: bytes, name: bytes) -> bool:
        if is_in_git(path):
            name = b""  # A branch may have any name.
        return any(
            fnmatchcase(b"/" + path, pattern) if b"/" in pattern else fnmatchcase(name, pattern)
            for pattern in self._patterns
        )

    def _was_included(self, path: bytes) -> bool:
        return any(
            path in manifest.entries for manifest in (*self._previous_manifests, self._target)
        )

    def _is_managed_by_git(self, path: bytes) -> bool:
        """Return whether `path` is in a git directory, is a repository, or is tracked."""
        if is_in_git(path):
            return True
        for directory in iter_ancestors(path):
            if directory not in self._tracked_paths:
                self._tracked_paths[directory] = self._read_tracked_paths(directory)
            tracked = self._tracked_paths[directory]
            if tracked is None or path[len(directory) :].lstrip(b"/") in tracked:
                return True
        return False

    def _read_tracked_paths(self, directory: bytes) -> set[bytes] | None:
        """Include the parent directories. Return None if an index cannot be read."""
        tracked: set[bytes] = set()
        try:
            git_directory = self._find_git_directory(directory)
            with self._workspace.open_directory(git_directory) as dir_fd:
                names = os.listdir(get_fd_path(dir_fd))
        except (OSError, ValueError):
            return tracked
        try:
            for name in names:
                if name == b"index" or name.startswith(b"sharedindex."):
                    index = self._workspace.read_file(
                        os.path.join(git_directory, name), _MAX_INDEX_BYTES
                    )
                    for path in index_module.parse_tracked_paths(index, self._remaining_bytes):
                        self._add_tracked_path(path, tracked)
        except (OSError, ValueError):
            return None
        return tracked | {b""}

    def _add_tracked_path(self, path: bytes, tracked: set[bytes]) -> None:
        for ancestor in iter_ancestors(path):
            if ancestor in tracked:
                return
            self._remaining_bytes -= index_module.estimate_memory_bytes(ancestor)
            if self._remaining_bytes < 0:
                raise ValueError("The tracked paths exceed the memory limit.")
            tracked.add(ancestor)

    def _find_git_directory(self, directory: bytes) -> bytes:
        default_path = os.path.join(directory, b".git")
        with suppress(OSError):
            pointer = (
                self._workspace.read_file(default_path, _MAX_TEXT_FILE_BYTES)
                .removeprefix(b"gitdir: ")
                .strip()
            )
            return os.path.normpath(os.path.join(directory, pointer))
        return default_path

    def _is_ignored(self, path: bytes) -> bool:
        """Only literal patterns count, and a negation that names the directory takes precedence."""
        name, is_matched = os.path.basename(path), False
        for directory in iter_ancestors(path):
            relative_path = path[len(directory) :].lstrip(b"/")
            literal_patterns = (
                {name, b"**/" + name, relative_path, b"/" + relative_path}
                if relative_path
                else {b"*"}
            )
            for line in self._read_ignore_patterns(directory):
                if line.startswith(b"!") and name in line.lstrip(b"!").split(b"/"):
                    return False
                is_matched |= line.removesuffix(b"/*").removesuffix(b"/") in literal_patterns
        return is_matched

    def _read_ignore_patterns(self, directory: bytes) -> list[bytes]:
        if directory not in self._ignore_patterns:
            self._ignore_patterns[directory] = []
            with suppress(OSError):
                text = self._workspace.read_file(
                    os.path.join(directory, b".gitignore"), _MAX_TEXT_FILE_BYTES
                )
                self._ignore_patterns[directory] = [line.rstrip() for line in text.splitlines()]
        return self._ignore_patterns[directory]
