"""Policy decisions for a DNS lookup, its addresses, a connection and an HTTP request."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

from clide.policy import names
from clide.policy.addresses import Address, Scope, classify_address
from clide.policy.entry import HTTPS, Entry, Port, Route
from clide.policy.guards import Guard, InspectorRoute
from clide.policy.proxy import Proxy
from clide.policy.reasons import (
    AMBIGUOUS,
    MALFORMED,
    NOT_LISTED,
    OTHER_REPOSITORY,
    REMOVED,
    REQUEST_NOT_LISTED,
)
from clide.policy.rule import AMBIGUOUS_PATH, GEMINI_LIVE_PREFIX, decode_path, format_request_line
from clide.policy.syntax import parse_entry

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Decision:
    allowed: bool
    reason: str
    entry: Entry | None = None


class AllowRule(NamedTuple):
    """One allowed port on one address.

    `entry_index` is the index in `Policy.entries` of its source.
    """

    address: Address
    port: Port
    entry_index: int


class Policy:
    def __init__(
        self,
        entries: Iterable[Entry],
        *,
        guards: Iterable[Guard] = (),
        inspector_routes: Iterable[InspectorRoute] = (),
        inspected: Iterable[str] = (),
        inspect_all: bool = False,
        chat_hosts: Iterable[str] = (),
        proxy: Proxy | None = None,
    ) -> None:
        self.proxy = proxy
        # Reachable only by the chat service. The decisions of this policy ignore them.
        self.chat_hosts = tuple(chat_hosts)
        # With the `repo:` entries, which open no host.
        self.all_entries = tuple(entries)
        # A `passthrough:` entry would open the whole of a host that rules limit, so it is ignored.
        restricted_hosts = {str(e.host) for e in self.all_entries if e.rule and not e.removes}
        self.entries = tuple(
            entry
            for entry in self.all_entries
            if not entry.repository
            and (
                not entry.is_passthrough
                or restricted_hosts.isdisjoint(names.list_matching_patterns(str(entry.host)))
            )
        )
        self.repository_entries = tuple(entry for entry in self.all_entries if entry.repository)
        self.guards, self.inspector_routes = tuple(guards), tuple(inspector_routes)
        self.inspect_all = inspect_all
        # Names and wildcards whose requests are evaluated. `inspected` has those with TLS
        # termination.
        self.hosts_with_rules = {str(e.host) for e in self.entries if e.rule} | {
            g.host for g in self.guards
        }
        self.hosts_with_rules |= {route.host for route in self.inspector_routes}
        # The hosts on which the gateway checks each request's credential.
        self.account_hosts = set(inspected)
        self.inspected = self.hosts_with_rules | self.account_hosts
        self.passthrough_hosts = {str(e.host) for e in self.entries if e.is_passthrough}
        self.address_entries = tuple(e for e in self.entries if not isinstance(e.host, str))
        self._indexes_by_name: dict[str, list[int]] = defaultdict(list)
        # Keyed by (IP version, number of host bits), and then by the network prefix.
        self._indexes_by_range: dict[tuple[int, int], dict[int, list[int]]] = defaultdict(dict)
        for index, entry in enumerate(self.entries):
            if isinstance(entry.host, str):
                self._indexes_by_name[entry.host].append(index)
            else:
                host_bits = entry.host.max_prefixlen - entry.host.prefixlen
                ranges = self._indexes_by_range[entry.host.version, host_bits]
                ranges.setdefault(int(entry.host.network_address) >> host_bits, []).append(index)

    @cached_property
    def with_chat(self) -> "Policy":
        """This policy plus the hosts that the chat service and the tunnel need."""
        extra_entries = [Entry(host, HTTPS, origin="chat") for host in self.chat_hosts]
        if self.proxy and self.proxy.has_host_name:
            port = Port(self.proxy.port, route="proxy")
            extra_entries.append(Entry(self.proxy.host, port, origin="CLIDE_PROXY"))
        if not extra_entries:
            return self
        return Policy(
            [*self.all_entries, *extra_entries],
            guards=self.guards,
            inspector_routes=self.inspector_routes,
            inspected=self.account_hosts,
            inspect_all=self.inspect_all,
            proxy=self.proxy,
        )

    def find_entries(self, host: str | Address) -> list[Entry]:
        """Return the entries for a name, most specific first, or for an address, in list order."""
        return [self.entries[index] for index in self._find_entry_indexes(host)]

    def decide_lookup(self, raw_name: str) -> Decision:
        """Allow the lookup of a name if any of its ports is open."""
        name = names.normalize_name(raw_name)
        if name is None:
            return Decision(False, MALFORMED)
        if open_ports := self.get_open_ports(name):
            return Decision(True, "listed", self.entries[next(iter(open_ports.values()))])
        return _decide_from_entries(
            entry for entry in self.find_entries(name) if entry.removes_host
        )

    def decide_address(self, address: Address, port: Port) -> Decision:
        """Decide from the address entries only."""
        return _decide_from_entries(self._find_covering_entries(address, port))

    def decide_web(self, raw_name: str, address: Address, port: Port) -> Decision:
        """Decide on an SNI or Host header that was sent to `address` and `port`, as the gateway
        does.
        """
        by_address = self.decide_address(address, port)
        name = names.normalize_name(raw_name)
        if name is None:
            return by_address if by_address.entry else Decision(False, MALFORMED)
        entries = [e for e in self._find_covering_entries(name, port) if not (e.removes and e.rule)]
        return _decide_from_entries([by_address.entry, *entries] if by_address.entry else entries)

    def decide_request(
        self, method: str, name: str, address: Address, port: Port, path: str
    ) -> Decision:
        """Decide on a request for a canonical name. `path` is undecoded and has no query."""
        connection = self.decide_web(name, address, port)
        if not connection.allowed or self.hosts_with_rules.isdisjoint(
            names.list_matching_patterns(name)
        ):
            return connection
        if method == "WEBSOCKET" and path.startswith(GEMINI_LIVE_PREFIX):
            path = path[1:]
        if re.search(AMBIGUOUS_PATH, path):
            return Decision(False, AMBIGUOUS)
        raw_line, decoded_line = (
            format_request_line(method, name, port.number, p) for p in (path, decode_path(path))
        )
        covering = self._find_covering_entries(name, port)
        by_rule = _decide_from_entries(
            entry
            for entry in covering
            if entry.rule
            and entry.request_matcher.search(decoded_line if entry.removes else raw_line)
        )
        if by_rule.reason == REMOVED:
            return by_rule
        for guard in sorted(self.guards, key=lambda guard: (guard.yields, bool(guard.exemptions))):
            if not re.search(guard.pattern, decoded_line):
                continue
            decision = self._decide_guarded_request(guard, raw_line)
            is_overridden = guard.yields and by_rule.allowed and decision.entry is None
            if not (decision.allowed or is_overridden):
                return decision
        if by_rule.allowed:
            return by_rule
        if self.has_only_rules(name, port):
            return Decision(False, REQUEST_NOT_LISTED)
        host_entry = next((entry for entry in covering if not entry.rule), connection.entry)
        return Decision(True, "listed", host_entry)

    def decide_repository(self, host: str, repository: str) -> Decision:
        """Whether `repository` on the git host `host` is writable. It may be `owner/*`."""
        target = host.lower(), repository.lower()
        decision = _decide_from_entries(
            e for e in self.repository_entries if e.covers_repository(*target)
        )
        return decision if decision.allowed else Decision(False, OTHER_REPOSITORY, decision.entry)

    def _decide_guarded_request(self, guard: Guard, raw_line: str) -> Decision:
        for pattern in guard.exemptions:
            if match := re.search(pattern, raw_line):
                if match.lastindex:
                    return self.decide_repository(guard.git_host, decode_path(match[1]))
                return Decision(True, "listed")
        return Decision(False, guard.reason)

    def has_only_rules(self, name: str, port: Port) -> bool:
        """Whether only request rules allow `name`. They apply even if its address is listed."""
        listed = [entry for entry in self._find_covering_entries(name, port) if not entry.removes]
        return bool(listed) and all(entry.rule for entry in listed)

    def may_restrict(self, previous: "Policy") -> bool:
        """Whether anything that `previous` allowed might be denied by this policy."""
        current_entries, previous_entries = (
            {str(entry) for entry in policy.all_entries} for policy in (self, previous)
        )
        return (
            any(text[0] != "!" for text in previous_entries - current_entries)
            or any(text[0] == "!" for text in current_entries - previous_entries)
            or not set(self.guards) <= set(previous.guards)
            or not set(previous.inspector_routes) <= set(self.inspector_routes)
            or (self.inspect_all, self.inspected) != (previous.inspect_all, previous.inspected)
        )

    def terminates_tls(self, name: str) -> bool:
        """A `passthrough:` entry does not exempt a provider or a host with rules."""
        patterns = names.list_matching_patterns(name)
        if not self.inspected.isdisjoint(patterns):
            return True
        return self.inspect_all and self.passthrough_hosts.isdisjoint(patterns)

    def get_open_ports(self, name: str) -> dict[Port, int]:
        """Map each open port of a canonical name to the index of the entry that opens it."""
        removals = [entry for entry in self.find_entries(name) if entry.removes_host]
        ports: dict[Port, int] = {}
        for index in self._find_entry_indexes(name):
            entry = self.entries[index]
            for port in () if entry.removes else entry.named_ports:
                # The proxy's rule is also what denies the agent access to the proxy, so it is kept.
                if port.route == "proxy" or not any(r.covers_port(port) for r in removals):
                    ports.setdefault(port, index)
        return ports

    def list_allow_rules(self, name: str, address: Address) -> list[AllowRule]:
        """Return the packet filter rules needed when a canonical name resolves to `address`."""
        tls: Route = "inspect" if self.terminates_tls(name) else "tls"
        candidates = (
            AllowRule(address, port._replace(route=tls) if port.route == "tls" else port, index)
            for port, index in self.get_open_ports(name).items()
        )
        return [allow_rule for allow_rule in candidates if self._is_permitted(allow_rule)]

    def _is_permitted(self, allow_rule: AllowRule) -> bool:
        if classify_address(allow_rule.address) is Scope.SPECIAL:
            return False
        if allow_rule.port.route == "proxy":
            return True
        entry = self.entries[allow_rule.entry_index]
        by_address = self.decide_address(allow_rule.address, allow_rule.port)
        if by_address.entry:
            return by_address.allowed
        # Whoever controls one name under a wildcard could point it into the operator's network.
        return not (entry.is_wildcard and classify_address(allow_rule.address) is Scope.PRIVATE)

    def to_json(self) -> str:
        return json.dumps(
            {
                "version": _FORMAT_VERSION,
                "entries": [[str(entry), entry.origin] for entry in self.all_entries],
                "guards": [asdict(guard) for guard in self.guards],
                "inspector_routes": [asdict(route) for route in self.inspector_routes],
                "inspected": sorted(self.account_hosts),
                "inspect_all": self.inspect_all,
                "chat_hosts": self.chat_hosts,
                "proxy": self.proxy and asdict(self.proxy),
            }
        )

    @classmethod
    def from_json(cls, text: str) -> "Policy":
        fields = json.loads(text)
        guards = (g | {"exemptions": tuple(g["exemptions"])} for g in fields["guards"])
        return cls(
            (parse_entry(entry_text, origin) for entry_text, origin in fields["entries"]),
            guards=(Guard(**guard) for guard in guards),
            inspector_routes=(InspectorRoute(**route) for route in fields["inspector_routes"]),
            inspected=fields["inspected"],
            inspect_all=fields["inspect_all"],
            chat_hosts=fields["chat_hosts"],
            proxy=fields["proxy"] and Proxy(**fields["proxy"]),
        )

    def _find_covering_entries(self, host: str | Address, port: Port) -> list[Entry]:
        return [entry for entry in self.find_entries(host) if entry.covers_port(port)]

    def _find_entry_indexes(self, host: str | Address) -> list[int]:
        if isinstance(host, str):
            return [
                n
                for key in names.list_matching_patterns(host)
                for n in self._indexes_by_name.get(key, ())
            ]
        return sorted(
            index
            for (version, host_bits), ranges in self._indexes_by_range.items()
            if version == host.version
            for index in ranges.get(int(host) >> host_bits, ())
        )


def _decide_from_entries(matching: Iterable[Entry]) -> Decision:
    """A removal takes precedence. Otherwise the first entry allows."""
    entries = list(matching)
    if removal := next((entry for entry in entries if entry.removes), None):
        return Decision(False, REMOVED, removal)
    return Decision(True, "listed", entries[0]) if entries else Decision(False, NOT_LISTED)
