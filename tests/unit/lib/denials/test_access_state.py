import pytest

from clide.lib.audit_log.summary import Summary
from clide.lib.denials.access_state import get_allowed_seconds, is_access_allowed
from clide.policy.accounts import build_provider_accounts
from clide.policy.allowlist import Policy
from clide.policy.builder import build_policy
from clide.policy.reasons import ADDRESS_NOT_ALLOWED
from clide.policy.syntax import parse_entry_list
from clide.runtime import paths

RECORDS = [
    {"entry": "always.test", "origin": "grant", "expires": None},
    {"entry": "timed.test", "origin": "grant", "expires": 1600},
    {"entry": "*.wild.test", "origin": "CLIDE_ALLOWED_HOSTS", "expires": None},
    {"entry": "@rust", "origin": "grant", "expires": 1600},
    {"entry": "preset.test", "origin": "Rust", "expires": None},
]


@pytest.mark.parametrize(
    ("entry_text", "seconds", "expected_seconds"),
    [
        ("always.test", 60, 0),
        ("always.test:443", 60, 0),
        ("always.test:22", 60, 60),
        ("*.a.wild.test", 60, 0),
        ("timed.test", 60, 600),
        ("timed.test", 900, 900),
        ("timed.test", 0, 0),
        ("a.wild.test", 60, 0),
        ("a.wild.test:22", 60, 60),
        ("passthrough:a.wild.test", 60, 60),
        ("@rust", 60, 600),
        ("preset.test", 60, 60),
    ],
)
def test_allowed_seconds_include_longer_access(entry_text, seconds, expected_seconds):
    assert get_allowed_seconds(entry_text, seconds, RECORDS, now=1000) == expected_seconds


@pytest.mark.parametrize(
    ("allowlist", "entry_text", "is_allowed"),
    [
        ("a.test", "POST:a.test/v1/*", True),
        ("*.a.test", "GET:www.a.test/*", True),
        ("*.a.test", "*.cdn.a.test", True),
        ("a.test", "*.a.test", False),
        ("*.cdn.a.test", "*.a.test", False),
        ("*.a.test", "*.cdn.a.test:22", False),
        ("a.test", "a.test:5432", False),
        ("https://a.test:8443", "a.test:8443", False),
        ("a.test:8443", "a.test:8443", True),
        ("a.test:443", "a.test", False),
        ("a.test !a.test:443", "GET:a.test/*", False),
        ("a.test !POST:a.test/v1/admin", "POST:a.test/v1/*", False),
        ("GET:a.test/*", "POST:a.test/v1/*", False),
        ("GET:a.test/*", "a.test", False),
        ("GET:*.a.test/*", "*.cdn.a.test", False),
        ("", "@rust", False),
        ("", "POST:github.com/other/repo.git/git-receive-pack", False),
    ],
)
def test_access_is_allowed_only_if_all_of_it_is(allowlist, entry_text, is_allowed):
    accounts = build_provider_accounts((), (), "gitlab.com")
    policy = build_policy(parse_entry_list(allowlist), accounts, {})
    assert is_access_allowed(policy, entry_text) is is_allowed


@pytest.mark.parametrize(
    ("allowlist", "is_allowed"),
    [("*.a.test", False), ("*.a.test db.a.test", True), ("*.a.test 10.0.0.0/8", True)],
)
def test_wildcard_does_not_answer_request_for_name_with_private_address(
    allowlist, is_allowed, tmp_path, monkeypatch
):
    summary = Summary()
    denial = {"event": "lookup", "verdict": "refused", "reason": ADDRESS_NOT_ALLOWED, "time": 0}
    summary.add_event(denial | {"name": "db.a.test", "address": "10.0.0.5"})
    monkeypatch.setattr(paths, "DENIAL_SUMMARY", tmp_path / "summary.json")
    paths.DENIAL_SUMMARY.write_text(summary.to_json())
    policy = Policy(parse_entry_list(allowlist).entries)
    assert is_access_allowed(policy, "db.a.test") is is_allowed
    assert is_access_allowed(policy, "www.a.test")
