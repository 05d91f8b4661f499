"""The methods of the chat service's task socket, for the portal and `clide run`.

A request line or result line is followed by a body of as many bytes as its `size`. A task travels
as a body, so that the portal can stream it without parsing it.
"""

from typing import NamedTuple, TypedDict

from clide.ipc.protocol import Method
from clide.util.errors import InvalidInputError
from clide.util.sizes import MIB

# Fits the maximum attachments in base64, with line breaks and JSON escapes.
MAX_BODY_BYTES = 75 * MIB
MAX_PROMPT_LENGTH = 100_000
MAX_WAIT_SECONDS = 60
CHUNK_BYTES = 1 << 16


class SubmitParams(NamedTuple):
    user: str
    size: int


class ShowParams(NamedTuple):
    id: str
    wait_seconds: int


class TaskParams(NamedTuple):
    id: str


class FileParams(NamedTuple):
    id: str
    number: str


class BodyHeader(TypedDict):
    size: int
    # None if the body is a task, as JSON.
    filename: str | None


SUBMIT = Method("submit", SubmitParams, BodyHeader)
# Submits a task and waits for its end. The task is stopped if the client closes its side.
FOLLOW = Method("follow", SubmitParams, BodyHeader)
SHOW = Method("show", ShowParams, BodyHeader)
STOP = Method("stop", TaskParams, BodyHeader)
DELETE = Method("delete", TaskParams, BodyHeader)
GET_FILE = Method("get_file", FileParams, BodyHeader)


def validate_prompt(prompt: str) -> None:
    if not prompt.strip():
        raise InvalidInputError("The prompt is empty. Say what the agent is to do.")
    if len(prompt) > MAX_PROMPT_LENGTH:
        raise InvalidInputError(
            f"The prompt is over {MAX_PROMPT_LENGTH:,} characters. Attach it as a file."
        )
