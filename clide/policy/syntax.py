"""Parses CLIDE_ALLOWED_HOSTS. The returned entries are safe to render into any file."""

import re
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from ipaddress import ip_interface, ip_network
from typing import TYPE_CHECKING
from urllib.parse import quote

from clide.catalog.providers import load_presets
from clide.policy import names
from clide.policy.addresses import Network
from clide.policy.entry import WEB_PORTS, Entry, Port, Route
from clide.policy.repository_urls import parse_repository_url
from clide.policy.rule import AMBIGUOUS_PATH, METHODS, Rule
from clide.util.errors import InvalidInputError, quote_text

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

MAX_ENTRY_COUNT = 10_000
MAX_ENTRY_LENGTH = 2048
# Each one multiplies the time that a crafted path can take to match.
_MAX_STAR_COUNT = 4

_COMMENT = re.compile(r"(?:^|(?<=[\s,]))#.*", re.MULTILINE)
_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?P<host>[^/?#]*)(?P<path>.*)", re.IGNORECASE)
_HOST_AND_PORT = re.compile(
    r"(?:\[(?P<bracketed>[^\]]*:[^\]]*)\]|(?P<host>[^:\[\]]+))"
    r"(?::(?P<port>[^:/]*)(?:/(?P<protocol>tcp|udp))?)?",
    re.IGNORECASE,
)
# `get:5432` is a host and its port, and `dead:beef::` an address.
_RULE = re.compile(
    r"(?P<methods>\*|[a-z|]+):(?![0-9]*(?:/tcp|/udp)?$|//|[0-9a-f]*:[0-9a-f:./]*$)"
    r"(?P<scheme>[a-z]+://)?(?P<host>[^/]+)(?P<path>/.*)?",
    re.IGNORECASE,
)
# `repo:5432` is a host and its port.
_PREFIXED = re.compile(
    r"(?P<prefix>passthrough|repo):(?![0-9]*(?:/tcp|/udp)?$)(?P<rest>.+)", re.IGNORECASE
)
_ROUTES: dict[str, Route] = {"https": "tls", "wss": "tls", "http": "http", "ws": "http"}
_MIN_PREFIX_LENGTHS = {4: 8, 6: 16}
_UNIQUE_LOCAL = (ip_network("fc00::/7"), ip_network("fd00::/8"))
# The origin of a single entry, whose error messages have no position.
SINGLE_ENTRY_ORIGIN = "The entry"
_SYNTAX_HINT = "Write it like example.com, *.example.com, db:5432 or 10.8.0.0/24."
_LOOPBACK_ERROR = (
    "is the box itself, where loopback is always open."
    " For a server on your machine, write host.docker.internal:PORT."
)


@dataclass
class EntryList:
    entries: list[Entry] = field(default_factory=list)
    # True for `@name`, and False for `!@name`.
    presets: dict[str, bool] = field(default_factory=dict)
    # Warnings about valid entries.
    notes: list[str] = field(default_factory=list)
    # Maps each `@name` and Go module that the project had before any agent ran to its file.
    ecosystems: dict[str, str] = field(default_factory=dict)


def parse_entry_list(text: str, origin: str = "CLIDE_ALLOWED_HOSTS") -> EntryList:
    _require_unambiguous_list(text, origin)
    tokens = _COMMENT.sub("", text).replace(",", " ").split()
    if len(tokens) > MAX_ENTRY_COUNT:
        raise InvalidInputError(
            f"{origin} has {len(tokens)} entries and the limit is {MAX_ENTRY_COUNT}."
            " Use wildcards or ranges."
        )
    listing = EntryList()
    for number, token in enumerate(tokens, 1):
        location = "" if origin == SINGLE_ENTRY_ORIGIN else f"{origin}, entry {number}: "
        try:
            if token.startswith(("@", "!@")):
                name = _parse_preset(token)
                listing.presets[name] = listing.presets.get(name, True) and token[0] != "!"
                continue
            entry = parse_entry(token, origin)
            _require_narrow_wildcard(entry)
        except ValueError as error:
            raise InvalidInputError(f"{location}{quote_redacted_token(token)} {error}") from None
        listing.entries.append(entry)
        if has_ignored_path(token.removeprefix("!")):
            effect = "removes" if entry.removes else "opens"
            listing.notes.append(
                f"{location}the path is ignored; this {effect} all of {entry.host}."
                " A request rule starts with a method, as in GET:a.com/v1/*."
            )
    return listing


def has_ignored_path(token: str) -> bool:
    """Return whether `token` is a URL with a path, which stands for its whole host."""
    url = _URL.fullmatch(token)
    return url is not None and url["path"] not in ("", "/")


def normalize_entry(token: str) -> str:
    """Return the canonical form of a single entry or preset."""
    listing = parse_entry_list(token, SINGLE_ENTRY_ORIGIN)
    presets = [
        f"{'' if is_enabled else '!'}@{name}" for name, is_enabled in listing.presets.items()
    ]
    canonical_forms = [*map(str, listing.entries), *presets]
    if len(canonical_forms) != 1:
        raise InvalidInputError(
            f"{quote_redacted_token(token)} is not one entry. Give them one at a time."
        )
    return canonical_forms[0]


def _require_unambiguous_list(text: str, origin: str) -> None:
    if any(re.search(r"[^#\s][\s,]+![\w*@\[]", comment) for comment in _COMMENT.findall(text)):
        raise InvalidInputError(
            f"{origin}: a # comment runs over a later ! entry, which would leave that host open."
            " Put the comment on a line of its own, or delete it."
        )
    if re.search(r"\?[^\s,]*,[^\s,]", _COMMENT.sub("", text)):
        raise InvalidInputError(
            f"{origin}: a comma in a URL's query could also start an entry. Leave the query out."
        )


@lru_cache(1024)  # Each reload parses the catalog's several hundred entries more than once.
def parse_entry(token: str, origin: str = "CLIDE_ALLOWED_HOSTS") -> Entry:
    """Parse one entry. A ValueError's message completes a sentence that starts with `token`."""
    if len(token) > MAX_ENTRY_LENGTH:
        raise ValueError(f"is longer than {MAX_ENTRY_LENGTH} characters. List the host alone.")
    removes, target = token.startswith("!"), token.removeprefix("!")
    if prefixed := _PREFIXED.fullmatch(target):
        is_repository = prefixed["prefix"].lower() == "repo"
        parse = _parse_repository_entry if is_repository else _parse_passthrough_entry
        return parse(prefixed["rest"], removes, origin)
    parts = _RULE.fullmatch(target)
    if parts is None or not _is_rule(parts):
        return _parse_host_entry(target, removes, origin)
    entry = _parse_host_entry((parts["scheme"] or "https://") + parts["host"], removes, origin)
    if not isinstance(entry.host, str):
        raise ValueError("is a request rule for an address. Use the host's name.")
    return replace(
        entry, rule=Rule(_parse_methods(parts["methods"]), _parse_path(parts["path"] or "/*"))
    )


def _parse_repository_entry(target: str, removes: bool, origin: str) -> Entry:
    host, repository = parse_repository_url(target) or ("", "")
    if not (name := names.normalize_name(host)):
        raise ValueError("is not a repository. Write it like repo:github.com/OWNER/NAME.")
    return Entry(name, removes=removes, origin=origin, repository=repository)


def _parse_passthrough_entry(target: str, removes: bool, origin: str) -> Entry:
    if removes:
        raise ValueError("has both ! and passthrough:. Write !HOST, or delete the entry.")
    entry = parse_entry(target, origin)
    if entry.rule or entry.repository or entry.removes or not isinstance(entry.host, str):
        raise ValueError("needs a host name alone, as in passthrough:example.com.")
    if entry.port and entry.port.route != "tls":
        raise ValueError(
            "is not an HTTPS port. Write it like passthrough:https://example.com:8443."
        )
    return replace(entry, is_passthrough=True)


def _is_rule(parts: re.Match[str]) -> bool:
    is_known_method = parts["methods"].upper().partition("|")[0] in (*METHODS, "*")
    return is_known_method or ("." in parts["host"] and "@" not in parts["host"])


def _parse_methods(text: str) -> tuple[str, ...]:
    methods = () if text == "*" else tuple(dict.fromkeys(text.upper().split("|")))
    if not set(methods) <= set(METHODS):
        raise ValueError(f"has an unknown method. Use *, or any of {'|'.join(METHODS)}.")
    return methods


def _parse_path(text: str) -> str:
    if re.search(r"[?#{}<>]", text):
        raise ValueError("has more than a path. Leave out any query, and write * for what varies.")
    path = quote(text, safe="/*%:@!&()+=", errors="replace")
    if re.search(AMBIGUOUS_PATH, path):
        raise ValueError("has a path that servers read in different ways. Use a normalized path.")
    if len(re.findall(r"\*+", path)) > _MAX_STAR_COUNT:
        raise ValueError(f"has more than {_MAX_STAR_COUNT} stars. Use a final * for the rest.")
    return path


def _parse_preset(token: str) -> str:
    name = token.partition("@")[2].lower()
    if name not in load_presets():
        raise ValueError(
            f"is not a preset. Choose from {', '.join('@' + p for p in load_presets())}."
        )
    return name


def _parse_host_entry(target: str, removes: bool, origin: str) -> Entry:
    route: Route | None = None
    if url := _URL.fullmatch(target):
        route = _ROUTES.get(url["scheme"].lower())
        if route is None:
            raise ValueError("is not a web URL. Write the host and port alone, as in db:5432.")
        target = url["host"]
    if "@" in target:
        raise ValueError("contains a login. Write the host and port alone, as in github.com:22.")
    if target.count(":") > 1 and not target.startswith("["):
        target = f"[{target}]"
    parts = _HOST_AND_PORT.fullmatch(target)
    if parts is None:
        raise ValueError(f"is not a host. {_SYNTAX_HINT}")
    host = _parse_network(parts["bracketed"]) if parts["bracketed"] else _parse_host(parts["host"])
    port = None if parts["port"] is None else _parse_port(parts["port"], parts["protocol"], route)
    if not isinstance(host, str):
        if route and port is None and not removes:
            port = next(web_port for web_port in WEB_PORTS if web_port.route == route)
        elif port and port not in WEB_PORTS:
            port = port._replace(route="direct")  # The gateway has no name to check.
        if not removes:
            _require_narrow_range(host)
    return Entry(host, port, removes, origin)


def _parse_host(text: str) -> str | Network:
    if re.fullmatch(r"[0-9./]+", text):
        return _parse_network(text)
    if text == "*":
        raise ValueError("would open every site. List the hosts, or set CLIDE_FIREWALL=0.")
    if "/" in text.rstrip("/"):
        raise ValueError("has a path. Write the host alone, or a rule such as GET:a.com/v1/*.")
    wildcard = "*." if text.startswith("*.") else ""
    name = names.normalize_user_input(text.removeprefix(wildcard).rstrip("/"))
    if name is None:
        raise ValueError(f"is not a host name. {_SYNTAX_HINT}")
    if text.upper() in METHODS and text.isupper():
        raise ValueError("is a method with no host. Join several with |, as in GET|POST:a.com/*.")
    if name.rpartition(".")[2] == "localhost":
        raise ValueError(_LOOPBACK_ERROR)
    return wildcard + name


def _parse_network(text: str) -> Network:
    try:
        interface = ip_interface(text)
    except ValueError:
        interface = None
    # `ip_interface` accepts any text as an IPv6 zone.
    if interface is None or "%" in text:
        raise ValueError("is not an address. Write it like 10.0.0.5:5432 or [fd00::5]:5432.")
    network = interface.network
    if int(interface) != int(network.network_address):
        raise ValueError(f"is neither an address nor a range. Write {interface.ip} or {network}.")
    if network.is_loopback or (network.num_addresses == 1 and network.is_unspecified):
        raise ValueError(_LOOPBACK_ERROR)
    if network.version == 6 and (mapped := network.network_address.ipv4_mapped):
        raise ValueError(f"is an IPv4 address in IPv6 form. Write {mapped}.")
    return network


def _parse_port(digits: str, protocol: str | None, route: Route | None) -> Port:
    if not re.fullmatch(r"[0-9]{1,5}", digits) or not 0 < int(digits) < 65536:
        raise ValueError("has no valid port. Give one number from 1 to 65535, as in db:5432.")
    number = int(digits)
    if number == 53:
        raise ValueError(
            "is a DNS server, which would carry any name out. Give the box that server"
            " with `dns:` in compose.override.yaml, and list the names."
        )
    if protocol and protocol.lower() == "udp":
        return Port(number, "udp")
    for web_port in WEB_PORTS:
        if web_port.number == number:
            if route not in (None, web_port.route):
                raise ValueError("mixes up HTTP and HTTPS. Write the host alone, which opens both.")
            return web_port
    return Port(number, "tcp", route or "direct")


def _require_narrow_range(network: Network) -> None:
    if network.prefixlen < _MIN_PREFIX_LENGTHS[network.version] and network not in _UNIQUE_LOCAL:
        raise ValueError(
            "would open much of the internet. Narrow the range, or set CLIDE_FIREWALL=0."
        )


def _require_narrow_wildcard(entry: Entry) -> None:
    if entry.is_wildcard and not entry.removes:
        suffix = str(entry.host).removeprefix("*.")
        if _load_public_suffixes().is_public(suffix):
            raise ValueError(
                f"would open every .{suffix} site. Name the domain, as in *.example.{suffix}."
            )


@cache
def _load_public_suffixes() -> "PublicSuffixList":
    # Slow to load, and only wildcards need it.
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(only_icann=True)


def quote_redacted_token(token: str) -> str:
    """Quote `token` for a logged message, without the login or query of a pasted URL."""
    return quote_text(re.sub(r"\?.*", "?…", re.sub(r"(?<=://).*@|^[^/]*:.*@", "…@", token)))
