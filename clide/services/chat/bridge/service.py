"""Runs the bridge for one platform."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NoReturn

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.chat.config import ChatConfig
from clide.services.chat.bridge.access_control import OWNER_REFRESH_SECONDS
from clide.services.chat.bridge.concurrency import KeyedLock, describe_error, get_loop_time
from clide.services.chat.bridge.context import BridgeContext
from clide.services.chat.bridge.conversation_registry import ConversationRegistry
from clide.services.chat.bridge.router import EventRouter
from clide.services.chat.bridge.store import ChatStore
from clide.services.chat.inbox.store import Inbox
from clide.services.chat.platform import EventHandler, Platform
from clide.services.chat.turns.events import TurnExecutor

_CLEANUP_INTERVAL_SECONDS = 60 * 60

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_bridge(
    platform: Platform,
    config: Callable[[], ChatConfig],
    executor: TurnExecutor,
    inbox: Inbox,
    recorder: AuditLogger,
    state_directory: Path,
) -> AsyncIterator[EventHandler]:
    store = await asyncio.to_thread(ChatStore, state_directory / f"{platform.name}.sqlite")
    context = BridgeContext(platform, config, executor, inbox, store, recorder)
    registry, channel_locks = ConversationRegistry(context), KeyedLock()
    registry.report_unfinished_turns()
    context.background_tasks.start_task(_run_maintenance(context, registry, channel_locks))
    try:
        yield EventRouter(context, registry, channel_locks).on_event
    finally:
        # First cancel tasks that could start a turn, and last those that an ending turn starts.
        await context.background_tasks.cancel_tasks()
        await registry.close()
        await context.background_tasks.cancel_tasks()
        await store.close()


async def _run_maintenance(
    context: BridgeContext, registry: ConversationRegistry, channel_locks: KeyedLock
) -> NoReturn:
    """Room members also get out of sync when the owners change or a platform call fails."""
    next_cleanup_time = 0.0
    while True:
        is_connected = context.platform.get_connection_error() is None
        try:
            if is_connected:
                await context.owner_cache.refresh_owners()
                if context.access.get_owner_ids():
                    await context.access.sync_rooms()
            if get_loop_time() >= next_cleanup_time:
                next_cleanup_time = get_loop_time() + _CLEANUP_INTERVAL_SECONDS
                await _delete_expired_data(context, registry, channel_locks)
        except Exception as error:
            log.error("%s", describe_error(error))
        await asyncio.sleep(OWNER_REFRESH_SECONDS if is_connected else 1)


async def _delete_expired_data(
    context: BridgeContext, registry: ConversationRegistry, channel_locks: KeyedLock
) -> None:
    for channel_id in registry.list_expired_channel_ids():
        async with channel_locks[channel_id]:
            await registry.expire_conversation(channel_id)
    await asyncio.to_thread(context.inbox.delete_expired_files, context.config().keep_seconds)
