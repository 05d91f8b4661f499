"""Suggests fixes for denials that the policy cannot re-evaluate.

The request inspector's denials depend on a body, and TLS failures on a client or an origin.
"""

from clide.lib.audit_log import tls_failures
from clide.lib.audit_log.summary import Target
from clide.lib.denials.attempt import Attempt, get_inspector_handler, is_entry_allowed
from clide.lib.denials.fixes import SuggestedFix, get_entry_warning
from clide.policy import overlap, passthrough, reasons
from clide.policy.access_request import parse_requested_entry
from clide.policy.addresses import Scope, classify_address
from clide.policy.allowlist import Decision, Policy
from clide.policy.entry import HTTPS, Entry, Port
from clide.policy.reasons import RULE_REASONS
from clide.util.errors import ClideError


def is_inspector_denial(policy: Policy, attempt: Attempt, target: Target) -> bool:
    if target.field or target.required_entry:
        return True
    return target.reason in RULE_REASONS and bool(get_inspector_handler(policy, attempt))


def suggest_inspector_fix(
    policy: Policy, attempt: Attempt, target: Target, decision: Decision
) -> SuggestedFix | None:
    """Return None once the policy has the required entry, or a request rule that lifts the denial.

    `decision` is the policy's own, which allows `attempt`.
    """
    has_rule = decision.entry is not None and decision.entry.rule is not None
    if entry := _parse_required_entry(target):
        if is_entry_allowed(policy, entry) or (entry.rule and has_rule):
            return None
        if removal := overlap.find_removal(entry, policy.all_entries):
            return SuggestedFix(
                None, f"it needs {entry}, but {removal} ({removal.origin}) denies that"
            )
        host_warning = f"lets {attempt.name} and the box send data to {entry.host}"
        return SuggestedFix(str(entry), get_entry_warning(policy, entry) or host_warning)
    if has_rule and target.reason in (*RULE_REASONS, reasons.FIELD_UNCHECKED):
        return None
    return SuggestedFix(None, reasons.get_fix(target.reason) or "the allowlist is not the cause")


def _parse_required_entry(target: Target) -> Entry | None:
    """The agent chose the host, repository or path, so accept only an entry for exactly one."""
    try:
        entry = parse_requested_entry(target.required_entry or "")
    except ClideError:
        return None
    if entry.is_passthrough or "*" in str(entry) or (entry.rule and entry.host != target.host):
        return None
    if isinstance(entry.host, str):
        return entry
    is_ordinary = (
        entry.host.num_addresses == 1 and classify_address(entry.host[0]) is not Scope.SPECIAL
    )
    return entry if is_ordinary else None


def is_tls_termination_failure(policy: Policy, attempt: Attempt, reason: str) -> bool:
    """A protocol other than HTTP on a TLS port is logged as an unreadable request."""
    is_tls = _get_tls_port(policy, attempt) is not None
    return reason in tls_failures.REASONS or (reason == reasons.INVALID_REQUEST and is_tls)


def suggest_passthrough_fix(policy: Policy, attempt: Attempt, reason: str) -> SuggestedFix:
    fix, port = reasons.get_fix(reason), _get_tls_port(policy, attempt)
    if not attempt.name or not port:
        return SuggestedFix(None, fix)
    entry = Entry(attempt.name, None if port == HTTPS else port, is_passthrough=True)
    if conflict := passthrough.find_conflict(policy, entry):
        return SuggestedFix(None, f"{fix}. {conflict}")
    return SuggestedFix(str(entry), f"{passthrough.get_caution(policy, entry)}. Instead, {fix}")


def _get_tls_port(policy: Policy, attempt: Attempt) -> Port | None:
    if not attempt.name or not attempt.port:
        return None
    port = Port(attempt.port.number, route="tls")
    return port if port in policy.get_open_ports(attempt.name) else None
