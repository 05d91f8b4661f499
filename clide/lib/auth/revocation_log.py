"""An append-only record of revoked access, which keeps `clide restore` from reviving it.

A line is JSON: the identifier of a record, and a random event id. The lines that a backup's
copy of the log lacks are the revocations made after that backup, whatever the clocks said.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clide.util.atomic_files import sync_directory


class Revocation(NamedTuple):
    identifier: str
    event_id: str


def get_log_path(store_path: Path) -> Path:
    """Each store has its own log, so that it needs no other writer or lock than the store's."""
    return store_path.with_suffix(".revocations")


def record_revocations(store_path: Path, identifiers: Iterable[str]) -> None:
    """Call this before saving the store, for each record that is removed or changed."""
    revocations = [Revocation(identifier, os.urandom(8).hex()) for identifier in identifiers]
    append_revocations(store_path, revocations)


def append_revocations(store_path: Path, revocations: Iterable[Revocation]) -> None:
    # The newline comes first, so that a torn line cannot corrupt the next one.
    lines = "".join(f"\n{json.dumps(revocation)}" for revocation in revocations)
    if not lines:
        return
    log_path = get_log_path(store_path)
    with open(log_path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(lines)
        file.flush()
        os.fsync(file.fileno())
    sync_directory(log_path.parent)


def read_revocations(store_path: Path) -> set[Revocation]:
    revocations = set()
    with suppress(FileNotFoundError):
        for line in get_log_path(store_path).read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                revocations.add(Revocation(*json.loads(line)))
    return revocations
