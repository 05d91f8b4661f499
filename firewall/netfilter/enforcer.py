"""Keeps the iptables rules consistent with the policy and the DNS leases."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from threading import RLock
from typing import Concatenate, ParamSpec, TypeVar

from clide.policy.allowlist import AllowRule, Policy
from clide.policy.entry import Port
from clide.runtime import paths
from clide.util.errors import ClideError
from firewall.common import layout, leases, network
from firewall.common.leases import Lease
from firewall.common.network import Connection
from firewall.netfilter.packet_filter import PacketFilter

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

log = logging.getLogger(__name__)


def _synchronize_method(
    method: Callable[Concatenate["PolicyEnforcer", Parameters], Result],
) -> Callable[Concatenate["PolicyEnforcer", Parameters], Result]:
    @wraps(method)
    def call_with_lock(
        enforcer: "PolicyEnforcer", /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result:
        with enforcer._lock:
            return method(enforcer, *args, **kwargs)

    return call_with_lock


class PolicyEnforcer:
    """Thread-safe. After a failed iptables call, `enforce_policy` reloads every rule."""

    def __init__(self, policy: Policy, packet_filter: PacketFilter) -> None:
        self._packet_filter, self._lock = packet_filter, RLock()
        self._leases = leases.LeaseTable(policy.with_chat)
        with suppress(FileNotFoundError, ClideError):
            # Clients may still use the addresses that the previous controller process leased.
            for line in paths.LEASES.read_bytes().splitlines():
                self._extend_leases(*leases.decode_line(line))
        self.enforce_policy(policy)

    @_synchronize_method
    def enforce_policy(self, policy: Policy) -> None:
        """Load every rule, and reset the connections that `policy` does not allow."""
        self.policy, self._leases = policy, self._leases.reevaluate_leases(policy.with_chat)
        self._extend_leases(network.list_hosts_file_leases(), math.inf)
        self._prune_leases()
        self._active_rules, self._reset_connections = (
            self._leases.get_allow_rules(),
            list[Connection](),
        )
        self._packet_filter.load_rules(policy.with_chat, self._active_rules)
        self._static_rules, _ = self._packet_filter.read_rules()
        if self._list_forbidden_connections():
            self._replace_leases()
        self._save_leases()

    @_synchronize_method
    def add_leases(self, requested_leases: list[Lease], seconds: int) -> bool:
        """Return whether the policy allows every lease."""
        previous_count = len(self._leases.deadlines)
        new_rules = self._extend_leases(requested_leases, seconds) - self._active_rules
        if len(self._leases.deadlines) > previous_count and not self.expire_leases():
            self._packet_filter.add_leases(self.policy.with_chat, new_rules)
            self._active_rules |= new_rules
            with suppress(OSError), paths.LEASES.open("ab") as file:
                file.write(leases.encode_line(requested_leases, seconds))
        return all(lease in self._leases.deadlines for lease in requested_leases)

    @_synchronize_method
    def expire_leases(self) -> bool:
        if not self._prune_leases() and not (
            self._reset_connections
            and self._reset_connections != self._list_forbidden_connections()
        ):
            return False
        self._replace_leases()
        self._save_leases()
        return True

    @_synchronize_method
    def verify_rules(self) -> str | None:
        if len(self._packet_filter.families) == 1 and network.list_ipv6_addresses():
            return "IPv6 has come up and cannot be filtered; restart the box"
        # A port behind the gateway needs a second rule, which redirects to it.
        lease_rule_count = sum(
            2 if o.port.route in layout.GATEWAY_PORTS else 1 for o in self._active_rules
        )
        if self._packet_filter.read_rules() == (
            self._static_rules,
            lease_rule_count + len(self._reset_connections),
        ):
            return None
        self.enforce_policy(self.policy)
        problem = "the firewall's rules were changed from outside, and have been put back"
        log.error("%s", problem)
        return problem

    def _extend_leases(self, requested_leases: list[Lease], seconds: float) -> set[AllowRule]:
        routed_leases = (
            lease
            for lease in requested_leases
            if lease.address.version in self._packet_filter.routed_versions
        )
        return set(self._leases.extend_leases(routed_leases, time.monotonic() + seconds))

    def _prune_leases(self) -> bool:
        return self._leases.prune_leases(
            time.monotonic(),
            lambda: {connection.address for connection in network.list_connections()},
        )

    def _replace_leases(self) -> None:
        self._active_rules, self._reset_connections = (
            self._leases.get_allow_rules(),
            self._list_forbidden_connections(),
        )
        self._packet_filter.replace_leases(
            self.policy.with_chat, self._active_rules, self._reset_connections
        )

    def _list_forbidden_connections(self) -> list[Connection]:
        allowed_endpoints, is_local = (
            self._leases.get_allowed_tcp_endpoints(),
            cache(network.is_local_address),
        )
        return sorted(
            (
                connection
                for connection in network.list_connections()
                if connection.address.version in self._packet_filter.routed_versions
                and (connection.address, connection.port) not in allowed_endpoints
                and f"{connection.address}:{connection.port}" != str(self.policy.proxy)
                and not is_local(connection.address)
                and not (
                    self._packet_filter.serves_tcp and connection.local_port == layout.PORTAL_PORT
                )
                and not self.policy.decide_address(
                    connection.address, Port(connection.port)
                ).allowed
            ),
            key=str,
        )

    def _save_leases(self) -> None:
        lapsed = leases.encode_line(self._leases.expired_in_use, seconds=0)
        with suppress(OSError):  # Without the file, a restart only closes addresses early.
            paths.LEASES.write_bytes(leases.encode_line(self._leases.deadlines) + lapsed)
