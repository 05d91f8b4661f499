"""Reads the files that pin several tools: asdf's .tool-versions and mise's configuration."""

import tomllib
from pathlib import Path

from clide.runtime.paths import TOOL_VERSION_FILES as FILE_PATTERNS

__all__ = ["FILE_PATTERNS", "GLOBAL_FILE_PATTERNS", "read_tools"]

# Relative to the home directory.
GLOBAL_FILE_PATTERNS = (".config/mise/config.toml", ".tool-versions")

# These select something other than a release, so they pin nothing.
_UNPINNED_PREFIXES = ("system", "ref:", "path:", "sub-", "{{")


def read_tools(path: Path, text: str) -> dict[str, str]:
    """Return each tool's first version. Raise ValueError if the file is malformed."""
    entries = _read_mise_entries(text) if path.suffix == ".toml" else _read_asdf_entries(text)
    return {
        _strip_backend(name): version.removeprefix("prefix:")
        for name, version in entries.items()
        if not version.startswith(_UNPINNED_PREFIXES)
    }


def _read_asdf_entries(text: str) -> dict[str, str]:
    rows = (line.partition("#")[0].split() for line in text.splitlines())
    return {row[0]: row[1] for row in rows if len(row) > 1}


def _read_mise_entries(text: str) -> dict[str, str]:
    tools = tomllib.loads(text).get("tools", {})
    if not isinstance(tools, dict):
        raise ValueError("`tools` is not a table")
    entries = {}
    for name, value in tools.items():
        if isinstance(value, list):
            value = value[0] if value else None  # noqa: PLW2901
        if isinstance(value, dict):
            value = value.get("version", value.get("prefix"))  # noqa: PLW2901
        if value is not None and (words := str(value).split()):
            entries[name] = words[0]
    return entries


def _strip_backend(name: str) -> str:
    """`core:go` is go, and `aqua:hashicorp/terraform` is terraform. `npm:x` stays as it is."""
    backend, _, tool = name.partition(":")
    if backend in ("core", "asdf", "aqua", "ubi", "github", "conda"):
        return tool.rpartition("/")[2]
    return name
