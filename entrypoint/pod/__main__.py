"""Gives a pod's volumes the modes that a container engine's volumes would have.

An emptyDir, and many persistent volumes, are world-writable. The agent could then replace the box's
grants, or the sockets of the checkpoint service.
"""

import os
from pathlib import Path

from clide.util.errors import StorageError
from entrypoint.common import files
from entrypoint.provision.boot_failure import exit_with_error
from entrypoint.provision.workspace import DEFAULT_UID

_ROOT_OWNED_VOLUMES = (
    "workspace",
    "home",
    "state",
    "state/box",
    "state/link",
    "checkpoints",
    "dns",
)
_TEMPORARY_VOLUMES = ("tmp", "var-tmp", "shm")


def prepare_volumes(volumes: Path) -> None:
    for name in _ROOT_OWNED_VOLUMES:
        files.make_directory(volumes / name)
    for name in _TEMPORARY_VOLUMES:
        files.make_directory(volumes / name, 0o1777)
    files.make_directory(volumes / "portal", 0o750)
    # A subdirectory, since `git clone URL .` rejects a directory that contains lost+found.
    project = volumes / "workspace" / "project"
    project.mkdir(0o755, exist_ok=True)
    if project.stat().st_uid == 0:
        os.chown(project, DEFAULT_UID, DEFAULT_UID)


def remove_search_list(resolv_conf: str) -> str:
    """A client tries each name under each search domain, and a wildcard entry can match that."""
    lines = resolv_conf.splitlines(keepends=True)
    return "".join(line for line in lines if line.split()[:1] == ["nameserver"])


def main() -> None:
    volumes, cluster_resolv_conf = Path("/mnt"), Path("/etc/resolv.conf").read_text()
    try:
        prepare_volumes(volumes)
        files.write_file(volumes / "dns" / "cluster.conf", cluster_resolv_conf)
        files.write_file(volumes / "dns" / "clients.conf", remove_search_list(cluster_resolv_conf))
    except OSError as error:
        fix = "Use a storage class on which root can set owners and modes."
        exit_with_error(
            StorageError(f"A volume cannot be prepared ({error}). {fix}"), restarted_by_engine=False
        )


if __name__ == "__main__":
    main()
