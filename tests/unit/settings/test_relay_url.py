import re
from ipaddress import ip_address

import pytest

from clide.lib.guard import tools
from clide.lib.guard.context import CallContext, GuardDenialError
from clide.policy.entry import Port
from clide.settings.model import Settings
from clide.settings.service_configs import build_guard_rules
from clide.util.config_json import encode_config
from clide.util.errors import InvalidSettingsError

# Fixed, since it is part of test ids, which must be the same in each process.
TOKEN = "clide_" + "k" * 43


def parse_relay_settings(url="https://relay.test:7681/box", **values):
    return Settings.from_values({"CLIDE_RELAY": url, "RELAY_TOKEN": TOKEN} | values)


@pytest.mark.parametrize(
    ("user_input", "url"),
    [
        ("https://relay.test", "https://relay.test"),
        ("https://relay.test/", "https://relay.test"),
        ("HTTPS://Relay.Test.:443/mcp/", "https://relay.test"),
        ("relay.test:7681/mcp", "https://relay.test:7681"),
        (" https://relay.test:7681/tools/Box/mcp ", "https://relay.test:7681/tools/Box"),
        ("https://host.docker.internal:7681/a/", "https://host.docker.internal:7681/a"),
        ("https://10.relay.test/mcp/mcp", "https://10.relay.test/mcp"),
    ],
)
def test_url_variants_are_normalized(user_input, url):
    assert parse_relay_settings(user_input).relay.url == url


@pytest.mark.parametrize(
    ("user_input", "fix"),
    [
        ("http://relay.test:7681/mcp", "write https://"),
        ("https://relay.test/mcp?token=hidden", "clide login relay"),
        ("https://me:hidden@relay.test", "clide login relay"),
        ("https://relay.test/#hidden", "clide login relay"),
        (f"https://relay.test/{TOKEN}/mcp", "clide login relay"),
        (TOKEN, "clide login relay"),
        ("https://10.0.0.5:7681", "extra_hosts"),
        ("https://[fd00::5]:7681", "extra_hosts"),
        ("https://127.0.0.1:7681", "host.docker.internal"),
        ("https://localhost/mcp", "host.docker.internal"),
        *(
            (text, "Write it like")
            for text in (
                "https://*.relay.test",
                "https://relay.test:80",
                "https://relay.test:99999",
                "https://relay.test/a/../hidden",
                "https://relay.test/a'b\nhidden",
                "https://relay.test/*",
                "ftp://relay.test",
                "https://",
                "https://relay.test/" + "a" * 5000,
            )
        ),
    ],
)
def test_invalid_url_error_names_fix_and_omits_secret(user_input, fix):
    with pytest.raises(
        InvalidSettingsError, match=rf"\ACLIDE_RELAY .*{re.escape(fix)}.*\Z"
    ) as exc_info:
        parse_relay_settings(user_input)
    assert not re.search(f"hidden|{TOKEN}", str(exc_info.value))


def test_token_is_needed_and_never_passed_to_the_agent():
    with pytest.raises(InvalidSettingsError, match=r"needs RELAY_TOKEN.*clide login relay"):
        parse_relay_settings(RELAY_TOKEN="")
    with pytest.raises(InvalidSettingsError, match="would expose RELAY_TOKEN"):
        parse_relay_settings(CLIDE_PASS_ENV="RELAY_TOKEN")
    assert TOKEN not in encode_config(
        build_guard_rules(parse_relay_settings(), "/home/clide"), key="rules"
    )


@pytest.mark.parametrize(
    ("method", "port", "path", "allowed"),
    [
        ("POST", 7681, "/box/mcp", True),
        ("GET", 7681, "/box/status", True),
        ("GET", 7681, "/box/api/relay/events", True),
        ("GET", 7681, "/box/", False),
        ("WEBSOCKET", 7681, "/box/mcp", False),
        ("POST", 7681, "/box/api/tasks", False),
        ("POST", 7681, "/box/api/relay/../tasks", False),
        ("POST", 7681, "/mcp", False),
        ("POST", 443, "/box/mcp", False),
    ],
)
def test_only_relay_paths_are_allowed(method, port, path, allowed):
    decide, address = (
        parse_relay_settings().build_policy({}).decide_request,
        ip_address("198.18.0.1"),
    )
    assert decide(method, "relay.test", address, Port(port), path).allowed == allowed


def test_relay_is_added_to_a_list_of_servers():
    rules = build_guard_rules(parse_relay_settings(CLIDE_MCP_SERVERS="none"), "/home/clide")
    assert rules.mcp_servers == {"clide-relay": "https://relay.test:7681/box/mcp"}
    assert build_guard_rules(parse_relay_settings(), "/home/clide").mcp_servers is None


def test_nothing_is_joined_with_the_firewall_off():
    assert build_guard_rules(parse_relay_settings(CLIDE_FIREWALL="0"), "/home/clide").relay is None


@pytest.mark.parametrize("prefix", ["mcp__{}__", "mcp_{}_", "{}-"])
def test_tools_can_be_limited_to_the_relays(prefix):
    def check_tool(server, allowed_tools):
        rules = build_guard_rules(parse_relay_settings(CLIDE_TOOLS=allowed_tools), "/home/clide")
        site = CallContext("/workspace", "/home/clide", {})
        tools.check_tool_call(prefix.format(server) + "bridge_send", {"content": "a"}, site, rules)

    check_tool("clide-relay", "relay")
    check_tool("clide-relay", "mcp")
    for server, allowed_tools in [("other", "relay"), ("clide-relay", "read")]:
        with pytest.raises(GuardDenialError):
            check_tool(server, allowed_tools)
