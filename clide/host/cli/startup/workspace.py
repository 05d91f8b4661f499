"""Validates the directory that is mounted at /workspace."""

import os
import sys
from pathlib import Path

from clide.host.cli import projects
from clide.host.cli.startup import source_tree
from clide.settings.workspace import WORKSPACE_ROLE, Role, require_safe_path
from clide.util.errors import InvalidSettingsError, quote_text

DEFAULT_WORKSPACE = Path("workspace")


def validate_workspace(path: Path, settings_directory: Path) -> Path:
    """Return the real path of a directory that Docker can mount and the box will accept."""
    projects.require_no_symlink_escape(Path(os.path.abspath(path)))
    directory = Path(os.path.realpath(path))
    display_path = quote_text(str(directory), 200)
    if directory == settings_directory / DEFAULT_WORKSPACE:
        # Docker would create it with root as its owner.
        directory.mkdir(exist_ok=True)
    if not directory.is_dir():
        raise InvalidSettingsError(
            f"PROJECT_DIR: {display_path} is not a directory. Create it, or specify another."
        )
    if ":" in str(directory).removeprefix(directory.drive):
        raise InvalidSettingsError(
            f"PROJECT_DIR: Docker cannot mount {display_path}. Remove the colon from its path."
        )
    require_safe_directory(directory, settings_directory, WORKSPACE_ROLE)
    return directory


def require_safe_directory(directory: Path, settings_directory: Path, role: Role) -> None:
    """Reject a real path that holds a home, clide's program or any box's settings."""
    display_path = quote_text(str(directory), 200)
    require_safe_path(directory, settings_directory, Path.home().resolve(), role)
    config_directory = projects.get_config_directory()
    if config_directory.is_relative_to(directory) or directory.is_relative_to(config_directory):
        raise InvalidSettingsError(
            f"The {role.noun} {display_path} overlaps clide's settings, with your keys. {role.fix}"
        )
    for record in projects.list_records():
        if record.project.env_file.is_relative_to(directory):
            raise InvalidSettingsError(
                f"The {role.noun} {display_path} holds another box's .env, with its keys."
                f" {role.fix}"
            )
        if any(map(settings_directory.is_relative_to, (record.workspace, *record.mounts))):
            raise InvalidSettingsError(
                "These settings are in another box's workspace, whose agent could read the keys"
                " and rewrite the firewall. Move this clide directory out of it."
            )
    for program in (source_tree.PACKAGE_DIRECTORY, Path(sys.prefix).resolve()):
        if program.is_relative_to(directory) or directory.is_relative_to(program):
            raise InvalidSettingsError(
                f"The {role.noun} {display_path} overlaps the clide command, which the agent"
                " could rewrite. Install clide outside it, as `uv tool install` and pipx do."
            )
