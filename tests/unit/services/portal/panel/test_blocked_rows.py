import hashlib
import json
from collections import Counter

import pytest

from clide.lib.audit_log.summary import Row, Summary, Target
from clide.lib.denials.fixes import SuggestedFix
from clide.services.portal.panel.blocked_rows import build_denial, is_declined, merge_denials
from clide.services.portal.panel.dismissals import HIDE_SECONDS, DismissalStore
from clide.services.portal.panel.schemas import PendingRequest


@pytest.fixture
def dismissals(tmp_path):
    return DismissalStore(tmp_path / "dismissed.json")


def create_denial(entry, port=None, host="a.test", last_seen=1):
    target = Target(host, port, "tcp" if port else "dns", None, None, "not listed")
    row = Row(target, None, last_seen, Counter(A=2))
    return build_denial(row, target.reason, SuggestedFix(entry, None))


def test_denials_with_same_entry_are_one_row_with_one_dismissal(dismissals):
    denials = [create_denial("a.test", 443, last_seen=9), create_denial("a.test:22", 22)]
    denials.append(create_denial("a.test"))
    rows = merge_denials(denials, dismissals, [])
    assert [(row.entry, row.count, row.last_seen) for row in rows] == [
        ("a.test", 4, 9),
        ("a.test:22", 2, 1),
    ]
    dismissals.add_dismissal(rows[0].id, 10)
    assert [row.entry for row in merge_denials(denials, dismissals, [])] == ["a.test:22"]


def test_dismissal_stored_by_first_release_hides_its_row(dismissals):
    key = json.dumps(["a.test", None, "dns", None, None, "not listed"])
    dismissals.add_dismissal(hashlib.sha256(key.encode()).hexdigest()[:24], 10)
    assert merge_denials([create_denial("a.test")], dismissals, []) == []


@pytest.mark.parametrize(
    ("entry", "port", "requested_entry", "is_linked"),
    [
        ("a.test", None, "a.test", True),
        ("a.test", None, "a.test:5432", True),
        ("@rust", None, "a.test", False),
        ("@rust", None, "@rust", True),
        ("a.test", 443, "GET:a.test/y", True),
        ("a.test", 443, "a.test:5432", False),
        ("a.test", None, "passthrough:a.test", False),
        ("POST:a.test/x", 443, "POST:a.test/x", True),
        ("POST:a.test/x", 443, "a.test", False),
        ("POST:a.test/x", 443, "GET:a.test/y", False),
        ("a.test:22", 22, "a.test", False),
        ("passthrough:a.test", 443, "a.test", False),
        ("a.test", None, "*.a.test", False),
        ("a.test", None, "aa.test", False),
        (None, None, "a.test", False),
    ],
)
def test_row_is_linked_to_request_for_its_host(dismissals, entry, port, requested_entry, is_linked):
    request = PendingRequest("ab", requested_entry, "why", 0, None)
    (row,) = merge_denials([create_denial(entry, port)], dismissals, [request])
    assert row.request_id == ("ab" if is_linked else None)


@pytest.mark.parametrize(
    ("event_fields", "last_seen", "is_hidden"),
    [
        ({"entry": "a.test"}, 1, True),
        ({"entry": "a.test:5432"}, 10 + HIDE_SECONDS - 1, True),
        ({"entry": "a.test"}, 10 + HIDE_SECONDS, False),
        ({"entry": "*.a.test"}, 1, False),
        ({"entry": "a.test", "reason": "unanswered"}, 1, False),
        ({"entry": "a.test", "verdict": "expired"}, 1, False),
    ],
)
def test_operators_decline_hides_rows_of_its_request_for_a_day(event_fields, last_seen, is_hidden):
    summary = Summary()
    denial = {"event": "lookup", "verdict": "refused", "reason": "not listed", "time": 1}
    summary.add_event(denial | {"name": "a.test"})
    summary.add_event({"event": "request", "verdict": "declined", "time": 10} | event_fields)
    decline_times = Summary.from_json(summary.to_json()).decline_times
    assert is_declined(create_denial("a.test", last_seen=last_seen).row, decline_times) is is_hidden


def test_decline_does_not_hide_first_denial_that_follows_it():
    summary = Summary()
    summary.add_event({"event": "request", "verdict": "declined", "time": 10, "entry": "a.test"})
    assert not is_declined(create_denial("a.test", last_seen=11).row, summary.decline_times)
