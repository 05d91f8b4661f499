"""Where the project and its repository are, on the host and in the box."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from posixpath import basename, dirname, join, normpath
from typing import NamedTuple

from clide.util import mounts

WORKSPACE = "/workspace"
# `clide up` generates this directory and mounts it read-only.
HOST_MOUNT = "/mnt/host"
LAYOUT_NAME = "layout.json"
IDENTITIES_NAME = "identities.json"
# Host paths are repeated below this one, so that git's relative paths between them resolve.
MIRROR_NAME = "root"


class GitLayout(NamedTuple):
    host_project: str
    # The next three are set only if the project is a linked worktree or a submodule.
    host_common_directory: str = ""
    host_git_directory: str = ""
    host_has_workspace_path: bool = False
    # Whether absolute host paths into the common directory resolve in the box.
    has_host_alias: bool = False
    workspace: str = WORKSPACE
    mirror: str = f"{HOST_MOUNT}/{MIRROR_NAME}"

    @property
    def is_linked(self) -> bool:
        return bool(self.host_common_directory)

    @property
    def host_repository(self) -> str:
        """The common directory on the host, whether or not it is inside the project."""
        return self.host_common_directory or f"{self.host_project}/.git"

    @property
    def box_common_directory(self) -> str:
        if not self.is_linked:
            return f"{self.workspace}/.git"
        return self.get_mirror_path(self.host_common_directory)

    def get_mirror_path(self, host_path: str) -> str:
        # A Windows drive's colon is not valid in a mount's target.
        return join(self.mirror, host_path.replace(":", "").lstrip("/"))

    def to_box_path(self, host_path: str) -> str | None:
        """Return None if `host_path` is not mounted in the box."""
        return replace_prefix(host_path, self.host_project, self.workspace) or replace_prefix(
            host_path, self.host_common_directory, self.box_common_directory
        )

    def to_checkout_path(self, host_path: str) -> str | None:
        """Like `to_box_path`, but the project stands in for a linked worktree's main checkout."""
        is_worktree = self.host_git_directory != self.host_common_directory
        main_checkout = dirname(self.host_common_directory) if is_worktree else ""
        return self.to_box_path(host_path) or replace_prefix(
            host_path, main_checkout, self.workspace
        )

    def to_host_path(self, box_path: str) -> str | None:
        """Return None if `box_path` exists only in the box."""
        if host_path := replace_prefix(box_path, self.workspace, self.host_project):
            return host_path
        return replace_prefix(box_path, self.box_common_directory, self.host_common_directory)

    def resolves_in_box(self, host_git_directory: str) -> bool:
        """Whether a .git file may name that absolute path. A nested repository has no alias."""
        return self.has_host_alias and host_git_directory.startswith(f"{self.host_repository}/")


def replace_prefix(path: str, old_prefix: str, new_prefix: str) -> str | None:
    """Return None unless `path` is `old_prefix` or is below it."""
    if old_prefix and f"{path}/".startswith(f"{old_prefix}/"):
        return new_prefix + path.removeprefix(old_prefix)
    return None


def read_layout(path: Path) -> GitLayout | None:
    try:
        return GitLayout(**json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None


def detect_layout(workspace: Path, environment: Mapping[str, str]) -> GitLayout:
    """Return the layout that `clide up` wrote, or else infer it from Compose's variables."""
    if layout := read_layout(Path(HOST_MOUNT, LAYOUT_NAME)):
        return layout
    if not (host_project := environment.get("PROJECT_DIR", "")).startswith("/"):
        mount_source = [str(workspace), *mounts.get_mount_sources(workspace)][-1]
        host_project = infer_host_path(mount_source, environment.get("HOST_HOME", ""))
    return GitLayout(normpath(host_project), workspace=str(workspace))


def infer_host_path(mount_source: str, host_home: str) -> str:
    """`mount_source` is relative to its file system, which may be a partition or a subvolume."""
    if host_home.startswith("/") and (user_name := basename(host_home)):
        prefix = (
            rf"(/host_mnt|/@|/@?rootfs)?{re.escape(host_home)}|(/@home)?/{re.escape(user_name)}"
        )
        if match := re.match(rf"({prefix})(?=/)", mount_source):
            return host_home + mount_source[match.end() :]
    return mount_source
