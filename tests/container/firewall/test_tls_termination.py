"""Failures caused by TLS termination are reported, and `passthrough:` fixes them."""

import json

import pytest

from clide.host.verify.lab import remove_container
from clide.host.verify.waiting import wait_until
from clide.policy import reasons
from tests.lab import probes
from tests.lab.panel_api import PanelClient

ALLOWLIST = """allowed.test *.wild.test *.lab.test passthrough:github.com
    https://origin.lab.test:8443 https://origin.lab.test:8883"""
# A self-signed site, one that requires a client certificate, and a protocol that is not HTTP.
ORIGINS = """
openssl req -x509 -quiet -subj /CN=origin.lab.test -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
    -noenc -keyout /lab/origin.pem -out /lab/origin.pem
site='-cert /lab/site.pem -key /lab/site.key'
openssl s_server -accept 443 -cert /lab/origin.pem -www &
openssl s_server -accept 8443 $site -Verify 1 -www &
openssl s_server -accept 8883 $site -rev &
wait"""
# Each trusts only the origin's CA, which is what most pinning amounts to.
PINNING_CLIENTS = {
    "curl": "curl -fsS --cacert /workspace/ca.pem --capath /nonexistent https://{}",
    "python": """python -c 'import ssl, urllib.request as request
request.urlopen("https://{}", context=ssl.create_default_context(cafile="/workspace/ca.pem"))'""",
    "gh": "SSL_CERT_FILE=/workspace/ca.pem SSL_CERT_DIR=/nonexistent gh api https://{}/",
    "node": """node -e 'require("https").get("https://{}",
        {{ca: require("fs").readFileSync("/workspace/ca.pem")}}, process.exit.bind(null, 0))'""",
}


@pytest.fixture(scope="module")
def box(lab, open_checkout):
    with open_checkout({"CLIDE_ALLOWED_HOSTS": ALLOWLIST}) as box:
        box.up().run_as_agent(f"echo '{(lab.directory / 'ca.pem').read_text()}' >/workspace/ca.pem")
        yield box


@pytest.fixture(scope="module")
def origins(lab):
    container = lab.start_container(
        "clide-lab", ["sh", "-c", ORIGINS], volumes=[f"{lab.directory}:/lab"]
    )
    wait_until(lambda: container.logs().count(b"ACCEPT") == 3)
    container.reload()
    networks = container.attrs["NetworkSettings"]["Networks"]
    lab.set_dns_record("origin.lab.test", networks[lab.name]["IPAddress"])
    yield
    remove_container(container)


def list_rows(box, name):
    rows = json.loads(box.run_as_agent("clide blocked --json").stdout)["blocked"]
    return [row for row in rows if row["name"] == name]


def wait_for_row(box, name, port=443):
    rows = wait_until(
        lambda: [row for row in list_rows(box, name) if row["port"] == port], timeout_seconds=10
    )
    (row,) = rows
    return row


def test_pinning_client_works_with_passthrough_grant_until_denied(box):
    panel, command = PanelClient(box), PINNING_CLIENTS["curl"].format("allowed.test")
    assert box.run_as_agent(command).failed
    row = wait_until(lambda: panel.find_row("blocked", name="allowed.test"), timeout_seconds=10)
    assert (row["reason"], row["entry"]) == (reasons.CA_REJECTED, "passthrough:allowed.test")
    assert "can relay data to an unlisted host" in row["note"]
    assert panel.post_action("allow", entry=row["entry"], seconds=3600) is None
    assert box.run_as_agent(command).succeeded
    assert not panel.find_row("blocked", name="allowed.test")
    assert box.run_cli("deny", "allowed.test").returncode == 0
    assert not panel.find_row("entries", entry=row["entry"])
    assert box.run_as_agent(command).failed


@pytest.mark.slow
@pytest.mark.parametrize("client", PINNING_CLIENTS)
def test_client_that_rejects_the_ca_is_listed(box, client):
    name = f"{client}.wild.test"
    result = box.run_as_agent("GH_TOKEN=none " + PINNING_CLIENTS[client].format(name))
    assert result.failed
    row = wait_for_row(box, name)
    assert (row["reason"], row["entry"]) == (reasons.CA_REJECTED, f"passthrough:{name}")


