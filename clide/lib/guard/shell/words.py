"""Splits a simple command into words and expands them as bash would.

tree-sitter provides the structure, but reports wrong boundaries for words such as `$A/$B/`, so
words are tokenized from the source text.
"""

import os
import re
from collections.abc import Iterator, Sequence

from clide.lib.guard.context import create_complexity_denial
from clide.lib.guard.shell import markers
from clide.lib.guard.shell.markers import (
    CLOSE_BRACE,
    COMMA,
    FIELD_SEPARATOR,
    OPEN_BRACE,
    SUBSTITUTION,
    UNKNOWN,
)
from clide.lib.guard.shell.state import ShellState

_MAX_VALUE_LENGTH = 1 << 20
_MAX_BRACE_EXPANSION_COUNT = 256
_MAX_DEFAULT_VALUE_DEPTH = 8
_QUOTED_PATTERN = r"""\$'(?:[^'\\]|\\.)*+'|'[^']*'|"(?:[^"\\]|\\.)*+"|\\."""
_BRACED_PATTERN = r"\$\{(?:[^{}]|\{[^{}]*+\})*+\}"
_TOKEN_PATTERN = (
    r"(?s)\\\n|#[^\n]*|(?P<redirect>\d*+(?:<<<|<<-?|<[>&]?|>[>|&]?)|&>>?)|(?P<end>[\n;&|()`])"
    rf"|(?P<word>(?:{_QUOTED_PATTERN}|{_BRACED_PATTERN}|=\([^()]*+\)|[^ \t\n;&|()<>`])++)"
)
_EXPANSION_PATTERN = (
    rf"{_BRACED_PATTERN}|\$(?:[A-Za-z_]\w*|[\d@*?$!#-])|{SUBSTITUTION}\d+{SUBSTITUTION}"
)
_SYNTAX_CHARACTERS = frozenset("\\'\"$#<>&|;()`\n")
_EXPANSION_CHARACTERS = frozenset(f"\\'\"$*?[{{~{SUBSTITUTION}")
_GLOB_MARKERS = {"*": markers.STAR, "?": markers.QUESTION_MARK, "[": markers.OPEN_BRACKET}
_UNQUOTED_TEXT_TABLE = str.maketrans(
    {**_GLOB_MARKERS, "{": OPEN_BRACE, ",": COMMA, "}": CLOSE_BRACE}
)
_UNQUOTED_VALUE_TABLE = str.maketrans(_GLOB_MARKERS | dict.fromkeys(" \t\n", FIELD_SEPARATOR))
_LITERAL_BRACES_TABLE = str.maketrans({OPEN_BRACE: "{", COMMA: ",", CLOSE_BRACE: "}"})
_ESCAPES = {"n": "\n", "t": "\t", "r": "\n", "\\": "\\", "'": "'", '"': '"'}
# Distinguishes an empty quoted word from no word.
_QUOTE_MARKER = "\x0f"


def iter_tokens(text: str) -> Iterator[tuple[str, str]]:
    """Yield (kind, text) pairs. The kind is "word", "redirect" or "end" (of a command)."""
    if _SYNTAX_CHARACTERS.isdisjoint(text):
        return (("word", word) for word in text.split())
    return (
        (match.lastgroup, match[0])
        for match in re.finditer(_TOKEN_PATTERN, text)
        if match.lastgroup
    )


def decode_escapes(text: str) -> str:
    """Decode backslash escapes as `$'…'` and printf do."""

    def decode_escape(escape: re.Match[str]) -> str:
        code = escape[1]
        if len(code) == 1 and not code.isdigit():
            return _ESCAPES.get(code, escape[0])
        number = int(code[1:], 16) if code[0] in "xu" else int(code, 8) if code[0] < "8" else 0
        return chr(number) if number >= ord(" ") or number == ord("\t") else "\n"

    return re.sub(r"(?a)\\(x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|[0-7]{1,3}|.)", decode_escape, text)


