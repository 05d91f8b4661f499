"""An X server of the test's own, with its clipboard, and images to put on it."""

import os
import secrets
import struct
import subprocess
import zlib
from contextlib import contextmanager
from functools import partial

from clide.host.verify.waiting import wait_until


def create_png():
    """Return a 16 by 16 image with random pixels."""

    def encode_chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    rows = b"".join(b"\0" + secrets.token_bytes(48) for _ in range(16))
    header = b"IHDR" + struct.pack(">IIBBBBB", 16, 16, 8, 2, 0, 0, 0)
    chunks = (header, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(encode_chunk, chunks))


class Clipboard:
    def __init__(self, display):
        self.variables = {"DISPLAY": display, "WAYLAND_DISPLAY": ""}

    def copy_content(self, content, media_type="image/png"):
        """xclip stays in the background until another owner or the server's exit ends it."""
        command = ["xclip", "-selection", "clipboard", "-target", media_type]
        environment = os.environ | self.variables
        run_xclip = partial(subprocess.run, env=environment, stderr=subprocess.DEVNULL)
        run_xclip(command, input=content, stdout=subprocess.DEVNULL, check=True)
        wait_until(lambda: run_xclip([*command, "-out"], stdout=subprocess.PIPE).stdout == content)


@contextmanager
def open_clipboard():
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "8x8x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Clipboard(f":{int(server.stdout.readline())}")
        finally:
            server.terminate()
