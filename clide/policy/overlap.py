"""Finds the existing entries that overlap one that the operator enters."""

import re
from collections.abc import Iterable

from clide.policy import names
from clide.policy.allowlist import Policy
from clide.policy.entry import GRANT_ORIGIN, Entry
from clide.policy.rule import METHODS
from clide.policy.syntax import SINGLE_ENTRY_ORIGIN, EntryList, normalize_entry, parse_entry_list
from clide.util.errors import ConflictError, InvalidInputError, quote_text


def parse_user_entry(user_input: str, *, is_removal: bool = False) -> tuple[str, EntryList]:
    """Return the entry's canonical form, and the entry as an entry list."""
    tokens = user_input.replace(",", " ").split()
    if len(tokens) != 1 or tokens[0].startswith(("!", "#")):
        raise InvalidInputError(
            "Give one entry with no ! before it, such as example.com, db:5432 or @rust."
        )
    text = "!" * is_removal + tokens[0]
    return normalize_entry(text).removeprefix("!"), parse_entry_list(text, SINGLE_ENTRY_ORIGIN)


def require_not_removed(target: Entry, entries: Iterable[Entry]) -> None:
    if removal := find_removal(target, entries):
        raise ConflictError(
            f"The deny entry {quote_text(str(removal))} ({removal.origin}) takes precedence."
            f" {describe_how_to_restore(removal)}"
        )


def describe_how_to_restore(removal: Entry) -> str:
    if removal.origin == GRANT_ORIGIN:
        return "Restore it in the panel's allowlist, or with `clide allow`."
    return "Remove it from .env first."


def find_removal(target: Entry, entries: Iterable[Entry]) -> Entry | None:
    """Return a `!` entry that denies all of `target`."""
    for entry in entries:
        covers_port = entry.port is None or (
            target.port is not None and entry.covers_port(target.port)
        )
        if (
            entry.removes
            and entry.rule in (None, target.rule)
            and covers_port
            and _contains_entry(entry, target)
        ):
            return entry
    return None


def list_host_entries(target: Entry, policy: Policy) -> list[Entry]:
    """Return the entries of `policy` that match the name, or the first address, of `target`."""
    return policy.find_entries(target.host if isinstance(target.host, str) else target.host[0])


def is_ineffective(entry: Entry, policy: Policy) -> bool:
    """Return whether `entry` allows nothing: it is a `!` entry, or one denies all of it."""
    return entry.removes or find_removal(entry, list_host_entries(entry, policy)) is not None


def find_allowing_entry(target: Entry, entries: Iterable[Entry]) -> Entry | None:
    """Return an entry that may allow part of `target`. With no port, `target` means all ports."""
    for entry in entries:
        covers_port = target.port is None or entry.covers_port(target.port)
        hosts_overlap = _contains_entry(entry, target) or _contains_entry(target, entry)
        if (
            not entry.removes
            and covers_port
            and hosts_overlap
            and _have_common_method(entry, target)
        ):
            return entry
    return None


def _have_common_method(entry: Entry, target: Entry) -> bool:
    if entry.rule is None or target.rule is None:
        return True
    allowed_pattern = entry.rule.build_methods_pattern(is_denial=False)
    denied_pattern = target.rule.build_methods_pattern(is_denial=True)
    return any(
        re.fullmatch(allowed_pattern, method) and re.fullmatch(denied_pattern, method)
        for method in METHODS
    )


def _contains_entry(outer: Entry, inner: Entry) -> bool:
    if inner.repository:
        return outer.covers_repository(str(inner.host), inner.repository)
    if outer.repository:
        return False
    if isinstance(outer.host, str) or isinstance(inner.host, str):
        return isinstance(inner.host, str) and outer.host in names.list_matching_patterns(
            inner.host
        )
    return inner.host[0] in outer.host and inner.host[-1] in outer.host
