"""The packages that provide Docker on each distribution."""

import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass

from clide.util.errors import PrerequisiteError


@dataclass(frozen=True)
class DockerPackages:
    engine: tuple[str, ...]
    compose: str
    buildx: str = "docker-buildx"
    plugins_from_trixie: bool = False


# apparmor is only recommended, yet no container starts without it where the kernel enables it.
ENGINE_PACKAGES = ("docker.io", "apparmor", "ca-certificates")
DEBIAN_12 = DockerPackages(ENGINE_PACKAGES, "docker-compose", plugins_from_trixie=True)
DEBIAN = DockerPackages((*ENGINE_PACKAGES, "docker-cli"), "docker-compose")
UBUNTU = DockerPackages(ENGINE_PACKAGES, "docker-compose-v2")


def find_packages(os_release: Mapping[str, str]) -> DockerPackages | None:
    family = [os_release["ID"], *os_release.get("ID_LIKE", "").split()]
    if "ubuntu" in family:
        return UBUNTU
    if "debian" not in family or os_release.get("VERSION_CODENAME") in {"buster", "bullseye"}:
        return None
    return DEBIAN_12 if os_release.get("VERSION_CODENAME") == "bookworm" else DEBIAN


def require_docker_packages(missing_component: str) -> DockerPackages:
    """Return this host's packages, or raise with instructions to install `missing_component`."""
    if sys.platform == "darwin":
        raise PrerequisiteError(
            f"{missing_component} is missing. Install Docker Desktop, start it and retry."
        )
    if packages := find_packages(platform.freedesktop_os_release()):
        return packages
    raise PrerequisiteError(
        f"{missing_component} is missing, and is installed automatically only on Ubuntu and on"
        " Debian 12 or later. Install Docker Engine with its Compose and buildx plugins, then"
        " retry."
    )
