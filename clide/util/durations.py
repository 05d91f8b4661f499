"""Parsing and formatting of durations."""

import re

from clide.util.errors import InvalidInputError, quote_text

_SECONDS_BY_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_MAX_SECONDS = 365 * _SECONDS_BY_UNIT["d"]


def parse_duration(text: str) -> int:
    if re.fullmatch(r"(?:[0-9]{1,8}[dhms]){1,4}", text):
        total_seconds = sum(
            int(n) * _SECONDS_BY_UNIT[unit] for n, unit in re.findall(r"([0-9]+)(.)", text)
        )
        if 0 < total_seconds <= _MAX_SECONDS:
            return total_seconds
    raise InvalidInputError(
        f"Invalid duration {quote_text(text)}: expected 1s to 365d, written like 90s, 30m or 1h30m."
    )


def format_approximate_duration(duration_seconds: float) -> str:
    unit = next(
        (
            unit
            for unit, unit_seconds in _SECONDS_BY_UNIT.items()
            if duration_seconds >= 2 * unit_seconds
        ),
        "s",
    )
    return f"{max(0, int(duration_seconds // _SECONDS_BY_UNIT[unit]))}{unit}"


def format_validity_period(duration_seconds: int) -> str:
    """Format a grant's or token's exact duration. 0 means no expiry."""
    if not duration_seconds:
        return "permanently"
    unit = next(
        unit
        for unit, unit_seconds in _SECONDS_BY_UNIT.items()
        if duration_seconds % unit_seconds == 0
    )
    return f"for {duration_seconds // _SECONDS_BY_UNIT[unit]}{unit}"


def format_expiry(expires_at: float | None, now: float) -> str:
    if expires_at is None:
        return "never"
    return f"in {format_approximate_duration(expires_at - now)}" if expires_at > now else "expired"
