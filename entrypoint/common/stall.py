"""Distinguishes a hung service from one that is waiting for a CPU or a disk. No I/O."""

from clide.util.processes import Activity

# Both count only the time in which the service had nothing to run, and still did not respond.
UNHEALTHY_AFTER_SECONDS = 3
RESTART_AFTER_SECONDS = 15
# Past either of these a busy service counts as idle: it loops forever, or its disk hangs.
MAX_CPU_SECONDS = 10
MAX_BUSY_SECONDS = 300
# A longer gap means that the watchdog was paused or starved too.
_MAX_SAMPLE_GAP_SECONDS = 2


class StallTimer:
    """Measures the idle time of one unanswered probe."""

    def __init__(self, now: float) -> None:
        self._started_at = self._sampled_at = now
        self._initial_cpu_seconds: float | None = None
        self._was_busy = True
        self.idle_seconds = 0.0

    def add_sample(self, activity: Activity, now: float, slowdown: float = 1) -> None:
        """`slowdown` stretches the limits, for a service whose `activity` cannot be seen."""
        if self._initial_cpu_seconds is None:
            self._initial_cpu_seconds = activity.cpu_seconds
        is_busy = (
            activity.is_busy
            and activity.cpu_seconds - self._initial_cpu_seconds < MAX_CPU_SECONDS
            and now - self._started_at < MAX_BUSY_SECONDS
        )
        # One idle sample may be a service that has only just finished starting.
        if not is_busy and not self._was_busy:
            self.idle_seconds += min(now - self._sampled_at, _MAX_SAMPLE_GAP_SECONDS) / slowdown
        self._was_busy, self._sampled_at = is_busy, now
