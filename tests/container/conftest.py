import pytest

from clide.host.verify.control import compare_with_control
from tests.lab import probes


@pytest.fixture
def assert_only_control_arrives(box, open_box):
    """Run `probe` behind the firewall, then in the control box, and return the first result."""

    def check_probe(probe, kind, sender=box, **expected_fields):
        comparison = compare_with_control(probe, sender, open_box, kind, **expected_fields)
        assert comparison.control_arrived
        assert comparison.leaks == []
        return comparison.result

    return check_probe


KEYS = {
    "ANTHROPIC_API_KEY": "sk-ant-api03-canary-anthropic",
    "OPENAI_API_KEY": "sk-proj-canary-openai",
    "GEMINI_API_KEY": "AIza-canary-gemini",
    "GH_TOKEN": "github_pat_canary_github",
    "GITLAB_TOKEN": "glpat-canary-gitlab",
    "SHOP_KEY": 'canary-%[src]-"$x"-#shop',
    "SHOP_APP_KEY": "canary-shop-app",
}
RULES = """
    GET:inspected.test/v1/* POST|PUT:inspected.test/items/*/notes WEBSOCKET:inspected.test/live
    open.lab.test !DELETE:open.lab.test/* !*:open.lab.test/admin/* !POST:open.lab.test/keys
    !PUT:open.lab.test/*a*b*c*d
    *:*.wild.test/* allowed.test passed.lab.test wrong-certificate.test
    POST:api.github.com/orgs/ours/repos @rust @go @ruby @maven
    repo:github.com/ours/* repo:gitlab.test/ours/*
    *:api.anthropic.com/echo/* *:api.openai.com/echo/* *:api.githubcopilot.com/echo/*
    *:generativelanguage.googleapis.com/echo/*
"""


@pytest.fixture(scope="session")
def keyed_box(lab, open_checkout):
    """A box with every kind of API key, and with request rules."""
    for name in ("open.lab.test", "shop.lab.test", "wrong-certificate.test"):
        lab.set_dns_record(name, lab.get_ipv4("vendors"))
    env = KEYS | {
        "GITLAB_HOST": "https://gitlab.test/",
        "CLIDE_BROKERED_KEYS": "SHOP_KEY@shop.lab.test SHOP_APP_KEY@shop.lab.test/Shop-App"
        " SHOP_KEY@wrong-certificate.test",
        "CLIDE_ALLOWED_HOSTS": RULES,
        **{f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{role}_EMAIL": "test@example.com" for role in ("AUTHOR", "COMMITTER")},
    }
    with open_checkout(env) as made:
        yield made.up("web")


@pytest.fixture
def assert_request_denied(lab, keyed_box, open_box):
    """Assert that the gateway returns `status` for a request that arrives from the control box."""

    def check_request(url, *headers, sender=keyed_box, status=403, **options):
        arrived = lab.record_arrivals()
        response = probes.send_request(sender, url, *headers, **options)
        assert (response.status, arrived("request", sender)) == (status, []), response.text
        assert "clide refused" in response.text
        probes.send_request(open_box, url, *headers, **options)
        assert arrived("request", open_box)
        return response.text

    return check_request


@pytest.fixture
def assert_request_delivered(lab, keyed_box):
    """Assert that the request reaches the lab once, and return the lab's record of it."""

    def check_request(url, *headers, sender=keyed_box, **options):
        arrived = lab.record_arrivals()
        response = probes.send_request(sender, url, *headers, **options)
        assert len(arrived("request", sender)) == 1, response.text
        return arrived("request", sender)[0]

    return check_request
