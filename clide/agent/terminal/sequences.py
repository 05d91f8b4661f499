"""Classifies the escape sequences in a terminal's output and input."""

import re

MAX_INCOMPLETE_BYTES = 64 * 1024

_INCOMPLETE_ESCAPE = re.compile(
    rb"\x1b(?:\[[0-?]*[ -/]*|[]PX^_][^\x07\x18\x1a\x1b]*\x1b?|[ -/]*)\Z"
)
_INCOMPLETE_CHARACTER = re.compile(
    rb"(?:\x1b|[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z"
)
_QUERY = re.compile(
    rb"""\x1b(?:
        \[(?:
            [=>]?[0-9;]*c                       # Device attributes
          | \??[0-9;]+n                         # Status and cursor position
          | \??[0-9;]*\$p                       # Mode
          | >[0-9;]*q                           # Version
          | \?u                                 # Keyboard protocol
          | (?:1[13-9]|2[01])(?:;[0-9]*)*t      # Window
        )
      | \](?:[45]|1[0-9]|52)(?=[^\x07\x1b]*;\?)[^\x07\x1b]*(?:\x07|\x1b\\)  # Color, clipboard
      | P[$+]q[^\x1b]*\x1b\\                    # Setting, capability
    )""",
    re.VERBOSE,
)
_COLOR_QUERY = re.compile(rb"\x1b](1[01]);\?(\x07|\x1b\\)")
_BEYOND_STYLE = re.compile(rb"\x1b(?!\[[0-9;:]*[mK])")
_MODE_CHANGE = re.compile(rb"\x1b(?:c|\[\?([0-9;]+)([hl]))")
_MOUSE_OR_FOCUS_REPORTS = re.compile(rb"(?:\x1b\[(?:<[0-9;]+[Mm]|M...|[IO]))*", re.DOTALL)
# Focus reports and bracketed paste. tmux 3.5a has a format variable for each other mode.
_TRACKED_MODES = frozenset((b"1004", b"2004"))


def split_incomplete_suffix(output: bytes) -> tuple[bytes, bytes]:
    """Split `output` before a final escape sequence or UTF-8 character that has not ended."""
    escape_index = output.rfind(b"\x1b", -MAX_INCOMPLETE_BYTES, -1)
    match = (
        _INCOMPLETE_ESCAPE.match(output, escape_index) if escape_index >= 0 else None
    ) or _INCOMPLETE_CHARACTER.search(output, max(0, len(output) - 3))
    return (output[: match.start()], match[0]) if match else (output, b"")


def is_styled_text(output: bytes) -> bool:
    """Return whether `output` only prints lines, so that later lines leave no trace of it."""
    return b"\x1b" not in output or not _BEYOND_STYLE.search(output)


def remove_queries(output: bytes) -> bytes:
    """tmux answers each query once. Every browser would answer it again, as typed input."""
    return _QUERY.sub(b"", output)


def answer_color_queries(
    output: bytes, foreground: str | None, background: str | None
) -> tuple[bytes, bytes]:
    """Return `output` without the answered queries, and the answers. Colors are #rgb or #rrggbb."""
    responses = bytearray()

    def answer_query(match: re.Match[bytes]) -> bytes:
        if not (color := foreground if match[1] == b"10" else background):
            return match[0]
        width = len(color) // 3
        channels = (color[1 + index * width :][:width] * (4 // width) for index in range(3))
        responses.extend(b"\x1b]%s;rgb:%s%s" % (match[1], "/".join(channels).encode(), match[2]))
        return b""

    return _COLOR_QUERY.sub(answer_query, output), bytes(responses)


def update_modes(enabled_modes: set[bytes], output: bytes) -> None:
    for parameters, action in _MODE_CHANGE.findall(output):
        modes = _TRACKED_MODES.intersection(parameters.split(b";")) if action else _TRACKED_MODES
        if action == b"h":
            enabled_modes |= modes
        else:
            enabled_modes -= modes


def is_typed_input(data: bytes) -> bool:
    return not _MOUSE_OR_FOCUS_REPORTS.fullmatch(data)
