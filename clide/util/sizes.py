"""Parsing and formatting of byte counts."""

import re

_BYTES_BY_UNIT = {"TB": 10**12, "GB": 10**9, "MB": 10**6, "kB": 10**3}


def parse_size(text: str) -> int | None:
    # Three decimals are rejected, because many locales read 2.000 as two thousand.
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,2})?) ?([KMGT])B?", text.upper())
    return round(float(match[1]) * 1000 ** ("KMGT".index(match[2]) + 1)) if match else None


def format_size(byte_count: int) -> str:
    for unit, unit_bytes in _BYTES_BY_UNIT.items():
        if byte_count >= unit_bytes * 0.9995:
            return f"{byte_count / unit_bytes:.3g} {unit}"
    return f"{byte_count} B"


MIB = 1024 * 1024
