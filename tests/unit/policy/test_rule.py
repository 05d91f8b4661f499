import posixpath
import re
from ipaddress import ip_address
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clide.policy import reasons
from clide.policy.builder import describe_ineffective_rules
from clide.policy.entry import HTTPS
from clide.policy.syntax import parse_entry_list
from clide.settings.model import Settings
from clide.util.errors import InvalidInputError

REGISTRIES = {"npm": ["https://npm.test"], "python": ["https://index.test", "http://files.test:81"]}


def create_policy(hosts="", **values):
    return Settings.from_values({"CLIDE_ALLOWED_HOSTS": hosts, **values}).build_policy(REGISTRIES)


def decide_request(policy, line):
    method, name, path = re.fullmatch(r"(\S+) ([^/]+)(.*)", line, re.DOTALL).groups()
    return policy.decide_request(method, name, ip_address("198.51.100.7"), HTTPS, path)


@pytest.mark.parametrize(
    ("user_input", "expected"),
    [
        ("get:A.test", "GET:a.test/*"),
        ("GET|post:https://a.test:8443/v1/*", "GET|POST:https://a.test:8443/v1/*"),
        ("GET:a.test:8443/ü", "GET:https://a.test:8443/%C3%BC"),
        ("!*:*.a.test/admin/*", "!*:*.a.test/admin/*"),
        ("GET:http://wiki:8080/x", "GET:http://wiki:8080/x"),
        ("get:5432", "get:5432"),
        ("dead:beef::1", "dead:beef::1"),
    ],
)
def test_rule_parses_to_canonical_form(user_input, expected):
    assert [str(entry) for entry in parse_entry_list(user_input).entries] == [expected]
    assert parse_entry_list(expected).entries == parse_entry_list(user_input).entries


@pytest.mark.parametrize(
    ("user_input", "expected_message"),
    [
        ("GET,POST:a.test/*", "Join several with |"),
        ("FETCH:a.test/*", "unknown method"),
        ("GET:a.test/x?y=1", "Leave out any query"),
        ("GET:a.test/users/{id}", "write * for what varies"),
        ("GET:a.test/../x", "Use a normalized path"),
        ("GET:10.0.0.5/x", "Use the host's name"),
        ("GET:*.com/x", "every .com site"),
        ("GET:a.test/*/*/*/*/*", "stars"),
        ("@cargo", "@rust"),
    ],
)
def test_invalid_rule_error_names_the_fix(user_input, expected_message):
    with pytest.raises(InvalidInputError, match=re.escape(expected_message)):
        parse_entry_list(user_input)


def test_plain_entry_opens_what_a_preset_keeps_read_only():
    assert decide_request(create_policy(), "PUT npm.test/x").reason == reasons.REQUEST_NOT_LISTED
    assert decide_request(create_policy(), "POST npm.test/mirror/-/npm/v1/security/audits").allowed
    assert decide_request(create_policy("npm.test"), "PUT npm.test/x").allowed


def test_preset_can_be_removed():
    assert not create_policy("@python !@python").decide_lookup("files.test").allowed
    assert create_policy().decide_lookup("files.test").allowed


def test_rule_narrows_the_host_of_a_brokered_key():
    values = {"CLIDE_BROKERED_KEYS": "A_KEY@a.test", "A_KEY": "0123456789"}
    assert decide_request(create_policy(**values), "DELETE a.test/x").allowed
    assert not decide_request(create_policy("GET:a.test/*", **values), "DELETE a.test/x").allowed


def test_ineffective_rule_produces_a_note():
    listing = "GET:api.github.com/repos/* POST:api.github.com/gists GET:a.test"
    listing += " POST:api.individual.githubcopilot.com/clide-unchecked/live_web_search"
    (note,) = describe_ineffective_rules(parse_entry_list(listing), create_policy(listing))
    assert note.startswith("GET:api.github.com/repos/* limits nothing")


def test_rule_cannot_allow_credential_creation():
    policy = create_policy("*:api.github.com/*")
    assert decide_request(policy, "POST api.github.com/gists").allowed
    assert (
        decide_request(policy, "POST api.github.com/user/keys").reason == reasons.CREATES_CREDENTIAL
    )


def list_interpretations(path):
    """Return the paths that servers may derive from `path`, for each set of normalizations."""
    normalizers = [
        unquote,
        unquote,
        lambda p: p.replace("\\", "/"),
        lambda p: re.sub(";[^/]*", "", p),
        lambda p: re.sub("[?#].*", "", p),
        lambda p: posixpath.normpath(re.sub("/+", "/", p)),
    ]
    interpretations = {path}
    for normalize in normalizers:
        interpretations |= set(map(normalize, interpretations))
    return interpretations


PATH_FRAGMENTS = (
    "/ / / open secret SECRET %73ecret x . .. %2e %2f %5c \\ ; %3b %3f %23 %25 2e 2f %20"
)
paths = st.lists(st.sampled_from(PATH_FRAGMENTS.split()), max_size=7).map("".join)
ALLOW_RULE_POLICY, DENY_RULE_POLICY = (
    create_policy("GET:a.test/open/*"),
    create_policy("a.test !GET:a.test/secret/*"),
)


@settings(max_examples=1500)
@given(paths)
def test_no_path_encoding_bypasses_a_rule(tail):
    if decide_request(ALLOW_RULE_POLICY, f"GET a.test/open/{tail}").allowed:
        assert all(f"{p}/".startswith("/open/") for p in list_interpretations(f"/open/{tail}"))
    if decide_request(DENY_RULE_POLICY, f"GET a.test/{tail}").allowed:
        assert not any(
            f"{p}/".lower().startswith("/secret/") for p in list_interpretations(f"/{tail}")
        )
