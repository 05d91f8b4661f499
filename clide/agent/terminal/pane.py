"""The tmux pane that this process runs in, which keeps a copy of the screen and the history."""

import os
import select
import time
from collections import deque
from contextlib import suppress

from clide.agent.terminal import tmux
from clide.ipc.terminal import HISTORY_LINE_COUNT

# tmux parses half as fast as a pty prints. So a burst of text waits here until it ends, and lines
# that would leave the history anyway are never parsed.
_BURST_BYTES = 1024
_MIN_GAP_SECONDS = 0.02
_MAX_GAP_SECONDS = 0.2
_MIN_BURST_BYTES_PER_SECOND = 2_000_000
_MAX_DEFERRAL_SECONDS = 5
_MAX_DEFERRAL_SECONDS_WITH_CLIENT = 0.5
_MAX_BUFFERED_BYTES = 8 * 1024 * 1024
_MAX_SCREEN_ROWS = 2000
_WRITE_BYTES = 64 * 1024
_SYNC_TIMEOUT_SECONDS = 30


class Pane:
    def __init__(self, pane_id: str, fd: int) -> None:
        self.id = pane_id
        self.fd = fd
        self.unwritten = bytearray()
        self.deferral_deadline: float | None = None
        self._deferred_chunks: deque[tuple[bytes, int]] = deque()
        self._deferred_line_count = self._deferred_byte_count = 0
        self._burst_start_time = self._burst_seconds = 0.0
        self._has_checked_clients = False
        self._sync_count = 0
        self.has_fixed_size = False
        self._history_limit: int | None = None

    @property
    def is_full(self) -> bool:
        return len(self.unwritten) > _MAX_BUFFERED_BYTES

    def append_output(self, output: bytes, *, is_styled_text: bool) -> None:
        if is_styled_text and (self._deferred_chunks or len(output) >= _BURST_BYTES):
            self._defer_text(output)
        else:
            self._release_deferred_text()
            self.unwritten += output

    def write_available(self) -> None:
        if self.deferral_deadline and time.monotonic() >= self.deferral_deadline:
            self._release_deferred_text()
        if self.unwritten:
            with suppress(BlockingIOError):
                del self.unwritten[: os.write(self.fd, self.unwritten[:_WRITE_BYTES])]

    def read_variables(self, *names: str) -> dict[str, int]:
        """Wait until tmux has parsed all output, and return its numeric format variables."""
        self._sync_count += 1
        marker = f"sync-{os.getpid()}-{self._sync_count}".encode()
        self._release_deferred_text()
        self.unwritten += b"\x1b\\\x1b]7;%s\x07" % marker  # Sets pane_path.
        template = "".join(f"#{{{name}}} " for name in names) + "#{pane_path}"
        deadline = time.monotonic() + _SYNC_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if self.unwritten:
                select.select([], [self.fd], [], _SYNC_TIMEOUT_SECONDS)
                self.write_available()
                continue
            *values, path = self._expand_format(template).split(b" ", len(names))
            if path == marker:
                return {name: int(value) for name, value in zip(names, values, strict=True)}
        raise tmux.TmuxError(f"tmux did not read pane {self.id} in {_SYNC_TIMEOUT_SECONDS} s")

    def set_size(self, columns: int, rows: int) -> None:
        """The size stays until `release_size`."""
        self.read_variables()
        self.run_command("resize-window", "-x", str(columns), "-y", str(rows))
        self.has_fixed_size = True

    def release_size(self) -> None:
        """Let attached tmux clients set the size again."""
        if self.has_fixed_size:
            self.has_fixed_size = False
            self.run_command("set-option", "-wu", "window-size")

    def has_tmux_client(self) -> bool:
        return self._expand_format("#{window_active_clients}") != b"0"

    def run_command(self, command: str, *arguments: str) -> bytes:
        return tmux.run_command(command, "-t", self.id, *arguments)

    def _expand_format(self, template: str) -> bytes:
        """Further lines are the output of a user's hook."""
        return self.run_command("display-message", "-p", template).partition(b"\n")[0]

    def _defer_text(self, text: bytes) -> None:
        now, chunks = time.monotonic(), self._deferred_chunks
        if not chunks:
            self._burst_start_time, self._burst_seconds = now, 0
            self._has_checked_clients = False
        chunks.append((text, line_count := text.count(b"\n")))
        self._deferred_line_count += line_count
        self._deferred_byte_count += len(text)
        # Slower output is no burst. A large burst has longer gaps, while a client catches up.
        self._burst_seconds = min(
            self._burst_seconds + len(text) / _MIN_BURST_BYTES_PER_SECOND, _MAX_DEFERRAL_SECONDS
        )
        self.deferral_deadline = _MIN_GAP_SECONDS + min(
            now + min(self._burst_seconds, _MAX_GAP_SECONDS),
            self._burst_start_time + self._burst_seconds,
        )
        while self._is_beyond_history(self._deferred_line_count - chunks[0][1]):
            dropped_text, line_count = chunks.popleft()
            self._deferred_line_count -= line_count
            self._deferred_byte_count -= len(dropped_text)
            if b"\x1b" in dropped_text:  # It may have ended a style.
                self.unwritten += b"\x1b[m"
        if self._deferred_byte_count > _MAX_BUFFERED_BYTES or self._is_client_waiting(now):
            self._release_deferred_text()

    def _is_client_waiting(self, now: float) -> bool:
        """A tmux client sees nothing of a burst. This checks for one once in each long burst."""
        if (
            self._has_checked_clients
            or now < self._burst_start_time + _MAX_DEFERRAL_SECONDS_WITH_CLIENT
        ):
            return False
        self._has_checked_clients = True
        try:
            return self.has_tmux_client()
        except OSError:
            return False

    def _is_beyond_history(self, line_count: int) -> bool:
        if self._history_limit is None and line_count > HISTORY_LINE_COUNT:
            try:
                self._history_limit = int(self._expand_format("#{history_limit}"))
            except (OSError, ValueError):
                self._history_limit = HISTORY_LINE_COUNT
        return line_count > (self._history_limit or HISTORY_LINE_COUNT) + _MAX_SCREEN_ROWS

    def _release_deferred_text(self) -> None:
        while self._deferred_chunks:
            self.unwritten += self._deferred_chunks.popleft()[0]
        self._deferred_line_count = self._deferred_byte_count = 0
        self.deferral_deadline = None
