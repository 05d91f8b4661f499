"""Finds the paths among a tool's arguments."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from clide.lib.guard.context import create_complexity_denial

_PATH_KEYS = ("file_path", "filePath", "notebook_path", "path", "paths", "dir_path")
# Unknown tools may use any argument names.
_PATH_KEY_PATTERN = (
    r"(?i)(?:path|file|file_?name|dir|directory|folder|source|src|destination|dest)s?$"
)
_PATCHED_PATH_PATTERN = r"(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)"
_ADDED_PATH_PATTERN = r"(?m)^\s*\*\*\* Add File: (.+)"
_WILDCARD_PATTERN = r"[*?\[]"
_MAX_GLOB_COUNT = 1000


def get_strings(arguments: Mapping[str, Any], *keys: str) -> Iterator[str]:
    for value in map(arguments.get, keys):
        yield from (
            item
            for item in (value if isinstance(value, list) else [value])
            if isinstance(item, str)
        )


def list_paths(arguments: Mapping[str, Any]) -> list[str]:
    return list(get_strings(arguments, *_PATH_KEYS))


def guess_paths(arguments: Mapping[str, Any]) -> Iterator[str]:
    for key in arguments:
        is_path = re.search(_PATH_KEY_PATTERN, key)
        for text in get_strings(arguments, key):
            # A `source` may be a program's text.
            if (is_path or text.startswith("file://")) and "\n" not in text.strip():
                yield text


def list_patched_paths(arguments: Any) -> list[str]:
    return _find_in_patch(_PATCHED_PATH_PATTERN, arguments)


def list_added_paths(arguments: Any) -> list[str]:
    """A patch that adds a file replaces any that exists."""
    return [path.strip() for path in _find_in_patch(_ADDED_PATH_PATTERN, arguments)]


def _find_in_patch(pattern: str, arguments: Any) -> list[str]:
    texts = [arguments] if isinstance(arguments, str) else get_strings(arguments, *arguments)
    return [path for text in texts for path in re.findall(pattern, text)]


def expand_globs(arguments: Mapping[str, Any], directories: list[str], *keys: str) -> Iterator[str]:
    """Expand braces, and join each glob to each directory. A leading ! only excludes."""
    pending_globs = [glob for glob in get_strings(arguments, *keys) if glob[:1] != "!"]
    for _ in range(_MAX_GLOB_COUNT):
        if not pending_globs:
            return
        glob = pending_globs.pop()
        if group := re.search(r"\{([^{}]*+)\}", glob):
            pending_globs += (
                glob[: group.start()] + alternative + glob[group.end() :]
                for alternative in group[1].split(",")
            )
        else:
            yield from (
                glob if glob[:1] in ("/", "~") else f"{directory}/{glob}"
                for directory in directories
            )
    raise create_complexity_denial()


def get_glob_base(glob: str) -> str:
    """Return the deepest directory, or the file, that contains every match."""
    prefix, *remainder = re.split(
        _WILDCARD_PATTERN, os.path.normpath(glob) if ".." in glob else glob, maxsplit=1
    )
    return "".join(prefix.rpartition("/")[:2]) if remainder else prefix
