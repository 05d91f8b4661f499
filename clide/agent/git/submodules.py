"""Submodules of a project whose git directory is outside it.

Git links a submodule and its git directory by relative paths, which differ in the box. The
host's paths resolve on both sides, so they replace the ones that git wrote.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from posixpath import normpath, relpath

from clide.agent.git.command import GitCommand, read_line, write_line
from clide.runtime.git_layout import GitLayout


def run_command(command: GitCommand, layout: GitLayout) -> int:
    try:
        return command.run()
    finally:
        for git_directory in _find_git_directories(Path(layout.box_common_directory)):
            _convert_links(command, layout, git_directory)


def _find_git_directories(git_directory: Path) -> Iterator[Path]:
    for parent_name in ("modules", "worktrees"):
        for directory, subdirectory_names, file_names in os.walk(git_directory / parent_name):
            if "HEAD" in file_names:
                subdirectory_names.clear()
                yield Path(directory)
                yield from _find_git_directories(Path(directory))


def _convert_links(command: GitCommand, layout: GitLayout, git_directory: Path) -> None:
    config_path = git_directory / "config"
    if f"..{layout.workspace}/" not in read_line(config_path):
        return
    config_arguments = ("config", f"--file={config_path}", "core.worktree")
    work_tree = normpath(git_directory / command.get_output(*config_arguments))
    host_work_tree = layout.to_host_path(work_tree)
    host_git_directory = layout.to_host_path(str(git_directory))
    if host_work_tree and host_git_directory:
        command.capture(*config_arguments, relpath(host_work_tree, host_git_directory))
        if (gitfile := Path(work_tree, ".git")).is_file():
            write_line(gitfile, f"gitdir: {relpath(host_git_directory, host_work_tree)}")
