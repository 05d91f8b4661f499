"""Runs diagnostics in a temporary container that is configured like the box."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from docker import DockerClient
from docker.types import LogConfig, Mount

from clide.host.cli import docker_client, process, rpc
from clide.host.cli.compose import Compose
from clide.host.verify.sealing import get_mount_source
from clide.util.errors import PrerequisiteError

_COPIED_SERVICE_KEYS = (
    "cap_add",
    "cap_drop",
    "security_opt",
    "sysctls",
    "runtime",
    "dns",
    "dns_search",
)


def run_probe(client: DockerClient, compose: Compose, request: Mapping[str, object]) -> Any:
    web = compose.model["services"]["web"]
    docker_client.require_image(client, web["image"])
    rpc.require_current_image(web["image"])
    existing = {network.name for network in client.networks.list()}
    first, *others = sorted(compose.get_box_networks() & existing) or ["bridge"]
    host_config = client.api.create_host_config(
        network_mode=first,
        extra_hosts=dict(re.split("[=:]", line, maxsplit=1) for line in web.get("extra_hosts", ())),
        mounts=list(_list_mounts(web, with_workspace=bool(request["workspace"]))),
        read_only=True,
        tmpfs={"/run": "", "/tmp": "exec"},
        log_config=LogConfig(type="json-file"),
        **{key: web[key] for key in _COPIED_SERVICE_KEYS if key in web},
    )
    # The SDK's userns_mode parameter accepts none of Podman's modes.
    host_config["UsernsMode"] = web.get("userns_mode", "")
    response = client.api.create_container(
        web["image"],
        [json.dumps({**request, "host_home": web["environment"].get("HOST_HOME", "")})],
        entrypoint=["clide-oneshot", "examine"],
        healthcheck={"test": ["NONE"]},
        host_config=host_config,
    )
    container = client.containers.get(response["Id"])
    try:
        for network in others:
            client.networks.get(network).connect(container)
        container.start()
        if container.wait()["StatusCode"]:
            cause = process.get_last_line(container.logs().decode(errors="replace"))
            raise PrerequisiteError(
                f"The diagnostics failed in the image ({cause}). Rebuild it with `clide up`."
            )
        return json.loads(container.logs(stderr=False))
    finally:
        container.remove(force=True, v=True)


def _list_mounts(web: Any, *, with_workspace: bool) -> Iterator[Mount]:
    """Only the workspace is mounted writable, because its writability is what is checked."""
    for mount in web["volumes"]:
        is_workspace = mount["target"] == "/workspace"
        if mount["type"] != "bind" or not get_mount_source(mount).exists():
            continue
        if with_workspace or not is_workspace:
            read_only = mount.get("read_only", False) or not is_workspace
            yield Mount(mount["target"], str(get_mount_source(mount)), "bind", read_only)
