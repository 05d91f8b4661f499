"""Gives a shim to each tool that .tool-versions or mise.toml names, and that has no descriptor.

Only a tool in tools.toml precedes the image's directories on PATH, so a project cannot replace an
agent or git.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clide.agent.toolchains import resolver, shims, store, tool_versions, version_files
from clide.catalog import toolchains
from clide.util import console
from clide.util.errors import ClideError, escape_text

MAX_TOOL_COUNT = 200
_PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


def read_project_tools(files: Sequence[Path]) -> dict[str, str]:
    """A malformed file is skipped: this runs before commands that may be needed to correct it."""
    version_by_tool: dict[str, str] = {}
    for path in files:
        if any(map(path.match, tool_versions.FILE_PATTERNS)):
            with suppress(ValueError, ClideError, OSError):
                entries = tool_versions.read_tools(path, version_files.read_text(path))
                for name, version in entries.items():
                    version_by_tool.setdefault(name, version)
    return version_by_tool


def write_project_shims(files: Sequence[Path], build_id: str) -> None:
    for name in _read_shimless_tools(files):
        tool = toolchains.describe_tool(name)
        for command in tool.commands:
            is_override = name in toolchains.load_tools() and resolver.find_image_command(command)
            directory = store.get_store_directory() / ("overrides" if is_override else "shims")
            shims.write_shim(directory, tool, command, build_id)


def report_ignored_pins(files: Sequence[Path]) -> None:
    for name, version in _read_shimless_tools(files).items():
        is_ignored = name not in toolchains.load_tools() and resolver.find_image_command(name)
        if is_ignored and version != "latest":
            console.print_message(
                f"Ignoring the project's pin of {name} {escape_text(version[:40])}, since the image"
                " has its own, which a project cannot replace."
            )


def _read_shimless_tools(files: Sequence[Path]) -> dict[str, str]:
    return {
        name: version
        for name, version in list(read_project_tools(files).items())[:MAX_TOOL_COUNT]
        if _PACKAGE_NAME.fullmatch(name) and not toolchains.find_toolchain(name)
    }
