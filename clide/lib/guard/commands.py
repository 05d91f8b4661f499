"""Evaluates a shell command. All file system access goes through the `CallContext`."""

import re

from clide.lib.guard.context import CallContext, GuardDenialError
from clide.lib.guard.shell.state import ShellState
from clide.lib.guard.shell.walker import ScriptWalker

MAX_COMMAND_BYTES = 256 << 10
_CONTROL_PATTERN = r"[\0-\x08\x0b-\x1f\x7f-\x9f]"


def evaluate_command(command: str, context: CallContext) -> GuardDenialError | None:
    """Return the denial, or None if the command is allowed."""
    if len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
        return GuardDenialError(
            "too long", "The command is over 256 KiB. Write long text with a file tool instead."
        )
    # Here-documents may write files with CRLF line endings.
    command = command.replace("\r\n", "\n")
    if not command.isprintable() and (match := re.search(_CONTROL_PATTERN, command)):
        return GuardDenialError(
            "control character",
            f"The command holds the control character {ord(match[0]):#04x}, which can hide"
            " what it does. Write it as an escape, as in printf '\\033'.",
        )
    try:
        ScriptWalker().evaluate_script(command, None, ShellState(context))
    except GuardDenialError as denial:
        return denial
    return None


def evaluate_keystrokes(keys: str, context: CallContext) -> GuardDenialError | None:
    """Evaluate input to a running program, where Ctrl-C and the arrow keys are legitimate."""
    return evaluate_command(re.sub(rf"\x1b\[[\d;]*[A-Z~]|{_CONTROL_PATTERN}", "\n", keys), context)
