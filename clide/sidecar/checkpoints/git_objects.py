"""Queries a repository's objects with git, from a private, empty git directory.

git is given only the objects directory, so it reads none of the project's configuration, hooks,
attributes or replacement refs. No failure is fatal: the caller then assumes that a commit needs a
backup.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

from clide.lib.workspace.descriptors import get_fd_path
from clide.lib.workspace.workspace import Workspace

_TIMEOUT_SECONDS = 10
_MAX_SHALLOW_BYTES = 1 << 20
_SHA256_HEX_LENGTH = 64
_CONFIG = "[core]\nbare = true\ncommitGraph = false\nmultiPackIndex = false\n"
_SHA256_CONFIG = "repositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"
_LOG_FORMAT = "--format=%h%x00%<(40,trunc)%an%x00%<(100,trunc)%s"


class Commit(NamedTuple):
    id: str
    author: str
    subject: str


class ObjectDatabase:
    def __init__(
        self, workspace: Workspace, git_directory: bytes, id_length: int, temp_directory: Path
    ) -> None:
        self._workspace, self._git_directory = workspace, git_directory
        self._is_sha256, self._temp_directory = id_length == _SHA256_HEX_LENGTH, temp_directory
        self._objects_fd: int | None = None

    def __enter__(self) -> Self:
        self._exit_stack = stack = ExitStack()
        with suppress(OSError):
            temp = tempfile.TemporaryDirectory(dir=self._temp_directory)
            self._directory = Path(stack.enter_context(temp))
            (self._directory / "refs").mkdir()
            (self._directory / "HEAD").write_text("ref: refs/heads/main\n")
            (self._directory / "config").write_text(_CONFIG + _SHA256_CONFIG * self._is_sha256)
            with suppress(OSError):
                path = os.path.join(self._git_directory, b"shallow")
                shallow = self._workspace.read_file(path, _MAX_SHALLOW_BYTES)
                (self._directory / "shallow").write_bytes(shallow)
            path = os.path.join(self._git_directory, b"objects")
            self._objects_fd = stack.enter_context(self._workspace.open_directory(path))
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def find_missing_objects(self, object_ids: Collection[bytes]) -> set[bytes]:
        lines = self._run_git(["cat-file", "--batch-check"], object_ids) if object_ids else None
        return {line.split()[0] for line in lines or () if line.endswith(b" missing")}

    def is_reachable(self, commit_id: bytes, tips: Collection[bytes]) -> bool:
        exclusions = [b"^" + tip for tip in set(tips) - self.find_missing_objects(tips)]
        if self._run_git(["cat-file", "--batch-check=%(objecttype)"], [commit_id]) != [b"commit"]:
            return False
        return self._run_git(["rev-list", "-1", "--stdin"], [commit_id, *exclusions]) == []

    def has_history(self, commit_id: bytes) -> bool:
        """Return whether every ancestor exists, as far back as the present shallow boundary."""
        return self._run_git(["rev-list", "--count", "--stdin"], [commit_id]) is not None

    def list_commits(
        self, tips: Collection[bytes], excluded_tips: Collection[bytes], max_count: int
    ) -> list[Commit]:
        """Return the commits that only `tips` reach, newest first."""
        if not tips:
            return []
        arguments = [
            "log",
            "--date-order",
            "--ignore-missing",
            f"--max-count={max_count}",
            _LOG_FORMAT,
            "--stdin",
        ]
        lines = self._run_git(arguments, [*tips, *(b"^" + tip for tip in excluded_tips)])
        rows = (line.decode(errors="replace").split("\0") for line in lines or ())
        return [Commit(*map(str.strip, row)) for row in rows if len(row) == len(Commit._fields)]

    def _run_git(self, arguments: list[str], input_lines: Collection[bytes]) -> list[bytes] | None:
        """Return the output lines, or None if git fails."""
        if self._objects_fd is None:
            return None
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.run(
                [shutil.which("git") or "git", *arguments],
                env={
                    "GIT_DIR": str(self._directory),
                    "GIT_OBJECT_DIRECTORY": os.fsdecode(get_fd_path(self._objects_fd)),
                    "GIT_CONFIG_NOSYSTEM": "1",
                    "GIT_CONFIG_GLOBAL": os.devnull,
                },
                cwd=self._directory,
                pass_fds=[self._objects_fd],
                input=b"".join(line + b"\n" for line in input_lines),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=_TIMEOUT_SECONDS,
                check=True,
            ).stdout.split(b"\n")[:-1]
        # A FIFO among the objects would make every query wait for the timeout.
        self._objects_fd = None
        return None
