"""Command handlers. Each returns the reply for the sender."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from clide.services.chat.bridge import acl_command, checkpoint_commands, parsing
from clide.services.chat.bridge.context import BridgeContext, CommandRequest
from clide.services.chat.bridge.conversation import Prompt
from clide.services.chat.bridge.conversation_registry import ConversationRegistry
from clide.services.chat.bridge.markdown import format_inline_code
from clide.services.chat.bridge.room_commands import RoomCommands, describe_conversation
from clide.services.chat.platform import COMMANDS, Message
from clide.util.errors import (
    ConflictError,
    InvalidInputError,
    InvalidSettingsError,
    NotFoundError,
)


class CommandHandlers:
    def __init__(self, context: BridgeContext, registry: ConversationRegistry) -> None:
        self._context, self._registry = context, registry
        # For each owner, the token of the `/undo` preview that awaits confirmation.
        self._undo_tokens: dict[str, str] = {}
        room_commands = RoomCommands(context, registry)
        self.handlers: dict[str, Callable[[CommandRequest], Awaitable[str | None]]] = {
            "new": room_commands.create_room,
            "rooms": room_commands.list_rooms,
            "delete": room_commands.delete_room,
            "mode": self._handle_mode,
            "stop": self._handle_stop,
            "reset": self._handle_reset,
            "status": self._handle_status,
            "skill": self._handle_skill,
            "diff": self._handle_diff,
            "undo": self._handle_undo,
            "collect": self._handle_collect,
            "enter": self._handle_enter,
            "acl": partial(acl_command.handle_acl_command, context),
            "help": self._handle_help,
        }

    def handle_shell_command(self, request: CommandRequest, command: str) -> None:
        def require_shell_permission() -> None:
            is_owner = request.sender.id in self._context.access.get_owner_ids()
            request._replace(is_owner=is_owner).require_owner("!COMMAND")
            if not self._context.config().shell:
                raise InvalidSettingsError(
                    "CLIDE_CHAT_SHELL disables `!COMMAND`. Ask the agent instead."
                )

        require_shell_permission()
        self._registry.start_conversation(request.channel).submit_shell_command(
            request.sender, command, require_shell_permission
        )

    async def _handle_mode(self, request: CommandRequest) -> str:
        conversation = self._registry.get_conversation(request.channel)
        allowed_modes = self._context.config().modes
        if "mode" not in request.arguments:
            return (
                f"The mode is {conversation.mode}. `/mode NAME` takes {', '.join(allowed_modes)}."
            )
        mode = parsing.parse_mode(request.arguments["mode"], allowed_modes)
        await self._context.executor.validate_options(
            conversation.record.agent, mode, conversation.record.working_directory
        )
        stopped_count = await self._registry.start_conversation(request.channel).change_mode(mode)
        self._context.audit_logger.record_event(
            "chat", "changed", request.sender, place=request.channel.id, reason=f"mode {mode}"
        )
        scope = ", here and in new threads" if conversation.record.kind == "shared" else ""
        return f"The mode is now {mode}{scope}. {_describe_stopped_turns(stopped_count)}".strip()

    async def _handle_stop(self, request: CommandRequest) -> str:
        stopped_count = await self._registry.get_conversation(request.channel).stop_jobs()
        return (
            _describe_stopped_turns(stopped_count)
            or "Nothing is running here. To stop a thread, send the command in that thread."
        )

    async def _handle_reset(self, request: CommandRequest) -> str:
        conversation = self._registry.get_conversation(request.channel)
        stopped_count = await conversation.reset_session()
        if request.channel.id in self._context.store.conversations:
            await conversation.save_record()
        return (
            f"The next message starts a new session. {_describe_stopped_turns(stopped_count)}"
        ).strip()

    async def _handle_status(self, request: CommandRequest) -> str:
        conversation = self._registry.get_conversation(request.channel)
        (running_count, waiting_count) = self._context.executor.queue_counts
        activity = (
            "working"
            if conversation.job_count
            else "idle"
            if conversation.record.session
            else "not started"
        )
        status_lines = {
            (
                "This is"
                f" {describe_conversation(replace(conversation.record, mode=conversation.mode))}."
                f" It is {activity}."
            ): True,
            f"Messages waiting: {conversation.job_count - 1}.": conversation.job_count > 1,
            (
                f"Messages held for `/enter`: {len(conversation.held_prompts)}."
            ): conversation.record.is_collecting or conversation.held_prompts,
            "Accept all is on, until `/mode` or `/reset`.": conversation.approval.accepts_all,
            f"Turns in the whole box: {running_count} running, {waiting_count} waiting.": True,
        }
        return "\n".join(line for line, applies in status_lines.items() if applies)

    async def _handle_skill(self, request: CommandRequest) -> str:
        name, text = request.arguments["name"].removeprefix("/"), request.arguments.get("text", "")
        files = request.event.attachments if isinstance(request.event, Message) else ()
        self._registry.start_conversation(request.channel).submit_prompt(
            request.event, Prompt(text, files, skill=name)
        )
        return f"Requested the skill {format_inline_code(name)}."

    async def _handle_diff(self, request: CommandRequest) -> str:
        text, patch = await checkpoint_commands.get_diff()
        if patch:
            upload = self._context.message_sender.send_text_file(
                request.channel.id, "changes.diff", patch
            )
            self._context.background_tasks.start_task(upload)
        return text

    async def _handle_undo(self, request: CommandRequest) -> str:
        request.require_owner("/undo")
        if self._context.executor.queue_counts[0]:
            raise ConflictError(
                "An agent is working on the project. Wait for it, or `/stop` it first."
            )
        preview_token = self._undo_tokens.pop(request.sender.id, None)
        result = await checkpoint_commands.undo_changes(
            request.arguments.get("checkpoint"), preview_token
        )
        if result.token:
            self._undo_tokens[request.sender.id] = result.token
        if result.saved_checkpoint is not None:
            self._context.audit_logger.record_event(
                "undo",
                "made",
                request.sender,
                checkpoint=result.checkpoint,
                saved=result.saved_checkpoint,
            )
        return result.text

    async def _handle_collect(self, request: CommandRequest) -> str:
        if not self._registry.is_dedicated_channel(request.channel):
            raise InvalidInputError(
                "`/collect` works only in a room or the bot's own thread. Create a room with"
                " `/new`."
            )
        if (state := request.arguments.get("state", "on").lower()) not in ("on", "off"):
            raise InvalidInputError(
                f"Invalid state {format_inline_code(state)}. Use `/collect on` or `off`."
            )
        conversation = self._registry.start_conversation(request.channel)
        conversation.record.is_collecting = state == "on"
        await conversation.save_record()
        if conversation.record.is_collecting:
            return "Messages are now held, and `/enter` sends them as one prompt."
        return (
            "Messages are now sent"
            f" immediately.{' `/enter` sends those held.' if conversation.held_prompts else ''}"
        )

    async def _handle_enter(self, request: CommandRequest) -> str:
        conversation = self._registry.get_conversation(request.channel)
        if not conversation.held_prompts:
            raise NotFoundError(
                "No messages are held. A restart of the box discards held messages."
            )
        count = conversation.submit_held_prompts(request.event)
        return f"Sent {count} message{'s' * (count != 1)} as one prompt."

    async def _handle_help(self, _: CommandRequest) -> str:
        lines = [
            f"`{parsing.format_synopsis(name)}` {spec.help}" for name, spec in COMMANDS.items()
        ]
        if self._context.config().shell:
            lines.append("`!COMMAND` Run a shell command in the box (owners)")
        return "\n".join(lines)


def _describe_stopped_turns(count: int) -> str:
    if count > 1:
        return f"Stopped the agent, and dropped {count - 1} waiting message{'s' * (count > 2)}."
    return "Stopped the agent." if count else ""
