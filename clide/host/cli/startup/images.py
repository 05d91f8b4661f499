"""Builds clide's images.

Not through Compose, which labels an image with its project: the id would then change with the
project's name, and Compose recreates a box whose image has a new id.
"""

import csv
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from ipaddress import ip_network
from pathlib import Path
from runpy import run_path
from urllib.parse import urlsplit

from clide.host.cli import process, projects
from clide.host.cli.prerequisites import build_digests, engine_info
from clide.host.cli.startup import source_tree
from clide.settings import proxy
from clide.settings.model import Settings
from clide.util import console
from clide.util.atomic_files import write_durably
from clide.util.errors import InvalidSettingsError, StorageError


def create_update_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def read_update_timestamp() -> str:
    """Later builds reuse the time of the last `clide update`, and so keep what it fetched."""
    if not _get_timestamp_path().exists():
        return ""
    try:
        return str(json.loads(_get_timestamp_path().read_bytes())["at"])
    except (ValueError, KeyError, TypeError):
        raise StorageError(
            f"{_get_timestamp_path()} is corrupt. Run `clide update`, or delete it."
        ) from None


def save_update_timestamp(timestamp: str) -> None:
    write_durably(
        _get_timestamp_path(), json.dumps({"version": 1, "at": timestamp}).encode(), 0o600
    )


def _get_timestamp_path() -> Path:
    return projects.get_config_directory() / "updated.json"


TAGS = {"box": "clide", "caddy": "clide-caddy", "lab": "clide-lab"}
# An attestation contains the build time, so it would also change the id.
BUILDKIT_VARIABLES = {"DOCKER_BUILDKIT": "1", "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
_DOCKER_HOST_ALIAS = "host.docker.internal"


@dataclass(frozen=True)
class BuildConfig:
    base_image: str
    extra_ca: str
    agents: str
    apt_packages: str
    # The time of the last `clide update`; empty for the locked agent and package versions.
    updated: str = ""
    # Docker keeps these arguments out of the image, its history and the cache's keys.
    proxy_variables: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def from_values(cls, values: Mapping[str, str]) -> "BuildConfig":
        """Lists are normalized, so that a different order or separator causes no rebuild."""
        # Reuse the build's validators, which a wheel contains as data files.
        parse_agent_names = run_path(f"{source_tree.ROOT}/image/install_agents.py")[
            "parse_agent_names"
        ]
        parse_package_names = run_path(f"{source_tree.ROOT}/image/install_apt_packages.py")[
            "parse_package_names"
        ]
        try:
            agents = parse_agent_names(values.get("CLIDE_AGENTS", ""))
            packages = parse_package_names(values.get("CLIDE_APT_PACKAGES", ""))
        except ValueError as error:
            raise InvalidSettingsError(str(error)) from None
        return cls(
            base_image=values.get("CLIDE_BASE_IMAGE", ""),
            extra_ca=values.get("CLIDE_EXTRA_CA", ""),
            # Empty selects all, as in compose.yaml, so that both builds share their layers.
            agents="" if agents == parse_agent_names("") else ",".join(agents) or "none",
            apt_packages=",".join(sorted(set(packages))),
            proxy_variables=_get_proxy_variables(values),
        )


def _get_proxy_variables(values: Mapping[str, str]) -> dict[str, str]:
    settings = Settings.from_values({name: values.get(name, "") for name in proxy.NAMES})
    if not settings.clide_proxy:
        return {}
    url = settings.clide_proxy.format_with_login(settings.proxy_login)
    direct = ",".join(name for name in settings.clide_no_proxy if name[0] != "*")
    return {"http_proxy": url, "https_proxy": url, "no_proxy": direct}


def has_image(tag: str) -> bool:
    return process.capture_output(["docker", "image", "inspect", "--", tag]).returncode == 0


def build_image(target: str, config: BuildConfig, tag: str = "", context: Path = Path()) -> None:
    tag = tag or TAGS[target]
    console.print_message(f"Building {tag}.")
    process.check_call(
        [*_get_build_command(config, context), *get_build_options(target, config, tag), context],
        f"{tag} did not build. Fix the error above; if it concerns a certificate, set"
        " CLIDE_EXTRA_CA to your network's CA.",
        env={**BUILDKIT_VARIABLES, **config.proxy_variables},
    )


def _get_build_command(config: BuildConfig, context: Path) -> list[str]:
    kind = engine_info.detect_engine_kind()
    if kind.is_podman:
        # Its socket has no BuildKit, and its own image format has no health check.
        return ["podman", "build", "--format=docker", *build_digests.get_build_options(context)]
    if (
        urlsplit(config.proxy_variables.get("http_proxy", "")).hostname != _DOCKER_HOST_ALIAS
        or kind.is_desktop
    ):
        return ["docker", "build"]
    return ["docker", "build", f"--add-host={_DOCKER_HOST_ALIAS}:{_get_host_gateway_address()}"]


def _get_host_gateway_address() -> str:
    """Resolve `host-gateway`, which older engines do not support in builds."""
    inspect_command = ["docker", "network", "inspect", "bridge", "--format={{json .IPAM.Config}}"]
    ranges = json.loads(
        process.check_output(inspect_command, f"The build cannot find {_DOCKER_HOST_ALIAS}")
    )
    first = min(ranges, key=lambda ip_range: ip_network(ip_range["Subnet"]).version)
    # An engine reports no gateway until its second start.
    return str(first.get("Gateway") or ip_network(first["Subnet"])[1])


def get_build_options(target: str, config: BuildConfig, tag: str) -> list[str]:
    # --secret is one line of CSV. Podman reads no quotes, so only a path that needs them has any.
    secret = io.StringIO()
    csv.writer(secret, lineterminator="").writerow(["id=extra_ca", f"src={config.extra_ca}"])
    return [
        *(f"--target={target}", f"--tag={tag}"),
        f"--build-arg=BASE_IMAGE={config.base_image}",
        f"--build-arg=CLIDE_AGENTS={config.agents}",
        f"--build-arg=CLIDE_APT_PACKAGES={config.apt_packages}",
        # With no value, each is read from the environment, which `ps` does not show.
        *(f"--build-arg={name}" for name in config.proxy_variables),
        *([f"--secret={secret.getvalue()}"] if config.extra_ca else []),
        *([f"--build-arg=CLIDE_UPDATED={config.updated}"] if config.updated else []),
    ]
