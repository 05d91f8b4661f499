"""The context of a command: its request, and the components that one platform's bridge shares."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.chat.config import ChatConfig
from clide.services.chat.bridge.access_control import AccessControl, OwnerCache
from clide.services.chat.bridge.audit_logger import ChatAuditLogger
from clide.services.chat.bridge.concurrency import BackgroundTasks
from clide.services.chat.bridge.host_requests import HostRequestHandler
from clide.services.chat.bridge.message_sender import MessageSender
from clide.services.chat.bridge.questions import QuestionManager
from clide.services.chat.bridge.store import ChatStore
from clide.services.chat.inbox.store import Inbox
from clide.services.chat.platform import Channel, Event, Platform, Sender
from clide.services.chat.turns.events import TurnExecutor
from clide.util.errors import PermissionDeniedError


class CommandRequest(NamedTuple):
    """An authorized and parsed command, from message text or from a native slash command."""

    event: Event
    is_owner: bool
    arguments: Mapping[str, str]

    @property
    def sender(self) -> Sender:
        return self.event.sender

    @property
    def channel(self) -> Channel:
        return self.event.channel

    def require_owner(self, command_name: str) -> None:
        if not self.is_owner:
            raise PermissionDeniedError(
                f"`{command_name}` is restricted to the bot's owners. Ask one of them."
            )


class BridgeContext:
    def __init__(
        self,
        platform: Platform,
        config: Callable[[], ChatConfig],
        executor: TurnExecutor,
        inbox: Inbox,
        store: ChatStore,
        recorder: AuditLogger,
    ) -> None:
        self.platform, self.config, self.executor = platform, config, executor
        self.inbox, self.store = inbox, store
        self.background_tasks, self.message_sender = BackgroundTasks(), MessageSender(platform)
        self.audit_logger = ChatAuditLogger(platform.name, recorder)
        self.owner_cache = OwnerCache(platform, self.background_tasks)
        self.access = AccessControl(platform, config, store, self.owner_cache)
        self.questions = QuestionManager(self.message_sender, self.background_tasks)
        self.host_requests = HostRequestHandler(self.questions, self.audit_logger)
