"""Decides who may use the bot. No I/O."""

from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from clide.services.chat.platform import Channel, Event, Message, Principal, Sender


@dataclass(frozen=True)
class AccessRules:
    owners: Collection[str]
    acl: Container[Principal] = ()
    private_rooms: Container[str] = ()
    accepts_direct_messages: bool = False
    # If not empty, only these channels, their threads and the rooms created from them are served.
    allowed_channels: Collection[str] = ()
    # For each room, the ID of the channel that it was created from.
    room_origins: Mapping[str, str] = field(default_factory=dict)
    webhooks: Container[str] = ()
    triggers: Container[str] = ()


class Decision(NamedTuple):
    is_allowed: bool
    reason: str


def authorize_event(event: Event, rules: AccessRules) -> Decision:
    sender, channel = event.sender, event.channel
    if not rules.owners:
        return Decision(False, "no owner is known")
    if rules.allowed_channels and not _is_allowed_channel(channel, rules):
        return Decision(False, "outside CLIDE_CHAT_CHANNEL")
    if sender.webhook_id:
        return _authorize_webhook(event, rules)
    if sender.is_bot:
        return Decision(False, "a bot")
    if channel.is_direct and not rules.accepts_direct_messages:
        return Decision(False, "a direct message")
    if not channel.is_direct and any(
        channel_id in rules.private_rooms for channel_id in _get_channel_and_parent_ids(channel)
    ):
        return Decision(True, "in a private room")
    if sender.id in rules.owners:
        return Decision(True, "an owner")
    if entry := find_acl_entry(sender, channel, rules.acl):
        return Decision(True, f"a listed {entry.kind}")
    return Decision(False, "not listed")


def find_acl_entry(sender: Sender, channel: Channel, acl: Container[Principal]) -> Principal | None:
    if (user := Principal("user", sender.id)) in acl:
        return user
    if channel.is_direct:
        return None
    roles = (Principal("role", role) for role in sorted(sender.roles))
    return next((role for role in roles if role in acl), None) or find_listed_channel(channel, acl)


def find_listed_channel(channel: Channel, acl: Container[Principal]) -> Principal | None:
    principals = (
        Principal("channel", channel_id) for channel_id in _get_channel_and_parent_ids(channel)
    )
    return next((principal for principal in principals if principal in acl), None)


def _authorize_webhook(event: Event, rules: AccessRules) -> Decision:
    if event.sender.webhook_id not in rules.webhooks:
        return Decision(False, "an unlisted webhook")
    if isinstance(event, Message) and event.text in rules.triggers and not event.channel.is_direct:
        return Decision(True, "a trigger")
    return Decision(False, "not a trigger")


def _is_allowed_channel(channel: Channel, rules: AccessRules) -> bool:
    return any(
        channel_id in rules.allowed_channels
        or rules.room_origins.get(channel_id) in rules.allowed_channels
        for channel_id in _get_channel_and_parent_ids(channel)
    )


def _get_channel_and_parent_ids(channel: Channel) -> tuple[str, ...]:
    return (channel.id, channel.parent_id) if channel.parent_id else (channel.id,)
