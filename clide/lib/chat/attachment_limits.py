"""Attachment limits for one message or task. The portal and `clide run` also enforce them."""

from collections.abc import Sequence

from clide.util.errors import InvalidInputError
from clide.util.sizes import MIB

MAX_FILE_COUNT = 20
MAX_ATTACHMENT_BYTES = 50 * MIB
MAX_ZIP_MEMBER_COUNT = 5000
MAX_EXTRACTED_BYTES = 200 * MIB
MAX_ZIP_PATH_DEPTH = 32
MAX_DUPLICATE_NAME_COUNT = 1000
# The total for all conversations and tasks.
MAX_INBOX_BYTES = 2048 * MIB


def validate_attachment_sizes(sizes: Sequence[int]) -> None:
    if len(sizes) > MAX_FILE_COUNT:
        raise InvalidInputError(
            f"Cannot attach over {MAX_FILE_COUNT} files. Send fewer, or put them in a zip."
        )
    if sum(sizes) > MAX_ATTACHMENT_BYTES:
        raise InvalidInputError(
            f"The attachments total over {MAX_ATTACHMENT_BYTES // MIB} MiB. Copy them into the"
            " project instead."
        )
