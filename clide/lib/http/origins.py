"""Host and Origin header checks, against DNS rebinding and cross-site requests."""

import ipaddress
import re
from dataclasses import dataclass

DEFAULT_PORTS = {"http": 80, "https": 443}
_AUTHORITY = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::(?P<port>[0-9]{1,5}))?"
)


@dataclass(frozen=True)
class Origin:
    scheme: str
    host: str
    port: int

    @classmethod
    def from_url(cls, text: str) -> "Origin | None":
        scheme, _, authority = text.lower().partition("://")
        match = _AUTHORITY.fullmatch(authority)
        if match is None or scheme not in DEFAULT_PORTS:
            return None
        port = int(match["port"] or DEFAULT_PORTS[scheme])
        return cls(scheme, match["ipv6"] or match["name"], port)


def is_trusted_host(host: str, trusted_hosts: tuple[str, ...]) -> bool:
    """IP addresses are trusted, since DNS rebinding needs a host name."""
    return host == "localhost" or host in trusted_hosts or _is_ip_address(host)


def is_same_origin(
    origin: str, scheme: str, host_header: str, trusted_hosts: tuple[str, ...]
) -> bool:
    parsed_origin = Origin.from_url(origin)
    if parsed_origin is None:
        return False
    if parsed_origin.scheme == "https" and parsed_origin.host in trusted_hosts:
        scheme = "https"  # A reverse proxy may have terminated TLS.
    return parsed_origin == Origin.from_url(f"{scheme}://{host_header}")


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
