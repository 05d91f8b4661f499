"""Entry point of the chat service. It exits when idle, unless a platform is configured."""

import asyncio
import signal
import sys
from contextlib import AbstractAsyncContextManager, suppress

from clide.ipc import health
from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.chat.config import LiveConfig
from clide.runtime import idle_exit, inherited, paths
from clide.services.chat import log_redaction
from clide.services.chat.connections import ConnectionManager, GatewayEventLoop, LoginRateLimiter
from clide.services.chat.inbox.store import Inbox
from clide.services.chat.platform import EventHandler, Platform
from clide.services.chat.tasks.manager import TaskManager
from clide.services.chat.tasks.server import TaskServer
from clide.services.chat.tasks.store import TaskStore
from clide.services.chat.turns.service import TurnService
from clide.util.logs import configure_logging


async def run_service(config: LiveConfig) -> None:
    listeners, recorder = inherited.take_sockets("chat-"), AuditLogger.from_inherited_pipe()
    turn_service = TurnService(recorder)
    turn_service.serve_posts(listeners["chat-posts"])
    inbox = Inbox(paths.INBOX)
    task_manager = TaskManager(config, turn_service, inbox, TaskStore(paths.TASKS))
    await TaskServer(task_manager).start(listeners["chat-tasks"])

    def open_platform_bridge(platform: Platform) -> AbstractAsyncContextManager[EventHandler]:
        from clide.services.chat.bridge.service import (
            open_bridge,  # Imported lazily, so that it does not delay a task.
        )

        return open_bridge(platform, config, turn_service, inbox, recorder, paths.CHAT_STATE)

    connections = ConnectionManager(
        open_platform_bridge, LoginRateLimiter(paths.CHAT_STATE / "logins.json")
    )

    def get_health_error() -> str | None:
        """Root also probes the service after each edit of the settings."""
        connections.apply_tokens(config().tokens)
        return connections.get_connection_error()

    connections.apply_tokens(config().tokens)
    await health.start_probe_server(listeners["chat-probe"], get_health_error)
    try:
        await idle_exit.exit_when_idle(lambda: not config().tokens and recorder.flush_lost_count())
    finally:
        await connections.close()


def main() -> None:
    config = LiveConfig(paths.CHAT_CONFIG)
    configure_logging("chat", get_secrets=lambda: log_redaction.list_secrets(config()))
    with asyncio.Runner(loop_factory=GatewayEventLoop if config().firewall else None) as runner:
        service = runner.get_loop().create_task(run_service(config))
        runner.get_loop().add_signal_handler(signal.SIGTERM, service.cancel)
        with suppress(asyncio.CancelledError):
            runner.get_loop().run_until_complete(service)
    sys.exit(128 + signal.SIGTERM)  # Status 0 means an idle exit, with no restart.


if __name__ == "__main__":
    main()
