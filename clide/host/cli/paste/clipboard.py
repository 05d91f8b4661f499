"""Reads an image from the host's clipboard, with the host's own programs. Never reads text."""

import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence

from clide.host.cli.paste.images import MAX_IMAGE_BYTES, Image, create_image
from clide.util.errors import OperationTimeoutError, PrerequisiteError

TIMEOUT_SECONDS = 10
_MEDIA_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif")
# With room for hexadecimal output.
_MAX_OUTPUT_BYTES = 2 * MAX_IMAGE_BYTES + 100
_APPLESCRIPT = "the clipboard as «class PNGf»"
_POWERSHELL_SCRIPT = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing;"
    " $image = [Windows.Forms.Clipboard]::GetImage();"
    " if ($image) { $buffer = New-Object IO.MemoryStream;"
    " $image.Save($buffer, [Drawing.Imaging.ImageFormat]::Png);"
    " $buffer.WriteTo([Console]::OpenStandardOutput()) }"
)


def is_wsl() -> bool:
    return "WSL_DISTRO_NAME" in os.environ


def read_image() -> Image | None:
    """Return None if the clipboard holds no image, or if this session has no clipboard."""
    content = _read_content()
    return create_image("pasted", content) if content else None


def _read_content() -> bytes:
    if sys.platform == "darwin":
        match = re.search(rb"PNGf((?:[0-9A-F]{2})++)", _run_reader("osascript", "-e", _APPLESCRIPT))
        return bytes.fromhex(match[1].decode()) if match else b""
    if is_wsl() and shutil.which("powershell.exe"):
        options = ("-NoProfile", "-NonInteractive", "-Sta", "-Command")
        return _run_reader("powershell.exe", *options, _POWERSHELL_SCRIPT)
    has_wayland, has_x11 = (bool(os.environ.get(name)) for name in ("WAYLAND_DISPLAY", "DISPLAY"))
    if has_wayland and shutil.which("wl-paste"):
        return _read_offered_image(
            ["wl-paste", "--list-types"], ["wl-paste", "--no-newline", "--type"]
        )
    if has_x11 and shutil.which("xclip"):
        command = ["xclip", "-selection", "clipboard", "-out", "-target"]
        return _read_offered_image([*command, "TARGETS"], command)
    if has_wayland or has_x11:
        package = "wl-clipboard" if has_wayland else "xclip"
        raise PrerequisiteError(f"Pasting an image needs {package}. Install it on this machine.")
    return b""


def _read_offered_image(list_command: Sequence[str], read_command: Sequence[str]) -> bytes:
    """List the types first, since some clipboard owners return their text for any type."""
    offered_types = _run_reader(*list_command).decode(errors="replace").split()
    media_type = next((name for name in _MEDIA_TYPES if name in offered_types), None)
    return _run_reader(*read_command, media_type) if media_type else b""


def _run_reader(*command: str) -> bytes:
    """Return at most _MAX_OUTPUT_BYTES. These programs print nothing when they fail."""
    null = subprocess.DEVNULL
    # Not in the project, where the agent could have put a library for it to load.
    with subprocess.Popen(
        command, stdin=null, stdout=subprocess.PIPE, stderr=null, cwd="/"
    ) as child:
        assert child.stdout
        timer = threading.Timer(TIMEOUT_SECONDS, child.kill)
        timer.start()
        output = child.stdout.read(_MAX_OUTPUT_BYTES)
        is_truncated = len(output) == _MAX_OUTPUT_BYTES
        if is_truncated:
            child.kill()
        child.wait()
        timer.cancel()
    if child.returncode < 0 and not is_truncated:
        raise OperationTimeoutError(
            f"{command[0]} did not finish within {TIMEOUT_SECONDS} s. Copy the image again."
        )
    return output
