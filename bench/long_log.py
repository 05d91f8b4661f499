"""Runs in a box as the audit user, and writes a month of events with the audit service's code."""

import sys
import time

from clide.lib.audit_log.events import Event
from clide.lib.audit_log.log_file import LogFile
from clide.lib.audit_log.summary import SummaryFile
from clide.policy.reasons import NOT_LISTED
from clide.runtime import paths

_MONTH_SECONDS = 30 * 86400
_BATCH_SIZE = 10_000


def create_event(number: int, timestamp: float) -> Event:
    """One event in four is a denial, spread over 2,000 hosts."""
    if number % 4:
        allowed = {
            "verdict": "allowed",
            "name": "host1.test",
            "address": "198.18.0.16",
            "port": 443,
        }
        return {"time": timestamp, "event": "web", **allowed}
    denied = {"verdict": "refused", "name": f"site{number // 4 % 2000}.test", "type": "A"}
    return {"time": timestamp, "event": "lookup", **denied, "reason": NOT_LISTED}


def write_log(line_count: int) -> None:
    log, summary, start = (
        LogFile(paths.AUDIT),
        SummaryFile(paths.DENIAL_SUMMARY),
        time.time() - _MONTH_SECONDS,
    )
    for first in range(0, line_count, _BATCH_SIZE):
        numbers = range(first, min(first + _BATCH_SIZE, line_count))
        events = [
            create_event(number, start + number * _MONTH_SECONDS / line_count) for number in numbers
        ]
        log.append_events(events)
        summary.add_events(events, now=first)


if __name__ == "__main__":
    write_log(int(sys.argv[1]))
