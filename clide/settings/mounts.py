"""Parses CLIDE_MOUNTS."""

import re
from typing import NamedTuple

from clide.util.errors import quote_text

# These bound MOUNT_LIST_SIZE in entrypoint/preload/environments.c.
MAX_MOUNT_COUNT = 16
MAX_PATH_BYTES = 500
_ENTRY = re.compile(r"(?P<path>(?:[A-Z]:[/\\])?[^:]+)(?::(?P<access>ro|rw))?", re.IGNORECASE)


class MountEntry(NamedTuple):
    path: str
    is_writable: bool


def parse_entries(text: str) -> tuple[MountEntry, ...]:
    """Only commas and line breaks separate entries, since a path may contain spaces."""
    tokens = filter(None, map(str.strip, re.split(r"[,\r\n]", text)))
    entries = tuple(dict.fromkeys(map(_parse_entry, tokens)))
    if len(entries) > MAX_MOUNT_COUNT:
        raise ValueError(f"has over {MAX_MOUNT_COUNT} directories. List a common parent instead.")
    return entries


def _parse_entry(text: str) -> MountEntry:
    match = _ENTRY.fullmatch(text)
    if not match or not text.isprintable():
        fix = "Write PATH or PATH:rw, with no other colon and no control character."
    elif re.match(r"\$|%\w+%|~[^/\\]", path := match["path"].strip()):
        fix = "Only ~/ is expanded. Write the path itself, or start it with ./ if it is literal."
    else:
        return MountEntry(path, (match["access"] or "").lower() == "rw")
    raise ValueError(f"contains {quote_text(text, 200)}. {fix}")
