"""Tells the user's keys from the replies that the box can make the terminal send.

A reply is a burst that starts with an escape sequence, and some terminals echo the query's text
in it. So a key counts only if it arrives alone, after a pause, and outside a control string.
"""

import math
import re

PASTE_START, PASTE_END = b"\x1b[200~", b"\x1b[201~"
MIN_PAUSE_SECONDS = 0.02
# After this long, an escape character was the Esc key.
_ESCAPE_TIMEOUT_SECONDS = 0.2
# Alt+] looks like the start of a control string, so one that never ends must expire.
_OPEN_SEQUENCE_SECONDS = 2
# Ctrl, with or without Caps Lock and Num Lock.
_CTRL = rb"(?:5|69|133|197)"
_CTRL_V = re.compile(
    rb"\x16"
    # A press in kitty's protocol. A non-Latin layout has v as the third code.
    rb"|\x1b\[(?:118(?::\d*){0,2}|\d{4,}:\d*:118);%b(?::1)?u"
    # xterm's modifyOtherKeys.
    rb"|\x1b\[27;%b;118~" % (_CTRL, _CTRL)
)
_DELIMITER = re.compile(rb"\x1b\[20[01]~|\x1b[]PX^_\\]|\x07")
# The start of an escape sequence, or of an X10 mouse report with its three raw bytes.
_INCOMPLETE_SEQUENCE = re.compile(rb"(?s)\x1b(?:\[[0-?]*|\[M.{0,2})?\Z")
_MAX_INCOMPLETE_BYTES = 32


def is_paste_key(chunk: bytes, *, accepts_alt: bool = False) -> bool:
    return bool(_CTRL_V.fullmatch(chunk)) or (accepts_alt and chunk == b"\x1bv")


class KeyDetector:
    def __init__(self) -> None:
        self._last_time = -math.inf
        self._incomplete = b""
        self._is_in_paste = self._is_in_string = False

    def record_chunk(self, chunk: bytes, now: float) -> bool:
        """Return whether `chunk`, one read from the terminal, starts a new input."""
        pause_seconds, self._last_time = now - self._last_time, now
        if pause_seconds > _ESCAPE_TIMEOUT_SECONDS:
            self._incomplete = b""
        if pause_seconds > _OPEN_SEQUENCE_SECONDS:
            self._is_in_paste = self._is_in_string = False
        is_continuation = self._incomplete or self._is_in_paste or self._is_in_string
        data = self._incomplete + chunk
        for delimiter in _DELIMITER.findall(data):
            if delimiter in (PASTE_START, PASTE_END):
                self._is_in_paste = delimiter == PASTE_START
            else:
                self._is_in_string = delimiter not in (b"\x1b\\", b"\x07")
        match = _INCOMPLETE_SEQUENCE.search(data[-_MAX_INCOMPLETE_BYTES:])
        self._incomplete = match[0] if match else b""
        return pause_seconds >= MIN_PAUSE_SECONDS and not is_continuation
