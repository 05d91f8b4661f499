"""Sets up the packet filter at boot with the features that this kernel has, or fails the boot."""

import re
import socket
from contextlib import suppress
from pathlib import Path

from clide.policy.allowlist import Policy
from clide.util.errors import PrerequisiteError
from firewall.common import layout, network
from firewall.netfilter import packet_filter
from firewall.netfilter.packet_filter import PacketFilter, PacketFilterError
from firewall.netfilter.rules import AddressFamily

_BACKENDS = ("nft", "legacy")
_CAP_NET_ADMIN = 12
_ACCEPT_ALL_RULES = (
    "*filter\n:INPUT ACCEPT [0:0]\n:FORWARD ACCEPT [0:0]\n:OUTPUT ACCEPT [0:0]\n-F\nCOMMIT\n"
)


def require_net_admin() -> None:
    effective = re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0]
    if not int(effective, 16) >> _CAP_NET_ADMIN & 1:
        raise PrerequisiteError(
            "The firewall needs the NET_ADMIN capability, which this container lacks."
            " Start it with compose.yaml, or add --cap-add NET_ADMIN."
        )


def require_own_network() -> None:
    if network.is_host_network():
        raise PrerequisiteError(
            "The box shares its host's network, whose firewall it would replace."
            " Start it without --network host."
        )


def setup_packet_filter(policy: Policy, *, serves_tcp: bool) -> PacketFilter:
    try:
        families = [_load_first_supported_family(4, [True], policy, serves_tcp)]
    except PacketFilterError as error:
        raise PrerequisiteError(
            f"Neither nft nor legacy iptables works here ({error}). The host's kernel needs"
            " nf_tables or ip_tables with nat, conntrack, owner, comment and REJECT."
        ) from None
    try:
        routed_options = [True, False] if _has_ipv6_network() else [False]
        families.append(_load_first_supported_family(6, routed_options, policy, serves_tcp))
    except PacketFilterError as error:
        if network.list_ipv6_addresses():
            raise PrerequisiteError(
                f"IPv6 is on and cannot be filtered ({error}). Load ip6_tables on the host,"
                " or give the box the sysctl net.ipv6.conf.all.disable_ipv6=1."
            ) from None
    return PacketFilter(tuple(families), serves_tcp)


def require_dns_redirect(resolver: socket.socket) -> None:
    """Verify that a datagram for the engine's resolver reaches `resolver`. It stays on loopback."""
    resolver.settimeout(1)
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
            client.sendto(b"?", (layout.ENGINE_RESOLVER, 53))
        resolver.recv(1)
    except OSError:
        raise PrerequisiteError(
            "The firewall's rules loaded but have no effect on this runtime."
            " Use one with the kernel's own netfilter, such as runc or crun."
        ) from None


def list_kernel_limitations(active_filter: PacketFilter) -> list[str]:
    """Return a note for each feature that this kernel lacks. None of them allows more traffic."""
    notes = []
    if not all(family.logs for family in active_filter.families):
        notes.append("This kernel has no NFLOG, so denied addresses are counted but not logged.")
    if _has_ipv6_network() and 6 not in active_filter.routed_versions:
        notes.append("This kernel cannot redirect IPv6 to the gateway, so IPv6 is denied.")
    return notes


def _has_ipv6_network() -> bool:
    return any(not (a.is_loopback or a.is_link_local) for a in network.list_ipv6_addresses())


def _load_first_supported_family(
    version: int, routed_options: list[bool], policy: Policy, serves_tcp: bool
) -> AddressFamily:
    hosts_file_rules = {
        o for lease in network.list_hosts_file_leases() for o in policy.list_allow_rules(*lease)
    }
    errors: dict[str, str] = {}
    candidates = (
        AddressFamily(version, backend, routed, logs)
        for routed in routed_options
        for backend in _BACKENDS
        for logs in (True, False)
    )
    for family in candidates:
        try:
            PacketFilter((family,), serves_tcp).load_rules(policy, hosts_file_rules)
            if family.routed:
                packet_filter.add_gateway_routes(family)
        except PacketFilterError as error:
            errors[family.backend] = str(error)[:120]
            _remove_rules(family)
        else:
            return family
    raise PacketFilterError("; ".join(f"{backend}: {error}" for backend, error in errors.items()))


def _remove_rules(family: AddressFamily) -> None:
    """A partial load would conflict with the next attempt. No other process is running yet."""
    for rules in (_ACCEPT_ALL_RULES, "*nat\n:CLIDE-DNS - [0:0]\nCOMMIT\n", "*mangle\n-F\nCOMMIT\n"):
        with suppress(PacketFilterError):
            packet_filter.restore_rules(family, rules)
