"""The request attributes that authentication uses, with trusted proxies taken into account."""

import base64
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from starlette.datastructures import Headers
from starlette.types import Scope

from clide.lib.http.origins import Origin

UNKNOWN_CLIENT = "unknown"

Network = IPv4Network | IPv6Network


def get_client_and_scheme(scope: Scope, proxies: Sequence[Network]) -> tuple[str, str]:
    """Return the client's address and scheme. Loopback is trusted only if it is in `proxies`."""
    headers = Headers(scope=scope)

    def get_header_values(name: str) -> list[str]:
        return [
            value for value in map(str.strip, ",".join(headers.getlist(name)).split(",")) if value
        ]

    def is_trusted_proxy(address: IPv4Address | IPv6Address | None) -> bool:
        return address is not None and any(address in network for network in proxies)

    _, listening_port = scope["server"]
    if listening_port is None:  # The UNIX socket, which only Caddy and root can connect to.
        peer = "".join(get_header_values("x-forwarded-for")[-1:])
        schemes = get_header_values("x-forwarded-proto")
        header_prefix = "x-received-forwarded"  # The Caddyfile copies incoming headers to these.
    else:
        peer, schemes, header_prefix = (
            scope["client"][0] if scope["client"] else "",
            [],
            "x-forwarded",
        )
    client = _parse_address(peer)
    if is_trusted_proxy(client):
        schemes = get_header_values(f"{header_prefix}-proto") or schemes
    # Each proxy appends its peer's address. The client may have forged the earlier entries.
    hops = get_header_values(f"{header_prefix}-for")
    while hops and is_trusted_proxy(client):
        client = _parse_address(hops.pop())
    # Traefik reports ws or wss for a WebSocket.
    is_secure = schemes[-1:] in (["https"], ["wss"])
    return str(client or UNKNOWN_CLIENT), "https" if is_secure else "http"


def _parse_address(text: str) -> IPv4Address | IPv6Address | None:
    # Some proxies add the port.
    if text.startswith("["):
        text = text[1:].partition("]")[0]
    elif text.count(":") == 1:
        text = text.partition(":")[0]
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


@dataclass(frozen=True)
class Credentials:
    user: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class RequestInfo:
    client: str
    scheme: str
    host_header: str
    origin: str | None = None
    credentials: Credentials | None = None
    cookie_header: str = field(default="", repr=False)
    is_websocket: bool = False
    path: str = "/"
    is_mutation: bool = False
    bearer_token: str = field(default="", repr=False)
    csrf_token: str = field(default="", repr=False)
    # From the Sec-Fetch headers, which browsers omit over plain HTTP to a remote host.
    is_navigation: bool = True
    is_cross_origin: bool = False

    @classmethod
    def from_scope(cls, scope: Scope, proxies: Sequence[Network] = ()) -> "RequestInfo":
        headers = Headers(scope=scope)
        client, scheme = get_client_and_scheme(scope, proxies)
        auth_scheme, _, auth_value = headers.get("authorization", "").partition(" ")
        is_prefetch = "sec-purpose" in headers or "purpose" in headers
        return cls(
            client=client,
            scheme=scheme,
            host_header=headers.get("host", ""),
            origin=", ".join(headers.getlist("origin")) if "origin" in headers else None,
            credentials=_parse_basic_auth(auth_value.strip())
            if auth_scheme.lower() == "basic"
            else None,
            cookie_header=";".join(headers.getlist("cookie")),
            is_websocket=scope["type"] == "websocket",
            path=scope["path"],
            is_mutation=scope.get("method", "GET") not in ("GET", "HEAD"),
            bearer_token=auth_value.strip() if auth_scheme.lower() == "bearer" else "",
            csrf_token=headers.get("x-csrf-token", ""),
            is_navigation=headers.get("sec-fetch-dest", "document") == "document"
            and not is_prefetch,
            is_cross_origin=headers.get("sec-fetch-site") in ("cross-site", "same-site"),
        )

    @property
    def target_origin(self) -> Origin | None:
        return Origin.from_url(f"{self.scheme}://{self.host_header}")

    @property
    def client_network(self) -> str:
        """The range that one client controls: an IPv4 address or an IPv6 /64."""
        if ":" not in self.client:
            return self.client
        return str(ipaddress.ip_network((self.client, 64), strict=False))

    def get_cookie_values(self, name: str) -> list[str]:
        """Return all values: a browser also sends a stale cookie set for a shorter path."""
        pairs = (pair.strip().partition("=") for pair in self.cookie_header.split(";"))
        return [value for key, _, value in pairs if key == name]


def _parse_basic_auth(encoded: str) -> Credentials | None:
    try:
        text = base64.b64decode(encoded, validate=True).decode(errors="surrogateescape")
    except ValueError:
        return None
    user, colon, password = text.partition(":")
    return Credentials(user, password) if colon else None
