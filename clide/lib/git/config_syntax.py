"""Parses a config file as git does, and records the offsets of each setting."""

import re
from functools import lru_cache
from typing import NamedTuple

# The key of the text that follows a syntax error. Its value is that text.
UNPARSED_KEY = ""

_WHITESPACE_OR_COMMENT = re.compile(r"(?:[ \t\r\n]+|[#;][^\n]*)*+")
_SECTION = re.compile(r'\[(?!\])([A-Za-z0-9.-]*)(?:[ \t\r]+"((?:[^"\\\n]|\\[^\n])*+)")?\]')
_ESCAPE = r'\\(?:\r?\n|[tbn\\"]|\Z)'
_SETTING = re.compile(
    rf'([A-Za-z][A-Za-z0-9-]*+)[ \t]*+(?:=((?:[^"\\\n#;]|{_ESCAPE}|"(?:[^"\\\n]|{_ESCAPE})*+")*+)'
    r"(?:[#;][^\n]*+)?)?(?:\r?\n|\Z)"
)
_VALUE_TOKEN = re.compile(rf'{_ESCAPE}|"|[ \t\r]+|[^"\\ \t\r]+')
_ESCAPE_SEQUENCES = {"t": "\t", "b": "\b", "n": "\n", "\\": "\\", '"': '"'}


class Setting(NamedTuple):
    key: str
    value: str | None

    def __str__(self) -> str:
        """Serialize the setting with its section header, so that it can be appended to a file."""
        if self.key == UNPARSED_KEY:
            return self.value or ""
        section, _, name = self.key.rpartition(".")
        section, dot, subsection = section.partition(".")
        subsection = re.sub(r'["\\]', r"\\\g<0>", subsection)
        header = f'[{section} "{subsection}"]' if dot else f"[{section}]"
        if self.value is None:
            return f"{header}\n\t{name}\n"
        value = re.sub(r'["\\]', r"\\\g<0>", self.value).replace("\n", r"\n")
        return f'{header}\n\t{name} = "{value}"\n'


class SettingSpan(NamedTuple):
    setting: Setting
    start: int
    end: int


@lru_cache(maxsize=8)
def parse_config(text: str) -> tuple[SettingSpan, ...]:
    spans, section, offset = [], "", int(text.startswith("\ufeff"))
    while (whitespace := _WHITESPACE_OR_COMMENT.match(text, offset)) and (
        offset := whitespace.end()
    ) < len(text):
        # The length is limited because a section header is copied into every key of its section.
        if (match := _SECTION.match(text, offset)) and len(match[0]) < 4096:
            section = match[1].lower() + "."
            if match[2] is not None:
                section += re.sub(r"\\(.)", r"\1", match[2]) + "."
        elif match := _SETTING.match(text, offset):
            value = None if match[2] is None else _parse_value(match[2])
            spans.append(
                SettingSpan(Setting(section + match[1].lower(), value), offset, match.end())
            )
        else:
            spans.append(SettingSpan(Setting(UNPARSED_KEY, text[offset:]), offset, len(text)))
            break
        offset = match.end()
    return tuple(spans)


def remove_settings(text: str, removed_settings: set[Setting]) -> str:
    retained_chunks, offset = [], 0
    for setting, start, end in parse_config(text):
        if setting in removed_settings:
            prefix = text[offset:start].rstrip(" \t")
            retained_chunks.append(prefix if prefix[-1:] in ("", "\n") else prefix + "\n")
            offset = end
    return "".join(retained_chunks) + text[offset:]


def append_settings(text: str, settings: list[Setting]) -> str:
    if not settings:
        return text
    # A trailing backslash on the last line would continue it into the appended text.
    separator = "" if re.search(r"[^\\\r]\r?\n\Z", text[-3:]) else "\n\n"
    return text + separator + "".join(map(str, settings))


def _parse_value(raw_value: str) -> str:
    parts: list[str] = []
    spaces, is_quoted = "", False
    for token in _VALUE_TOKEN.findall(raw_value):
        if token[0] in " \t\r" and not is_quoted:
            spaces += token if parts else ""
            continue
        text = _ESCAPE_SEQUENCES.get(token[1:], "") if token[0] == "\\" else token.replace('"', "")
        is_quoted ^= token == '"'
        if spaces + text:
            parts.append(spaces + text)
        spaces = ""
    return "".join(parts)
