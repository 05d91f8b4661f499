"""Entry point of /usr/local/bin/clide-guard, which denies the call on any other exit status."""

import json
import os
import sys
from typing import Any, NoReturn

from clide.lib.guard import redaction, tools
from clide.lib.guard.context import CallContext, GuardDenialError
from clide.lib.guard.rules import HookFormat, Rules

# Not 0, so that an interpreter that exits early allows nothing.
EXIT_ALLOWED, EXIT_DENIED = 10, 11
# clide.runtime.paths would import pathlib at every call.
_ACCESS_REQUEST_SOCKET = "/run/clide/asking.sock"
_MAX_FIELD_LENGTH = 1024


def main() -> NoReturn:
    agent, tool, hook_format = sys.argv[1], "", HookFormat()
    try:
        call_json, rules = sys.stdin.buffer.read(), Rules.from_file()
        hook_format = HookFormat(**rules.hook_formats.get(agent, {}))
        call = json.loads(call_json)
        tool, arguments = _parse_tool_call(call, hook_format)
        context = CallContext(
            call["cwd"],
            rules.home,
            {name: value for name, value in os.environ.items() if value.isprintable()},
            is_directory=os.path.isdir,
            resolve_path=os.path.realpath,
            sees_keystrokes=hook_format.sees_keystrokes,
            redacted_paths=redaction.read_redacted_paths(),
        )
        tools.check_tool_call(tool, arguments, context, rules)
    except GuardDenialError as denial:
        _deny_call(agent, hook_format, tool, denial)
    except Exception as error:
        reason = f"The call could not be checked ({type(error).__name__}). Try a simpler one."
        _deny_call(agent, hook_format, tool, GuardDenialError("error", reason))
    os._exit(EXIT_ALLOWED)


def _parse_tool_call(call: Any, hook_format: HookFormat) -> tuple[str, Any]:
    tool, arguments = call[hook_format.tool_name_key], call[hook_format.tool_input_key]
    is_json = isinstance(arguments, str) and arguments.lstrip().startswith("{")
    return tool, json.loads(
        arguments
    ) if is_json and hook_format.has_json_string_input else arguments


def _deny_call(
    agent: str, hook_format: HookFormat, tool: str, denial: GuardDenialError
) -> NoReturn:
    reason = f"Refused by clide's guard. {denial.reason}"
    if hook_format.denial_reason_key:
        response = {**hook_format.denial_fields, hook_format.denial_reason_key: reason}
        print(json.dumps(response), flush=True)
    print(reason, file=sys.stderr, flush=True)
    _report_denial(agent, tool, denial)
    os._exit(EXIT_DENIED)


def _report_denial(agent: str, tool: str, denial: GuardDenialError) -> None:
    """Never blocks. The socket buffers the message while its service is inactive."""
    import socket
    from contextlib import suppress

    fields = {"agent": agent, "tool": tool, "rule": denial.rule, "path": denial.path}
    params = {name: str(value)[:_MAX_FIELD_LENGTH] for name, value in fields.items()}
    # Written out, since importing clide.ipc would slow each denial. A test checks the format.
    message = {"version": 2, "method": "report_guard_denial", "params": params}
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        connection.connect(_ACCESS_REQUEST_SOCKET)
        connection.send(json.dumps(message).encode() + b"\n")
