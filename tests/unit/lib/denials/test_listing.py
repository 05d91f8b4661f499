import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clide.lib.audit_log.summary import Summary
from clide.lib.denials.attempt import parse_attempt
from clide.lib.denials.explanation import explain_attempt, format_explanation
from clide.lib.denials.listing import create_listing
from clide.lib.denials.report import print_report
from clide.policy import reasons
from clide.policy.accounts import build_provider_accounts
from clide.policy.builder import build_policy
from clide.policy.syntax import parse_entry_list
from clide.util.errors import InvalidInputError

ALLOWLIST = """a.test db.test:5432 *.wild.test GET:api.test/v1/* https://git.test:8443 10.8.0.0/24
    !secret.wild.test !*.gone.test !DELETE:a.test/*"""
ACCOUNTS = build_provider_accounts((), (), "gitlab.com")


def create_policy(allowlist=ALLOWLIST):
    return build_policy(parse_entry_list(allowlist), ACCOUNTS, {}, github_repositories=["ours/*"])


POLICY = create_policy()


def create_lookup_event(name, **fields):
    return {"event": "lookup", "name": name} | fields


def create_connection_event(port, address="198.18.0.5", **fields):
    return {"event": "connection", "address": address, "port": port, "protocol": "tcp"} | fields


def create_web_event(name, reason=reasons.NOT_LISTED, **fields):
    return {"event": "web", "name": name, "address": "198.18.0.5", "port": 443} | {
        "reason": reason,
        **fields,
    }


def create_request_event(method, path, name="api.test", reason=reasons.REQUEST_NOT_LISTED):
    return create_web_event(name, reason, method=method, path=path)


def list_denials(events, policy=POLICY):
    summary = Summary()
    for event in events:
        summary.add_event({"time": 0, "verdict": "refused", "reason": reasons.NOT_LISTED} | event)
    return create_listing(summary, policy)


@pytest.mark.parametrize(
    ("event", "entry"),
    [
        (create_lookup_event("b.test"), "b.test"),
        (
            create_lookup_event(
                "x.wild.test", address="10.0.0.5", reason=reasons.ADDRESS_NOT_ALLOWED
            ),
            "x.wild.test",
        ),
        (create_lookup_event("secret.wild.test", reason=reasons.REMOVED), "secret.wild.test"),
        (create_connection_event(6379, name="db.test"), "db.test:6379"),
        (create_connection_event(443, name="db.test"), "db.test"),
        (create_connection_event(8125, protocol="udp"), "198.18.0.5:8125/udp"),
        (create_connection_event(22, "2001:2::5"), "[2001:2::5]:22"),
        ({"event": "connection", "address": "198.18.0.5", "protocol": "icmp"}, "198.18.0.5"),
        (create_web_event("neighbour.test"), "neighbour.test"),
        (create_web_event("", reasons.MALFORMED), "198.18.0.5:443"),
        (create_web_event("198.18.0.5", reasons.MALFORMED, port=80), "198.18.0.5:80"),
        (create_request_event("POST", "/v1/a&(b)!"), "POST:api.test/v1/a&(b)!"),
        (
            create_request_event(
                "GET", "/theirs/x.git/info/refs", "github.com", reasons.OTHER_REPOSITORY
            ),
            "repo:github.com/theirs/x",
        ),
    ],
)
def test_suggested_command_allows_the_attempt_and_removes_its_row(event, entry):
    (row,) = list_denials([event])["blocked"]
    assert shlex.split(row["command"]) == ["clide", "allow", entry]
    after = create_policy(f"{ALLOWLIST.replace(f'!{entry}', '')} {entry}")
    assert list_denials([event], after)["blocked"] == []


@pytest.mark.parametrize(
    ("event", "expected_note"),
    [
        (create_lookup_event("x.gone.test", reason=reasons.REMOVED), "!*.gone.test"),
        (create_lookup_event("$(reboot).test", reason=reasons.MALFORMED), "not a host name"),
        (create_web_event("a.test b", reasons.MALFORMED), "not a host name"),
        (create_web_event("https://b.test", reasons.MALFORMED, port=80), "not a host name"),
        (create_lookup_event("_mongodb._tcp.b.test"), "only lookups"),
        (
            create_lookup_event(
                "a.test", address="169.254.7.7", reason=reasons.ADDRESS_NOT_ALLOWED
            ),
            "link-local",
        ),
        (create_connection_event(80, "169.254.7.7"), "link-local"),
        (create_connection_event(443, name="a.test", protocol="udp"), "HTTP/3"),
        (create_connection_event(443, "10.8.0.5", protocol="udp"), "HTTP/3"),
        (create_connection_event(53), "DNS server"),
        (create_request_event("POST", "/v1/*"), "no rule"),
        (create_request_event("POST", "/v1/a,b.test"), "no rule"),
        (create_request_event("POST", "/v1/a…"), "no rule"),
        (create_request_event("DELETE", "/x", "a.test", reasons.REMOVED), "!DELETE:a.test/*"),
        (
            create_request_event(
                "POST", "/user/keys", "api.github.com", reasons.CREATES_CREDENTIAL
            ),
            "outside the box",
        ),
        (
            create_request_event("GET", "/user", "api.github.com", reasons.FOREIGN_CREDENTIAL),
            "placeholder",
        ),
        (create_request_event("GET", "/", "api.openai.com", reasons.NO_KEY), "clide login"),
    ],
)
def test_denial_without_a_fix_has_an_explanation(event, expected_note):
    (row,) = list_denials([event])["blocked"]
    assert row["command"] is None
    assert expected_note in row["note"]


