"""Explains the verdict on one attempt, and names the rule that decided it."""

from collections.abc import Iterator
from typing import NamedTuple

from clide.lib.denials.attempt import Attempt, evaluate_attempt
from clide.lib.denials.fixes import suggest_fixes
from clide.lib.denials.report import format_fix
from clide.policy import names, passthrough, reasons
from clide.policy.allowlist import Decision, Policy
from clide.util.errors import escape_text

_ROUTE_DESCRIPTIONS = {
    "direct": "The packet filter allows it by address, and its content is not checked.",
    "passed": "The gateway checks the TLS name, and passes the connection through.",
    "inspected": "The gateway checks each request.",
}


class Explanation(NamedTuple):
    """`entry` decided the verdict, and `allow` is an entry that would lift a denial."""

    allowed: bool
    reason: str
    entry: str | None = None
    origin: str | None = None
    route: str | None = None
    allow: str | None = None
    command: str | None = None
    note: str | None = None


FIREWALL_OFF = Explanation(True, "the firewall is off (CLIDE_FIREWALL=0)")


def explain_attempt(policy: Policy, attempt: Attempt) -> Explanation:
    attempt = _apply_port_route(policy, attempt)
    decision = evaluate_attempt(policy, attempt)
    explanation = Explanation(decision.allowed, decision.reason)
    if decision.entry:
        explanation = explanation._replace(entry=str(decision.entry), origin=decision.entry.origin)
    if decision.allowed:
        return explanation._replace(
            route=_get_route(policy, attempt), note=_get_limitation_note(policy, attempt)
        )
    (fix,) = suggest_fixes(policy, [(attempt, decision)])
    return explanation._replace(
        allow=fix.entry,
        command=fix.command,
        note=fix.note,
        origin=explanation.origin or _get_rule_origin(policy, attempt, decision),
    )


def format_explanation(explanation: Explanation) -> Iterator[str]:
    verdict = f"{'allowed' if explanation.allowed else 'refused'}: {explanation.reason}"
    if explanation.entry:
        yield escape_text(f"{verdict} by {explanation.entry}, from {explanation.origin}")
    else:
        yield escape_text(
            f"{verdict}, on a host from {explanation.origin}" if explanation.origin else verdict
        )
    if not explanation.allowed:
        yield format_fix(explanation.command, explanation.note)
    elif explanation.route:
        yield " ".join(filter(None, (_ROUTE_DESCRIPTIONS[explanation.route], explanation.note)))


def _apply_port_route(policy: Policy, attempt: Attempt) -> Attempt:
    """The entry that opens a port decides its route, whichever scheme the user typed."""
    if not (attempt.name and attempt.port):
        return attempt
    open_ports = (
        port for port in policy.get_open_ports(attempt.name) if port[:2] == attempt.port[:2]
    )
    port = next(open_ports, attempt.port)
    return attempt._replace(port=port, method=None if port.route == "direct" else attempt.method)


def _get_route(policy: Policy, attempt: Attempt) -> str:
    if not (attempt.name and attempt.port) or attempt.port.route == "direct":
        return "direct"
    is_inspected = attempt.port.route == "http" or policy.terminates_tls(attempt.name)
    return "inspected" if is_inspected else "passed"


def _get_limitation_note(policy: Policy, attempt: Attempt) -> str | None:
    if not attempt.name or _get_route(policy, attempt) == "direct":
        return None
    patterns = names.list_matching_patterns(attempt.name)
    for entry in policy.all_entries:
        if entry.is_passthrough and entry.host in patterns:
            if policy.terminates_tls(attempt.name):
                return f"{entry} does not apply to a provider or a host with request rules."
            return f"{entry} {passthrough.get_caution(policy, entry)}."
    if not attempt.method and not policy.hosts_with_rules.isdisjoint(patterns):
        return "This host has request rules. Pass a URL to evaluate a request."
    return None


def _get_rule_origin(policy: Policy, attempt: Attempt, decision: Decision) -> str | None:
    """Return the origin of the rules that denied a request on an otherwise allowed host."""
    if decision.reason == reasons.NOT_LISTED:
        return None
    entry = evaluate_attempt(policy, attempt._replace(method=None)).entry
    return entry.origin if entry else None
