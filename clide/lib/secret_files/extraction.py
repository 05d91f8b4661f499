"""Extracts the secrets from a file's content. No I/O.

One tolerant scanner reads every format. A strict parser would drop commented-out lines and the
spelling in the file, and an agent that prints the file sends both.
"""

import codecs
import re
from bisect import bisect
from collections.abc import Iterator
from posixpath import basename
from typing import NamedTuple
from urllib.parse import quote, unquote

from clide.lib.secret_files import heuristics
from clide.lib.secret_files.formats import FileFormat
from clide.lib.secret_files.heuristics import NameKind

_MAX_VALUE_LENGTH = 65_536
_MAX_INDENT_LENGTH = 80
# Values can nest, as JSON in a variable does. This keeps `a=a=a=...` from taking quadratic time.
_MAX_NESTING_DEPTH = 8
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])-{0,2}(?P<name>[^\W\d][\w.-]{0,127}+)"""
    r"""(?:\\?["'])?[ \t]*+(?:[:?]?=|:(?=[ \t"']|\\"))(?P<space>[ \t]*+)"""
)
_STATEMENT_PREFIX = re.compile(r"""[ \t]*(?:- +|(?i:export|set)[ \t]+)?["']?""")
# Each form ends at its first closing quote, or a file of open quotes would take quadratic time.
_QUOTED_VALUE = re.compile(
    r'''(?s)(?:(?>"""(.*?)""")|"((?:\\.|[^"\\])*+)"|'([^']*+)'|`([^`]*+)`'''
    r"""|\\"((?:\\[^"]|[^\\]|(?<=\\\\)\\")*+)\\")(?=[\s,;#)\]}]|$)"""
)
_STRING_LIST = re.compile(r'\[(?:\s*"[^"\n]*+"\s*,?)+')
_NESTED_VALUE_END = re.compile(r"""[\s;&"']""")
_VALUE_END = re.compile(r"\n|[ \t](?:#|//|&&|\w+=)|;[ \t]")
_REFERENCE = re.compile(
    r"\$\{\w+:?[-=](?P<default>.*)\}|\$\{\w+:?[?+].*\}|\$\{\{.*\}\}|\$\(.*|%[A-Z_][A-Z_0-9]*%"
    r"|(?:\$(?:[A-Z_][A-Z_0-9]*+|[a-z]++(?:_[a-z]++)++|\{\w++\})[-_.:/]?)++"
)
_PATH = re.compile(r"(?:~|\.{0,2})/[\w./ -]*")
_URL = re.compile(r"""://[^\s/"']*+(?P<path>[^\s"']*+)""")
_URL_USER = re.compile(
    r"""(?:://|=["']?(?=[^\s@]{1,256}@tcp\())(?P<user>[^\s:/"']{0,256}?)"""
    r"""(?::(?!\d+[/,])(?P<password>[^\s"]{1,512}?))?@(?=[^\s@/,"']*+(?!@))"""
)
_PRIVATE_KEY = re.compile(r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----|$)")
_PASSWORD_PATTERNS = {
    FileFormat.NETRC: re.compile(r'\bpassword\s+(?:"((?:\\.|[^"\\])*+)"|(\S+))'),
    FileFormat.PGPASS: re.compile(r"(?m)^(?:(?:\\.|[^:\\\n])*+:){4}(.+)"),
    FileFormat.SINGLE_VALUE: re.compile(r"\A\s*+(?!-----|\w+=[^=\s])(.++)\s*+\Z"),
}
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Secret(NamedTuple):
    name: str
    # The first is as written in the file. The others are what a program may decode or print.
    spellings: tuple[str, ...]


def extract_secrets(path: str, file_format: FileFormat, content: bytes) -> list[Secret]:
    is_utf16 = content.startswith(_UTF16_MARKS)
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    names_by_value: dict[str, str] = {}
    for name, value in _find_values(re.sub(r"\r\n?", "\n", text), file_format):
        # A tool may put a number before each line, so each is a secret of its own.
        for line in map(str.strip, re.split(r"\n|\\n(?=.{16})", value)):
            if not heuristics.is_common(line):
                names_by_value.setdefault(line, name or basename(path))
    return [
        Secret(name, _list_spellings(value, is_utf16)) for value, name in names_by_value.items()
    ]


def _list_spellings(value: str, is_utf16: bool) -> tuple[str, ...]:
    spellings = [value, re.sub(r"\\(\W)", r"\1", value), value.replace("$$", "$"), unquote(value)]
    spellings.append(value.replace("'\\''", "'"))
    if not heuristics.is_random(value):  # A password that a program puts in a URL.
        spellings.append(quote(value, safe=""))
    if is_utf16:  # As `cat` prints it.
        spellings.append("\0".join(value))
    return tuple(text for text in dict.fromkeys(spellings) if not heuristics.is_common(text))


def _find_values(text: str, file_format: FileFormat) -> Iterator[tuple[str, str]]:
    """Yield (name, value) pairs. The name is empty if the format has none."""
    if file_format is FileFormat.PRIVATE_KEY and "PRIVATE KEY" not in text:
        return
    assignments = list(_ASSIGNMENT.finditer(text))

    def get_name_at(offset: int) -> str:
        index = bisect(assignments, offset + 1, key=re.Match.end) - 1
        is_on_line = index >= 0 and text.find("\n", assignments[index].end(), offset) < 0
        return assignments[index]["name"] if is_on_line else ""

    for key in _PRIVATE_KEY.finditer(text):
        name = get_name_at(key.start())
        for line in re.findall(r"(?:[A-Za-z0-9+/=]|\\/){12,}", re.sub(r"\\+[nr]", "\n", key[1])):
            yield name, line
    if pattern := _PASSWORD_PATTERNS.get(file_format):
        yield from (("", match[match.lastindex or 0]) for match in pattern.finditer(text))
    if file_format is not FileFormat.ASSIGNMENTS:
        return
    for url in _URL_USER.finditer(text):
        name = get_name_at(url.start())
        yield from ((name, value) for value in _resolve_reference(url["password"] or ""))
        yield from ((name, token) for token in heuristics.find_random_tokens(url["user"]))
    remaining_length = _MAX_NESTING_DEPTH * len(text)
    for assignment in assignments:
        name = assignment["name"]
        if (name_kind := heuristics.classify_name(name)) is NameKind.METADATA:
            continue
        for value in _read_values(text, assignment):
            yield from ((name, secret) for secret in _select_secrets(name_kind, value))
            if (remaining_length := remaining_length - len(value) - 1) < 0:
                return


def _read_values(text: str, assignment: re.Match[str]) -> list[str]:
    """Return the assignment's value, or the strings of its list."""
    start, value_start = assignment.span()
    rest = text[value_start : value_start + _MAX_VALUE_LENGTH]
    if quoted := _QUOTED_VALUE.match(rest):
        return [quoted[quoted.lastindex or 0]]
    if strings := _STRING_LIST.match(rest):
        return strings[0].split('"')[1::2]
    if rest.startswith("#") and assignment["space"]:
        return []
    line_prefix = text[max(0, start - _MAX_INDENT_LENGTH) : start].rpartition("\n")[2]
    if not _STATEMENT_PREFIX.fullmatch(line_prefix):
        # In a comment, a connection string or a query.
        return _NESTED_VALUE_END.split(rest, maxsplit=1)[:1]
    return [_VALUE_END.split(rest, maxsplit=1)[0].strip(" \t\"',")]


def _resolve_reference(value: str) -> list[str]:
    """Return `value`, or for a reference to a variable or a command, its default if it has one."""
    reference = _REFERENCE.fullmatch(value)
    return list(filter(None, [reference["default"] if reference else value]))


def _select_secrets(name_kind: NameKind, written_value: str) -> Iterator[str]:
    for value in _resolve_reference(written_value):
        # Private keys, and the assignments in JSON, have been found separately.
        if re.match(r'\s*(?:-----BEGIN|\{\s*\\?"|ssh-\w+ )', value):
            continue
        if urls := _URL.findall(value):
            yield from heuristics.find_random_tokens(re.sub(r"[/=]", " ", " ".join(urls)))
            continue
        if _PATH.fullmatch(value) and ("." in value or not heuristics.is_random(value)):
            continue
        if name_kind is NameKind.PASSWORD or (
            name_kind is NameKind.KEY and not heuristics.is_identifier(value)
        ):
            yield value
        yield from heuristics.find_random_tokens(value)
