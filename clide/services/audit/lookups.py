"""Uses recent DNS lookups to name addresses and to drop search-domain variants. No I/O."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from clide.lib.audit_log.events import Event

MAX_CACHE_ENTRY_COUNT = 4096
# A C library tries a name with its search domains just after, or just before, the name alone.
VARIANT_AFTER_SECONDS = 10
VARIANT_BEFORE_SECONDS = 0.5

Value = TypeVar("Value")


class LookupTracker:
    def __init__(self, search_domains: Sequence[str], pinned: Mapping[str, str]) -> None:
        """`pinned` maps an address to a name that is never looked up."""
        self._suffixes = tuple(f".{domain.lower().strip('.')}" for domain in search_domains)
        self._pinned = pinned
        self._names_by_address: OrderedDict[str, str] = OrderedDict()
        self._lookup_times: OrderedDict[str, float] = OrderedDict()
        self._pending_events: deque[Event] = deque()

    @property
    def has_pending_events(self) -> bool:
        return bool(self._pending_events)

    def annotate_events(self, events: Iterable[Event]) -> list[Event]:
        """Cache and drop allowed lookups, and add the name of each denied connection's address."""
        annotated = []
        for event in events:
            if event["event"] == "lookup":
                name = event.get("name", "")
                _store_lru_entry(self._lookup_times, name, event["time"])
                if event["verdict"] == "allowed":
                    if "address" in event:
                        _store_lru_entry(self._names_by_address, event["address"], name)
                    continue
            annotated.append(self._add_name(event) if event["event"] == "connection" else event)
        return annotated

    def remove_search_variants(self, events: Iterable[Event], time: float) -> list[Event]:
        """Delay a name in a search domain until it is known not to be a variant of another."""
        released: list[Event] = []
        for event in events:
            may_be_variant = event["event"] == "lookup" and event.get("name", "").endswith(
                self._suffixes
            )
            (self._pending_events if may_be_variant else released).append(event)
        while (
            self._pending_events
            and abs(time - self._pending_events[0]["time"]) >= VARIANT_BEFORE_SECONDS
        ):
            if not self._is_variant(event := self._pending_events.popleft()):
                released.append(event)
        return released

    def _add_name(self, event: Event) -> Event:
        name = self._pinned.get(event["address"]) or self._names_by_address.get(event["address"])
        return event | {"name": name} if name else event

    def _is_variant(self, event: Event) -> bool:
        name, since = event["name"], event["time"] - VARIANT_AFTER_SECONDS
        stems = (name.removesuffix(suffix) for suffix in self._suffixes if name.endswith(suffix))
        return any(
            stem in self._lookup_times and self._lookup_times[stem] >= since for stem in stems
        )


def parse_search_domains(resolv_conf: str) -> list[str]:
    lines = (line.split() for line in resolv_conf.splitlines())
    return [
        name for tokens in lines if tokens[:1] in (["search"], ["domain"]) for name in tokens[1:]
    ]


def _store_lru_entry(cache: OrderedDict[str, Value], key: str, value: Value) -> None:
    cache[key] = value
    cache.move_to_end(key)
    if len(cache) > MAX_CACHE_ENTRY_COUNT:
        cache.popitem(last=False)
