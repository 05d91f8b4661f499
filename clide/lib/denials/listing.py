"""Lists the summary's rows that the active policy still denies."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypedDict

from clide.lib.audit_log.redaction import REDACTION_MARK
from clide.lib.audit_log.summary import Row, Summary, load_summary
from clide.lib.denials import diagnosis
from clide.lib.denials.attempt import NO_PORT, Attempt, create_port, evaluate_attempt, parse_address
from clide.lib.denials.fixes import SuggestedFix, suggest_fixes
from clide.policy.allowlist import Decision, Policy
from clide.policy.reasons import NOT_LISTED, POLICY_REASONS
from clide.policy.syntax import parse_entry
from clide.runtime import paths


class BlockedRow(TypedDict):
    name: str
    port: int | None
    protocol: str
    method: str | None
    path: str | None
    reason: str
    field: str | None
    count: int
    last_seen: str
    entry: str | None
    command: str | None
    note: str | None


class Listing(TypedDict):
    version: int
    blocked: list[BlockedRow]
    crowded_out: int


def load_active_policy() -> Policy | None:
    """Return None while the firewall is off. Runs inside the box."""
    return Policy.from_json(paths.POLICY.read_text()) if paths.PACKET_FILTER.exists() else None


def load_listing() -> Listing:
    policy = load_active_policy()
    summary = load_summary(paths.DENIAL_SUMMARY) if policy else Summary()
    return create_listing(summary, policy or Policy([]))


def list_denials_with_fixes(
    summary: Summary, policy: Policy
) -> list[tuple[Row, Decision, SuggestedFix]]:
    evaluations = [(row, *_evaluate_row(row, policy)) for row in summary.rows]
    denials = [evaluation for evaluation in evaluations if not evaluation[2].allowed]
    proposals = iter(
        suggest_fixes(
            policy,
            [(attempt, row_decision) for _, attempt, row_decision, fix in denials if not fix],
        )
    )
    rows = [(row, decision, fix or next(proposals)) for row, _, decision, fix in denials]
    granted = _parse_granted_entries(summary.grant_times)
    # When a grant ends, the denials that it settled return only if they are repeated.
    return [
        (row, decision, fix)
        for row, decision, fix in rows
        if row.last_seen >= summary.grant_times.get(fix.entry or "", 0)
        and not _was_granted_later(row, granted, summary.grant_times)
    ]


def _parse_granted_entries(entry_texts: Iterable[str]) -> Policy:
    entries = []
    for entry_text in entry_texts:
        with suppress(ValueError):  # Such as a preset.
            entries.append(parse_entry(entry_text))
    return Policy(entries)


def _was_granted_later(row: Row, granted: Policy, grant_times: Mapping[str, float]) -> bool:
    """Return whether an unlisted host was then allowed, such as by a wildcard or with a port."""
    attempt = _create_attempt(row)
    host = attempt.name or attempt.address
    if row.target.reason != NOT_LISTED or host is None:
        return False
    later = [e for e in granted.find_entries(host) if grant_times.get(str(e), 0) > row.last_seen]
    return bool(later) and evaluate_attempt(Policy(later), attempt).allowed


def create_listing(summary: Summary, policy: Policy) -> Listing:
    blocked = [
        BlockedRow(
            name=row.target.host,
            port=row.target.port,
            protocol=row.target.protocol,
            method=row.target.method,
            path=row.target.path,
            reason=decision.reason,
            field=row.target.field,
            count=row.count,
            last_seen=f"{datetime.fromtimestamp(row.last_seen, UTC):%Y-%m-%dT%H:%M:%SZ}",
            entry=fix.entry,
            command=fix.command,
            note=fix.note,
        )
        for row, decision, fix in list_denials_with_fixes(summary, policy)
    ]
    return Listing(version=1, blocked=blocked, crowded_out=summary.evicted_count)


def _evaluate_row(row: Row, policy: Policy) -> tuple[Attempt, Decision, SuggestedFix | None]:
    """The fix is None where `suggest_fixes` can derive it from the decision."""
    target, attempt = row.target, _create_attempt(row)
    denied = Decision(False, target.reason)
    decision = evaluate_attempt(policy, attempt)
    if diagnosis.is_tls_termination_failure(policy, attempt, target.reason):
        if not decision.allowed or not (attempt.name and policy.terminates_tls(attempt.name)):
            return attempt, decision, None
        return attempt, denied, diagnosis.suggest_passthrough_fix(policy, attempt, target.reason)
    if decision.allowed and diagnosis.is_inspector_denial(policy, attempt, target):
        fix = diagnosis.suggest_inspector_fix(policy, attempt, target, decision)
        return attempt, denied if fix else decision, fix
    return attempt, decision if target.reason in POLICY_REASONS else denied, None


def _create_attempt(row: Row) -> Attempt:
    target, address = row.target, parse_address(row.address or "")
    if target.protocol == "dns":
        return Attempt(target.host, address)
    port = create_port(target.port, target.protocol) if target.port else NO_PORT
    # Only a rule with a wildcard covers the redacted part.
    path = (target.path or "/").replace(REDACTION_MARK, "*")
    name = None if parse_address(target.host) else target.host
    return Attempt(name, address, port, target.method, path)
