"""Parses commands and their arguments. No I/O."""

import re
from collections.abc import Callable, Collection, Mapping

from clide.catalog.agents import MODES
from clide.catalog.chat_platforms import PlatformSpec
from clide.services.chat.bridge.markdown import format_inline_code
from clide.services.chat.platform import COMMANDS, Channel, Principal
from clide.util.errors import InvalidInputError

# A second slash in the first word makes it a path, and so a prompt.
_COMMAND_PATTERN = re.compile(r"/([A-Za-z][\w:-]*)(?:\s+(.*))?", re.DOTALL | re.ASCII)
_SHELL_PATTERN = re.compile(r"!\s*([^!?\s].*)", re.DOTALL)


def parse_command(text: str) -> tuple[str, str] | None:
    match = _COMMAND_PATTERN.fullmatch(text.strip())
    return (match[1].lower(), match[2] or "") if match else None


def parse_shell_command(text: str) -> str | None:
    match = _SHELL_PATTERN.fullmatch(text.strip())
    return match[1] if match else None


def format_synopsis(name: str) -> str:
    spec = COMMANDS[name]
    return " ".join(
        [f"/{name}", *spec.required, *(f"[{parameter}]" for parameter in spec.optional)]
    )


def parse_arguments(name: str, provided: Mapping[str, str] | str) -> dict[str, str]:
    """In a string, arguments are positional or `name=value`.

    The last takes the rest of the line.
    """
    if name not in COMMANDS:
        raise InvalidInputError(
            f"There is no command {format_inline_code('/' + name)}. `/help` lists them."
            " To send it to the agent, put a word in front."
        )
    spec = COMMANDS[name]
    names = [*spec.required, *spec.optional]
    values = (
        _parse_argument_line(name, names, provided.strip())
        if isinstance(provided, str)
        else provided
    )
    arguments = {key: values[key].strip() for key in names if values.get(key, "").strip()}
    if missing := [key for key in spec.required if key not in arguments]:
        raise InvalidInputError(f"The {missing[0]} is missing. Use `{format_synopsis(name)}`.")
    return arguments


def _parse_argument_line(command: str, names: list[str], rest: str) -> dict[str, str]:
    values: dict[str, str] = {}
    while rest:
        if not (remaining_names := [name for name in names if name not in values]):
            raise InvalidInputError(
                f"Unexpected argument {format_inline_code(rest)}. Use `{format_synopsis(command)}`."
            )
        name = remaining_names[0]
        key, is_named, value = rest.partition("=")
        if is_named and key in remaining_names and len(remaining_names) > 1:
            name, rest = key, value
        tokens = [rest] if remaining_names == [name] == names[-1:] else rest.split(maxsplit=1)
        values[name], rest = (*tokens, "", "")[:2]
    return values


def parse_mode(user_input: str, allowed_modes: Collection[str]) -> str:
    canonical_mode = next((mode for mode in MODES if mode.lower() == user_input.lower()), None)
    if canonical_mode and canonical_mode in allowed_modes:
        return canonical_mode
    cause = "is not allowed by CLIDE_CHAT_MODES" if canonical_mode else "is not a mode"
    raise InvalidInputError(
        f"{format_inline_code(user_input)} {cause}. Choose from {', '.join(allowed_modes)}."
    )


def parse_room_name(user_input: str) -> str:
    if not re.fullmatch(r"[^\W_][\w-]{0,49}", user_input):
        raise InvalidInputError(
            f"Invalid room name {format_inline_code(user_input)}. Use up to 50 letters, digits and"
            " dashes."
        )
    return user_input.lower()


def parse_principals(
    user_input: str,
    current_channel: Channel,
    spec: PlatformSpec,
    parse_mention: Callable[[str], Principal | None],
) -> list[Principal]:
    def parse_principal(token: str) -> Principal:
        kind, _, identifier = token.partition(":")
        match kind.lower():
            case "here" if not (identifier or current_channel.is_direct):
                return Principal("channel", current_channel.parent_id or current_channel.id)
            case "user" if re.fullmatch(spec.user_id_pattern, identifier):
                return Principal("user", identifier)
            case "role" if not spec.role_id_pattern:
                raise InvalidInputError(f"{spec.title} has no roles. List users, or a channel.")
            case "role" if spec.role_id_pattern and re.fullmatch(spec.role_id_pattern, identifier):
                return Principal("role", identifier)
            case "channel" if re.fullmatch(spec.channel_id_pattern, identifier):
                return Principal("channel", identifier)
        if principal := parse_mention(token):
            return principal
        raise InvalidInputError(
            f"{format_inline_code(token)} is not a valid ACL entry on {spec.title}. {usage_hint}"
        )

    usage_hint = (
        "Give a mention, `user:ID`, `role:ID`, `channel:ID`, or `current_channel` in a channel."
    )
    if not (tokens := re.findall(r"<[^<>]*>|[^\s,<]+", user_input)):
        raise InvalidInputError(f"The ACL entry is missing. {usage_hint}")
    return list(dict.fromkeys(map(parse_principal, tokens)))
