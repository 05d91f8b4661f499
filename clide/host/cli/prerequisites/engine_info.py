"""The oldest tools that clide works with."""

import json
import re
from typing import Any, NamedTuple

from clide.host.cli import process
from clide.util.errors import PrerequisiteError

_NO_RESPONSE_MESSAGE = "No response from Docker (run `clide doctor`)"


class EngineKind(NamedTuple):
    is_podman: bool
    # Containers run on a different operating system than the project's tools on the host.
    is_desktop: bool

    @classmethod
    def from_version(cls, version: Any) -> "EngineKind":
        """`version` is the parsed output of `docker version`."""
        server = version["Server"]
        return cls(
            is_podman=any(
                component["Name"] == "Podman Engine" for component in server["Components"]
            ),
            is_desktop=server["Platform"]["Name"].startswith("Docker Desktop")
            or server["Os"] != version["Client"]["Os"],
        )


def detect_engine_kind() -> EngineKind:
    return EngineKind.from_version(_query_engine("version"))


def get_engine_info() -> Any:
    return _query_engine("info")


def is_rootless(engine_info: Any) -> bool:
    return "name=rootless" in (engine_info["SecurityOptions"] or ())


def get_required_settings(kind: EngineKind) -> dict[str, str]:
    settings = {"CLIDE_DEPENDENCIES": "separate"} if kind.is_desktop else {}
    if kind.is_podman and is_rootless(get_engine_info()):
        settings["CLIDE_USERNS"] = "keep-id"
    return settings


def _query_engine(subcommand: str) -> Any:
    return json.loads(
        process.check_output(["docker", subcommand, "--format={{json .}}"], _NO_RESPONSE_MESSAGE)
    )


# The first release that supports `!override`, which replaces a list of ports.
MIN_COMPOSE_VERSION = (2, 24, 4)


def require_recent_compose(version: str) -> None:
    numbers = tuple(int(part) for part in re.findall(r"\d+", version)[:3])
    # conda-forge's build reports its version as "dev".
    if numbers and numbers < MIN_COMPOSE_VERSION:
        min_version = ".".join(map(str, MIN_COMPOSE_VERSION))
        raise PrerequisiteError(
            f"Docker Compose {version} is too old. Upgrade it to {min_version} or later."
        )
