"""Suggests the narrowest entry that would allow an attempt, or says why none would."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from clide.catalog.providers import load_presets
from clide.lib.denials.attempt import (
    HTTP3,
    NO_PORT,
    Attempt,
    evaluate_attempt,
    get_inspector_handler,
)
from clide.policy import go_modules, names, passthrough, presets, reasons, repositories
from clide.policy.addresses import Scope, classify_address
from clide.policy.allowlist import Decision, Policy
from clide.policy.entry import GRANT_ORIGIN, WEB_PORTS, Entry, Port
from clide.policy.reasons import POLICY_REASONS, RULE_REASONS
from clide.policy.rule import METHODS, format_request_line
from clide.policy.syntax import parse_entry

_MAX_LOGGED_PATH_LENGTH = 256
_NO_EXACT_RULE = "no rule names exactly this request; write one with a * for what varies"


class SuggestedFix(NamedTuple):
    """With no entry, `note` says why. With one, it says what else that entry allows."""

    entry: str | None
    note: str | None
    # The deny entry that allowing `entry` would remove.
    lifted_entry: Entry | None = None

    @property
    def command(self) -> str | None:
        return self.entry and f"clide allow {shlex.quote(self.entry)}"


def suggest_fixes(
    policy: Policy, denials: Sequence[tuple[Attempt, Decision]]
) -> list[SuggestedFix]:
    """Suggest an entry only if the policy allows the attempt once that entry is added."""
    closed_presets = presets.list_closed_presets(policy.entries)
    preset_fixes = [_suggest_preset(policy, closed_presets, *denial) for denial in denials]
    entry_fixes = iter(
        _suggest_entries(
            policy, [d for d, fix in zip(denials, preset_fixes, strict=True) if not fix]
        )
    )
    return [fix or next(entry_fixes) for fix in preset_fixes]


def _suggest_preset(
    policy: Policy,
    closed_presets: Mapping[str, Sequence[Entry]],
    attempt: Attempt,
    decision: Decision,
) -> SuggestedFix | None:
    name, _, port, method, path = attempt
    is_unlisted = decision.reason in (reasons.NOT_LISTED, reasons.REQUEST_NOT_LISTED)
    if not (name and is_unlisted and port in (None, *WEB_PORTS)):
        return None
    if not (matching := presets.find_matching_presets(closed_presets, name, method, path)):
        return None
    first, *others = matching
    widened_policy = Policy([*policy.find_entries(name), *closed_presets[first]])
    if not evaluate_attempt(widened_policy, attempt).allowed:
        return None
    alternatives = f"; this host is also in {', '.join(f'@{o}' for o in others)}" * bool(others)
    return SuggestedFix(f"@{first}", describe_preset(first) + alternatives)


def describe_preset(name: str) -> str:
    return f"opens only the downloads of {load_presets()[name].title}"


def _suggest_entries(
    policy: Policy, denials: Sequence[tuple[Attempt, Decision]]
) -> list[SuggestedFix]:
    proposals = [_propose_entry(policy, attempt, decision) for attempt, decision in denials]
    added = [entry for entry in proposals if isinstance(entry, Entry)]
    lifted = set(map(_format_deny_entry, added))
    retained = (
        entry for entry in policy.all_entries if not (entry.removes and str(entry) in lifted)
    )
    if presets.get_preset_state(policy.entries, go_modules.PRESET):
        added += list(go_modules.list_checksum_entries(added, GRANT_ORIGIN))
    widened_policy = Policy([*retained, *added], guards=policy.guards)
    fixes = []
    for (attempt, denial), entry in zip(denials, proposals, strict=True):
        if isinstance(entry, str):
            fixes.append(SuggestedFix(None, entry))
        elif (decision := evaluate_attempt(widened_policy, attempt)).allowed:
            lift_note = _describe_deny_entry_removal(denial.entry) if denial.entry else None
            note = "; ".join(filter(None, (lift_note, get_entry_warning(policy, entry))))
            fixes.append(SuggestedFix(str(entry), note or None, denial.entry))
        else:
            fixes.append(
                SuggestedFix(None, _NO_EXACT_RULE if entry.rule else _explain_no_fix(decision))
            )
    return fixes


def get_request_warning(policy: Policy, request_text: str) -> str | None:
    """`request_text` is the normalized entry or preset of an access request."""
    if request_text.startswith("@"):
        return describe_preset(request_text[1:])
    return get_entry_warning(policy, parse_entry(request_text))


def get_entry_warning(policy: Policy, entry: Entry) -> str | None:
    """Return an effect of `entry` that the operator might not expect."""
    if entry.repository:
        return "lets the agent push and comment there, where others may read it"
    if isinstance(entry.host, str):
        if entry.is_passthrough:
            return passthrough.get_caution(policy, entry)
        if entry.host == go_modules.PROXY:
            return "lets the proxy pass requests on to the host of each module that it covers"
        if entry.is_wildcard:
            return f"opens every name below {entry.host.removeprefix('*.')}"
        is_inspected = not policy.inspected.isdisjoint(names.list_matching_patterns(entry.host))
        if is_inspected and entry.port and entry.port.route == "direct":
            return "no key or request is checked on that port, so any account can be used"
        if not entry.rule and not policy.hosts_with_rules.isdisjoint(
            names.list_matching_patterns(entry.host)
        ):
            return "opens requests that are now denied on this host, uploads included"
        allows_writes = entry.rule and not {"GET", "HEAD"} >= set(entry.rule.methods or METHODS)
        if allows_writes and not policy.hosts_with_rules.isdisjoint(
            names.list_matching_patterns(entry.host)
        ):
            return "allows writes that are now denied on this host, which may publish data"
        return None
    if Scope.SPECIAL in (classify_address(entry.host[0]), classify_address(entry.host[-1])):
        return "is link-local or a cloud's metadata service, which hands out credentials"
    if entry.host.num_addresses > 1:
        return f"opens {entry.host.num_addresses} addresses"
    if entry.port is None:
        return "opens every port of that address"
    return "opens every site on that address" if entry.port in WEB_PORTS else None


def _propose_entry(policy: Policy, attempt: Attempt, decision: Decision) -> Entry | str:
    name, address, port, method, path = attempt
    if decision.reason not in POLICY_REASONS:
        return _explain_no_fix(decision)
    if address and classify_address(address) is Scope.SPECIAL:
        return "loopback, link-local, multicast and metadata addresses are best left closed"
    if port == HTTP3:
        return "HTTP/3 would bypass the gateway; clients fall back to TCP"
    if name is not None and names.normalize_name(name) is None:
        return "it is not a host name"
    if name and port is None and (name.startswith("_") or name.endswith(".arpa")):
        return "the box answers only lookups of a host's addresses"
    entry_text = _format_destination(policy, name or str(address), port)
    is_about_repository = decision.reason == reasons.OTHER_REPOSITORY
    if is_about_repository and name:
        required = repositories.get_required_entry(name, path)
    else:
        required = _find_go_module_rule(attempt, decision)
    if required:
        entry_text = required
    elif decision.reason in RULE_REASONS:
        # A wildcard in the agent's method or path would allow more than it asked for.
        if method not in METHODS or "*" in path or len(path) >= _MAX_LOGGED_PATH_LENGTH:
            return _NO_EXACT_RULE
        entry_text = f"{method}:{entry_text}{path}"
        # The route also matches what a forge may read as its GraphQL path, such as `/graphql/`.
        if get_inspector_handler(policy, attempt).endswith("_graphql"):
            return "a rule for it would allow mutations on every repository; use the standard path"
    try:
        entry = parse_entry(entry_text)
    except ValueError as error:
        return _NO_EXACT_RULE if decision.reason in RULE_REASONS else f"it {error}"
    is_enough = decision.entry is None or _can_remove_deny_entry(decision.entry, entry)
    return entry if is_enough else _explain_no_fix(decision)


def _find_go_module_rule(attempt: Attempt, decision: Decision) -> str | None:
    name, _, port, method, path = attempt
    if not (name and port and method) or decision.reason == reasons.REMOVED:
        return None
    return go_modules.find_required_rule(format_request_line(method, name, port.number, path))


def _can_remove_deny_entry(removal: Entry, entry: Entry) -> bool:
    return str(removal) == _format_deny_entry(entry) and removal.origin in (
        GRANT_ORIGIN,
        entry.origin,
    )


def _describe_deny_entry_removal(removal: Entry) -> str:
    return (
        "undoes its revocation"
        if removal.origin == GRANT_ORIGIN
        else f"removes {removal} from .env"
    )


def _format_deny_entry(entry: Entry) -> str:
    """`clide allow` removes this deny entry, and no wider one."""
    return f"!{entry}"


def _format_destination(policy: Policy, host: str, port: Port | None) -> str:
    is_name = names.normalize_name(host) is not None
    if port is None or port == NO_PORT or (is_name and port in WEB_PORTS):
        return host
    if is_name and port.route == "direct":
        # A port that goes through the gateway for this name keeps that route.
        port = next(
            (open_port for open_port in policy.get_open_ports(host) if open_port[:2] == port[:2]),
            port,
        )
    return str(Entry(host, port))


def _explain_no_fix(decision: Decision) -> str:
    if decision.entry and decision.entry.removes:
        return f"the deny entry {decision.entry}, from {decision.entry.origin}, takes precedence"
    return reasons.get_fix(decision.reason) or "the allowlist is not the cause"
