"""Resolves CLIDE_MOUNTS, and generates its Compose overlay."""

import os
import posixpath
import time
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from clide.host.cli import projects
from clide.host.cli.projects import Project
from clide.host.cli.startup import dependency_volumes, mount_checks, project_acl
from clide.host.cli.startup.overlays import make_bind_mount, write_overlay
from clide.runtime.extra_mounts import MOUNTS_VARIABLE, ExtraMount, decode_mounts, encode_mounts
from clide.runtime.git_layout import WORKSPACE
from clide.settings.mounts import MountEntry
from clide.util import console
from clide.util.atomic_files import write_durably
from clide.util.errors import InvalidSettingsError, escape_text, quote_text

# A mount whose relative path is not available gets its host path below this directory.
FALLBACK_DIRECTORY = "/mnt/extra"
# The top-level names that the box uses, or that its programs search.
_RESERVED_NAMES = """
    bin boot dev etc home lib lib32 lib64 libx32 mnt node_modules nonexistent opt proc root run sbin
    sys tmp usr var workspace
""".split()  # noqa: SIM905


def resolve_mounts(
    entries: Sequence[MountEntry], workspace: Path, settings_directory: Path
) -> list[ExtraMount]:
    """Raise InvalidSettingsError unless every entry is safe to mount."""
    sources = [_resolve_source(entry.path, workspace) for entry in entries]
    mounts: list[ExtraMount] = []
    for entry, source in zip(entries, sources, strict=True):
        try:
            mount_checks.require_safe_source(source, workspace, settings_directory)
            for other in mounts:
                if _is_overlapping(source.as_posix(), other.source):
                    raise InvalidSettingsError(
                        f"It overlaps {quote_text(other.entry, 200)}. Keep one of the two."
                    )
            if entry.is_writable:
                mount_checks.require_safe_to_write(source, workspace, sources)
        except InvalidSettingsError as error:
            raise InvalidSettingsError(
                f"CLIDE_MOUNTS contains {quote_text(entry.path, 200)}. {error}"
            ) from None
        target = _select_target(source, workspace, [mount.target for mount in mounts])
        mounts.append(ExtraMount(entry.path, source.as_posix(), target, entry.is_writable))
    return mounts


def update_overlay(project: Project, mounts: Sequence[ExtraMount], dependency_mode: str) -> None:
    """Call just before the start. `dependency_mode` is CLIDE_DEPENDENCIES."""
    state_path = projects.get_record_directory(project) / "mounts.json"
    previous_mounts = decode_mounts(state_path.read_text()) if state_path.exists() else []
    start_times = {m.source: m.writable_since for m in previous_mounts if m.is_writable}
    mounts = [
        _prepare_for_writing(mount, start_times.get(mount.source), dependency_mode)
        if mount.is_writable
        else mount
        for mount in mounts
    ]
    if mounts or previous_mounts:
        write_durably(state_path, encode_mounts(mounts).encode())
    write_overlay(project, "mounts", _build_overlay(mounts) if mounts else None)
    for mount in mounts:
        access = "writable, and undo does not cover it" if mount.is_writable else "read-only"
        console.print_message(escape_text(f"{mount.source} is at {mount.target}, {access}."))


def _resolve_source(path: str, workspace: Path) -> Path:
    """`..` is removed as text, so that it follows no symlink."""
    if path.startswith("~"):
        return Path(os.path.normpath(Path.home().resolve() / path[2:].lstrip("/")))
    return Path(os.path.normpath(workspace / path))


def _select_target(source: Path, workspace: Path, used_targets: Sequence[str]) -> str:
    """Prefer the path at which the project's relative references to `source` resolve."""
    if source.drive == workspace.drive:
        relative_path = Path(os.path.relpath(source, workspace)).as_posix()
        target = posixpath.normpath(f"{WORKSPACE}/{relative_path}")
        name = PurePosixPath(target).parts[1]
        is_used = any(_is_overlapping(target, used_target) for used_target in used_targets)
        if not (is_used or name in _RESERVED_NAMES or name.startswith(".")):
            return target
    return posixpath.join(FALLBACK_DIRECTORY, source.as_posix().replace(":", "").lstrip("/"))


def _is_overlapping(first: str, second: str) -> bool:
    return f"{first}/".startswith(f"{second}/") or f"{second}/".startswith(f"{first}/")


def _prepare_for_writing(
    mount: ExtraMount, start_time: float | None, dependency_mode: str
) -> ExtraMount:
    source = Path(mount.source)
    project_acl.ensure_agent_access(source)
    if dependency_mode != "shared":
        mount = mount._replace(environments=dependency_volumes.list_host_environments(source))
    return mount._replace(writable_since=start_time or time.time())


def _build_overlay(mounts: Sequence[ExtraMount]) -> dict[str, Any]:
    binds = [make_bind_mount(Path(m.source), m.target, read_only=not m.is_writable) for m in mounts]
    volume_mounts: list[dict[str, object]] = []
    volumes: dict[str, object] = {}
    for mount in mounts:
        source = Path(mount.source)
        paths = [source / path for path in mount.environments]
        new_mounts, new_volumes = dependency_volumes.build_volumes(source, mount.target, paths)
        volume_mounts += new_mounts
        volumes |= new_volumes
    variables = {MOUNTS_VARIABLE: encode_mounts(mounts)}
    return {
        "services": {
            "web": {"volumes": binds + volume_mounts, "environment": variables},
            "checkpoints": {"volumes": binds, "environment": variables},
        },
        "volumes": volumes,
    }
