"""One attachment directory per conversation. The methods block, and are thread-safe."""

import hashlib
import os
import re
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from clide.lib.chat.attachment_limits import MAX_INBOX_BYTES, validate_attachment_sizes
from clide.services.chat.inbox.directory import InboxDirectory
from clide.services.chat.inbox.zip_archive import (
    CorruptMemberError,
    ZipArchive,
    validate_extraction_limits,
)
from clide.util.errors import ClideError, StorageFullError
from clide.util.sizes import MIB

# Charged for each file and directory in addition to its size, which limits their number.
_ENTRY_OVERHEAD_BYTES = 16 * 1024


def append_attachment_paths(prompt: str, paths: Sequence[Path]) -> str:
    if not paths:
        return prompt
    path_list = "".join(f"\n- {path}" for path in paths)
    return f"{prompt}\n\nAttached, read-only (a directory is an extracted zip):{path_list}".lstrip(
        "\n"
    )


class InboxFullError(StorageFullError):
    """The inbox reached `MAX_INBOX_BYTES`. The disk itself may have space."""


class Inbox:
    def __init__(self, directory: Path) -> None:
        self._root = directory
        self._lock = threading.Lock()

    def store_files(self, conversation_id: str, files: Sequence[tuple[str, bytes]]) -> list[Path]:
        """Store all files or none. The path returned for a zip is its extracted directory."""
        if not files:
            return []
        validate_attachment_sizes([len(data) for _, data in files])
        attachments = [
            (_get_base_name(name), data, ZipArchive.from_attachment(name, data))
            for name, data in files
        ]
        archives = [archive for _, _, archive in attachments if archive]
        validate_extraction_limits(archives)
        conversation_directory, stored_paths = self._get_directory(conversation_id), list[Path]()
        with self._lock:
            self._require_capacity(
                sum(len(data) + _ENTRY_OVERHEAD_BYTES for _, data in files), archives
            )
            try:
                conversation_directory.path.mkdir(exist_ok=True)
                conversation_directory.make_readable()
                for name, data, archive in attachments:
                    if not (
                        archive
                        and _extract_archive(
                            archive, conversation_directory, name[: -len(".zip")], stored_paths
                        )
                    ):
                        stored_paths.append(conversation_directory.add_file(name, [data]))
            except (OSError, ClideError) as error:
                _remove_paths(stored_paths, conversation_directory.path)
                if isinstance(error, ClideError):
                    raise
                error_message = (
                    f"The files were not stored ({error.strerror}). Free some space for Docker."
                )
                raise StorageFullError(error_message) from None
        return stored_paths

    def delete_files(self, conversation_id: str) -> None:
        with self._lock, suppress(FileNotFoundError):
            _remove_path(self._get_directory(conversation_id).path)

    def delete_expired_files(self, max_age_seconds: float) -> None:
        cutoff_time = time.time() - max_age_seconds
        with self._lock:
            for conversation_directory in list(self._root.iterdir()):
                if not conversation_directory.is_symlink():
                    _remove_paths(
                        [
                            path
                            for path in conversation_directory.iterdir()
                            if path.lstat().st_mtime < cutoff_time
                        ],
                        conversation_directory,
                    )

    def _get_directory(self, conversation_id: str) -> InboxDirectory:
        kind = re.sub(r"[^a-z]", "", conversation_id.partition(":")[0])[:20]
        digest = hashlib.sha256(conversation_id.encode()).hexdigest()[:16]
        return InboxDirectory(self._root, (f"{kind}-{digest}",))

    def _require_capacity(self, size: int, archives: Sequence[ZipArchive]) -> None:
        for archive in archives:
            size += sum(member.info.file_size + _ENTRY_OVERHEAD_BYTES for member in archive.members)
            size += len(archive.directories) * _ENTRY_OVERHEAD_BYTES
        if size + sum(_iter_entry_sizes(str(self._root))) > MAX_INBOX_BYTES:
            raise InboxFullError(
                f"Attachments are limited to {MAX_INBOX_BYTES // MIB} MiB in total."
                " Delete some conversations or tasks, or copy the files into the project."
            )


def _get_base_name(name: str) -> str:
    return name.replace("\\", "/").rstrip("/").rpartition("/")[2]


def _extract_archive(
    archive: ZipArchive, conversation_directory: InboxDirectory, name: str, stored_paths: list[Path]
) -> bool:
    """Return whether every member was extracted. If not, the caller also stores the zip itself."""
    if not archive.members:
        return False
    directories: dict[tuple[str, ...], InboxDirectory] = {
        (): conversation_directory.add_subdirectory(name)
    }
    stored_paths.append(directories[()].path)
    for path in sorted(archive.directories):
        directories[path] = directories[path[:-1]].add_subdirectory(path[-1])
    written_count = 0
    for member in archive.members:
        with suppress(CorruptMemberError):
            directories[member.parent_components].add_file(member.name, archive.read_member(member))
            written_count += 1
    if not written_count:
        _remove_path(stored_paths.pop())
    return written_count == len(archive.members) and not archive.has_skipped_members


def _iter_entry_sizes(directory: str) -> Iterator[int]:
    with os.scandir(directory) as entries:
        for entry in entries:
            yield entry.stat(follow_symlinks=False).st_size + _ENTRY_OVERHEAD_BYTES
            if entry.is_dir(follow_symlinks=False):
                yield from _iter_entry_sizes(entry.path)


def _remove_paths(paths: Sequence[Path], conversation_directory: Path) -> None:
    for path in paths:
        _remove_path(path)
    with suppress(OSError):  # Fails unless the directory is empty.
        conversation_directory.rmdir()


def _remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
