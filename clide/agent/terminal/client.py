"""One browser or script that is attached to a `clide-pty`."""

import os
import socket
import time
from collections import deque
from contextlib import suppress

from clide.ipc.terminal import DETACHED, FrameDecoder, encode_data_frames, encode_frame

# With more unsent output than this, a client slows the program, unless another one keeps up.
_HIGH_WATERMARK_BYTES = 512 * 1024
# Beyond either limit, its output is dropped, and it gets a snapshot once it reads again.
MAX_STALL_SECONDS = 1
_MAX_UNSENT_BYTES = 8 * 1024 * 1024
_READ_BYTES = 64 * 1024


class Client:
    """`connection` is from `clide-terminal`, and `fd` is ttyd's tty, which carries the frames."""

    def __init__(self, connection: socket.socket, fd: int, session: str, action: str) -> None:
        os.set_blocking(fd, False)
        os.set_inheritable(fd, False)
        self.connection, self.fd, self.session = connection, fd, session
        self.is_read_only = action == "watch"
        self.size: tuple[int, int] | None = None
        self.foreground: str | None = None
        self.background: str | None = None
        self.windows_json = b""
        self.bell_indexes: set[int] | None = None
        # The lines of history in a snapshot that it did not request. None until its first request.
        self.history_line_count: int | None = None
        self.requested_line_count: int | None = None
        self.is_synchronized = False
        self.is_detached = False
        self.is_input_blocked = False
        self._decoder = FrameDecoder()
        self._frames: deque[bytes] = deque()
        self._current_frame = memoryview(b"")
        # The unsent part of a snapshot, which does not count against the limits.
        self._allowance_bytes = 0
        self._unsent_bytes = 0
        self._stalled_since: float | None = None

    @property
    def has_unsent_frames(self) -> bool:
        return bool(self._current_frame or self._frames)

    @property
    def needs_snapshot(self) -> bool:
        has_missed_output = self.history_line_count is not None and not self.is_synchronized
        return self.requested_line_count is not None or has_missed_output

    @property
    def is_stalled(self) -> bool:
        return self._stalled_since is not None

    def receive_messages(self) -> list[bytes]:
        try:
            data = os.read(self.fd, _READ_BYTES)
        except BlockingIOError:
            return []
        if not data:
            raise ConnectionResetError
        return self._decoder.decode_messages(data)

    def queue_message(self, command: bytes, payload: bytes = b"") -> None:
        self._queue_frames([encode_frame(command, payload)])

    def queue_snapshot(self, output: bytes) -> None:
        self._queue_frames(encode_data_frames(output))
        self._allowance_bytes = self._unsent_bytes
        self.is_synchronized = True

    def queue_output(self, frames: list[bytes]) -> None:
        if not self.is_synchronized:
            return
        self._queue_frames(frames)
        backlog_bytes = self._unsent_bytes - self._allowance_bytes
        if backlog_bytes > _MAX_UNSENT_BYTES:
            self.drop_output()
        elif backlog_bytes > _HIGH_WATERMARK_BYTES and not self.is_stalled:
            self._stalled_since = time.monotonic()

    def detach(self) -> None:
        """The unsent frames stay, since the last one tells the portal to reconnect."""
        self.queue_message(DETACHED)
        self.is_detached, self.is_synchronized, self._stalled_since = True, False, None

    def drop_stalled_output(self) -> None:
        if self._stalled_since and time.monotonic() - self._stalled_since >= MAX_STALL_SECONDS:
            self.drop_output()

    def drop_output(self) -> None:
        self._frames.clear()
        self._unsent_bytes, self._allowance_bytes = len(self._current_frame), 0
        self._stalled_since = None
        self.is_synchronized = False

    def write_available(self) -> None:
        with suppress(BlockingIOError):
            while self.has_unsent_frames:
                frame = self._current_frame or memoryview(self._frames.popleft())
                self._current_frame = frame
                byte_count = os.write(self.fd, frame)
                self._current_frame = frame[byte_count:]
                self._unsent_bytes -= byte_count
                self._allowance_bytes = max(0, self._allowance_bytes - byte_count)
                if self._current_frame:  # The tty is full.
                    break
        if self._unsent_bytes - self._allowance_bytes < _HIGH_WATERMARK_BYTES // 2:
            self._stalled_since = None

    def close(self) -> None:
        self.connection.close()
        os.close(self.fd)

    def _queue_frames(self, frames: list[bytes]) -> None:
        self._frames += frames
        self._unsent_bytes += sum(map(len, frames))
