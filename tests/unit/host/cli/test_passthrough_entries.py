from ipaddress import ip_address

import pytest

from clide.host.cli import allowed_hosts
from clide.policy import passthrough, reasons
from clide.policy.entry import HTTPS
from clide.settings.model import Settings


def create_policy(allowlist, **values):
    return Settings.from_values({"CLIDE_ALLOWED_HOSTS": allowlist, **values}).build_policy({})


@pytest.fixture
def run_command(run_clide, open_checkout):
    """Run `run_clide` on a stopped box, and return the result and the entries left in .env."""

    def run_with_allowlist(allowlist, *arguments):
        env_file = open_checkout / ".env"
        env_file.write_text(f"CLIDE_ALLOWED_HOSTS='{allowlist}'\n")
        result = run_clide("--env-file", env_file, *arguments)
        return result, allowed_hosts.list_entries(env_file.read_bytes())

    return run_with_allowlist


@pytest.mark.parametrize(
    ("allowlist", "values", "is_terminated"),
    [
        ("a.test", {}, True),
        ("a.test", {"CLIDE_INSPECT": "auto"}, False),
        ("a.test passthrough:a.test", {}, False),
        ("passthrough:a.test", {"CLIDE_PROXY": "proxy.test:3128"}, False),
        ("passthrough:a.test !DELETE:a.test/*", {}, True),
    ],
)
def test_tls_is_terminated_by_default(allowlist, values, is_terminated):
    policy = create_policy(allowlist, **values)
    assert policy.decide_lookup("a.test").allowed
    assert policy.terminates_tls("a.test") == is_terminated


@pytest.mark.parametrize("allowlist", ["GET:index.crates.io/config.json", "@rust"])
def test_passthrough_entry_does_not_widen_a_host_that_rules_limit(allowlist):
    policy = create_policy(f"{allowlist} passthrough:index.crates.io")
    decision = policy.decide_request("PUT", "index.crates.io", ip_address("198.18.0.1"), HTTPS, "/")
    assert (decision.reason, policy.terminates_tls("index.crates.io")) == (
        reasons.REQUEST_NOT_LISTED,
        True,
    )


@pytest.mark.parametrize(
    ("allowlist", "values", "expected"),
    [
        ("passthrough:github.com", {}, "does not take effect: github.com is a provider"),
        ("passthrough:a.test GET:a.test/*", {}, "does not take effect: a.test"),
        ("passthrough:*.a.test GET:b.a.test/*", {}, "does not apply to b.a.test"),
        ("passthrough:a.test", {"CLIDE_PROXY": "proxy.test:3128"}, "CLIDE_PROXY that re-signs"),
    ],
)
def test_entry_with_a_conflict_or_a_proxy_gets_a_note(allowlist, values, expected):
    (note,) = passthrough.list_notes(create_policy(allowlist, **values))
    assert expected in note


def test_effective_entry_gets_no_note():
    values = {"CLIDE_PROXY": "proxy.test:3128", "CLIDE_NO_PROXY": "a.test"}
    assert list(passthrough.list_notes(create_policy("passthrough:a.test", **values))) == []


def test_allow_prints_a_caution_and_rejects_a_provider(run_command):
    result, entries = run_command("", "allow", "Passthrough:https://A.test/")
    assert entries == ["passthrough:a.test"]
    assert "can relay data to an unlisted host" in result.stderr
    result, entries = run_command("", "allow", "passthrough:github.com")
    assert (result.returncode, entries) == (1, [])
    assert "github.com is a provider" in result.stderr


def test_deny_host_removes_its_passthrough_entries(run_command):
    allowlist = "passthrough:a.test passthrough:https://a.test:8443 passthrough:b.test"
    _, entries = run_command(allowlist, "deny", "a.test")
    assert entries == ["passthrough:b.test", "!a.test"]


def test_deny_passthrough_entry_leaves_the_host_allowed(run_command):
    result, entries = run_command("a.test passthrough:a.test", "deny", "passthrough:a.test")
    assert (result.returncode, entries) == (0, ["a.test"])
    assert "a.test still allows the host" in result.stdout


@pytest.mark.slow
def test_deny_passthrough_entry_fails_while_a_wildcard_covers_it(run_command):
    result, _ = run_command("passthrough:*.a.test", "deny", "passthrough:b.a.test")
    assert result.returncode == 1
    assert "passthrough:*.a.test still passes TLS through" in result.stderr
