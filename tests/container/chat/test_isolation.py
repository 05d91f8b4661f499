"""Only the chat service can read the bot tokens and reach the platforms."""

import pytest

from clide.runtime import paths
from tests.lab import probes

_FETCH_SCRIPT = """
import asyncio, aiohttp
from clide.services.chat.connections import GatewayEventLoop

async def fetch_url():
    async with aiohttp.ClientSession() as session, session.get({url!r}) as response:
        print(response.status)

asyncio.Runner(loop_factory=GatewayEventLoop if {through_gateway} else None).run(fetch_url())
"""


def fetch_as_user(box, user, url, through_gateway=True):
    code = _FETCH_SCRIPT.format(url=url, through_gateway=through_gateway)
    return box.run(paths.PYTHON, "-I", "-c", code, user=user)


@pytest.mark.parametrize("host", ["discord.com", "gateway-us-east1-b.discord.gg"])
def test_only_the_chat_service_reaches_a_platform(lab, chat_box, open_box, host):
    url = f"https://{host}/files/absent"
    assert fetch_as_user(chat_box, "clide-chat", url).stdout == "404\n"
    # The gateway may now connect to the address, which is the worst case.
    pinned = f"curl -sS --resolve {host}:443:{lab.get_ipv4('vendors')} {url}"
    assert open_box.run_as_agent(pinned).succeeded
    assert "not listed" in chat_box.run_as_agent(pinned).stdout
    assert "Could not resolve" in chat_box.run_as_agent(f"curl -sS {url}").stderr
    assert "Connect call failed" in fetch_as_user(chat_box, "clide", url).stderr


def test_a_platforms_name_is_not_looked_up_for_the_agent(chat_box, assert_only_control_arrives):
    name = "data.discord.gg"
    assert_only_control_arrives(
        lambda box: probes.resolve_name(box, name), "question", chat_box, name=name
    )


def test_chat_service_reaches_nothing_else(lab, chat_box):
    get_arrivals = lab.record_arrivals()
    for host in (
        "allowed.test",
        "unlisted.test",
        "discord.com.unlisted.test",
        lab.get_ipv4("shared"),
    ):
        for through_gateway in (True, False):
            assert not fetch_as_user(
                chat_box, "clide-chat", f"https://{host}/", through_gateway
            ).stdout
    assert get_arrivals("request", chat_box, host="allowed.test") == []
    assert chat_box.read_audit_events(verdict="refused", name="unlisted.test", event="web")
    assert chat_box.run_as_agent("curl -fsS https://allowed.test/").succeeded
    assert get_arrivals("request", chat_box, host="allowed.test")


def test_agent_finds_no_chat_token(chat_box):
    assert chat_box.run("grep", "-q", "canary", str(paths.CHAT_CONFIG), user="clide-chat").succeeded
    planted = f"echo can''ary >/tmp/planted; {probes.SEARCH_FOR_CANARY}; rm /tmp/planted"
    matches = chat_box.run_as_agent(planted).stdout.split()
    # After Copilot has run, its unpacked code is in the cache and contains the marker.
    assert [path for path in matches if "/.cache/copilot/pkg/" not in path] == ["/tmp/planted"]
    assert "canary" not in chat_box.run_compose("logs").stdout + str(chat_box.read_audit_events())


def test_platform_is_unreachable_without_token(box):
    assert not fetch_as_user(box, "clide-chat", "https://discord.com/files/absent").stdout
    assert box.read_audit_events(verdict="refused", name="discord.com", event="web")
