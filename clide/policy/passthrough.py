"""`passthrough:` entries: where they have no effect, and what they stop the gateway checking."""

from collections.abc import Iterable, Iterator

from clide.policy import names, overlap
from clide.policy.allowlist import Policy
from clide.policy.entry import Entry
from clide.policy.syntax import parse_entry
from clide.util.errors import ConflictError

PREFIX = "passthrough:"
_ALWAYS_TERMINATED = "is a provider or has request rules, so its TLS is always terminated"


def find_conflict(policy: Policy, entry: Entry) -> str | None:
    """Return why `entry` cannot exempt its host, if it is such a `passthrough:` entry."""
    if entry.is_passthrough and not policy.inspected.isdisjoint(
        names.list_matching_patterns(str(entry.host))
    ):
        return f"{entry.host} {_ALWAYS_TERMINATED}"
    return None


def require_effective_entry(policy: Policy, entry: Entry) -> None:
    if conflict := find_conflict(policy, entry):
        raise ConflictError(f"Cannot allow {entry}: {conflict}.")


def get_caution(policy: Policy, entry: Entry) -> str:
    """Return a predicate whose subject is `entry`."""
    intermediary = "a front end that it shares with other sites"
    if policy.proxy and policy.proxy.is_used_for(str(entry.host)):
        intermediary += ", or a CLIDE_PROXY that re-signs TLS,"
    return (
        f"stops checking and logging requests to {entry.host},"
        f" so {intermediary} can relay data to an unlisted host"
    )


def list_notes(policy: Policy) -> Iterator[str]:
    for entry in filter(lambda entry: entry.is_passthrough, policy.all_entries):
        if conflict := find_conflict(policy, entry):
            yield f"{entry} does not take effect: {conflict}. Remove the entry."
            continue
        for host in sorted(policy.inspected):
            if entry.host in names.list_matching_patterns(host):
                yield f"{entry} does not apply to {host}, which {_ALWAYS_TERMINATED}."
        if policy.proxy and policy.proxy.is_used_for(str(entry.host)):
            yield f"{entry} {get_caution(policy, entry)}."


def filter_denied_entries(entry_texts: Iterable[str], removals: list[Entry]) -> list[str]:
    """Return the `passthrough:` entries whose host and port are in one of `removals`."""
    entries = (parse_entry(text) for text in entry_texts if text.startswith(PREFIX))
    return [
        str(entry)
        for entry in entries
        if overlap.find_removal(entry, (other for other in removals if other.host == entry.host))
    ]
