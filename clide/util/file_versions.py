"""Detects that a file has changed or been replaced, with one stat(2) call."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

FileVersion = tuple[int, ...]
Value = TypeVar("Value")


def get_stat_version(file_stat: os.stat_result) -> FileVersion:
    return file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns


def get_file_version(path: Path) -> FileVersion:
    """Return an empty tuple if `path` is missing or inaccessible."""
    try:
        return get_stat_version(path.stat())
    except OSError:
        return ()


class CachedFile(Generic[Value]):
    """The result of `parse` on a file's text, recomputed when the file changes."""

    def __init__(self, path: Path, parse: Callable[[str], Value]) -> None:
        self._path, self._parse = path, parse
        self._cached: tuple[FileVersion, Value] | None = None

    def get_value(self) -> Value:
        """Raise OSError, and never return a stale value, if the file is missing."""
        version = get_stat_version(self._path.stat())
        if not self._cached or self._cached[0] != version:
            self._cached = version, self._parse(self._path.read_text())
        return self._cached[1]
