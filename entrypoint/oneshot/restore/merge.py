"""Applies the revocations made since a backup to that backup's records."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from clide.lib.auth import revocation_log

Record = TypeVar("Record")


@dataclass
class AccessReport:
    """Each item describes one record, as in `token ci`."""

    # In the backup, but revoked or changed since.
    still_revoked: list[str] = field(default_factory=list)
    # In the backup and not in effect now, with no known revocation.
    revived: list[str] = field(default_factory=list)
    # In effect now, but not in the backup.
    lost: list[str] = field(default_factory=list)


class AccessStore(ABC, Generic[Record]):
    """One file of records that grant access, at `relative_path` in the state volume."""

    def __init__(self, relative_path: Path, kind: str) -> None:
        self.relative_path, self.kind = relative_path, kind

    @abstractmethod
    def read_records(self, path: Path) -> dict[str, Record]:
        """Return the records in effect, by name. A missing or damaged file has none."""

    @abstractmethod
    def write_records(self, path: Path, records: dict[str, Record]) -> None: ...

    def get_identifier(self, name: str, _record: Record) -> str:
        """Return what the revocation log calls this record."""
        return name

    def combine_records(self, _backup_record: Record, current_record: Record) -> Record:
        """Return the record to keep when one was changed, rather than removed, since the backup."""
        return current_record

    def is_wider(self, _backup_record: Record, _current_record: Record) -> bool:
        """Return whether the backup's record admits anything that the current one does not."""
        return False

    def is_denial(self, _name: str) -> bool:
        return False


def merge_store(
    store: AccessStore[Record], current_root: Path, backup_root: Path, report: AccessReport
) -> None:
    """Rewrite the store below `backup_root`, only if a revocation applies to it."""
    current_path = current_root / store.relative_path
    backup_path = backup_root / store.relative_path
    current, backup = store.read_records(current_path), store.read_records(backup_path)
    new_revocations = revocation_log.read_revocations(current_path)
    new_revocations -= revocation_log.read_revocations(backup_path)
    revoked_identifiers = {revocation.identifier for revocation in new_revocations}
    merged = {name: record for name, record in current.items() if store.is_denial(name)}
    report.still_revoked += [f"{store.kind} {name}" for name in merged if name not in backup]
    for name, record in backup.items():
        identifier, description = store.get_identifier(name, record), f"{store.kind} {name}"
        is_current = name in current and store.get_identifier(name, current[name]) == identifier
        if store.is_denial(name):
            merged.setdefault(name, record)
        elif identifier in revoked_identifiers:
            if is_current:
                merged[name] = store.combine_records(record, current[name])
            if not is_current or store.is_wider(record, current[name]):
                report.still_revoked.append(description)
        else:
            merged[name] = record
            if not is_current or store.is_wider(record, current[name]):
                report.revived.append(description)
    report.lost += [
        f"{store.kind} {name}"
        for name, record in current.items()
        if name not in merged
        or store.get_identifier(name, merged[name]) != store.get_identifier(name, record)
        or (not store.is_denial(name) and store.is_wider(record, merged[name]))
    ]
    report.lost += [
        f"the removal of {store.kind} {name}"
        for name in merged
        if store.is_denial(name) and name in revoked_identifiers and name not in current
    ]
    if merged != backup:
        store.write_records(backup_path, merged)
    # Carried over, so that they also apply to a later restore of another backup.
    revocation_log.append_revocations(backup_path, sorted(new_revocations))
