"""The headless runner's output format and limits, which the chat service also enforces."""

import json
import os

VERSION = 1
# In characters, for a text chunk, a reply or a tool's input.
MAX_TEXT_LENGTH = 256 << 10
MAX_OUTPUT_LENGTH = 64 << 10
USAGE_FIELDS = ("cost_usd", "tokens", "premium_requests")


def encode_line(fields: object) -> bytes:
    return json.dumps(fields).encode() + b"\n"


def write_event(**fields: object) -> None:
    remaining = encode_line(fields)
    while remaining:
        remaining = remaining[os.write(1, remaining) :]
