"""Keeps the project's secrets up to date, in memory only."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple

from clide.lib.secret_files.extraction import Secret, extract_secrets
from clide.lib.secret_files.formats import FileFormat, detect_format, is_exempt, is_sample
from clide.lib.secret_files.snapshot import Snapshot
from clide.lib.workspace.workspace import Workspace
from clide.runtime.git_layout import GitLayout
from clide.sidecar.secret_scanner import tracked
from clide.sidecar.secret_scanner.watcher import ProjectWatcher
from clide.util.file_versions import FileVersion, get_stat_version

MAX_SECRET_COUNT = 5000
MAX_FILE_BYTES = 2**20
# A package's lock file is JSON too, and larger than any key.
_MAX_KEY_FILE_BYTES = 2**16


class _SecretFile(NamedTuple):
    # A tracked link to an untracked file does not make its content tracked.
    real_path: str
    secrets: list[Secret]
    is_complete: bool


class Scanner:
    def __init__(self, root: Path, layout: GitLayout, path_prefix: str = "") -> None:
        """A snapshot's paths, and those that exempt patterns match, start with `path_prefix`."""
        self._path_prefix = path_prefix
        self._root, self._layout = os.path.realpath(root), layout
        self._workspace = Workspace(root)
        self.watcher = ProjectWatcher(self._workspace)
        self._repository_paths = {""}
        self._files: dict[str, _SecretFile] = {}
        self._versions: dict[str, FileVersion | None] = {}
        self._sample_paths: set[str] = set()
        # With each secret's path. It outlives its file, since an agent may have read it already.
        self._history: dict[tuple[str, Secret], None] = {}
        # These stay secrets, so that copying one into a tracked file does not expose it.
        self._secret_values: set[str] = set()
        self._cached: tuple[Sequence[str], Snapshot] | None = None

    def read_changed_files(self) -> None:
        self._workspace.clear_parent_cache()  # That directory may have been replaced.
        # Only the matching paths are kept, since a first scan lists every file.
        changed_paths = self.watcher.read_changes()
        paths = {p: None for p in changed_paths if detect_format(p) or basename(p) == ".git"}
        # A write that is still open, or goes through a link, causes no event for this path.
        paths |= {p: None for p, version in self._versions.items() if version != self._stat_file(p)}
        for path in paths:
            if basename(path) == ".git":
                self._repository_paths.add(dirname(path))
            elif file_format := detect_format(path):
                self._read_file(path, file_format)

    def get_snapshot(self, exempt_patterns: Sequence[str]) -> Snapshot:
        """Return the same object until something changes."""
        self.read_changed_files()
        if not self._cached or self._cached[0] != exempt_patterns:
            self._classify_values()
            self._cached = exempt_patterns, self._create_snapshot(exempt_patterns)
        return self._cached[1]

    def _stat_file(self, path: str) -> FileVersion | None:
        try:
            file_stat = os.stat(f"{self._root}/{path}")
        except OSError:
            return None
        return get_stat_version(file_stat)

    def _read_file(self, path: str, file_format: FileFormat) -> None:
        if is_sample(path):
            self._sample_paths.add(path)
            return
        is_key_file = file_format is FileFormat.PRIVATE_KEY
        max_bytes = _MAX_KEY_FILE_BYTES if is_key_file else MAX_FILE_BYTES
        version, content = self._stat_file(path), b""
        real_path = os.path.relpath(os.path.realpath(f"{self._root}/{path}"), self._root)
        # `Workspace` rejects the `..` of a link that leaves the project.
        with suppress(OSError), self._workspace.open_file(os.fsencode(real_path)) as stream:
            content = stream.read(max_bytes)
        secrets = extract_secrets(path, file_format, content)
        is_truncated = file_format is FileFormat.ASSIGNMENTS and len(content) == max_bytes
        file = _SecretFile(real_path, secrets, not is_truncated)
        self._versions.pop(path, None)
        if secrets or (not is_key_file and os.path.lexists(f"{self._root}/{path}")):
            self._versions[path] = version
        previous_file = self._files.pop(path, None)
        if secrets or not file.is_complete:
            self._files[path] = file
        if self._files.get(path) != previous_file:
            self._cached = None
            self._add_to_history(real_path, secrets)

    def _add_to_history(self, path: str, secrets: list[Secret]) -> None:
        for secret in secrets:
            self._history.pop((path, secret), None)
            self._history[path, secret] = None
        if len(self._history) > 2 * MAX_SECRET_COUNT:
            self._history = dict.fromkeys(list(self._history)[-MAX_SECRET_COUNT:])

    def _list_secrets(self) -> list[tuple[str, Secret]]:
        """The shallowest files come first, and what was removed last."""
        files = sorted(self._files.values(), key=lambda f: (f.real_path.count("/"), f.real_path))
        current = [(file.real_path, secret) for file in files for secret in file.secrets]
        return list(dict.fromkeys([*current, *reversed(self._history)]))

    def _classify_values(self) -> None:
        """Not done at each event, since a checkout writes the index after the files."""
        entries = [(path, secret.spellings[0]) for path, secret in self._list_secrets()]
        self._secret_values &= {value for _, value in entries}
        if candidates := {value for _, value in entries} - self._secret_values:
            workspace = self._workspace
            paths = tracked.list_tracked_paths(workspace, self._layout, self._repository_paths)
            paths.update(map(os.fsencode, self._sample_paths))
            candidates -= {value for path, value in entries if os.fsencode(path) in paths}
            self._secret_values |= candidates - tracked.search_files(workspace, paths, candidates)

    def _create_snapshot(self, exempt_patterns: Sequence[str]) -> Snapshot:
        names: dict[str, str] = {}
        values_by_path: dict[str, list[str]] = {}
        exempt_values: list[str] = []
        is_complete = not self.watcher.is_truncated
        current_secrets = {file.real_path: set(file.secrets) for file in self._files.values()}
        for path, secret in self._list_secrets():
            is_current = secret in current_secrets.get(path, ())
            if is_exempt(self._path_prefix + path, exempt_patterns):
                exempt_values += secret.spellings
            elif secret.spellings[0] not in self._secret_values:
                continue
            elif len(names) >= MAX_SECRET_COUNT:
                is_complete &= not is_current
            else:
                for spelling in secret.spellings:
                    names.setdefault(spelling, secret.name)
                if is_current:
                    values_by_path.setdefault(self._path_prefix + path, []).extend(secret.spellings)
        is_complete &= all(
            file.is_complete or is_exempt(self._path_prefix + file.real_path, exempt_patterns)
            for file in self._files.values()
        )
        return Snapshot(names, values_by_path, exempt_values, is_complete)
