"""Whether the policy already decides an entry or preset, and for how long it is allowed."""

from collections.abc import Iterable, Mapping
from typing import Any

from clide.lib.audit_log.summary import load_summary
from clide.lib.denials.attempt import Attempt, evaluate_attempt, is_entry_allowed, parse_address
from clide.policy import names, overlap
from clide.policy.allowlist import Policy
from clide.policy.entry import OPERATOR_ORIGINS, Entry
from clide.policy.presets import get_preset_state
from clide.policy.syntax import parse_entry
from clide.runtime import paths


def find_deny_entry(policy: Policy, entry_text: str) -> str | None:
    """Return the `!` entry that takes precedence over any grant of `entry_text`."""
    if entry_text.startswith("@"):
        is_denied = get_preset_state(policy.entries, entry_text[1:]) is False
        return f"!{entry_text}" if is_denied else None
    removal = overlap.find_removal(parse_entry(entry_text), policy.all_entries)
    return str(removal) if removal else None


def is_access_allowed(policy: Policy, entry_text: str) -> bool:
    if entry_text.startswith("@"):
        return bool(get_preset_state(policy.entries, entry_text[1:]))
    if find_deny_entry(policy, entry_text):
        return False
    entry = parse_entry(entry_text)
    is_covered = is_entry_allowed(policy, entry) or _is_within_plain_entries(policy, entry)
    return is_covered and not _has_denied_address(policy, entry)


def _has_denied_address(policy: Policy, entry: Entry) -> bool:
    """A wildcard does not open a private address. Only a denied lookup shows that one is needed."""
    if entry.repository or any(listed.host == entry.host for listed in policy.entries):
        return False
    return any(
        not evaluate_attempt(policy, Attempt(row.target.host, parse_address(row.address))).allowed
        for row in load_summary(paths.DENIAL_SUMMARY).rows
        if row.target.host == entry.host and row.target.protocol == "dns" and row.address
    )


def _is_within_plain_entries(policy: Policy, entry: Entry) -> bool:
    """Return whether entries without rules open every port of a rule or wildcard."""
    if not (entry.rule or entry.is_wildcard) or entry.is_passthrough:
        return False
    host = str(entry.host)
    is_unrestricted = policy.hosts_with_rules.isdisjoint(names.list_matching_patterns(host))
    return is_unrestricted and policy.get_open_ports(host).keys() >= set(entry.named_ports)


def get_allowed_seconds(
    entry_text: str, seconds: int, entry_records: Iterable[Mapping[str, Any]], now: float
) -> int:
    """Return how long `entry_text` is allowed after a grant of `seconds`. 0 means no expiry.

    `entry_records` are the `entries` of the controller's status.
    """
    expiries = [
        record["expires"]
        for record in entry_records
        if record["origin"] in OPERATOR_ORIGINS and _covers_entry(record["entry"], entry_text)
    ]
    if not seconds or None in expiries:
        return 0
    return max([seconds, *(int(expires_at - now) for expires_at in expiries)])


def _covers_entry(listed_text: str, entry_text: str) -> bool:
    if listed_text.startswith(("@", "!")) or entry_text.startswith(("@", "!")):
        return listed_text == entry_text
    entry = parse_entry(entry_text)
    # These can lift a guard or an inspection, which a plain entry does not.
    if entry.rule or entry.repository or entry.is_passthrough:
        return listed_text == entry_text
    return is_access_allowed(Policy([parse_entry(listed_text)]), entry_text)
