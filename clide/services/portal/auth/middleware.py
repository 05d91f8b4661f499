"""ASGI middleware for authentication, CORS and security headers, and the session routes."""

import asyncio
import base64
import hashlib
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_network

import msgspec
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.auth.users import Role
from clide.lib.http.request_info import Network, RequestInfo
from clide.lib.portal_config import PortalConfig
from clide.services.portal.api import Operation, build_error_response
from clide.services.portal.auth.authenticator import (
    NO_SESSION,
    AuthContext,
    AuthRejection,
    PortalAuthenticator,
)
from clide.services.portal.auth.rejection_page import render_rejection_page
from clide.services.portal.box_events import BOOT_ID_HEADER, read_last_halt_time
from clide.util.error_statuses import get_error_code
from clide.util.errors import InvalidInputError, build_error

CSP_DIRECTIVES = (
    "default-src 'none'",
    "style-src 'self' 'unsafe-inline'",  # xterm.js writes its colours and sizes as inline styles.
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
)
SECURITY_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
HSTS_VALUE = f"max-age={365 * 24 * 60 * 60}"


def build_security_headers(index_html: str) -> dict[str, str]:
    """Return the headers, with a CSP that allows only the inline scripts of `index_html`."""
    inline_scripts = re.findall("<script>(.*?)</script>", index_html, re.DOTALL)
    digests = (
        base64.b64encode(hashlib.sha256(script.encode()).digest()) for script in inline_scripts
    )
    scripts = " ".join(
        ["script-src 'self'", *(f"'sha256-{digest.decode()}'" for digest in digests)]
    )
    return SECURITY_HEADERS | {"Content-Security-Policy": "; ".join([*CSP_DIRECTIVES, scripts])}


def set_security_headers(
    headers: MutableHeaders, security_headers: Mapping[str, str], request: RequestInfo
) -> None:
    headers.update(security_headers)
    headers["Cache-Control"] = "private, no-cache" if "etag" in headers else "no-store"
    target = request.target_origin
    # HSTS covers every port of a name, so on localhost it would break each plain dev server.
    if target and target.scheme == "https" and target.host != "localhost":
        headers["Strict-Transport-Security"] = HSTS_VALUE


HEALTH_PATH = "/healthz"
REVALIDATION_INTERVAL_SECONDS = 0.5
CLOSE_TIMEOUT_SECONDS = 1
_RESPONSE_START_TYPES = ("http.response.start", "websocket.accept", "websocket.http.response.start")


def apply_middleware(
    app: ASGIApp, index_html: str, boot_id: str, config: PortalConfig, audit_logger: AuditLogger
) -> ASGIApp:
    app = _AuthMiddleware(
        app, PortalAuthenticator(config, audit_logger), f"{config.base_path}/api/"
    )
    if config.origins:
        app = CORSMiddleware(
            app,
            allow_origins=config.origins,
            allow_methods=["*"],
            allow_headers=["Authorization", "X-CSRF-Token"],
            allow_credentials=True,
        )
    # On a 401 too, so that the page can tell a restart from another end of its session.
    headers = build_security_headers(index_html) | {BOOT_ID_HEADER: boot_id}
    return _SecurityHeadersMiddleware(app, headers, [ip_network(proxy) for proxy in config.proxies])


@dataclass(frozen=True)
class _SecurityHeadersMiddleware:
    app: ASGIApp
    security_headers: dict[str, str]
    proxies: list[Network]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = scope["request_info"] = RequestInfo.from_scope(scope, self.proxies)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                set_security_headers(MutableHeaders(scope=message), self.security_headers, request)
            await send(message)

        await self.app(scope, receive, send if request.is_websocket else send_with_headers)


