"""Mounts a volume of the box's over each dependency environment of the project."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from clide.host.cli import process
from clide.host.cli.box import Box, find_box
from clide.host.cli.compose import Compose
from clide.host.cli.startup.dependency_scan import Environment, find_environments
from clide.host.cli.startup.overlays import write_overlay
from clide.settings.workspace import (
    TOP_LEVEL_ENVIRONMENTS,
    VOLUMES_VARIABLE,
    describe_invalid_mount_point,
)
from clide.util import console
from clide.util.errors import InvalidSettingsError, quote_text

# Each volume adds to the start time.
MAX_VOLUME_COUNT = 128
_MAX_PATH_BYTES = 500
_OVERLAY_NAME = "dependencies"
_PATH_LABEL = "clide.environment"


def update_volumes(compose: Compose, workspace: Path, mode: str) -> None:
    """Write the overlay for CLIDE_DEPENDENCIES=`mode`. Stop the box if it lacks a needed volume."""
    static_paths = [workspace / name for name in TOP_LEVEL_ENVIRONMENTS if mode == "separate"]
    for path in static_paths:
        if os.path.lexists(path) and (path.is_symlink() or not path.is_dir()):
            raise InvalidSettingsError(describe_invalid_mount_point(path.name))
    environments = [] if mode == "shared" else _select_environments(workspace, static_paths)
    paths = static_paths + [environment.path for environment in environments]
    configured_paths = _list_configured_paths(compose)
    if mode != "shared" and (paths or configured_paths) and (box := find_box(compose.project)):
        mounted_paths = _list_mounted_paths(box, workspace)
        if mounted_paths is None:
            mounted_paths = {*static_paths, *configured_paths}
        needed_paths = {item.path for item in environments if item.is_installed_by_host}
        needed_paths.update(static_paths, configured_paths)
        if missing_paths := [p for p in paths if p in needed_paths and p not in mounted_paths]:
            name = quote_text(missing_paths[0].relative_to(workspace).as_posix(), 200)
            console.print_message(f"The box needs its own {name}, so it restarts.")
            compose.run("stop", "web")
        else:
            # A package that the agent has added or removed is no reason to end its session.
            paths += filter(_is_empty_directory, configured_paths)
            paths = [path for path in paths if path in mounted_paths]
    _remove_empty_directories(set(configured_paths) - set(paths))
    paths = sorted(set(filter(_create_mount_point, paths)) - set(static_paths))
    write_overlay(compose.project, _OVERLAY_NAME, _build_model(workspace, paths) if paths else None)


def remove_mount_points(compose: Compose) -> None:
    """Remove those that are empty on the host. The box must be down."""
    _remove_empty_directories(_list_configured_paths(compose))
    write_overlay(compose.project, _OVERLAY_NAME, None)


def delete_volumes(compose: Compose) -> None:
    """Compose deletes only the volumes in its current model, and earlier scans created others."""
    labels = (_PATH_LABEL, f"com.docker.compose.project={compose.name}")
    command = ["docker", "volume", "ls", "--quiet", *(f"--filter=label={item}" for item in labels)]
    if names := process.check_output(command, "Cannot list the dependency volumes").split():
        process.check_output(
            ["docker", "volume", "rm", *names], "Cannot delete a dependency volume"
        )


def list_host_environments(directory: Path) -> list[str]:
    """Return the relative paths of the environments that the host has installed in `directory`."""
    return [
        environment.path.relative_to(directory).as_posix()
        for environment in _select_environments(directory, ())
        if environment.is_installed_by_host
    ]


def _select_environments(workspace: Path, static_paths: Sequence[Path]) -> list[Environment]:
    environments = [
        environment
        for environment in find_environments(workspace)
        if not any(map(environment.path.is_relative_to, static_paths))
        and _is_valid_target(environment.path.relative_to(workspace).as_posix())
    ]
    if len(environments) > MAX_VOLUME_COUNT:
        console.print_message(
            f"The project has {len(environments)} dependency directories, and the box gets its own"
            f" for the first {MAX_VOLUME_COUNT}. The host's other ones are read-only in the box."
        )
    return environments[:MAX_VOLUME_COUNT]


def _is_valid_target(path: str) -> bool:
    """Compose passes a mount to the engine as SOURCE:TARGET:OPTIONS, in UTF-8."""
    return path.isprintable() and ":" not in path and len(path.encode()) <= _MAX_PATH_BYTES


def _list_mounted_paths(box: Box, workspace: Path) -> set[Path] | None:
    """Ask the kernel, which detaches a volume when the host deletes its mount point."""
    result = process.capture_output(
        box.build_exec_command("findmnt", "--json", "--list", "--output=TARGET")
    )
    if result.returncode:
        return None
    mounts = json.loads(result.stdout)["filesystems"]
    paths = (workspace / mount["target"].removeprefix("/workspace/") for mount in mounts)
    # Replacing such a mount point would detach its volume too.
    return {p for p in paths if p.is_relative_to(workspace) and not _is_created_by_engine(p)}


def _list_configured_paths(compose: Compose) -> list[Path]:
    encoded_paths = compose.model["services"]["web"]["environment"].get(VOLUMES_VARIABLE, "[]")
    workspace = Path(os.path.realpath(compose.get_workspace()))
    return [workspace / path for path in json.loads(encoded_paths.replace("$$", "$"))]


def _remove_empty_directories(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            if not _has_symlink(path):
                path.rmdir()


def _is_empty_directory(path: Path) -> bool:
    with suppress(OSError):
        return not os.listdir(path)
    return False


def _has_symlink(path: Path) -> bool:
    return Path(os.path.realpath(path)) != path


def _is_created_by_engine(path: Path) -> bool:
    """The engine creates a missing mount point as root, so the user cannot install into it."""
    with suppress(OSError):
        return path.lstat().st_uid == 0 != path.parent.stat().st_uid and not os.listdir(path)
    return False


def _create_mount_point(path: Path) -> bool:
    """Return whether `path` is now a directory."""
    if _has_symlink(path):
        return False
    with suppress(OSError):
        if _is_created_by_engine(path):
            path.rmdir()
        path.mkdir()
        if console.is_root():
            parent_status = path.parent.stat()
            os.chown(path, parent_status.st_uid, parent_status.st_gid, follow_symlinks=False)
    return os.path.isdir(path)


def _build_model(workspace: Path, paths: Sequence[Path]) -> dict[str, object]:
    mounts, volumes = build_volumes(workspace, "/workspace", paths)
    relative_paths = [path.relative_to(workspace).as_posix() for path in paths]
    variables = {VOLUMES_VARIABLE: json.dumps(relative_paths, ensure_ascii=False)}
    return {"services": {"web": {"volumes": mounts, "environment": variables}}, "volumes": volumes}


def build_volumes(
    source: Path, target: str, paths: Sequence[Path]
) -> tuple[list[dict[str, object]], dict[str, object]]:
    """Return Compose's mounts and volumes for `paths` in `source`, which is mounted at `target`."""
    # The key includes the host's path, so another PROJECT_DIR gets other volumes.
    paths_by_key = {
        f"environment-{sha256(bytes(path)).hexdigest()[:12]}": path.relative_to(source).as_posix()
        for path in paths
    }
    mounts: list[dict[str, object]] = [
        {"type": "volume", "source": key, "target": f"{target}/{path}", "volume": {"nocopy": True}}
        for key, path in paths_by_key.items()
    ]
    return mounts, {key: {"labels": {_PATH_LABEL: path}} for key, path in paths_by_key.items()}
