"""Sends an event to the audit service, as one JSON line on its pipe."""

import json
import os
import time

from clide.runtime import inherited

# Keeps a line under PIPE_BUF, so lines from several services never interleave.
MAX_VALUE_LENGTH = 256


class AuditLogger:
    """Never blocks. Events that do not fit in the pipe are counted, and the count is sent later."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._lost_count = 0

    @classmethod
    def from_inherited_pipe(cls) -> "AuditLogger":
        return cls(inherited.get_descriptors()["audit-write"])

    def record_event(self, event: str, verdict: str, **fields: str | float) -> None:
        self.report_lost_events(0)
        if not self.send_event(event, verdict, **fields):
            self._lost_count += 1

    def send_event(self, event: str, verdict: str, **fields: str | float) -> bool:
        """Return whether the event was sent. A failure is not counted as a lost event."""
        truncated_fields = {
            k: v[:MAX_VALUE_LENGTH] if isinstance(v, str) else v for k, v in fields.items()
        }
        return self._write_line({"event": event, "verdict": verdict, **truncated_fields})

    def report_lost_events(self, count: int) -> None:
        self._lost_count += count
        if self._lost_count and self._write_line({"event": "lost", "count": self._lost_count}):
            self._lost_count = 0

    def flush_lost_count(self) -> bool:
        """Return whether every lost event has been reported."""
        self.report_lost_events(0)
        return not self._lost_count

    def _write_line(self, fields: dict[str, str | float]) -> bool:
        try:
            os.write(self._pipe, json.dumps({"time": time.time(), **fields}).encode() + b"\n")
        except BlockingIOError:
            return False
        return True
