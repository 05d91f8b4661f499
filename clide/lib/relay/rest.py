"""The relay's REST routes and server-sent events."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from clide.lib.relay import audit, requests
from clide.lib.relay.callers import Caller
from clide.lib.relay.core import RelayCore, ResponseBody
from clide.lib.relay.errors import RelayError
from clide.util.error_statuses import get_http_status


async def cancel_on_disconnect(
    request: Request, pending_response: Awaitable[ResponseBody]
) -> ResponseBody:
    """Cancel a long poll when its HTTP client disconnects, which releases its slot."""

    async def wait_for_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        timeout.reschedule(0)

    try:
        async with asyncio.timeout(None) as timeout:
            disconnect_task = asyncio.create_task(wait_for_disconnect())
            try:
                return await pending_response
            finally:
                disconnect_task.cancel()
    except TimeoutError:
        raise RelayError("timeout", "The connection closed. Wait again.", 1) from None


PATH_PREFIX = "/api/relay"
CALLER_SCOPE_KEY = "relay.caller"
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}

Operation = Callable[[Caller, Any], Awaitable[ResponseBody]]


def build_read_routes(core: RelayCore) -> list[Route]:
    return [
        _build_route("GET", "/channels", core.list_channels, requests.RequestModel),
        _build_route(
            "GET", "/channels/{channel}/messages", core.receive_messages, requests.ReceiveRequest
        ),
        Route(f"{PATH_PREFIX}/events", _EventStreamEndpoint(core), methods=["GET"]),
    ]


def build_agent_routes(core: RelayCore) -> list[Route]:
    return [
        _build_route(
            "POST", "/channels/{channel}/messages", core.send_message, requests.SendRequest
        ),
        _build_route(
            "DELETE", "/channels/{channel}/messages", core.clear_channel, requests.ChannelRequest
        ),
        _build_route(
            "GET", "/channels/{channel}/wait", core.wait_for_messages, requests.WaitRequest
        ),
        _build_route(
            "POST", "/channels/{channel}/ack", core.acknowledge_message, requests.AckRequest
        ),
        _build_route("GET", "/status", core.get_status, requests.RequestModel),
        _build_route("GET", "/ping", core.get_health, requests.RequestModel),
    ]


def build_router(routes: list[Route]) -> Router:
    async def raise_not_found(scope: Scope, receive: Receive, send: Send) -> None:
        raise RelayError("not_found", f"Path not found. Use /mcp, or {PATH_PREFIX}/channels.")

    return Router(routes, redirect_slashes=False, default=raise_not_found)


def build_json_response(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, _HEADERS, "application/json")


def build_error_response(error: RelayError, body: object = None) -> Response:
    response = build_json_response(body or error.to_dict(), get_http_status(error))
    if error.retry_after:
        response.headers["retry-after"] = str(error.retry_after)
    if error.code == "unauthorized":
        response.headers["www-authenticate"] = "Bearer"
    return response


def _build_route(
    method: str, path: str, operation: Operation, request_type: type[requests.RequestModel]
) -> Route:
    async def handle_request(request: Request) -> Response:
        parsed_request = requests.parse_request(await _read_arguments(request), request_type)
        pending_response = operation(request.scope[CALLER_SCOPE_KEY], parsed_request)
        if request_type is requests.WaitRequest:
            pending_response = cancel_on_disconnect(request, pending_response)
        return build_json_response(await pending_response)

    return Route(PATH_PREFIX + path, handle_request, methods=[method])


async def _read_arguments(request: Request) -> dict[str, Any]:
    arguments: dict[str, Any] = dict(request.query_params)
    if "latest" in arguments:
        if arguments.keys() != {"latest"}:
            raise RelayError("invalid", "latest excludes other parameters. Remove them.")
        arguments = {"limit": arguments["latest"]}
    if request.method == "POST":
        try:
            arguments |= msgspec.json.decode(await request.body(), type=dict[str, Any])
        except (msgspec.DecodeError, ValueError):
            raise RelayError("invalid", "The body is not a JSON object. Send one.") from None
    if any(arguments.get(name, value) != value for name, value in request.path_params.items()):
        raise RelayError("invalid", "The channel differs from the path's. Set it in the path only.")
    return arguments | request.path_params


class _EventStreamEndpoint:
    def __init__(self, core: RelayCore) -> None:
        self._core = core

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def generate_body() -> AsyncIterator[bytes]:
            yield b": open\n\n"
            with suppress(RelayError):  # The client gets the error when it reconnects.
                async for records in batches:
                    yield b"".join(map(_format_event, records)) or b": alive\n\n"

        async with aclosing(self._core.stream_events(scope[CALLER_SCOPE_KEY])) as batches:
            await anext(batches, None)  # Raises a rejection before the status is sent.
            await StreamingResponse(generate_body(), 200, _HEADERS, "text/event-stream")(
                scope, receive, send
            )


def _format_event(record: audit.AuditRecord) -> bytes:
    event = {
        "type": record.action,
        "channel": record.channel,
        "seq": record.seq,
        "sender": record.actor,
        "timestamp": audit.format_timestamp(record.time),
    }
    return b"event: %s\ndata: %s\n\n" % (record.action.encode(), msgspec.json.encode(event))
