"""Repairs a damaged store: keeps every readable byte, and marks the files that are lost.

A lost file has the offset -1 in its checkpoint's manifest, so no later checkpoint reuses it.
"""

import os
import shutil
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from clide.lib.checkpoints.manifest import Entry, Manifest
from clide.sidecar.checkpoints.catalog import Bundle, Checkpoint
from clide.sidecar.checkpoints.integrity import RereadLimit
from clide.sidecar.checkpoints.restic import Restic
from clide.sidecar.checkpoints.store import CheckpointStore, DamagedDataError
from clide.sidecar.checkpoints.stream import BundleIndex

# Hard links to the repository before the repair, from which intact blobs are read.
_SALVAGE_DIRECTORY = "salvage"

ByteRange = tuple[int, int]


def check_and_repair_store(
    store: CheckpointStore, limit: RereadLimit, on_progress: Callable[[str, int, int], None]
) -> bool:
    """Return whether there was damage."""
    result = store.integrity.check_files(limit, lambda count: on_progress("verifying", count, 0))
    damaged_count = len(result.corrupt_files) + store.restic.rewrite_key_files()
    damaged_count += not store.is_catalog_intact()
    has_corrupt_repository_files = any(f.parent.name != "trees" for f in result.corrupt_files)
    needs_repair = has_corrupt_repository_files or (store.directory / _SALVAGE_DIRECTORY).exists()
    if result.may_lack_files and store.catalog.bundles and not needs_repair:
        needs_repair = not store.restic.is_complete([b.snapshot for b in store.catalog.bundles])
    for path in result.corrupt_files:
        if path.parent.name == "trees":
            path.unlink()
    for checkpoint in store.catalog.checkpoints:
        if not (checkpoint.is_unreadable or store.has_manifest(checkpoint)):
            checkpoint.is_unreadable = True
            damaged_count += 1
    if has_damage := bool(damaged_count or needs_repair):
        store.catalog.has_unreviewed_damage = True
        store.commit_catalog()
    if needs_repair:
        _repair_repository(store, result.corrupt_files, on_progress)
    store.integrity.record_new_files(forget_missing=True)
    return has_damage


def relink_lost_files(store: CheckpointStore, source_manifest: Manifest) -> None:
    """Point each lost file at an intact copy of the same content in `source_manifest`."""
    damaged = [checkpoint for checkpoint in store.catalog.checkpoints if checkpoint.lost_count]
    source_entries = source_manifest.entries.values() if damaged else ()
    offsets = {e.content: e.offset for e in source_entries if e.size and e.offset >= 0}
    for checkpoint, manifest in _load_manifests(store, damaged):
        entries = [e for e in manifest.entries.values() if e.is_lost and e.content in offsets]
        for entry in entries:
            entry.offset = offsets[entry.content]
        if entries:
            _rewrite_manifest(store, checkpoint, manifest)


def _repair_repository(
    store: CheckpointStore,
    corrupt_files: Sequence[Path],
    on_progress: Callable[[str, int, int], None],
) -> None:
    """Can be interrupted and run again, as the salvage directory is removed last."""
    restored_paths = store.integrity.restore_from_replicas()
    salvage_directory = store.directory / _SALVAGE_DIRECTORY
    if not salvage_directory.exists():
        temp_directory = salvage_directory.with_suffix(".new")
        shutil.rmtree(temp_directory, ignore_errors=True)
        shutil.copytree(
            store.directory / "restic", temp_directory / "restic", copy_function=os.link
        )
        temp_directory.rename(salvage_directory)
    # restic would otherwise deduplicate new data against the blobs in these.
    for path in set(corrupt_files) - restored_paths:
        path.unlink(missing_ok=True)
    store.restic.rebuild_index()
    source, bundles = Restic(salvage_directory), store.catalog.bundles
    lost_ranges: list[ByteRange] = []
    new_snapshots = {}
    for index, bundle in enumerate(bundles):
        on_progress("repairing", index, len(bundles))
        if not store.restic.is_readable(bundle.snapshot):
            new_snapshots[bundle.start] = _salvage_bundle(bundle, source, store.restic, lost_ranges)
    if lost_ranges:
        _mark_lost_files(store, lost_ranges)
    for bundle in bundles:
        bundle.snapshot = new_snapshots.get(bundle.start, bundle.snapshot)
    store.commit_catalog()
    shutil.rmtree(salvage_directory)
    store.restic.prune_snapshots([bundle.snapshot for bundle in bundles], spare_bytes=0)


def _salvage_bundle(
    bundle: Bundle, source: Restic, destination: Restic, lost_ranges: list[ByteRange]
) -> str:
    """Store `bundle` again with zeros for what is unreadable, and return the new snapshot id."""
    content = bytearray(bundle.size)
    readable_end = 0
    for offset, blob in source.read_intact_blobs(bundle.snapshot):
        if offset > readable_end:
            lost_ranges.append((bundle.start + readable_end, bundle.start + offset))
        readable_end = offset + len(blob)
        content[offset:readable_end] = blob
    if readable_end < bundle.size:
        lost_ranges.append((bundle.start + readable_end, bundle.start + bundle.size))
    return destination.finish_backup(destination.start_backup(), bytes(content))


def _mark_lost_files(store: CheckpointStore, lost_ranges: Sequence[ByteRange]) -> None:
    """`lost_ranges` are sorted, and do not overlap."""
    range_ends = [end for _, end in lost_ranges]

    def is_in_lost_range(entry: Entry) -> bool:
        if not entry.size or entry.offset < 0:
            return False
        index = bisect_right(range_ends, entry.offset)
        return index < len(lost_ranges) and lost_ranges[index][0] < entry.offset + entry.size

    intact_entries: dict[bytes, Entry] = {}
    for checkpoint, manifest in _load_manifests(store, store.catalog.checkpoints):
        lost_entries = list(filter(is_in_lost_range, manifest.entries.values()))
        for entry in lost_entries:
            entry.offset = -1
        if lost_entries:
            _rewrite_manifest(store, checkpoint, manifest)
        intact_entries |= {
            e.content: e for e in manifest.entries.values() if e.size and e.offset >= 0
        }
    relink_lost_files(store, Manifest(intact_entries))


def _rewrite_manifest(store: CheckpointStore, checkpoint: Checkpoint, manifest: Manifest) -> None:
    """The catalog is written first, so that no bundle that `manifest` uses can be pruned."""
    used_bundles = BundleIndex(store.catalog.bundles).count_used_bytes(manifest.entries.values())
    checkpoint.bundles = sorted({*checkpoint.bundles, *used_bundles})
    checkpoint.lost_count = sum(entry.is_lost for entry in manifest.entries.values())
    store.commit_catalog()
    store.write_manifest(checkpoint.id, manifest.to_bytes())


def _load_manifests(
    store: CheckpointStore, checkpoints: Sequence[Checkpoint]
) -> Iterator[tuple[Checkpoint, Manifest]]:
    for checkpoint in checkpoints:
        with suppress(DamagedDataError):
            yield checkpoint, store.read_manifest(checkpoint)
