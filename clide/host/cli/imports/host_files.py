"""Reads the host's files without following a symlink that an agent could have created."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from clide.host.cli.imports.refresh import PathVersion, get_path_version

_MAX_SYMLINK_COUNT = 40
_READ_FLAGS = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NONBLOCK", "O_BINARY"))
# Relative to the home directory. Nothing in these is read, whatever names or links to it.
_PRIVATE_PATHS = (
    ".1password", ".android", ".aws", ".azure", ".config/1Password", ".config/chromium",
    ".config/clide", ".config/doctl", ".config/gcloud", ".config/gh", ".config/github-copilot",
    ".config/glab-cli", ".config/google-chrome", ".config/hub", ".config/op", ".config/rclone",
    ".config/sops", ".docker", ".gnupg", ".kube", ".local/share/keyrings", ".mcp-auth", ".mozilla",
    ".oci", ".password-store", ".pki", ".ssh", ".terraform.d", ".vault-token", "Library/Cookies",
    "Library/Keychains",
)  # fmt: skip
_PRIVATE_NAME = re.compile(
    r"\.(?:ssh|aws|gnupg|kube)|id_(?:rsa|dsa|ecdsa|ed25519)\w*|\.\w*_?history|history\.jsonl"
    r"|[\w.-]*(?:oauth|creds|cookies)[\w.-]*\.(?:json|txt)|tokens\.json|storage_?state\.json",
    re.IGNORECASE,
)


class RejectedFileError(Exception):
    """The message is the cause and the fix, and completes "PATH is left out: "."""


class HostFiles:
    """`writable_directories` are those that some box mounts read-write."""

    def __init__(
        self, home: Path, writable_directories: Iterable[Path], private_paths: Iterable[Path]
    ) -> None:
        # Every path that a result depends on, whether or not it exists.
        self.versions: dict[str, PathVersion] = {}
        self._writable_directories = sorted(writable_directories, key=lambda path: len(path.parts))
        self._resolved_paths: dict[Path, Path] = {}
        paths = [*(home / name for name in _PRIVATE_PATHS), *private_paths]
        # Compared in lower case, since the file system may ignore case.
        self._private_prefixes = tuple(
            f"{spelling}{os.sep}".lower() for path in paths for spelling in (path, path.resolve())
        )

    def watch_path(self, path: Path) -> PathVersion:
        if (text := str(path)) not in self.versions:
            self.versions[text] = get_path_version(text)
        return self.versions[text]

    def find_writable_directory(self, real_path: Path) -> Path | None:
        prefix = f"{real_path}{os.sep}".lower()
        return next(
            (
                directory
                for directory in self._writable_directories
                if prefix.startswith(f"{directory}{os.sep}".lower())
            ),
            None,
        )

    def resolve_path(self, path: Path) -> Path:
        """Return the real path, which need not exist. Raise RejectedFileError if it is unsafe."""
        real_path = self._resolve_symlinks(path, 0)
        self.watch_path(real_path)
        if any(map(self._is_private, (path, real_path))):
            raise RejectedFileError("it is, or links to, a store of credentials.")
        return real_path

    def contains_private_path(self, real_path: Path) -> bool:
        prefix = f"{real_path}{os.sep}".lower().replace(os.sep * 2, os.sep)
        return any(private.startswith(prefix) for private in self._private_prefixes)

    def require_referable(self, real_path: Path, referrer: Path) -> None:
        """An agent may have written `referrer` to obtain a file from outside its own directory."""
        directory = self.find_writable_directory(referrer)
        if directory and directory != self.find_writable_directory(real_path):
            raise RejectedFileError(
                "a file that a box can write names it. Add it to CLIDE_IMPORT if you want it."
            )

    def read_file(self, real_path: Path, max_bytes: int) -> bytes:
        try:
            with open(real_path, "rb", opener=lambda *_: self._open_file(real_path)) as file:
                status = os.fstat(file.fileno())
                if not stat.S_ISREG(status.st_mode):
                    raise RejectedFileError("it is not a regular file.")
                if status.st_size > max_bytes:
                    raise RejectedFileError(f"it is larger than {max_bytes >> 20} MiB.")
                return file.read(max_bytes)
        except OSError as error:
            raise RejectedFileError(f"it cannot be read ({error.strerror}).") from None

    def _is_private(self, path: Path) -> bool:
        return f"{path}{os.sep}".lower().startswith(self._private_prefixes) or any(
            map(_PRIVATE_NAME.fullmatch, path.parts)
        )

    def _resolve_symlinks(self, path: Path, symlink_count: int) -> Path:
        if path == path.parent:
            return path
        if path not in self._resolved_paths:
            parent = self._resolve_symlinks(path.parent, symlink_count)
            resolved = parent.parent if path.name == ".." else parent / path.name
            if os.path.islink(resolved):
                self.watch_path(resolved)
                if self.find_writable_directory(parent):
                    raise RejectedFileError(
                        "it passes through a symlink in a project, which an agent could have"
                        " created. Link to the real path instead."
                    )
                if symlink_count >= _MAX_SYMLINK_COUNT:
                    raise RejectedFileError("its symlinks form a loop.")
                resolved = self._resolve_symlinks(parent / resolved.readlink(), symlink_count + 1)
            self._resolved_paths[path] = resolved
        return self._resolved_paths[path]

    def _open_file(self, real_path: Path) -> int:
        """An agent can replace a directory by a symlink after `resolve_path` has checked it."""
        directory = self.find_writable_directory(real_path)
        if not directory or os.open not in os.supports_dir_fd:
            return os.open(real_path, _READ_FLAGS)
        fd = os.open(directory, os.O_RDONLY)
        for name in real_path.parts[len(directory.parts) :]:
            parent_fd = fd
            try:
                fd = os.open(name, _READ_FLAGS | os.O_NOFOLLOW, dir_fd=parent_fd)
            finally:
                os.close(parent_fd)
        return fd
