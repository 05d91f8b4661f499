"""Replaces known values in a body's bytes, so that all else is forwarded as it was sent."""

import json
import re
from collections.abc import Iterator, Mapping

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from clide.lib.secret_files.placeholders import create_placeholder
from clide.services.inspector.secrets.json_context import JsonContext

# A longer value is matched in chunks, which also finds what is left of it in truncated output.
_CHUNK_LENGTH = 128
# An anchor is a part of a value that every spelling of it has.
_MIN_ANCHOR_LENGTH, _MAX_ANCHOR_LENGTH = 6, 16
# ahocorasick-rs searches for this many patterns with SIMD, 20 times as fast as with a DFA.
_SIMD_PATTERN_COUNT = 40
_MAX_SIMD_AUTOMATON_COUNT = 20
_NEVER_ESCAPED = re.compile(rb"[^\x00-\x1f\x7f-\xff\"\\/<>&]+")
_HTML_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_JSON_START = re.compile(rb"\s*[{\[]")


class SecretMatcher:
    def __init__(self, names_by_value: Mapping[str, str]) -> None:
        self._placeholders = {v: create_placeholder(n).encode() for v, n in names_by_value.items()}
        values_by_pattern: dict[bytes, str] = {}
        anchors: set[bytes] = set()
        self._json_patterns: set[bytes] = set()
        for value in sorted(names_by_value):
            for chunk in _split_value(value):
                escaped = _escape_text(chunk)
                escaped |= {twice for once in escaped for twice in _escape_text(once)}
                self._json_patterns.update(map(str.encode, escaped))
                patterns = [text.encode() for text in (chunk, *escaped)]
                values_by_pattern |= dict.fromkeys(patterns, value)
                anchor = max(_NEVER_ESCAPED.findall(chunk.encode()), key=len, default=b"")
                anchors.update([anchor] if len(anchor) >= _MIN_ANCHOR_LENGTH else patterns)
        self._entries = list(values_by_pattern.items())
        self._max_pattern_length = max(map(len, values_by_pattern), default=0)
        self._automaton = BytesAhoCorasick(list(values_by_pattern))
        self._prefilters = _create_prefilters(sorted({a[-_MAX_ANCHOR_LENGTH:] for a in anchors}))

    def replace_values(self, body: bytes) -> tuple[bytes, set[str]]:
        """Return the new body and the replaced values, or `body` itself if none matched."""
        context = JsonContext(body) if _JSON_START.match(body) else None
        chunks: list[bytes | memoryview] = []
        values: set[str] = set()
        view, copied_offset = memoryview(body), 0
        for start, end, pattern, value in self._find_matches(body):
            if end <= copied_offset or (context and pattern not in self._json_patterns):
                continue
            if context and not context.is_text(start, end, len(value)):
                continue
            placeholder = self._placeholders[value]
            if start > copied_offset or chunks[-1:] != [placeholder]:
                chunks += (view[copied_offset:start], placeholder)
            copied_offset = end
            values.add(value)
        return b"".join([*chunks, view[copied_offset:]]) if values else body, values

    def _find_matches(self, body: bytes) -> Iterator[tuple[int, int, bytes, str]]:
        """Yield every match, by its start and then the longest first."""
        for offset, window_end in self._find_windows(body):
            matches = self._automaton.find_matches_as_indexes(body[offset:window_end], True)
            for index, start, end in sorted(matches, key=lambda match: (match[1], -match[2])):
                yield offset + start, offset + end, *self._entries[index]

    def _find_windows(self, body: bytes) -> list[list[int]]:
        """Every match holds an anchor, which a prefilter reports unless it overlaps another."""
        windows: list[list[int]] = []
        margin = self._max_pattern_length
        hits = (hit[1:] for f in self._prefilters for hit in f.find_matches_as_indexes(body))
        for start, end in sorted(hits):
            if windows and start - margin <= windows[-1][1]:
                windows[-1][1] = max(windows[-1][1], end + margin)
            else:
                windows.append([max(0, start - margin), end + margin])
        return windows


def _split_value(value: str) -> list[str]:
    offsets = range(0, len(value) - _CHUNK_LENGTH, _CHUNK_LENGTH)
    return [*(value[offset : offset + _CHUNK_LENGTH] for offset in offsets), value[-_CHUNK_LENGTH:]]


def _escape_text(text: str) -> set[str]:
    """Return `text` as the JSON encoders of JavaScript and Rust, Go, Python and PHP write it."""
    as_utf8, as_ascii = json.dumps(text, ensure_ascii=False)[1:-1], json.dumps(text)[1:-1]
    return {as_utf8, as_utf8.translate(_HTML_ESCAPES), as_ascii, as_ascii.replace("/", "\\/")}


def _create_prefilters(anchors: list[bytes]) -> list[BytesAhoCorasick]:
    is_few = len(anchors) <= _SIMD_PATTERN_COUNT * _MAX_SIMD_AUTOMATON_COUNT
    group_size = _SIMD_PATTERN_COUNT if is_few else len(anchors)
    return [
        BytesAhoCorasick(
            anchors[index : index + group_size], MatchKind.LeftmostFirst, Implementation.DFA
        )
        for index in range(0, len(anchors), group_size)
    ]
