"""Authorizes each platform event and dispatches it to its handler."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from clide.services.chat.bridge import parsing
from clide.services.chat.bridge.authorization import (
    AccessRules,
    authorize_event,
    find_listed_channel,
)
from clide.services.chat.bridge.commands import CommandHandlers
from clide.services.chat.bridge.concurrency import KeyedLock, describe_error
from clide.services.chat.bridge.context import BridgeContext, CommandRequest
from clide.services.chat.bridge.conversation import Prompt
from clide.services.chat.bridge.conversation_registry import ConversationRegistry
from clide.services.chat.bridge.message_sender import MAX_MESSAGE_COUNT
from clide.services.chat.platform import (
    ButtonPress,
    Command,
    Event,
    Interaction,
    Message,
    PlatformError,
)


class EventRouter:
    def __init__(
        self, context: BridgeContext, registry: ConversationRegistry, channel_locks: KeyedLock
    ) -> None:
        self._context, self._registry, self._channel_locks = context, registry, channel_locks
        self._commands = CommandHandlers(context, registry)
        self._arrival_lock = asyncio.Lock()

    def on_event(self, event: Event) -> None:
        if self._is_addressed(event):
            self._context.background_tasks.start_task(self._handle_event(event))

    def _is_addressed(self, event: Event) -> bool:
        if not isinstance(event, Message) or event.mentions_bot:
            return True
        if event.sender.is_bot:
            config = self._context.config()
            is_listed = event.sender.webhook_id in config.webhooks
            return is_listed or bool(event.sender.webhook_id and event.text in config.triggers)
        is_listed = find_listed_channel(event.channel, self._context.store.acl) is not None
        return is_listed or self._registry.is_dedicated_channel(event.channel)

    async def _handle_event(self, event: Event) -> None:
        async with self._arrival_lock:
            await self._context.owner_cache.refresh_owners()
        rules = self._context.access.get_rules()
        if not (decision := authorize_event(event, rules)).is_allowed:
            self._context.audit_logger.record_denial(event, decision.reason)
        elif isinstance(event, Message):
            if text := await self._get_reply(event, rules):
                await self._context.message_sender.send_text(event.channel.id, text)
        else:
            # Not awaited yet, so that a later message cannot be handled first.
            acknowledgement = self._context.background_tasks.start_task(
                event.interaction.send_acknowledgement()
            )
            text = await self._get_reply(event, rules)
            await asyncio.wait([acknowledgement])
            if text:
                await self._send_reply(event.interaction, event.channel.id, text)

    async def _get_reply(self, event: Event, rules: AccessRules) -> str | None:
        text = await self._dispatch_event(event, rules)
        return text and self._context.message_sender.apply_command_prefix(event.channel.id, text)

    async def _dispatch_event(self, event: Event, rules: AccessRules) -> str | None:
        request = CommandRequest(event, event.sender.id in rules.owners, {})
        try:
            if isinstance(event, ButtonPress):
                self._context.questions.handle_press(event, request.is_owner)
                return None
            async with self._channel_locks[event.channel.id]:
                if isinstance(event, Command):
                    return await self._run_command(request, event.name, event.arguments)
                return await self._handle_message(request, event)
        except Exception as error:
            return describe_error(error)

    async def _run_command(
        self, request: CommandRequest, name: str, arguments: Mapping[str, str] | str
    ) -> str | None:
        request = request._replace(arguments=parsing.parse_arguments(name, arguments))
        return await self._commands.handlers[name](request)

    async def _handle_message(self, request: CommandRequest, message: Message) -> str | None:
        if message.sender.webhook_id:
            prompt = self._context.config().triggers[message.text]
            await self._registry.submit_prompt(message, Prompt(prompt))
        elif parsed_command := parsing.parse_command(message.text):
            return await self._run_command(request, *parsed_command)
        elif shell_command := parsing.parse_shell_command(message.text):
            self._commands.handle_shell_command(request, shell_command)
        elif not (message.text.strip() or message.attachments):
            return "Write what the agent should do, or `/help`." if message.mentions_bot else None
        elif (
            conversation := self._registry.get_conversation(message.channel)
        ).record.is_collecting:
            await conversation.hold_message(message)
            return (
                "Held. `/enter` sends this and what follows."
                if len(conversation.held_prompts) == 1
                else None
            )
        else:
            await self._registry.submit_prompt(message, Prompt(message.text, message.attachments))
        return None

    async def _send_reply(self, interaction: Interaction, channel_id: str, text: str) -> None:
        """A reply that is too long or too late for the interaction is posted in the channel."""
        chunks = self._context.message_sender.split_text(text)
        is_long = len(chunks) > MAX_MESSAGE_COUNT
        with suppress(PlatformError):
            for chunk in (
                ["The reply is too long, so it is posted in the channel."] if is_long else chunks
            ):
                await interaction.send_reply(chunk)
            if not is_long:
                return
        await self._context.message_sender.send_text(channel_id, text)
