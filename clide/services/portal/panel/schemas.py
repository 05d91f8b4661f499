"""The panel's request and response types. Times are Unix timestamps.

The classes' names are published in the OpenAPI document.
"""

from typing import Annotated

from msgspec import Meta, Struct

from clide.ipc.controller import MAX_GRANT_SECONDS

EntryText = Annotated[
    str, Meta(max_length=2048, description="An entry, as in CLIDE_ALLOWED_HOSTS.")
]
Seconds = Annotated[int, Meta(ge=0, le=MAX_GRANT_SECONDS, description="0 means no expiry.")]


class AllowRequest(Struct, forbid_unknown_fields=True):
    entry: EntryText
    seconds: Seconds


class AllowPreview(Struct):
    """`entry` is the canonical form. `seconds` includes longer access that it already has."""

    entry: str
    seconds: Seconds
    is_path_ignored: Annotated[bool, Meta(description="A URL opens its whole host.")]


class RevokeRequest(Struct, forbid_unknown_fields=True):
    entry: EntryText


class RevokeResult(Struct):
    """`caution` names another entry that still allows or denies the same traffic."""

    caution: str | None


class DismissRequest(Struct, forbid_unknown_fields=True):
    id: str


class BlockedTarget(Struct):
    """`entry` would allow the request. `note` is a warning or, with no `entry`, the reason.

    Denials with the same `entry` are one row, which describes one of them and counts all.
    """

    id: str
    name: str
    port: int | None
    protocol: str
    method: str | None
    path: str | None
    reason: str
    count: int
    last_seen: float
    entry: str | None
    note: str | None
    field: str | None = None
    request_id: Annotated[
        str | None, Meta(description="The pending access request whose decision settles this row.")
    ] = None


class PendingRequest(Struct):
    """An access request. `reason` is written by the agent."""

    id: str
    entry: str
    reason: str
    time: float
    caution: str | None


class AllowlistEntry(Struct):
    entry: str
    origin: str
    expires: float | None
    revocable: bool


class HostTraffic(Struct):
    """`series` has the bytes per step, summed over both directions."""

    name: str
    connections: int
    sent: int
    received: int
    series: list[int]


class Traffic(Struct):
    start: int
    step: int
    hosts: list[HostTraffic]


class Key(Struct):
    """`key` is the setting's name, and never its value."""

    provider: str
    title: str
    source: str
    key: str | None


class Service(Struct):
    name: str
    problem: str | None


class PanelView(Struct):
    """`problem` says why the last edit of .env was not applied."""

    firewall: bool
    problem: str | None
    restart_needed: list[str]
    notes: list[str]
    blocked: list[BlockedTarget]
    requests: list[PendingRequest]
    entries: list[AllowlistEntry]
    traffic: Traffic
    keys: list[Key]
    services: list[Service]
    has_relay: bool
    now: float = 0
