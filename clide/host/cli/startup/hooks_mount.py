"""Covers the repository's hooks directory in the box with a writable copy.

Hooks that are installed in the box then run there, and never reach the host's directory.
"""

import hashlib
import json
import os
import shutil
import stat
from pathlib import Path

from clide.host.cli import projects
from clide.host.cli.compose import Compose
from clide.host.cli.startup import host_mount, project_acl
from clide.host.cli.startup.overlays import make_bind_mount, write_overlay
from clide.lib.git.safety import is_hook
from clide.runtime.git_layout import LAYOUT_NAME, GitLayout, read_layout
from clide.util import console
from clide.util.atomic_files import write_durably

_MAX_HOOK_BYTES = 1 << 20
# A hook's mode, and its content or link target.
Hook = tuple[int, bytes]


def refresh_overlay(compose: Compose) -> bool:
    """Call only while the box is stopped. Return whether the overlay changed."""
    project = compose.project
    layout = read_layout(host_mount.get_directory(project) / LAYOUT_NAME)
    # The engine would restart the box without this check, and create a .git where there is none.
    has_restart_policy = compose.model["services"]["web"].get("restart", "no") != "no"
    if layout is None or has_restart_policy:
        return write_overlay(project, "hooks", None)
    # A checkout's box can be given another project.
    copy_name = f"git-hooks-{hashlib.sha256(os.fsencode(layout.host_project)).hexdigest()[:8]}"
    copy_directory = projects.get_record_directory(project) / copy_name
    if not copy_hooks(layout, copy_directory):
        return write_overlay(project, "hooks", None)
    mount = make_bind_mount(copy_directory, f"{layout.box_common_directory}/hooks", read_only=False)
    return write_overlay(project, "hooks", {"services": {"web": {"volumes": [mount]}}})


def copy_hooks(layout: GitLayout, copy_directory: Path) -> bool:
    """Apply the host's changes since the last call. Return False if a copy cannot be used."""
    if (hooks := _read_hooks(layout)) is None:
        return False
    manifest_path = copy_directory.with_suffix(".json")
    has_manifest = manifest_path.exists() and copy_directory.exists()
    previous_digests = json.loads(manifest_path.read_bytes()) if has_manifest else {}
    digests = {
        name: hashlib.sha256(repr(hook).encode()).hexdigest() for name, hook in hooks.items()
    }
    copy_directory.mkdir(exist_ok=True)
    # Its parent is private, and the agent's uid need not be this user's.
    copy_directory.chmod(0o777)
    for name in previous_digests | digests:
        path = copy_directory / name
        if previous_digests.get(name) != digests.get(name) or not os.path.lexists(path):
            _remove_path(path)
            if name in hooks:
                _create_hook(path, hooks[name], os.stat(layout.host_project).st_uid)
    write_durably(manifest_path, json.dumps(digests).encode())
    return True


def _read_hooks(layout: GitLayout) -> dict[str, Hook] | None:
    """Return None for a linked directory, or one with other files, which the hooks may need."""
    git_directory = Path(layout.host_repository)
    hooks_directory, hooks = git_directory / "hooks", {}
    try:
        if not all(stat.S_ISDIR(path.lstat().st_mode) for path in (git_directory, hooks_directory)):
            return None
        for path in hooks_directory.iterdir():
            if path.name.startswith(".") or path.name.endswith(".sample"):
                continue
            status = path.lstat()
            if not is_hook(path.name) or status.st_size > _MAX_HOOK_BYTES:
                return None
            if stat.S_ISLNK(status.st_mode):
                host_target = Path(os.path.normpath(hooks_directory / path.readlink()))
                target = layout.to_checkout_path(host_target.as_posix()) or path.readlink()
                hooks[path.name] = (status.st_mode, os.fsencode(target))
            elif stat.S_ISREG(status.st_mode):
                hooks[path.name] = (status.st_mode, path.read_bytes())
            else:
                return None
    except OSError:
        return None
    return hooks


def _remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _create_hook(path: Path, hook: Hook, owner_uid: int) -> None:
    mode, content = hook
    if stat.S_ISLNK(mode):
        path.symlink_to(os.fsdecode(content))
        return
    with path.open("xb") as file:
        file.write(content)
    path.chmod(0o755 if mode & 0o111 else 0o644)
    if console.is_root():
        # Installers rewrite a hook in place and change its mode, which only its owner may do.
        os.chown(
            path,
            owner_uid
            if owner_uid >= project_acl.MIN_REGULAR_UID
            else project_acl.DEFAULT_AGENT_UID,
            -1,
        )
