"""Limits the log's growth rate, so that a flood cannot rotate older events away. No I/O."""

import json
from collections import Counter, deque

from clide.lib.audit_log.events import Event

PERIOD_SECONDS = 10
# In one period, further repeats of an event become one line with a count.
MAX_REPEAT_COUNT = 20
# Each kind of event has its own byte budget, so that a flood of one cannot hide another.
BURST_BYTES = 4 << 20
BYTES_PER_SECOND = 50

_EVENTS_WITH_OWN_BUDGET = (
    "login", "request", "grant", "settings", "veto", "undo", "halt", "chat", "turn", "relay",
)  # fmt: skip
_MAX_RECENT_ID_COUNT = 2000

_Fields = tuple[tuple[str, object], ...]


class LogDeduplicator:
    def __init__(self, now: float) -> None:
        self._period_started_at = now
        self._spent_bytes: Counter[object] = Counter()
        self._repeat_counts: Counter[_Fields] = Counter()
        self._dropped_counts: Counter[_Fields] = Counter()
        self._recent_ids: deque[str] = deque(maxlen=_MAX_RECENT_ID_COUNT)

    def filter_events(self, events: list[Event], now: float, time: float) -> list[Event]:
        """Return the events to write.

        `now` is monotonic, and `time` is the summaries' timestamp.
        """
        accepted = (
            self._flush_summaries(now, time)
            if now - self._period_started_at >= PERIOD_SECONDS
            else []
        )
        for event in events:
            if "id" in event:  # A restarted controller resends its last events.
                if event["id"] in self._recent_ids:
                    continue
                self._recent_ids.append(event["id"])
            fields = tuple(item for item in event.items() if item[0] != "time")
            if self._repeat_counts[fields] >= MAX_REPEAT_COUNT:
                self._repeat_counts[fields] += 1
            elif self._charge_budget(event):
                self._repeat_counts[fields] += 1
                accepted.append(event)
        return accepted

    def _charge_budget(self, event: Event) -> bool:
        kind = event["event"] if event["event"] in _EVENTS_WITH_OWN_BUDGET else event.get("verdict")
        if self._spent_bytes[kind] < BURST_BYTES:
            self._spent_bytes[kind] += len(json.dumps(event))
            return True
        summary_fields = tuple(
            (name, event[name]) for name in ("event", "verdict") if name in event
        )
        self._dropped_counts[summary_fields] += event.get("count", 1)
        return False

    def _flush_summaries(self, now: float, time: float) -> list[Event]:
        refill_bytes = int((now - self._period_started_at) * BYTES_PER_SECOND)
        self._spent_bytes -= Counter(dict.fromkeys(self._spent_bytes, refill_bytes))
        repeated_events = (
            {"time": time, **dict(fields), "count": count - MAX_REPEAT_COUNT}
            for fields, count in self._repeat_counts.items()
            if count > MAX_REPEAT_COUNT
        )
        summaries = list(filter(self._charge_budget, repeated_events))
        summaries += (
            {"time": time, **dict(b), "count": n} for b, n in self._dropped_counts.items()
        )
        self._period_started_at, self._repeat_counts, self._dropped_counts = (
            now,
            Counter(),
            Counter(),
        )
        return summaries
