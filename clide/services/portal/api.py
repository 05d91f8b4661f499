"""Turns annotated functions into JSON routes. `openapi` describes the same functions."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from clide.lib.auth.users import Role
from clide.util.error_statuses import get_http_status
from clide.util.errors import (
    ClideError,
    InvalidInputError,
    PermissionDeniedError,
    TooLargeError,
    escape_text,
)

MAX_BODY_BYTES = 64 * 1024
# The id of TTYD_USER, even after a rename, and of every client if authentication is off.
PRIMARY_USER_ID = "first"


@dataclass(frozen=True)
class Caller:
    """The authenticated user or token, stored in `scope["caller"]`."""

    user: str
    role: Role
    # Identifies a terminal's owner. Unlike a name, it is never reused.
    id: str


@dataclass(frozen=True)
class Operation:
    """An API route. `handler` may declare `caller`, `request`, `body` and the path parameters."""

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    role: Role = "operator"
    # Whether the handler reads a binary body from `request`.
    takes_bytes: bool = False
    # The body and result types, for a handler that forwards JSON without parsing it.
    passthrough_types: tuple[type | None, type] | None = None
    status: int = 200
    # Optional parameters, which the handler receives as str or None.
    query_parameters: tuple[str, ...] = ()
    # The OpenAPI operationId. It defaults to the handler's name.
    operation_id: str | None = None

    @cached_property
    def type_hints(self) -> dict[str, Any]:
        return get_type_hints(self.handler)

    @property
    def body_and_result_types(self) -> tuple[Any, Any]:
        return self.passthrough_types or (self.type_hints.get("body"), self.type_hints["return"])

    def build_route(self, base_path: str) -> Route:
        return Route(base_path + self.path, self._handle_request, methods=[self.method])

    async def _handle_request(self, request: Request) -> Response:
        try:
            result = await self.handler(**await self._build_arguments(request))
        except ClideError as error:
            return build_error_response(error)
        except ClientDisconnect:
            return build_error_response(
                InvalidInputError("The request was interrupted. Send it again.")
            )
        if result is None:
            return Response(status_code=204)
        return result if isinstance(result, Response) else _build_json_response(result, self.status)

    async def _build_arguments(self, request: Request) -> dict[str, Any]:
        caller: Caller = request.scope["caller"]
        if self.role == "operator" and caller.role != "operator":
            raise PermissionDeniedError("A viewer has read-only access. Ask an operator.")
        available = {"caller": caller, "request": request, **request.path_params}
        available |= {name: request.query_params.get(name) for name in self.query_parameters}
        if "body" in self.type_hints:
            available["body"] = await _read_json_body(request, self.type_hints["body"])
        return {name: available[name] for name in self.type_hints if name != "return"}


class _LengthRequiredError(InvalidInputError):
    code = "length_required"


class Failure(msgspec.Struct):
    """`error` is one line with the cause and the fix. `code` is stable, and implies the status."""

    error: str
    code: str


def build_error_response(error: ClideError) -> Response:
    return _build_json_response(
        Failure(escape_text(str(error)), error.code), get_http_status(error)
    )


def encode_json(value: object) -> str:
    """Return ASCII JSON: the agent's text may contain a lone surrogate, which is invalid UTF-8."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def get_content_length(request: Request, max_bytes: int, too_large_message: str) -> int:
    """Return Content-Length. A chunked body is rejected, since the header would not bound it."""
    if "transfer-encoding" in request.headers or "content-length" not in request.headers:
        raise _LengthRequiredError("The body's size is unknown. Send Content-Length.")
    size = int(request.headers["content-length"])
    if size > max_bytes:
        raise TooLargeError(too_large_message)
    return size


def _build_json_response(value: object, status: int) -> Response:
    return Response(encode_json(value), status, media_type="application/json")


async def _read_json_body(request: Request, body_type: type) -> object:
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > MAX_BODY_BYTES:
            raise TooLargeError(f"The body is over {MAX_BODY_BYTES} bytes. Send less.")
    try:
        return msgspec.json.decode(received, type=body_type)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        cause = str(error)[:200]
        raise InvalidInputError(f"Invalid request body ({cause}). See api/openapi.json.") from None
