"""Detects damage in the store. restic names each file by its SHA-256; manifests have a checksum."""

import hashlib
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from clide.lib.checkpoints.manifest import hash_stat
from clide.util.atomic_files import write_durably

_REPOSITORY_DIRECTORIES = ("restic/data", "restic/index", "restic/snapshots")
# The small files record the order of a bundle's blobs, without which none can be used.
_MAX_REPLICATED_BYTES = 32 << 10


class FileRecord(msgspec.Struct, array_like=True):
    stat_hash: int
    # 0 for a file that has not been read since it was written.
    verified_time: float


class RereadLimit(NamedTuple):
    """How much to read of the files that look unchanged, least recently verified first."""

    max_bytes: float = 0
    min_age_seconds: float = 0


class CheckResult(NamedTuple):
    corrupt_files: list[Path]
    # Pruning removes files too, so this only triggers `restic check`.
    may_lack_files: bool


class IntegrityChecker:
    def __init__(self, store_directory: Path) -> None:
        self._directory = store_directory
        self._records_path = store_directory / "verified.json"
        self._replica_directory = store_directory / "replicas"
        self._records: dict[str, FileRecord] = {}
        with suppress(OSError, msgspec.DecodeError):
            encoded = self._records_path.read_bytes()
            self._records = msgspec.json.decode(encoded, type=dict[str, FileRecord])

    def check_files(self, limit: RereadLimit, on_bytes: Callable[[int], None]) -> CheckResult:
        """Read each file that is new or has changed, and others up to `limit`."""
        file_stats, now = dict(self._list_files()), time.time()
        missing_names = self._records.keys() - file_stats.keys()
        may_lack_files = not self._records or any(n.startswith("restic/") for n in missing_names)
        corrupt_files, reread_bytes, read_bytes = [], 0, 0
        unverified = FileRecord(0, 0)
        for name in sorted(
            file_stats, key=lambda n: self._records.get(n, unverified).verified_time
        ):
            file_stat, record = file_stats[name], self._records.get(name, unverified)
            if record.stat_hash == hash_stat(file_stat):
                is_recent = 0 <= now - record.verified_time < limit.min_age_seconds
                if is_recent or reread_bytes >= limit.max_bytes:
                    continue
                reread_bytes += file_stat.st_size
            if _is_intact(self._directory / name):
                self._records[name] = FileRecord(hash_stat(file_stat), now)
                if record is unverified:
                    self._replicate_file(name, file_stat)
            else:
                # Until the repair has removed it, every check reads it again.
                self._records[name] = unverified
                corrupt_files.append(self._directory / name)
            on_bytes(read_bytes := read_bytes + file_stat.st_size)
        if read_bytes:
            self._save_records()
        return CheckResult(corrupt_files, may_lack_files)

    def record_new_files(self, *, forget_missing: bool = False) -> None:
        """Record what the service has just written, so that its loss or a change is detected."""
        file_stats = dict(self._list_files())
        records = {
            name: record
            for name, record in self._records.items()
            if name in file_stats or not forget_missing
        }
        for name in file_stats.keys() - records.keys():
            records[name] = FileRecord(hash_stat(file_stats[name]), 0)
            self._replicate_file(name, file_stats[name])
        for name in self._records.keys() - records.keys():
            self._get_replica_path(name).unlink(missing_ok=True)
        if records != self._records:
            self._records = records
            self._save_records()

    def restore_from_replicas(self) -> set[Path]:
        """Replace each corrupt or missing file that has an intact replica, and return those."""
        restored_paths = set()
        for name in self._records:
            path, replica = self._directory / name, self._get_replica_path(name)
            if _is_intact(replica) and not _is_intact(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_durably(path, replica.read_bytes())
                restored_paths.add(path)
        return restored_paths

    def _replicate_file(self, name: str, file_stat: os.stat_result) -> None:
        if name.startswith("restic/") and file_stat.st_size <= _MAX_REPLICATED_BYTES:
            with suppress(OSError):
                self._replica_directory.mkdir(exist_ok=True)
                shutil.copyfile(self._directory / name, self._get_replica_path(name))

    def _get_replica_path(self, name: str) -> Path:
        return self._replica_directory / os.path.basename(name)

    def _list_files(self) -> Iterator[tuple[str, os.stat_result]]:
        for subdirectory in (*_REPOSITORY_DIRECTORIES, "trees"):
            for directory, _, names in os.walk(self._directory / subdirectory):
                prefix = os.path.relpath(directory, self._directory)
                # An interrupted write leaves a name with a suffix.
                for name in filter(str.isalnum, names):
                    yield f"{prefix}/{name}", os.lstat(f"{directory}/{name}")

    def _save_records(self) -> None:
        # Without the records, the next start of the service only reads more.
        with suppress(OSError):
            write_durably(self._records_path, msgspec.json.encode(self._records))


def _is_intact(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if path.parent.name == "trees":
                return bool(zlib.decompress(file.read()))
            return hashlib.file_digest(file, "sha256").hexdigest() == path.name
    except (OSError, zlib.error):
        return False
