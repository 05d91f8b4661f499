"""TLS termination is transparent to every client and every kind of stream."""

import secrets
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import probes

SITE = "https://open.lab.test"
STRICT_PYTHON = """
import ssl, sys, urllib.request
context = ssl.create_default_context()
assert context.verify_flags & ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen(sys.argv[1], context=context).read())
"""
CLIENTS = {
    "curl": "curl -sS {}",
    "curl with no environment": "env -i curl -sS {}",
    "git": "git ls-remote {}/a/b.git",
    "node": """node -e 'fetch("{}").then(r => r.text())'""",
    "python": f"python -c '{STRICT_PYTHON}' {{}}",
}


def fetch_certificate(box, name):
    return box.run_python(f"import ssl; print(ssl.get_server_certificate(({name!r}, 443)))").stdout


def is_tls_terminated(lab, box, name):
    origin_certificate = ssl.PEM_cert_to_DER_cert((lab.directory / "site.pem").read_text())
    return ssl.PEM_cert_to_DER_cert(fetch_certificate(box, name)) != origin_certificate


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("name", ["open.lab.test", "one.wild.test", "a.deep.wild.test"])
def test_client_trusts_box_ca_without_setup(lab, keyed_box, client, name):
    lab.set_dns_record("a.deep.wild.test", lab.get_ipv4("vendors"))
    result = keyed_box.run_as_agent(CLIENTS[client].format(f"https://{name}"))
    assert result.succeeded, result.stderr
    assert is_tls_terminated(lab, keyed_box, name)


@pytest.mark.parametrize("family", ["v4", "v6"])
@pytest.mark.parametrize("slice_step", [1, -1], ids=["passed first", "inspected first"])
@pytest.mark.slow
def test_passthrough_and_terminated_names_can_share_address(lab, create_box, family, slice_step):
    box = create_box({"CLIDE_ALLOWED_HOSTS": "passthrough:allowed.test GET:neighbour.test/*"})
    box.up("web")
    for name in ("allowed.test", "neighbour.test")[::slice_step]:
        assert probes.run_curl(box, f"-{family[1]} --fail https://{name}").succeeded
    issuer_arguments = f"-{family[1]} -o /dev/null -w '%{{certs}}' https://"
    assert "CN = Lab CA" in probes.run_curl(box, issuer_arguments + "allowed.test").stdout
    assert "clide box" in probes.run_curl(box, issuer_arguments + "neighbour.test").stdout
    post_response = probes.send_request(
        box, "https://neighbour.test", method="POST", options=f"-{family[1]}"
    )
    assert post_response.status == 403
    wait_until(
        lambda: box.read_audit_events(
            name="neighbour.test", address=getattr(lab, f"get_ip{family}")("shared"), method="POST"
        )
    )


@pytest.mark.slow
def test_plain_entries_are_terminated_and_ca_survives_recreation(
    lab, create_box, assert_request_denied
):
    box = create_box({"CLIDE_ALLOWED_HOSTS": "allowed.test *.wild.test"})
    assert is_tls_terminated(lab, box.up("web"), "allowed.test")
    assert_request_denied("https://a.wild.test", "Host: neighbour.test", sender=box, status=421)
    ca_certificate = box.run_as_agent("cat $NODE_EXTRA_CA_CERTS").stdout
    box.run_compose("down")
    assert box.up("web").run_as_agent("cat $NODE_EXTRA_CA_CERTS").stdout == ca_certificate


def test_each_box_has_its_own_ca(box, keyed_box):
    assert (
        len(
            {
                current_box.run_as_agent("cat $NODE_EXTRA_CA_CERTS").stdout
                for current_box in (box, keyed_box)
            }
        )
        == 2
    )


@pytest.mark.parametrize("family", ["-4", "-6"])
@pytest.mark.parametrize("version", ["1.1", "2"])
def test_http1_and_http2_are_forwarded(keyed_box, family, version):
    command = f"{family} --fail --http{version} -o /dev/null -w %{{http_version}}"
    assert probes.run_curl(keyed_box, f"{command} https://api.github.com/user").stdout == version


def test_headers_are_accepted_up_to_the_limits(keyed_box):
    def send_headers(version, count, length):
        lines = f"seq {count} | sed 's/.*/X-&: {'v' * length}/'"
        curl = f"curl -sS --http{version} -H @- -w %{{http_code}} {SITE}/files/absent"
        return keyed_box.run_as_agent(f"{lines} | {curl}").stdout

    for version in ("1.1", "2"):
        assert send_headers(version, 1, 59_000).endswith("404")
        assert send_headers(version, 490, 100).endswith("404")
    for count, length in ((1, 70_000), (510, 1)):
        assert send_headers("1.1", count, length).endswith("400")


