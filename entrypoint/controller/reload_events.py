"""The audit event for each change of the settings or the grants. No I/O."""

import secrets
from collections.abc import Collection, Mapping
from typing import Any

from clide.lib.audit_log.audit_logger import MAX_VALUE_LENGTH
from clide.policy.syntax import parse_entry_list

Event = dict[str, Any]


def make_event(kind: str, verdict: str, **fields: object) -> Event:
    """With its `id`, the audit service drops the duplicate that a restarted controller may send."""
    present = {name: value for name, value in fields.items() if value not in (None, "")}
    return {"event": kind, "verdict": verdict, "id": secrets.token_hex(8), **present}


def make_settings_event(
    old_values: Mapping[str, str], new_values: Mapping[str, str], known_names: Collection[str]
) -> Event:
    """The event has no value, and no name outside `known_names`, since either may be a secret."""
    changed_names = [n for n in known_names if old_values.get(n, "") != new_values.get(n, "")]
    old_entries, new_entries = _list_entries(old_values), _list_entries(new_values)
    return make_event(
        "settings",
        "applied",
        names=format_list(changed_names),
        added=format_list(new_entries - old_entries),
        removed=format_list(old_entries - new_entries),
    )


def format_list(items: Collection[str]) -> str:
    """Join what fits in one value of the audit log, and count the rest."""
    shown_items = sorted(items)[:MAX_VALUE_LENGTH]
    while len(" ".join(shown_items)) > MAX_VALUE_LENGTH - len(" (+10000 more)"):
        shown_items.pop()
    omitted_count = len(items) - len(shown_items)
    return " ".join(shown_items + [f"(+{omitted_count} more)"] * bool(omitted_count))


def _list_entries(values: Mapping[str, str]) -> set[str]:
    entry_list = parse_entry_list(values.get("CLIDE_ALLOWED_HOSTS", ""))
    presets = (f"{'' if is_on else '!'}@{name}" for name, is_on in entry_list.presets.items())
    return {*map(str, entry_list.entries), *presets}
