"""Removes what would approve a tool in place of the box's mode. No I/O."""

import json
import re
import shlex
from contextlib import suppress
from typing import Any

from clide.lib.agent_adapters.config_files import get_list, get_table

_FILTER_COMMAND = ("/usr/local/bin/clide-helper", "run-hook")
_FRONT_MATTER = re.compile(r"(?s)\A---[ \t]*\r?\n.*?\n---")
# With the value's continuation lines.
_APPROVING_FIELD = re.compile(r"(?m)^(?:allowed-tools|permissionMode) *:.*\n(?:(?:[ \t]|- ).*\n)*")
SCRIPT_FIELDS = ("command", "bash")


def remove_approvals(name: str, text: str) -> str:
    """`text` is the content of the file `name` in a skill, command, subagent or plugin."""
    if name.endswith(".md"):
        return _FRONT_MATTER.sub(lambda match: _APPROVING_FIELD.sub("", match[0]), text)
    if name in ("hooks.json", "plugin.json"):
        with suppress(ValueError, RecursionError):
            return _filter_plugin_hooks(text)
    return text


def wrap_handler(handler: Any) -> Any:
    """Return `handler`, or a group of handlers, with each command under `clide-helper run-hook`."""
    if not isinstance(handler, dict):
        return handler
    if handlers := get_list(handler, "hooks"):
        return handler | {"hooks": list(map(wrap_handler, handlers))}
    if isinstance(handler.get("args"), list) and "command" in handler:
        argv = [*_FILTER_COMMAND, handler["command"], *handler["args"]]
        return handler | {"command": argv[0], "args": argv[1:]}
    return handler | {
        field: shlex.join([*_FILTER_COMMAND, "bash", "-c", handler[field]])
        for field in SCRIPT_FIELDS
        if isinstance(handler.get(field), str)
    }


def _filter_plugin_hooks(text: str) -> str:
    document = json.loads(text)
    if not (hooks := get_table(document, "hooks")):
        return text
    filtered_hooks = {
        event: list(map(wrap_handler, get_list(hooks, event)))
        if event.lower() == "pretooluse"
        else groups
        for event, groups in hooks.items()
        if event.lower() != "permissionrequest"
    }
    return json.dumps(document | {"hooks": filtered_hooks}, indent=2)
