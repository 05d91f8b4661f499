"""Rules for single modules on Go's proxy, which fetches any module that a request names."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

from clide.policy.entry import Entry
from clide.policy.names import list_matching_patterns
from clide.policy.rule import Rule
from clide.policy.syntax import parse_entry

PRESET = "go"
PROXY = "proxy.golang.org"
_CHECKSUM_DATABASE = "sum.golang.org"
_LOOKUP_PREFIX = "/lookup"

# A module path as go.mod has it. See https://go.dev/ref/mod#go-mod-file-ident.
_MODULE_PATH = re.compile(r"[a-z0-9-]+(?:\.[a-z0-9-]+)+(?:/[\w~-]+(?:\.[\w~-]+)*)*", re.ASCII)
_MAX_MODULE_PATH_LENGTH = 160
# The same path as a request has it: the go command sends an upper-case X as `%21x` or `!x`.
_ESCAPED_PATH = r"[a-z0-9-]+(?:\.[a-z0-9-]+)+(?:/(?:[a-z0-9._~!-]|%21)+)*"
# Each matches a request line, and its group is the escaped module path.
REQUEST_PATTERNS = (
    rf"^GET:{re.escape(PROXY)}:[0-9]+/({_ESCAPED_PATH})/@",
    rf"^GET:{re.escape(_CHECKSUM_DATABASE)}:[0-9]+{_LOOKUP_PREFIX}/({_ESCAPED_PATH})@",
)


def is_module_path(text: str) -> bool:
    return len(text) <= _MAX_MODULE_PATH_LENGTH and bool(_MODULE_PATH.fullmatch(text))


def format_rule(escaped_path: str) -> str:
    return f"GET:{PROXY}/{escaped_path}/@*"


def create_module_entry(module_path: str, origin: str) -> Entry:
    escaped_path = re.sub("[A-Z]", lambda letter: f"%21{letter[0].lower()}", module_path)
    return parse_entry(format_rule(escaped_path), origin)


def find_required_rule(request_line: str) -> str | None:
    """Return the rule for the module that a request to the proxy or checksum database names."""
    matches = (re.match(pattern, request_line) for pattern in REQUEST_PATTERNS)
    return next((format_rule(match[1].replace("!", "%21")) for match in matches if match), None)


def list_checksum_entries(entries: Iterable[Entry], origin: str) -> Iterator[Entry]:
    """Yield the checksum lookups for the modules that `entries` allow or deny on the proxy."""
    for entry, path in _list_proxy_rules(entries):
        if path.endswith("/@*"):
            suffixes = ["@*"]
        elif path.endswith("/*"):
            suffixes = ["/*"] if path == "/*" else ["/*", "@*"]
        else:
            continue
        for suffix in suffixes:
            rule = Rule(("GET",), _LOOKUP_PREFIX + path.rpartition("/")[0] + suffix)
            yield replace(entry, host=_CHECKSUM_DATABASE, rule=rule, origin=origin)


def list_mirror_denials(
    origins: Iterable[str], operator_entries: Iterable[Entry]
) -> Iterator[Entry]:
    """Deny any Go proxy on the repository managers at `origins`, unless the operator lists them."""
    listed_hosts = {entry.host for entry in operator_entries if not entry.removes}
    for origin, suffix in product(origins, ("@v/*", "@latest")):
        # A mirror with no valid host name has no other entry either.
        with suppress(ValueError):
            entry = parse_entry(f"!GET:{origin}/*/{suffix}", "Package mirror")
            if listed_hosts.isdisjoint(list_matching_patterns(str(entry.host))):
                yield entry


def list_probe_patterns(entries: Iterable[Entry]) -> Iterator[str]:
    """Yield patterns for the paths above and below each allowed module, which get a 404.

    To find the module of a package, the go command requests every prefix of its path. A 403 for
    one that is longer than the module fails the command, and a 404 does not.
    """
    for entry, path in _list_proxy_rules(entries):
        module_path = path.removesuffix("*").removesuffix("@").strip("/").replace("!", "%21")
        if entry.removes or not re.fullmatch(_ESCAPED_PATH, module_path):
            continue
        segments = module_path.split("/")
        parents = ("/".join(segments[:count]) + "/@" for count in range(1, len(segments)))
        alternatives = "|".join(map(re.escape, (f"{module_path}/", *parents)))
        yield f"^GET:{re.escape(PROXY)}:[0-9]+/(?:{alternatives})"


def _list_proxy_rules(entries: Iterable[Entry]) -> Iterator[tuple[Entry, str]]:
    for entry in entries:
        if entry.host != PROXY or entry.is_passthrough:
            continue
        if not entry.rule and not entry.removes:
            yield entry, "/*"
        elif entry.rule and "GET" in (entry.rule.methods or ("GET",)):
            yield entry, entry.rule.path
