"""Parses the body of a task submission. Blocking."""

import binascii

import msgspec

from clide.ipc.task_schemas import Attachment, NewTask
from clide.ipc.tasks import validate_prompt
from clide.lib.chat.attachment_limits import validate_attachment_sizes
from clide.util.errors import InvalidInputError, quote_text


def parse_submission(body: bytearray) -> tuple[NewTask, list[tuple[str, bytes]]]:
    """Clears `body` and the task's attachments, so that only one copy of the data remains."""
    try:
        new_task = msgspec.json.decode(body, type=NewTask)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        error_message = str(error)[:200]
        raise InvalidInputError(
            f"Invalid request body ({error_message}). See api/openapi.json."
        ) from None
    body.clear()
    validate_prompt(new_task.prompt)
    validate_attachment_sizes([0] * len(new_task.attachments))
    files = [
        (attachment.filename, _decode_attachment(attachment)) for attachment in new_task.attachments
    ]
    new_task.attachments.clear()
    return new_task, files


def _decode_attachment(attachment: Attachment) -> bytes:
    encoded = attachment.data.replace("\r", "").replace("\n", "")  # `base64` wraps its lines.
    try:
        return binascii.a2b_base64(encoded, strict_mode=True)
    except ValueError:
        raise InvalidInputError(
            f"The data of {quote_text(attachment.filename)} is not base64."
            " Use the standard alphabet, with padding."
        ) from None
