"""Turns a pane's history, screen, cursor and modes into output for a terminal that was reset."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from clide.agent.terminal.pane import Pane
from clide.ipc.terminal import HISTORY_LINE_COUNT

# tmux's variable, and the sequence to send if it differs from a reset terminal's value.
_MODE_SEQUENCES = {
    ("cursor_flag", 0): b"\x1b[?25l",
    ("wrap_flag", 0): b"\x1b[?7l",
    ("insert_flag", 1): b"\x1b[4h",
    ("origin_flag", 1): b"\x1b[?6h",
    ("keypad_cursor_flag", 1): b"\x1b[?1h",
    ("keypad_flag", 1): b"\x1b=",
    ("mouse_standard_flag", 1): b"\x1b[?1000h",
    ("mouse_button_flag", 1): b"\x1b[?1002h",
    ("mouse_all_flag", 1): b"\x1b[?1003h",
    ("mouse_sgr_flag", 1): b"\x1b[?1006h",
}
_VARIABLES = (
    *("pane_width", "pane_height", "history_size", "cursor_x", "cursor_y"),
    *("alternate_on", "alternate_saved_x", "alternate_saved_y"),
    *("scroll_region_upper", "scroll_region_lower"),
    *(name for name, _ in _MODE_SEQUENCES),
)
_LINE_DRAWING_AS_G1 = b"\x1b)0"  # capture-pane selects it with the SO character.
_ASCII_AS_G1 = b"\x1b)B"
_RESET_STYLE = b"\x1b[m\x0f"
_STYLE_OR_LINK = re.compile(rb"\x1b(?:\[[0-9;:]*m|]8;[^\x1b]*\x1b\\)")
# capture-pane sets attributes apart from colors, and ends them only with parameter 0.
_ATTRIBUTES = re.compile(rb"\x1b\[([0-9](?:[;:][0-9]+)*)m")
_ATTRIBUTES_OF_VISIBLE_SPACE = frozenset((b"4", b"7", b"9"))  # Underline, inverse, strikethrough.


def take_snapshot(
    pane: Pane, history_line_count: int, enabled_modes: set[bytes]
) -> tuple[bytes, int]:
    """Return the output and the number of omitted lines. The pane must get no output meanwhile."""
    state = pane.read_variables(*_VARIABLES)
    line_count = min(history_line_count, state["history_size"])
    parts = [_LINE_DRAWING_AS_G1]
    if state["alternate_on"]:
        if line_count:
            parts += [_capture_lines(pane, "-S", f"-{line_count}", "-E", "-1"), b"\r\n"]
        # The saved screen may have another size, so the cursor follows its text.
        parts += [
            _capture_lines(pane, "-a", "-E", str(state["alternate_saved_y"])),
            b"\x1b[%dG" % (min(state["alternate_saved_x"], state["pane_width"]) + 1),
            b"\x1b[?1049h\x1b[H",
        ]
        line_count_above_screen = 0
    else:
        line_count_above_screen = line_count
    if history_line_count:
        parts.append(_capture_lines(pane, "-S", f"-{line_count_above_screen}"))
    parts += [_draw_rows(pane, state), _restore_modes(state, enabled_modes)]
    if state["cursor_x"] >= state["pane_width"]:  # Only printing a last column leaves a wrap due.
        row = str(state["cursor_y"])
        parts += [b"\r", _capture_lines(pane, "-S", row, "-E", row)]
    parts.append(_ASCII_AS_G1)
    return b"".join(parts), min(state["history_size"], HISTORY_LINE_COUNT) - line_count


def _capture_lines(pane: Pane, *options: str) -> bytes:
    """Wrapped rows are joined, so that the receiver wraps them and knows that it did."""
    text = pane.run_command("capture-pane", "-p", "-e", "-J", *options)
    return text.removesuffix(b"\n").replace(b"\n", b"\r\n") + _RESET_STYLE


def _draw_rows(pane: Pane, state: dict[str, int]) -> bytes:
    """Overwrite each row in place: joined lines misplace a wrapped row that was since shortened."""
    rows = pane.run_command("capture-pane", "-p", "-e", "-N").split(b"\n")[: state["pane_height"]]
    if not state["alternate_on"]:
        rows = list(_erase_padding(rows))
    numbered_rows = list(enumerate(rows, 1))
    # Unlike the other ways to erase, ECH keeps a row's wrap flag.
    erasures = (b"\x1b[%dH\x1b[%dX" % (number, state["pane_width"]) for number, _ in numbered_rows)
    return b"".join([*erasures, *(b"\x1b[%dH%s" % row for row in numbered_rows), _RESET_STYLE])


def _erase_padding(rows: list[bytes]) -> Iterator[bytes]:
    """Erased cells have the same background as spaces, and a selection does not copy them."""
    attributes: set[bytes] = set()
    for row, next_row in pairwise([*rows, b""]):
        for parameters in _ATTRIBUTES.findall(row):
            if parameters.startswith(b"0"):
                attributes.clear()
            attributes.update(parameter.partition(b":")[0] for parameter in parameters.split(b";"))
        text = row.rstrip(b" ")
        space_count = len(row) - len(text)
        # One space may separate two words at a wrap, unless a wide character did not fit there.
        is_padding = space_count > 1 or (space_count == 1 and _has_wide_start(next_row))
        if is_padding and not attributes & _ATTRIBUTES_OF_VISIBLE_SPACE:
            yield b"%s\x1b[%dX" % (text, space_count)
        else:
            yield row


def _has_wide_start(row: bytes) -> bool:
    character = _STYLE_OR_LINK.sub(b"", row).decode(errors="replace")[:1]
    return bool(character) and unicodedata.east_asian_width(character) in ("W", "F")


def _restore_modes(state: dict[str, int], enabled_modes: set[bytes]) -> bytes:
    top, bottom = state["scroll_region_upper"], state["scroll_region_lower"]
    row = state["cursor_y"] - (top if state["origin_flag"] else 0)
    return b"".join(
        [
            b"\x1b[%d;%dr" % (top + 1, bottom + 1),
            *(text for (name, value), text in _MODE_SEQUENCES.items() if state[name] == value),
            *(b"\x1b[?%sh" % mode for mode in sorted(enabled_modes)),
            b"\x1b[%d;%dH" % (row + 1, state["cursor_x"] + 1),
        ]
    )
