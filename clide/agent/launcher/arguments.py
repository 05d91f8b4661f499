"""Builds the agent CLI's arguments from the user's arguments and the permission mode."""

from itertools import takewhile

from clide.catalog.agents import MODES, Agent
from clide.util.errors import InvalidSettingsError, quote_text

_INFORMATIONAL_FLAGS = {"-h", "--help", "-v", "-V", "--version"}


def is_plain_command(agent: Agent, user_arguments: list[str]) -> bool:
    options = list(takewhile("--".__ne__, user_arguments))
    subcommand = "".join(options[_find_subcommand_index(agent, options) :][:1])
    return not _INFORMATIONAL_FLAGS.isdisjoint(options) or subcommand in agent.plain_commands


def build_arguments(agent: Agent, mode: str, user_arguments: list[str]) -> list[str]:
    options = list(takewhile("--".__ne__, user_arguments))
    index = _find_subcommand_index(agent, options)
    subcommand = options[index] if index < len(options) else ""
    if is_plain_command(agent, user_arguments):
        return user_arguments
    has_mode_flag = any(option.partition("=")[0] in agent.mode_flags for option in options)
    added_arguments = [
        *agent.arguments,
        *(() if has_mode_flag else _get_mode_arguments(agent, mode)),
    ]
    if (flag := agent.command_flags.get(subcommand)) and flag not in options:
        return [*added_arguments, *user_arguments[: index + 1], flag, *user_arguments[index + 1 :]]
    return added_arguments + user_arguments


def _find_subcommand_index(agent: Agent, options: list[str]) -> int:
    """Flags can be skipped only if the descriptor lists those that take a value."""
    index = 0
    while agent.value_flags and index < len(options) and options[index].startswith("-"):
        index += 2 if options[index] in agent.value_flags else 1
    return index


def _get_mode_arguments(agent: Agent, mode: str) -> list[str]:
    if mode not in MODES:
        raise InvalidSettingsError(
            f"CLIDE_MODE: {quote_text(mode)} is not a mode. Choose from {', '.join(MODES)}."
        )
    if mode not in agent.modes:
        raise InvalidSettingsError(
            f"CLIDE_MODE: {agent.name} cannot honour {mode} here, as {agent.why_no_other_mode}. "
            f"Run `CLIDE_MODE={next(iter(agent.modes))} {agent.name}`, or use another agent."
        )
    return agent.modes[mode]
