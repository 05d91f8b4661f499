"""Derives a reason from the TLS failure that the gateway logs for a connection. No I/O."""

import re
from collections import deque
from collections.abc import Iterable

from clide.lib.audit_log.events import Event
from clide.policy import reasons

ORIGIN_REASONS = (reasons.ORIGIN_UNVERIFIED, reasons.ORIGIN_HANDSHAKE)
REASONS = (reasons.CA_REJECTED, *ORIGIN_REASONS)

# A spare connection is closed with no alert, or with close_notify, and so matches none of these.
_PATTERNS = {
    "client_tls_error": {
        reasons.CA_REJECTED: r"alert (unknown ca|.*certificate.*|decrypt error)$|bad record mac",
    },
    "origin_tls_error": {
        reasons.ORIGIN_UNVERIFIED: r"certificate verify failed",
        reasons.ORIGIN_HANDSHAKE: r"alert (.*certificate.*|handshake failure|protocol version)$",
    },
}
_ABORTED_FAULTS = ("SSL handshake failure", "Connection closed during SSL handshake")
SPARE_WINDOW_SECONDS = 1
# A package manager that exits aborts many handshakes, possibly long after its last response.
_MIN_BURST_COUNT, _BURST_WINDOW_SECONDS = 8, 60
_MAX_EVENT_COUNT = 1000


def add_reason(event: Event) -> Event:
    for key, patterns in _PATTERNS.items():
        for reason, pattern in patterns.items() if key in event else ():
            if re.search(pattern, event[key]):
                return {"reason": reason} | event
    return event


def _is_aborted(event: Event) -> bool:
    is_unexplained = event["verdict"] == "failed" and "client_tls_error" not in event
    return is_unexplained and event.get("fault") in _ABORTED_FAULTS


class AbortedHandshakes:
    """Finds clients that reject the certificate with no alert, as Node does.

    A spare connection that is cancelled during its handshake looks the same, but comes with an
    allowed request to that name.
    """

    def __init__(self) -> None:
        self._pending: deque[Event] = deque(maxlen=_MAX_EVENT_COUNT)
        self._aborted: deque[Event] = deque(maxlen=_MAX_EVENT_COUNT)
        self._allowed: deque[Event] = deque(maxlen=_MAX_EVENT_COUNT)

    def find_rejections(self, events: Iterable[Event], time: float) -> list[Event]:
        """Return each, with its reason, once SPARE_WINDOW_SECONDS have passed."""
        for event in events:
            if event["event"] != "web" or "name" not in event:
                continue
            if event["verdict"] == "allowed":
                self._allowed.append(event)
            elif _is_aborted(event):
                self._pending.append(event)
                self._aborted.append(event)
        rejections = []
        while self._pending and abs(time - self._pending[0]["time"]) > SPARE_WINDOW_SECONDS:
            if not self._is_spare_connection(event := self._pending.popleft()):
                rejections.append(event | {"reason": reasons.CA_REJECTED})
        return rejections

    def _is_spare_connection(self, event: Event) -> bool:
        is_burst = _count_nearby(self._aborted, event, SPARE_WINDOW_SECONDS) >= _MIN_BURST_COUNT
        window_seconds = _BURST_WINDOW_SECONDS if is_burst else SPARE_WINDOW_SECONDS
        return _count_nearby(self._allowed, event, window_seconds) > 0


def _count_nearby(events: Iterable[Event], event: Event, window_seconds: float) -> int:
    return sum(
        other["name"] == event["name"] and abs(other["time"] - event["time"]) <= window_seconds
        for other in events
    )
