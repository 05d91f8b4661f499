"""Builds one policy from the operator's entries, the providers and the presets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from clide.catalog.providers import load_providers
from clide.policy.accounts import Account, parse_https_entry
from clide.policy.allowlist import Policy
from clide.policy.entry import Entry
from clide.policy.guards import Guard, list_account_guards, list_inspector_routes
from clide.policy.joined_relay import Relay
from clide.policy.names import list_matching_patterns
from clide.policy.presets import Registries, list_preset_entries
from clide.policy.proxy import Proxy
from clide.policy.reasons import CREATES_CREDENTIAL
from clide.policy.repository_urls import GITHUB
from clide.policy.syntax import EntryList, parse_entry
from clide.policy.unchecked_features import OPT_IN_PATH_PREFIX


def build_policy(
    listing: EntryList,
    accounts: Sequence[Account],
    registries: Registries,
    *,
    github_repositories: Sequence[str] = (),
    inspect_all: bool = False,
    chat_hosts: Sequence[str] = (),
    relay: Relay | None = None,
    proxy: Proxy | None = None,
) -> Policy:
    implied_entries = [
        entry for account in accounts for entry in _list_account_entries(account, listing)
    ]
    guards = [guard for account in accounts for guard in list_account_guards(account)]
    for registry in filter(None, (account.registry for account in accounts)):
        implied_entries += registry.list_entries(registries)
        guards += [
            Guard(host, pattern, CREATES_CREDENTIAL, yields=False)
            for host, pattern in registry.list_credential_patterns(registries)
        ]
    implied_entries += list_preset_entries(listing, registries)
    implied_entries += relay.entries if relay else []
    implied_entries += [
        Entry(GITHUB, origin="CLIDE_GITHUB_REPOS", repository=repository.lower())
        for repository in github_repositories
    ]
    return Policy(
        [*listing.entries, *implied_entries],
        guards=guards,
        inspector_routes=[r for account in accounts for r in list_inspector_routes(account)],
        inspected={name for account in accounts for name in account.names},
        inspect_all=inspect_all,
        chat_hosts=chat_hosts,
        proxy=proxy,
    )


def describe_ineffective_rules(listing: EntryList, policy: Policy) -> Iterator[str]:
    """Yield a note for each rule on a fully open host, and each ineffective `repo:` entry."""
    open_hosts = {entry.host for entry in policy.entries if not (entry.rule or entry.removes)}
    guarded_hosts = {guard.host for guard in policy.guards if guard.yields}
    git_hosts = {guard.git_host for guard in policy.guards}
    for entry in listing.entries:
        if entry.repository and entry.host not in git_hosts:
            yield f"{entry} has no effect, as {entry.host} is neither {GITHUB} nor GITLAB_HOST."
        if (
            entry.rule
            and not entry.removes
            and not entry.rule.path.startswith(OPT_IN_PATH_PREFIX)
            and not open_hosts.isdisjoint(list_matching_patterns(str(entry.host)))
        ):
            may_override = entry.rule.methods != ("GET",) and entry.host in guarded_hosts
            if not may_override:
                yield (
                    f"{entry} limits nothing, as {entry.host} is open. Use a ! rule to deny"
                    " requests."
                )


def _list_account_entries(account: Account, listing: EntryList) -> Iterator[Entry]:
    provider = account.provider
    if not (provider.built_in or account.is_configured):
        return
    # Rules for a host that is open only because of its key would otherwise limit nothing.
    restricted_hosts = {e.host for e in listing.entries if e.rule and not e.removes}
    for entry in map(parse_https_entry, provider.hosts):
        if account.id in load_providers() or restricted_hosts.isdisjoint(
            list_matching_patterns(str(entry.host))
        ):
            yield replace(entry, origin=provider.title)
    entry_texts = [f"GET:{host}" for host in provider.downloads]
    entry_texts += provider.logins if account.own_login else []
    yield from (parse_entry(entry_text, provider.title) for entry_text in entry_texts)
