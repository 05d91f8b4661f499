import gzip
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clide.policy import reasons
from clide.services.inspector import bodies
from clide.services.inspector.bodies import decode_body, parse_json, zstd
from clide.services.inspector.messages import DenialError

COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}
ENCODINGS = st.sampled_from(sorted(COMPRESSORS))
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda children: st.lists(children) | st.dictionaries(st.text(), children),
    max_leaves=10,
)


def get_denial(function, *arguments):
    with pytest.raises(DenialError) as raised:
        function(*arguments)
    return raised.value


@given(ENCODINGS, st.binary())
def test_decode_body_inverts_compression(encoding, body):
    assert decode_body(COMPRESSORS[encoding](body), [f" {encoding.upper()}"]) == body


@given(ENCODINGS, st.binary(), st.integers(min_value=1))
def test_truncated_stream_is_rejected(encoding, body, length):
    compressed = COMPRESSORS[encoding](body)
    denial = get_denial(decode_body, compressed[: length % len(compressed)], [encoding])
    assert denial.reason == reasons.BODY_MALFORMED


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_second_stream_is_rejected(encoding):
    compress = COMPRESSORS[encoding]
    denial = get_denial(decode_body, compress(b"{}") + compress(b" "), [encoding])
    assert (denial.reason, denial.status) == (reasons.BODY_MALFORMED, 400)


@pytest.mark.parametrize("encodings", [["br"], ["gzip, gzip"], ["gzip", "identity"], ["x-gzip"]])
def test_unknown_or_stacked_encoding_is_rejected(encodings):
    denial = get_denial(decode_body, gzip.compress(b"{}"), encodings)
    assert (denial.status, denial.field) == (415, "Content-Encoding")


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_decompressed_size_is_limited(monkeypatch, encoding):
    monkeypatch.setattr(bodies, "MAX_BODY_BYTES", 1000)
    compress = COMPRESSORS[encoding]
    assert len(decode_body(compress(bytes(1000)), [encoding])) == 1000
    assert get_denial(decode_body, compress(bytes(1001)), [encoding]).status == 413


@given(JSON_VALUES, st.booleans())
def test_parse_json_agrees_with_the_standard_library(value, ensure_ascii):
    assert parse_json(json.dumps(value, ensure_ascii=ensure_ascii).encode()) == value


@pytest.mark.parametrize(
    "body",
    [
        b'{"a": 1, "a": 2}',
        rb'[{"url": 1, "\u0075rl": 2}]',
        b"{'a': 1}",
        b'{"a": 1,}',
        b'{"a": NaN}',
        b"{} {}",
        b"{}\0",
        b"/**/{}",
        b"\xef\xbb\xbf{}",
        "{}".encode("utf-16"),
        b'"\xc0\xaf"',
        b"",
    ],
)
def test_json_that_servers_read_differently_is_rejected(body):
    denial = get_denial(parse_json, body)
    assert (denial.reason, denial.status) == (reasons.BODY_MALFORMED, 400)


def test_nesting_is_limited():
    assert parse_json(b"[" * 200 + b"]" * 200)
    assert "200 levels" in str(get_denial(parse_json, b"[" * 100_000 + b"]" * 100_000))


def test_value_count_is_limited():
    body = b"[" + b"{}," * bodies.MAX_JSON_VALUE_COUNT + b"0]"
    assert get_denial(parse_json, body).status == 413
