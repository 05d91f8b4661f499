import re

import pytest

from clide.lib.denials.attempt import evaluate_attempt, parse_attempt
from clide.policy import reasons
from clide.settings.model import Settings
from clide.util.errors import InvalidSettingsError
from firewall.gateway.tables import render_registry_map


def parse_settings(text, **values):
    return Settings.from_values({"CLIDE_PRIVATE_REGISTRIES": text, **values})


@pytest.mark.parametrize(
    ("text", "location", "user"),
    [
        ("A_TOKEN@NPM.corp.test", "npm.corp.test", ""),
        (
            "A_TOKEN@https://me@corp.test@a.test:8443/pypi/simple/",
            "a.test:8443/pypi",
            "me@corp.test",
        ),
        ("A_TOKEN@sparse+https://a.test/@scope/", "a.test/@scope", ""),
        ("A_TOKEN@npm", "npm", ""),
    ],
)
def test_item_is_parsed(text, location, user):
    (registry,) = parse_settings(text).clide_private_registries
    assert (registry.key_name, registry.location, registry.user) == ("A_TOKEN", location, user)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("https://a.test", "NAME@https://host/path"),
        ("A_TOKEN@https://me:canary@a.test", "no password"),
        ("A_TOKEN@https://a.test/?token=canary", "no password"),
        ("A_TOKEN@http://a.test", "NAME@https://host/path"),
        ("A_TOKEN@a.test/x/../y", "normalized path"),
        ("A_TOKEN@*.a.test", "name of an HTTPS host"),
        ("PATH@a.test", "ends in _KEY"),
        ("A_TOKEN@a.test/x B_TOKEN@a.test/x/", "already has a key"),
        ("A_TOKEN@api.github.com", "already has a key"),
        ("DISCORD_BOT_TOKEN@a.test", "CLIDE_PRIVATE_REGISTRIES would let"),
    ],
)
def test_invalid_item_is_rejected(text, message):
    with pytest.raises(InvalidSettingsError, match=message) as error:
        parse_settings(text)
    assert "canary" not in str(error.value)


def test_token_cannot_be_passed_to_the_agent():
    with pytest.raises(InvalidSettingsError, match="would expose A_TOKEN"):
        parse_settings("A_TOKEN@a.test", A_TOKEN="0123456789", CLIDE_PASS_ENV="A_TOKEN")


def test_provider_key_keeps_its_placeholder():
    accounts = parse_settings("GH_TOKEN@npm.pkg.github.com").list_accounts()
    placeholders = [key.placeholder for a in accounts for key in a.keys if key.name == "GH_TOKEN"]
    assert placeholders == [placeholders[0]] * 2


def test_open_host_gets_the_token_only_for_reads_and_the_longest_path_first():
    settings = parse_settings("A_TOKEN@a.test B_TOKEN@a.test/b", CLIDE_ALLOWED_HOSTS="a.test")
    rows = render_registry_map(settings.build_policy({}), settings.list_accounts()).splitlines()
    assert "/b/" in rows[0]
    assert all(row.startswith("^(?:GET|HEAD):") or "/security/" in row for row in rows)


def test_npm_token_goes_only_to_the_configured_registry():
    settings = parse_settings("NPM_TOKEN@npm")
    policy = settings.build_policy(
        {"npm": ["https://corp.test", "https://yarn.test"], "npm_token": ["https://corp.test/npm"]}
    )
    rows = render_registry_map(policy, settings.list_accounts()).splitlines()
    lines = ["GET:corp.test:443/npm/a", "GET:corp.test:443/other/a", "GET:yarn.test:443/a"]
    matches = [line for line in lines if any(re.search(row.split()[0], line) for row in rows)]
    assert matches == ["GET:corp.test:443/npm/a"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("api/npm/npm/auth/scope", reasons.CREATES_CREDENTIAL),
        ("api/npm/auth", reasons.CREATES_CREDENTIAL),
        ("api/security/apiKey", reasons.CREATES_CREDENTIAL),
        ("api/npm/npm/-/npm/v1/tokens", reasons.CREATES_CREDENTIAL),
        ("api/npm/npm/auth/-/auth-1.0.0.tgz", "listed"),
        ("maven/org/api/security/1/security-1.pom", "listed"),
    ],
)
def test_read_that_returns_a_credential_is_denied(path, expected):
    policy = parse_settings("A_TOKEN@a.test/artifactory").build_policy({})
    attempt = parse_attempt(f"a.test/artifactory/{path}", None)
    assert evaluate_attempt(policy, attempt).reason == expected
