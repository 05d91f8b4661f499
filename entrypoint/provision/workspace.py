"""Rejects a workspace that would expose the host, and selects the uid that can write it."""

import os
import stat
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from shlex import quote

from clide.runtime import paths
from clide.settings.workspace import (
    WORKSPACE_ROLE,
    Role,
    is_home_directory,
    require_separate_from_settings,
)
from clide.util.errors import InvalidSettingsError, PrerequisiteError
from clide.util.mounts import Mount, read_mount_table
from entrypoint.common.files import switch_user
from firewall.common.layout import OPERATOR_GID, SERVICE_UIDS

DEFAULT_UID = 1000
# Lower uids are the system's and the box's own services.
_MIN_USER_UID = 500
_UID_MAP = Path("/proc/self/uid_map")
_ENGINE_SOCKETS = ("docker.sock", "podman.sock", "containerd.sock")
_SETTINGS_FILE_PATTERNS = ("*.env", ".env*", "*compose*.yaml", "Dockerfile", "Caddyfile", "*.pem")


@dataclass(frozen=True)
class Owner:
    uid: int
    gid: int


def validate_workspace(project_dir: str, host_home: str) -> Owner:
    require_safe_mounts(list(read_mount_table()))
    if host_home and os.environ.get("container") == "podman":  # noqa: SIM112
        require_keep_id_mapping(_UID_MAP.read_text())
    if not project_dir:
        _chown_if_created_by_engine()
    owner = select_owner(paths.WORKSPACE.stat())
    with switch_user(owner.uid, owner.gid):
        is_host_home = bool(host_home) and Path(project_dir) == Path(host_home)
        require_one_project(paths.WORKSPACE, WORKSPACE_ROLE, is_host_home=is_host_home)
        _require_write_access(project_dir or "./workspace", owner)
    return owner


def require_keep_id_mapping(uid_map: str) -> None:
    """Rootless Podman otherwise maps the operator, as a range of one, to the box's root."""
    inside, outside, size = map(int, uid_map.split()[:3])
    if (inside, size) == (0, 1) and outside != 0:
        raise PrerequisiteError(
            "Rootless Podman has made you the box's root, so the agent's files would not be yours."
            " Set CLIDE_USERNS=keep-id in .env, as `clide up` does."
        )


def require_safe_mounts(
    mounts: list[Mount], directory: Path = paths.WORKSPACE, role: Role = WORKSPACE_ROLE
) -> None:
    """The mount table shows the real directories, whatever symlinks PROJECT_DIR contains."""
    settings_mounts = [
        mount for mount in mounts if mount.target.is_relative_to(paths.SETTINGS.parent)
    ]
    for mount in mounts:
        if mount.source.name in _ENGINE_SOCKETS:
            raise InvalidSettingsError(
                f"{mount.target} is the engine's socket, which is root on the host."
                " Remove that mount."
            )
        if mount.target.is_relative_to(directory):
            if is_home_directory(mount.source):
                raise InvalidSettingsError(
                    f"The {role.noun} contains a whole home directory, with its keys. {role.fix}"
                )
            for settings in settings_mounts:
                if settings.device != mount.device:
                    continue
                if not _is_data_submount(settings):
                    require_separate_from_settings(mount.source, settings.source, role)
                elif _is_overlapping(mount.source, settings.source):
                    require_separate_from_settings(settings.target, paths.SETTINGS, role)


def _is_overlapping(first: PurePath, second: PurePath) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def _is_data_submount(mount: Mount) -> bool:
    """A bind mount is recursive, so a ./workspace that is a mount point shows below SETTINGS."""
    is_nested = paths.SETTINGS in mount.target.parents
    return is_nested and not any(map(mount.target.match, _SETTINGS_FILE_PATTERNS))


def _chown_if_created_by_engine() -> None:
    """The engine makes a missing ./workspace as root, which neither side could then write."""
    if paths.WORKSPACE.stat().st_uid != 0:
        return
    with suppress(OSError):
        # A new filesystem has lost+found.
        if any(path.name != "lost+found" for path in paths.WORKSPACE.iterdir()):
            return
        operator = paths.SETTINGS.stat()
        if operator.st_uid >= _MIN_USER_UID:
            os.chown(paths.WORKSPACE, operator.st_uid, operator.st_gid)
        else:
            acl = f"u:{DEFAULT_UID}:rwX,d:u:{DEFAULT_UID}:rwX"
            subprocess.run(
                ["setfacl", "-m", acl, paths.WORKSPACE], capture_output=True, check=False
            )


def select_owner(directory_stat: os.stat_result) -> Owner:
    if directory_stat.st_uid < _MIN_USER_UID:
        return Owner(DEFAULT_UID, DEFAULT_UID)
    is_privileged = directory_stat.st_gid in (0, OPERATOR_GID, *SERVICE_UIDS)
    return Owner(directory_stat.st_uid, DEFAULT_UID if is_privileged else directory_stat.st_gid)


def require_one_project(directory: Path, role: Role, *, is_host_home: bool = False) -> None:
    def has_paths(*names: str) -> bool:
        return all(os.path.lexists(directory / name) for name in names)

    if has_paths("etc", "usr", "var", "proc/1"):
        raise InvalidSettingsError(f"The {role.noun} is the whole file system. {role.fix}")
    # A home on a separate disk cannot be recognized by its path.
    if is_host_home or (
        has_paths(".ssh") and (has_paths(".bash_history") or has_paths(".zsh_history"))
    ):
        raise InvalidSettingsError(
            f"The {role.noun} contains a whole home directory, with its keys. {role.fix}"
        )
    if any(_find_engine_sockets(directory, depth=2)):
        raise InvalidSettingsError(
            f"The {role.noun} contains the Docker socket, which is root on the host. {role.fix}"
        )


def _find_engine_sockets(directory: Path, depth: int) -> Iterator[Path]:
    """Search `depth` levels: engines keep sockets near the top, and a full walk delays the boot."""
    for name in _ENGINE_SOCKETS:
        with suppress(OSError):
            if stat.S_ISSOCK((directory / name).lstat().st_mode):
                yield directory / name
    with suppress(OSError):
        for entry in os.scandir(directory) if depth else ():
            if entry.is_dir(follow_symlinks=False) and entry.name != "node_modules":
                yield from _find_engine_sockets(Path(entry.path), depth - 1)


def _require_write_access(project_dir: str, owner: Owner) -> None:
    read_only = os.statvfs(paths.WORKSPACE).f_flag & os.ST_RDONLY
    required_access = os.R_OK | os.X_OK | (0 if read_only else os.W_OK)
    if not os.access(paths.WORKSPACE, required_access, effective_ids=True):
        raise PrerequisiteError(
            describe_write_failure(project_dir, owner.uid, _UID_MAP.read_text())
        )


def describe_write_failure(project_dir: str, uid: int, uid_map: str) -> str:
    """A rootless engine shows the operator as root, and the agent has another uid on the host."""
    ranges = [tuple(map(int, line.split())) for line in uid_map.splitlines()]
    host_uids = {
        box_uid: outside + box_uid - inside
        for box_uid in (uid, 0)
        for inside, outside, size in ranges
        if inside <= box_uid < inside + size
    }
    acl = ",".join(f"u:{host}:rwX,d:u:{host}:rwX" for host in host_uids.values() if host)
    script = "scripts/up, or " if host_uids[uid] == uid else ""
    return (
        f"The agent (uid {uid}) cannot write the workspace."
        f" Run {script}on the host: setfacl -RP -m {acl} {quote(project_dir)}"
    )
