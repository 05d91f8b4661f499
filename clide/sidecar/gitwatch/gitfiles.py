"""Resolves the paths that link work trees and git directories, which differ in the box."""

import errno
import os
import re
from pathlib import PurePosixPath
from posixpath import dirname, join, normpath, relpath

from clide.ipc.sidecar_config import is_box_running
from clide.lib.workspace.tree import FILE, File, Tree
from clide.runtime.git_layout import GitLayout, replace_prefix

_PREFIX = "gitdir: "
_RELATIVE_WORKTREE = re.compile(r"gitdir: (?:\.\./)+(\.git/worktrees/\w[\w.-]*)\n")


class GitfileResolver:
    """A tree path is relative to `tree`. Under .git, it refers to the common directory."""

    def __init__(self, tree: Tree, layout: GitLayout) -> None:
        self._tree, self._layout = tree, layout
        self._host_roots = (layout.host_project, layout.host_common_directory)
        self._box_roots = (layout.workspace, layout.box_common_directory * layout.is_linked)
        self.project_git_directory = (
            _to_tree_path(layout.host_git_directory, *self._host_roots) or ""
        )
        self._initial_gitfile = tree.read_gitfile() if layout.is_linked else None
        # By tree path: the text that was written, and the file that it replaced.
        self._replacements: dict[str, tuple[str, File]] = {}

    def resolve_path(self, directory: str, target: str) -> str | None:
        """Return the tree path of `target` relative to `directory`, or None if there is none."""
        # After a symlink, ".." does not resolve as normpath assumes.
        if "\0" in target or target != normpath(target):
            return None
        host_path = normpath(join(_to_absolute_path(directory, *self._host_roots), target))
        if (tree_path := _to_tree_path(host_path, *self._host_roots)) is not None:
            return tree_path
        # A path that git wrote in the box. It is safe only if it does not resolve on the host.
        box_path = normpath(join(_to_absolute_path(directory, *self._box_roots), target))
        refers_to_mirror = self._layout.is_linked and self._layout.box_common_directory in target
        refers_to_workspace = f"{host_path}/".startswith(f"{self._layout.workspace}/")
        if refers_to_mirror or (refers_to_workspace and not self._layout.host_has_workspace_path):
            return _to_tree_path(box_path, *self._box_roots)
        return None

    def resolve_gitfile_target(self, directory: str, text: str) -> str | None:
        return self.resolve_path(directory, text.rstrip("\r\n").removeprefix(_PREFIX))

    def update_gitfile(self, path: str, file: File, target_tree_path: str) -> None:
        """Make a host's absolute path relative while the box runs, and restore it afterwards."""
        target = _to_absolute_path(target_tree_path, *self._host_roots)
        if self._layout.resolves_in_box(target) or self._host_roots == self._box_roots:
            return
        if not is_box_running():
            text, original = self._replacements.pop(path, ("", file))
            if text == file.text:
                self._tree.write_entry(path, original)
        elif file.text == f"{_PREFIX}{target}\n":
            directory = _to_absolute_path(dirname(path), *self._host_roots)
            text = f"{_PREFIX}{relpath(target, directory)}\n"
            self._tree.write_entry(path, File(FILE, os.fsencode(text), file.mode))
            self._replacements[path] = (text, file)

    def repair_moved_gitfile(self, path: str) -> None:
        """Before git 2.48, `git worktree move` leaves a relative .git file as it was."""
        file = self._tree.read_entry(path)
        if not file or not (match := _RELATIVE_WORKTREE.fullmatch(file.text)):
            return
        host_path = _to_absolute_path(path, *self._host_roots)
        for repository in PurePosixPath(path).parents[1:]:
            git_directory = normpath(repository / match[1])
            back_reference = self._tree.read_entry(f"{git_directory}/gitdir")
            if back_reference and back_reference.text == f"{host_path}\n":
                target = _to_absolute_path(git_directory, *self._host_roots)
                if (text := f"{_PREFIX}{relpath(target, dirname(host_path))}\n") != file.text:
                    self._tree.write_entry(path, File(FILE, os.fsencode(text), file.mode))
                return

    def verify_project_gitfile(self) -> None:
        """The box has a read-only mount over it, which is detached if the host replaces it."""
        file, initial = self._tree.read_gitfile(), self._initial_gitfile
        if file and initial and file.content == initial.content:
            return
        if not file or self.resolve_gitfile_target("", file.text) != self.project_git_directory:
            raise OSError(errno.ESTALE, "its .git file has changed; check it, then restart the box")


def is_repository_path(tree_path: str) -> bool:
    """Other subdirectories of an external git directory may be hidden from the watch."""
    return tree_path == ".git" or tree_path.startswith((".git/worktrees/", ".git/modules/"))


def _to_absolute_path(tree_path: str, project: str, common_directory: str) -> str:
    external_path = common_directory and replace_prefix(tree_path, ".git", common_directory)
    return external_path or normpath(join(project, tree_path))


def _to_tree_path(path: str, project: str, common_directory: str) -> str | None:
    if project_path := replace_prefix(path, project, "."):
        return project_path[2:]
    tree_path = replace_prefix(path, common_directory, ".git")
    return tree_path if tree_path and is_repository_path(tree_path) else None
