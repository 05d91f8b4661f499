"""The host's time zone, as values for TZ."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

_LOCALTIME = Path("/etc/localtime")
_ZONE_DIRECTORY = Path("/usr/share/zoneinfo")


def detect_time_zone() -> tuple[str, str]:
    """Return the IANA name, which may be empty, and a POSIX rule for an image that lacks it."""
    variable = os.environ.get("TZ", str(_LOCALTIME)).removeprefix(":")
    path = _ZONE_DIRECTORY / variable
    name = variable
    if os.path.isabs(variable):
        name = os.path.realpath(path).partition("/zoneinfo/")[2]
    with suppress(OSError):
        # Since version 2, a TZif file ends with its current rule (RFC 8536, section 3.3).
        if match := re.fullmatch(rb"TZif.*\n([!-~]+)\n", path.read_bytes(), re.DOTALL):
            return name, match[1].decode()
    if re.fullmatch(r"([A-Za-z]{3,}|<[\w+-]+>)[+-]?[0-9][!-~]*", variable):
        return "", variable
    return name, _format_fixed_rule(time.localtime().tm_gmtoff)


def _format_fixed_rule(offset_seconds: int) -> str:
    """POSIX offsets are positive west of Greenwich."""
    hours, minutes = divmod(abs(offset_seconds) // 60, 60)
    sign, posix_sign = ("-", "+") if offset_seconds < 0 else ("+", "-")
    return f"<{sign}{hours:02}{minutes:02}>{posix_sign}{hours}:{minutes:02}"