def test_unused_connections_are_not_listed(box):
    result = box.run_python("""
import socket, ssl, struct
for protocol in ("h2", "http/1.1"):
    for ending in ("close", "close_notify", "reset", "before the handshake"):
        context = ssl.create_default_context()
        context.set_alpn_protocols([protocol])
        connection = context.wrap_socket(
            socket.create_connection(("spare.wild.test", 443), 5),
            server_hostname="spare.wild.test",
            do_handshake_on_connect=ending != "before the handshake",
        )
        connection.setblocking(False)
        try:
            if ending == "close_notify":
                connection.unwrap()
            elif ending == "reset":
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        except ssl.SSLError:
            pass
        connection.close()
""")
    assert result.succeeded, result.stderr
    box.run_as_agent(PINNING_CLIENTS["node"].format("control.wild.test"))
    wait_for_row(box, "control.wild.test")
    assert list_rows(box, "spare.wild.test") == []


def test_passthrough_entry_for_provider_is_ignored_and_reported(lab, box):
    get_arrivals = lab.record_arrivals()
    assert box.run_as_agent(PINNING_CLIENTS["curl"].format("github.com")).failed
    assert get_arrivals("request", box) == []
    row = wait_for_row(box, "github.com")
    assert (row["entry"], "always terminated" in row["note"]) == (None, True)
    for text in (box.read_logs(), box.run_as_agent("cat /run/clide/agent/banner").stdout):
        assert "passthrough:github.com does not take effect" in text
    assert "is a provider" in PanelClient(box).post_action(
        "allow", entry="passthrough:api.github.com", seconds=9
    )


def test_long_name_deep_below_wildcard_gets_http2(lab, box):
    host = f"{'a' * 60}.deep.wild.test"
    lab.set_dns_record(host, lab.get_ipv4("shared"))
    result = probes.run_curl(box, f"--fail -o /dev/null -w %{{http_version}} https://{host}")
    assert (result.stdout, result.stderr) == ("2", "")


@pytest.mark.slow
@pytest.mark.usefixtures("origins")
def test_origin_that_the_gateway_cannot_serve_is_listed_and_works_with_passthrough(lab, box):
    box.run_as_agent(f"echo '{(lab.directory / 'origin.pem').read_text()}' >/workspace/origin.pem")
    curl = "curl -sS --fail-with-body -m 10"
    echo_client = r"printf '(ping)\nCLOSE\n' | timeout 10 openssl s_client -quiet"
    cases = {
        443: (reasons.ORIGIN_UNVERIFIED, f"{curl} -k https://origin.lab.test"),
        8443: (reasons.ORIGIN_HANDSHAKE, f"{curl} -E origin.pem https://origin.lab.test:8443"),
        8883: (reasons.INVALID_REQUEST, f"{echo_client} origin.lab.test:8883 | grep gnip"),
    }
    results = {port: box.run_as_agent(command) for port, (_, command) in cases.items()}
    rows = {port: wait_for_row(box, "origin.lab.test", port) for port in cases}
    assert all(result.failed for result in results.values())
    assert all(word in results[443].stdout for word in ("CLIDE_EXTRA_CA", "passthrough:"))
    assert [row["reason"] for row in rows.values()] == [reason for reason, _ in cases.values()]
    assert rows[8883]["entry"] == "passthrough:https://origin.lab.test:8883"
    assert box.run_cli("allow", rows[443]["entry"]).returncode == 0
    assert [box.run_as_agent(command).rc for _, command in cases.values()] == [0, 0, 0]
    assert list_rows(box, "origin.lab.test") == []


@pytest.mark.slow
def test_agent_requests_passthrough_for_an_allowed_host(box):
    entry, panel = "passthrough:requested.wild.test", PanelClient(box)
    assert box.run_as_agent(f"clide request {entry} --reason pinning --wait 1s").rc == 75
    request = wait_until(lambda: panel.find_row("requests", entry=entry))
    assert "stops checking" in request["caution"]
    assert panel.post_action(f"requests/{request['id']}/approve", entry=entry, seconds=600) is None
    assert "already" in box.run_as_agent(f"clide request {entry} --reason pinning").stdout
    assert "passes the connection through" in box.run_cli("explain", "requested.wild.test").stdout
    assert "*.wild.test still allows" in box.run_cli("deny", entry).stdout
    assert "checks each request" in box.run_cli("explain", "requested.wild.test").stdout
