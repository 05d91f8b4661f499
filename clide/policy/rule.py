"""Request rules as regular expressions that mean the same in Python and the gateway's PCRE.

They match a request line: `GET:example.com:443/path`. An allow rule matches only the path as it was
sent. A deny rule matches any encoding that a server might treat as the same path.
"""

import re
from dataclasses import dataclass
from urllib.parse import unquote

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "WEBSOCKET")

_DOT, _SLASH = r"(?:\.|%2e)", r"(?:/|%2f)"
# Servers interpret these paths differently, so they are denied on a host with rules.
AMBIGUOUS_PATH = "(?i)" + "|".join(
    [
        r"^(?!/)|^.{4097}",
        rf"{_SLASH}{_DOT}{{1,2}}(?:$|{_SLASH}|;|%3b|%3f|%23|%20)",
        rf"{_SLASH}(?:{_SLASH}|;|%3b)",
        r"[^!-~]|\\|%5c",
        # Control bytes, overlong UTF-8, broken escapes, and escapes of escapes.
        r"%(?:[01]|7f|c[01]|(?![0-9a-f]{2})|25(?:[0-9a-f]|%[346]))",
    ]
)
# Google's SDK requests its Live WebSocket with two slashes. The gateway removes the first.
GEMINI_LIVE_PREFIX = "//ws/"
# These make a server act on another method or path than the one that was checked.
OVERRIDE_HEADER = r"x.(?:http.)?method(?:.override)?|x.(?:original|rewrite).ur[il]"
OVERRIDE_PARAMETER = r"_method|\$httpmethod|\$httpheaders"

# Nothing that a server could decode into a new segment, or into the end of the path.
_WITHIN_SEGMENT = r"(?:(?!%(?i:2f|3f|23|3b))[^/;])*"
_PARAMETERS = r"(?:;[^/]*+)?"
_STARS = re.compile(r"(/\*\*(?=/)|\*+)")


@dataclass(frozen=True)
class Rule:
    """Empty `methods` matches any method."""

    methods: tuple[str, ...]
    path: str

    def build_methods_pattern(self, *, is_denial: bool) -> str:
        implied = ("HEAD", "WEBSOCKET") if is_denial else ("HEAD",)
        methods = self.methods + (implied if "GET" in self.methods else ())
        return f"(?:{'|'.join(methods)})" if methods else "[^:]+"

    def build_allow_pattern(self) -> str:
        stem, rest = (self.path.rstrip("*"), ".*") if self.path[-1] == "*" else (self.path, "")
        stars = {"/**": f"(?:/{_WITHIN_SEGMENT})*"}
        parts = (
            stars.get(part, _WITHIN_SEGMENT) if "*" in part else _escape_ignoring_hex_case(part)
            for part in _STARS.split(stem)
        )
        return "".join(parts) + rest

    def build_deny_pattern(self) -> str:
        """Match the decoded path in any case. `*` also matches slashes, since `%2f` is decoded."""
        matches_descendants = self.path.endswith("/*")
        stem = self.path.removesuffix("/*").rstrip("/")
        first, *rest = _STARS.split(stem)
        steps = [
            ("(?:/.*?)??" if star == "/**" else ".*?") + _escape_allowing_parameters(literal)
            for star, literal in zip(rest[::2], rest[1::2], strict=True)
        ]
        # No backtracking into earlier stars: PCRE reports an exceeded match limit as no match.
        parts = [
            _escape_allowing_parameters(first),
            *(f"(?>{step})" for step in steps[:-1]),
            *steps[-1:],
        ]
        # Frameworks ignore a format suffix, path parameters and a final slash.
        suffix = "(?:[/?#].*)?" if matches_descendants else r"/?(?:[?#].*)?"
        return "".join(parts) + rf"(?:\.[^/]*+)?\x20*{_PARAMETERS}{suffix}"


def format_request_line(method: str, name: str, port: int, path: str) -> str:
    return f"{method}:{name}:{port}{path}"


def decode_path(path: str) -> str:
    return unquote(path, encoding="latin-1")


def _escape_ignoring_hex_case(literal: str) -> str:
    # The go command escapes `!` for a module proxy, but not for the checksum database.
    pattern = re.sub("!|%21", "(?:!|%21)", re.escape(literal))
    return re.sub(r"%(?!21)[0-9A-Fa-f]{2}", r"(?i:\g<0>)", pattern)


def _escape_allowing_parameters(literal: str) -> str:
    segments = decode_path(literal).split("/")
    escaped = (
        "".join(c if c.isascii() and c.isalnum() else rf"\x{ord(c):02x}" for c in s)
        for s in segments
    )
    return f"{_PARAMETERS}/".join(escaped)
