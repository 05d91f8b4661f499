"""Parses CLIDE_RELAY. No error message includes the value, since it may contain a token."""

import re
from collections.abc import Collection

from clide.lib.auth import token_format
from clide.policy.joined_relay import TOKEN_VARIABLE, Relay
from clide.policy.syntax import parse_entry
from clide.settings import fields
from clide.util.errors import InvalidSettingsError

_URL = re.compile(r"(?is)(?:(?P<scheme>[a-z]+)://)?(?P<host>[^/]*)(?P<path>.*)")
_MAX_URL_LENGTH = 512
_INVALID_URL_ERROR = "is not a relay's URL. Write it like https://relay.example.com:7681."


def parse_url(text: str) -> Relay:
    parts = _URL.fullmatch(text.strip())
    assert parts
    if token_format.contains_token(text) or re.search("[@?#]", text):
        raise ValueError(
            "contains a token, a login or a query. Write the URL alone,"
            " and store the token with `clide login relay`."
        )
    scheme = (parts["scheme"] or "https").lower()
    if scheme == "http":
        raise ValueError(
            "is plain HTTP, which would show the token to the network."
            " Give the relay HTTPS, as CADDY_HOSTNAME does, and write https://."
        )
    if re.match(r"(?i)(localhost|127[0-9.]+|\[::1\])(:|$)", parts["host"]):
        raise ValueError(
            "names the box itself. For a relay on this machine, write"
            " https://host.docker.internal:PORT, and give the relay that name."
        )
    if re.match(r"\[|[0-9.]+(:|$)", parts["host"]):
        raise ValueError(
            "is an address, and the token is sent only to a name. Give the relay one,"
            " in DNS or under extra_hosts in compose.override.yaml, and in its CADDY_HOSTNAME."
        )
    try:
        entry = parse_entry(f"https://{parts['host']}")
        base_path = fields.parse_base_path(parts["path"]).removesuffix("/mcp")
    except ValueError:
        raise ValueError(_INVALID_URL_ERROR) from None
    is_name = isinstance(entry.host, str) and not entry.is_wildcard
    if scheme != "https" or not is_name or len(text) > _MAX_URL_LENGTH:
        raise ValueError(_INVALID_URL_ERROR)
    return Relay(str(entry.host), entry.port.number if entry.port else 443, base_path)


def require_token(relay: Relay | None, set_keys: Collection[str]) -> None:
    if relay and TOKEN_VARIABLE not in set_keys:
        raise InvalidSettingsError(
            f"CLIDE_RELAY needs {TOKEN_VARIABLE}. Make one on the relay with `clide relay token"
            " add NAME`,"
            " and store it here with `clide login relay`."
        )
