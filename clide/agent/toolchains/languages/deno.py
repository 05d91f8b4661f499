"""Reads .dvmrc and .deno-version. deno.json has no version, and only marks a Deno project."""

from pathlib import Path

from clide.agent.toolchains import versions
from clide.agent.toolchains.model import Requirement


def read_requirement(path: Path, text: str) -> Requirement | None:
    version = None if path.stem == "deno" else versions.read_version_line(text)
    return Requirement(versions.parse_version_prefix(version)) if version else None
