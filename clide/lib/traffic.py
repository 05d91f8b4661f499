"""Per-host traffic of the last hour, computed from the gateway's cumulative counters. No I/O."""

from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace

STEP_SECONDS = 60
STEP_COUNT = 60
MAX_HOSTS_PER_STEP = 50
OTHER_HOSTS = "other hosts"

# Connections, bytes sent and bytes received.
Counts = Sequence[int]
_ZERO_COUNTS = (0, 0, 0)
# Counts by host, under a key that is a string, as in JSON.
_CountsByKey = dict[str, dict[str, Counts]]


class TrafficHistory(SimpleNamespace):
    """Not a dataclass, whose imports would add over 1 MB to the watchdog."""

    def __init__(
        self, workers: _CountsByKey | None = None, steps: _CountsByKey | None = None
    ) -> None:
        # Each worker's last reported totals, and each step's increase.
        self.workers, self.steps = workers or {}, steps or {}

    def _asdict(self) -> dict[str, _CountsByKey]:
        return vars(self)

    def add_totals(self, worker: str, totals: Mapping[str, Counts], time: float) -> None:
        previous_totals, self.workers[worker] = self.workers.get(worker, {}), dict(totals)
        for host, total in totals.items():
            previous_total = previous_totals.get(host, _ZERO_COUNTS)
            delta = [
                current - previous for current, previous in zip(total, previous_total, strict=True)
            ]
            if any(delta):
                # A total decreases when the worker evicts a host from its table and adds it again.
                self._add_delta(host, total if min(delta) < 0 else delta, time)

    def prune_entries(self, workers: Iterable[str], time: float) -> None:
        self.workers = {name: self.workers[name] for name in workers if name in self.workers}
        self.steps = {
            start: hosts
            for start, hosts in self.steps.items()
            if int(start) >= get_window_start(time)
        }

    def get_series_by_host(self, start: int) -> dict[str, list[Counts]]:
        """Return STEP_COUNT counts for each host, the first of which begins at `start`."""
        series: dict[str, list[Counts]] = {}
        for index in range(STEP_COUNT):
            for host, counts in self.steps.get(str(start + index * STEP_SECONDS), {}).items():
                series.setdefault(host, [_ZERO_COUNTS] * STEP_COUNT)[index] = counts
        return series

    def get_top_hosts(self, start: int, max_count: int) -> dict[str, list[Counts]]:
        """Return the top `max_count` hosts by bytes, and the sum of the rest as OTHER_HOSTS."""
        series = self.get_series_by_host(start)
        remainder = [series.pop(OTHER_HOSTS)] if OTHER_HOSTS in series else []
        ranked = sorted(series.items(), key=_rank_by_bytes)
        remainder += [steps for _, steps in ranked[max_count:]]
        others = (
            [(OTHER_HOSTS, [sum_counts(step) for step in zip(*remainder, strict=True)])]
            if remainder
            else []
        )
        return dict(sorted(ranked[:max_count] + others, key=_rank_by_bytes))

    def _add_delta(self, host: str, delta: Counts, time: float) -> None:
        step = self.steps.setdefault(str(int(time // STEP_SECONDS) * STEP_SECONDS), {})
        step[host] = sum_counts([step.get(host, _ZERO_COUNTS), delta])
        hosts = step.keys() - {OTHER_HOSTS}
        if len(hosts) > MAX_HOSTS_PER_STEP:
            # Evict the host with the fewest bytes, so that many names cannot hide a large transfer.
            smallest_host = min(hosts, key=lambda name: sum(step[name][1:]))
            step[OTHER_HOSTS] = sum_counts(
                [step.get(OTHER_HOSTS, _ZERO_COUNTS), step.pop(smallest_host)]
            )


def _rank_by_bytes(host: tuple[str, list[Counts]]) -> int:
    return -sum(sum_counts(host[1])[1:])


def get_window_start(time: float) -> int:
    return (int(time // STEP_SECONDS) - STEP_COUNT + 1) * STEP_SECONDS


def sum_counts(counts: Iterable[Counts]) -> Counts:
    return [sum(column) for column in zip(*counts, strict=True)]
