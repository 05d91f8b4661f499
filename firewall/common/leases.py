"""The addresses that DNS lookups have opened, and the request that adds them. No I/O."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import ip_address
from itertools import islice
from typing import NamedTuple

from clide.ipc import protocol
from clide.ipc.protocol import Method, Request
from clide.policy import names
from clide.policy.addresses import Address
from clide.policy.allowlist import AllowRule, Policy
from clide.util.errors import InvalidInputError, quote_text

# Much longer than any TTL that the resolver returns, since clients cache beyond the TTL.
MAX_LEASE_SECONDS = 15 * 60
MAX_LEASE_COUNT = 4096


class Lease(NamedTuple):
    """The name is stored so that a new policy can evaluate the lease again."""

    name: str
    address: Address


class LeaseParams(NamedTuple):
    # Pairs of a name and an address.
    leases: list[tuple[str, str]]
    seconds: int


# The resolver's request to the controller. The result is whether the policy allows every lease.
ADD_LEASES = Method("add_leases", LeaseParams, bool)


def build_request(leases: Iterable[Lease], seconds: int = MAX_LEASE_SECONDS) -> Request[bool]:
    return ADD_LEASES([(name, str(address)) for name, address in leases], seconds)


def parse_params(params: LeaseParams) -> tuple[list[Lease], int]:
    """Return the leases and their bounded lifetime in seconds, or raise InvalidInputError."""
    leases = [_parse_lease(name, address) for name, address in params.leases]
    return leases, max(0, min(params.seconds, MAX_LEASE_SECONDS))


def encode_line(leases: Iterable[Lease], seconds: int = MAX_LEASE_SECONDS) -> bytes:
    """Return a line of the controller's state file, which is a log of requests."""
    return protocol.encode_request(build_request(leases, seconds))


def decode_line(line: bytes) -> tuple[list[Lease], int]:
    return parse_params(ADD_LEASES.parse_params(protocol.decode_request(line).params))


def _parse_lease(name: str, address: str) -> Lease:
    with suppress(ValueError):
        if name == names.normalize_name(name) and "%" not in address:
            return Lease(name, ip_address(address))
    raise InvalidInputError(
        f"Expected a canonical name and an address, not {quote_text(name)}, {quote_text(address)}."
    )


class LeaseTable:
    """The policy alone determines the allow rules of each lease."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.deadlines: dict[Lease, float] = {}
        # Expired, but with an established connection that may continue.
        self.expired_in_use: set[Lease] = set()
        self._rules_by_lease: dict[Lease, list[AllowRule]] = {}

    def get_allow_rules(self) -> set[AllowRule]:
        return {rule for lease in self.deadlines for rule in self._rules_by_lease[lease]}

    def get_allowed_tcp_endpoints(self) -> set[tuple[Address, int]]:
        """Return the (address, port) pairs that established TCP connections may keep using."""
        all_rules = (rule for rules in self._rules_by_lease.values() for rule in rules)
        return {(o.address, o.port.number) for o in all_rules if o.port.protocol == "tcp"}

    def extend_leases(self, leases: Iterable[Lease], deadline: float) -> list[AllowRule]:
        """Return the allow rules of the leases that are new."""
        new_rules = []
        for lease in leases:
            if lease not in self.deadlines:
                if not (rules := self._policy.list_allow_rules(*lease)):
                    continue
                new_rules += self._rules_by_lease.setdefault(lease, rules)
                self.expired_in_use.discard(lease)
            self.deadlines[lease] = max(deadline, self.deadlines.get(lease, deadline))
        return new_rules

    def reevaluate_leases(self, policy: Policy) -> "LeaseTable":
        table = LeaseTable(policy)
        for lease, deadline in (
            *self.deadlines.items(),
            *((lease, 0) for lease in self.expired_in_use),
        ):
            table.extend_leases([lease], deadline)
        return table

    def prune_leases(self, now: float, get_connected_addresses: Callable[[], set[Address]]) -> bool:
        """Drop the expired leases and any beyond the maximum. Return whether any were dropped."""
        retained = [lease for lease, deadline in self.deadlines.items() if deadline > now]
        if len(retained) > MAX_LEASE_COUNT:
            # A flood of names under a wildcard must not evict the exact ones.
            exact_names = {entry.host for entry in self._policy.entries}
            retained.sort(key=lambda lease: (lease.name not in exact_names, -self.deadlines[lease]))
            del retained[MAX_LEASE_COUNT * 3 // 4 :]
        if len(retained) == len(self.deadlines):
            return False
        self.deadlines, in_use = (
            {lease: self.deadlines[lease] for lease in retained},
            get_connected_addresses(),
        )
        expired = (lease for lease in self._rules_by_lease if lease not in self.deadlines)
        needed = [lease for lease in expired if lease.address in in_use]
        # One for each set of rules first, or many names for one address would evict another's.
        distinct = {tuple(self._rules_by_lease[lease]): lease for lease in needed}.values()
        self.expired_in_use = set(islice(dict.fromkeys([*distinct, *needed]), MAX_LEASE_COUNT))
        self._rules_by_lease = {
            lease: self._rules_by_lease[lease] for lease in (*self.expired_in_use, *retained)
        }
        return True
