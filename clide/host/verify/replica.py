"""A temporary copy of the operator's box, in the lab."""

import json
import os
import shutil
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from clide.host.verify.box import LabBox
from clide.host.verify.lab import Lab

# The model has no variables left, and one check breaks .env on purpose.
_NO_ENV_FILE = f"--env-file={os.devnull}"


class Replica(LabBox):
    def __init__(
        self,
        lab: Lab,
        directory: Path,
        services: Mapping[str, Any],
        values: Mapping[str, str],
        **changes: str,
    ) -> None:
        super().__init__(lab, directory, f"{lab.name}-{directory.name}")
        changes |= {"CLIDE_EXTRA_CA": "lab-ca.pem", "CADDY_ACME_CA": ""}
        directory.mkdir()
        shutil.copy(lab.directory / "ca.pem", directory / "lab-ca.pem")
        self.env_file = directory / ".env"
        self.env_file.write_text("".join(map(_format_env_line, {**values, **changes}.items())))
        # The worst case: only the box's own isolation keeps the agent from this file.
        for path, mode in ((directory, 0o755), (self.env_file, 0o644)):
            path.chmod(mode)
        (directory / "compose.yaml").write_text(
            json.dumps(self._build_compose_model(services, changes))
        )

    def start(self, *services: str) -> None:
        self.run_compose(_NO_ENV_FILE, "up", "--detach", "--no-build", *services)

    def remove_stack(self) -> None:
        self.run_compose(_NO_ENV_FILE, "down", "--volumes", "--timeout", "0")

    def _build_compose_model(
        self, sealed: Mapping[str, Any], changes: Mapping[str, str]
    ) -> dict[str, Any]:
        services = deepcopy(dict(sealed))
        web, caddy = services["web"], services["caddy"]
        for service in (web, caddy):
            service |= {"networks": ["lab"], "dns": [self.lab.nameserver]}
        services["checkpoints"]["network_mode"] = "none"
        web["depends_on"] = ["checkpoints"]
        web["networks"].append("dead-end")
        web["environment"] |= {n: v for n, v in changes.items() if n in web["environment"]}
        caddy["depends_on"] = ["web"]
        # Never a public certificate authority.
        caddy["environment"] |= {"CADDY_TLS": "internal", "CADDY_ISSUER": ""}
        mounts = [mount for service in services.values() for mount in service["volumes"]]
        networks = {"lab": self.lab.name, "dead-end": self.lab.dead_end.name}
        return {
            "name": self.name,
            "services": services,
            "networks": {key: {"name": name, "external": True} for key, name in networks.items()},
            "volumes": {m["source"]: {} for m in mounts if m["type"] == "volume" and "source" in m},
        }


def _format_env_line(setting: tuple[str, str]) -> str:
    name, value = setting
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"{name}='{escaped}'\n"
