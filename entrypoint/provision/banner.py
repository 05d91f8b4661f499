"""Renders the banner and the agents' instructions: what the box can reach, and its logins."""

from collections.abc import Iterator, Sequence

from clide.policy import overlap, passthrough
from clide.policy.accounts import Account
from clide.policy.allowlist import Policy
from clide.policy.entry import OPERATOR_ORIGINS, Entry
from clide.policy.repositories import list_writable_repositories
from clide.runtime.extra_mounts import ExtraMount
from clide.settings.model import Settings
from firewall.common.templating import render_template

_MAX_BANNER_ITEM_COUNT = 6
_MAX_INSTRUCTIONS_ITEM_COUNT = 60


def render_banner(settings: Settings, policy: Policy, accounts: Sequence[Account]) -> str:
    return _render_summary("banner.j2", settings, policy, accounts, _MAX_BANNER_ITEM_COUNT)


def render_instructions(
    settings: Settings,
    policy: Policy,
    accounts: Sequence[Account],
    mounts: Sequence[ExtraMount] = (),
) -> str:
    return _render_summary(
        "instructions.md.j2", settings, policy, accounts, _MAX_INSTRUCTIONS_ITEM_COUNT, mounts
    )


def list_unchecked_ports(policy: Policy, accounts: Sequence[Account]) -> Iterator[str]:
    """Yield each provider `host:port` that bypasses the gateway, and so its credential check."""
    for name in (name for account in accounts for name in account.names):
        yield from (
            f"{name}:{p.number}" for p in policy.get_open_ports(name) if p.route == "direct"
        )


def _render_summary(
    template: str,
    settings: Settings,
    policy: Policy,
    accounts: Sequence[Account],
    max_count: int,
    mounts: Sequence[ExtraMount] = (),
) -> str:
    removals = Policy(entry for entry in policy.entries if entry.removes)
    reachable = [entry for entry in policy.entries if not overlap.is_ineffective(entry, removals)]
    origins = dict.fromkeys(e.origin for e in reachable if e.origin not in OPERATOR_ORIGINS)
    operator_entries = [str(entry) for entry in reachable if entry.origin in OPERATOR_ORIGINS]
    visible_accounts = [a for a in accounts if a.provider.built_in or a.is_configured]
    return render_template(
        "entrypoint",
        template,
        settings=settings,
        mounts=mounts,
        origins=list(origins),
        operator_entries=_truncate_list(list(dict.fromkeys(operator_entries)), max_count),
        exceptions=_truncate_list(_list_exceptions(policy, reachable), max_count),
        repositories=_truncate_list(list_writable_repositories(policy), max_count),
        has_forge_login=any(a.provider.git_host and a.is_configured for a in accounts),
        keys=list(
            dict.fromkeys(key.name for a in visible_accounts for key in a.keys if key.is_set)
        ),
        missing_keys=[(a, key) for a in visible_accounts for key in a.keys if not key.is_set],
        own_logins=[account.provider.title for account in visible_accounts if account.own_login],
        unchecked_ports=list(list_unchecked_ports(policy, accounts)),
        passthrough_notes=list(passthrough.list_notes(policy))[:max_count],
    )


def _list_exceptions(policy: Policy, reachable: Sequence[Entry]) -> list[str]:
    """Return what the operator denies within an entry or origin that is listed as reachable."""
    origins = {entry.origin for entry in reachable}.difference(OPERATOR_ORIGINS)
    listed = {*reachable, *(entry for entry in policy.entries if entry.origin in origins)}
    exceptions = (
        str(entry).removeprefix("!")
        for entry in policy.entries
        if entry.removes
        and entry.origin in OPERATOR_ORIGINS
        and (entry.is_wildcard or not listed.isdisjoint(overlap.list_host_entries(entry, policy)))
    )
    return list(dict.fromkeys(exceptions))


def _truncate_list(items: list[str], max_count: int) -> list[str]:
    omitted_count = len(items) - max_count
    return items[:max_count] + ([f"{omitted_count} more"] if omitted_count > 0 else [])
