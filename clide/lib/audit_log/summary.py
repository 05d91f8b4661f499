"""Counts denials by target, in bounded space, in a file that the agent may read.

A token bucket and a limit for each domain decide which new rows are retained. The others go to a
short transient list, so a flood neither evicts older rows nor hides a later one.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from clide.lib.audit_log import tls_failures
from clide.lib.audit_log.events import Event
from clide.policy import names, reasons
from clide.util.atomic_files import write_atomically

VERSION = 1
MAX_RETAINED_ROW_COUNT = 300
MAX_TRANSIENT_ROW_COUNT = 10
MAX_ROWS_PER_DOMAIN = 20
BURST_ROW_COUNT = 100
SECONDS_PER_ROW = 60
_SAVE_INTERVAL_SECONDS = 0.2

_IP_ADDRESS = re.compile(r"\d+(\.\d+){3}|\[[\da-f:.]+\]")
_WRITE_REASONS = (reasons.WRITE_NOT_LISTED, reasons.PUBLISHES, reasons.OTHER_REPOSITORY)
_PATH_REASONS = (
    *_WRITE_REASONS,
    reasons.REQUEST_NOT_LISTED,
    reasons.REMOVED,
    reasons.CREATES_CREDENTIAL,
)


class Target(NamedTuple):
    """`host` is the name if the client sent one, or else the address. A lookup has no port."""

    host: str
    port: int | None
    protocol: str
    method: str | None
    path: str | None
    reason: str
    # From the request inspector. A summary that release 0.1.0 stored has neither.
    field: str | None = None
    required_entry: str | None = None


class Row(SimpleNamespace):
    """Not a dataclass, whose imports would add over 1 MB to the audit service."""

    def __init__(
        self,
        target: Target,
        address: str | None = None,
        last_seen: float = 0,
        counts: Mapping[str, int] | None = None,
    ) -> None:
        self.target, self.address, self.last_seen = target, address, last_seen
        # By record type or address family, since one attempt tries each of them.
        self.counts = Counter(counts)

    @property
    def count(self) -> int:
        return max(self.counts.values())


class Summary:
    def __init__(self) -> None:
        # Both are in the order last seen.
        self._retained_rows: dict[Target, Row] = {}
        self._transient_rows: dict[Target, Row] = {}
        self._rows_by_domain: dict[str, list[Row]] = {}
        self._tokens, self._refilled_at = float(BURST_ROW_COUNT), 0.0
        self.evicted_count = 0
        # When each entry was last granted, oldest first. That settled the denials before it.
        self.grant_times: dict[str, float] = {}
        # When an operator last declined a request for each entry, oldest first.
        self.decline_times: dict[str, float] = {}

    @property
    def rows(self) -> list[Row]:
        return sorted(
            [*self._retained_rows.values(), *self._transient_rows.values()],
            key=lambda r: r.last_seen,
        )

    def add_event(self, event: Event) -> bool:
        """Return whether the event changed the summary."""
        if event["event"] == "web" and event["verdict"] == "allowed" and "reason" not in event:
            return self._remove_resolved_rows(event)
        if event["event"] == "grant" and event["verdict"] == "made":
            self.grant_times = _add_entry_time(self.grant_times, event)
            return True
        # A decline has a reason only if no operator chose it.
        if event["event"] == "request" and event["verdict"] == "declined" and "reason" not in event:
            # With no denial yet, the first one shows the operator that the agent tried anyway.
            entry_text = event["entry"]
            has_denial = any(row.target.host in entry_text for row in self.rows)
            if has_denial or entry_text.startswith("@"):
                self.decline_times = _add_entry_time(self.decline_times, event)
            return True
        target = _create_target(event)
        if target is None:
            return False
        if row := self._retained_rows.pop(target, None):
            self._retained_rows[target] = row
        else:
            row = self._transient_rows.pop(target, None) or Row(target)
            self._insert_row(row, is_retained=self._take_token(target, event["time"]))
        row.address, row.last_seen = event.get("address"), event["time"]
        row.counts[event.get("type") or ("IPv6" if ":" in (row.address or "") else "IPv4")] += 1
        return True

    def to_json(self) -> str:
        def encode_rows(rows: dict[Target, Row]) -> list[object]:
            return [[row.target, row.address, row.last_seen, row.counts] for row in rows.values()]

        return json.dumps(
            {
                "version": VERSION,
                "lasting": encode_rows(self._retained_rows),
                "passing": encode_rows(self._transient_rows),
                "crowded_out": self.evicted_count,
                "grant_times": self.grant_times,
                "decline_times": self.decline_times,
            }
        )

    @classmethod
    def from_json(cls, text: str) -> "Summary":
        """Raise ValueError unless `text` is a summary of this VERSION."""
        summary = cls()
        try:
            fields = json.loads(text)
            if fields["version"] != VERSION:
                raise ValueError("unsupported summary version")
            for kind in ("lasting", "passing"):
                for target, address, last_seen, counts in fields[kind]:
                    row = Row(Target(*target), address, last_seen, counts)
                    summary._insert_row(row, is_retained=kind == "lasting")
            summary.evicted_count = fields["crowded_out"]
            summary.grant_times = fields.get("grant_times", {})
            summary.decline_times = fields.get("decline_times", {})
        except (KeyError, TypeError) as error:
            raise ValueError("invalid summary") from error
        return summary

    def _remove_resolved_rows(self, event: Event) -> bool:
        """Remove denials that the policy cannot re-evaluate, such as a failed lookup or a missing
        key.
        """
        is_write = event.get("method", "GET") not in ("GET", "HEAD")
        changed = False
        origin_reasons = () if "fault" in event else tls_failures.ORIGIN_REASONS
        for reason in (reasons.NO_ADDRESS, *origin_reasons, *[reasons.NO_KEY] * is_write):
            target = Target(event.get("name", ""), event.get("port"), "tcp", None, None, reason)
            row = (
                self._remove_row(target)
                if target in self._retained_rows
                else self._transient_rows.pop(target, None)
            )
            changed |= row is not None
        return changed

    def _take_token(self, target: Target, time: float) -> bool:
        refill = max(0, time - self._refilled_at) / SECONDS_PER_ROW
        self._tokens, self._refilled_at = min(BURST_ROW_COUNT, self._tokens + refill), time
        if self._tokens < 1:
            return False
        domain_rows = self._rows_by_domain.get(_get_domain(target), [])
        if len(domain_rows) >= MAX_ROWS_PER_DOMAIN:
            oldest = min(domain_rows, key=lambda row: row.last_seen)
            if time - oldest.last_seen < MAX_ROWS_PER_DOMAIN * SECONDS_PER_ROW:
                return False
            self._evict_row(oldest.target)
        self._tokens -= 1
        return True

    def _insert_row(self, row: Row, *, is_retained: bool) -> None:
        if is_retained:
            if len(self._retained_rows) >= MAX_RETAINED_ROW_COUNT:
                # Evict the row with the lowest count in the older half.
                older = list(self._retained_rows.values())[: MAX_RETAINED_ROW_COUNT // 2]
                self._evict_row(min(older, key=lambda old: old.count).target)
            self._retained_rows[row.target] = row
            self._rows_by_domain.setdefault(_get_domain(row.target), []).append(row)
        else:
            if len(self._transient_rows) >= MAX_TRANSIENT_ROW_COUNT:
                self.evicted_count += self._transient_rows.pop(
                    next(iter(self._transient_rows))
                ).count
            self._transient_rows[row.target] = row

    def _evict_row(self, target: Target) -> None:
        self.evicted_count += self._remove_row(target).count

    def _remove_row(self, target: Target) -> Row:
        row, domain = self._retained_rows.pop(target), _get_domain(target)
        self._rows_by_domain[domain].remove(row)
        if not self._rows_by_domain[domain]:
            del self._rows_by_domain[domain]
        return row


def _add_entry_time(times: Mapping[str, float], event: Event) -> dict[str, float]:
    others = [item for item in times.items() if item[0] != event["entry"]]
    return dict([*others, (event["entry"], event["time"])][-MAX_RETAINED_ROW_COUNT:])


def _create_target(event: Event) -> Target | None:
    reason = event.get("reason", "the request was not understood")
    if event["event"] not in ("lookup", "connection", "web"):
        return None
    if event["verdict"] != "refused" and reason not in tls_failures.REASONS:
        return None
    if reason == reasons.PLAIN_HTTP:  # The client was redirected to HTTPS.
        return None
    name = event.get("name", "")
    if event["event"] == "lookup":
        return Target(name, None, "dns", None, None, reason)
    port, protocol = event.get("port"), event.get("protocol", "tcp")
    host = (port and names.normalize_name(name)) or event.get("address", "")
    if reason == reasons.MALFORMED and name and not _IP_ADDRESS.fullmatch(name):
        host = name  # The client asked for a name, so do not suggest the whole address.
    details = event.get("field"), event.get("required_entry")
    if not (reason in _PATH_REASONS or any(details)) or "path" not in event:
        return Target(host, port, protocol, None, None, reason)
    method, path = event.get("method"), event["path"]
    if reason in _WRITE_REASONS and path.endswith("/info/refs"):
        # The gateway evaluates git's first request as the push that follows it.
        method, path = "POST", path.removesuffix("info/refs") + "git-receive-pack"
    return Target(host, port, protocol, method, path, reason, *details)


def _get_domain(target: Target) -> str:
    labels = target.host.split(".")
    if ":" in target.host or labels[-1].isdigit():
        return "addresses"
    return ".".join(labels[-2:])


def load_summary(path: Path) -> Summary:
    """An unreadable summary is reset, since the log still has every event."""
    try:
        return Summary.from_json(path.read_text())
    except (FileNotFoundError, ValueError):
        return Summary()


class SummaryFile:
    def __init__(self, path: Path) -> None:
        self._path, self._summary = path, load_summary(path)
        self._next_save = 0.0
        self.is_dirty = False

    def add_events(self, events: Iterable[Event], now: float) -> None:
        for event in events:
            self.is_dirty |= self._summary.add_event(event)
        if self.is_dirty and now >= self._next_save:
            self._next_save = now + _SAVE_INTERVAL_SECONDS
            with suppress(OSError):  # The log reports a full disk, and the next call retries.
                self._save_summary()

    def _save_summary(self) -> None:
        write_atomically(self._path, self._summary.to_json().encode(), 0o644, ignore_umask=True)
        self.is_dirty = False
