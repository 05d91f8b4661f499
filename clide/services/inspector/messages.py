"""The types that the inspector's connections and its handlers share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from multidict import CIMultiDict

from clide.policy.allowlist import Policy

# The method of a client's WebSocket message. The upgrade request itself is a GET.
WEBSOCKET = "WEBSOCKET"


@dataclass
class Request:
    """`path` and `query` are as sent. `body` has had its Content-Encoding removed."""

    method: str
    host: str
    port: int
    path: str
    query: str
    headers: CIMultiDict[str]
    body: bytes


@dataclass
class Response:
    status: int
    headers: CIMultiDict[str]
    body: bytes


class DenialError(Exception):
    """`reason` is from `clide.policy.reasons`. `detail` names the field and the fix.

    Only the client gets `detail`, so it may quote the body. The audit log gets `reason`, `field`
    and `required_entry`, the allowlist entry that would allow the request.
    """

    def __init__(
        self,
        reason: str,
        detail: str,
        *,
        field: str = "",
        required_entry: str = "",
        status: int = 403,
    ) -> None:
        super().__init__(f"{reason}; {detail}")
        self.reason, self.field = reason, field
        self.required_entry, self.status = required_entry, status


class Context(Protocol):
    @property
    def policy(self) -> Policy: ...

    async def send_subrequest(self, request: Request) -> Response:
        """Send `request` to the same host through the gateway, and buffer the decoded response.

        The gateway applies the allowlist and replaces the placeholder key. No handler is called.
        """


def _create_default_error(text: str, status: int) -> tuple[int, object]:
    return status, {"message": text}


@dataclass(frozen=True)
class Handler:
    # Raises DenialError, or returns a response for the client, or None to forward the request.
    inspect_request: Callable[[Request, Context], Awaitable[Response | None]]
    # Maps a denial's text and status to the status, and JSON or bytes, that clients display.
    create_error: Callable[[str, int], tuple[int, object]] = _create_default_error
    # Called before `inspect_request`, which therefore evaluates what is forwarded.
    rewrite_body: Callable[[Request], Awaitable[bytes]] | None = None
    # The body may be cut off after `http1.PREFIX_BYTES`. The rest is streamed after the verdict.
    reads_only_prefix: bool = False
