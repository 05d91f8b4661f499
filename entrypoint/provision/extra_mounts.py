"""Checks that the container has exactly the mounts that CLIDE_MOUNTS asks for."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from clide.runtime import paths
from clide.runtime.extra_mounts import ExtraMount, encode_mounts, read_mounts
from clide.settings.mount_sources import SYSTEM_DIRECTORY, is_settings_name, require_no_special_file
from clide.settings.mounts import MountEntry
from clide.settings.workspace import MOUNT_ROLE
from clide.util.errors import InvalidSettingsError, quote_text
from clide.util.mounts import Mount, read_mount_table
from entrypoint.common import files
from entrypoint.provision import workspace
from entrypoint.provision.workspace import Owner

# Fewer than `clide up` scans, since every start waits for this.
_MAX_SCANNED_ENTRY_COUNT = 20_000


def prepare_mounts(
    entries: Sequence[MountEntry], owner: Owner, variables: Mapping[str, str]
) -> None:
    """`variables` is the container's environment."""
    mounts = read_mounts(variables)
    if [(mount.entry, mount.is_writable) for mount in mounts] != list(entries):
        raise InvalidSettingsError(
            "The container's mounts differ from CLIDE_MOUNTS, which only `clide up` can apply."
            " Run `clide up` or scripts/up, or remove that setting."
        )
    mount_table = list(read_mount_table()) if mounts else []
    for mount in mounts:
        try:
            require_expected_mounts(mount, mount_table)
            workspace.require_safe_mounts(mount_table, Path(mount.target), MOUNT_ROLE)
            with files.switch_user(owner.uid, owner.gid):
                workspace.require_one_project(Path(mount.target), MOUNT_ROLE)
                _require_access(mount, owner)
                # In a writable mount, a socket of the agent's own would prevent every restart.
                if not mount.is_writable:
                    require_no_special_file(Path(mount.target), _MAX_SCANNED_ENTRY_COUNT)
        except InvalidSettingsError as error:
            raise InvalidSettingsError(
                f"CLIDE_MOUNTS contains {quote_text(mount.entry, 200)}. {error}"
            ) from None
    writable_mounts = [mount for mount in mounts if mount.is_writable]
    if writable_mounts:
        files.write_file(paths.WRITABLE_MOUNTS, encode_mounts(writable_mounts))
        files.write_file(paths.WRITABLE_TARGETS, "".join(f"{m.target}/\n" for m in writable_mounts))


def require_expected_mounts(mount: ExtraMount, mount_table: Sequence[Mount]) -> None:
    """A bind mount includes the host's nested mounts, and older engines leave those writable."""
    target = Path(mount.target)
    targets = {item.target for item in mount_table if item.target.is_relative_to(target)}
    if target not in targets:
        raise InvalidSettingsError("The container lacks that mount. Run `clide up`.")
    if any(_is_redirected(mount, item.source) for item in mount_table if item.target == target):
        raise InvalidSettingsError(
            "It now leads to a directory of settings, which may hold credentials. Run `clide up`."
        )
    if nested_targets := targets - {target, *(target / path for path in mount.environments)}:
        nested_path = quote_text(str(min(nested_targets).relative_to(target)), 200)
        raise InvalidSettingsError(
            f"Its {nested_path} is another mount, which cannot be protected."
            " List directories that contain no mount point."
        )


def _is_redirected(mount: ExtraMount, real_source: PurePath) -> bool:
    """The engine follows a symlink that has replaced the source since `clide up`.

    `real_source` is relative to its file system, so only its last name can be compared.
    """
    if real_source.name in ("", PurePath(mount.source).name):
        return False
    new_names = set(real_source.parts).difference(PurePath(mount.source).parts)
    is_system = bool(SYSTEM_DIRECTORY.fullmatch(str(real_source)))
    return is_system or any(map(is_settings_name, new_names))


def _require_access(mount: ExtraMount, owner: Owner) -> None:
    if not (mount.is_writable or os.statvfs(mount.target).f_flag & os.ST_RDONLY):
        raise InvalidSettingsError(
            "The engine has mounted it writable. Remove it from your own Compose files."
        )
    required_access = os.R_OK | os.X_OK | (os.W_OK if mount.is_writable else 0)
    if not os.access(mount.target, required_access, effective_ids=True):
        raise InvalidSettingsError(
            f"The agent (uid {owner.uid}) cannot {'write' if mount.is_writable else 'read'} it."
            " Give it the project's owner and permissions."
        )
