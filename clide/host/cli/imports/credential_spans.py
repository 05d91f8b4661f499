"""Locates the credentials that only their context identifies. No I/O.

Such a value may be short or a word, so only that occurrence of it is a credential.
"""

import re
from collections.abc import Iterator

from clide.lib.secret_files import heuristics

UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

_WORD = r"""(?:(?P<quote>["'])(?P<quoted>[^"'\n]{1,200})(?P=quote)|(?P<bare>[^\s"'`;]{1,200}+))"""
# With a substring of every match, since a search for that is much faster.
_PASSWORD_CONTEXTS = [
    (substring, re.compile(pattern))
    for substring, pattern in (
        ("://", r"""://[^\s/:@"']{0,200}+:(?!\d+,)(?P<bare>[^\s/@"']{1,200}+)@"""),
        ("@tcp(", r""":(?P<bare>[^\s:"']{1,200})@tcp\("""),
        (":1521", r"""\w/(?P<bare>[^\s/@"']{1,200}+)@[\w./-]{1,200}+:1521"""),
        (" -p", rf"\b(?:mysql\w*|mariadb)\b[^\n|;&]{{0,200}}? -p{_WORD}"),
        (" -p", rf"\b(?:sshpass|docker login|mongosh)\b[^\n|;&]{{0,200}}? -p {_WORD}"),
        ("redis-cli", rf"redis-cli\b[^\n|;&]{{0,200}}? -a {_WORD}"),
        ("sudo -S", rf"echo {_WORD} *\| *sudo -S"),
        ("curl", r"""curl\b[^\n]{0,200}? (?:-u|--user) ["']?[^\s:]+:(?P<bare>[^\s"'`]++)"""),
        ("user", r"""(?m)^user *= *"?[^\s:]+:(?P<bare>[^\s"]++)"""),
        ("uth", r"""[aA]uth=?\(["'][^"'\n]*+["'], *["'](?P<bare>[^"'\n]++)"""),
        ("PASS", rf"PASS(?:WORD|WD|PHRASE)=(?!=){_WORD}"),
        (";", r"""(?i);(?:password|pwd)=(?P<bare>[^\s;"'`]++)"""),
        ("ord>", r"<[pP]assword>(?P<bare>[^<\n]++)</"),
    )
]
# In source code, these would be followed by an expression.
_DATA_CONTEXTS = [
    re.compile(rf"""(?i)(?:passw(?:or)?d|passphrase|_pass)\\?["']?[ \t]*[=:][ \t]*{_WORD}"""),
    re.compile(rf"(?m)(?:^[ \t]*|login \S+ )password[ \t]+(?![=:]){_WORD}"),
]
# As fish, csh and tmux set a variable.
_SET_COMMAND = re.compile(
    rf"set[\w-]{{0,12}}(?: -\w+){{0,3}} \w*(?:TOKEN|SECRET|PASSWORD|API_KEY) {_WORD}"
)
_NOT_A_PASSWORD = re.compile(
    r"(?i)[$%<{\[(|>*~/\\.…-].*|.*(?:\$[{(]|\{\w*\}|\.\.\.|x{3}|your|example|_here).*|\W*"
    r"|(?:my|new|old|db|app|user|root|some|the|test|dev|secure|strong|api)?[-_]?"
    r"(?:p|pw|pwd|pass|passwd|password|secret|token|key|test)\d{0,3}\W?"
    r"|(?:admin|bar|changeme|false|guest|mysql|nil|no|none|null|postgres|required|root|str|string"
    r"|true|user|value|yes|[01])\W?|(?-i:[A-Z]+(?:_[A-Z]+)+)"
)
# A label, then the punctuation of any language or markup, then the value.
_LABELLED_VALUE = re.compile(
    r"(?:pass(?:word|wd|phrase)|secret(?:[-_ ]?key)?|token|(?:api|app|access|auth)[-_ ]?key|appid)"
    r"(?:[\s\"'`*:=|,()\[\]>]|\b(?:is|or|str|string|value)\b){1,24}+"
    r"(?=(?P<bare>(?<=[\"'])[^\s\"']{8,200}+(?=[\"'])|[\w+/=!#%&^@-]{8,200}+(?![(\[<]|\.\w)))",
    re.IGNORECASE,
)
# The URL is the credential of these services.
_URL_TOKEN = re.compile(
    r"(?:/bot\d{6,}:|hc-ping\.com/|api\.day\.app/|https://(?=[0-9a-f]{32,}@))"
    r"(?P<bare>[\w-]{20,}+)"
)
_HEXADECIMAL_KEY = re.compile(r"(?=.*[a-f])(?=.*\d)[0-9a-f]{32,}")
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_MIN_PASSWORD_WORD_COUNT, _MAX_MEAN_WORD_LENGTH = 5, 3


def find_spans(text: str, *, is_data: bool) -> Iterator[tuple[int, int]]:
    """`is_data` is whether an unquoted value in `text` is a literal."""
    patterns = [pattern for substring, pattern in _PASSWORD_CONTEXTS if substring in text]
    for pattern in (*patterns, _SET_COMMAND, _URL_TOKEN, *(_DATA_CONTEXTS if is_data else ())):
        for match in pattern.finditer(text):
            group = "bare" if match["bare"] else "quoted"
            if not _NOT_A_PASSWORD.fullmatch(match[group]):
                yield match.span(group)
    for match in _LABELLED_VALUE.finditer(text):
        value = match["bare"]
        is_key = UUID.fullmatch(value) or _HEXADECIMAL_KEY.fullmatch(value)
        if (is_key and len(set(value)) > 8) or resembles_password(value):
            yield match.span("bare")


def resembles_password(value: str) -> bool:
    """Return whether `value` mixes digits and both cases more than a name such as Uint8Array."""
    word_count = len(_WORD_OR_NUMBER.findall(value))
    return (
        all(re.search(pattern, value) for pattern in (r"\d", "[a-z]", "[A-Z]"))
        and word_count >= max(_MIN_PASSWORD_WORD_COUNT, len(value) / _MAX_MEAN_WORD_LENGTH)
        and not (re.search(r"\s|\.\.\.|\$\{|EXAMPLE", value) or heuristics.is_identifier(value))
    )
