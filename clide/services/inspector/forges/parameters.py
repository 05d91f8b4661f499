"""Reads a request's path and parameters in every way that a forge's server might."""

from typing import Any
from urllib.parse import unquote

from clide.services.inspector.forges.access import create_malformed_denial


def split_path(path: str) -> list[str]:
    """Return the decoded segments. An encoded slash stays within its segment."""
    return [unquote(segment) for segment in path.strip("/").split("/")]


def fold_keys(value: object, name: str) -> dict[str, Any]:
    """Return the JSON object `value` with case-folded keys, since Go's decoders ignore case."""
    if not isinstance(value, dict):
        raise create_malformed_denial(f"{name} must be a JSON object")
    folded = {key.casefold(): member for key, member in value.items()}
    if len(folded) != len(value):
        raise create_malformed_denial(f"{name} has keys that differ only in case. Remove one")
    return folded
