"""python -m clide.services.relay CONFIG_FILE"""

import logging
import signal
import sys
from ipaddress import ip_network
from pathlib import Path

import uvicorn
from starlette.types import Receive, Scope, Send

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.http import request_head
from clide.lib.http.request_info import RequestInfo
from clide.lib.http.uvicorn_server import BoundedH11Protocol, ServiceServer
from clide.lib.relay.app import RelayApp, create_watch_app
from clide.lib.relay.authenticator import RelayAuthenticator
from clide.lib.relay.callers import CallerRegistry
from clide.lib.relay.core import RelayCore
from clide.lib.relay.hosted_config import HostedConfig
from clide.lib.relay.retention import RetentionPolicy
from clide.runtime import inherited
from clide.util.config_json import decode_config
from clide.util.errors import ClideError
from clide.util.logs import configure_logging

log = logging.getLogger(__name__)


def create_app(config: HostedConfig, audit_logger: AuditLogger) -> RelayApp:
    def record_rejection(request: RequestInfo, reason: str) -> None:
        audit_logger.record_event("relay", "refused", client=request.client, reason=reason)

    database = Path(config.database)
    core = RelayCore(database, RetentionPolicy())
    callers = CallerRegistry(Path(config.tokens), database, needs_token=True)
    proxies = [ip_network(proxy) for proxy in config.proxies]
    return RelayApp(
        core,
        RelayAuthenticator(core, callers, config.hosts, proxies, record_rejection),
        config.base_path,
    )


def run_server(config: HostedConfig) -> None:
    listeners = inherited.take_sockets("relay-")
    watch_path = listeners["relay-watch"].getsockname()
    app = create_app(config, AuditLogger.from_inherited_pipe())
    watch_app = create_watch_app(app)

    async def dispatch_by_socket(scope: Scope, receive: Receive, send: Send) -> None:
        is_watcher = scope["type"] == "http" and scope["server"][0] == watch_path
        if is_watcher and scope["path"] == "/status":  # The probe does not know base_path.
            await app({**scope, "path": f"{config.base_path}/status"}, receive, send)
        else:
            await (watch_app if is_watcher else app)(scope, receive, send)

    options = uvicorn.Config(
        dispatch_by_socket,
        loop="uvloop",
        http=BoundedH11Protocol,
        h11_max_incomplete_event_size=request_head.MAX_HEAD_BYTES,
        ws="none",
        lifespan="on",
        proxy_headers=False,  # RequestInfo trusts them only from Caddy and listed proxies.
        server_header=False,
        access_log=False,
        log_config=None,
        log_level="error",
    )
    ServiceServer(options).run(list(listeners.values()))


if __name__ == "__main__":
    configure_logging("relay")
    try:
        run_server(decode_config(Path(sys.argv[1]).read_text(), HostedConfig))
    except ClideError as error:
        log.error("%s", error)
        signal.pause()  # Wait for the watchdog, since a restart loop would fill the log.
