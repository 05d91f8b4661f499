"""The firewall controller, the only service with NET_ADMIN. It handles leases, grants and edits.

Reloads run in a separate thread, so that a slow one delays no DNS lookup.
"""

import logging
import os
import selectors
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from threading import Thread
from typing import NoReturn

from clide.ipc import controller, health, server
from clide.ipc.controller import GrantParams, ReloadResult, RevokeParams
from clide.ipc.protocol import Handler, Limits, NoParams
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.policy.syntax import normalize_entry
from clide.runtime import inherited, paths
from clide.util.config_json import decode_config
from clide.util.errors import InvalidInputError, InvalidSettingsError
from clide.util.logs import configure_logging
from entrypoint.controller.reloader import Reloader
from entrypoint.provision.grants import Grant
from firewall.common import leases
from firewall.netfilter.packet_filter import PacketFilter

_POLL_SECONDS = 0.15
_EXPIRY_SECONDS = 2
_LIMITS = Limits(max_request_bytes=2 << 20)

log = logging.getLogger(__name__)


def serve_requests() -> NoReturn:
    signal.signal(signal.SIGIO, lambda *_: None)  # See settings_files.is_open_for_writing.
    reloader = Reloader(
        decode_config(paths.PACKET_FILTER.read_text(), PacketFilter),
        AuditLogger.from_inherited_pipe(),
    )
    enforcer, listeners = reloader.enforcer, inherited.take_sockets("keeper-")
    control = {listeners["keeper-control"]: _build_control_handlers(reloader)}
    Thread(
        target=_run_loop, args=[control, reloader.poll_changes, _POLL_SECONDS], daemon=True
    ).start()
    handlers = {
        listeners["keeper-leases"]: [
            server.bind_handler(
                leases.ADD_LEASES,
                lambda params, _: enforcer.add_leases(*leases.parse_params(params)),
            )
        ],
        listeners["keeper-probe"]: [
            health.build_handler(lambda: enforcer.verify_rules() or reloader.get_health_problem())
        ],
    }
    _run_loop(handlers, enforcer.expire_leases, _EXPIRY_SECONDS)


def _run_loop(
    handlers_by_listener: Mapping[socket.socket, Sequence[Handler]],
    on_timer: Callable[[], object],
    interval: float,
) -> NoReturn:
    """An exception ends the whole process, which the supervisor then restarts."""
    try:
        selector = selectors.DefaultSelector()
        for listener, handlers in handlers_by_listener.items():
            selector.register(
                listener,
                selectors.EVENT_READ,
                partial(server.accept_request, listener, handlers, _LIMITS),
            )
        timer_at = 0.0
        while True:
            for key, _ in selector.select(timeout=timer_at - time.monotonic()):
                key.data()
            if time.monotonic() >= timer_at:
                on_timer()
                timer_at = time.monotonic() + interval
    except Exception:
        log.critical("The request loop failed.", exc_info=True)
    finally:
        os._exit(1)


def _build_control_handlers(reloader: Reloader) -> list[Handler]:
    """Only root, the portal and the chat service can connect."""

    def build_result(*, was_revoked: bool = False) -> ReloadResult:
        return {
            "reload_error": reloader.get_reload_error(),
            "should_retry": reloader.is_waiting_for_gateway(),
            "was_revoked": was_revoked,
        }

    def sync_settings(_params: NoParams, _: object) -> ReloadResult:
        if error_message := reloader.sync_settings():
            raise InvalidSettingsError(error_message)
        return build_result()

    def grant_entry(params: GrantParams, _: object) -> ReloadResult:
        if not 0 <= params.seconds <= controller.MAX_GRANT_SECONDS:
            raise InvalidInputError(
                f"A grant lasts from 0 to {controller.MAX_GRANT_SECONDS:,} seconds."
            )
        expires_at = params.issued_at + params.seconds if params.seconds else None
        reloader.add_grant(
            Grant(normalize_entry(params.entry), expires_at), params.seconds, params.user
        )
        return build_result()

    def revoke_entry(params: RevokeParams, _: object) -> ReloadResult:
        return build_result(
            was_revoked=reloader.revoke_grant(normalize_entry(params.entry), params.user)
        )

    return [
        server.bind_handler(controller.SYNC, sync_settings),
        server.bind_handler(controller.GRANT, grant_entry),
        server.bind_handler(controller.REVOKE, revoke_entry),
    ]


if __name__ == "__main__":
    configure_logging("controller")
    serve_requests()
