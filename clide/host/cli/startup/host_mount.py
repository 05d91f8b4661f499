"""Generates the directory with the host's git settings and time zone, and its Compose overlay."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from clide.host.cli import projects
from clide.host.cli.git import aliases, repository
from clide.host.cli.git.config_export import ConfigExport
from clide.host.cli.prerequisites.time_zone import detect_time_zone
from clide.host.cli.projects import Project
from clide.host.cli.startup import initial_settings, project_acl
from clide.host.cli.startup.overlays import make_bind_mount, write_overlay
from clide.lib.git.config_syntax import Setting
from clide.runtime.git_layout import (
    HOST_MOUNT,
    IDENTITIES_NAME,
    LAYOUT_NAME,
    MIRROR_NAME,
    GitLayout,
    read_layout,
)
from clide.util import console
from clide.util.atomic_files import write_durably
from clide.util.errors import StorageError, escape_text, quote_text

_GITFILE_NAME = "gitfile"
_ALIASES_NAME = "aliases"


@dataclass
class _State:
    """State from earlier starts, stored where the agent cannot write."""

    # By workspace: the common directory last mounted, and the approved "key=value" settings.
    common_directories: dict[str, str] = field(default_factory=dict)
    approved_settings: dict[str, list[str]] = field(default_factory=dict)
    # The names and addresses that the host's global configuration has had.
    identities: list[str] = field(default_factory=list)


def get_directory(project: Project) -> Path:
    return projects.get_record_directory(project) / "host"


def update_mount(project: Project, workspace: Path) -> None:
    """A running box sees new settings at once. It restarts only if the repository has moved."""
    directory = get_directory(project)
    state_path = projects.create_private_directory(directory.parent) / "host-state.json"
    state = _read_state(state_path)
    layout = _find_layout(project, workspace, state)
    layout = layout._replace(has_host_alias=aliases.get_host_alias(layout) is not None)
    config_files = _export_config(layout, state)
    state.identities = sorted(
        {*state.identities, *initial_settings.read_global_identity().values()}
    )
    write_durably(state_path, json.dumps(asdict(state)).encode())

    _create_directory(directory)
    if read_layout(directory / LAYOUT_NAME) != layout:
        _create_links(directory, layout)
    _write_files(directory / "config", config_files)
    for path in (directory / "config").iterdir():
        if path.name not in config_files:
            path.unlink()
    texts = {
        LAYOUT_NAME: json.dumps(layout._asdict()),
        IDENTITIES_NAME: json.dumps(state.identities),
        "time-zone": "\n".join(detect_time_zone()),
        _GITFILE_NAME: f"gitdir: {layout.get_mirror_path(layout.host_git_directory)}\n",
    }
    _write_files(directory, {name: os.fsencode(text) for name, text in texts.items()})
    write_overlay(project, "git", _build_overlay(directory, layout))


def _read_state(path: Path) -> _State:
    try:
        return _State(**json.loads(path.read_bytes())) if path.exists() else _State()
    except (ValueError, TypeError):
        raise StorageError(
            f"{quote_text(str(path), 200)} is corrupt, or from a newer clide. Upgrade clide, or"
            " stop the box and delete that file."
        ) from None


def _find_layout(project: Project, workspace: Path, state: _State) -> GitLayout:
    previous_mount = state.common_directories.get(workspace.as_posix(), "")
    try:
        layout = repository.find_layout(workspace, project.directory, previous_mount)
    except repository.UnverifiedRepositoryError as error:
        console.print_message(f"Git will not work in the box: {error}")
        return GitLayout(workspace.as_posix())
    root = repository.find_enclosing_root(workspace)
    # A checkout's default workspace is inside clide's own repository, and a home is no project.
    if root and root not in (project.directory, Path.home()):
        console.print_message(
            f"The project is a subdirectory of the git repository {quote_text(str(root), 200)},"
            " which the box cannot see. To use git in the box, run `clide up` on that directory."
        )
    if layout.is_linked:
        common_directory = quote_text(layout.host_common_directory, 200)
        console.print_message(
            f"The box also mounts the project's git directory, {common_directory}."
        )
        project_acl.ensure_agent_access(Path(layout.host_common_directory))
        state.common_directories[layout.host_project] = layout.host_common_directory
    return layout


def _export_config(layout: GitLayout, state: _State) -> dict[str, bytes]:
    is_first_start = layout.host_project not in state.approved_settings
    approved_settings = state.approved_settings.setdefault(layout.host_project, [])

    def is_approved(setting: Setting) -> bool:
        """After the first start, the agent may have written `setting` to obtain a host file."""
        if (text := f"{setting.key}={setting.value}") in approved_settings:
            return True
        description = f"The repository's configuration now has {escape_text(text[:300])}."
        if is_first_start or console.prompt_for_confirmation(
            f"{description} Copy that file into the box?"
        ):
            approved_settings.append(text)
            return True
        console.print_message(
            f"{description} To copy that file into the box, run `clide up` in a terminal."
        )
        return False

    return ConfigExport(layout, is_approved).files


def _create_links(directory: Path, layout: GitLayout) -> None:
    """Create the mount points and symbolic links through which the host's paths resolve."""
    for name in (MIRROR_NAME, _ALIASES_NAME):
        shutil.rmtree(directory / name, ignore_errors=True)
    for alias in aliases.list_aliases(layout):
        _create_directory(alias_directory := directory / _ALIASES_NAME / alias.lstrip("/"))
        for name in ("modules", "worktrees"):
            (alias_directory / name).symlink_to(f"{layout.box_common_directory}/{name}")
    if layout.is_linked:
        mirror = layout._replace(mirror=(directory / MIRROR_NAME).as_posix())
        project_path = Path(mirror.get_mirror_path(layout.host_project))
        _create_directory(Path(mirror.box_common_directory))
        _create_directory(project_path.parent)
        project_path.symlink_to(layout.workspace)


def _build_overlay(directory: Path, layout: GitLayout) -> dict[str, Any]:
    shared_mounts = [make_bind_mount(directory, HOST_MOUNT, read_only=True)]
    box_mounts = [
        make_bind_mount(directory / _ALIASES_NAME / target.lstrip("/"), target, read_only=True)
        for target in sorted(set(map(aliases.get_mount_target, aliases.list_aliases(layout))))
    ]
    if layout.is_linked:
        common_directory, target = Path(layout.host_common_directory), layout.box_common_directory
        shared_mounts.append(make_bind_mount(common_directory, target, read_only=False))
        shared_mounts += [
            {"type": "tmpfs", "target": f"{target}/{path.name}", "read_only": True}
            for path in repository.list_foreign_directories(common_directory)
        ]
        gitfile = directory / _GITFILE_NAME
        box_mounts.append(make_bind_mount(gitfile, f"{layout.workspace}/.git", read_only=True))
    return {
        "services": {
            "web": {"volumes": shared_mounts + box_mounts},
            "checkpoints": {"volumes": shared_mounts},
        }
    }


def _create_directory(path: Path) -> None:
    """The agent's uid must be able to read it, whatever the umask is."""
    if not path.parent.exists():
        _create_directory(path.parent)
    path.mkdir(exist_ok=True)
    path.chmod(0o755)


def _write_files(directory: Path, contents: Mapping[str, bytes]) -> None:
    _create_directory(directory)
    for name, content in contents.items():
        if not (path := directory / name).exists() or path.read_bytes() != content:
            write_durably(path, content)
            path.chmod(0o644)
