"""Adds the secrets of the directories in CLIDE_MOUNTS to the project's."""

from collections.abc import Sequence
from operator import is_

from clide.lib.secret_files.snapshot import Snapshot


class SnapshotMerger:
    def __init__(self) -> None:
        self._snapshots: Sequence[Snapshot] = ()
        self._merged = Snapshot()

    def merge_snapshots(self, snapshots: Sequence[Snapshot]) -> Snapshot:
        """Return the same object until one of `snapshots` is replaced. The first name wins."""
        if len(snapshots) == 1:
            return snapshots[0]
        if not (self._snapshots and all(map(is_, snapshots, self._snapshots))):
            self._snapshots = snapshots
            self._merged = Snapshot(
                {v: name for item in snapshots[::-1] for v, name in item.names_by_value.items()},
                {path: v for item in snapshots for path, v in item.values_by_path.items()},
                [value for item in snapshots for value in item.exempt_values],
                all(item.is_complete for item in snapshots),
            )
        return self._merged
