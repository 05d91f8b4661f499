"""The `/new`, `/rooms` and `/delete` commands."""

import asyncio

from clide.services.chat.bridge import parsing
from clide.services.chat.bridge.authorization import find_acl_entry
from clide.services.chat.bridge.context import BridgeContext, CommandRequest
from clide.services.chat.bridge.conversation_registry import ConversationRegistry
from clide.services.chat.bridge.markdown import format_inline_code
from clide.services.chat.bridge.store import ConversationRecord, RoomRecord
from clide.services.chat.platform import PlatformError
from clide.util.errors import (
    ClideError,
    ConflictError,
    LimitExceededError,
    NotFoundError,
    PermissionDeniedError,
)

MAX_ROOM_COUNT = 100


class RoomCommands:
    def __init__(self, context: BridgeContext, registry: ConversationRegistry) -> None:
        self._context, self._registry, self._store = context, registry, context.store
        self._lock = asyncio.Lock()

    async def create_room(self, request: CommandRequest) -> str:
        context, arguments, config = self._context, request.arguments, self._context.config()
        name = parsing.parse_room_name(arguments["name"])
        agent = arguments.get("agent", config.agent).lower()
        mode = parsing.parse_mode(arguments.get("mode", config.mode), config.modes)
        working_directory = await context.executor.validate_options(
            agent, mode, arguments.get("path", "")
        )
        async with self._lock:
            room = self._build_room_record(request, name)
            members = context.access.get_room_members(room)
            created_room = await context.platform.create_room(request.channel, name, members)
            room = room._replace(
                channel_id=created_room.channel.id, is_private=created_room.is_private
            )
            record = ConversationRecord(
                room.channel_id, "own", agent, mode, working_directory, has_explicit_options=True
            )
            try:
                await self._store.add_room(room, record)
            except ClideError:
                await context.platform.delete_room(room.channel_id)
                raise
        if room.is_private:
            context.access.synced_members[room.channel_id] = members
        context.audit_logger.record_event(
            "chat", "made", request.sender, place=room.channel_id, reason=f"room {name}"
        )
        self._registry.get_by_record(record).outbox.send_notice(
            f"This room is {describe_conversation(record)}. Send a message to start."
        )
        return f"Created the room {format_inline_code(name)}."

    async def list_rooms(self, request: CommandRequest) -> str:
        entry = find_acl_entry(request.sender, request.channel, self._store.acl)
        can_list_all = request.is_owner or (entry and entry.kind != "channel")
        lines = [
            f"{format_inline_code(room.name)}:"
            f" {describe_conversation(self._store.conversations[room.channel_id])}"
            for room in self._store.rooms.values()
            if can_list_all or room.creator == request.sender.id or not room.is_private
        ]
        return "\n".join(sorted(lines)) or "There are no rooms. Create one with `/new NAME`."

    async def delete_room(self, request: CommandRequest) -> str | None:
        async with self._lock:
            name = request.arguments.get("name")
            room = (
                self._find_room(name.lower()) if name else self._store.rooms.get(request.channel.id)
            )
            if not room:
                raise NotFoundError(
                    "That is not a room. Send `/delete` in a room, or `/delete NAME`."
                )
            if not request.is_owner and room.creator != request.sender.id:
                raise PermissionDeniedError("Only an owner or the room's creator can delete it.")
            await self._registry.stop_threads(room.channel_id)
            await self._registry.delete_conversation(room.channel_id)
        reason = f"room {room.name}"
        self._context.audit_logger.record_event(
            "chat", "deleted", request.sender, place=room.channel_id, reason=reason
        )
        try:
            await self._context.platform.delete_room(room.channel_id)
        except PlatformError as error:
            return (
                "The room's record is deleted. If its channel still exists, delete it manually."
                f" {error}"
            )
        is_current_room = room.channel_id in (request.channel.id, request.channel.parent_id)
        return None if is_current_room else f"Deleted the room {format_inline_code(room.name)}."

    def _build_room_record(self, request: CommandRequest, name: str) -> RoomRecord:
        channel, rooms = request.channel, self._store.rooms
        if self._find_room(name):
            raise ConflictError(
                f"The room {format_inline_code(name)} already exists. Choose another name."
            )
        if len(rooms) >= MAX_ROOM_COUNT:
            raise LimitExceededError(
                f"There are {MAX_ROOM_COUNT} rooms already. `/delete` one first."
            )
        entry = find_acl_entry(request.sender, channel, self._store.acl)
        if not (request.is_owner or entry):
            raise PermissionDeniedError(
                "Membership of a room does not let you create rooms. Use a listed channel."
            )
        channel_id = channel.parent_id or channel.id
        origin_channel_id = (
            rooms[channel_id].origin_channel_id if channel_id in rooms else channel_id
        )
        guest_channel_id = (
            entry.id if entry and entry.kind == "channel" and not request.is_owner else None
        )
        return RoomRecord("", name, request.sender.id, origin_channel_id, True, guest_channel_id)

    def _find_room(self, name: str) -> RoomRecord | None:
        return next((room for room in self._store.rooms.values() if room.name == name), None)


def describe_conversation(record: ConversationRecord) -> str:
    working_directory = format_inline_code(f"/workspace/{record.working_directory}".rstrip("/"))
    return f"{record.agent} in {working_directory}, in the mode {record.mode}"