def test_providers_other_port_comes_with_a_warning():
    (row,) = list_denials([create_connection_event(22, name="github.com")])["blocked"]
    assert "any account" in row["note"]


@given(st.text(max_size=30) | st.text("ab.-*,!@#$`'\"/:; \n", max_size=12))
def test_arbitrary_agent_input_yields_one_narrow_entry_or_none(text):
    events = [
        create_lookup_event(text),
        create_web_event(text),
        create_request_event("PUT", f"/{text}"),
        create_request_event(text, "/v2"),
    ]
    for row in list_denials(events)["blocked"]:
        if row["command"]:
            assert shlex.split(row["command"])[2:] == [row["entry"]]
            (entry,) = parse_entry_list(row["entry"]).entries
            assert not entry.removes
            assert "*" not in str(entry)
            assert row["entry"].isprintable()


def test_report_escapes_names_and_shows_a_frequent_old_row(capsys):
    events = [create_lookup_event("often.test")] * 5 + [
        create_lookup_event(f"n.site{n}.test") for n in range(60)
    ]
    print_report(list_denials([*events, create_lookup_event("\x1b[2J")]), show_all=False)
    output = capsys.readouterr().out
    assert "clide allow often.test" in output
    assert "32 older rows" in output
    assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("user_input", "method", "expected_text"),
    [
        ("A.test.", None, "allowed: listed by a.test, from CLIDE_ALLOWED_HOSTS"),
        ("https://me:pw@x.wild.test/a?b#c", None, "by *.wild.test"),
        ("db.test:5432", None, "packet filter allows"),
        ("db.test:5432/udp", None, "clide allow db.test:5432/udp"),
        ("db.test", None, "refused: not listed\nclide allow db.test"),
        ("git.test:8443", None, "checks the TLS name"),
        ("https://b.test:8443/x", None, "clide allow https://b.test:8443"),
        ("api.test/v1/x", None, "by GET:api.test/v1/*"),
        ("api.test/v1/x", "post", "clide allow POST:api.test/v1/x"),
        ("wss://api.test/live", None, "clide allow WEBSOCKET:api.test/live"),
        ("https://api.test/v1/../x", None, "refused: path or method could be read two ways"),
        ("https://a.test/x", "DELETE", "refused: removed by !DELETE:a.test/*"),
        ("https://api.github.com/user/keys", "POST", "register a credential, on a host from Git"),
        ("10.8.0.5:22", None, "by 10.8.0.0/24"),
        ("[2001:2::5]:22", None, "clide allow '[2001:2::5]:22'"),
    ],
)
def test_explanation_names_the_rule(user_input, method, expected_text):
    assert expected_text in "\n".join(
        format_explanation(explain_attempt(POLICY, parse_attempt(user_input, method)))
    )


@pytest.mark.parametrize(
    "user_input", ["", "*.wild.test", "!a.test", "ftp://a.test", "a.test:0", "a b"]
)
def test_parse_attempt_rejects_anything_but_one_destination(user_input):
    with pytest.raises(InvalidInputError):
        parse_attempt(user_input, None)


@pytest.mark.parametrize("entry", ["www.b.test", "www.b.test:5432", "*.b.test"])
def test_denial_that_a_grant_settled_is_listed_again_only_when_repeated(entry):
    denial = create_lookup_event("www.b.test")
    grant = {"event": "grant", "verdict": "made", "entry": entry, "time": 1}
    assert list_denials([denial, grant])["blocked"] == []
    (row,) = list_denials([denial, grant, denial | {"time": 2}])["blocked"]
    assert row["entry"] == "www.b.test"


@pytest.mark.parametrize("entry", ["b.test:22", "*.b.test", "c.test", "@rust"])
def test_denial_that_a_grant_did_not_cover_stays_listed(entry):
    grant = {"event": "grant", "verdict": "made", "entry": entry, "time": 1}
    (row,) = list_denials([create_web_event("b.test"), grant])["blocked"]
    assert row["entry"] == "b.test"
