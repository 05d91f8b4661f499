"""Finds the directories of a project that the box needs its own version of.

The agent writes the project, so every name and file here is untrusted input.
"""

import os
from collections import defaultdict, deque
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from clide.host.cli.startup import node_workspaces
from clide.host.cli.startup.untrusted_project import (
    list_ignored_paths,
    list_tracked_directories,
    read_text,
)

# Bounds the start time. An environment that the scan misses is read-only in the box.
MAX_SCANNED_ENTRY_COUNT = 200_000
# This and _NODE_STATE_FILES are repeated in entrypoint/preload/environments.c.
_TAG_ATTRIBUTE = "user.clide.box"
_NODE_STATE_FILES = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
_NODE_LOCK_FILES = ("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb")
# Their tools delete and recreate the environments inside, so the parent gets the volume.
_ENVIRONMENT_PARENTS = (".tox", ".nox")


@dataclass(frozen=True)
class Environment:
    path: Path
    # False if it is missing or empty, or if the box created it.
    is_installed_by_host: bool


def find_environments(workspace: Path) -> list[Environment]:
    """Return the host's installations first, and otherwise the shallowest paths first."""
    paths_by_repository: dict[Path | None, list[Path]] = defaultdict(list)
    for path, repository in _walk_workspace(workspace):
        paths_by_repository[repository].append(path)
    environments = [
        Environment(path, _is_installed_by_host(path))
        for repository, paths in paths_by_repository.items()
        for path in (_exclude_source_and_build_output(repository, paths) if repository else paths)
    ]
    return sorted(
        environments,
        key=lambda item: (not item.is_installed_by_host, len(item.path.parts), item.path),
    )


def _walk_workspace(workspace: Path) -> Iterator[tuple[Path, Path | None]]:
    """Yield each candidate with the root of its git repository, breadth first."""
    outer_repository = next((path for path in workspace.parents if (path / ".git").exists()), None)
    queue = deque([(workspace, outer_repository, node_workspaces.Members())])
    entry_count = 0
    while queue and entry_count < MAX_SCANNED_ENTRY_COUNT:
        directory, repository, members = queue.popleft()
        entries = _list_entries(directory)
        entry_count += len(entries)
        if "pyvenv.cfg" in entries and ".git" not in entries and directory != workspace:
            yield directory, repository
            continue
        if ".git" in entries:
            repository = directory
        if "package.json" in entries:
            members = members.add_root(directory)
        is_top_level = directory == workspace
        for name in _predict_environments(
            directory, set(entries), members, is_top_level=is_top_level
        ):
            if name not in entries or _is_empty_directory(entries[name]):
                entries.pop(name, None)
                yield directory / name, repository
        for name, entry in entries.items():
            if name == ".git" or not entry.is_dir(follow_symlinks=False):
                continue
            if name != "node_modules" and name not in _ENVIRONMENT_PARENTS:
                queue.append((directory / name, repository, members))
            elif not _is_empty_directory(entry):
                yield directory / name, repository


def _predict_environments(
    directory: Path, names: Set[str], members: node_workspaces.Members, *, is_top_level: bool
) -> Iterator[str]:
    """Yield the names that an installation in `directory`, which holds `names`, would create."""
    if "uv.lock" in names or (is_top_level and _is_pip_project(directory, names)):
        yield ".venv"
    if "package.json" in names and (
        is_top_level
        or not names.isdisjoint(_NODE_LOCK_FILES)
        or node_workspaces.needs_node_modules(directory, members)
    ):
        yield "node_modules"


def _is_pip_project(directory: Path, names: Set[str]) -> bool:
    # On the host, Poetry and Pipenv would prefer an empty .venv to their own environment.
    return (
        not names.isdisjoint(("pyproject.toml", "requirements.txt", "setup.py"))
        and names.isdisjoint(("poetry.lock", "Pipfile"))
        and "poetry" not in read_text(directory / "pyproject.toml")
    )


def _list_entries(directory: Path) -> dict[str, os.DirEntry[str]]:
    with suppress(OSError), os.scandir(directory) as entries:
        return {entry.name: entry for entry in entries}
    return {}


def _is_empty_directory(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        return entry.is_dir(follow_symlinks=False) and not os.listdir(entry.path)
    return False


def _exclude_source_and_build_output(repository: Path, paths: list[Path]) -> list[Path]:
    """A volume would hide tracked files, and a build could not replace its output directory."""
    tracked_paths = list_tracked_directories(repository, paths)
    possible_build_output = [
        path
        for path in paths
        if path.name == "node_modules" and path.parent != repository and not _find_state_file(path)
    ]
    ignored_parents = list_ignored_paths(
        repository, [path.parent for path in possible_build_output]
    )
    build_output = {parent / "node_modules" for parent in ignored_parents}
    return [path for path in paths if path not in tracked_paths and path not in build_output]


def _find_state_file(environment: Path) -> Path | None:
    if environment.name in _ENVIRONMENT_PARENTS:
        return next(environment.glob("*/pyvenv.cfg"), None)
    candidates = (environment / name for name in ("pyvenv.cfg", *_NODE_STATE_FILES))
    return next(filter(os.path.lexists, candidates), None)


def _is_installed_by_host(environment: Path) -> bool:
    # Only Linux has os.getxattr.
    with suppress(OSError, AttributeError):
        tagged_path = _find_state_file(environment) or environment
        os.getxattr(tagged_path, _TAG_ATTRIBUTE, follow_symlinks=False)
        return False
    return bool(_list_entries(environment))
