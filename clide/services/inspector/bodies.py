"""Decompresses and parses a body, rejecting what a server could read in another way."""

import sys
import zlib
from collections.abc import Sequence
from typing import Any

import jiter

from clide.policy import reasons
from clide.services.inspector.messages import DenialError
from clide.util.errors import quote_text

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY_BYTES = 64 * 2**20
# A parsed value takes up to 200 bytes, so this bounds the memory of one body.
MAX_JSON_VALUE_COUNT = 2_000_000
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS


def create_size_error() -> DenialError:
    detail = f"send at most {MAX_BODY_BYTES >> 20} MiB, counted after decompression"
    return DenialError(reasons.BODY_TOO_LARGE, detail, status=413)


def decode_body(body: bytes, content_encodings: Sequence[str]) -> bytes:
    """`content_encodings` holds the value of each Content-Encoding header."""
    encoding = ",".join(content_encodings).strip().lower()
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate", "zstd"):
        detail = f"Content-Encoding is {quote_text(encoding)}. Use gzip, deflate, zstd or none"
        raise DenialError(reasons.BODY_MALFORMED, detail, field="Content-Encoding", status=415)
    window_bits = _GZIP_WINDOW_BITS if encoding == "gzip" else zlib.MAX_WBITS
    decoder = zstd.ZstdDecompressor() if encoding == "zstd" else zlib.decompressobj(window_bits)
    try:
        decoded = decoder.decompress(body, MAX_BODY_BYTES + 1)
    except (zlib.error, zstd.ZstdError):
        decoded = b""
    if len(decoded) > MAX_BODY_BYTES:
        raise create_size_error()
    # Servers disagree on whether a second member or frame is part of the body.
    if not decoder.eof or decoder.unused_data:
        detail = f"it is not one complete {encoding} stream. Send one, or no Content-Encoding"
        raise DenialError(reasons.BODY_MALFORMED, detail, field="Content-Encoding", status=400)
    return decoded


def parse_json(body: bytes) -> Any:
    """Parse RFC 8259 JSON in UTF-8, with no duplicate key and at most 200 levels of nesting."""
    # Counting includes strings, so it is an upper bound. A short body cannot be over the limit.
    if len(body) > 2 * MAX_JSON_VALUE_COUNT and (
        sum(map(body.count, (b",", b"[", b"{"))) > MAX_JSON_VALUE_COUNT
    ):
        detail = f"send at most {MAX_JSON_VALUE_COUNT:,} commas and opening brackets"
        raise DenialError(reasons.BODY_TOO_LARGE, detail, status=413)
    try:
        return jiter.from_json(
            body, allow_inf_nan=False, cache_mode="keys", catch_duplicate_keys=True
        )
    except ValueError as error:
        detail = (
            f"the JSON parser reports {quote_text(str(error), 120)}."
            " Send UTF-8 JSON with no duplicate key and at most 200 levels of nesting"
        )
        raise DenialError(reasons.BODY_MALFORMED, detail, status=400) from None
