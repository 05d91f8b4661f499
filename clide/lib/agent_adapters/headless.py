"""The base class that translates an agent CLI's headless mode into the runner's events."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

from clide.ipc import runner

SYSTEM_PROMPT = (
    "The user is not at a terminal, and reads your replies in a chat or as a task's result."
    " To send them a file from /workspace, run `clide post --file PATH`; to send a note while you"
    " work, run `clide post 'TEXT'`. Run each alone, and quote plainly."
    " Programs that you start end with each reply."
)
_MAX_SUMMARY_LENGTH = 200
_SUMMARY_FIELDS = ("command", "file_path", "path", "url", "pattern", "query", "description")
# Absolute, since the agent can write to the first directory of its PATH.
_CLIDE_PATH = "/usr/local/bin/clide"
_LITERAL_PATTERN = r"""[\w./:=,@%+-]|'[^']*'|"[^"$`\\]*\""""
_PREAPPROVED_PATTERN = rf"clide +(?:post|request)(?: +(?:{_LITERAL_PATTERN})++)*+"


class InputWriter(Protocol):
    """The standard input of the CLI's process."""

    def write_input(self, data: bytes) -> None: ...

    def close_input(self) -> None: ...


class HeadlessSession(ABC):
    """One headless run of one agent CLI."""

    # Matches the CLI's error for a session that it cannot find to resume.
    missing_session_pattern: ClassVar[str]
    # Whether `usage` includes the session's earlier turns.
    is_usage_cumulative = True

    def __init__(self, session_id: str | None) -> None:
        self.session_id = session_id
        self.reply = self.error_message = ""
        self.is_finished = False
        # The usage metrics that the CLI reports: cost_usd, tokens or premium_requests.
        self.usage: dict[str, float | None] = {}
        self.has_output = self._is_in_message = False

    @abstractmethod
    def build_arguments(self) -> list[str]:
        """Return the CLI's arguments. The launcher adds those of the permission mode."""

    @abstractmethod
    def handle_event(self, event: dict[str, Any]) -> None:
        """Process one JSON line of the CLI's output."""

    def send_prompt(self, process: InputWriter, prompt: str, skill: str | None) -> None:
        if skill:
            prompt = f"{self.format_skill_request(skill)}\n\n{prompt}"
        preamble = "" if self.session_id else f"{SYSTEM_PROMPT}\n\nTheir message:\n"
        process.write_input(escape_prompt(preamble + prompt).encode())
        process.close_input()

    def format_skill_request(self, skill: str) -> str:
        """Use prose, since a slash command of that name could change the permission mode."""
        return f'Use the skill "{skill}".'

    def send_permission_decision(self, request_id: str, is_allowed: bool) -> None:
        """Implemented by a CLI that sends permission requests."""
        raise NotImplementedError

    def set_session_id(self, session_id: str) -> None:
        self.session_id = session_id
        runner.write_event(session=session_id)

    def append_text(self, text: str) -> None:
        """Append to the current message. The last message is the reply."""
        if not text:
            return
        separator = "\n\n" if self.reply and not self._is_in_message else ""
        self.reply = (self.reply + text if self._is_in_message else text)[: runner.MAX_TEXT_LENGTH]
        self.has_output = self._is_in_message = True
        text = separator + text
        for start in range(0, len(text), runner.MAX_TEXT_LENGTH):
            runner.write_event(text=text[start : start + runner.MAX_TEXT_LENGTH])

    def end_message(self) -> None:
        self._is_in_message = False

    def report_tool_use(self, tool: str, tool_input: object) -> None:
        if isinstance(tool_input, dict):
            tool_input = next(
                (tool_input[name] for name in _SUMMARY_FIELDS if name in tool_input), ""
            )
        self.end_message()
        self.has_output = True
        runner.write_event(tool=tool, brief=str(tool_input)[:_MAX_SUMMARY_LENGTH])


def escape_prompt(prompt: str) -> str:
    """The CLIs parse a leading `/`, `!` or similar as their own command, even after whitespace."""
    return prompt if prompt[:1].isalnum() else f"Message:\n{prompt}"


def normalize_preapproved_command(command: str) -> str | None:
    """`clide post` and `clide request` only message the user, so they never need permission.

    Return None unless `command` is a single such call whose arguments are all shell literals.
    """
    import shlex  # Lazy, since the launcher imports this module too.

    if not re.fullmatch(_PREAPPROVED_PATTERN, command := command.strip(" \n")):
        return None
    return shlex.join([_CLIDE_PATH, *shlex.split(command)[1:]])
