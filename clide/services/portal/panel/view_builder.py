"""Builds the panel's view from other services' files and sockets, with blocking I/O."""

import time
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import convert

from clide.ipc import approvals, controller
from clide.lib import traffic
from clide.lib.audit_log import summary
from clide.lib.denials.access_state import get_allowed_seconds
from clide.lib.denials.fixes import get_request_warning
from clide.lib.denials.listing import list_denials_with_fixes, load_active_policy
from clide.policy import overlap
from clide.policy.access_request import normalize_request
from clide.policy.allowlist import Policy
from clide.policy.entry import GRANT_ORIGIN
from clide.policy.repositories import is_repository_writable
from clide.policy.syntax import has_ignored_path, normalize_entry
from clide.runtime import paths
from clide.runtime.health_report import read_service_problems
from clide.services.portal.panel import blocked_rows, schemas
from clide.services.portal.panel.dismissals import DismissalStore
from clide.util.config_json import decode_fields
from clide.util.errors import ClideError
from clide.util.file_versions import FileVersion, get_file_version

MAX_TRAFFIC_HOSTS = 50
_APPROVALS_TIMEOUT_SECONDS = 0.3


def build_view(dismissals: DismissalStore) -> schemas.PanelView:
    """File versions are passed as cache keys, so only the parts that changed are rebuilt."""
    policy_version = get_file_version(paths.POLICY)
    status_fields = _build_status_fields(
        policy_version, get_file_version(paths.STATUS), get_file_version(paths.LAST_EDIT)
    )
    denials = _list_denials(policy_version, get_file_version(paths.DENIAL_SUMMARY))
    requests = _list_access_requests(_load_policy(policy_version) or Policy([]))
    return schemas.PanelView(
        **status_fields,
        blocked=blocked_rows.merge_denials(denials, dismissals, requests),
        requests=requests,
        traffic=_build_traffic(
            get_file_version(paths.TRAFFIC), traffic.get_window_start(time.time())
        ),
        services=_list_services(),
    )


def build_allow_preview(request: schemas.AllowRequest) -> schemas.AllowPreview:
    entry_text, entry_records = normalize_entry(request.entry), controller.read_status()["entries"]
    return schemas.AllowPreview(
        entry_text,
        get_allowed_seconds(entry_text, request.seconds, entry_records, time.time()),
        has_ignored_path(request.entry.strip()),
    )


def find_relay_socket() -> Path | None:
    return _select_relay_socket(controller.read_status())


def _select_relay_socket(status: dict[str, Any]) -> Path | None:
    if status["relay_served"]:
        return paths.RELAY_WATCH_SOCKET
    return paths.RELAY_VIEW_SOCKET if status["relay"] else None


@lru_cache(1)
def _load_policy(_: FileVersion) -> Policy | None:
    return load_active_policy()


@lru_cache(1)
def _build_status_fields(policy_version: FileVersion, *_: FileVersion) -> dict[str, Any]:
    status, policy = controller.read_status(), _load_policy(policy_version)
    waivers = [f"Any account can be used on {host}." for host in status["waivers"]]
    return {
        **{name: status[name] for name in ("firewall", "problem", "restart_needed")},
        "notes": waivers + status["notes"],
        "entries": build_entry_rows(status["entries"], policy) if policy else [],
        "has_relay": _select_relay_socket(status) is not None,
        "keys": convert(status["logins"], list[schemas.Key]),
    }


def build_entry_rows(
    entry_records: list[dict[str, Any]], policy: Policy
) -> list[schemas.AllowlistEntry]:
    removals = Policy(entry for entry in policy.entries if entry.removes)
    ineffective = {str(e) for e in policy.entries if overlap.is_ineffective(e, removals)}
    ineffective |= {
        str(entry)
        for entry in policy.repository_entries
        if not is_repository_writable(policy, str(entry.host), str(entry.repository))
    }
    distinct = {(row["entry"], row["origin"]): row for row in entry_records}
    return [
        schemas.AllowlistEntry(
            **row, revocable=origin == GRANT_ORIGIN or entry_text not in ineffective
        )
        for (entry_text, origin), row in distinct.items()
    ]


@lru_cache(1)
def _list_denials(policy_version: FileVersion, _: FileVersion) -> list[blocked_rows.Denial]:
    if not (policy := _load_policy(policy_version)):
        return []
    denial_summary = summary.load_summary(paths.DENIAL_SUMMARY)
    denials = (
        blocked_rows.build_denial(row, decision.reason, fix)
        for row, decision, fix in reversed(list_denials_with_fixes(denial_summary, policy))
    )
    return [d for d in denials if not blocked_rows.is_declined(d.row, denial_summary.decline_times)]


def _list_access_requests(policy: Policy) -> list[schemas.PendingRequest]:
    try:
        pending = approvals.list_requests(_APPROVALS_TIMEOUT_SECONDS)
    except ClideError:
        return []  # The service list reports the failure.
    return [
        schemas.PendingRequest(
            **request, caution=get_request_warning(policy, normalize_request(request["entry"]))
        )
        for request in pending
    ]


@lru_cache(1)
def _build_traffic(version: FileVersion, start: int) -> schemas.Traffic:
    history = (
        traffic.TrafficHistory(**decode_fields(paths.TRAFFIC.read_text()))
        if version
        else traffic.TrafficHistory()
    )
    hosts = []
    for name, steps in history.get_top_hosts(start, MAX_TRAFFIC_HOSTS).items():
        connections, sent, received = traffic.sum_counts(steps)
        series = [sum(counts[1:]) for counts in steps]
        hosts.append(schemas.HostTraffic(name, connections, sent, received, series))
    return schemas.Traffic(start, traffic.STEP_SECONDS, hosts)


def _list_services() -> list[schemas.Service]:
    return [schemas.Service(*item) for item in read_service_problems().items()]
