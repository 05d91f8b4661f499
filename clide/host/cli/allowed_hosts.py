"""Adds and removes entries of CLIDE_ALLOWED_HOSTS, preserving the value's formatting."""

import re
from collections.abc import Callable
from functools import cache

from clide.host.cli import env_file
from clide.policy.syntax import normalize_entry
from clide.settings import envfile
from clide.util.errors import ClideError, InvalidSettingsError

SETTING_NAME = "CLIDE_ALLOWED_HOSTS"
_COMMENT_OR_ENTRY = re.compile(r"#[^\r\n]*|[^\s,]+")
_normalize_entry = cache(normalize_entry)


def list_entries(content: bytes) -> list[str]:
    return [
        _normalize_entry(entry[0])
        for entry in _find_entries(envfile.parse_env_file(content).get(SETTING_NAME, ""))
    ]


def add_entry(content: bytes, entry: str) -> bytes:
    entries = list_entries(content)
    if entry in entries:
        return content
    return _edit_setting(content, lambda text: _append_entry(text, entry), [*entries, entry])


def remove_entry(content: bytes, entry: str) -> bytes:
    entries = list_entries(content)
    if entry not in entries:
        return content
    return _edit_setting(
        content,
        lambda text: _delete_entry(text, entry),
        [other for other in entries if other != entry],
    )


def _edit_setting(content: bytes, transform: Callable[[str], str], expected: list[str]) -> bytes:
    def rewrite_value(raw_value: str) -> str:
        if raw_value.startswith(("'", '"')):
            return raw_value[0] + transform(raw_value[1:-1]) + raw_value[0]
        return f"'{transform(raw_value)}'"

    try:
        new_content = env_file.rewrite_value(content, SETTING_NAME, rewrite_value)
        if list_entries(new_content) == expected:
            return new_content
    except ClideError:
        pass
    raise InvalidSettingsError(
        f"Cannot edit {SETTING_NAME} safely: it contains a backslash or a stray quote."
        " Write the value in single quotes without them, then retry."
    )


def _find_entries(text: str) -> list[re.Match[str]]:
    return [match for match in _COMMENT_OR_ENTRY.finditer(text) if match[0][0] != "#"]


def _append_entry(text: str, entry: str) -> str:
    body = text.rstrip()
    tail = text[len(body) :]
    last_line = body.rpartition("\n")[2]
    has_comment = any(match[0] == "#" for match in _COMMENT_OR_ENTRY.findall(last_line))
    if "\n" in text or has_comment:
        newline = "\r\n" if "\r\n" in text else "\n"
        indent = last_line[: len(last_line) - len(last_line.lstrip())]
        comma = "," if body.endswith(",") and not has_comment else ""
        return f"{body}{newline}{indent}{entry}{comma}{tail}"
    separator_match = re.search(r"[\s,]+", body.strip())
    separator = separator_match[0] if separator_match else " "
    if body.endswith(","):
        return f"{body}{separator.replace(',', '')}{entry},{tail}"
    return f"{body}{separator if body else ''}{entry}{tail}"


def _delete_entry(text: str, entry: str) -> str:
    for match in reversed(_find_entries(text)):
        if _normalize_entry(match[0]) != entry:
            continue
        before, after = text[: match.start()], text[match.end() :].lstrip(" \t,")
        if after[:1] in ("", "\r", "\n"):
            # The entry was last on its line. A trailing comma replaces the preceding one.
            had_comma = text[match.end() :].lstrip(" \t").startswith(",")
            before = before.rstrip(" \t" if had_comma else " \t,")
            if before.endswith("\n"):
                before = before.removesuffix("\n").removesuffix("\r")
        text = before + after
    return text
