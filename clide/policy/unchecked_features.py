"""The operator's opt-in to a model API feature that can contact any host."""

import re

from clide.policy.allowlist import Policy
from clide.policy.entry import Entry
from clide.policy.rule import Rule

# No endpoint has this path. A request rule for it allows one feature.
OPT_IN_PATH_PREFIX = "/clide-unchecked/"
_MAX_NAME_LENGTH = 64
LIVE_SEARCH = "live_web_search"
_CODEX_HOSTS = ("api.openai.com", "chatgpt.com")


def create_opt_in_entry(host: str, feature: str) -> Entry:
    name = re.sub(r"[^\w-]", "_", feature[:_MAX_NAME_LENGTH], flags=re.ASCII) or "_"
    return Entry(host, rule=Rule(("POST",), OPT_IN_PATH_PREFIX + name))


def has_opt_in(policy: Policy, host: str, feature: str) -> bool:
    """Only the exact rule counts, so that a wildcard allows no feature."""
    rule = create_opt_in_entry(host, feature).rule
    entries = [entry for entry in policy.find_entries(host) if entry.rule == rule]
    return bool(entries) and not any(entry.removes for entry in entries)


def allows_codex_live_search(policy: Policy) -> bool:
    """Codex's login selects its host, so each one that it can reach needs the opt-in."""
    hosts = [host for host in _CODEX_HOSTS if any(not e.removes for e in policy.find_entries(host))]
    return bool(hosts) and all(has_opt_in(policy, host, LIVE_SEARCH) for host in hosts)
