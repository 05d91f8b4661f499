"""Parsers for setting values. Each error completes a sentence that starts with the name."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address, ip_network
from typing import TypeVar

from clide.policy import names
from clide.policy.addresses import Address
from clide.util import durations, sizes
from clide.util.errors import ClideError, quote_text

T = TypeVar("T")
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)


@dataclass(frozen=True)
class PublishedAddress:
    """The address and port on which Compose publishes Caddy."""

    address: Address | None
    port: int

    @property
    def is_on_all_interfaces(self) -> bool:
        return self.address is None or self.address.is_unspecified


def parse_published_address(text: str) -> PublishedAddress:
    host, _, digits = text.rpartition(":")
    try:
        address = ip_address(host.removeprefix("[").removesuffix("]")) if host else None
    except ValueError:
        digits = ""
    if not re.fullmatch(r"[0-9]{1,5}", digits) or int(digits) > 65535:
        raise ValueError(
            f"is {quote_text(text)}. Write an address and a port, as in 127.0.0.1:7681."
        )
    return PublishedAddress(address, int(digits))


def parse_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"is {quote_text(text)}. Write true or false.")
    return _BOOLEANS[text.lower()]


def parse_base_path(text: str) -> str:
    segments = [segment for segment in text.split("/") if segment]
    if not all(re.fullmatch(r"[A-Za-z0-9_~-][A-Za-z0-9._~-]*", s) for s in segments):
        raise ValueError(f"is {quote_text(text)}. Write a plain path, as in /tools/clide.")
    return "".join(f"/{segment}" for segment in segments)


def parse_host(text: str) -> str:
    if re.fullmatch(r"[0-9.]+", text):
        try:
            return str(ip_address(text))
        except ValueError:
            pass
    if name := names.normalize_user_input(text):
        return name
    raise ValueError(
        f"contains {quote_text(text)}. Write a name or an IPv4 address with no scheme or port,"
        " as in box.example.com."
    )


def parse_site_name(text: str) -> str:
    """Caddy receives `text` unchanged, so it must already be normalized."""
    if (name := parse_host(text)) != text.lower():
        raise ValueError(f"is {quote_text(text)}. Write it as {name}.")
    return name


def parse_proxy_network(text: str) -> str:
    try:
        network = ip_network(text)
    except ValueError:
        raise ValueError(
            f"contains {quote_text(text)}."
            " Write an address or a range, as in 10.0.0.5 or 10.8.0.0/24."
        ) from None
    if network.prefixlen == 0:
        raise ValueError(
            f"contains {quote_text(text)}, so any client could claim any address."
            " Name your proxy's own."
        )
    return str(network)


def parse_origin(text: str) -> str:
    """Normalize `text` to the form that a browser sends in the Origin header."""
    pattern = r"(https?)://(\[[0-9a-f:]+\]|[^/:@*]+)(?::([0-9]{1,5}))?/?"
    if match := re.fullmatch(pattern, text.lower()):
        scheme, name, default_port = match[1], match[2], 443 if match[1] == "https" else 80
        port = int(match[3] or default_port)
        with suppress(ValueError):
            name = f"[{IPv6Address(name[1:-1])}]" if name.startswith("[") else parse_host(name)
            if 0 < port <= 65535:
                return f"{scheme}://{name}" + f":{port}" * (port != default_port)
    raise ValueError(
        f"contains {quote_text(text)}. Write a scheme and one host with no path, as in"
        " https://example.com."
    )


def parse_duration(text: str) -> int:
    try:
        return durations.parse_duration(text)
    except ClideError:
        raise ValueError(
            f"is {quote_text(text)}. Write a time from 1s to 365d, as in 12h."
        ) from None


def make_size_parser(min_bytes: int) -> Callable[[str], int]:
    def parse_value(text: str) -> int:
        if (size := sizes.parse_size(text) or 0) < min_bytes:
            raise ValueError(
                f"is {quote_text(text)}."
                f" Write a size of {sizes.format_size(min_bytes)} or more, as in 2GB."
            )
        return size

    return parse_value


def parse_skip_pattern(text: str) -> str:
    """As in .gitignore, a slash anywhere but at the end anchors the pattern to the root."""
    # Otherwise each word of a comment, or each half of a quoted name, would become a pattern.
    if re.search(r"""^[#!'"]|[\\;{}]""", text):
        raise ValueError(
            f"contains {quote_text(text)}."
            " Write plain names or paths between commas, with no comment,"
            " quote, !, ;, brace or backslash. A ? stands for any character, such as a space."
        )
    # Remove the project's path in the box, and a redundant `**/` before a name.
    stripped = re.sub(r"^/workspace(?=/|$)|^\*\*/(?=[^/]+/?$)", "", text)
    parts = [part for part in stripped.split("/") if part not in ("", ".")]
    if not "".join(parts).strip("*") or ".." in parts:
        raise ValueError(
            f"contains {quote_text(text)}. Write a name or a path, as in *.iso or data/raw."
        )
    return "/" * ("/" in stripped.rstrip("/")) + "/".join(parts)


def make_pattern_parser(pattern: str, fix: str) -> Callable[[str], str]:
    def parse_value(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"contains {quote_text(text)}. {fix}")
        return text

    return parse_value


def make_choice_parser(*choices: str) -> Callable[[str], str]:
    def parse_value(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise ValueError(f"is {quote_text(text)}. Write one of {', '.join(choices)}.")

    return parse_value


def make_list_parser(parse_item: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    return lambda text: tuple(
        dict.fromkeys(parse_item(token) for token in text.replace(",", " ").split())
    )
