"""Runs the app under uvicorn, on listening sockets that the supervisor owns."""

import logging
from pathlib import Path

import h11
import uvicorn
import websockets.http11

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.http import request_head
from clide.lib.http.uvicorn_server import BoundedH11Protocol, ServiceServer
from clide.lib.portal_config import PortalConfig
from clide.runtime import inherited
from clide.services.portal.app import create_app
from clide.services.portal.terminals.ttyd_protocol import MAX_MESSAGE_BYTES
from clide.util.logs import configure_logging


def _should_log(record: logging.LogRecord) -> bool:
    """Drop the error that uvicorn logs when a malformed body makes it respond twice."""
    return not (record.exc_info and isinstance(record.exc_info[1], h11.LocalProtocolError))


def run_server(config: PortalConfig, page_directory: Path) -> None:
    configure_logging("portal", should_log=_should_log)
    # Cookies ignore ports, so those of every dev server on localhost come in one long line.
    websockets.http11.MAX_LINE_LENGTH = request_head.MAX_HEAD_BYTES
    options = uvicorn.Config(
        create_app(config, page_directory, AuditLogger.from_inherited_pipe()),
        loop="uvloop",
        http=BoundedH11Protocol,
        h11_max_incomplete_event_size=request_head.MAX_HEAD_BYTES,
        ws="websockets-sansio",
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        lifespan="off",
        proxy_headers=False,  # RequestInfo trusts them only from Caddy and listed proxies.
        server_header=False,
        access_log=False,
        log_config=None,
        log_level="error",  # Any malformed request is a warning.
    )
    ServiceServer(options).run(list(inherited.take_sockets("portal-").values()))
