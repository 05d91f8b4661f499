"""Renders the policy as the HAProxy map files in which the gateway looks up names and requests."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from clide.policy import go_modules, presets, reasons
from clide.policy.accounts import Account
from clide.policy.allowlist import Policy
from clide.policy.entry import WEB_PORTS, Entry, Port
from clide.policy.guards import Guard

# Which entries set each of the gateway's variables.
_VARIABLES: dict[str, Callable[[Entry], bool]] = {
    "listed": lambda e: not e.removes and isinstance(e.host, str),
    "host_allowed": lambda e: not e.removes and isinstance(e.host, str) and not e.rule,
    "by_address": lambda e: not e.removes and not isinstance(e.host, str),
    "removal": lambda e: e.removes_host,
}


@dataclass(frozen=True)
class MapFile:
    """A map that sets the HAProxy variable `variable`.

    A later map's match replaces an earlier one's.
    """

    variable: str
    port: Port | None
    match: str
    rows: Mapping[str, str]

    @property
    def file_name(self) -> str:
        port = f"-{self.port.route}-{self.port.number}" if self.port else ""
        return f"{self.variable}{port}-{self.match}.map"

    def format_rows(self) -> str:
        # HAProxy uses the first matching suffix, so the longest goes first.
        return format_map_rows(sorted(self.rows.items(), key=lambda row: -len(row[0])))


def format_map_rows(rows: Iterable[tuple[str, str]]) -> str:
    return "".join(f"{key} {value}\n" for key, value in rows)


def get_backend_name(account: Account) -> str:
    return f"account-{account.id}"


def build_name_maps(policy: Policy, accounts: Sequence[Account]) -> Iterator[MapFile]:
    listed_ports = {
        entry.port for entry in policy.entries if entry.port and entry.port.route != "direct"
    }
    for port in sorted({*WEB_PORTS, *listed_ports}):
        covering_entries = [entry for entry in reversed(policy.entries) if entry.covers_port(port)]
        for variable, sets_variable in _VARIABLES.items():
            yield from _split_by_match_type(
                variable, port, {e.host: str(e) for e in covering_entries if sets_variable(e)}
            )
    yield from _split_by_match_type(
        "has_rules", None, dict.fromkeys(sorted(policy.hosts_with_rules), "1")
    )
    yield from _split_by_match_type("inspected", None, dict.fromkeys(sorted(policy.inspected), "1"))
    yield from _split_by_match_type(
        "passthrough", None, dict.fromkeys(sorted(policy.passthrough_hosts), "1")
    )
    yield from _split_by_match_type(
        "account", None, {n: get_backend_name(a) for a in accounts for n in a.names}
    )


def render_registry_map(policy: Policy, accounts: Sequence[Account]) -> str:
    """Map each request that gets a private registry's token to that account's backend."""
    return format_map_rows(
        (entry.request_pattern, get_backend_name(account))
        for account in accounts
        if account.registry
        for entry in policy.entries
        if entry.origin == account.registry.title
    )


def render_request_maps(policy: Policy) -> dict[str, str]:
    rule_entries = [entry for entry in policy.entries if entry.rule]
    removals = [
        (e.request_pattern, reasons.format_with_fix(reasons.REMOVED))
        for e in rule_entries
        if e.removes
    ]

    def list_guard_rows(*, is_overridable: bool) -> list[tuple[str, str]]:
        selected_guards = (
            g for g in policy.guards if g.yields == is_overridable and not g.exemptions
        )
        return [(guard.pattern, reasons.format_with_fix(guard.reason)) for guard in selected_guards]

    return {
        "allowed-requests.map": format_map_rows(
            (e.request_pattern, str(e)) for e in rule_entries if not e.removes
        ),
        "unlisted-requests.map": format_map_rows(_list_unlisted_request_rows(policy)),
        "not-found-requests.list": "".join(
            f"{pattern}\n" for pattern in go_modules.list_probe_patterns(policy.entries)
        ),
        "inspector-routes.map": format_map_rows(
            (r.pattern, r.handler) for r in policy.inspector_routes
        ),
        "mandatory-guards.map": format_map_rows(removals + list_guard_rows(is_overridable=False)),
        "overridable-guards.map": format_map_rows(list_guard_rows(is_overridable=True)),
        "writes.map": format_map_rows(
            row for guard in policy.guards for row in _list_write_rows(guard)
        ),
        "writable-repositories.list": _format_repositories(policy, removes=False),
        "removed-repositories.list": _format_repositories(policy, removes=True),
    }


def _list_unlisted_request_rows(policy: Policy) -> Iterator[tuple[str, str]]:
    """Map an unlisted request to a denial that names the narrowest entry for it."""
    for name, entries in presets.list_closed_presets(policy.entries).items():
        denial = reasons.format_unlisted_request(f"@{name}")
        yield from (
            (e.request_pattern, denial) for e in entries if e.host in policy.hosts_with_rules
        )
    module_denial = reasons.format_unlisted_request("'" + go_modules.format_rule(r"\1") + "'")
    yield from ((pattern, module_denial) for pattern in go_modules.REQUEST_PATTERNS)


def _list_write_rows(guard: Guard) -> Iterator[tuple[str, str]]:
    """The first matching row wins. Its value is a repository, `listed` or `unlisted`."""
    for pattern in guard.exemptions:
        names_repository = re.search(r"(?<!\\)\((?!\?)", pattern)
        yield pattern, rf"{guard.git_host}/\1" if names_repository else "listed"
    if guard.exemptions:
        yield guard.pattern, "unlisted"


def _format_repositories(policy: Policy, *, removes: bool) -> str:
    """Each line is a prefix of `host/path:`, so that one lookup also covers `owner/*`."""
    entries = (entry for entry in policy.repository_entries if entry.removes == removes)
    return "".join(f"{e.host}/{e.repository}:".removesuffix("*:") + "\n" for e in entries)


def _split_by_match_type(
    variable: str, port: Port | None, rows: Mapping[object, str]
) -> Iterator[MapFile]:
    by_match: dict[str, dict[str, str]] = {"end": {}, "str": {}, "ip": {}}
    for host, value in rows.items():
        match = "ip" if not isinstance(host, str) else "end" if host[0] == "*" else "str"
        by_match[match][str(host).removeprefix("*")] = value
    return (
        MapFile(variable, port, match, match_rows)
        for match, match_rows in by_match.items()
        if match_rows
    )
