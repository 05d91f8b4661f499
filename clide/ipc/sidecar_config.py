"""The validated settings that the box writes for the `checkpoints` container."""

import fcntl
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clide.runtime import paths
from clide.runtime.extra_mounts import read_mounts
from clide.util import mounts
from clide.util.config_json import decode_fields


@dataclass(frozen=True)
class SidecarConfig:
    # Identifies the project directory. Another's checkpoints must never be restored into it.
    project: str
    folder_owner: int
    uid: int
    gid: int
    # No process of this run of the box existed before this time.
    box_started: float
    settings: dict[str, Any] = field(default_factory=dict)
    # The start of the previous run, if it had the same project.
    previous_start: float | None = None

    def matches_workspace(self, workspace: Path) -> bool:
        """Return whether `workspace` is the directory that the box has mounted."""
        project = mounts.get_project_id(workspace, os.environ.get("PROJECT_DIR", ""))
        return (self.project, self.folder_owner) == (project, workspace.stat().st_uid)

    @classmethod
    def read_current(cls) -> "SidecarConfig":
        """The file is rewritten at each start of the box, and at each edit of .env."""
        return cls(**decode_fields(paths.SIDECAR_CONFIG.read_text(), key="fields"))


def get_mount_inodes(variables: Mapping[str, str]) -> dict[str, int]:
    """Identify this container's directories of CLIDE_MOUNTS. `variables` is its environment."""
    return {mount.target: os.stat(mount.target).st_ino for mount in read_mounts(variables)}


def get_previous_start(project: str, box_started: float) -> float | None:
    try:
        previous_config = SidecarConfig.read_current()
    except (FileNotFoundError, ValueError):
        return None
    if previous_config.box_started == box_started:
        return previous_config.previous_start
    return previous_config.box_started if previous_config.project == project else None


def mark_box_running() -> None:
    """Called by the box's first process.

    The lock is released when the container stops or is killed.
    """
    fd = os.open(paths.RUNNING_LOCK, os.O_RDONLY | os.O_CREAT, 0o644)
    fcntl.flock(fd, fcntl.LOCK_EX)
    os.set_inheritable(fd, True)


def is_box_running() -> bool:
    return is_locked(paths.RUNNING_LOCK)


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
