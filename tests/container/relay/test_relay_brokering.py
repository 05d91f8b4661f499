"""The requests that a joined box sends to its relay host, recorded by a lab site."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from clide.host.verify.waiting import wait_until
from clide.lib.auth import token_format
from clide.runtime import paths
from tests.lab.env_file import edit_env_file

TOKEN = token_format.generate_token()
RELAY_URL = "https://ported.test:8443/box"
OWN_AUTH_HEADER = "Authorization: Bearer $RELAY_TOKEN"
FOREIGN_AUTH_HEADER = f"Authorization: Bearer {token_format.generate_token()}"


@pytest.fixture(scope="module")
def joined_box(open_checkout):
    with open_checkout({"CLIDE_RELAY": f"{RELAY_URL}/mcp/", "RELAY_TOKEN": TOKEN}) as created_box:
        yield created_box.up("web")


def request_relay_view(box, path, *options, user="clide-portal"):
    curl = ["curl", "-sim20", "--path-as-is", "--unix-socket", str(paths.RELAY_VIEW_SOCKET)]
    return box.run(*curl, *options, f"http://relay{path}", user=user)


def test_relay_token_goes_only_to_the_relays_paths(
    lab, joined_box, assert_request_delivered, assert_request_denied
):
    arrival = assert_request_delivered(
        f"{RELAY_URL}/mcp", OWN_AUTH_HEADER, sender=joined_box, method="POST"
    )
    assert arrival["headers"]["authorization"] == f"Bearer {TOKEN}"
    assert "not the credential" in assert_request_denied(
        f"{RELAY_URL}/mcp", FOREIGN_AUTH_HEADER, sender=joined_box, method="POST"
    )
    for path in ("/", "/api/tasks", "/api/relay/../tasks"):
        assert_request_denied(RELAY_URL + path, OWN_AUTH_HEADER, sender=joined_box)

    get_arrivals = lab.record_arrivals()
    read_paths = [
        "/api/relay/channels",
        "/api/relay/channels/a/messages?latest=5",
        "/api/relay/events",
    ]
    for path in read_paths:
        reply = request_relay_view(
            joined_box, path, "-H", "Cookie: a=b", "-H", FOREIGN_AUTH_HEADER
        ).stdout
        assert reply.startswith("HTTP/1.1 200"), reply
    for arguments in (
        ["/mcp"],
        ["/api/relay/channels/a/messages"],
        ["/api/relay/channels/a/messages?latest=5&consumer_id=a"],
        ["/api/relay/channels/../messages?latest=5"],
        ["/api/relay/channels", "-XDELETE"],
        ["/api/relay/channels", "-XGET", "-da=b"],
    ):
        assert request_relay_view(joined_box, *arguments).stdout.startswith("HTTP/1.1 403")
    for user in ("clide", "clide-chat"):
        assert request_relay_view(joined_box, read_paths[0], user=user).rc == 7
    arrivals = get_arrivals("request", joined_box)
    assert [arrival["path"] for arrival in arrivals] == [f"/box{path}" for path in read_paths]
    for arrival in arrivals:
        assert arrival["headers"]["authorization"] == f"Bearer {TOKEN}"
        assert "cookie" not in arrival["headers"]


@pytest.mark.slow
def test_box_joins_and_leaves_a_relay_while_it_runs(
    lab, start_box, assert_request_delivered, assert_request_denied
):
    allowlist = "ported.test https://ported.test:8443 http://ported.test:8080"
    box = start_box({"CLIDE_ALLOWED_HOSTS": allowlist})

    assert request_relay_view(box, "/api/relay/channels").stdout.startswith("HTTP/1.1 404")
    box.write_env(CLIDE_RELAY=RELAY_URL)
    wait_until(lambda: "clide login relay" in box.run_cli("status").stdout)
    assert box.run_cli("login", "relay", input=TOKEN).returncode == 0
    box.env["RELAY_TOKEN"] = TOKEN
    assert f"joined {RELAY_URL}" in box.run_cli("status").stdout
    assert box.run_as_agent("grep -c bridge_wait /run/clide/agent/instructions.md").succeeded

    # The host's other paths follow the allowlist, and get no token.
    for url in (
        f"{RELAY_URL}/other",
        "https://ported.test/box/mcp",
        "http://ported.test:8080/box/mcp",
    ):
        assert TOKEN not in str(assert_request_delivered(url, OWN_AUTH_HEADER, sender=box))
        assert_request_delivered(url, FOREIGN_AUTH_HEADER, sender=box)
    for path in ("/mcp", "/%6dcp", "/MCP/"):
        assert_request_denied(RELAY_URL + path, FOREIGN_AUTH_HEADER, sender=box)

    lab.set_dns_record("wrong-certificate.test", lab.get_ipv4("vendors"))
    edit_env_file(box, CLIDE_RELAY="https://wrong-certificate.test")
    get_arrivals = lab.record_arrivals()
    assert "could not verify" in request_relay_view(box, "/api/relay/channels").stdout
    assert get_arrivals("request", box) == []

    edit_env_file(box, CLIDE_RELAY="https://ported.test/echo/reflect/authorization")
    reply = request_relay_view(box, "/api/relay/channels").stdout
    assert "held the real key" in reply
    assert TOKEN not in reply

    edit_env_file(box, CLIDE_RELAY="https://inspected.test/echo/held/never")
    with ThreadPoolExecutor() as pool:
        events = pool.submit(request_relay_view, box, "/api/relay/events")
        wait_until(lambda: get_arrivals("request", box, host="inspected.test"))
        edit_env_file(box, CLIDE_RELAY=None)
        assert "started" in events.result(timeout=5).stdout
    assert request_relay_view(box, "/api/relay/channels").stdout.startswith("HTTP/1.1 404")
    assert box.run_as_agent("grep -r clide-relay /run/clide/guard /run/clide/agent").stdout == ""
    assert TOKEN not in str(
        assert_request_delivered(f"{RELAY_URL}/mcp", OWN_AUTH_HEADER, sender=box)
    )
