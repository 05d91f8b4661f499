"""The relay's limits, and the checks that precede parsing."""

import re

from clide.lib.relay.errors import RelayError

MAX_MESSAGE_BYTES = 128 * 1024
MAX_MESSAGE_DEPTH = 16
# JSON may escape one byte as six, and the protocol adds a few levels of nesting.
MAX_REQUEST_BYTES = 6 * MAX_MESSAGE_BYTES + 16 * 1024
MAX_REQUEST_DEPTH = 2 * MAX_MESSAGE_DEPTH
BODY_TIMEOUT_SECONDS = 30
MAX_PAGE_MESSAGES = 500
MAX_PAGE_BYTES = 256 * 1024
MAX_WAIT_SECONDS = 55
MAX_QUEUED_WRITES = 256
MAX_DATABASE_BYTES = 2 * 1024**3
MAX_STORED_BYTES_PER_TOKEN = 256 * 1024**2
KEY_RETENTION_SECONDS = 7 * 86400
MAX_COUNTS_PER_TOKEN = {
    "requests": 128,
    "calls": 128,
    "waits": 32,
    "streams": 16,
    "channels": 1000,
    "cursors": 1000,
}

_ALL_BUT_BRACKETS = re.compile(rb'(?:"(?:[^"\\]++|\\.)*+"?|[^][{}"]++)++', re.DOTALL)


def validate_json_depth(json: bytes, max_depth: int) -> None:
    if json.count(b"{") + json.count(b"[") <= max_depth:
        return
    depth = 0
    for bracket in _ALL_BUT_BRACKETS.sub(b"", json):
        depth += 1 if bracket in b"{[" else -1
        if depth > max_depth:
            raise RelayError(
                "invalid", f"A message may be nested {MAX_MESSAGE_DEPTH} deep at most. Flatten it."
            )
        if depth < 0:
            return  # Invalid JSON: a parser stops here too.


def build_too_large_error() -> RelayError:
    return RelayError(
        "too_large",
        f"The message exceeds {MAX_MESSAGE_BYTES // 1024} KiB. Split it, or send a reference.",
    )
