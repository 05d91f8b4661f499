"""Copies the terminal's input to `docker exec`, and replaces a pasted image with its path.

Output does not pass through here: the client writes to the terminal itself.
"""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from clide.host.cli import process
from clide.host.cli.box import Box
from clide.host.cli.paste import clipboard, dropped_files, key_detector
from clide.host.cli.paste.images import Image
from clide.host.cli.paste.key_detector import PASTE_END, PASTE_START, KeyDetector
from clide.runtime import accounts
from clide.util import console
from clide.util.errors import ClideError, StorageError, escape_text, quote_text

_STDIN, _STDOUT = 0, 1
_READ_BYTES = 16384
_PROMPT_TIMEOUT_SECONDS = 60
# Ends any open sequence and synchronized update, saves the cursor, and resets the attributes.
_PROMPT_START = "\x18\x1b\\\x1b[?2026l\x1b7\x1b[H\x1b(B\x0f\x1b[?7h\x1b[0;7m\x1b[2K"
_PROMPT_END = "\x1b[0m\x1b8"
_REDRAW_SCRIPT = "tmux list-clients -F '#{client_name}' | xargs -rn1 tmux refresh-client -t"


@contextmanager
def start_client(command: Sequence[str], box: Box) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command` with a pseudo-terminal as its stdin. Not for Windows."""
    import termios
    import tty

    master_fd, slave_fd = os.openpty()
    tty.setraw(slave_fd)
    termios.tcsetwinsize(master_fd, termios.tcgetwinsize(_STDIN))
    original_mode = termios.tcgetattr(_STDIN)
    tty.setraw(_STDIN, termios.TCSANOW)
    try:
        client = subprocess.Popen(command, stdin=slave_fd)
        os.close(slave_fd)

        def copy_window_size(*_: object) -> None:
            """Podman reads the size from stdin."""
            with suppress(termios.error):
                termios.tcsetwinsize(master_fd, termios.tcgetwinsize(_STDIN))
            client.send_signal(signal.SIGWINCH)

        signal.signal(signal.SIGWINCH, copy_window_size)
        threading.Thread(target=InputRelay(box, client, master_fd).run, daemon=True).start()
        yield client
    finally:
        with suppress(termios.error):  # The terminal has closed.
            termios.tcsetattr(_STDIN, termios.TCSANOW, original_mode)


class InputRelay:
    def __init__(self, box: Box, client: subprocess.Popen[bytes], client_fd: int) -> None:
        self._box, self._client, self._client_fd = box, client, client_fd
        self._detector = KeyDetector()

    def run(self) -> None:
        with suppress(OSError):  # The terminal or the client has closed.
            while chunk := _read_chunk():
                if self._detector.record_chunk(chunk, time.monotonic()):
                    chunk = self._replace_images(chunk)
                while chunk:
                    chunk = chunk[os.write(self._client_fd, chunk) :]

    def _replace_images(self, chunk: bytes) -> bytes:
        try:
            paths = [self._upload_image(image) for image in self._read_images(chunk)]
        except (ClideError, OSError) as error:
            self._prompt_for_key(f"{console.describe_error(error)} Press any key.")
            return b""
        # An agent recognizes an image only if its path is the whole paste.
        return b"".join(PASTE_START + path + PASTE_END + b" " for path in paths) or chunk

    def _read_images(self, chunk: bytes) -> list[Image]:
        if key_detector.is_paste_key(chunk, accepts_alt=clipboard.is_wsl()):
            return list(filter(None, [clipboard.read_image()]))
        if paths := dropped_files.find_image_paths(chunk):
            # The box can put a path on the clipboard, and pasting that looks like a drop.
            names = ", ".join(quote_text(str(path), 300) for path in paths)
            if self._prompt_for_key(f"Send {names} to the box? [y/N]") in (b"y", b"Y"):
                return list(map(dropped_files.read_image, paths))
        return []

    def _upload_image(self, image: Image) -> bytes:
        """Return its path in the box."""
        arguments = ("clide-helper", "store-upload", image.name, str(len(image.content)))
        command = self._box.build_exec_command(*arguments, user=accounts.PORTAL_USER, stdin=True)
        result = subprocess.run(command, input=image.content, capture_output=True, check=False)
        if result.returncode:
            cause = process.get_last_line(result.stderr.decode(errors="replace"))
            raise StorageError(f"The image was not sent. {escape_text(cause)}")
        return result.stdout.strip()

    def _prompt_for_key(self, message: str) -> bytes:
        """The client is stopped meanwhile, so that the box cannot overwrite `message`."""
        self._client.send_signal(signal.SIGSTOP)
        try:
            time.sleep(key_detector.MIN_PAUSE_SECONDS)  # Its last write may be in progress.
            text = f"{_PROMPT_START}clide: {message}{_PROMPT_END}"
            os.write(_STDOUT, text.encode(sys.stdout.encoding, "backslashreplace"))
            return self._read_key()
        finally:
            self._client.send_signal(signal.SIGCONT)
            redraw = self._box.build_exec_command("clide-enter", "sh", "-c", _REDRAW_SCRIPT)
            process.capture_output(redraw)

    def _read_key(self) -> bytes:
        """Skip replies and the reports of the mouse and the focus. Return b"" at the timeout."""
        deadline = time.monotonic() + _PROMPT_TIMEOUT_SECONDS
        while _wait_for_input(deadline - time.monotonic()) and (chunk := _read_chunk()):
            is_new_input = self._detector.record_chunk(chunk, time.monotonic())
            if is_new_input and (chunk == b"\x1b" or not chunk.startswith(b"\x1b")):
                return chunk
        return b""


def _read_chunk() -> bytes:
    """A short paste is returned whole, even if the terminal writes it in parts."""
    select.select([_STDIN], [], [])  # Another program may have left the terminal non-blocking.
    chunk = os.read(_STDIN, _READ_BYTES)
    while (
        PASTE_START in chunk
        and PASTE_END not in chunk
        and len(chunk) < _READ_BYTES
        and _wait_for_input(key_detector.MIN_PAUSE_SECONDS)
        and (rest := os.read(_STDIN, _READ_BYTES))
    ):
        chunk += rest
    return chunk


def _wait_for_input(timeout_seconds: float) -> bool:
    return bool(select.select([_STDIN], [], [], max(0, timeout_seconds))[0])
