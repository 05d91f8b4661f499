"""Reads `required-version`, and makes uv use the box's interpreters. See also clide-uv."""

from pathlib import Path

from clide.agent.toolchains import python_requests, versions
from clide.agent.toolchains.languages.pypi_tool import IMAGE_UV, install_version, list_versions
from clide.agent.toolchains.model import Launch, Requirement

__all__ = ["configure_launch", "install_version", "list_versions", "read_requirement"]


def read_requirement(path: Path, text: str) -> Requirement | None:
    key = "required-version" if path.name == "uv.toml" else "tool.uv.required-version"
    return python_requests.convert_to_hint(python_requests.read_toml_strings(path, text, key))


def configure_launch(launch: Launch) -> None:
    launch.variables["CLIDE_UV"] = str(launch.prefix / "bin/uv") if launch.prefix else IMAGE_UV
    launch.argv = [f"/usr/local/bin/{launch.command}"]
    # Child processes pass through the shim, so that clide-uv always runs.
    del launch.path[0]
    # uv's own builds of Python are on a host that is not allowed.
    launch.default_variables["UV_PYTHON_DOWNLOADS"] = "manual"
    python = launch.required["python"]
    if python.prefix and python.requirement:
        is_substitute = not versions.filter_versions(python.requirement.spec, [python.version])
        if is_substitute:
            launch.default_variables["UV_PYTHON"] = python.version
