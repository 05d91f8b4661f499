"""File contents are concatenated into one stream, which restic stores in bundles."""

import hashlib
import subprocess
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Self

from clide.lib.checkpoints.manifest import Entry
from clide.sidecar.checkpoints.catalog import Bundle
from clide.sidecar.checkpoints.store import CheckpointStore, DamagedDataError

# To read one file, its bundle must be read up to that file's end.
MAX_BUNDLE_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 20
_DAMAGED_MESSAGE = "The checkpoint's data is damaged. Try another that `clide checkpoints` lists."


class _ResticPipe:
    _process: "subprocess.Popen[bytes] | None" = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill_process()

    def _kill_process(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


class StreamWriter(_ResticPipe):
    """Each bundle is limited to the bytes that `reserve_space` returns, so it fits uncompressed."""

    def __init__(self, store: CheckpointStore, reserve_space: Callable[[], int]) -> None:
        self._store, self._reserve_space = store, reserve_space
        self.offset = self._bundle_end = store.catalog.stream_end

    def write(self, chunk: bytes) -> None:
        while chunk:
            if not self._process:
                self._bundle_end = self.offset + min(self._reserve_space(), MAX_BUNDLE_BYTES)
                self._process = self._store.restic.start_backup()
            assert self._process.stdin
            part, chunk = (
                chunk[: self._bundle_end - self.offset],
                chunk[self._bundle_end - self.offset :],
            )
            try:
                self._process.stdin.write(part)
            except BrokenPipeError:
                self.finish_bundle()  # Raises restic's error.
                raise
            self.offset += len(part)
            if self.offset == self._bundle_end:
                self.finish_bundle()

    def finish_bundle(self) -> None:
        if backup := self._process:
            self._process = None
            catalog, snapshot = self._store.catalog, self._store.restic.finish_backup(backup)
            start, catalog.stream_end = catalog.stream_end, self.offset
            catalog.bundles.append(Bundle(start, self.offset - start, snapshot))


class StreamReader(_ResticPipe):
    """Reading is fastest in ascending order of offsets."""

    def __init__(self, store: CheckpointStore) -> None:
        self._store = store
        self._offset = self._end = 0
        # For each bundle's end, the offset at which its dump failed, so it is not run again.
        self._failed_offsets: dict[int, int] = {}
        self.has_failed = False

    def read_chunks(self, entry: Entry) -> Iterator[bytes]:
        """Raise DamagedDataError, at the latest after the last chunk, unless all are intact."""
        if entry.is_lost:
            raise DamagedDataError(_DAMAGED_MESSAGE)
        try:
            yield from self._read_verified_chunks(entry)
        except DamagedDataError:
            self.has_failed = True
            raise

    def _read_verified_chunks(self, entry: Entry) -> Iterator[bytes]:
        digest, offset, end = hashlib.sha256(), entry.offset, entry.offset + entry.size
        while offset < end:
            if not self._offset <= offset < self._end:
                self._open_bundle(offset)
            while self._offset < offset:
                self._read_chunk(offset)
            chunk = self._read_chunk(end)
            digest.update(chunk)
            offset += len(chunk)
            yield chunk
        if digest.digest() != entry.content:
            raise DamagedDataError(_DAMAGED_MESSAGE)

    def _open_bundle(self, offset: int) -> None:
        self._kill_process()
        self._end = 0
        for bundle in self._store.catalog.bundles:
            end = bundle.start + bundle.size
            if bundle.start <= offset < self._failed_offsets.get(end, end):
                self._process = self._store.restic.start_dump(bundle.snapshot)
                self._offset, self._end = bundle.start, end
                return
        raise DamagedDataError(_DAMAGED_MESSAGE)

    def _read_chunk(self, end_offset: int) -> bytes:
        assert self._process and self._process.stdout  # noqa: PT018
        if not (
            chunk := self._process.stdout.read(
                min(_CHUNK_BYTES, min(end_offset, self._end) - self._offset)
            )
        ):
            self._failed_offsets[self._end], self._end = self._offset, 0
            raise DamagedDataError(_DAMAGED_MESSAGE)
        self._offset += len(chunk)
        return chunk


class BundleIndex:
    """Maps entries to the bundles that contain them."""

    def __init__(self, bundles: list[Bundle]) -> None:
        self._bundles = bundles
        self._starts = [bundle.start for bundle in bundles]

    def iter_extents(self, entry: Entry) -> Iterator[tuple[int, int]]:
        """Yield each bundle's start offset, and the number of bytes of `entry` in it."""
        offset, end = entry.offset, entry.offset + entry.size
        while 0 <= offset < end:
            bundle = self._bundles[bisect_right(self._starts, offset) - 1]
            if (byte_count := min(end, bundle.start + bundle.size) - offset) <= 0:
                raise DamagedDataError(_DAMAGED_MESSAGE)
            yield bundle.start, byte_count
            offset += byte_count

    def count_used_bytes(self, entries: Iterable[Entry]) -> Counter[int]:
        used_bytes: Counter[int] = Counter()
        for entry in entries:
            for start, byte_count in self.iter_extents(entry):
                used_bytes[start] += byte_count
        return used_bytes
