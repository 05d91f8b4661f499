"""Runs the image's npm, pip and uv, which know the user's mirrors and check each file's hash."""

import os
import subprocess
from pathlib import Path

from clide.agent.toolchains import store
from clide.runtime import paths
from clide.util.errors import ServiceUnavailableError, escape_text

_MAX_CAUSE_LENGTH = 300

# A package manager passes its project's options to its scripts in these.
_PROJECT_VARIABLE_PREFIXES = (
    *("npm_", "NODE_OPTIONS", "PYTHON", "VIRTUAL_ENV"),
    *("PIP_CONSTRAINT", "PIP_REQUIRE", "UV_CONSTRAINT", "UV_EXCLUDE", "UV_PYTHON"),
)


def run_client(subject: str, registry: str, *command: str | Path) -> str:
    """Return the output of `command`, which runs outside the project. `subject` is for errors."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name == "npm_config_registry" or not name.startswith(_PROJECT_VARIABLE_PREFIXES)
    }
    result = subprocess.run(
        command,
        cwd="/",
        env=environment | {"PATH": paths.IMAGE_PATH, "HOME": str(store.get_home_directory())},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode:
        # npm's later lines are generic advice.
        lines = result.stderr.replace("npm error ", "").strip().splitlines()
        cause = " ".join(lines[:3] if command[0] == "npm" else lines)
        raise ServiceUnavailableError(
            f"Cannot install {subject} from {registry}:"
            f" {escape_text(cause[-_MAX_CAUSE_LENGTH:]).rstrip('.')}."
            " Check the version and `clide blocked`, then run this again."
        )
    return result.stdout
