"""The request and response bodies of the task API. The OpenAPI document is generated from them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

_ShortText = Annotated[str, Meta(max_length=4096)]
State = Literal["queued", "running", "done", "failed", "stopped", "interrupted"]


class Attachment(Struct, forbid_unknown_fields=True):
    filename: _ShortText
    data: Annotated[str, Meta(extra_json_schema={"contentEncoding": "base64"})]


class NewTask(Struct, forbid_unknown_fields=True):
    """`agent` and `mode` default to the operator's settings.

    `path` is a directory in /workspace.
    """

    prompt: str
    attachments: list[Attachment] = []
    agent: _ShortText | None = None
    mode: _ShortText | None = None
    path: _ShortText = ""


class TaskPost(Struct):
    """Text, or a file. `file` is the number by which to download it."""

    text: str | None = None
    file: int | None = None
    filename: str | None = None
    size: int | None = None


class RefusedTool(Struct):
    """A permission that the agent requested. `mode` is one that would have allowed it."""

    tool: str
    detail: str
    mode: str | None
    advice: str


class Task(Struct):
    """`result`, `posts` and each `tool` and `detail` are the agent's text. `time` is Unix time."""

    id: str
    state: State
    user: str
    agent: str
    mode: str
    path: str
    time: float
    result: str | None = None
    problem: str | None = None
    seconds: float | None = None
    cost_usd: float | None = None
    posts: list[TaskPost] = []
    refused: list[RefusedTool] = []
