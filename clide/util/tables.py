"""Plain-text tables for command output."""

from collections.abc import Iterable, Sequence

from clide.util.errors import escape_text


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells are escaped, and never wrapped or truncated, so that they can be copied."""
    cells = [[escape_text(str(cell)) for cell in row] for row in (headings, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
