"""Resolves and reads paths for an inspection, and subscribes to changes of each path accessed."""

import os
import stat
from contextlib import suppress
from functools import partial
from posixpath import basename, dirname, join, normpath
from typing import Protocol

from clide.lib.workspace.descriptors import list_entries
from clide.lib.workspace.tree import LINK, NOT_FOUND_ERRORS, File, Tree
from clide.runtime.git_layout import GitLayout
from clide.sidecar.gitwatch.gitfiles import is_repository_path
from clide.sidecar.gitwatch.quarantine import Quarantine

# The same limit as the kernel's.
_MAX_SYMLINK_COUNT = 40
# Each access opens every parent directory, so its cost grows with the depth.
MAX_DIRECTORY_DEPTH = 128


class AccessObserver(Protocol):
    """Is called before each access, so that no later change is missed."""

    def subscribe_to_directory(
        self, repo_root: str, path: str, fd: int, name: str | None
    ) -> None: ...
    def subscribe_to_file(self, repo_root: str, fd: int) -> None: ...


class PathResolver:
    def __init__(
        self,
        tree: Tree,
        layout: GitLayout,
        quarantine: Quarantine,
        observer: AccessObserver,
        repo_root: str,
    ) -> None:
        self._tree, self._layout, self._quarantine = tree, layout, quarantine
        self._observer, self._repo_root = observer, repo_root

    def resolve_path(self, base: str, target: str) -> str | None:
        """Return the real path, or None outside the workspace.

        Only trusted symlinks are followed.
        """
        if target.startswith(host_prefix := self._layout.host_project + "/"):
            base, target = "", "./" + target.removeprefix(host_prefix)
        resolved, pending, symlink_count = split_path(base), split_path(target), 0
        is_outside = target.startswith(("/", "~"))
        while pending and "\0" not in target:
            name = pending.pop(0)
            if is_outside:
                # A path of the user's may re-enter the project by its directory name on the host.
                if name == basename(self._layout.host_project) and name not in pending:
                    resolved, is_outside = [], False
            elif name == "..":
                is_outside = not resolved or self._tree.is_external_git_directory(
                    "/".join(resolved)
                )
                resolved = resolved[:-1]
            elif (link_target := self._read_trusted_symlink("/".join([*resolved, name]))) is None:
                resolved.append(name)
            elif (symlink_count := symlink_count + 1) > _MAX_SYMLINK_COUNT:
                return None
            elif link_target.startswith(host_prefix):
                resolved, pending = [], split_path(link_target.removeprefix(host_prefix)) + pending
            else:
                pending, is_outside = (
                    split_path(link_target) + pending,
                    link_target.startswith("/"),
                )
        return None if is_outside or pending else "/".join(resolved)

    def _read_trusted_symlink(self, path: str) -> str | None:
        if not stat.S_ISLNK(self.get_mode(path)):
            return None
        file = self._tree.read_entry(path)
        if file and file.kind == LINK and not self._quarantine.check_file(path, file, "a link"):
            file = self._tree.read_entry(path)
        return file.text if file and file.kind == LINK else None

    def is_inside_project(self, base: str, target: str) -> bool:
        if target.count("/") > MAX_DIRECTORY_DEPTH:
            return False
        if self._layout.is_linked and split_path(base)[:1] == [".git"]:
            # On the host, the parent of the common directory is not the project.
            if not is_repository_path(normpath(join(base, target))):
                return False
            base = base.removeprefix(".git").lstrip("/")
        return not target.startswith(("/", "~")) and ".." not in split_path(
            normpath(join(base, target))
        )

    def get_mode(self, path: str) -> int:
        """Return the st_mode of `path`, or 0 if it does not exist."""
        with suppress(*NOT_FOUND_ERRORS), self._tree.open_directory(dirname(path)) as fd:
            self._observer.subscribe_to_directory(
                self._repo_root, dirname(path), fd, basename(path)
            )
            if self._tree.is_external_git_directory(path):
                return stat.S_IFDIR
            return os.lstat(basename(path) or ".", dir_fd=fd).st_mode
        return 0

    def list_directory(self, path: str) -> dict[str, bool]:
        with suppress(*NOT_FOUND_ERRORS), self._tree.open_directory(path) as fd:
            self._observer.subscribe_to_directory(self._repo_root, path, fd, None)
            return list_entries(fd)
        return {}

    def read_file(self, path: str) -> File | None:
        return self._tree.read_entry(
            path, partial(self._observer.subscribe_to_file, self._repo_root)
        )


def split_path(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]
