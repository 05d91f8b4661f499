"""One git command line, and the file operations that its handlers share."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from clide.util.atomic_files import get_process_temp_name, write_atomically

REAL_GIT = "/usr/lib/git-core/git"


class GitCommand(NamedTuple):
    common_directory: Path
    global_options: tuple[str, ...]
    subcommand: str
    arguments: tuple[str, ...]

    def run(self) -> int:
        argv = [REAL_GIT, *self.global_options, self.subcommand, *self.arguments]
        exit_status = subprocess.call(argv, close_fds=False)
        return exit_status if exit_status >= 0 else 128 - exit_status

    def capture(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        """Run another subcommand with the same global options, and untranslated messages."""
        return subprocess.run(
            [REAL_GIT, *self.global_options, *arguments],
            env=os.environ | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )

    def get_output(self, *arguments: str) -> str:
        return os.fsdecode(self.capture(*arguments).stdout).removesuffix("\n")


def read_line(path: Path) -> str:
    """Return an empty string if `path` is not a readable file."""
    try:
        return os.fsdecode(path.read_bytes()).rstrip("\r\n")
    except OSError:
        return ""


def write_line(path: Path, text: str) -> None:
    if read_line(path) != text:
        replace_file(path, os.fsencode(f"{text}\n"))


def replace_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    write_atomically(path, content, mode, temp_name=get_process_temp_name())
