"""Validates a turn before it starts, and sanitizes untrusted text for encoding and display."""

import json
import re
from pathlib import Path

from clide.catalog import agents
from clide.services.chat.turns.events import Turn
from clide.util.errors import InvalidInputError, InvalidSettingsError, escape_text, quote_text

SESSION_ID_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
SKILL_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}")
# In characters. The attachment paths may extend a prompt of 1 MiB.
MAX_PROMPT_LENGTH = 2 << 20
# The kernel limits the size of an argument.
MAX_COMMAND_BYTES = 64 << 10
_MAX_DIRECTORY_LENGTH = 4096


def replace_surrogates(text: str) -> str:
    """JSON can contain an unpaired surrogate, which cannot be encoded."""
    return text.encode(errors="replace").decode()


def sanitize_line(text: str, max_length: int) -> str:
    return escape_text(" ".join(replace_surrogates(text[:max_length]).split()))[:max_length]


def require_agent_ready(name: str, mode: str, agents_directory: Path, status_path: Path) -> None:
    if name not in (names := agents.list_agent_names()):
        raise InvalidInputError(
            f"{quote_text(name)} is not an agent. Choose from {', '.join(names)}."
        )
    if mode not in agents.MODES:
        raise InvalidInputError(
            f"{quote_text(mode)} is not a mode. Choose from {', '.join(agents.MODES)}."
        )
    agent = agents.load_agent(name)
    if mode not in agent.modes:
        raise InvalidInputError(
            f"{name} does not support {mode} here, as {agent.why_no_other_mode}."
            f" Choose the mode {' or '.join(agent.modes)}, or another agent."
        )
    if not (agents_directory / name).exists():
        raise InvalidSettingsError(
            f"{name} is not installed. Add it to CLIDE_AGENTS, and run `clide up`."
        )
    logins = json.loads(status_path.read_text())["logins"]
    if all(login["source"] == "none" for login in logins if login["provider"] == agent.provider):
        raise InvalidSettingsError(f"{name} has no key. Run `clide login {name}` on the host.")


def validate_turn(turn: Turn) -> None:
    if turn.session is not None and not SESSION_ID_PATTERN.fullmatch(turn.session):
        raise InvalidInputError(
            f"Invalid session ID {quote_text(turn.session)}. Start a new conversation."
        )
    if turn.skill is not None and not SKILL_NAME_PATTERN.fullmatch(turn.skill):
        raise InvalidInputError(
            f"Invalid skill name {quote_text(turn.skill)}. Use a name such as code-review."
        )
    if len(turn.prompt) > MAX_PROMPT_LENGTH:
        raise InvalidInputError("The prompt is too long. Send the text as a file.")
    if not turn.skill and not turn.prompt.strip():
        raise InvalidInputError("The prompt is empty. Say what the agent should do.")
    validate_directory_length(turn.working_directory)


def validate_directory_length(directory: str) -> None:
    if len(directory) > _MAX_DIRECTORY_LENGTH:
        raise InvalidInputError(
            f"The path {quote_text(directory)} is too long. Specify a directory inside /workspace."
        )


def validate_command_length(command: str) -> None:
    if len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
        raise InvalidInputError("The command is over 64 KiB. Put it in a script, and run that.")


def is_safe_relative_path(directory: str) -> bool:
    """Return whether `directory` is valid as `Turn.working_directory`."""
    is_inside = not directory.startswith("/") and ".." not in directory.split("/")
    return is_inside and directory.isprintable() and len(directory) <= _MAX_DIRECTORY_LENGTH
