"""Parsers for the upstream proxy's settings. No error message includes the URL or its password."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_network
from urllib.parse import quote, unquote

from clide.policy import names
from clide.settings import fields
from clide.util.errors import InvalidSettingsError

PASSWORD_VARIABLE = "CLIDE_PROXY_PASS"
NAMES = ("CLIDE_PROXY", "CLIDE_PROXY_USER", PASSWORD_VARIABLE, "CLIDE_NO_PROXY")
# The login runs to the last @, since people paste passwords without encoding them.
_URL = re.compile(
    r"(?is)(?:(?P<scheme>[a-z0-9]+)://)?(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>[^@:/]+):(?P<port>[0-9]{1,5})/?"
)
_INVALID_URL_ERROR = (
    "is not a proxy's URL. Write a name or IPv4 address and a port: http://proxy.example:3128."
)
_MAX_URL_LENGTH = 2048


@dataclass(frozen=True)
class Login:
    user: str = ""
    password: str = field(default="", repr=False)


@dataclass(frozen=True)
class Url:
    host: str
    port: int
    login: Login

    def format_with_login(self, login: Login) -> str:
        secret = f"{quote(login.user, safe='')}:{quote(login.password, safe='')}@"
        return f"http://{secret if login.user else ''}{self.host}:{self.port}"


def parse_url(text: str) -> Url:
    parts = _URL.fullmatch(text.strip()) if len(text) <= _MAX_URL_LENGTH else None
    if not parts or not 0 < int(parts["port"]) <= 65535:
        raise ValueError(_INVALID_URL_ERROR)
    if (parts["scheme"] or "http").lower() != "http":
        raise ValueError("is not an http:// URL. Name the proxy's plain HTTP port, even for HTTPS.")
    try:
        host = fields.parse_host(parts["host"])
    except ValueError:
        raise ValueError(_INVALID_URL_ERROR) from None
    if re.fullmatch(r"(.*\.)?localhost|(127|0)\.[0-9.]+", host):
        raise ValueError(
            "names the box itself. For a proxy on this machine, write"
            " http://host.docker.internal:PORT."
        )
    login = Login(unquote(parts["user"] or ""), unquote(parts["password"] or ""))
    return Url(host, int(parts["port"]), login)


def parse_no_proxy(text: str) -> tuple[str, ...]:
    """As in NO_PROXY, a name covers those below it."""
    patterns = []
    for number, token in enumerate(text.replace(",", " ").replace(";", " ").split(), 1):
        with suppress(ValueError):
            ip_network(token, strict=False)
            continue  # Addresses are always reached directly.
        if not (name := names.normalize_user_input(re.sub(r"^\*?\.", "", token))):
            raise ValueError(
                f"has no name as entry {number}. Write names with no port, as in corp.example."
            )
        patterns += [name, f"*.{name}"]
    return tuple(dict.fromkeys(patterns))


def resolve_login(url: Url | None, user: str, password: str) -> Login:
    if not url:
        return Login()
    if (user and url.login.user) or (password and url.login.password):
        raise InvalidSettingsError(
            f"CLIDE_PROXY contains a login, and so does CLIDE_PROXY_USER or {PASSWORD_VARIABLE}."
            " Keep"
            " one."
        )
    login = Login(user or url.login.user, password or url.login.password)
    if login.password and not login.user:
        raise InvalidSettingsError("The proxy has a password but no user. Set CLIDE_PROXY_USER.")
    if ":" in login.user:
        raise InvalidSettingsError(
            f"The proxy's user contains a colon. Put the password in {PASSWORD_VARIABLE}."
        )
    return login
