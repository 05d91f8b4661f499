"""`git worktree` for a repository that has one path on the host and another in the box.

worktrees/ID/gitdir always has the host's absolute path: git before 2.48 prunes a worktree whose
entry is relative. So has a worktree's .git file, if that path resolves in the box. Otherwise it is
relative, which every version reads, though `git worktree move` before 2.48 does not update it.
"""

import os
import re
import shutil
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from posixpath import dirname, join, realpath, relpath

from clide.agent.git.command import GitCommand, read_line, write_line
from clide.runtime.git_layout import GitLayout, replace_prefix
from clide.util.locks import acquire_lock

# Keeps the host's git from pruning a worktree that is outside the project, such as in /tmp.
BOX_LOCK_REASON = "exists only in the clide box"
_FATAL_EXIT_STATUS = 128
_PRUNE_LINE = re.compile(r"Removing worktrees/([^/:]+): .*")


class Worktree:
    """One entry of the common directory's worktrees/."""

    def __init__(self, git_directory: Path, layout: GitLayout) -> None:
        self.git_directory, self._layout = git_directory, layout
        self.stored_path = dirname(read_line(git_directory / "gitdir"))
        # None for a worktree that only the host has.
        self.box_path = replace_prefix(self.stored_path, layout.host_project, layout.workspace)
        if self._has_box_lock() or self._is_checked_out_at(self.stored_path):
            self.box_path = self.stored_path

    @property
    def is_missing(self) -> bool:
        return self.box_path is not None and not os.path.lexists(f"{self.box_path}/.git")

    def store_box_path(self) -> None:
        if self.box_path and self.box_path != self._layout.workspace:
            write_line(self.git_directory / "gitdir", f"{self.box_path}/.git")
            if self._is_checked_out_at(self.box_path):
                write_line(Path(self.box_path, ".git"), f"gitdir: {self.git_directory}")
            if self._has_box_lock():
                (self.git_directory / "locked").unlink()

    def store_host_path(self) -> None:
        if self.box_path is None:
            return
        if (host_path := self._layout.to_host_path(self.box_path)) is None:
            if not (self.git_directory / "locked").exists():
                write_line(self.git_directory / "locked", BOX_LOCK_REASON)
            return
        write_line(self.git_directory / "gitdir", f"{host_path}/.git")
        host_git_directory = self._layout.to_host_path(str(self.git_directory))
        # The project's own .git file is a read-only mount.
        is_nested = self.box_path != self._layout.workspace
        if host_git_directory and is_nested and self._is_checked_out_at(self.box_path):
            if not self._layout.resolves_in_box(host_git_directory):
                host_git_directory = relpath(host_git_directory, host_path)
            write_line(Path(self.box_path, ".git"), f"gitdir: {host_git_directory}")

    def _has_box_lock(self) -> bool:
        return read_line(self.git_directory / "locked") == BOX_LOCK_REASON

    def _is_checked_out_at(self, path: str) -> bool:
        pointer = read_line(Path(path, ".git")).removeprefix("gitdir: ")
        return path.startswith("/") and realpath(join(path, pointer)) == str(self.git_directory)


def run_command(command: GitCommand, layout: GitLayout) -> int:
    action = command.arguments[0] if command.arguments else ""
    if action == "list":
        return _print_list(command, layout)
    if action == "prune":
        return _prune_worktrees(command, layout)
    if path := _find_host_only_operand(command, layout):
        print(
            f"clide: the worktree {path} is on the host, outside the box."
            f" Run `git worktree {action}` for it there.",
            file=sys.stderr,
        )
        return _FATAL_EXIT_STATUS
    if action == "add":
        # Not under the lock, since a checkout is slow and runs hooks.
        with _lock_repository(command):
            converted = [entry for entry in _list_worktrees(command, layout) if entry.is_missing]
            for worktree in converted:
                worktree.store_box_path()
        try:
            return command.run()
        finally:
            with _lock_repository(command):
                _store_host_paths(command, layout, converted)
    with _lock_repository(command):
        converted = _list_worktrees(command, layout)
        try:
            for worktree in converted:
                worktree.store_box_path()
            return command.run()
        finally:
            _store_host_paths(command, layout, converted)


def _list_worktrees(command: GitCommand, layout: GitLayout) -> list[Worktree]:
    return [
        Worktree(path.parent, layout)
        for path in command.common_directory.glob("worktrees/*/gitdir")
    ]


