"""Which packages belong to an npm, Yarn or pnpm workspace. The manifests are untrusted input."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from clide.host.cli.startup.untrusted_project import read_text

_DEPENDENCY_KEYS = ("dependencies", "devDependencies", "optionalDependencies")
_PNPM_PACKAGES = re.compile(r"^packages:[ \t]*(\[[^\]]*|(?:\n[ \t#-].*|\n)*)", re.MULTILINE)
_YAML_LIST_ITEM = re.compile(r"""(?:^[ \t]*-|[\[,])\s*["']?([^\s"',#]+)""", re.MULTILINE)


@dataclass(frozen=True)
class Members:
    """The member patterns of the nearest workspace root above a directory."""

    root: Path | None = None
    patterns: tuple[str, ...] = ()

    def add_root(self, directory: Path) -> "Members":
        """Return what applies below `directory`, which holds a package.json."""
        patterns = _read_patterns(directory)
        return Members(directory, patterns) if patterns else self

    def includes_directory(self, directory: Path) -> bool:
        if self.root is None:
            return False
        parts = directory.relative_to(self.root).parts
        matching = [
            item for item in self.patterns if _matches_pattern(parts, item.removeprefix("!"))
        ]
        return bool(matching) and not any(item.startswith("!") for item in matching)


def needs_node_modules(directory: Path, members: Members) -> bool:
    """Return whether an installation at the workspace root may fill `directory`/node_modules."""
    if directory == members.root:
        return True
    return members.includes_directory(directory) and any(
        map(_read_manifest(directory).get, _DEPENDENCY_KEYS)
    )


def _matches_pattern(parts: tuple[str, ...], pattern: str) -> bool:
    # The numbers of leading `parts` that the pattern's components so far can match.
    counts = {0}
    for component in pattern.split("/"):
        if component == "**" and counts:
            counts = set(range(min(counts), len(parts) + 1))
        elif component not in ("", "."):
            counts = {n + 1 for n in counts if n < len(parts) and fnmatchcase(parts[n], component)}
    return len(parts) in counts


def _read_patterns(directory: Path) -> tuple[str, ...]:
    if section := _PNPM_PACKAGES.search(read_text(directory / "pnpm-workspace.yaml")):
        return tuple(_YAML_LIST_ITEM.findall(section[1]))
    patterns = _read_manifest(directory).get("workspaces")
    if isinstance(patterns, dict):
        patterns = patterns.get("packages")
    if not isinstance(patterns, list):
        return ()
    return tuple(pattern for pattern in patterns if pattern and isinstance(pattern, str))


def _read_manifest(directory: Path) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(manifest := json.loads(read_text(directory / "package.json")), dict):
            return manifest
    return {}
