"""Loads iptables rules and reads them back, for the boot process and the firewall controller."""

import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeVar

from clide.policy.allowlist import AllowRule, Policy
from clide.runtime import paths
from firewall.common import layout, network
from firewall.common.network import Connection
from firewall.netfilter.rules import AddressFamily, render_leases, render_rules

_LOCAL_ROUTE_TABLE = "61"

Addressed = TypeVar("Addressed", AllowRule, Connection)


class PacketFilterError(Exception):
    pass


@dataclass(frozen=True)
class PacketFilter:
    families: tuple[AddressFamily, ...]
    serves_tcp: bool

    @property
    def routed_versions(self) -> list[int]:
        return [family.version for family in self.families if family.routed]

    def load_rules(self, policy: Policy, allow_rules: Collection[AllowRule]) -> None:
        """Replace every rule."""
        for family in self.families:
            rules = render_rules(
                family,
                policy,
                nameservers=network.read_nameservers(),
                serves_tcp=self.serves_tcp,
                is_reload="-A OUTPUT -j CLIDE-DNS" in dump_rules(family),
            )
            # The old leases stay active until the new ones replace them atomically.
            if family.routed:
                rules += render_leases(
                    family, policy, _filter_by_family(family, allow_rules), replace=True
                )
            restore_rules(family, rules)

    def add_leases(self, policy: Policy, allow_rules: Collection[AllowRule]) -> None:
        for family in self.families:
            if family_rules := _filter_by_family(family, allow_rules):
                restore_rules(family, render_leases(family, policy, family_rules, replace=False))

    def replace_leases(
        self,
        policy: Policy,
        allow_rules: Collection[AllowRule],
        connections_to_reset: Collection[Connection],
    ) -> None:
        for family in (family for family in self.families if family.routed):
            family_rules, family_resets = (
                _filter_by_family(family, allow_rules),
                _filter_by_family(family, connections_to_reset),
            )
            restore_rules(
                family,
                render_leases(
                    family, policy, family_rules, replace=True, connections_to_reset=family_resets
                ),
            )

    def read_rules(self) -> tuple[list[str], int]:
        """Return the static rules, and the number of lease rules."""
        lines = [line for family in self.families for line in dump_rules(family)]
        # The engine rewrites its own chains when the box joins a network.
        static_rules = [
            line for line in lines if not line.startswith(("-A CLIDE-LEASED", "-A DOCKER"))
        ]
        return static_rules, sum(line.startswith("-A CLIDE-LEASED") for line in lines)


def restore_rules(family: AddressFamily, rules: str) -> None:
    _run_command([f"{family.command}-restore", "--noflush", "--wait", "2"], rules)


def dump_rules(family: AddressFamily, *options: str) -> list[str]:
    """Return the active rules and chain policies, without comments and packet counters."""
    lines = _run_command([f"{family.command}-save", *options]).splitlines()
    return [line.partition(" [")[0] if line[0] == ":" else line for line in lines if line[0] != "#"]


def add_local_route(addresses: str) -> None:
    _run_command(["/usr/bin/ip", "route", "replace", "local", addresses, "dev", "lo"])


def add_gateway_routes(family: AddressFamily) -> None:
    if family.version == 4:
        add_local_route(layout.GATEWAY_SOURCE)
        return
    commands = [f"route replace local default dev lo table {_LOCAL_ROUTE_TABLE}"]
    existing_rules = _run_command(
        ["/usr/bin/ip", "-6", "rule", "show", "table", _LOCAL_ROUTE_TABLE]
    )
    for mark in () if existing_rules else layout.GATEWAY_PORTS.values():
        commands.append(f"rule add fwmark {mark} table {_LOCAL_ROUTE_TABLE}")
    _run_command(["/usr/bin/ip", "-6", "-batch", "-"], "\n".join(commands) + "\n")


def _filter_by_family(family: AddressFamily, items: Collection[Addressed]) -> list[Addressed]:
    return [item for item in items if item.address.version == family.version]


def _run_command(command: list[str], text: str = "") -> str:
    try:
        result = subprocess.run(
            command,
            input=text,
            capture_output=True,
            text=True,
            check=False,
            env={"XTABLES_LOCKFILE": str(paths.RUN / "xtables.lock")},
        )
    except OSError as error:
        raise PacketFilterError(f"{command[0]}: {error.strerror}") from None
    if result.returncode:
        raise PacketFilterError(" ".join(result.stderr.split()) or f"{command[0]} failed")
    return result.stdout
