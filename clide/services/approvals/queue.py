"""The access requests that wait for a decision, and their rate limits. No I/O."""

import secrets
from collections import deque

from clide.ipc.approvals import AccessRequest, Verdict, create_not_pending_error
from clide.policy.access_request import normalize_request, require_reason
from clide.util import durations
from clide.util.errors import LimitExceededError, PermissionDeniedError

MAX_PENDING_COUNT = 10
MAX_REQUESTS_PER_WINDOW = 10
WINDOW_SECONDS = 10 * 60
LIFETIME_SECONDS = 60 * 60


class ApprovalQueue:
    def __init__(self) -> None:
        self.pending: dict[str, AccessRequest] = {}
        self._request_times: deque[float] = deque(maxlen=MAX_REQUESTS_PER_WINDOW)
        self._decline_times_by_entry: dict[str, float] = {}

    def add_request(self, entry_text: str, reason: str, now: float) -> tuple[AccessRequest, bool]:
        """Return the request and whether it is new. A repeated entry joins the pending request."""
        entry = normalize_request(entry_text)
        require_reason(reason)
        for request in self.pending.values():
            if request["entry"] == entry:
                return request, False
        self._check_limits(entry, now)
        self._request_times.append(now)
        request = AccessRequest(id=secrets.token_hex(4), entry=entry, reason=reason, time=now)
        self.pending[request["id"]] = request
        return request, True

    def close_request(self, request_id: str, verdict: Verdict, now: float) -> AccessRequest:
        if request_id not in self.pending:
            raise create_not_pending_error(request_id)
        request = self.pending.pop(request_id)
        if verdict == "declined":
            self._decline_times_by_entry[request["entry"]] = now
        return request

    def is_empty(self, now: float) -> bool:
        """Return whether a new queue would behave the same, rate limits included."""
        timestamps = (*self._request_times, *self._decline_times_by_entry.values())
        return not self.pending and all(now - time >= WINDOW_SECONDS for time in timestamps)

    def _check_limits(self, entry: str, now: float) -> None:
        self._decline_times_by_entry = {
            declined_entry: time
            for declined_entry, time in self._decline_times_by_entry.items()
            if now - time < WINDOW_SECONDS
        }
        if entry in self._decline_times_by_entry:
            raise PermissionDeniedError(
                f"The operator has just declined {entry}. Go on without it."
            )
        if len(self.pending) >= MAX_PENDING_COUNT:
            raise LimitExceededError(
                f"{MAX_PENDING_COUNT} requests are waiting. Ask again once one is answered."
            )
        if len(self._request_times) == MAX_REQUESTS_PER_WINDOW:
            delay_seconds = self._request_times[0] + WINDOW_SECONDS - now
            if delay_seconds > 0:
                delay = durations.format_approximate_duration(delay_seconds)
                raise LimitExceededError(f"Too many requests. Ask again in {delay}.")
