"""Installs a tool such as tox from PyPI, in a virtual environment of its own."""

import hashlib
import json
import re
from pathlib import Path

from clide.agent.toolchains import store, versions
from clide.agent.toolchains.model import Launch
from clide.agent.toolchains.registry_clients import run_client
from clide.util import console

IMAGE_UV = "/opt/uv/bin/uv"
_IMAGE_PYTHON = "/usr/bin/python3"
_REGISTRY = "PyPI"
# Current releases of the tools need it.
_MIN_PYTHON_VERSION = (3, 10)


def list_versions(launch: Launch) -> list[str]:
    name = launch.toolchain_name
    options = ["--json", "--retries=1"]
    if python := _get_project_python(launch):
        options.append("--python-version={}.{}".format(*versions.split_version(python.version)))
    output = run_client(name, _REGISTRY, "pip", "index", "versions", name, *options)
    available = json.loads(output)["versions"]
    return [text for text in reversed(available) if re.fullmatch(versions.VERSION_PATTERN, text)]


def install_version(launch: Launch) -> Path:
    name = f"{launch.toolchain_name}-{launch.version}"
    python = _get_project_python(launch)
    interpreter = python.argv[0] if python else _IMAGE_PYTHON

    def populate(prefix: Path) -> None:
        console.print_message(f"Installing {name} from {_REGISTRY}.")
        run_client(name, _REGISTRY, interpreter, "-I", "-m", "venv", "--without-pip", prefix)
        package = f"{launch.toolchain_name}=={launch.version}"
        run_client(name, _REGISTRY, IMAGE_UV, "pip", "install", "-q", "--python", prefix, package)

    digest = hashlib.sha256(interpreter.encode()).hexdigest()
    return store.create_environment(f"{name}-{digest[:8]}", populate)


def _get_project_python(launch: Launch) -> Launch | None:
    """The tools create environments with their own interpreter. None stands for the image's."""
    python = launch.required["python"]
    is_supported = versions.split_version(python.version) >= _MIN_PYTHON_VERSION
    return python if python.prefix and is_supported else None
