"""The relay copies the terminal's input unchanged."""

import os
import threading

import pytest

from clide.host.cli.paste import input_relay
from clide.host.cli.paste.key_detector import PASTE_END, PASTE_START


@pytest.mark.parametrize("is_blocking", [True, False])
def test_large_paste_with_paste_keys_is_copied_unchanged(monkeypatch, tmp_path, is_blocking):
    paste = PASTE_START + bytes(range(256)) * 4096 + PASTE_END
    read_fd, write_fd = os.pipe()
    os.set_blocking(read_fd, is_blocking)
    monkeypatch.setattr(input_relay, "_STDIN", read_fd)

    def write_paste():
        with open(write_fd, "wb") as terminal:
            terminal.write(paste)

    threading.Timer(0.1, write_paste).start()
    with (tmp_path / "output").open("wb") as output:
        input_relay.InputRelay(None, None, output.fileno()).run()
    os.close(read_fd)
    assert (tmp_path / "output").read_bytes() == paste
