"""Recognizes the paths that a terminal types when image files are dropped on it."""

import os
import re
import shlex
from pathlib import Path
from urllib.parse import unquote

from clide.host.cli import process
from clide.host.cli.paste import clipboard
from clide.host.cli.paste.images import MAX_IMAGE_BYTES, SUFFIXES, Image, create_image
from clide.util.errors import InvalidInputError

MAX_FILE_COUNT = 10
# A drop may also focus the window.
_DROP = re.compile(
    rb"(?:\x1b\[I)?(?:\x1b\[200~)?([^\x00-\x09\x0b\x0c\x0e-\x1f]{5,})(?:\x1b\[201~)?(?:\x1b\[I)?"
)


def find_image_paths(chunk: bytes) -> list[Path]:
    """Return the real paths, or none unless `chunk` consists of absolute paths of image files."""
    if not (match := _DROP.fullmatch(chunk)):
        return []
    text = os.fsdecode(match[1]).strip()
    if not text.rstrip("'\"").lower().endswith(SUFFIXES):
        return []
    # Some terminals do not quote a path, and Windows' backslashes are no escapes.
    for tokens in ([text.strip('"')], _split_words(text)):
        paths = [_find_image_path(token) for token in tokens[: MAX_FILE_COUNT + 1]]
        if 0 < len(paths) <= MAX_FILE_COUNT and all(paths):
            return list(filter(None, paths))
    return []


def read_image(path: Path) -> Image:
    """`path` is the real path that the user has confirmed."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        # The agent can replace a directory of the project with a symlink at any time.
        if path.resolve() != path or not os.path.samestat(os.fstat(file.fileno()), path.lstat()):
            raise InvalidInputError("The file was replaced. Drop it again.")
        return create_image(path.stem, file.read(MAX_IMAGE_BYTES + 1) or b"")


def _split_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []


def _find_image_path(token: str) -> Path | None:
    if token.startswith("file:///"):
        token = unquote(token.removeprefix("file://"), errors="surrogateescape")
    elif clipboard.is_wsl() and re.match(r"[A-Za-z]:\\", token):
        token = process.capture_output(["wslpath", "-u", token]).stdout.strip()
    is_image = token.startswith("/") and token.lower().endswith(SUFFIXES) and os.path.isfile(token)
    return Path(token).resolve() if is_image else None
