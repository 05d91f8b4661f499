"""Tracks the changed files that a host may run, until each is acknowledged or undone."""

import hashlib
import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from clide.ipc.checkpoint_results import WarningRow
from clide.lib.checkpoints.manifest import (
    SKIP_SPECIAL_FILE,
    Entry,
    Manifest,
    format_path,
    iter_ancestors,
)
from clide.lib.workspace.host_files import classify_host_file, extract_executable_part, is_parsed
from clide.lib.workspace.workspace import Workspace
from clide.sidecar.checkpoints.scanner import compute_digest
from clide.sidecar.checkpoints.store import DamagedDataError
from clide.sidecar.checkpoints.stream import StreamReader
from clide.util.atomic_files import write_durably

_MAX_PARSED_BYTES = 1 << 20
_MAX_ACCEPTED_COUNT = 20
_EMPTY_FILE = Entry(stat.S_IFREG, content=hashlib.sha256().digest())


class FileRecord(msgspec.Struct):
    """A fingerprint identifies the part of a file that a host would run."""

    # The fingerprints of the first version, and of those that the operator has acknowledged.
    accepted: list[str]
    current: str
    # The last checkpoint that had an accepted version, and whether the file was absent from it.
    checkpoint_id: int = 0
    is_added: bool = False

    @property
    def is_pending(self) -> bool:
        return self.current not in self.accepted


class WarningState(msgspec.Struct):
    version: int = 1
    records: dict[bytes, FileRecord] = {}
    # If the last scan was made with the box stopped, the start time of the box's last run.
    stopped_box_start: float | None = None


class HostWarnings:
    def __init__(self, store_directory: Path) -> None:
        self._path = store_directory / "host-files.msgpack"
        self.state, self._saved_state = WarningState(), b""
        with suppress(OSError, msgspec.DecodeError):
            encoded = self._path.read_bytes()
            self.state, self._saved_state = (
                msgspec.msgpack.decode(encoded, type=WarningState),
                encoded,
            )

    @property
    def has_saved_state(self) -> bool:
        return bool(self._saved_state)

    def update_records(
        self,
        workspace: Workspace,
        reader: StreamReader,
        baseline: tuple[int, Manifest],
        current: Manifest,
        *,
        accept_changes: bool,
    ) -> None:
        """`baseline` is a checkpoint's id and manifest. With `accept_changes`, add no warning."""
        (checkpoint_id, base), records = baseline, self.state.records
        paths = {
            path
            for path, e in current.entries.items()
            if not e.has_same_content(base.entries.get(path))
        }
        paths |= (base.entries.keys() - current.entries.keys()) | (
            current.skipped.keys() - base.skipped
        )
        for path in sorted(
            paths - records.keys(), key=lambda p: base.entries.get(p, _EMPTY_FILE).offset
        ):
            if classify_host_file(format_path(path)):
                fingerprint = _get_fingerprint(
                    path, base, lambda e: b"".join(reader.read_chunks(e))
                )
                records[path] = FileRecord([fingerprint], fingerprint)
        for path, record in records.items():
            if (entry := current.entries.get(path)) and entry.is_file and not entry.content:
                with suppress(OSError), workspace.open_file(path) as file:
                    entry.content = compute_digest(file, entry.size)
            fingerprint = _get_fingerprint(path, current, partial(_read_file, workspace, path))
            if fingerprint != record.current and not record.is_pending:
                record.checkpoint_id, record.is_added = checkpoint_id, path not in base.entries
                if accept_changes:
                    _accept_fingerprint(record, fingerprint)
            record.current = fingerprint
            # A deleted file cannot run.
            if fingerprint == _get_fingerprint(path, Manifest(), lambda _: b""):
                _accept_fingerprint(record, fingerprint)

    def list_pending_warnings(self) -> list[WarningRow]:
        return [
            {
                "path": format_path(path),
                "change": "added" if record.is_added else "changed",
                "host_runs": classify_host_file(format_path(path)),
                "checkpoint": record.checkpoint_id,
                "fingerprint": record.current,
            }
            for path, record in sorted(self.state.records.items())
            if record.is_pending
        ]

    def acknowledge_files(self, fingerprints_by_path: Mapping[str, str]) -> None:
        """Accept the versions that were shown. A file that has changed since stays pending."""
        for path, fingerprint in fingerprints_by_path.items():
            if record := self.state.records.get(os.fsencode(path)):
                _accept_fingerprint(record, fingerprint)
        self.save_state()

    def save_state(self) -> None:
        if (encoded := msgspec.msgpack.encode(self.state)) != self._saved_state:
            write_durably(self._path, encoded)
            self._saved_state = encoded


def _accept_fingerprint(record: FileRecord, fingerprint: str) -> None:
    if fingerprint not in record.accepted:
        record.accepted = [*record.accepted, fingerprint][-_MAX_ACCEPTED_COUNT:]


def _read_file(workspace: Workspace, path: bytes, _: Entry) -> bytes:
    return workspace.read_file(path, _MAX_PARSED_BYTES)


def _get_fingerprint(
    path: bytes, manifest: Manifest, read_content: Callable[[Entry], bytes]
) -> str:
    """An absent file and a directory have the fingerprint of an empty file."""
    entry = manifest.entries.get(path, _EMPTY_FILE)
    entry = _EMPTY_FILE if entry.is_directory else entry
    reason = next(
        (manifest.skipped[p] for p in iter_ancestors(path) if p in manifest.skipped),
        SKIP_SPECIAL_FILE,
    )
    part: object = entry.content if reason == SKIP_SPECIAL_FILE else reason
    is_small_file = (
        reason == SKIP_SPECIAL_FILE and entry.is_file and entry.size <= _MAX_PARSED_BYTES
    )
    if is_small_file and is_parsed(format_path(path)):
        with suppress(OSError, DamagedDataError):
            part = extract_executable_part(
                format_path(path), read_content(entry) if entry.size else b""
            )
    kind = stat.S_IFMT(entry.mode), bool(entry.mode & 0o111)
    return hashlib.sha256(ascii((kind, part)).encode()).hexdigest()[:32]
