import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
_MAX_BACKOFF_SECONDS = 0.3


class LabError(AssertionError):
    """The lab or a probe failed, so the check proved nothing."""

    @property
    def last_line(self) -> str:
        return str(self).strip().rpartition("\n")[2]


def wait_until(
    condition: Callable[[], T], timeout_seconds: float = 30, interval_seconds: float = 0.05
) -> T:
    """Return the first true value of `condition()`."""
    started_at = time.monotonic()
    while not (value := condition()):
        elapsed_seconds = time.monotonic() - started_at
        if elapsed_seconds > timeout_seconds:
            raise LabError(f"the condition was still false after {timeout_seconds} s")
        # Most conditions start a process, which competes for CPU with what they wait for.
        time.sleep(max(interval_seconds, min(elapsed_seconds / 5, _MAX_BACKOFF_SECONDS)))
    return value
