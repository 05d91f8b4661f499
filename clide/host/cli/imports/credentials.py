"""Finds credentials in free text and in the values of settings. No I/O."""

import re
from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import Any

from clide.host.cli.imports.credential_spans import UUID, find_spans, resembles_password
from clide.lib.secret_files import heuristics
from clide.lib.secret_files.extraction import extract_secrets
from clide.lib.secret_files.formats import FileFormat
from clide.lib.secret_files.heuristics import NameKind

REPLACEMENT = "CLIDE_OMITTED_CREDENTIAL"

PRIVATE_KEY = re.compile(
    r"PRIVATE KEY[A-Z ]*-----(?:\s|\\[nr]|[\w-]+:[^\n]*\n)*+[A-Za-z0-9+/]{40}"
    r"|AGE-SECRET-KEY-1\w{50}|PuTTY-User-Key-File-\d: "
)
_PREFIXED_TOKEN = re.compile(
    r"(?<![A-Za-z0-9+/])(?:(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|AIza|xox[a-z]-|xapp-|npm_"
    r"|pypi-|hf_|ntn_|lin_api_|ya29\.|eyJ(?=[\w-]+\.eyJ))[\w.-]{20,}+|A[KS]IA[A-Z2-7]{16}\b)"
)
_KEYWORD = re.compile(
    r"pass|pwd?\b|secret|token|key|auth|cred|bearer|cookie|session|webhook|hooks\.|dsn|[_-]pat\b"
    r"|://[^\s/]*@| -u "
)
_OPTION_VALUE = re.compile(r"""(?<!\S)(--?[A-Za-z][\w-]*)[ \t]+["']?([^\s"'-][^\s"']*)""")
_HEADER_VALUE = re.compile(r"""(?i:bearer|basic|token)[ \t]+([\w.+/~=-]{8,})(?=["'`]|\s*$)""")
_USER_PASSWORD = re.compile(r"""(?:-u|--user)[ =]["']?[^\s:"']+:([^\s"']+)""")
_DIGEST = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}|sha\d+[-:=].*")
_EXPRESSION = re.compile(r"[\s(){}\[\]<>`\\]|\.\.\.|…|^[$%]|\$[A-Z_]|EXAMPLE|^[A-Z_]+$")
_SAMPLE_WORD = re.compile(r"(?i)token|key|secret|pass|test|example|dummy|fake|mock|your|[/:]")
_PASSWORD_NAME = re.compile(r"(?i)(?:pass\w*|pwd|secret|token|key)$")
_VARIABLE_NAME = re.compile(r"[A-Z]+\d?(?:_[A-Z]+\d?)+")
_TYPE_NAME = re.compile(r"[A-Z]+[a-z]*\d{1,3}(?:[A-Z][a-z]{2,})+")
_URL = re.compile(r"""\w+://[^\s"']+""")
_REFERENCE = re.compile(r"\$\{(?:env:)?\w+(?::-)?\}|\$[A-Z_][A-Z_0-9]*")
_MAX_LINE_LENGTH, _MIN_TOKEN_LENGTH = 2000, 16


class TextKind(Enum):
    # Configuration and shell startup files, where a value after a name is a literal.
    DATA = auto()
    # The user's prose and source code, where `token = read_token()` is no credential.
    PROSE = auto()
    # Published files, whose samples and hashes are not the user's credentials.
    PLUGIN = auto()


def remove_credentials(text: str, kind: TextKind, known_keys: Collection[str]) -> str:
    for value in sorted(set(find_credentials(text, kind, known_keys)), key=len, reverse=True):
        # The scanner ends a value at & or ;, as in a query, but a password may continue.
        text = re.sub(rf"""{re.escape(value)}(?:[&;][^\s"'=]++(?!=))?""", REPLACEMENT, text)
    if kind is TextKind.PLUGIN:
        return text
    chunks, offset = [], 0
    for start, end in sorted(find_spans(text, is_data=kind is TextKind.DATA)):
        if start >= offset:
            chunks += [text[offset:start], REPLACEMENT]
        offset = max(offset, end)
    return "".join(chunks) + text[offset:]


def find_credentials(text: str, kind: TextKind, known_keys: Collection[str]) -> Iterator[str]:
    yield from (key for key in known_keys if key in text)
    yield from filter(_is_generated, _PREFIXED_TOKEN.findall(text))
    lines = [line for line in text.splitlines() if len(line) <= _MAX_LINE_LENGTH]
    suspect_lines = [line for line in lines if _KEYWORD.search(line.lower())]
    scanned_text = text if kind is TextKind.DATA else "\n".join(suspect_lines)
    for secret in extract_secrets(
        "", FileFormat.ASSIGNMENTS, scanned_text.encode(errors="replace")
    ):
        if _is_assigned_credential(secret.name, secret.spellings[0], kind, scanned_text):
            yield secret.spellings[0]
    if kind is not TextKind.PLUGIN:
        if re.fullmatch(r"[\w+/=-]{20,200}", text.strip()) and _is_generated(text.strip()):
            yield text.strip()  # The whole file is one key.
        for line in suspect_lines:
            yield from _find_unassigned_credentials(line, kind)


