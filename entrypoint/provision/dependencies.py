"""Keeps the box's dependency environments apart from the host's. See docs/dependencies.md."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from clide.runtime import paths
from clide.runtime.extra_mounts import read_mounts
from clide.settings.workspace import (
    TOP_LEVEL_ENVIRONMENTS,
    VOLUMES_VARIABLE,
    describe_invalid_mount_point,
)
from clide.util.errors import InvalidSettingsError
from clide.util.mounts import read_mount_table
from entrypoint.common import files
from entrypoint.provision.workspace import Owner

# The engine follows symlinks in a mount target, so a project could get a volume with the agent's
# files mounted over part of the box. No process runs as this uid: root and the services cannot
# read such a volume, the agent cannot change its mode, and the boot fails on the missing mount.
VOLUME_OWNER_UID = 499
_VOLUME_MODE = 0o770
# The target of the /etc/ld.so.preload symlink.
_PRELOAD_LIST = paths.RUN / "ld.so.preload"
_PRELOAD_LIBRARY = str(paths.LIBRARIES / "libclide-environments.so")


def isolate_environments(owner: Owner, mode: str, variables: Mapping[str, str]) -> None:
    """`mode` is CLIDE_DEPENDENCIES, and `variables` is the container's environment."""
    volume_paths = json.loads(variables.get(VOLUMES_VARIABLE, "[]"))
    if mode == "separate":
        volume_paths += TOP_LEVEL_ENVIRONMENTS
    # Joining an absolute path to the workspace leaves it as it is.
    volume_paths += [f"{m.target}/{p}" for m in read_mounts(variables) for p in m.environments]
    mount_targets = {mount.target for mount in read_mount_table()}
    for volume_path in volume_paths:
        if paths.WORKSPACE / volume_path not in mount_targets:
            raise InvalidSettingsError(describe_invalid_mount_point(volume_path))
        # The agent needs no volume below a directory that it cannot enter.
        with suppress(PermissionError):
            _grant_volume(paths.WORKSPACE / volume_path, owner)
    if mode == "shared":
        _PRELOAD_LIST.unlink(missing_ok=True)
    else:
        # Readable by the agent's group alone, so root and the services load no library.
        files.write_file(_PRELOAD_LIST, f"{_PRELOAD_LIBRARY}\n", mode=0o040, group=owner.gid)


def configure_package_managers(owner: Owner, home: Path, mode: str) -> dict[str, str]:
    """Write their configuration files, and return their variables for the agent's environment."""
    # pnpm's default is the root of the project's mount, so that it can make hard links.
    pnpm_store = home / ".local/share/pnpm/store"
    # pnpm 10 and older ignore pnpm_config_*, and npm warns about an unknown npm_config_*.
    pnpm_config = home / ".config/pnpm/rc"
    with files.switch_user(owner.uid, owner.gid), suppress(OSError):
        pnpm_config.parent.mkdir(parents=True, exist_ok=True)
        with pnpm_config.open("x") as file:
            file.write(f"store-dir={pnpm_store}\n")
    variables = {"pnpm_config_store_dir": str(pnpm_store), "UV_LINK_MODE": "copy"}
    if mode != "shared":
        variables |= {"POETRY_VIRTUALENVS_IN_PROJECT": "false", "UV_VENV_RELOCATABLE": "1"}
    return variables


def _grant_volume(mount_point: Path, owner: Owner) -> None:
    with files.switch_user(owner.uid, owner.gid):
        fd = os.open(mount_point, os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY)
    try:
        # Without CAP_FOWNER, root can change the mode only of what it owns.
        os.chown(f"/proc/self/fd/{fd}", 0, owner.gid)
        os.chmod(f"/proc/self/fd/{fd}", _VOLUME_MODE)
        os.chown(f"/proc/self/fd/{fd}", VOLUME_OWNER_UID, owner.gid)
    finally:
        os.close(fd)
