"""Rewrites the conditions of includeIf sections for the box's paths."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from clide.runtime.git_layout import GitLayout


def translate_condition(condition: str, config_path: Path, layout: GitLayout) -> list[str]:
    """Return conditions of which one holds in the box wherever `condition` holds on the host."""
    keyword, _, pattern = condition.partition(":")
    if keyword not in ("gitdir", "gitdir/i"):
        has_credential = re.search(r"(?<!ssh)://[^/]*@|://[^/]*:[^/]*@", pattern)
        return [condition] if keyword in ("onbranch", "hasconfig") and not has_credential else []
    mounts = {layout.host_project: layout.workspace}
    if layout.is_linked:
        mounts[layout.host_common_directory] = layout.box_common_directory
    conditions = {
        f"{keyword}:{escape_glob(box_path)}{suffix}"
        for host_pattern in _expand_pattern(pattern, config_path)
        for host_path, box_path in mounts.items()
        for suffix in _match_prefix(
            *(text.lower() if keyword == "gitdir/i" else text for text in (host_pattern, host_path))
        )
    }
    return sorted(conditions)


def escape_glob(path: str) -> str:
    return re.sub(r"[\\*?\[]", r"\\\g<0>", path)


def _expand_pattern(pattern: str, config_path: Path) -> set[str]:
    """Apply the rules of git-config(1). Also resolve symbolic links before the first wildcard."""
    suffix = "/**" * pattern.endswith("/")
    if pattern.startswith("./"):
        path = config_path.resolve().parent / pattern
    else:
        path = Path(os.path.expanduser(pattern))
    if not path.anchor:
        return {f"**/{path.as_posix()}{suffix}"}
    return {
        candidate.as_posix().rstrip("/") + suffix
        for candidate in (path, Path(os.path.realpath(path)))
    }


def _match_prefix(pattern: str, directory: str) -> set[str]:
    """Return the patterns that the rest of a path must match, if it starts with `directory`."""
    segments = pattern.split("/")
    indexes, suffixes = {0}, set()
    for name in directory.split("/"):
        for index, segment in enumerate(segments):
            if index in indexes and segment == "**":
                indexes.add(index + 1)
        indexes = {
            index + (segment != "**")
            for index, segment in enumerate(segments)
            if index in indexes and fnmatchcase(name, segment)
        }
    for index in indexes:
        suffixes.add("".join(f"/{segment}" for segment in segments[index:]))
    return suffixes | ({""} if "/**" in suffixes else set())