def _is_assigned_credential(name: str, value: str, kind: TextKind, text: str) -> bool:
    """Filter the scanner's results, since it takes every file for one of secrets."""
    name_kind = heuristics.classify_name(name)
    if _VARIABLE_NAME.fullmatch(value):
        return False
    if kind is not TextKind.DATA and _is_type_annotation(value, text):
        return False
    if name_kind not in (NameKind.PASSWORD, NameKind.KEY):
        is_literal = kind is TextKind.DATA or (kind is TextKind.PROSE and _is_literal(value))
        return is_literal and not _DIGEST.fullmatch(value)
    if kind is TextKind.DATA:
        return name_kind is NameKind.PASSWORD or not _EXPRESSION.search(value)
    if kind is TextKind.PLUGIN or name_kind is NameKind.KEY:
        return _is_literal(value) and (_is_generated(value) or bool(UUID.fullmatch(value)))
    # A passphrase is made of words, as an identifier is, so it must be a string and no sample.
    is_string = f'"{value}"' in text or f"'{value}'" in text or f"{name.upper()}={value}" in text
    is_sample = _EXPRESSION.search(value) or _SAMPLE_WORD.search(value)
    return _is_literal(value) or bool(is_string and _PASSWORD_NAME.search(name) and not is_sample)


def _is_type_annotation(value: str, text: str) -> bool:
    """As in `token: OAuth2Token = sign()`."""
    name = value.rstrip(",)")
    return bool(_TYPE_NAME.fullmatch(name) and re.search(rf": {name}(?:[,;)]| [=|])", text))


def _find_unassigned_credentials(line: str, kind: TextKind) -> Iterator[str]:
    """As in `--token VALUE`, `Bearer VALUE` or "my key is VALUE"."""
    values = [*_HEADER_VALUE.findall(line), *_USER_PASSWORD.findall(line)]
    values += [
        value
        for option, value in _OPTION_VALUE.findall(line)
        if heuristics.classify_name(option) is NameKind.PASSWORD
    ]
    if kind is TextKind.DATA:
        yield from (
            value
            for value in values
            if not (_EXPRESSION.search(value) or heuristics.is_common(value))
        )
    else:
        yield from filter(_is_literal, values)
    for token in heuristics.find_random_tokens(line.replace("=", " ")):
        parts = [part for part in token.strip(".").split("/") if heuristics.is_random(part)]
        if any(_is_generated(part) and not _DIGEST.fullmatch(part) for part in parts):
            yield token.strip(".")


def _is_generated(token: str) -> bool:
    """Unlike a sample such as ghp_xxxx, or an identifier in camel case."""
    is_random = heuristics.is_random(re.sub("[-_]", "", token)) and any(map(str.isdigit, token))
    return (is_random or token.startswith(("AKIA", "ASIA"))) and "EXAMPLE" not in token


def _is_literal(value: str) -> bool:
    """Return whether `value` is neither an expression, a name nor a sample."""
    if _EXPRESSION.search(value) or heuristics.is_common(value):
        return False
    has_digit_or_symbol = bool(re.search(r"[\d!#%&*^]", value))
    return _is_generated(value) or (
        has_digit_or_symbol and not re.search(r"[a-z]\.[a-z_]{3}", value)
    )


def is_safe_assignment(name: str, value: str, known_keys: Collection[str]) -> bool:
    """Allow the value of a variable, header or option only if it cannot be a credential."""
    literal = _REFERENCE.sub("", value).strip()
    if literal.lower() in ("", "bearer", "basic", "token", "true", "false", "0", "1"):
        return True
    if contains_credential(literal, known_keys):
        return False
    is_path = bool(re.fullmatch(r"(?:~|\.{0,2}|[A-Z]:)[/\\][^\s=+]*", literal))
    name_kind = heuristics.classify_name(name)
    if name_kind in (NameKind.PASSWORD, NameKind.KEY):
        is_mode = name_kind is NameKind.KEY and name.lower().endswith(("auth", "session"))
        is_count = literal.isdecimal() and "max" in name.lower()
        return (
            is_count
            or (is_mode and literal.isalpha() and len(literal) < 8)
            or (is_path and "." in literal)
        )
    if is_path or "://" in literal or re.search(r"(?i)(?:\b|_)id$", name):
        return True
    is_password = literal.isalnum() and resembles_password(literal)
    return not (
        is_password
        or UUID.search(literal)
        or _is_generated(literal)
        or heuristics.is_random(literal)
    )


def _is_safe_url(url: str, known_keys: Collection[str]) -> bool:
    """Some services put the credential in the path, so no part may look generated."""
    url = _REFERENCE.sub("", url)
    address, _, query = url.partition("?")
    authority, _, path = address.partition("://")[2].partition("/")
    parameters = [parameter.partition("=") for parameter in re.split("[&#]", query)]
    return not (
        authority.rpartition("@")[0].partition(":")[2]
        or (url.startswith("http") and len(authority.rpartition("@")[0]) >= _MIN_TOKEN_LENGTH)
        or UUID.search(url)
        or any(map(_is_generated, [authority.rpartition("@")[0], *path.split("/")]))
        or not all(is_safe_assignment(name, value, known_keys) for name, _, value in parameters)
    )


def contains_credential(value: Any, known_keys: Collection[str], name: str = "") -> bool:
    """Search every string in `value`, which is the setting `name`."""
    if isinstance(value, dict) and name in ("env", "headers"):
        return not all(
            is_safe_assignment(key, str(item), known_keys) for key, item in value.items()
        )
    if isinstance(value, dict):
        return any(
            contains_credential(item, known_keys, key) or contains_credential(key, known_keys)
            for key, item in value.items()
        )
    if isinstance(value, list):
        # An option and its value are separate arguments.
        arguments = " ".join(item for item in value if isinstance(item, str))
        return any(contains_credential(item, known_keys, name) for item in [arguments, *value])
    if not isinstance(value, str):
        return False
    text = f"{name}={value}" if name else value
    return bool(
        PRIVATE_KEY.search(value)
        or any(find_credentials(text, TextKind.DATA, known_keys))
        or any(find_spans(text, is_data=True))
        or not all(_is_safe_url(url, known_keys) for url in _URL.findall(value))
    )
