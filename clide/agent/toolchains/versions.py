"""Matches versions against conda version specs, and selects a substitute for a missing one."""

import re
from collections.abc import Iterable

from clide.util.errors import quote_text

VERSION_PATTERN = r"\d{1,9}(?:\.\d{1,9}){0,5}"
_LATEST_NAMES = ("", "*", "latest", "stable", "lts")


def parse_version_prefix(text: str) -> str:
    """Return the spec for a full or partial version: `v20.11` gives `20.11.*`."""
    if text.lower() in _LATEST_NAMES:
        return "*"
    if match := re.fullmatch(rf"v?({VERSION_PATTERN})(?:\.[x*])*(?:[-+_]?[a-zA-Z][\w.+-]*)?", text):
        return f"{match[1]}.*"
    raise ValueError(f"{quote_text(text)} is not a version such as 1.2 or 1.2.3")


def split_version(text: str) -> tuple[int, ...]:
    """Return the components of the first version in `text`, or () if it has none."""
    match = re.search(VERSION_PATTERN, text)
    return tuple(map(int, match[0].split("."))) if match else ()


def filter_versions(spec: str, candidates: Iterable[str]) -> list[str]:
    """Return the `candidates` that match, ascending. Raise ValueError if `spec` is malformed."""
    from rattler import Version, VersionSpec, exceptions  # Slow to import.

    try:
        version_spec = VersionSpec(spec)
    except exceptions.InvalidVersionSpecError:
        raise ValueError(f"{quote_text(spec)} is not a version range") from None
    return sorted((text for text in candidates if version_spec.matches(Version(text))), key=Version)


def is_unbounded(spec: str) -> bool:
    return bool(filter_versions(spec, ["999999999"]))


def select_version(spec: str, available: Iterable[str], compatible_components: int) -> str | None:
    """Return the newest match, else the nearest version with the same leading components."""
    candidates = list(available)
    releases = [text for text in candidates if re.fullmatch(VERSION_PATTERN, text)]
    if matches := filter_versions(spec, releases) or filter_versions(spec, candidates):
        return matches[-1]
    requested = split_version(spec)
    # A newer release usually runs older code, so the next series is preferred to the previous one.
    for length in range(len(requested), min(compatible_components, len(requested)) - 1, -1):
        related = [text for text in releases if split_version(text)[:length] == requested[:length]]
        if related:
            newer_series = [
                series
                for text in related
                if (series := split_version(text)[: length + 1]) > requested[: length + 1]
            ]
            if newer_series and length < 2:
                series = min(newer_series)
                related = [text for text in related if split_version(text)[: length + 1] == series]
            return max(related, key=split_version)
    return None


def build_range(minimum: str, fixed_component_count: int) -> str:
    """Return the spec for `minimum` and later versions that share its leading components."""
    series = ".".join(minimum.split(".")[: max(fixed_component_count, 1)])
    return f">={minimum},{series}.*"


def read_version_line(text: str) -> str | None:
    """Return the first word of a file such as .ruby-version, outside `#` comments."""
    words = re.sub(r"#.*", "", text).split()
    return words[0] if words and words[0] != "system" else None