@dataclass(frozen=True)
class _AuthMiddleware:
    """Authenticates every route by default, and cancels a request when its login ends."""

    app: ASGIApp
    authenticator: PortalAuthenticator
    api_path: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] == HEALTH_PATH:
            await self.app(scope, receive, send)
            return
        result = await self.authenticator.authenticate_request(scope["request_info"], time.time())
        if isinstance(result, AuthRejection):
            await self._build_rejection_response(result, scope)(scope, receive, send)
        else:
            await self._run_authenticated(result, scope, receive, send)

    async def _run_authenticated(
        self, context: AuthContext, scope: Scope, receive: Receive, send: Send
    ) -> None:
        scope["caller"], scope["auth_context"] = context.caller, context
        has_responded = False

        async def send_with_cookies(message: Message) -> None:
            nonlocal has_responded
            if not has_responded and message["type"] in _RESPONSE_START_TYPES:
                has_responded = True
                for cookie in context.set_cookies:
                    MutableHeaders(scope=message).append("Set-Cookie", cookie)
            await send(message)

        try:
            async with asyncio.timeout(None) as cancel_scope:
                revalidation_task = asyncio.create_task(
                    _cancel_when_invalid(cancel_scope, context.is_valid_at)
                )
                try:
                    await self.app(scope, receive, send_with_cookies)
                finally:
                    revalidation_task.cancel()
        except TimeoutError:
            if not cancel_scope.expired():
                raise
        if not cancel_scope.expired():
            return
        # The client may have disconnected or stopped reading. Returning closes the connection
        # anyway.
        with suppress(OSError, RuntimeError):
            async with asyncio.timeout(CLOSE_TIMEOUT_SECONDS):
                if not has_responded:
                    await self._build_rejection_response(NO_SESSION, scope)(scope, receive, send)
                elif scope["type"] == "websocket":
                    await send({"type": "websocket.close", "code": WS_1008_POLICY_VIOLATION})

    def _build_rejection_response(self, rejection: AuthRejection, scope: Scope) -> Response:
        if not scope["path"].startswith(self.api_path):
            accepts_html = "text/html" in Headers(scope=scope).get("accept", "")
            if accepts_html and rejection is not NO_SESSION and rejection.status in (401, 429):
                page = render_rejection_page(rejection.message)
                return HTMLResponse(page, rejection.status, rejection.headers)
            return PlainTextResponse(f"{rejection.message}\n", rejection.status, rejection.headers)
        response = build_error_response(
            build_error(get_error_code(rejection.status), rejection.message)
        )
        response.headers.update(rejection.headers)
        return response


async def _cancel_when_invalid(
    cancel_scope: asyncio.Timeout, is_valid_at: Callable[[float], bool]
) -> None:
    """Expire `cancel_scope` when `is_valid_at` returns False or raises."""
    with suppress(OSError, ValueError):
        await asyncio.sleep(REVALIDATION_INTERVAL_SECONDS)
        while is_valid_at(time.time()):  # noqa: ASYNC110 - there is no event to await
            await asyncio.sleep(REVALIDATION_INTERVAL_SECONDS)
    cancel_scope.reschedule(0)


class Identity(msgspec.Struct):
    """`login` says that there is a session to log out of. `csrf` goes in X-CSRF-Token.

    `halted` is the time at which all of the agent's processes were last killed.
    """

    user: str
    role: Role
    login: bool
    expires: float | None
    csrf: str | None
    halted: float | None


def get_session_operations() -> list[Operation]:
    return [
        Operation("GET", "/api/session", show_session, role="viewer"),
        Operation("POST", "/api/logout", log_out, role="viewer"),
    ]


async def show_session(request: Request) -> Identity:
    """Get the caller's name, role and expiry time."""
    context: AuthContext = request.scope["auth_context"]
    caller, has_session = context.caller, context.log_out is not None
    return Identity(
        caller.user,
        caller.role,
        has_session,
        context.expires,
        context.csrf_token,
        read_last_halt_time(),
    )


async def log_out(request: Request) -> Response:
    """End the session, and close its terminals and streams."""
    context: AuthContext = request.scope["auth_context"]
    if context.log_out is None:
        raise InvalidInputError(
            "There is no session to end. A token ends with `clide token revoke`."
        )
    return Response(status_code=204, headers={"Set-Cookie": context.log_out()})
