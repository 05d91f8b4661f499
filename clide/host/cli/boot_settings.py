"""The settings that a project's box would read at its next start."""

from typing import Any

from clide.host.cli import env_file
from clide.host.cli.projects import Project
from clide.host.verify.sealing import get_mount_source
from clide.runtime import paths
from clide.settings import envfile

_SHARED_KEYS_TARGET = paths.SHARED_KEYS.parent.as_posix()


def read_boot_settings(project: Project, web_service: Any) -> dict[str, str]:
    """Precedence: the environment of `web_service` in Compose's model, .env, then shared keys."""
    shared_key_files = [
        get_mount_source(mount) / "keys.env"
        for mount in web_service["volumes"]
        if mount["target"] == _SHARED_KEYS_TARGET
    ]
    values: dict[str, str] = {}
    for file in (*shared_key_files, project.env_file):
        parsed = envfile.parse_env_file(env_file.read_content(file))
        values |= {name: value for name, value in parsed.items() if value or name not in values}
    return values | {n: (v or "").replace("$$", "$") for n, v in web_service["environment"].items()}
