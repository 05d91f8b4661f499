"""Expands a descriptor's `${NAME}`, `${NAME:-fallback}` and `${NAME: -20}`, as bash would."""

import re
from collections.abc import Mapping
from typing import Any

_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*)|: -(\d+))?\}")


def expand_variables(text: str, environment: Mapping[str, str]) -> str:
    def resolve_reference(reference: re.Match[str]) -> str:
        name, fallback, suffix_length = reference.groups()
        resolved_text = environment.get(name) or re.sub(
            "^~", lambda _: environment["HOME"], fallback or ""
        )
        return resolved_text[-int(suffix_length or 0) :]

    return _REFERENCE.sub(resolve_reference, text)


def expand_recursively(value: Any, environment: Mapping[str, str]) -> Any:
    """List items that expand to an empty string are dropped."""
    if isinstance(value, dict):
        return {key: expand_recursively(item, environment) for key, item in value.items()}
    if isinstance(value, list):
        return [
            expanded_item
            for item in value
            if (expanded_item := expand_recursively(item, environment)) != ""
        ]
    return expand_variables(value, environment) if isinstance(value, str) else value
