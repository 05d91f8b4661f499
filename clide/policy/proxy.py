"""The upstream proxy: which names use it, and the synthetic addresses that they resolve to."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from zlib import crc32

from clide.policy import names

# Agents' fetch tools reject every reserved range, so this is a global range with no public sites.
# The box routes it to loopback, so no packet for it leaves.
SYNTHETIC_NETWORK = IPv4Network("28.61.0.0/16")


@dataclass(frozen=True)
class Proxy:
    """`host` is a name or an IPv4 address.

    `direct` lists the names and wildcards that bypass it.
    """

    host: str
    port: int
    direct: tuple[str, ...] = ()

    @property
    def has_host_name(self) -> bool:
        return names.normalize_name(self.host) is not None

    def is_used_for(self, name: str) -> bool:
        """A single-label name is a container or on the local network, and bypasses the proxy."""
        is_local = "." not in name or name == self.host
        return not is_local and set(self.direct).isdisjoint(names.list_matching_patterns(name))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def get_synthetic_address(name: str) -> IPv4Address:
    """Two names may share an address, since the gateway routes by name."""
    return SYNTHETIC_NETWORK[1 + crc32(name.encode()) % (SYNTHETIC_NETWORK.num_addresses - 2)]
