"""The checkpoints on disk, within the capacity. Writing the catalog commits a change."""

import os
import shutil
import time
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from clide.lib.checkpoints.manifest import Manifest
from clide.sidecar.checkpoints.catalog import FORMAT_VERSION, Checkpoint, CheckpointCatalog
from clide.sidecar.checkpoints.integrity import IntegrityChecker
from clide.sidecar.checkpoints.restic import Restic
from clide.util.atomic_files import write_durably
from clide.util.errors import StorageError, StorageFullError
from clide.util.sizes import format_size

MAX_CHECKPOINT_COUNT = 2000
MAX_UNPROTECTED_COUNT = 50
_MAX_UNREFERENCED_BUNDLE_COUNT = 50
_MIN_DISK_FREE_BYTES = 256 * 10**6
STORE_FULL_HINT = (
    "Raise CLIDE_CHECKPOINT_SIZE, list large paths in CLIDE_CHECKPOINT_SKIP, or free space with"
    " `clide checkpoints drop ID`."
)


class DamagedDataError(StorageError):
    pass


class CheckpointStore:
    def __init__(self, directory: Path, is_run_active: Callable[[int], bool]) -> None:
        self.directory, self._is_run_active = directory, is_run_active
        self._manifest_directory = directory / "trees"
        self._manifest_directory.mkdir(exist_ok=True)
        self.restic = Restic(directory)
        self._catalog_path, self._committed_catalog = directory / "catalogue.json", b""
        self.catalog = self._read_catalog()
        self.integrity = IntegrityChecker(directory)

    def commit_catalog(self) -> None:
        write_durably(self._catalog_path, encoded := msgspec.json.encode(self.catalog))
        self._committed_catalog = encoded

    def is_catalog_intact(self) -> bool:
        with suppress(OSError):
            return self._catalog_path.read_bytes() == self._committed_catalog
        return not self._committed_catalog

    def read_manifest(self, checkpoint: Checkpoint) -> Manifest:
        try:
            return Manifest.from_bytes((self._manifest_directory / str(checkpoint.id)).read_bytes())
        except (OSError, zlib.error, msgspec.DecodeError):
            raise DamagedDataError(
                f"Checkpoint {checkpoint.id} is damaged. Specify another, or run `clide"
                f" checkpoints drop {checkpoint.id}`."
            ) from None

    def has_manifest(self, checkpoint: Checkpoint) -> bool:
        return (self._manifest_directory / str(checkpoint.id)).exists()

    def write_manifest(self, checkpoint_id: int, encoded: bytes) -> None:
        write_durably(self._manifest_directory / str(checkpoint_id), encoded)

    def get_used_bytes(self) -> int:
        total_bytes = 0
        for directory, _, names in os.walk(self.directory):
            for name in names:
                with suppress(FileNotFoundError):
                    total_bytes += os.lstat(os.path.join(directory, name)).st_blocks * 512
        return total_bytes

    def get_free_bytes(self, capacity_bytes: int) -> int:
        return min(
            capacity_bytes - self.get_used_bytes(),
            shutil.disk_usage(self.directory).free - _MIN_DISK_FREE_BYTES,
        )

    def is_protected(self, checkpoint: Checkpoint) -> bool:
        return self.catalog.is_protected(checkpoint, time.time(), self._is_run_active)

    def reserve_space(
        self,
        required_bytes: int,
        capacity_bytes: int,
        pinned_bundles: Collection[int],
        pinned_id: int | None,
    ) -> int:
        """Evict checkpoints until `required_bytes` are free, and return the free bytes.

        `pinned_bundles` and the checkpoint `pinned_id` are retained.
        """
        if (free_bytes := self.get_free_bytes(capacity_bytes)) >= required_bytes:
            return free_bytes
        self.collect_garbage(capacity_bytes, pinned_bundles)
        while (free_bytes := self.get_free_bytes(capacity_bytes)) < required_bytes:
            if not (evicted := self._select_for_eviction(pinned_id)):
                if free_bytes < capacity_bytes - self.get_used_bytes():
                    raise StorageFullError("Docker's disk is nearly full. Free some space on it.")
                raise StorageFullError(
                    f"The checkpoint store is full: {format_size(self.get_used_bytes())} is in"
                    f" use. {STORE_FULL_HINT}"
                )
            self.drop_checkpoints(evicted)
            self.collect_garbage(capacity_bytes, pinned_bundles)
        return free_bytes

    def apply_retention(self, capacity_bytes: int, pinned_id: int | None) -> None:
        if surplus := self._list_unprotected_checkpoints(pinned_id)[:-MAX_UNPROTECTED_COUNT]:
            self.drop_checkpoints(surplus)
        if (
            len(self.catalog.bundles) - len(self._get_referenced_bundles())
            > _MAX_UNREFERENCED_BUNDLE_COUNT
        ):
            self.collect_garbage(capacity_bytes)

    def drop_checkpoints(self, checkpoints: Collection[Checkpoint]) -> None:
        catalog, ids = self.catalog, {checkpoint.id for checkpoint in checkpoints}
        catalog.checkpoints = [
            checkpoint for checkpoint in catalog.checkpoints if checkpoint.id not in ids
        ]
        catalog.start_checkpoint_id = (
            None if catalog.start_checkpoint_id in ids else catalog.start_checkpoint_id
        )
        catalog.run_checkpoint_id = (
            None if catalog.run_checkpoint_id in ids else catalog.run_checkpoint_id
        )
        self.commit_catalog()
        for checkpoint_id in ids:
            (self._manifest_directory / str(checkpoint_id)).unlink(missing_ok=True)

    def collect_garbage(self, capacity_bytes: int, pinned_bundles: Collection[int] = ()) -> None:
        """Delete the bundles and manifests that no checkpoint references."""
        catalog, referenced = self.catalog, self._get_referenced_bundles().union(pinned_bundles)
        catalog.bundles = [bundle for bundle in catalog.bundles if bundle.start in referenced]
        self.commit_catalog()
        listed_names = {str(checkpoint.id) for checkpoint in catalog.checkpoints}
        for file in self._manifest_directory.iterdir():
            if file.name not in listed_names:
                file.unlink()
        snapshots = [bundle.snapshot for bundle in catalog.bundles]
        self.restic.prune_snapshots(snapshots, self.get_free_bytes(capacity_bytes))
        self.integrity.record_new_files(forget_missing=True)

    def _list_unprotected_checkpoints(self, pinned_id: int | None) -> list[Checkpoint]:
        return [
            checkpoint
            for checkpoint in self.catalog.checkpoints
            if checkpoint.id != pinned_id and not self.is_protected(checkpoint)
        ]

    def _select_for_eviction(self, pinned_id: int | None) -> list[Checkpoint]:
        """Oldest first, never the newest: it has the latest work, and its successor may fail."""
        older = [
            checkpoint
            for checkpoint in self._list_unprotected_checkpoints(pinned_id)
            if checkpoint is not self.catalog.newest
        ]
        return older[: len(older) // 3 + 1]

    def _get_referenced_bundles(self) -> set[int]:
        return {start for checkpoint in self.catalog.checkpoints for start in checkpoint.bundles}

    def _read_catalog(self) -> CheckpointCatalog:
        try:
            encoded = self._committed_catalog = self._catalog_path.read_bytes()
        except FileNotFoundError:
            return CheckpointCatalog()
        with suppress(msgspec.DecodeError):
            if (
                catalog := msgspec.json.decode(encoded, type=CheckpointCatalog)
            ).version == FORMAT_VERSION:
                return catalog
        raise DamagedDataError(
            "The list of checkpoints is damaged, or is of another version. Update clide, or"
            " remove the box's `checkpoints` volume to start with none."
        )
