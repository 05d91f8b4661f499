"""Counts each client's failures, and locks out a client that has too many."""

from collections import OrderedDict

MAX_CLIENT_COUNT = 10_000


class RateLimiter:
    """Lock a client out for `period_seconds` after `max_failures` within `period_seconds`.

    A full table evicts the least recently used client. It never locks out a client for lack of
    capacity, since a flood of addresses would then lock everyone out.
    """

    def __init__(self, max_failures: int, period_seconds: float) -> None:
        self._max_failures = max_failures
        self._period_seconds = period_seconds
        self._counters: OrderedDict[str, tuple[int, float]] = OrderedDict()

    def get_lockout_seconds(self, client: str, now: float) -> float:
        """Return the seconds until the lockout of `client` ends, or 0."""
        failure_count, expires_at = self._get_counter(client, now)
        return expires_at - now if failure_count >= self._max_failures else 0

    def record_failure(self, client: str, now: float) -> bool:
        """Count one failure, and return whether it starts a lockout."""
        failure_count, expires_at = self._get_counter(client, now)
        starts_lockout = failure_count + 1 == self._max_failures
        self._counters[client] = (
            failure_count + 1,
            now + self._period_seconds if starts_lockout else expires_at,
        )
        self._counters.move_to_end(client)
        if len(self._counters) > MAX_CLIENT_COUNT:
            self._counters.popitem(last=False)
        return starts_lockout

    def remove_failure(self, client: str, now: float) -> None:
        failure_count, expires_at = self._get_counter(client, now)
        if failure_count > 1:
            self._counters[client] = (failure_count - 1, expires_at)
        else:
            self._counters.pop(client, None)

    def _get_counter(self, client: str, now: float) -> tuple[int, float]:
        failure_count, expires_at = self._counters.get(client, (0, now))
        return (failure_count, expires_at) if now < expires_at else (0, now + self._period_seconds)
