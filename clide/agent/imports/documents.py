"""Merges imported settings into a JSON or TOML file of the box, against the previous import."""

import json
import re
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

Entry = dict[str, Any]
Table = MutableMapping[str, Any]

# Copilot writes such a header.
_LEADING_COMMENTS = re.compile(r"(?:\s*//[^\n]*\n)*")
_MISSING = object()


def parse_document(path: Path, content: bytes) -> Table:
    """Raise ValueError if the file is invalid, or has comments that writing it would lose."""
    text = content.decode("utf-8-sig")
    if path.suffix == ".toml":
        import tomlkit

        return tomlkit.parse(text)
    try:
        return dict(json.loads(text.removeprefix(_get_header(content)).strip() or "{}"))
    except (ValueError, TypeError):
        raise ValueError("it is not a JSON object without comments") from None


def format_document(path: Path, document: Table, previous_content: bytes) -> bytes:
    if path.suffix == ".toml":
        import tomlkit

        return tomlkit.dumps(document).encode()
    return f"{_get_header(previous_content)}{json.dumps(document, indent=2)}\n".encode()


def _get_header(content: bytes) -> str:
    header = _LEADING_COMMENTS.match(content.decode("utf-8-sig"))
    return header[0] if header else ""


class Merge:
    """Changes `document` in place. `imported_entries` is the next merge's `previous_entries`."""

    def __init__(
        self, document: Table, previous_entries: list[Entry], entries: list[Entry]
    ) -> None:
        self._document = document
        self.imported_entries: list[Entry] = []
        self.conflicts: list[str] = []
        self.has_changed = False
        self._identity_keys = {
            tuple(entry["keys"]): entry.get("identity_key")
            for entry in (*previous_entries, *entries)
        }
        previous_groups, groups = _group_by_keys(previous_entries), _group_by_keys(entries)
        for keys, is_item in {**previous_groups, **groups}:
            previous, new = (
                previous_groups.get((keys, is_item), []),
                groups.get((keys, is_item), []),
            )
            merge_values = self._merge_items if is_item else self._merge_value
            self.imported_entries += [
                {
                    "keys": keys,
                    "value": value,
                    "is_item": is_item,
                    "identity_key": self._identity_keys[keys],
                }
                for value in merge_values(keys, previous, new)
            ]

    def _merge_value(self, keys: tuple[str, ...], previous: list[Any], new: list[Any]) -> list[Any]:
        """`previous` and `new` have at most one value each."""
        current = self._get_value(keys)
        current_values = [] if current is _MISSING else [current]
        if current_values == new:
            return new if previous else []
        if current_values == previous and self._set_value(keys, new[0] if new else _MISSING):
            return new
        if new and new != previous:
            self.conflicts.append(".".join(keys))
        return previous if new else []

    def _merge_items(self, keys: tuple[str, ...], previous: list[Any], new: list[Any]) -> list[Any]:
        current = self._get_value(keys)
        items = [] if current is _MISSING else current
        if not isinstance(items, list):
            self.conflicts += [".".join(keys)] * bool(new)
            return []
        identity_key = self._identity_keys[keys]

        def find_item(item: Any, others: list[Any]) -> Any:
            if identity_key and isinstance(item, dict):
                tables = (other for other in others if isinstance(other, dict))
                return next(
                    (t for t in tables if t.get(identity_key) == item.get(identity_key)), _MISSING
                )
            return item if item in others else _MISSING

        own_items = [item for item in items if find_item(item, previous) is _MISSING]
        imported_items = [item for item in new if find_item(item, own_items) is _MISSING]
        # An item that was imported before stays as the box has it, which may be deleted.
        updates = (find_item(item, items) if item in previous else item for item in imported_items)
        merged = own_items + [item for item in updates if item is not _MISSING]
        if merged != items:
            self._set_value(keys, merged or _MISSING)
        return imported_items

    def _get_value(self, keys: tuple[str, ...]) -> Any:
        value: Any = self._document
        for key in keys:
            value = value.get(key, _MISSING) if isinstance(value, MutableMapping) else _MISSING
        return value.unwrap() if hasattr(value, "unwrap") else value

    def _set_value(self, keys: tuple[str, ...], value: Any) -> bool:
        """Delete the key, and the tables that it leaves empty, if `value` is _MISSING."""
        tables = [self._document]
        for key in keys[:-1]:
            if key not in tables[-1]:
                tables[-1][key] = {}
            if not isinstance(tables[-1][key], MutableMapping):
                return False
            tables.append(tables[-1][key])
        self.has_changed = True
        if value is not _MISSING:
            tables[-1][keys[-1]] = value
            return True
        for table, key in reversed(list(zip(tables, keys, strict=True))):
            del table[key]
            if table:
                break
        return True


def _group_by_keys(entries: list[Entry]) -> dict[tuple[tuple[str, ...], bool], list[Any]]:
    groups: dict[tuple[tuple[str, ...], bool], list[Any]] = {}
    for entry in entries:
        groups.setdefault((tuple(entry["keys"]), entry["is_item"]), []).append(entry["value"])
    return groups
