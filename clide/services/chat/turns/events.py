"""A turn's request, events and result. All text in events and results is untrusted agent output."""

from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class Turn:
    # Such as `discord:123` or `task:abc`. A conversation runs one turn at a time.
    conversation_id: str
    user: str
    agent: str
    mode: str
    # Relative to /workspace. The empty string is /workspace itself.
    working_directory: str
    prompt: str
    # The agent's session ID, from an earlier `Session` event.
    session: str | None = None
    # If set, `prompt` is the skill's argument.
    skill: str | None = None


@dataclass(frozen=True)
class Queued:
    turns_ahead: int


@dataclass(frozen=True)
class Started: ...


@dataclass(frozen=True)
class Session:
    """Sent as soon as the ID is known, so that an interrupted turn can be resumed."""

    id: str


@dataclass(frozen=True)
class Text:
    """The next chunk of the reply."""

    text: str


@dataclass(frozen=True)
class ToolUse:
    tool: str
    summary: str


@dataclass(frozen=True)
class PostedText:
    text: str


@dataclass(frozen=True)
class PostedFile:
    name: str
    data: bytes


@dataclass(frozen=True)
class HostRequested:
    """The ID of a `clide request`. Only the approvals service is trusted for its content."""

    request_id: str


Event = Queued | Started | Session | Text | ToolUse | PostedText | PostedFile | HostRequested


@dataclass(frozen=True)
class PermissionRequest:
    """`detail` is the tool's complete input, such as the full command."""

    tool: str
    detail: str


class TurnListener(Protocol):
    async def on_event(self, event: Event) -> None:
        """The turn blocks on this. A `ClideError` raised for a post is returned to the agent."""

    async def request_permission(self, permission: PermissionRequest) -> bool:
        """Return whether the tool call is allowed. Cancelled if the turn ends first."""


@dataclass(frozen=True)
class TurnResult:
    state: Literal["done", "failed", "stopped"]
    # The agent's last message.
    reply: str = ""
    error_message: str | None = None
    seconds: float = 0
    # Not every agent reports a cost.
    cost_usd: float | None = None


@dataclass(frozen=True)
class ShellResult:
    """`status` is None if the command was stopped or timed out."""

    status: int | None
    output: str


class TurnExecutor(Protocol):
    """Invalid input, such as a mode that the agent does not support, raises `ClideError`."""

    async def validate_options(self, agent: str, mode: str, working_directory: str) -> str:
        """Reject what `run_turn` would reject, and return the normalized working directory."""

    async def run_turn(self, turn: Turn, listener: TurnListener) -> TurnResult:
        """Cancelling this call terminates the agent."""

    async def run_shell_command(
        self, conversation_id: str, user: str, working_directory: str, command: str
    ) -> ShellResult:
        """Run `command` if the guard allows it."""

    def stop_conversation(self, conversation_id: str) -> bool:
        """Stop the conversation's running and queued jobs, and return whether it had any."""

    @property
    def queue_counts(self) -> tuple[int, int]:
        """The numbers of running and queued turns."""
