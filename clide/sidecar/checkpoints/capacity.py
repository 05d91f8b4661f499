"""Chooses the files to skip when the project exceeds the capacity of the store."""

from collections.abc import Iterable

from clide.lib.checkpoints.manifest import SKIP_OVER_CAPACITY, Manifest, is_in_git

# Source files are mostly smaller. Failing the checkpoint is better than skipping them.
_MAX_ALWAYS_INCLUDED_BYTES = 32 * 1000


def trim_to_capacity(manifest: Manifest, previous: Manifest, capacity_bytes: int) -> None:
    """Trim to well below the threshold, to leave space for new work.

    Included files stay included.
    """
    threshold_bytes = capacity_bytes * 2 // 3
    if _sum_sizes(manifest, manifest.entries) <= threshold_bytes:
        return
    skippable_paths = {
        path
        for path, entry in manifest.entries.items()
        if entry.size > _MAX_ALWAYS_INCLUDED_BYTES
        and entry.offset < 0
        and path not in previous.entries
    }
    new_paths = {
        path for path in skippable_paths if previous.skipped.get(path) != SKIP_OVER_CAPACITY
    }
    _skip_excess_files(manifest, skippable_paths - new_paths, 0)
    if (total_bytes := _sum_sizes(manifest, manifest.entries)) > threshold_bytes:
        _skip_excess_files(
            manifest,
            new_paths,
            capacity_bytes // 2 - (total_bytes - _sum_sizes(manifest, new_paths)),
        )


def trim_unstored_files(manifest: Manifest, available_bytes: int) -> None:
    """For undo's own checkpoint. It may skip any file, because undo never modifies those."""
    entries = manifest.entries.items()
    _skip_excess_files(
        manifest,
        [path for path, entry in entries if entry.size and entry.offset < 0],
        available_bytes,
    )


def _skip_excess_files(manifest: Manifest, paths: Iterable[bytes], available_bytes: int) -> None:
    """Skip those of `paths` that do not fit. Git's own files have priority, then the smallest."""
    for path in sorted(paths, key=lambda p: (not is_in_git(p), manifest.entries[p].size, p)):
        if (size := manifest.entries[path].size) <= available_bytes:
            available_bytes -= size
        else:
            del manifest.entries[path]
            manifest.skipped[path] = SKIP_OVER_CAPACITY


def _sum_sizes(manifest: Manifest, paths: Iterable[bytes]) -> int:
    return sum(manifest.entries[path].size for path in paths)