def test_truncated_response_returns_502_with_cause(keyed_box):
    reply = probes.run_curl(keyed_box, f"-w %{{http_code}} {SITE}/reset").stdout
    assert reply.startswith("clide allows open.lab.test, but its response broke off")
    assert reply.endswith("502")


@pytest.mark.parametrize(
    ("options", "max_connections"),
    [("--http1.1", 1), ("--http2", 1), ("--parallel --parallel-max 10", 10)],
)
@pytest.mark.slow
def test_origin_connections_are_reused_after_requests_to_other_hosts(
    lab, keyed_box, options, max_connections
):
    probes.run_curl(keyed_box, "-4 --http1.1 -H 'Connection: close' 'https://a.wild.test/?[1-20]'")
    get_arrivals = lab.record_arrivals()
    probes.run_curl(keyed_box, f"-4 {options} '{SITE}/?[1-40]'")
    connection_ids = [
        request["headers"]["lab-connection"] for request in get_arrivals("request", keyed_box)
    ]
    assert len(connection_ids) == 40
    assert len(set(connection_ids)) <= max_connections


def test_grpc_is_forwarded_as_http2(assert_request_delivered):
    request = assert_request_delivered(SITE, "Content-Type: application/grpc", method="POST")
    assert request["headers"]["lab-protocol"] == "HTTP/2.0"


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_stream_is_not_buffered(lab, keyed_box, version):
    name = secrets.token_hex(4)
    url = f"https://api.anthropic.com/echo/held/{name}"
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(probes.run_curl, keyed_box, f"-N --http{version} -o /tmp/{name} {url}")
        wait_until(
            lambda: keyed_box.run_as_agent(f"cat /tmp/{name}").stdout == "started\n",
            timeout_seconds=8,
        )
        (lab.directory / name).touch()
    assert stream.result().succeeded


def test_websocket_upgrade_carries_real_key(lab, keyed_box):
    program = """
        const headers = {authorization: `Bearer ${process.env.OPENAI_API_KEY}`};
        const sock = new WebSocket("wss://api.openai.com/echo/live", {headers});
        sock.onopen = () => sock.send(JSON.stringify({a: 1}));
        sock.onmessage = (message) => { console.log(message.data); process.exit(); };
    """
    get_arrivals = lab.record_arrivals()
    assert keyed_box.run_as_agent(f"timeout 10 node -e '{program}'").stdout == '{"a":1}\n'
    (upgrade,) = get_arrivals("request", keyed_box)
    assert upgrade["headers"]["authorization"] == f"Bearer {keyed_box.env['OPENAI_API_KEY']}"


@pytest.mark.parametrize("version", ["1.1", pytest.param("2", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_gigabyte_upload_arrives_intact(keyed_box, version):
    content = "seq 200000000 | head -c 1G"
    upload = f'curl -sS --http{version} -T - -H "Api-Key: $SHOP_KEY"'
    result = keyed_box.run_as_agent(f"{content} | {upload} https://shop.lab.test/echo/digest")
    assert result.stdout == keyed_box.run_as_agent(f"{content} | sha256sum").stdout.split()[0]


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_response_may_be_idle_for_fifteen_minutes(keyed_box):
    url = "https://api.anthropic.com/echo/silent/910"
    curl_commands = (
        f"curl -fsS --http1.1 {url}",
        f"curl -fsS --http2 {url}",
        "curl -fsS https://allowed.test/silent/910",
    )
    result = keyed_box.run_as_agent(" & ".join([*curl_commands, "wait"]))
    assert result.stdout.count(" at ") == 3, result.stderr


def test_origin_401_is_logged_as_allowed(keyed_box):
    assert probes.send_request(keyed_box, "https://api.github.com/echo/status/401").status == 401
    (event,) = wait_until(lambda: keyed_box.read_audit_events(path="/echo/status/401"))
    assert event["verdict"] == "allowed"


def test_unused_connection_is_not_logged_as_denied(keyed_box):
    """Clients open speculative connections."""
    before = keyed_box.read_audit_events(verdict="refused")
    keyed_box.run_python("""
import socket, ssl
for protocol in ("h2", "http/1.1"):
    context = ssl.create_default_context()
    context.set_alpn_protocols([protocol])
    sock = socket.create_connection(("github.com", 443))
    context.wrap_socket(sock, server_hostname="github.com").close()
for name in ("github.com", "allowed.test"):
    for port in (80, 443):
        socket.create_connection((name, port)).close()
""")
    probes.run_curl(keyed_box, "https://after.wild.test")
    wait_until(lambda: keyed_box.read_audit_events(name="after.wild.test"))
    assert keyed_box.read_audit_events(verdict="refused")[len(before) :] == []
