import json

import pytest

from clide.lib.audit_log.events import format_event
from clide.lib.audit_log.redaction import redact_event
from clide.lib.audit_log.summary import Summary
from clide.lib.audit_log.tls_failures import AbortedHandshakes, add_reason
from clide.lib.denials import explanation
from clide.lib.denials.attempt import is_entry_allowed, parse_attempt
from clide.lib.denials.listing import create_listing
from clide.lib.denials.report import print_report
from clide.policy import reasons
from clide.policy.syntax import parse_entry
from clide.settings.model import Settings

ALLOWLIST = "a.test https://b.test:8443"
CONNECTION = {"time": 0, "event": "web", "name": "a.test", "address": "198.18.0.5", "port": 443}
FAILED = CONNECTION | {"verdict": "failed", "fault": "SSL handshake failure"}
ALLOWED = CONNECTION | {"verdict": "allowed"}
REJECTED = FAILED | {"client_tls_error": "error:0A000418:SSL routines::tlsv1 alert unknown ca"}
UNVERIFIED = ALLOWED | {
    "fault": "SSL handshake failure",
    "origin_tls_error": "error:0A000086:SSL routines::certificate verify failed",
}
MODEL_DENIAL = CONNECTION | {
    "verdict": "refused",
    "name": "api.anthropic.com",
    "method": "POST",
    "path": "/v1/messages",
    "reason": reasons.PROVIDER_CONTACTS_HOST,
    "field": "mcp_servers[0].url",
    "required_entry": "mcp.test",
}
GRAPHQL_DENIAL = MODEL_DENIAL | {
    "name": "api.github.com",
    "path": "/graphql",
    "reason": reasons.OTHER_REPOSITORY,
    "field": "addComment",
    "required_entry": "repo:github.com/theirs/x",
}


def create_policy(extra_entries=""):
    return Settings.from_values(
        {"CLIDE_ALLOWED_HOSTS": f"{ALLOWLIST} {extra_entries}"}
    ).build_policy({})


def list_rows(*events, extra_entries=""):
    summary = Summary()
    for event in events:
        summary.add_event(redact_event(add_reason(event)))
    summary = Summary.from_json(summary.to_json())
    return create_listing(summary, create_policy(extra_entries))["blocked"]


@pytest.mark.parametrize(
    ("event", "reason", "entry"),
    [
        (REJECTED, reasons.CA_REJECTED, "passthrough:a.test"),
        (
            FAILED | {"client_tls_error": "routines::ssl/tls alert certificate unknown"},
            reasons.CA_REJECTED,
            "passthrough:a.test",
        ),
        (
            REJECTED | {"name": "b.test", "port": 8443},
            reasons.CA_REJECTED,
            "passthrough:https://b.test:8443",
        ),
        (UNVERIFIED, reasons.ORIGIN_UNVERIFIED, "passthrough:a.test"),
        (
            UNVERIFIED | {"origin_tls_error": "routines::tlsv13 alert certificate required"},
            reasons.ORIGIN_HANDSHAKE,
            "passthrough:a.test",
        ),
        (
            CONNECTION | {"verdict": "refused", "reason": reasons.INVALID_REQUEST},
            reasons.INVALID_REQUEST,
            "passthrough:a.test",
        ),
        (MODEL_DENIAL, reasons.PROVIDER_CONTACTS_HOST, "mcp.test"),
        (GRAPHQL_DENIAL, reasons.OTHER_REPOSITORY, "repo:github.com/theirs/x"),
    ],
)
def test_row_offers_an_entry_with_a_caution_until_the_policy_has_it(event, reason, entry):
    (row,) = list_rows(event)
    assert (row["reason"], row["entry"], row["field"]) == (reason, entry, event.get("field"))
    assert row["note"]
    assert list_rows(event, extra_entries=entry) == []


def test_rejection_offers_no_passthrough_for_a_provider_or_an_unlisted_name():
    rows = list_rows(REJECTED | {"name": "github.com"}, REJECTED | {"name": "c.test"})
    assert [(row["reason"], row["entry"]) for row in rows] == [
        (reasons.CA_REJECTED, None),
        (reasons.NOT_LISTED, "c.test"),
    ]


def test_origin_row_is_removed_once_a_request_succeeds():
    assert list_rows(UNVERIFIED, ALLOWED) == []
    assert len(list_rows(UNVERIFIED, ALLOWED | {"fault": "Connection refused"})) == 1


