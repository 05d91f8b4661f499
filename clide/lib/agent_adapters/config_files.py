"""Reads the agents' own settings files, which may be missing or malformed."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any


def get_table(value: Any, *keys: str) -> dict[str, Any]:
    """Return an empty table for a value of the wrong type, which the agent reports itself."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def get_list(value: Any, key: str) -> list[Any]:
    items = get_table(value).get(key)
    return items if isinstance(items, list) else []


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    except OSError:
        return ""


def load_json(text: str) -> Any:
    """Accept comments and trailing commas, as some agents do. Raise ValueError if invalid."""
    with suppress(ValueError):
        return json.loads(text)
    string_pattern = r'("(?:[^"\\]|\\.)*+")'
    for extension_pattern in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*+[}\]])"):
        text = re.sub(f"(?s){string_pattern}|{extension_pattern}", r"\1", text)
    return json.loads(text)


def parse_json(text: str) -> dict[str, Any]:
    try:
        return get_table(load_json(text))
    except (ValueError, RecursionError):
        return {}


def read_json(path: Path) -> dict[str, Any]:
    return parse_json(read_text(path))


def list_ancestors(directory: Path) -> Iterator[Path]:
    """Yield from / down to `directory`, so that the nearest file is read last."""
    return reversed([directory, *directory.parents])
