"""The relay as a box service, and its isolation from the portal and the agent."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import terminal
from tests.lab.hosted_relay import RelayClient, generate_channel_name

CHANNELS = "api/relay/channels"


@pytest.fixture(scope="module")
def member(https_box):
    return RelayClient(https_box)


def http_get(box, path, **options):
    return httpx.get(box.url + path, verify=False, **options)


def test_long_polls_and_events_stream_through_caddy(member):
    channel = generate_channel_name()
    first = member.send_message(channel, "first")
    with member.stream_events() as events, ThreadPoolExecutor() as pool:
        wait_future = pool.submit(
            member.call_tool,
            "bridge_wait",
            channel=channel,
            since_id=first["id"],
            timeout_seconds=20,
        )
        member.send_message(channel, "second")
        assert any(channel in line for line in events)
        assert "second" in wait_future.result()


def test_relay_and_portal_reject_each_others_credentials(https_box, member):
    box = https_box
    result = box.run("clide-control", "token", "add", member.name, "operator", "60")
    bearer = {"Authorization": f"Bearer {json.loads(result.stdout)['token']}"}
    login = {"auth": (box.user, box.password)}
    for portal_credentials in ({"headers": bearer}, {"headers": terminal.log_in(box)}):
        assert http_get(box, "api/panel", **portal_credentials).status_code == 200
        assert http_get(box, CHANNELS, **portal_credentials).status_code == 401
    for path in (CHANNELS, "mcp"):
        assert http_get(box, path, **login).status_code == http_get(box, path).status_code == 401
    assert member.send_request("GET", CHANNELS).status_code == 200
    assert member.send_request("GET", "api/panel").status_code == 401
    box.run("clide-control", "token", "revoke", member.name)


def test_relay_responses_cannot_render_as_html(https_box, member):
    channel = generate_channel_name()
    member.send_message(channel, "<script>alert(1)</script>")
    read_response = member.send_request("GET", f"{CHANNELS}/{channel}/messages?latest=1")
    responses = [http_get(https_box, "status"), read_response, http_get(https_box, "mcp")]
    assert [response.status_code for response in responses] == [200, 200, 401]
    for response in responses:
        assert response.headers["Content-Security-Policy"].startswith("sandbox;")
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert "html" not in response.headers["Content-Type"]


def test_rejected_token_is_logged_with_real_client_address(https_box):
    before = len(https_box.read_audit_events(event="relay"))
    forged = {"Authorization": "Bearer canary-guess", "X-Forwarded-For": "198.51.100.7"}
    assert http_get(https_box, CHANNELS, headers=forged).status_code == 401
    terminal.log_in(https_box)
    event = wait_until(lambda: https_box.read_audit_events(event="relay")[before:])[-1]
    assert event["verdict"] == "refused"
    assert (
        event["client"]
        == wait_until(lambda: https_box.read_audit_events(event="login"))[-1]["client"]
    )
    assert "canary" not in json.dumps(event) + https_box.read_logs()


def test_agent_cannot_access_relay_files_or_sockets(https_box, member):
    box = https_box
    member.send_message(generate_channel_name(), "private")
    for file in ("relay/relay.db", "relay-access/relay-tokens.json"):
        assert box.run("head", "-c1", f"/var/lib/clide/{file}", user="408").succeeded
        assert "Permission denied" in box.run_as_agent(f"cat /var/lib/clide/{file}").stderr
    for path in ("/run/clide/relay-watch.sock", "/var/lib/clide-portal/relay.sock"):
        connect_command = (
            f"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{path}\")'"
        )
        assert box.run_as_root(connect_command).succeeded
        assert "Permission denied" in box.run_as_agent(connect_command).stderr
    assert box.run("touch", "/var/lib/clide/relay-access/new", user="408").failed


def test_box_without_relay_has_no_relay_route_process_or_file(box):
    for path in ("mcp", "status", CHANNELS):
        assert http_get(box, path, headers=terminal.log_in(box)).status_code == 404
    assert box.run_as_root("pgrep -u 408").failed
    assert box.run_as_root("ls -d /var/lib/clide/relay* /run/clide/relay-watch.sock").stdout == ""
    assert "serves no relay" in box.run("clide-control", "relay-token", "list").stdout


@pytest.mark.slow
def test_relay_has_no_egress_even_to_a_listed_host(lab, box):
    curl_command = ("curl", "-sm3", f"http://{lab.get_ipv4('ranged')}")
    get_arrivals = lab.record_arrivals()
    assert box.run(*curl_command, user="408").failed
    assert get_arrivals("packet", box, address=lab.get_ipv4("ranged")) == []
    box.run(*curl_command, user="1000")
    assert get_arrivals("packet", box, address=lab.get_ipv4("ranged"))


@pytest.mark.slow
def test_token_commands_apply_to_box_and_name_it(https_box):
    box, url = https_box, https_box.url.removesuffix("/")
    result = box.run_cli("relay", "token", "add", "reviewer", "--read", "app:*")
    assert f"the relay of the box in {box.directory}" in result.stderr
    assert url in result.stderr
    assert f"served at {url}" in box.run_cli("status").stdout
    assert "app:*" in box.run_cli("relay", "token", "list").stdout
    assert "There is a relay token" in box.run_cli("relay", "token", "add", "reviewer").stderr
    bearer = {"Authorization": f"Bearer {result.stdout.strip()}"}
    assert http_get(box, CHANNELS, headers=bearer).status_code == 200
    assert box.run_cli("relay", "token", "revoke", "reviewer").returncode == 0
    assert http_get(box, CHANNELS, headers=bearer).status_code == 401
    assert "refused" in box.run_cli("relay", "audit", "--last", "1").stdout


@pytest.mark.slow
def test_messages_survive_kill_and_disabling(start_box):
    box, channel = start_box({"CLIDE_RELAY_SERVE": "true"}), generate_channel_name()
    member = RelayClient(box)

    def restart_with_relay_serve(value):
        box.write_env(CLIDE_RELAY_SERVE=value)
        box.container.restart(timeout=3)
        box.wait_until_healthy()

    def list_texts():
        with suppress(httpx.HTTPError):
            return member.list_message_texts(channel)

    member.send_message(channel, "kept")
    box.kill("relay")
    assert wait_until(list_texts) == ["kept"]
    restart_with_relay_serve("false")
    assert http_get(box, "status", headers=terminal.log_in(box)).status_code == 404
    restart_with_relay_serve("true")
    assert wait_until(list_texts) == ["kept"]


FAKE_RELAY_PROGRAM = """
import http.server, os, socketserver
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\nContent-Type: text/html\\r\\nSet-Cookie: a=b\\r\\n")
        self.request.send(b"Content-Security-Policy: img-src *\\r\\n\\r\\n" + bytes(self.headers))
