"""Renders the packet filter's rules as input for iptables-restore. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass

from clide.policy.addresses import Address
from clide.policy.allowlist import AllowRule, Policy
from clide.policy.entry import WEB_PORTS, Entry, Port
from clide.policy.proxy import SYNTHETIC_NETWORK, Proxy, get_synthetic_address
from firewall.common import layout
from firewall.common.network import Connection
from firewall.common.templating import render_template


@dataclass(frozen=True)
class AddressFamily:
    """How one IP version is filtered on this kernel."""

    version: int
    backend: str
    # If False, everything except loopback is rejected, whatever the policy allows.
    routed: bool
    # If False, the kernel has no NFLOG, so rejected packets are only counted.
    logs: bool

    @property
    def command(self) -> str:
        return f"/usr/sbin/{'ip' if self.version == 4 else 'ip6'}tables-{self.backend}"


def render_rules(
    family: AddressFamily,
    policy: Policy,
    *,
    nameservers: list[Address],
    serves_tcp: bool,
    is_reload: bool = False,
) -> str:
    """`is_reload` means that an earlier load left its jump in the nat table."""
    entries = [
        entry
        for entry in policy.address_entries
        if family.routed and not isinstance(entry.host, str)
        if entry.host.version == family.version
    ]
    return render_template(
        "firewall",
        "rules.j2",
        **_get_common_values(family),
        address_entries=sorted(entries, key=lambda entry: (not entry.removes, not entry.port)),
        web_ports=WEB_PORTS,
        proxy=policy.proxy if family.routed else None,
        synthetic_network=SYNTHETIC_NETWORK,
        proxied=_list_proxied_ports(policy.entries, policy.proxy) if policy.proxy else [],
        nameservers=[server for server in nameservers if server.version == family.version],
        engine_resolver=layout.ENGINE_RESOLVER in map(str, nameservers),
        serves_tcp=serves_tcp,
        is_reload=is_reload,
    )


def render_leases(
    family: AddressFamily,
    policy: Policy,
    allow_rules: Iterable[AllowRule],
    *,
    replace: bool,
    connections_to_reset: Iterable[Connection] = (),
) -> str:
    return render_template(
        "firewall",
        "leases.j2",
        **_get_common_values(family),
        allow_rules=list(allow_rules),
        entries=policy.entries,
        proxy=policy.proxy,
        replace=replace,
        connections_to_reset=list(connections_to_reset),
    )


def _list_proxied_ports(entries: Iterable[Entry], proxy: Proxy) -> list[tuple[str, Port]]:
    """Return (synthetic destination, port) pairs. Names with a non-default scheme come first."""
    proxied_ports = [
        (entry, port)
        for entry in entries
        if isinstance(entry.host, str) and not entry.removes and proxy.is_used_for(entry.host)
        for port in entry.named_ports
        if port.route in layout.GATEWAY_PORTS
    ]
    default_ports = {port.number: port for _, port in proxied_ports} | {
        port.number: port for port in WEB_PORTS
    }
    default_ports |= {port.number: port for entry, port in proxied_ports if entry.is_wildcard}
    exceptions = [
        (str(get_synthetic_address(str(entry.host))), port)
        for entry, port in proxied_ports
        if port != default_ports[port.number] and not entry.is_wildcard
    ]
    return [
        *dict.fromkeys(exceptions),
        *((str(SYNTHETIC_NETWORK), port) for port in default_ports.values()),
    ]


def _get_common_values(family: AddressFamily) -> dict[str, object]:
    is_ipv4 = family.version == 4
    target = "REDIRECT --to-ports" if is_ipv4 else "CONNMARK --set-mark"
    return {
        "layout": layout,
        "family": family,
        "is_ipv4": is_ipv4,
        "divert_table": "nat" if is_ipv4 else "mangle",
        "divert": {route: f"{target} {port}" for route, port in layout.GATEWAY_PORTS.items()},
    }
