"""Reads, on the host, a project whose files and git configuration the agent can write."""

import os
import stat
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

# With these, neither query runs a program that the repository names: no fsmonitor, no lazy fetch.
_OPTIONS = ("-c", "core.fsmonitor=false", "-c", "safe.directory=*")
_VARIABLES = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
_TIMEOUT_SECONDS = 60
_MAX_TEXT_BYTES = 1 << 20


def read_text(path: Path) -> str:
    """Return "" unless `path` is a regular file of at most _MAX_TEXT_BYTES."""
    with suppress(OSError):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_TEXT_BYTES:
            return path.read_text("utf-8-sig", errors="replace")
    return ""


def list_tracked_directories(repository: Path, directories: Sequence[Path]) -> set[Path]:
    """Return those `directories` in which git tracks a file."""
    names = {directory.name for directory in directories}
    encoded_names = {os.fsencode(name) for name in names}
    # Filtered here, since the paths could exceed the limit on a command line.
    tracked_files = (
        repository / os.fsdecode(path)
        for path in run_git(repository, ["ls-files", "-z"], b"")
        if not encoded_names.isdisjoint(path.split(b"/"))
    )
    return {parent for path in tracked_files for parent in path.parents} & set(directories)


def list_ignored_paths(repository: Path, paths: Sequence[Path]) -> set[Path]:
    if not paths:
        return set()
    # The prefix keeps a leading colon from being read as pathspec magic.
    stdin = b"".join(b"./%b\0" % bytes(path.relative_to(repository)) for path in paths)
    ignored_paths = run_git(repository, ["check-ignore", "-z", "--stdin"], stdin)
    return {repository / os.fsdecode(path) for path in ignored_paths}


def run_git(repository: Path, arguments: list[str], stdin: bytes) -> list[bytes]:
    """Return the NUL-terminated records of the output, or none if git is missing or hangs."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        result = subprocess.run(
            ["git", "-C", repository, *_OPTIONS, *arguments],
            env=inherited | _VARIABLES,
            input=stdin,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return result.stdout.split(b"\0")[:-1]
