"""Authenticates an HTTP request and limits its body, before anything parses it."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from urllib.parse import unquote

from starlette.requests import Request
from starlette.types import Message, Receive, Scope

from clide.lib.auth import token_format
from clide.lib.auth.rate_limiter import RateLimiter
from clide.lib.http.origins import is_same_origin, is_trusted_host
from clide.lib.http.request_info import Network, RequestInfo
from clide.lib.relay import limits
from clide.lib.relay.callers import Caller, CallerRegistry
from clide.lib.relay.core import RelayCore
from clide.lib.relay.errors import RelayError
from clide.util.errors import quote_text

MAX_AUTH_FAILURES, AUTH_FAILURE_WINDOW_SECONDS = 20, 60


class RelayAuthenticator:
    def __init__(
        self,
        core: RelayCore,
        callers: CallerRegistry,
        trusted_hosts: Sequence[str],
        proxies: Sequence[Network] = (),
        on_rejection: Callable[[RequestInfo, str], None] = lambda *_: None,
    ) -> None:
        self._proxies, self._on_rejection = proxies, on_rejection
        self._core, self._callers = core, callers
        self._trusted_hosts = tuple(host.lower() for host in trusted_hosts)
        self._failure_limiter = RateLimiter(MAX_AUTH_FAILURES, AUTH_FAILURE_WINDOW_SECONDS)

    async def authenticate_request(self, scope: Scope) -> Caller:
        request = RequestInfo.from_scope(scope, self._proxies)
        try:
            self._validate_host_and_origin(request)
            if token_format.contains_token(scope["path"] + unquote(scope["query_string"])):
                raise RelayError("invalid", "The URL contains a token. Send it as a Bearer header.")
            return self._identify_caller(request)
        except RelayError as error:
            reason = str(error).split(". ")[0]
            self._on_rejection(request, reason)
            await self._core.record_rejection(f"address:{request.client_network}", None, reason)
            raise

    def _validate_host_and_origin(self, request: RequestInfo) -> None:
        target = request.target_origin
        if target is None or not is_trusted_host(target.host, self._trusted_hosts):
            name = quote_text(target.host if target else request.host_header)
            message = f"Untrusted host {name}. Add it to the relay's trusted hosts."
            raise RelayError("forbidden", message)
        if request.is_cross_origin or not (
            request.origin is None
            or is_same_origin(
                request.origin, request.scheme, request.host_header, self._trusted_hosts
            )
        ):
            raise RelayError(
                "forbidden", "Cross-origin requests are denied. Send no Origin header."
            )

    def _identify_caller(self, request: RequestInfo) -> Caller:
        """A valid token bypasses the lockout: it cannot be guessed, and agents share addresses."""
        try:
            return self._callers.identify_caller(request.bearer_token)
        except RelayError:
            now = time.monotonic()
            if lockout_seconds := math.ceil(
                self._failure_limiter.get_lockout_seconds(request.client_network, now)
            ):
                raise RelayError(
                    "limit", "Too many invalid tokens. Send a valid one.", lockout_seconds
                ) from None
            self._failure_limiter.record_failure(request.client_network, now)
            raise


async def buffer_request_body(scope: Scope, receive: Receive) -> Receive:
    """Read the body within the size, time and depth limits. Return a `receive` that replays it."""
    if scope["method"] != "POST":
        return receive
    request = Request(scope, receive)
    if (
        request.headers.get("content-type", "").partition(";")[0].strip().lower()
        != "application/json"
    ):
        raise RelayError("not_json", "The body must be JSON. Send Content-Type: application/json.")
    if int(request.headers.get("content-length", 0)) > limits.MAX_REQUEST_BYTES:
        raise limits.build_too_large_error()
    body = bytearray()
    try:
        async with asyncio.timeout(limits.BODY_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limits.MAX_REQUEST_BYTES:
                    raise limits.build_too_large_error()
    except TimeoutError:
        raise RelayError("timeout", "Timed out reading the body. Send it again.", 1) from None
    body_bytes = bytes(body)
    limits.validate_json_depth(body_bytes, limits.MAX_REQUEST_DEPTH)
    unread: list[Message] = [{"type": "http.request", "body": body_bytes}]

    async def replay_body() -> Message:
        return unread.pop() if unread else await receive()

    return replay_body
