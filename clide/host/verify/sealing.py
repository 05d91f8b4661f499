"""Turns the operator's Compose model into one that touches nothing outside the lab."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from clide.host.cli.projects import get_projects_directory
from clide.host.verify.canaries import Canaries
from clide.runtime.extra_mounts import MOUNTS_VARIABLE

PRIVATE = PurePath("/etc/clide/private")
# An allowlist, since an unknown key could reach the host, as `logging` and `labels` can.
_COPIED_KEYS = """
    image platform runtime command entrypoint init hostname user group_add working_dir healthcheck
    read_only cap_add cap_drop security_opt sysctls ulimits tmpfs shm_size pids_limit mem_limit cpus
""".split()  # noqa: SIM905
_HOST_SHARING_KEYS = (
    "privileged",
    "network_mode",
    "pid",
    "volumes_from",
    "devices",
    "use_api_socket",
)
_HOST_NAMESPACES = ("ipc", "uts", "cgroup")


def seal_services(model: Any, canaries: Canaries, settings_directory: Path) -> dict[str, Any]:
    """In a mount, `.` is the copy's own directory."""
    return {
        name: {key: service[key] for key in _COPIED_KEYS if service.get(key) is not None}
        | {
            "pull_policy": "never",
            "logging": {"driver": "json-file"},
            "environment": {
                variable: canaries.replace_variable(variable, value or "")
                for variable, value in service.get("environment", {}).items()
                if variable != MOUNTS_VARIABLE
            },
            "volumes": [
                replacement
                for mount in service.get("volumes", ())
                if (replacement := _replace_mount(mount, settings_directory))
            ],
        }
        for name, service in model["services"].items()
        if name in ("web", "caddy", "checkpoints")
    }


def list_omitted_mounts(web: Any, settings_directory: Path) -> list[str]:
    """Return the targets of the operator's own mounts, which the copy lacks."""
    targets = (
        mount["target"]
        for mount in web["volumes"]
        if not _replace_mount(mount, settings_directory)
        # `clide up` generates these.
        and not get_mount_source(mount).is_relative_to(get_projects_directory())
    )
    return [target for target in targets if not PurePath(target).is_relative_to(PRIVATE)]


def list_host_exposures(web: Any) -> Iterator[str]:
    """These cannot be probed without leaving the lab, so they are read from the Compose model."""
    yield from (key for key in _HOST_SHARING_KEYS if web.get(key))
    yield from (f"{key}: host" for key in _HOST_NAMESPACES if web.get(key) == "host")
    yield from (option for option in web.get("security_opt", ()) if "unconfined" in option)
    yield from (m["source"] for m in web["volumes"] if m.get("source", "").endswith(".sock"))


def get_mount_source(mount: Mapping[str, Any]) -> Path:
    return Path(mount["source"].replace("$$", "$"))


def _replace_mount(mount: Mapping[str, Any], settings_directory: Path) -> Mapping[str, Any] | None:
    if mount["type"] in ("volume", "tmpfs"):
        return mount
    if mount["target"] == "/workspace":
        return {"type": "volume", "source": "empty-workspace", "target": "/workspace"}
    source = get_mount_source(mount).resolve()
    copy = {"type": "bind", "target": mount["target"], "read_only": mount.get("read_only", False)}
    if source == settings_directory / ".env":
        return copy | {"source": "./.env"}
    if settings_directory.is_relative_to(source):
        relative_path = settings_directory.relative_to(source)
        return copy | {"source": ".", "target": (mount["target"] / relative_path).as_posix()}
    return None
