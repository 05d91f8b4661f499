"""Displays the checkpoint service's progress on stderr, so that stdout has only results."""

import sys
import time
from typing import Any, Self

from clide.util.sizes import format_size

# If stderr is not a terminal, each update is a new line, so updates are rate limited.
_LINE_INTERVAL_SECONDS = 5
_INITIAL_DELAY_SECONDS = 1


class ProgressLine:
    def __init__(self, title: str) -> None:
        self._title = title
        self._is_drawn = False
        self._next_line_time = time.monotonic() + _INITIAL_DELAY_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def __call__(self, update: dict[str, Any]) -> None:
        progress = _format_progress(update["stage"], update["done"], update["total"])
        line = f"clide: {self._title}: {progress}"
        if sys.stderr.isatty():
            self._is_drawn = True
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        elif time.monotonic() >= self._next_line_time:
            self._next_line_time = time.monotonic() + _LINE_INTERVAL_SECONDS
            print(line, file=sys.stderr, flush=True)


def _format_progress(stage: str, completed: int, total: int) -> str:
    if stage == "saving":
        return f"{format_size(completed)} of {format_size(max(completed, total))} saved"
    if stage == "verifying":
        return f"{format_size(completed)} of the store verified"
    if stage == "repairing":
        return f"{completed:,} of {total:,} bundles repaired"
    if stage == "undoing":
        return f"{completed:,} of {total:,} changes undone"
    return f"{completed:,} files seen" if stage == "scanning" else "waiting"
