"""Builds the portal's ASGI app and its routes."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.portal_config import PortalConfig
from clide.runtime.health_report import read_service_problems
from clide.services.portal.auth import middleware
from clide.services.portal.auth.middleware import HEALTH_PATH, apply_middleware
from clide.services.portal.box_events import ensure_boot_id
from clide.services.portal.checkpoints import CheckpointApi
from clide.services.portal.openapi import add_openapi_operation
from clide.services.portal.panel.routes import PanelApi
from clide.services.portal.tasks import TaskApi
from clide.services.portal.terminals.routes import TerminalApi
from clide.services.portal.terminals.ttyd_client import TtydClient
from clide.services.portal.terminals.uploads import UploadApi


def create_app(config: PortalConfig, page_directory: Path, audit_logger: AuditLogger) -> ASGIApp:
    base = config.base_path
    ttyd = TtydClient(config.terminal_socket, config.agent_uid)
    terminals = TerminalApi(config, ttyd)
    index_html = (page_directory / "index.html").read_text(encoding="utf-8")

    async def check_health(request: Request) -> Response:
        is_terminal_only = request.query_params.get("only") == "terminal"
        has_problem = not is_terminal_only and any(read_service_problems().values())
        if not has_problem and await ttyd.is_healthy():
            return PlainTextResponse("ok")
        return PlainTextResponse("unavailable", 503)

    async def show_page(_: Request) -> Response:
        return HTMLResponse(index_html)

    async def redirect_to_page(_: Request) -> Response:
        return RedirectResponse(f"{base}/")

    panel = PanelApi(Path(config.state), audit_logger)
    api_operations = [
        *middleware.get_session_operations(),
        *panel.get_operations(),
        *CheckpointApi(audit_logger).get_operations(),
        *terminals.get_operations(),
        *TaskApi(Path(config.tasks_socket)).get_operations(),
        *UploadApi(Path(config.uploads)).get_operations(),
    ]
    routes = [
        Route(HEALTH_PATH, check_health),
        *(operation.build_route(base) for operation in add_openapi_operation(api_operations, base)),
        Route(f"{base}/", show_page),
        WebSocketRoute(f"{base}/api/panel/live", panel.stream_views),
        WebSocketRoute(f"{base}/api/panel/relay", panel.stream_relay),
        *terminals.get_websocket_routes(base),
        Mount(f"{base}/static", StaticFiles(directory=page_directory)),
    ]
    if base:
        routes += [Route("/", redirect_to_page), Route(base, redirect_to_page)]
    app = Starlette(routes=routes)
    app.router.redirect_slashes = False  # Its redirects use http, even behind Caddy's HTTPS.
    boot_id = ensure_boot_id(Path(config.scratch))
    return apply_middleware(app, index_html, boot_id, config, audit_logger)
