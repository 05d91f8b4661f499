"""Builds the active authorization rules, and synchronizes private rooms' members with them."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from clide.catalog.chat_platforms import PLATFORMS
from clide.lib.chat.config import ChatConfig
from clide.services.chat.bridge.authorization import AccessRules, Decision, authorize_event
from clide.services.chat.bridge.concurrency import BackgroundTasks, get_loop_time
from clide.services.chat.bridge.store import ChatStore, RoomRecord
from clide.services.chat.platform import Event, Platform, PlatformError, Principal

OWNER_REFRESH_SECONDS = 60
# How long cached owners remain valid while the platform does not respond.
MAX_OWNER_AGE_SECONDS = 180
# An interaction must be acknowledged within three seconds.
REFRESH_WAIT_SECONDS = 1.5
_FETCH_RETRY_SECONDS = 5
_FETCH_TIMEOUT_SECONDS = 15

log = logging.getLogger(__name__)


class OwnerCache:
    """Caches the owner IDs that the platform defines."""

    def __init__(
        self,
        platform: Platform,
        background_tasks: BackgroundTasks,
    ) -> None:
        self._platform, self._background_tasks = platform, background_tasks
        self._owner_ids: frozenset[str] = frozenset()
        self._fetch_time = self._attempt_time = float("-inf")
        self._fetch_task: asyncio.Task[None] | None = None

    @property
    def owner_ids(self) -> frozenset[str]:
        return (
            self._owner_ids
            if get_loop_time() - self._fetch_time < MAX_OWNER_AGE_SECONDS
            else frozenset()
        )

    async def refresh_owners(self) -> None:
        """Concurrent callers share one deadline, so their waits do not add up."""
        current_time = get_loop_time()
        is_due = (
            current_time - self._fetch_time >= OWNER_REFRESH_SECONDS
            and current_time - self._attempt_time >= _FETCH_RETRY_SECONDS
        )
        if is_due and not self._fetch_task:
            self._attempt_time = current_time
            self._fetch_task = self._background_tasks.start_task(self._fetch_owners())
        if self._fetch_task:
            await asyncio.wait(
                [self._fetch_task],
                timeout=max(0, self._attempt_time + REFRESH_WAIT_SECONDS - current_time),
            )

    async def _fetch_owners(self) -> None:
        try:
            async with asyncio.timeout(_FETCH_TIMEOUT_SECONDS):
                self._owner_ids = await self._platform.fetch_owner_ids()
            self._fetch_time = self._attempt_time
        except (PlatformError, TimeoutError) as error:
            log.warning("Cannot fetch the owners from %s. %s", self._platform.name, error)
        finally:
            self._fetch_task = None


class AccessControl:
    def __init__(
        self,
        platform: Platform,
        config: Callable[[], ChatConfig],
        store: ChatStore,
        owner_cache: OwnerCache,
    ) -> None:
        self._platform = platform
        self._config = config
        self._store = store
        self._owner_cache = owner_cache
        self._spec = PLATFORMS[platform.name]
        # The last member set that the platform confirmed, by room ID.
        self.synced_members: dict[str, frozenset[Principal]] = {}
        self._sync_errors: dict[str, str] = {}
        self._sync_lock = asyncio.Lock()

    def get_owner_ids(self) -> frozenset[str]:
        return self._owner_cache.owner_ids | _filter_ids(
            self._spec.user_id_pattern, self._config().owners
        )

    def get_rules(self) -> AccessRules:
        config = self._config()
        rooms = self._store.rooms
        listed_principals = self._get_listed_principals()
        return AccessRules(
            owners=self.get_owner_ids(),
            acl=self._store.acl,
            # A room that may still contain a removed member does not authorize anyone.
            private_rooms={
                channel_id
                for channel_id, members in self.synced_members.items()
                if channel_id in rooms
                and members <= listed_principals | self._get_guests(rooms[channel_id])
            },
            accepts_direct_messages=self._platform.accepts_direct_messages,
            allowed_channels=_filter_ids(self._spec.channel_id_pattern, config.channels),
            room_origins={room.channel_id: room.origin_channel_id for room in rooms.values()},
            webhooks=config.webhooks,
            triggers=config.triggers,
        )

    def create_reauthorizer(self, event: Event) -> Callable[[], Decision]:
        """Return a check for a queued event. Past membership of a room no longer authorizes it."""
        initial_room_ids = self._get_member_room_ids(event)

        def reauthorize_event() -> Decision:
            rules, current_room_ids = self.get_rules(), self._get_member_room_ids(event)
            trusted_room_ids = {
                room
                for room in self.synced_members.keys() - initial_room_ids
                if room in rules.private_rooms
            }
            return authorize_event(
                event, replace(rules, private_rooms=trusted_room_ids | current_room_ids)
            )

        return reauthorize_event

    def get_room_members(self, room: RoomRecord) -> frozenset[Principal]:
        return self._get_listed_principals() | self._get_guests(room)

    async def sync_rooms(self) -> list[RoomRecord]:
        """Return the rooms whose members could not be updated."""
        async with self._sync_lock:
            rooms = [room for room in self._store.rooms.values() if room.is_private]
            return [room for room in rooms if not await self._sync_room(room)]

    async def _sync_room(self, room: RoomRecord) -> bool:
        if self.synced_members.get(room.channel_id) == (members := self.get_room_members(room)):
            return True
        self.synced_members.pop(room.channel_id, None)
        try:
            await self._platform.share_room(room.channel_id, members)
        except PlatformError as error:
            if self._sync_errors.get(room.channel_id) != str(error):
                log.warning("Cannot update the members of the room %s. %s", room.name, error)
            self._sync_errors[room.channel_id] = str(error)
            return False
        self.synced_members[room.channel_id] = members
        return True

    def _get_member_room_ids(self, event: Event) -> set[str]:
        sender, channel_ids = event.sender, (event.channel.id, event.channel.parent_id)
        principals = {
            Principal("user", sender.id),
            *(Principal("role", role) for role in sender.roles),
        }
        rooms = (room for room in self._store.rooms.values() if room.channel_id in channel_ids)
        return {
            room.channel_id
            for room in rooms
            if room.is_private and principals & self.get_room_members(room)
        }

    def _get_listed_principals(self) -> frozenset[Principal]:
        owners = frozenset(Principal("user", owner) for owner in self.get_owner_ids())
        return owners | {principal for principal in self._store.acl if principal.kind != "channel"}

    def _get_guests(self, room: RoomRecord) -> set[Principal]:
        is_channel_listed = (
            room.guest_channel_id and Principal("channel", room.guest_channel_id) in self._store.acl
        )
        return {Principal("user", room.creator)} if is_channel_listed else set()


def _filter_ids(pattern: str, ids: Iterable[str]) -> frozenset[str]:
    return frozenset(identifier for identifier in ids if re.fullmatch(pattern, identifier))
