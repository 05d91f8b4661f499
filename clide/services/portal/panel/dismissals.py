"""The blocked-request rows that an operator has dismissed."""

import json
from contextlib import suppress
from pathlib import Path

from clide.util.atomic_files import write_atomically
from clide.util.errors import StorageError

VERSION = 1
# Without this delay, a client that keeps retrying would restore its row immediately.
HIDE_SECONDS = 24 * 60 * 60
MAX_DISMISSAL_COUNT = 1000


class DismissalStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._times: dict[str, float] = {}
        # Losing the file only shows some rows again.
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(path.read_text())
            if stored["version"] == VERSION:
                self._times = {
                    row_id: float(dismissed_at) for row_id, dismissed_at in stored["times"]
                }

    def is_hidden(self, row_id: str, last_seen: float) -> bool:
        return row_id in self._times and last_seen < self._times[row_id] + HIDE_SECONDS

    def add_dismissal(self, row_id: str, dismissed_at: float) -> None:
        others = [item for item in self._times.items() if item[0] != row_id]
        times = [*others, (row_id, dismissed_at)][-MAX_DISMISSAL_COUNT:]
        try:
            write_atomically(self._path, json.dumps({"version": VERSION, "times": times}).encode())
        except OSError as error:
            raise StorageError(
                f"Cannot save the dismissal ({error.strerror}). Free some disk space."
            ) from None
        self._times = dict(times)
