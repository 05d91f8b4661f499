"""Reads .env and edits values, preserving every other byte. file_update.py saves the result."""

import codecs
import io
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from dotenv.parser import parse_stream

from clide.settings import envfile
from clide.util.errors import InvalidInputError, quote_text

# For these, Compose gives the shell's value precedence over the file's, so clide must too.
COMPOSE_SETTING_NAMES = (
    "CADDY_ACME_CA",
    "CADDY_ACME_DIRECTORY",
    "CADDY_HOSTNAME",
    "CADDY_TLS",
    "CLIDE_AGENTS",
    "CLIDE_APT_PACKAGES",
    "CLIDE_BASE_IMAGE",
    "CLIDE_DEPENDENCIES",
    "CLIDE_EXTRA_CA",
    "CLIDE_NETWORKS",
    "CLIDE_USERNS",
    "PROJECT_DIR",
    "TTYD_PORT",
)
# Group 1 is the assignment up to its value. Group 2 is the value: quoted, or up to a comment.
ASSIGNMENT_PATTERN = re.compile(
    r"""([^=]*=)([ \t]*(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|[^\r\n]*?(?=[ \t]+#|[\r\n]|\Z))""",
    re.DOTALL,
)


class Assignment(NamedTuple):
    name: str
    value: str
    text: str


def read_content(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""


def parse_assignments(content: bytes) -> list[Assignment]:
    """Return the valid assignments and skip syntax errors, for commands that must tolerate them."""
    text = io.StringIO(content.decode("utf-8-sig", errors="replace"), newline=None)
    return [
        Assignment(binding.key, binding.value, binding.original.string.strip())
        for binding in parse_stream(text)
        if binding.key and binding.value is not None
    ]


def get_effective_values(content: bytes, shell_variables: Mapping[str, str]) -> dict[str, str]:
    overrides = {
        name: shell_variables[name] for name in COMPOSE_SETTING_NAMES if name in shell_variables
    }
    return envfile.parse_env_file(content) | overrides


def set_values(content: bytes, changes: Mapping[str, str]) -> bytes:
    current_values = envfile.parse_env_file(content)
    for name, value in changes.items():
        if current_values.get(name, "") != value:
            content = _set_raw_value(content, name, quote_value(name, value))
    return content


def rewrite_value(content: bytes, name: str, rewrite: Callable[[str], str]) -> bytes:
    """`rewrite` maps the raw value, including its quotes, to the new raw value."""
    bom = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    return bom + _rewrite_assignment(content.decode("utf-8-sig"), name, rewrite).encode()


def _set_raw_value(content: bytes, name: str, raw_value: str) -> bytes:
    return rewrite_value(content, name, lambda _: raw_value)


def quote_value(name: str, value: str) -> str:
    """Quote a value so that Compose and the box both read it back unchanged."""
    if value.isprintable() and "\\" not in value:
        if "'" not in value:
            return f"'{value}'"
        if '"' not in value and "$" not in value:
            return f'"{value}"'
    raise InvalidInputError(
        f"{name}: cannot store {quote_text(value, 200)} in .env. Use a value with no backslash,"
        " control character or apostrophe."
    )


def _rewrite_assignment(text: str, name: str, rewrite: Callable[[str], str]) -> str:
    """Replace the effective value, else uncomment the empty template line, else append a line."""
    bindings = list(parse_stream(io.StringIO(text, newline="")))
    parts = [binding.original.string for binding in bindings]
    matching_indexes = [index for index, binding in enumerate(bindings) if binding.key == name]
    if matching_indexes:
        last_index = matching_indexes[-1]
        for index in matching_indexes:
            if index == last_index or bindings[index].value:
                parts[index] = ASSIGNMENT_PATTERN.sub(
                    lambda match: match[1] + rewrite(match[2].strip()), parts[index], count=1
                )
        return "".join(parts)
    raw_value = rewrite("")
    for index, part in enumerate(parts):
        if part.strip() == f"#{name}=":
            parts[index] = part.replace(f"#{name}=", f"{name}={raw_value}")
            return "".join(parts)
    newline = "\r\n" if "\r\n" in text else "\n"
    separator = newline if text and not text.endswith("\n") else ""
    return f"{text}{separator}{name}={raw_value}{newline}"