class WordExpander:
    """`substitution_outputs` holds the output of each substitution that the text references."""

    def __init__(self, state: ShellState, substitution_outputs: Sequence[str]) -> None:
        self._state, self._substitution_outputs, self._depth = state, substitution_outputs, 0

    def expand_fields(self, word: str) -> list[str]:
        if _EXPANSION_CHARACTERS.isdisjoint(word):
            return [word]
        return [
            field.replace(_QUOTE_MARKER, "")
            for alternative in _expand_braces(self._expand_with_markers(word))
            for field in self._expand_tilde(alternative).split(FIELD_SEPARATOR)
            if field
        ]

    def expand_assignment(self, word: str) -> str:
        """Return the value that an assignment of `word` stores."""
        if word[:1] == "(":
            elements = (text for kind, text in iter_tokens(word[1:-1]) if kind == "word")
            return FIELD_SEPARATOR.join(
                field for text in elements for field in self.expand_fields(text)
            )
        return " ".join(self.expand_fields(word))

    def expand_quoted(self, text: str) -> str:
        """Expand the content of double quotes or of a here-document."""
        if "$" not in text and "\\" not in text and SUBSTITUTION not in text:
            return text
        remaining_length = _MAX_VALUE_LENGTH

        def expand_match(match: re.Match[str]) -> str:
            nonlocal remaining_length
            value = (
                match[0][1:].strip("\n")
                if match[0][0] == "\\"
                else self._expand_parameter(match[0])
            )
            if (remaining_length := remaining_length - len(value)) < 0:
                raise create_complexity_denial()
            return value

        return re.sub(rf'\\[\\$`"\n]|{_EXPANSION_PATTERN}', expand_match, text)

    def _expand_with_markers(self, word: str) -> str:
        chunks, size = [], 0
        for index, text in enumerate(
            re.split(rf"(?s)({_QUOTED_PATTERN}|{_EXPANSION_PATTERN})", word)
        ):
            if index % 2 == 0:
                chunk = text.translate(_UNQUOTED_TEXT_TABLE)
            elif text[0] == "\\":
                chunk = _QUOTE_MARKER + text[1] if text[1] != "\n" else ""
            elif text[0] == "'":
                chunk = _QUOTE_MARKER + text[1:-1]
            elif text[0] == '"':
                chunk = _QUOTE_MARKER + self.expand_quoted(text[1:-1])
            elif text[:2] == "$'":
                chunk = _QUOTE_MARKER + decode_escapes(text[2:-1])
            else:
                chunk = self._expand_parameter(text).translate(_UNQUOTED_VALUE_TABLE)
            chunks.append(chunk)
            if (size := size + len(chunk)) > _MAX_VALUE_LENGTH:
                raise create_complexity_denial()
        return "".join(chunks)

    def _expand_parameter(self, text: str) -> str:
        if text[0] == SUBSTITUTION:
            return self._substitution_outputs[int(text[1:-1])].rstrip("\n")
        if text[1] != "{":
            return self._state.get_variable(text[1:])
        match = re.fullmatch(r"(?s)(\w+|[@*])(?:\[[@*]\])?(?:(:?[-=?+]|%)(.*))?", text[2:-1])
        if not match or self._depth > _MAX_DEFAULT_VALUE_DEPTH:
            return UNKNOWN
        value, operator = self._state.get_variable(match[1]), (match[2] or "")[-1:]
        if operator == "%":
            if match[3] == "/*" and UNKNOWN not in value and "/" in value:
                return value.rpartition("/")[0]
            return value.removesuffix("/") if match[3] == "/" else UNKNOWN
        if operator == "?":
            self._state.mark_non_empty(match[1])
            return value or UNKNOWN
        if operator and bool(value) == (operator == "+"):
            self._depth += 1
            value = self.expand_assignment(match[3])
            self._depth -= 1
            if operator == "=":
                self._state.variables[match[1]] = value
        return value

    def _expand_tilde(self, word: str) -> str:
        first, slash, rest = word.partition("/")
        if first[:1] != "~":
            return word
        state = self._state
        homes = {
            "~": state.get_variable("HOME"),
            "~clide": state.context.home,
            "~+": state.get_variable("PWD"),
        }
        return homes.get(first, os.path.join("/", UNKNOWN)) + slash + rest


def _expand_braces(word: str) -> list[str]:
    """Perform brace expansion. Beyond the size limits, the remaining braces stay literal."""
    expanded_words, stack = [], [word]
    for _ in range(_MAX_BRACE_EXPANSION_COUNT):
        if not stack:
            break
        text = stack.pop()
        group = OPEN_BRACE in text and re.search(
            f"{OPEN_BRACE}([^{OPEN_BRACE}{CLOSE_BRACE}]*+){CLOSE_BRACE}", text
        )
        if not group:
            expanded_words.append(text)
            continue
        choices = group[1].split(COMMA) if COMMA in group[1] else [f"{{{group[1]}}}"]
        if len(choices) * len(text) > _MAX_VALUE_LENGTH:
            expanded_words.append(text)
            continue
        stack += (
            text[: group.start()] + choice + text[group.end() :] for choice in reversed(choices)
        )
    return [text.translate(_LITERAL_BRACES_TABLE) for text in expanded_words + stack]
