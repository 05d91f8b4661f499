"""Validates the host path of the workspace."""

import re
from pathlib import PurePath
from typing import NamedTuple

from clide.util.errors import InvalidSettingsError, quote_text

# Docker Desktop and btrfs put their own prefixes in front of the host's paths.
_PREFIXES = r"/host_mnt(?:/[a-z])?|/@?rootfs|/@|/mnt/[a-z]|[A-Za-z]:|/var"
_HOME = re.compile(rf"({_PREFIXES})?/(root|@?home|Users)(/[^/]+)?")
_SOCKET_DIRECTORIES = re.compile(r"/var|(/var)?/run(/user(/[0-9]+)?)?")
# The inputs of the image build and the scripts that the operator runs, next to compose.yaml.
_OWN_SOURCE = (
    ".ci",
    ".git",
    ".venv",
    "bench",
    "clide",
    "entrypoint",
    "firewall",
    "image",
    "requirements",
    "scripts",
    "tests",
)
# The mount targets that compose.dependencies.yaml lists for CLIDE_DEPENDENCIES=separate.
TOP_LEVEL_ENVIRONMENTS = ("node_modules", ".venv")
# Holds the mount targets that `clide up` adds, as a JSON list of paths relative to the workspace.
VOLUMES_VARIABLE = "DEPENDENCY_VOLUMES"


class Role(NamedTuple):
    """How error messages refer to a mounted directory."""

    noun: str
    setting: str
    fix: str


WORKSPACE_ROLE = Role(
    "workspace", "PROJECT_DIR", "Set PROJECT_DIR to the directory of one project."
)
MOUNT_ROLE = Role("mount", "CLIDE_MOUNTS", "List a narrower directory.")


def require_safe_path(
    project: PurePath, settings_directory: PurePath, home: PurePath, role: Role = WORKSPACE_ROLE
) -> None:
    """All three paths are absolute, with symlinks resolved."""
    quoted_path = quote_text(str(project), 200)
    if project == project.parent:
        raise InvalidSettingsError(f"The {role.noun} is the whole file system. {role.fix}")
    if home.is_relative_to(project) or is_home_directory(project):
        raise InvalidSettingsError(
            f"The {role.noun} {quoted_path} contains a whole home directory, with its keys."
            f" {role.fix}"
        )
    if _SOCKET_DIRECTORIES.fullmatch(str(project)):
        raise InvalidSettingsError(
            f"The {role.noun} {quoted_path} contains the Docker socket, which gives root access."
            f" {role.fix}"
        )
    require_separate_from_settings(project, settings_directory, role)


def is_home_directory(path: PurePath) -> bool:
    home = _HOME.fullmatch(path.as_posix())
    # /root/project is a project, while /home/name is a home.
    return bool(home and not (home[2] == "root" and home[3]))


def require_separate_from_settings(
    project: PurePath, settings_directory: PurePath, role: Role = WORKSPACE_ROLE
) -> None:
    if settings_directory.is_relative_to(project):
        raise InvalidSettingsError(
            f"The {role.noun} contains clide's own .env and compose.yaml, so the agent could read"
            " the keys and change the firewall. Move clide out of the project, or change"
            f" {role.setting}."
        )
    if any(project.is_relative_to(settings_directory / part) for part in _OWN_SOURCE):
        raise InvalidSettingsError(
            f"The {role.noun} is part of clide's own source, so the agent could change the"
            f" firewall. Set {role.setting} to a second clone."
        )


def describe_invalid_mount_point(relative_path: str) -> str:
    return (
        f"The project's {quote_text(relative_path, 200)} is not a plain directory, so the box's"
        " volume cannot be mounted there. Remove it, or run `clide up` with"
        " CLIDE_DEPENDENCIES=shared."
    )
