"""A child process of the runner, with non-blocking pipes."""

import os
import select
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal

StreamName = Literal["output", "errors", "chat"]
_CHUNK_BYTES = 1 << 16
# A pipe's maximum capacity. More data would come from a process that the child left running.
_MAX_FINAL_CHUNK_BYTES = 1 << 20


class ChildProcess:
    def __init__(self, exec_program: Callable[[], object]) -> None:
        """`exec_program` runs in a fork, which saves the launcher from starting an interpreter."""
        (stdin, self._input_fd), (output_fd, stdout), (error_fd, stderr) = (
            os.pipe() for _ in range(3)
        )
        self._pid = os.fork()
        if not self._pid:
            _exec_in_child(exec_program, stdin, stdout, stderr)
        for fd in (stdin, stdout, stderr):
            os.close(fd)
        for fd in (self._input_fd, output_fd, error_fd):
            os.set_blocking(fd, False)
        self._output_streams: dict[int, StreamName] = {output_fd: "output", error_fd: "errors"}
        self._input_buffer, self._is_input_complete, self._is_input_open = bytearray(), False, True
        self.exit_status = 0

    def write_input(self, data: bytes) -> None:
        self._input_buffer += data

    def close_input(self) -> None:
        self._is_input_complete = True

    def read_chunks(self) -> Iterator[tuple[StreamName, bytes]]:
        """Yield until the child exits, even if one of its descendants keeps the pipes open."""
        pid_fd = os.pidfd_open(self._pid)
        streams: dict[int, StreamName] = {0: "chat", **self._output_streams}
        while True:
            self._flush_input()
            write_fds = [self._input_fd] if self._input_buffer and self._is_input_open else []
            readable_fds = select.select([pid_fd, *streams], write_fds, [])[0]
            if pid_fd in readable_fds:
                break
            for fd in readable_fds:
                if chunk := os.read(fd, _CHUNK_BYTES):
                    yield streams[fd], chunk
                else:
                    del streams[fd]
        for fd, stream_name in self._output_streams.items():
            with suppress(BlockingIOError):
                yield stream_name, os.read(fd, _MAX_FINAL_CHUNK_BYTES)
        self.exit_status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])

    def _flush_input(self) -> None:
        if not self._is_input_open:
            return
        try:
            del self._input_buffer[: os.write(self._input_fd, self._input_buffer)]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._input_buffer.clear()
        if self._is_input_complete and not self._input_buffer:
            os.close(self._input_fd)
            self._is_input_open = False


def _exec_in_child(exec_program: Callable[[], object], *stdio_fds: int) -> None:
    try:
        for target_fd, fd in enumerate(stdio_fds):
            os.dup2(fd, target_fd)
        # Python ignores these signals, and exec would preserve that.
        for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(signal_number, signal.SIG_DFL)
        exec_program()
    except Exception as error:
        os.write(2, f"clide: {error}\n".encode(errors="replace"))
    finally:
        os._exit(1)
