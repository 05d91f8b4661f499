"""Stores uploads. The agent can read their directory but not write it, so it has no symlinks."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from clide.util.errors import InvalidInputError, StorageFullError
from clide.util.file_names import generate_candidate_names
from clide.util.sizes import MIB

MAX_FILE_BYTES = 100 * MIB
MAX_TOTAL_BYTES = 1024 * MIB
MAX_FILE_COUNT = 1000

_TEMP_PREFIX = ".draft-"


class UploadStore:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._pending_sizes: dict[str, int] = {}

    def delete_temp_files(self) -> None:
        for stale_path in self._directory.glob(f"{_TEMP_PREFIX}*"):
            stale_path.unlink()

    def delete_stored_files(self) -> None:
        for file in self._list_stored_files():
            file.unlink()

    @contextmanager
    def reserve_temp_path(self, size: int) -> Iterator[Path]:
        """The caller writes `size` bytes there, and calls `publish_file` within the block."""
        self._enforce_quota(size)
        temp_path = self._directory / f"{_TEMP_PREFIX}{secrets.token_hex(8)}"
        self._pending_sizes[temp_path.name] = size
        try:
            yield temp_path
        except OSError as error:
            message = f"The file was not stored ({error.strerror}). Free some space for Docker."
            raise StorageFullError(message) from None
        finally:
            del self._pending_sizes[temp_path.name]
            temp_path.unlink(missing_ok=True)

    def store_stream(self, name: str, stream: BinaryIO, size: int) -> Path:
        with self.reserve_temp_path(size) as temp_path:
            if temp_path.write_bytes(stream.read(min(size, MAX_FILE_BYTES))) != size:
                raise InvalidInputError(f"The upload of {size} bytes was cut short. Send it again.")
            return publish_file(temp_path, name)

    def _list_stored_files(self) -> list[Path]:
        return [file for file in self._directory.iterdir() if file.name not in self._pending_sizes]

    def _enforce_quota(self, size: int) -> None:
        sizes = [
            size,
            *self._pending_sizes.values(),
            *(file.stat().st_size for file in self._list_stored_files()),
        ]
        if sum(sizes) > MAX_TOTAL_BYTES or len(sizes) > MAX_FILE_COUNT:
            raise StorageFullError(
                f"Uploads are limited to {MAX_TOTAL_BYTES // MIB} MiB and {MAX_FILE_COUNT} files"
                ' in all. Choose "Delete uploaded files" in the web terminal\'s menu.'
            )


def publish_file(temp_path: Path, name: str) -> Path:
    """Link `temp_path` to an unused name like `name`, and return that path."""
    temp_path.chmod(0o644)
    for path in map(temp_path.with_name, generate_candidate_names(name)):
        with suppress(FileExistsError):
            os.link(temp_path, path)  # Unlike a rename, it never replaces a file.
            break
    return path
