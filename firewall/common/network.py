"""Reads the state of the container's network namespace."""

import re
import socket
from array import array
from collections.abc import Iterator
from ipaddress import IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple

from clide.lib.hosts_file import read_hosts_file
from clide.policy.addresses import Address
from firewall.common.leases import Lease

# TIME_WAIT, CLOSE and LISTEN.
_UNCONNECTED_STATES = ("06", "07", "0A")
_CONMON_SOCKET = re.compile(rb" /proc/self/fd/\d+/attach$", re.MULTILINE)


class Connection(NamedTuple):
    address: Address
    port: int
    local_port: int


def read_nameservers() -> list[Address]:
    lines = (line.split() for line in Path("/etc/resolv.conf").read_text().splitlines())
    return [
        ip_address(fields[1].partition("%")[0])
        for fields in lines
        if len(fields) > 1 and fields[0] == "nameserver"
    ]


def list_hosts_file_leases() -> list[Lease]:
    """Clients send no DNS query for these names, so their rules cannot wait for a lookup."""
    hosts = read_hosts_file().items()
    return [
        Lease(name, a) for name, addresses in hosts for a in addresses if not is_local_address(a)
    ]


def list_connections() -> Iterator[Connection]:
    """Yield the TCP connections in this network namespace, except those to port 53."""
    for proc_file in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for line in proc_file.read_text().splitlines()[1:]:
            _, local, remote, state, *_ = line.split(maxsplit=4)
            hex_address, _, port = remote.partition(":")
            local_port = int(local.partition(":")[2], 16)
            if state not in _UNCONNECTED_STATES and int(port, 16) != 53:
                packed = array(
                    "I", (int(hex_address[n : n + 8], 16) for n in range(0, len(hex_address), 8))
                )
                address = ip_address(packed.tobytes())
                unmapped_address = getattr(address, "ipv4_mapped", None) or address
                yield Connection(unmapped_address, int(port, 16), local_port)


def list_ipv6_addresses() -> list[IPv6Address]:
    proc_file = Path("/proc/net/if_inet6")
    lines = proc_file.read_text().splitlines() if proc_file.exists() else []
    return [IPv6Address(int(line.split()[0], 16)) for line in lines]


def is_local_address(address: Address) -> bool:
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((str(address), 0))
    except OSError:
        return False
    return True


def is_host_network(root: Path = Path("/")) -> bool:
    """Docker's host has a bridge. Podman's may not, but it has the socket of the box's conmon."""
    if any(root.glob("sys/class/net/*/bridge")):
        return True
    is_podman = (root / "run/.containerenv").exists()
    return is_podman and bool(_CONMON_SOCKET.search((root / "proc/net/unix").read_bytes()))
