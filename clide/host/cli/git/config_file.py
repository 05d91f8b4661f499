"""Reads files that git would read, without running git in a repository that the agent can write."""

import os
import stat
from pathlib import Path

from clide.lib.git import config_syntax
from clide.lib.git.config_syntax import Setting

_MAX_FILE_BYTES = 1 << 20


def read_regular_file(path: Path) -> bytes:
    """Return no bytes for a file that is missing, unreadable or not regular, such as a FIFO."""
    flags = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
    try:
        with open(path, "rb", opener=lambda name, _: os.open(name, flags)) as file:
            is_regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            return file.read(_MAX_FILE_BYTES) if is_regular else b""
    except (OSError, ValueError):
        return b""


def read_settings(path: Path) -> list[Setting]:
    return [
        item.setting for item in config_syntax.parse_config(os.fsdecode(read_regular_file(path)))
    ]
