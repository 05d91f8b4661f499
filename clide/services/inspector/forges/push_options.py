"""Reads the push options of a `git-receive-pack` request. See gitprotocol-pack(5)."""

import re
from collections.abc import Iterator

from clide.services.inspector.forges.access import create_malformed_denial

MAX_REF_COUNT = 50_000
_LENGTH = re.compile(rb"[0-9a-fA-F]{4}")
_LENGTH_BYTES = 4


def parse_push_options(body: bytes) -> list[str]:
    """`body` may be truncated anywhere after the options."""
    packets = _read_packets(body)
    # git reads capabilities after a NUL in any command, although clients send them in the first.
    capabilities = [command.partition(b"\0")[2] for command in iter(packets.__next__, None)]
    if not any(b"push-options" in text for text in capabilities):
        return []
    options = iter(packets.__next__, None)
    return [option.removesuffix(b"\n").decode(errors="replace") for option in options]


def _read_packets(body: bytes) -> Iterator[bytes | None]:
    """Yield each pkt-line's payload, and None for a packet that ends a section."""
    offset = 0
    for _ in range(MAX_REF_COUNT):
        match = _LENGTH.match(body, offset)
        if not match or offset + (length := int(match[0], 16)) > len(body):
            break
        yield body[match.end() : offset + length] if length >= _LENGTH_BYTES else None
        offset += max(length, _LENGTH_BYTES)
    raise create_malformed_denial(
        f"the list of refs is malformed or too long. Push under {MAX_REF_COUNT:,} refs at once"
    )
