"""The relay's ASGI apps: MCP, REST and server-sent events on one RelayCore."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from mcp.server.transport_security import TransportSecuritySettings
from mcp_types import INVALID_REQUEST
from starlette.requests import ClientDisconnect
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from clide.lib.relay import rest
from clide.lib.relay.authenticator import RelayAuthenticator, buffer_request_body
from clide.lib.relay.callers import WATCHER, CallerRegistry
from clide.lib.relay.core import RelayCore
from clide.lib.relay.errors import RelayError
from clide.lib.relay.retention import RetentionPolicy
from clide.lib.relay.tools import RelayMcpServer


class RelayApp:
    def __init__(self, core: RelayCore, authenticator: RelayAuthenticator, base_path: str) -> None:
        self.core, self._authenticator, self._base_path = core, authenticator, base_path
        self._rest = rest.build_router(
            [*rest.build_read_routes(core), *rest.build_agent_routes(core)]
        )
        tools = RelayMcpServer(core, lambda request: request.scope[rest.CALLER_SCOPE_KEY])
        # Stateless, so that a restart is invisible to clients and no session can be hijacked.
        tools.streamable_http_app(
            stateless_http=True,
            json_response=True,
            # RelayAuthenticator has checked Host and Origin.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        self._mcp = tools.session_manager

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await Router(lifespan=self._run_lifespan)(scope, receive, send)
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        elif scope["path"] == f"{self._base_path}/status":
            health = ("ok", 200) if self.core.is_healthy else ("failing", 503)
            await rest.build_json_response({"status": health[0]}, health[1])(scope, receive, send)
        else:
            await self._handle_request(scope, receive, send)

    async def _handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_mcp = scope["path"] in (f"{self._base_path}/mcp", f"{self._base_path}/mcp/")
        try:
            caller = await self._authenticator.authenticate_request(scope)
            if not scope["path"].startswith(f"{self._base_path}/"):
                raise RelayError(
                    "not_found", f"Path not found. All routes are under {self._base_path}/."
                )
            inner_scope = {**scope, rest.CALLER_SCOPE_KEY: caller, "root_path": self._base_path}
            with self.core.acquire_slot(caller, "requests"):
                handler = self._mcp.handle_request if is_mcp else self._rest
                await handler(inner_scope, await buffer_request_body(scope, receive), send)
        except RelayError as error:
            await rest.build_error_response(error, _to_json_rpc_error(error) if is_mcp else None)(
                scope, receive, send
            )
        except ClientDisconnect:
            return

    @asynccontextmanager
    async def _run_lifespan(self, _: object) -> AsyncIterator[None]:
        async with self.core.run(), self._mcp.run():
            yield


def create_app(
    database: Path,
    token_directory: Path,
    trusted_hosts: Sequence[str],
    *,
    base_path: str = "",
    needs_token: bool,
    retention: RetentionPolicy | None = None,
) -> RelayApp:
    """Create the app. It only reads `token_directory`."""
    core = RelayCore(database, retention or RetentionPolicy())
    callers = CallerRegistry(token_directory, database, needs_token=needs_token)
    return RelayApp(core, RelayAuthenticator(core, callers, trusted_hosts), base_path)


def create_watch_app(app: RelayApp) -> ASGIApp:
    """Create an app for a private socket: the three read routes, on all channels, with no token.

    It has no lifespan: it runs on the event loop of `app`, once that has started.
    """
    router = rest.build_router(rest.build_read_routes(app.core))

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await router({**scope, rest.CALLER_SCOPE_KEY: WATCHER}, receive, send)
        except RelayError as error:
            await rest.build_error_response(error)(scope, receive, send)

    return handle_request


def _to_json_rpc_error(error: RelayError) -> dict[str, object]:
    error_object = {"code": INVALID_REQUEST, "message": str(error), "data": error.to_dict()}
    return {"jsonrpc": "2.0", "id": None, "error": error_object}
