"""Reads a JVM build tool's version from .sdkmanrc, or from its wrapper's properties."""

import re
from pathlib import Path

from clide.agent.toolchains import version_files, versions
from clide.agent.toolchains.model import Requirement


def read_wrapper_version(text: str) -> str | None:
    url = version_files.read_property(text, "distributionUrl") or ""
    match = re.search(rf"(?:gradle|maven)-({versions.VERSION_PATTERN})", url.rpartition("/")[2])
    return match[1] if match else None


def read_tool_requirement(tool: str, path: Path, text: str) -> Requirement | None:
    if path.name == ".sdkmanrc":
        version = version_files.read_property(text, tool)
    else:
        version = read_wrapper_version(text)
    return Requirement(versions.parse_version_prefix(version)) if version else None
