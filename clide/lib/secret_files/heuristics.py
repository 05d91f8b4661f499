"""Decides which names and values are secrets. Replacing an ordinary word would garble prompts."""

import re
from collections.abc import Iterator
from enum import Enum, auto

MIN_SECRET_LENGTH = 8

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD_WORD = re.compile(
    r"\w*(?:password|passwd|passphrase|secret|token|apikey|pwd)s?|(?!\w*(?:by|com)pass)\w*pass"
    r"|\w*pw|psk|mnemonic"
)
_KEY_WORD = re.compile(
    r"\w*keys?|\w*auth|authorization|bearer|cred(?:ential)?s?|salt|pepper|pat|sk|sig|signature"
    r"|seed|cookie|session|pin|license|private|hash|otp|totp"
)
# As the last word of a name, these describe a secret or are no secret: TOKEN_URL, CLIENT_ID.
_METADATA_WORDS = {
    "account", "address", "alg", "algorithm", "arn", "at", "audience", "backend", "branch",
    "bucket", "class", "command", "commit", "database", "days", "digest", "dir", "directory",
    "domain", "email", "expiration", "expires", "expiry", "file", "filename", "fingerprint",
    "header", "host", "hostname", "hours", "id", "ids", "image", "in", "issuer", "length",
    "lifetime", "limit", "location", "method", "minutes", "mode", "model", "ms", "name", "path",
    "policy", "port", "prefix", "project", "provider", "region", "release", "revision", "scope",
    "scopes", "seconds", "sha", "size", "tag", "timeout", "ttl", "type", "user", "username",
    "version",
}  # fmt: skip
# After these only a random token is a secret: AZURE_STORAGE, but not TOKEN_STORAGE=localStorage.
_SETTING_WORDS = {
    "budget", "encoding", "endpoint", "field", "hasher", "route", "storage", "subject", "template",
    "uri", "url",
}  # fmt: skip
_PUBLIC_WORDS = {"public", "publishable", "pub"}
_DEFAULT_PASSWORDS = {
    "administrator", "elasticsearch", "mysecretkey", "mysecretpassword", "p@ssw0rd", "p@ssword",
    "passw0rd", "rootpassword", "secretpassword", "supersecret", "supersecretkey", "testpassword",
}  # fmt: skip
_SAMPLE_VALUE = re.compile(
    r"(?i)(?:change|replace)[-_ ]?(?:me|this|it|with)\b.*|(?:your|insert|enter)[-_ ][a-z_ -]+"
    r"|[a-z_ -]+[-_ ]here|<.*>|\{\{.*\}\}|\[clide-redacted:.*|(?:[a-z]+[-_])*(?:x{4,}|\*{4,}|\.{3})"
    r"|0?12345678?9?0?|(?:password|secret|admin|test|qwerty|postgres)[-_]?1?2?3?4?5?6?!?"
)
_SHORT_WORD = re.compile(r"(?i)(?!.*[^aeiouy]{5})[a-z]{1,11}")
_SEPARATORS = re.compile(r"[-_.:/, ~]+")
_IDENTIFIER_PART = re.compile(r"(?:[A-Z]?[a-z]{1,15}(?:[A-Z][a-z]{2,15})*|[A-Z]{1,15})?\d{0,4}")
_TOKEN = re.compile(r"[\w.+/~=-]{20,}", re.ASCII)
_ALPHANUMERIC_RUN = re.compile(r"[A-Za-z0-9]{16,}")
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_MAX_RANDOM_WORD_LENGTH = 4


class NameKind(Enum):
    # Any value but a common one is a secret.
    PASSWORD = auto()
    # Also used for what is no secret, as in SORT_KEY=created_at.
    KEY = auto()
    # Only a random token in the value is a secret.
    UNKNOWN = auto()
    METADATA = auto()


def classify_name(name: str) -> NameKind:
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    if words[-2:] in (["secret", "id"], ["key", "id"], ["password", "user"]):
        return NameKind.KEY
    if not words or words[-1] in ("id", "ids") or name in ("PWD", "OLDPWD"):
        return NameKind.METADATA
    if words[-1] in _SETTING_WORDS or words[-2:] == ["service", "account"]:
        return NameKind.UNKNOWN
    kind = _classify_words(words)
    if words[-1] in _METADATA_WORDS:
        # The last word may also say what a secret is for: AUTH_HEADER, OPENAI_KEY_IMAGE.
        return NameKind.UNKNOWN if kind in (NameKind.PASSWORD, NameKind.KEY) else NameKind.METADATA
    return kind


def _classify_words(words: list[str]) -> NameKind:
    if any(map(_PASSWORD_WORD.fullmatch, words)):
        return NameKind.PASSWORD
    if not _PUBLIC_WORDS.isdisjoint(words):
        return NameKind.METADATA
    if words[-2:] in (["api", "key"], ["private", "key"], ["access", "key"], ["basic", "auth"]):
        return NameKind.PASSWORD
    return NameKind.KEY if any(map(_KEY_WORD.fullmatch, words)) else NameKind.UNKNOWN


def is_common(value: str) -> bool:
    """Return whether `value` is short, a default, a sample, or could be a word of any text."""
    return (
        len(value) < MIN_SECRET_LENGTH
        or len(set(value)) < 4
        or value.lower() in _DEFAULT_PASSWORDS
        or bool(_SAMPLE_VALUE.fullmatch(value))
        or (bool(_SHORT_WORD.fullmatch(value)) and (value[1:].islower() or value.isupper()))
    )


def is_identifier(value: str) -> bool:
    """Return whether `value` is words and short numbers with separators, as a path or a host is."""
    return all(map(_IDENTIFIER_PART.fullmatch, _SEPARATORS.split(value)))


def find_random_tokens(text: str) -> Iterator[str]:
    return filter(is_random, _TOKEN.findall(text))


def is_random(token: str) -> bool:
    """A generated token alternates between digits and letter cases more often than words do."""
    return any(
        len(run) < _MAX_RANDOM_WORD_LENGTH * len(_WORD_OR_NUMBER.findall(run))
        for run in _ALPHANUMERIC_RUN.findall(re.sub(r"[+/]", "", token))
    )
