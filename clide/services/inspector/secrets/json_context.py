"""Decides whether a range of a JSON body can be replaced, without parsing all of the body."""

import re

# The provider verifies a signature over these, and only its model writes them.
_SIGNED_KEYS = {b"thinking", b"reasoning_text"}
# These hold base64: media, a signature or encrypted reasoning.
_BINARY_KEYS = {
    b"data", b"file_data", b"audio", b"result", b"url", b"image_url", b"signature",
    b"thoughtSignature", b"thought_signature", b"reasoning_opaque", b"encrypted_content",
    b"encrypted_index",
}  # fmt: skip
_MAX_KEY_BYTES = 64
_KEY = re.compile(rb'"(\w+)"\s*:\s*\Z')
_BASE64_STRING = re.compile(rb'"(?:data:[^",]*;base64,)?((?:[\w+/-]++|\\/)*+=*)"')
# All that JSON has outside strings: punctuation, numbers, true, false and null.
_SYNTAX_CHARACTERS = re.compile(rb"[-+.,:\d\s\[\]{}Eaeflnrstu]+")
_UNICODE_ESCAPE_PREFIX = re.compile(rb"\\u[0-9a-fA-F]{0,3}\Z")


class JsonContext:
    """Ranges must be queried in the order of their starts, so that no byte is scanned twice."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._counted_offset = self._quote_count = self._searched_offset = 0
        # Of the string that holds the last range.
        self._is_signed, self._base64_length = False, 0

    def is_text(self, start: int, end: int, value_length: int) -> bool:
        """The range holds no unescaped quote, and is all or part of a value of `value_length`."""
        if self._is_in_escape(start):
            return False
        if _SYNTAX_CHARACTERS.fullmatch(self._body, start, end) and not self._is_in_string(start):
            return False
        self._classify_string(start)
        # A tool's structured output may have just a token under a key such as "result".
        return not self._is_signed and self._base64_length <= max(value_length, end - start)

    def _is_in_escape(self, offset: int) -> bool:
        prefix = _UNICODE_ESCAPE_PREFIX.search(self._body, max(0, offset - 5), offset)
        return self._is_escaped(prefix.start() + 1 if prefix else offset)

    def _is_escaped(self, offset: int) -> bool:
        run_start = offset
        while run_start and self._body[run_start - 1] == ord("\\"):
            run_start -= 1
        return (offset - run_start) % 2 == 1

    def _is_in_string(self, offset: int) -> bool:
        text = self._body[self._counted_offset : offset].replace(b"\\\\", b"")
        self._quote_count += text.count(b'"') - text.count(b'\\"')
        self._counted_offset = offset
        return self._quote_count % 2 == 1

    def _classify_string(self, offset: int) -> None:
        quote_offset, lower_bound, self._searched_offset = offset, self._searched_offset, offset
        while (quote_offset := self._body.rfind(b'"', lower_bound, quote_offset)) >= 0:
            if not self._is_escaped(quote_offset):
                match = _KEY.search(self._body, max(0, quote_offset - _MAX_KEY_BYTES), quote_offset)
                key = match[1] if match else b""
                base64 = key in _BINARY_KEYS and _BASE64_STRING.match(self._body, quote_offset)
                self._is_signed = key in _SIGNED_KEYS
                self._base64_length = len(base64[1]) if base64 else 0
                return
