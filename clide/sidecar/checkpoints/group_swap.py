"""Replaces the files of a group with their prepared temporary files: all of them, or none."""

import errno
import os
import secrets
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress

from clide.lib.workspace.workspace import Workspace
from clide.sidecar.checkpoints.file_locks import WriteDetector
from clide.sidecar.checkpoints.undo_plan import REASON_IN_USE


class GroupSwap:
    """`replacements` maps each path to a temporary name in its directory, or None to remove it."""

    def __init__(
        self, workspace: Workspace, primary_path: bytes, replacements: Mapping[bytes, bytes | None]
    ) -> None:
        self._workspace, self._primary_path = workspace, primary_path
        self._replacements = replacements
        # For each path that has been touched, the name of its previous file, if it had one.
        self._backups: dict[bytes, bytes | None] = {}
        # The path that an OSError refers to.
        self.current_path = primary_path

    def swap_files(self, verify: Callable[[], None]) -> None:
        """`verify` raises OSError if the files are not in the state that undo has saved."""
        with ExitStack() as stack:
            # A process that opens the old file meanwhile would pair it with the new companions.
            detector = self._detect_writers(os.path.basename(self._primary_path), stack)
            # One that opens the new file waits until its companions are there.
            self._detect_writers(self._replacements.get(self._primary_path), stack)
            verify()
            try:
                self._rename_files(detector)
            except OSError:
                self._roll_back_renames()
                raise
        for path, backup_name in self._backups.items():
            with suppress(OSError):
                if backup_name:
                    os.unlink(backup_name, dir_fd=self._get_directory_fd(path))

    def _rename_files(self, detector: WriteDetector | None) -> None:
        """At no step is there a primary file beside a companion of the other state."""
        other_paths = [path for path in self._replacements if path != self._primary_path]
        self._require_no_writer(detector)
        if self._primary_path in self._replacements:
            for path in other_paths:
                self._replace_file(path, None)
            self._replace_file(self._primary_path, self._replacements[self._primary_path])
            self._require_no_writer(detector)
        for path in sorted(other_paths, key=lambda path: not self._replacements[path]):
            self._replace_file(path, self._replacements[path])
        if self._primary_path not in self._replacements:
            self._require_no_writer(detector)

    def _replace_file(self, path: bytes, temp_name: bytes | None) -> None:
        """A replaced name is never absent, or a process could create an empty file under it."""
        self.current_path = path
        directory_fd, name = self._get_directory_fd(path), os.path.basename(path)
        fds = {"src_dir_fd": directory_fd, "dst_dir_fd": directory_fd}
        if path not in self._backups:
            backup_name = generate_temp_name()
            try:
                try:
                    os.link(name, backup_name, **fds, follow_symlinks=False)
                except PermissionError:
                    # The file has another owner, or the file system has no hard links.
                    os.rename(name, backup_name, **fds)
                self._backups[path] = backup_name
            except FileNotFoundError:
                self._backups[path] = None
        if temp_name:
            os.rename(temp_name, name, **fds)
        else:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=directory_fd)

    def _roll_back_renames(self) -> None:
        for path, backup_name in reversed(self._backups.items()):
            with suppress(OSError):
                directory_fd, name = self._get_directory_fd(path), os.path.basename(path)
                if backup_name:
                    os.rename(backup_name, name, src_dir_fd=directory_fd, dst_dir_fd=directory_fd)
                # rename(2) leaves both names if they are links to one file.
                os.unlink(backup_name or name, dir_fd=directory_fd)

    def _require_no_writer(self, detector: WriteDetector | None) -> None:
        if detector and detector.has_writer():
            self.current_path = self._primary_path
            raise OSError(errno.ETXTBSY, REASON_IN_USE)

    def _detect_writers(self, name: bytes | None, stack: ExitStack) -> WriteDetector | None:
        with suppress(OSError):
            if name:
                file = self._workspace.open_file_at(
                    self._workspace.get_parent_fd(self._primary_path), name
                )
                return WriteDetector(stack.enter_context(file))
        return None

    def _get_directory_fd(self, path: bytes) -> int:
        return self._workspace.get_parent_fd(path, writable=True)


def generate_temp_name() -> bytes:
    return b".clide-undo-" + secrets.token_hex(8).encode()
