"""Turns denials into the panel's rows: one for each decision that the operator can make."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from clide.lib.audit_log.summary import Row
from clide.lib.denials.fixes import SuggestedFix
from clide.policy import overlap
from clide.policy.syntax import parse_entry
from clide.services.portal.panel.dismissals import HIDE_SECONDS, DismissalStore
from clide.services.portal.panel.schemas import BlockedTarget, PendingRequest


class Denial(NamedTuple):
    """Denials that belong in one row have the same `row.id`."""

    row: BlockedTarget
    # The id under which release 0.1.0 stored a dismissal.
    target_id: str


def build_denial(row: Row, reason: str, suggested_fix: SuggestedFix) -> Denial:
    if suggested_fix.lifted_entry:
        restore_hint = overlap.describe_how_to_restore(suggested_fix.lifted_entry)
        suggested_fix = SuggestedFix(
            None, f"{suggested_fix.lifted_entry} takes precedence. {restore_hint}"
        )
    target = row.target
    blocked_row = BlockedTarget(
        id=_compute_id(suggested_fix.entry or [target.host, reason, suggested_fix.note]),
        name=target.host,
        port=target.port,
        protocol=target.protocol,
        method=target.method,
        path=target.path,
        reason=reason,
        count=row.count,
        last_seen=row.last_seen,
        entry=suggested_fix.entry,
        note=suggested_fix.note,
        field=target.field,
    )
    return Denial(blocked_row, _compute_id(target[:-2]))


def merge_denials(
    denials: Iterable[Denial], dismissals: DismissalStore, requests: Sequence[PendingRequest]
) -> list[BlockedTarget]:
    """`denials` and the result are ordered newest first."""
    groups: dict[str, list[BlockedTarget]] = {}
    for row, target_id in denials:
        if not any(dismissals.is_hidden(key, row.last_seen) for key in (row.id, target_id)):
            groups.setdefault(row.id, []).append(row)
    return [_merge_group(group, requests) for group in groups.values()]


def _merge_group(
    group: Sequence[BlockedTarget], requests: Sequence[PendingRequest]
) -> BlockedTarget:
    # Not the newest, which would change the row at each attempt of a client that retries.
    example = min(group, key=lambda row: (row.name, row.port or 0, row.path or "", row.reason))
    request_ids = (r.id for r in requests if any(_is_requested(row, r.entry) for row in group))
    return replace(
        example,
        count=sum(row.count for row in group),
        last_seen=group[0].last_seen,
        request_id=next(request_ids, None),
    )


def is_declined(row: BlockedTarget, decline_times: Mapping[str, float]) -> bool:
    """A decline hides the rows of its request as a dismissal does, wherever it was made."""
    return any(
        row.last_seen < declined_at + HIDE_SECONDS and _is_requested(row, entry_text)
        for entry_text, declined_at in decline_times.items()
    )


def _is_requested(row: BlockedTarget, requested_text: str) -> bool:
    """Return whether a request for `requested_text` replaces `row`.

    The agent must not hide a narrower Allow or a caution with a wider request. So a row that offers
    a preset, a rule or a repository is replaced only by the same entry, and no row by a wildcard.
    """
    if row.entry == requested_text:
        return True
    if row.entry != row.name or row.name not in requested_text or requested_text.startswith("@"):
        return False
    requested = parse_entry(requested_text)
    if requested.host != row.name or requested.repository or requested.is_passthrough:
        return False
    return row.protocol == "dns" or any(port.number == row.port for port in requested.named_ports)


def _compute_id(key: object) -> str:
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]
