"""Bounds the bodies that all connections buffer at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from clide.policy import reasons
from clide.services.inspector.messages import DenialError

MAX_BUFFERED_BYTES = 256 * 2**20


class MemoryBudget:
    def __init__(self, max_bytes: int = MAX_BUFFERED_BYTES) -> None:
        self._max_bytes, self._used_bytes = max_bytes, 0

    @contextmanager
    def open_reservation(self) -> Iterator[Callable[[int], None]]:
        """Yield a function that reserves more bytes. All are released at exit."""
        reserved_bytes = 0

        def reserve_bytes(byte_count: int) -> None:
            nonlocal reserved_bytes
            # Waiting instead could deadlock several bodies that are each partly received.
            if self._used_bytes + byte_count > self._max_bytes:
                detail = f"{self._max_bytes >> 20} MiB of bodies are being sent. Try again"
                raise DenialError(reasons.INSPECTOR_BUSY, detail, status=503)
            self._used_bytes += byte_count
            reserved_bytes += byte_count

        try:
            yield reserve_bytes
        finally:
            self._used_bytes -= reserved_bytes
