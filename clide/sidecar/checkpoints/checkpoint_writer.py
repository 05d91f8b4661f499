"""Writes a scanned manifest and the contents of its files to the store."""

import hashlib
import time
from collections.abc import Callable

import msgspec

from clide.lib.checkpoints.manifest import SKIP_OVER_CAPACITY, Entry, Manifest
from clide.lib.workspace.workspace import Workspace
from clide.sidecar.checkpoints import scanner
from clide.sidecar.checkpoints.catalog import Checkpoint
from clide.sidecar.checkpoints.database_copies import DatabaseCopies
from clide.sidecar.checkpoints.store import MAX_CHECKPOINT_COUNT, STORE_FULL_HINT, CheckpointStore
from clide.sidecar.checkpoints.stream import BundleIndex, StreamWriter
from clide.util.errors import LimitExceededError, StorageFullError
from clide.util.sizes import format_size

# For restic's metadata, and for the catalog.
_OVERHEAD_BYTES = 128 << 10
_MIN_BUNDLE_BYTES = 256 << 10
_SMALL_BUNDLE_BYTES = 1 << 20
_MAX_SMALL_BUNDLE_COUNT = 16
# Sparse files fit in any store, but would take too long to read.
_MAX_COMPRESSION_RATIO = 10


class CheckpointWriter:
    """The checkpoint `pinned_id` is never evicted. `on_bytes` gets the written and total counts."""

    def __init__(
        self,
        store: CheckpointStore,
        manifest: Manifest,
        capacity_bytes: int,
        pinned_id: int | None,
        on_bytes: Callable[[int, int], None],
    ) -> None:
        self._store, self._manifest, self._on_bytes = store, manifest, on_bytes
        self._capacity_bytes, self._pinned_id = capacity_bytes, pinned_id
        self._start_offset = store.catalog.stream_end
        self._reused_bytes = BundleIndex(store.catalog.bundles).count_used_bytes(
            manifest.entries.values()
        )

    def write_checkpoint(self, workspace: Workspace, copies: DatabaseCopies) -> Checkpoint:
        """Return the new checkpoint, which the caller commits."""
        self._require_within_limits()
        self._write_files(workspace, copies, self._list_paths_to_write())
        catalog, encoded = self._store.catalog, self._manifest.to_bytes()
        self._reserve_space(len(encoded) + _OVERHEAD_BYTES)
        self._store.write_manifest(catalog.next_id, encoded)
        files = [entry for entry in self._manifest.entries.values() if not entry.is_directory]
        checkpoint = Checkpoint(
            id=catalog.next_id,
            time=time.time(),
            files=len(files),
            size=sum(entry.size for entry in files),
            skipped=len(self._manifest.skipped),
            bundles=sorted(BundleIndex(catalog.bundles).count_used_bytes(files)),
            over_capacity_count=sum(
                reason == SKIP_OVER_CAPACITY for reason in self._manifest.skipped.values()
            ),
        )
        catalog.next_id += 1
        catalog.checkpoints.append(checkpoint)
        return checkpoint

    def _require_within_limits(self) -> None:
        size = sum(entry.size for entry in self._manifest.entries.values() if entry.offset < 0)
        if size > self._capacity_bytes * _MAX_COMPRESSION_RATIO:
            raise StorageFullError(
                f"{format_size(size)} of new files is far over the store's capacity."
                f" {STORE_FULL_HINT}"
            )
        # Only undo's own checkpoint has a `pinned_id`, and the agent must not be able to block it.
        if len(self._store.catalog.checkpoints) >= MAX_CHECKPOINT_COUNT and not self._pinned_id:
            raise LimitExceededError(
                f"There are {MAX_CHECKPOINT_COUNT} checkpoints, which is the limit. Delete some"
                " with `clide checkpoints drop FIRST-LAST`."
            )

    def _list_paths_to_write(self) -> list[bytes]:
        """Include the unchanged files of underused bundles, so that those can be pruned."""
        used_bytes = self._reused_bytes
        bundles = [bundle for bundle in self._store.catalog.bundles if bundle.start in used_bytes]
        underused = {
            bundle.start for bundle in bundles if used_bytes[bundle.start] * 2 < bundle.size
        }
        small = {bundle.start for bundle in bundles if bundle.size < _SMALL_BUNDLE_BYTES}
        underused |= small if len(small) > _MAX_SMALL_BUNDLE_COUNT else set()
        if 2 * sum(used_bytes[start] for start in underused) > self._store.get_free_bytes(
            self._capacity_bytes
        ):
            underused = set()
        layout = BundleIndex(bundles)

        def needs_write(entry: Entry) -> bool:
            if entry.offset < 0 or not underused:
                return entry.offset < 0
            return (
                all(start in underused for start, _ in layout.iter_extents(entry))
                and entry.size > 0
            )

        entries = self._manifest.entries.items()
        return [path for path, entry in entries if entry.is_file and needs_write(entry)]

    def _write_files(
        self, workspace: Workspace, copies: DatabaseCopies, paths: list[bytes]
    ) -> None:
        total_bytes = sum(self._manifest.entries[path].size for path in paths)
        with StreamWriter(self._store, self._reserve_bundle_space) as writer:
            for path in paths:
                if path in copies:
                    self._write_copy(copies, path, writer, total_bytes)
                else:
                    self._write_file(workspace, path, writer, total_bytes)
            writer.finish_bundle()

    def _write_copy(
        self, copies: DatabaseCopies, path: bytes, writer: StreamWriter, total_bytes: int
    ) -> None:
        entry = msgspec.structs.replace(self._manifest.entries[path], offset=writer.offset)
        for chunk in copies.read_chunks(path, entry.size):
            writer.write(chunk)
            self._on_bytes(writer.offset - self._start_offset, total_bytes)
        self._manifest.entries[path] = entry

    def _write_file(
        self, workspace: Workspace, path: bytes, writer: StreamWriter, total_bytes: int
    ) -> None:
        """The file may have changed since the scan, so its entry is rebuilt from what is read."""
        scanned = self._manifest.entries[path]
        try:
            file = workspace.open_file(path)
        except OSError as error:
            if scanned.is_unstored:
                scanner.skip_failed_path(self._manifest, path, error)
            return
        with file:
            entry, digest, offset = scanner.make_file_entry(file), hashlib.sha256(), writer.offset
            if offset - self._start_offset + entry.size > total_bytes + self._capacity_bytes:
                del self._manifest.entries[path]
                self._manifest.skipped[path] = SKIP_OVER_CAPACITY
                return
            for chunk in scanner.read_chunks(file, entry.size):
                digest.update(chunk)
                writer.write(chunk)
                self._on_bytes(writer.offset - self._start_offset, total_bytes)
        # A stored file is read again only to compact the store. Newer content could be inconsistent
        # with the rest of its database.
        if scanned.is_unstored or scanned.content == digest.digest():
            self._manifest.entries[path] = msgspec.structs.replace(
                entry, size=writer.offset - offset, content=digest.digest(), offset=offset
            )

    def _reserve_bundle_space(self) -> int:
        return (
            (self._reserve_space(_MIN_BUNDLE_BYTES + _OVERHEAD_BYTES) - _OVERHEAD_BYTES) * 99 // 100
        )

    def _reserve_space(self, required_bytes: int) -> int:
        bundles = self._store.catalog.bundles
        written = (bundle.start for bundle in bundles if bundle.start >= self._start_offset)
        return self._store.reserve_space(
            required_bytes, self._capacity_bytes, {*self._reused_bytes, *written}, self._pinned_id
        )
