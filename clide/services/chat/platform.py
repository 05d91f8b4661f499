"""The interface between the bridge and a platform adapter.

An adapter only translates. It makes no policy decision, and sends only what the bridge requests.
"""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NoReturn, Protocol


class PlatformError(Exception):
    """A platform call failed. The message is one line with the cause and the fix, and no token."""


class LoginRejectedError(PlatformError):
    """The platform rejects the token or the bot's configuration, so an early retry is useless."""


@dataclass(frozen=True)
class Sender:
    id: str
    name: str
    is_bot: bool = False
    roles: frozenset[str] = frozenset()
    # A webhook is also a bot.
    webhook_id: str | None = None


@dataclass(frozen=True)
class Channel:
    """A channel, thread or direct chat. `id` alone addresses it, even after a restart."""

    id: str
    # For a thread, the ID of the channel that contains it.
    parent_id: str | None = None
    is_direct: bool = False


@dataclass(frozen=True)
class Attachment:
    """Nothing is downloaded until `read(max_bytes)`, which rejects a larger file."""

    name: str
    size: int
    read: Callable[[int], Awaitable[bytes]]


@dataclass(frozen=True)
class Message:
    """`text` is unescaped, with mentions of the bot removed.

    Forwarded or quoted text follows a marker line, so it is never parsed as a command.
    """

    sender: Sender
    channel: Channel
    id: str
    text: str
    mentions_bot: bool = False
    attachments: Sequence[Attachment] = ()


class Interaction(Protocol):
    """The sender sees no response until the bridge calls one of these methods."""

    async def send_acknowledgement(self) -> None:
        """Meet the platform's response deadline, so that the reply can follow later."""

    async def send_reply(self, text: str) -> None:
        """Send at most `max_text_length`, visible only to the sender where that is supported."""


@dataclass(frozen=True)
class Command:
    """A native slash command. The bridge also parses commands from message text."""

    sender: Sender
    channel: Channel
    name: str
    # Keyed by the parameter names in `COMMANDS`, or the unparsed rest of the line.
    arguments: dict[str, str] | str
    interaction: Interaction


@dataclass(frozen=True)
class ButtonPress:
    sender: Sender
    channel: Channel
    value: str
    interaction: Interaction


@dataclass(frozen=True)
class Button:
    label: str
    # ASCII, and at most 64 characters.
    value: str
    style: Literal["yes", "no", "plain"] = "plain"


@dataclass(frozen=True)
class Room:
    channel: Channel
    # False if users other than its members can post in it.
    is_private: bool


@dataclass(frozen=True)
class Principal:
    """A user, role or channel that an ACL entry names."""

    kind: Literal["user", "role", "channel"]
    id: str


@dataclass(frozen=True)
class CommandSpec:
    help: str
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


COMMANDS = {
    "new": CommandSpec("Create a room for one conversation", ("name",), ("agent", "mode", "path")),
    "rooms": CommandSpec("List the rooms"),
    "delete": CommandSpec("Delete this room, or the one named", (), ("name",)),
    "mode": CommandSpec("Show or change the agent's permission mode", (), ("mode",)),
    "stop": CommandSpec("Stop the agent"),
    "reset": CommandSpec("Reset this conversation"),
    "status": CommandSpec("Show what the agent is doing"),
    "skill": CommandSpec("Run one of the agent's skills", ("name",), ("text",)),
    "diff": CommandSpec("Show what the last run changed"),
    "undo": CommandSpec("Revert what the last run changed (owners)", (), ("checkpoint",)),
    "collect": CommandSpec("Hold messages until /enter: on or off", (), ("state",)),
    "enter": CommandSpec("Send the held messages as one prompt"),
    "acl": CommandSpec(
        "Manage who may use the bot: add, remove or list (owners)", ("action",), ("who",)
    ),
    "help": CommandSpec("List the commands"),
}

Event = Message | Command | ButtonPress
# Must return immediately, so that a long turn never blocks the connection.
EventHandler = Callable[[Event], None]


class Platform(Protocol):
    """Text is Markdown with code fences.

    The adapter ensures that text triggers no mention, and that the platform fetches no link in it,
    which would exfiltrate data from the box.
    """

    name: str
    # The limit for `send_message`, in UTF-16 units, with a margin for the adapter's escaping.
    max_text_length: int
    max_file_bytes: int
    post_interval_seconds: float
    accepts_direct_messages: bool

    async def run(self, on_event: EventHandler) -> NoReturn:
        """Log in once and stay connected until cancelled. The caller retries with backoff."""

    async def aclose(self) -> None:
        """Release resources. Called after the last `run` and the last message."""

    def get_command_prefix(self, channel_id: str) -> str:
        """Return the prefix that a user types before a command name in that channel."""

    def get_connection_error(self) -> str | None:
        """Return the reason why no event can arrive, or None if connected."""

    async def fetch_owner_ids(self) -> frozenset[str]:
        """Fetch the owners that the platform itself defines, without caching."""

    def parse_mention(self, token: str) -> Principal | None:
        """Parse a mention of a user, role or channel in the platform's syntax."""

    async def send_message(self, channel_id: str, text: str, buttons: Sequence[Button] = ()) -> str:
        """Return the message ID."""

    async def edit_message(self, channel_id: str, message_id: str, text: str) -> None:
        """Replace the message's text and remove its buttons."""

    async def send_file(self, channel_id: str, name: str, data: bytes) -> None: ...

    async def open_thread(self, message: Message, title: str) -> Channel:
        """Return the new thread, or the message's channel if the platform cannot open one."""

    async def create_room(
        self, origin_channel: Channel, name: str, members: Collection[Principal]
    ) -> Room: ...

    async def share_room(self, room_id: str, members: Collection[Principal]) -> None:
        """Set the members of a private room to exactly these users and roles."""

    async def delete_room(self, room_id: str) -> None: ...
