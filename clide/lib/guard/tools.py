"""Evaluates one tool call of any agent."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from clide.lib.guard import path_arguments, paths, redaction, relay_tools
from clide.lib.guard.context import CallContext, GuardDenialError
from clide.lib.guard.path_arguments import get_strings
from clide.lib.guard.rules import TOOL_CATEGORIES, Rules

_WRITE_TOOL_PATTERN = r"(?i)write|edit|create|append|move|rename|delete|patch"


def check_tool_call(tool: str, arguments: Any, context: CallContext, rules: Rules) -> None:
    tool_type = rules.tool_types.get(tool, "")
    category = _get_category(tool, tool_type)
    if tool_type != "exempt" and not _is_tool_allowed(tool, category, rules):
        raise GuardDenialError(
            "tool not listed", "The operator has switched this tool off. Work without it."
        )
    if category in ("shell", "write", "mcp") or not (category or tool_type):
        redaction.check_placeholders(arguments)
        for path in _list_overwritten_paths(tool, tool_type, arguments):
            redaction.check_overwrite(path, context)
    if tool == "apply_patch":
        _check_paths(path_arguments.list_patched_paths(arguments), "write", context, rules)
    elif category == "shell":
        _check_shell(arguments, context, rules)
    elif tool_type in ("search", "glob"):
        _check_search(tool_type, arguments, context, rules)
    elif category in ("read", "write"):
        access = "read" if arguments.get("command") == "view" else category
        _check_paths(path_arguments.list_paths(arguments), access, context, rules)
    elif isinstance(arguments, dict):
        # An unknown tool's path may not refer to a local file, so it is not confined.
        access = "write" if re.search(_WRITE_TOOL_PATTERN, tool) else "read"
        for path in path_arguments.guess_paths(arguments):
            paths.check_credentials(path, access, context, rules)
        if isinstance(arguments.get("command", arguments.get("cmd")), str):
            _check_shell(arguments, context, rules)


def _get_category(tool: str, tool_type: str) -> str:
    if tool_type:
        return TOOL_CATEGORIES[tool_type]
    # Some agents name an MCP server's tool SERVER-TOOL.
    return "mcp" if tool.startswith("mcp_") or "-" in tool else ""


def _is_tool_allowed(tool: str, category: str, rules: Rules) -> bool:
    if rules.tools is None:
        return True
    # As in Claude Code's own settings, mcp__NAME stands for all the tools of a server.
    server = "__".join(tool.split("__")[:2])
    names = {tool, category, server} | (
        {"relay"} if rules.relay and relay_tools.is_relay_tool(tool) else set()
    )
    return not names.isdisjoint(rules.tools)


def _list_overwritten_paths(tool: str, tool_type: str, arguments: Any) -> list[str]:
    if tool == "apply_patch":
        return path_arguments.list_added_paths(arguments)
    if not isinstance(arguments, dict):
        return []
    is_overwrite = (
        tool_type == "overwrite"
        or tool.endswith("write_file")
        or arguments.get("command") == "create"
    )
    return path_arguments.list_paths(arguments) if is_overwrite else []


def _check_paths(
    tool_paths: Iterable[str], access: str, context: CallContext, rules: Rules
) -> None:
    for path in tool_paths:
        paths.check_credentials(path, access, context, rules)
        paths.check_confinement(path, context, rules)


def _check_search(
    tool_type: str, arguments: Mapping[str, Any], context: CallContext, rules: Rules
) -> None:
    access, key = ("read", "pattern") if tool_type == "glob" else ("search", "include")
    directories = path_arguments.list_paths(arguments) or ["."]
    globs = list(path_arguments.expand_globs(arguments, directories, key))
    _check_paths([*directories, *map(path_arguments.get_glob_base, globs)], access, context, rules)
    # These only narrow a search, but may narrow it to a credential.
    filters = path_arguments.expand_globs(arguments, directories, "glob", "include_pattern")
    for glob in (*globs, *filters):
        paths.check_credentials(glob, "read", context, rules)


def _check_shell(arguments: Mapping[str, Any], context: CallContext, rules: Rules) -> None:
    from clide.lib.guard import commands

    for directory in get_strings(arguments, "workdir", "dir_path", "cwd"):
        context = context.with_directory(directory)
    command = arguments.get("command", arguments.get("cmd", ""))
    if isinstance(command, list):
        import shlex

        command = shlex.join(command)
    if denial := commands.evaluate_command(command, context):
        raise denial
    # Codex also accepts a patch through the shell tool.
    if "*** Begin Patch" in command and (
        patch_match := re.match(r"\s*(?:cd (.*?)&&\s*)?apply_?patch\b", command)
    ):
        check_tool_call(
            "apply_patch",
            command,
            context.with_directory((patch_match[1] or "").strip(" '\"")),
            rules,
        )
    for keys in get_strings(arguments, "chars", "input"):
        if denial := commands.evaluate_keystrokes(
            re.sub(r"\{(?:enter|up|down)\}", "\n", keys), context
        ):
            raise denial