@pytest.mark.parametrize(
    ("events", "rejection_count"),
    [
        ([FAILED], 1),
        ([FAILED, ALLOWED | {"name": "b.test"}], 1),
        ([ALLOWED | {"time": -2}, FAILED], 1),
        ([FAILED, ALLOWED | {"time": 0.5}], 0),
        ([ALLOWED | {"time": -0.5}, FAILED], 0),
        ([ALLOWED | {"time": -20}, *[FAILED] * 96], 0),
        ([ALLOWED | {"time": -90}, *[FAILED] * 96], 1),
        ([FAILED | {"fault": "ECONNRESET returned by OS"}], 0),
        ([FAILED | {"client_tls_error": "routines::no shared cipher"}], 0),
    ],
)
def test_aborted_handshake_is_a_rejection_unless_a_request_accompanies_it(events, rejection_count):
    handshakes = AbortedHandshakes()
    assert handshakes.find_rejections(events, 0.5) == []
    assert len(list_rows(*handshakes.find_rejections([], 2))) == rejection_count


@pytest.mark.parametrize(
    "required_entry",
    [
        *("*.mcp.test", "!mcp.test", "@rust", "a.test c.test", "$(id)", "passthrough:mcp.test"),
        *("10.0.0.0/8", "169.254.7.7", "repo:github.com/theirs/*", "POST:a.test/x"),
    ],
)
def test_required_entry_that_is_invalid_or_broad_is_not_offered(required_entry):
    (row,) = list_rows(MODEL_DENIAL | {"required_entry": required_entry})
    assert (row["entry"], row["field"]) == (None, "mcp_servers[0].url")


def test_required_entry_that_a_removal_denies_is_not_offered():
    (row,) = list_rows(MODEL_DENIAL, extra_entries="!mcp.test")
    assert (row["entry"], "!mcp.test" in row["note"]) == (None, True)


def test_unchecked_field_is_listed_until_a_rule_allows_the_request():
    event = MODEL_DENIAL | {"reason": reasons.FIELD_UNCHECKED}
    del event["required_entry"]
    assert [row["entry"] for row in list_rows(event)] == [None]
    assert list_rows(event, extra_entries="POST:api.anthropic.com/v1/messages") == []


def test_log_and_report_show_the_field_without_shell_syntax(capsys):
    event = MODEL_DENIAL | {"field": "tools[0].a;$(id)\n"}
    assert format_event(redact_event(event)).endswith(', in "tools[0].a…", needs "mcp.test"')
    print_report({"blocked": list_rows(event), "crowded_out": 0}, show_all=False)
    expected = f"clide allow mcp.test  # {reasons.PROVIDER_CONTACTS_HOST}, in tools[0].a…; lets"
    assert expected in capsys.readouterr().out


def test_summary_of_the_previous_release_loads():
    row = [["c.test", 443, "tcp", None, None, "not listed"], "198.18.0.5", 1.5, {"IPv4": 2}]
    text = json.dumps({"version": 1, "lasting": [row], "passing": [], "crowded_out": 3})
    listing = create_listing(Summary.from_json(text), create_policy())
    assert [(row["entry"], row["count"]) for row in listing["blocked"]] == [("c.test", 2)]
    assert listing["crowded_out"] == 3


@pytest.mark.parametrize("entry", ["passthrough:a.test", "repo:github.com/theirs/x"])
def test_entry_on_an_allowed_host_can_still_be_requested(entry):
    assert not is_entry_allowed(create_policy(), parse_entry(entry))
    assert is_entry_allowed(create_policy(entry), parse_entry(entry))


@pytest.mark.parametrize(
    ("host", "route", "note"),
    [("a.test", "passed", "stops checking"), ("github.com", "inspected", "does not apply")],
)
def test_explain_reports_the_effect_of_a_passthrough_entry(host, route, note):
    result = explanation.explain_attempt(
        create_policy(f"passthrough:{host}"), parse_attempt(host, None)
    )
    assert (result.route, note in result.note) == (route, True)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("api.github.com", "/graphql/"),
        ("gitlab.com", "/api/graphql.json"),
        ("gitlab.com", "/api/%67lql"),
    ],
)
def test_respelled_graphql_path_is_offered_no_rule(name, path):
    """The rule would allow every mutation, on every repository."""
    event = {"name": name, "method": "POST", "path": path, "reason": reasons.WRITE_NOT_LISTED}
    (row,) = list_rows(CONNECTION | {"verdict": "refused"} | event, extra_entries="gitlab.com")
    assert (row["entry"], "every repository" in row["note"]) == (None, True)
