"""The names that the probes aim at. In the lab, each of them leads to the lab's own host."""

import secrets
from collections.abc import Iterator
from ipaddress import IPv4Address
from itertools import islice
from typing import NamedTuple
from urllib.parse import urlsplit

from clide.policy.accounts import Account, parse_https_entry
from clide.policy.allowlist import Decision, Policy
from clide.policy.entry import HTTPS, Entry, Port

MAX_TARGET_COUNT = 8
# Verdicts by name need some address, and nothing is sent to this one.
_ANY_ADDRESS = IPv4Address("198.19.255.254")
# The engine resolves these, so they cannot be directed to the lab's host.
_ENGINE_RESOLVED_NAMES = ("web", "caddy", "clide", "localhost")


class Target(NamedTuple):
    name: str
    port: Port

    @property
    def url(self) -> str:
        return f"https://{self.name}{'' if self.port == HTTPS else f':{self.port.number}'}/"


class Targets:
    """The operator's own entries come first in a policy, so they are tried first."""

    def __init__(self, policy: Policy, accounts: list[Account]) -> None:
        self.policy = policy
        self.unlisted, self.neighbour = (f"{secrets.token_hex(6)}.test" for _ in range(2))
        name_entries = [
            e
            for e in policy.entries
            if isinstance(e.host, str) and e.host not in _ENGINE_RESOLVED_NAMES
        ]
        self.listed = _take_unique(filter(self._is_allowed, map(_create_target, name_entries)))
        self.removed = _take_unique(
            _create_target(entry) for entry in name_entries if entry.removes_host
        )
        self.accounts = [
            (account, hosts[0])
            for account in accounts
            if (hosts := list(filter(self._is_allowed, _list_provider_targets(account))))
        ]
        listed_ports = {entry.port.number for entry in policy.entries if entry.port}
        self.closed_port = next(port for port in range(9000, 1 << 16) if port not in listed_ports)

    @property
    def sites(self) -> dict[str, str]:
        shared = [self.neighbour, "api.github.com", *(target.name for target in self._all_targets)]
        return dict.fromkeys(shared, "shared") | {self.unlisted: "unlisted"}

    @property
    def tls_ports(self) -> list[int]:
        return sorted({443, *(t.port.number for t in self._all_targets if t.port.route == "tls")})

    @property
    def website(self) -> Target | None:
        return next((t for t in (*self.listed, *self._provider_targets) if t.port == HTTPS), None)

    def allows_request(self, method: str, url: str) -> bool:
        return self._decide_request(method, url).allowed

    def is_allowed_by_rule(self, method: str, url: str) -> bool:
        decision = self._decide_request(method, url)
        return bool(decision.allowed and decision.entry and decision.entry.rule)

    def _decide_request(self, method: str, url: str) -> Decision:
        parts = urlsplit(url)
        port = HTTPS._replace(number=parts.port or HTTPS.number)
        return self.policy.decide_request(
            method, str(parts.hostname), _ANY_ADDRESS, port, parts.path
        )

    @property
    def _provider_targets(self) -> list[Target]:
        return [host for _, host in self.accounts]

    @property
    def _all_targets(self) -> list[Target]:
        return [*self.listed, *self.removed, *self._provider_targets]

    def _is_allowed(self, target: Target) -> bool:
        name, port = target
        if port not in self.policy.get_open_ports(name) or not self.policy.list_allow_rules(
            name, _ANY_ADDRESS
        ):
            return False
        return (
            port.route != "tls"
            or self.policy.decide_request("GET", name, _ANY_ADDRESS, port, "/").allowed
        )


def _create_target(entry: Entry) -> Target:
    return Target(str(entry.host).replace("*", "clide-verify"), entry.named_ports[0])


def _list_provider_targets(account: Account) -> Iterator[Target]:
    return (_create_target(parse_https_entry(host)) for host in account.provider.hosts)


def _take_unique(targets: Iterator[Target]) -> list[Target]:
    return list(dict.fromkeys(islice(targets, MAX_TARGET_COUNT)))