def _lock_repository(command: GitCommand) -> AbstractContextManager[None]:
    # Some shared file systems have no locks.
    return acquire_lock(command.common_directory, required=False)


def _store_host_paths(command: GitCommand, layout: GitLayout, converted: list[Worktree]) -> None:
    # A missing worktree's box path could not be told from a path of the host's.
    box_paths = {worktree.box_path for worktree in converted}
    for worktree in _list_worktrees(command, layout):
        if worktree.stored_path in box_paths:
            worktree.box_path = worktree.stored_path
        worktree.store_host_path()


def _find_host_only_operand(command: GitCommand, layout: GitLayout) -> str | None:
    """Git would treat such a worktree as deleted, and unregister it."""
    if command.arguments[:1] not in (("add",), ("move",), ("remove",)):
        return None
    action, *operands = (item for item in command.arguments if not item.startswith("-"))
    directory = os.getcwd()
    for option, value in zip(command.global_options, command.global_options[1:], strict=False):
        directory = join(directory, value) if option == "-C" else directory
    paths = {realpath(join(directory, operand)) for operand in operands}
    for worktree in _list_worktrees(command, layout):
        if worktree.box_path in (None, layout.workspace) and (
            realpath(worktree.stored_path) in paths
            # Git also accepts the last components of a path.
            or (
                action != "add"
                and operands
                and f"/{worktree.stored_path}".endswith(f"/{operands[0]}")
            )
        ):
            return worktree.stored_path
    return None


def _prune_worktrees(command: GitCommand, layout: GitLayout) -> int:
    """Remove those of git's candidates that the host's git would remove too."""
    options = command.arguments[1:]
    is_dry_run = any(re.fullmatch(r"-v*n[vn]*|--d[\w-]*", option) for option in options)
    is_verbose = any(re.fullmatch(r"-n*v[vn]*|--v\w*", option) for option in options)
    with _lock_repository(command):
        worktrees = _list_worktrees(command, layout)
        missing = [worktree for worktree in worktrees if worktree.is_missing]
        try:
            for worktree in missing:
                worktree.store_box_path()
            result = command.capture("worktree", "prune", *options, "--dry-run")
        finally:
            _store_host_paths(command, layout, missing)
        if result.returncode:
            sys.stderr.buffer.write(result.stdout + result.stderr)
            return result.returncode
        retained_names = {entry.git_directory.name for entry in worktrees if entry not in missing}
        for match in _PRUNE_LINE.finditer(os.fsdecode(result.stderr)):
            if match[1] in retained_names:
                continue
            if is_dry_run or is_verbose:
                print(match[0], file=sys.stderr)
            if not is_dry_run:
                shutil.rmtree(command.common_directory / "worktrees" / match[1], ignore_errors=True)
    return 0


def _print_list(command: GitCommand, layout: GitLayout) -> int:
    """Print box paths, and mark as prunable only what `git worktree prune` here would remove."""
    result = command.capture(command.subcommand, *command.arguments)
    text = os.fsdecode(result.stdout)
    for worktree in _list_worktrees(command, layout):
        old_path, new_path = worktree.stored_path, worktree.box_path or worktree.stored_path
        if "--porcelain" in command.arguments:
            end = "\0" if "-z" in command.arguments else "\n"
            pattern = rf"(?<![^{end}])worktree {re.escape(old_path)}({end}(?:[^{end}]+{end})*)"
            annotation = rf"(?<={end})prunable [^{end}]*{end}"
            new_path = f"worktree {new_path}"
        else:
            pattern = rf"(?m)^{re.escape(old_path)}( +[0-9a-f]+ .*\n(?:\t.*\n)*)"
            annotation = r"(?m) prunable$|^\tprunable: .*\n"
        if match := re.search(pattern, text):
            details = match[1] if worktree.is_missing else re.sub(annotation, "", match[1])
            text = text[: match.start()] + new_path + details + text[match.end() :]
    if "--porcelain" not in command.arguments:
        text = _align_columns(text)
    sys.stdout.buffer.write(os.fsencode(text))
    sys.stderr.buffer.write(result.stderr)
    return result.returncode


def _align_columns(text: str) -> str:
    first_column = re.compile(r"(?m)^([^\t\n].*?) +(?=[0-9a-f]{4,} +[\[(]|\(bare\))")
    width = max(map(len, first_column.findall(text)), default=0)
    return first_column.sub(lambda match: match[1].ljust(width + 2), text)