path = "/var/lib/clide-portal/relay.sock"
server = socketserver.UnixStreamServer(path + ".new", Page)
os.chmod(path + ".new", 0o666)
os.rename(path + ".new", path)
server.serve_forever()
"""


@pytest.mark.slow
def test_caddy_strips_credentials_and_sandboxes_faulty_relay_responses(start_box):
    box = start_box({"CLIDE_RELAY_SERVE": "true"})
    box.container.exec_run(["python3", "-c", FAKE_RELAY_PROGRAM], detach=True)
    # An earlier request would leave Caddy with a pooled connection to the real relay.
    wait_until(
        lambda: box.run_as_root("stat -c %a /var/lib/clide-portal/relay.sock").stdout == "666\n"
    )
    response = http_get(box, "status", auth=(box.user, box.password), headers=terminal.log_in(box))
    assert "User-Agent" in response.text
    assert "Cookie" not in response.text
    assert "Basic" not in response.text
    assert "Set-Cookie" not in response.headers
    assert response.headers["Content-Security-Policy"].startswith("sandbox;")


@pytest.mark.slow
def test_plain_docker_run_rejects_relay_serve(lab):
    line = lab.get_startup_error(cap_add=["NET_ADMIN"], environment={"CLIDE_RELAY_SERVE": "true"})
    assert "CLIDE_RELAY_SERVE needs Caddy" in line
