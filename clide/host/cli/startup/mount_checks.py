"""Rejects a directory of CLIDE_MOUNTS that would expose the host."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from clide.host.cli import projects
from clide.host.cli.startup import project_acl
from clide.host.cli.startup.dependency_scan import MAX_SCANNED_ENTRY_COUNT
from clide.host.cli.startup.untrusted_project import run_git
from clide.host.cli.startup.workspace import require_safe_directory
from clide.settings.mount_sources import SYSTEM_DIRECTORY, is_settings_name, require_no_special_file
from clide.settings.mounts import MAX_PATH_BYTES
from clide.settings.workspace import MOUNT_ROLE
from clide.util.errors import InvalidSettingsError, quote_text

_PROGRAM_DIRECTORY = re.compile(r"/(bin|lib|lib64|sbin|usr)(/.*)?")
_INCLUDE_KEY = re.compile(r"include(if\..*)?\.path")


def require_safe_source(source: Path, workspace: Path, settings_directory: Path) -> None:
    """`source` is absolute and normalized."""
    display_path = _quote_path(source)
    if (real_path := Path(os.path.realpath(source))) != source:
        raise InvalidSettingsError(
            f"A symlink, which an agent may have created, leads to {_quote_path(real_path)}."
            " If that is the intended directory, write its path."
        )
    if not os.path.isdir(source):
        raise InvalidSettingsError(
            f"{display_path} is not a directory. Paths are relative to the project, are separated"
            " by commas, and cannot contain one."
        )
    text = str(source).removeprefix(source.drive)
    if not text.isprintable() or re.search("[:,]", text) or len(bytes(source)) > MAX_PATH_BYTES:
        raise InvalidSettingsError(
            f"{display_path} cannot be mounted. Give it a path of at most {MAX_PATH_BYTES} bytes,"
            " with no colon, comma or control character."
        )
    require_safe_directory(source, settings_directory, MOUNT_ROLE)
    if source.is_relative_to(workspace) or workspace.is_relative_to(source):
        raise InvalidSettingsError(
            f"{display_path} overlaps the project. List only directories outside it."
        )
    if SYSTEM_DIRECTORY.fullmatch(source.as_posix()) or _is_home_settings(source):
        raise InvalidSettingsError(
            f"{display_path} is a directory of the system's or of your programs' settings, which"
            " may hold credentials. Copy what the agent needs to another directory."
        )
    for record in projects.list_records():
        is_other_box = record.project.directory != settings_directory
        for directory in record.writable_directories if is_other_box else ():
            if directory in source.parents:
                raise InvalidSettingsError(
                    f"Another box's agent could replace {display_path} with a symlink."
                    f" Mount all of {_quote_path(directory)} instead."
                )
    require_no_special_file(source, MAX_SCANNED_ENTRY_COUNT)


def require_safe_to_write(source: Path, workspace: Path, sources: Sequence[Path]) -> None:
    """`sources` are all the directories of CLIDE_MOUNTS."""
    fix = "Remove :rw, or mount another directory."
    if sys.platform == "linux" and _get_regular_owner(source) != _get_regular_owner(workspace):
        raise InvalidSettingsError(
            f"{_quote_path(source)} has another owner than the project, and the agent has one uid."
            " Remove :rw, or change the owner."
        )
    if _PROGRAM_DIRECTORY.fullmatch(source.as_posix()) or _is_in_git_directory(source):
        raise InvalidSettingsError(
            f"{_quote_path(source)} is part of the system or of a git directory. {fix}"
        )
    # The git watch of `source` covers only the repositories inside it.
    roots = {_find_repository_root(directory) for directory in (workspace, *sources)} - {source}
    git_paths = [path for root in roots for path in _list_git_paths(root)]
    for path in (*git_paths, *_list_startup_paths()):
        if Path(os.path.realpath(path)).is_relative_to(source):
            raise InvalidSettingsError(
                f"Your git or shell loads {_quote_path(path)}, which the agent could then write."
                f" {fix}"
            )


def _is_home_settings(source: Path) -> bool:
    home = Path.home().resolve()
    name = source.relative_to(home).parts[0] if home in source.parents else ""
    return is_settings_name(name)


def _get_regular_owner(directory: Path) -> int | None:
    """Return None for a system account, whose directories the agent reaches through an ACL."""
    owner = directory.stat().st_uid
    return owner if owner >= project_acl.MIN_REGULAR_UID else None


def _is_in_git_directory(source: Path) -> bool:
    return any(
        directory.name.casefold() == ".git"
        or all(os.path.lexists(directory / name) for name in ("HEAD", "objects", "refs"))
        for directory in (source, *source.parents)
    )


def _find_repository_root(directory: Path) -> Path:
    candidates = (directory, *directory.parents)
    return next((path for path in candidates if os.path.lexists(path / ".git")), directory)


def _list_git_paths(root: Path) -> Iterator[Path]:
    """Yield the configuration files and hooks that git loads in `root`, global ones included."""
    hooks_directories = [root / ".git/hooks"]
    records = map(os.fsdecode, run_git(root, ["config", "--list", "--show-origin", "-z"], b""))
    for origin, setting in zip(records, records, strict=False):
        if not origin.startswith("file:"):
            continue
        yield (config_file := root / origin.removeprefix("file:"))
        key, _, value = setting.partition("\n")
        if _INCLUDE_KEY.fullmatch(key):
            yield config_file.parent / os.path.expanduser(value)
        elif key in ("core.hookspath", "init.templatedir"):
            hooks_directories.append(root / os.path.expanduser(value))
    for directory in hooks_directories:
        yield directory
        yield from _list_children(directory)


def _list_startup_paths() -> list[Path]:
    """Return the directories on PATH, and the dotfiles, which may be symlinks."""
    dotfiles = [path for path in _list_children(Path.home()) if path.name.startswith(".")]
    search_path = [Path(directory) for directory in os.get_exec_path() if os.path.isabs(directory)]
    return [*search_path, *dotfiles, *_list_children(projects.get_config_home())]


def _list_children(directory: Path) -> list[Path]:
    with suppress(OSError):
        return list(directory.iterdir())
    return []


def _quote_path(path: Path) -> str:
    return quote_text(str(path), 200)
