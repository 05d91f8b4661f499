"""The images that may be sent to the box."""

import re
from typing import NamedTuple

from clide.util.errors import InvalidInputError, LimitExceededError
from clide.util.sizes import MIB

MAX_IMAGE_BYTES = 20 * MIB
_SIGNATURES = {
    ".png": rb"\x89PNG\r\n\x1a\n",
    ".jpg": rb"\xff\xd8\xff",
    ".gif": rb"GIF8[79]a",
    ".webp": rb"(?s)RIFF....WEBP",
}
SUFFIXES = (*_SIGNATURES, ".jpeg")


class Image(NamedTuple):
    name: str
    content: bytes


def create_image(stem: str, content: bytes) -> Image:
    """The signature of `content` decides the suffix."""
    if len(content) > MAX_IMAGE_BYTES:
        raise LimitExceededError(
            f"The image is over {MAX_IMAGE_BYTES // MIB} MiB. Copy it into the project instead."
        )
    for suffix, signature in _SIGNATURES.items():
        if re.match(signature, content):
            return Image(stem + suffix, content)
    raise InvalidInputError("That is not a PNG, JPEG, GIF or WebP image. Convert it first.")
