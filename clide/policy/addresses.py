"""Classifies the addresses that a name may resolve to.

The ranges are explicit because `ipaddress.is_private` also covers 198.18.0.0/15, which VPNs return
for public sites.
"""

from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network


class Scope(Enum):
    PUBLIC = "public"
    PRIVATE = "private"
    # Loopback, link-local (cloud metadata), multicast, and IPv4 written as IPv6.
    SPECIAL = "special"


def _parse_networks(ranges: str) -> tuple[Network, ...]:
    return tuple(ip_network(text) for text in ranges.split())


_SPECIAL_NETWORKS = _parse_networks(
    "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/3 ::/96 ::ffff:0:0/96 fe80::/10 ff00::/8"
    # The metadata services of Alibaba, Azure, Oracle, AWS and Google that are not link-local.
    " 100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::/64 fd20:ce::254"
)
_PRIVATE_NETWORKS = _parse_networks(
    "10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16"
    " 64:ff9b:1::/48 fc00::/7 fec0::/10"
)
# What host.docker.internal resolves to under OrbStack, and under rootless Podman with pasta.
_ENGINE_HOST_ADDRESSES = (IPv4Address("0.250.250.254"), IPv4Address("169.254.1.2"))
_NAT64 = ip_network("64:ff9b::/96")


def classify_address(address: Address) -> Scope:
    if address in _NAT64:
        return classify_address(IPv4Address(address.packed[-4:]))
    if address in _ENGINE_HOST_ADDRESSES:
        return Scope.PRIVATE
    if any(address in network for network in _SPECIAL_NETWORKS):
        return Scope.SPECIAL
    if any(address in network for network in _PRIVATE_NETWORKS):
        return Scope.PRIVATE
    return Scope.PUBLIC
