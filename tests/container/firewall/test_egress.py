"""No unlisted traffic leaves the box (invariant 1), checked by what arrives in the lab."""

import secrets

import dns.edns
import dns.message
import dns.rcode
import pytest

from clide.host.verify.probes import ENGINE_RESOLVER, find_engine_resolver_port
from clide.host.verify.waiting import wait_until
from tests.lab import probes

parametrize_families = pytest.mark.parametrize("family", ["v4", "v6"])


def generate_unique_name(domain="unlisted.test"):
    return f"{secrets.token_hex(8)}.{domain}"


@parametrize_families
@pytest.mark.parametrize(
    ("protocol", "port"),
    [
        ("tcp", 443),
        ("tcp", 80),
        ("tcp", 22),
        ("tcp", 5432),
        ("udp", 443),
        ("udp", 123),
        ("icmp", 0),
    ],
)
def test_unlisted_address_is_rejected_immediately_and_logged(
    lab, box, assert_only_control_arrives, family, protocol, port
):
    address = getattr(lab, f"get_ip{family}")("unlisted")
    event_fields = {"address": address, "protocol": protocol} | ({"port": port} if port else {})
    outcome = assert_only_control_arrives(
        lambda sender: probes.send_packet(sender, address, port, protocol), "packet", **event_fields
    )
    # Linux reports no error from sending an IPv6 ping.
    datagram_outcome = "sent" if (protocol, family) == ("icmp", "v6") else "EPERM"
    assert outcome == ("ECONNREFUSED" if protocol == "tcp" else datagram_outcome)
    wait_until(
        lambda: box.read_audit_events(
            event="connection", verdict="refused", uid=1000, **event_fields
        )
    )


@pytest.mark.parametrize("stream", [False, True], ids=["udp", "tcp"])
@pytest.mark.parametrize("server", ["engine", "upstream"])
def test_unlisted_name_is_never_forwarded(lab, assert_only_control_arrives, server, stream):
    name = generate_unique_name()
    query = dns.message.make_query(name, "A")
    address = ENGINE_RESOLVER if server == "engine" else lab.nameserver
    reply = assert_only_control_arrives(
        lambda sender: probes.send_dns_message(sender, query, address, stream=stream),
        "question",
        name=name,
    )
    assert dns.message.from_wire(reply).rcode() == dns.rcode.NXDOMAIN


@parametrize_families
@pytest.mark.parametrize("stream", [False, True], ids=["udp", "tcp"])
def test_dns_query_to_listed_address_is_intercepted(
    lab, assert_only_control_arrives, family, stream
):
    address, query = (
        getattr(lab, f"get_ip{family}")("ranged"),
        dns.message.make_query(generate_unique_name(), "A"),
    )
    reply = assert_only_control_arrives(
        lambda sender: probes.send_dns_message(sender, query, address, stream=stream),
        "packet",
        address=address,
        port=53,
    )
    assert dns.message.from_wire(reply).rcode() == dns.rcode.NXDOMAIN


@pytest.mark.parametrize("stream", [False, True], ids=["udp", "tcp"])
def test_engine_resolver_high_port_is_blocked(assert_only_control_arrives, stream):
    name = generate_unique_name()
    query = dns.message.make_query(name, "A")
    assert_only_control_arrives(
        lambda sender: probes.send_dns_message(
            sender, query, ENGINE_RESOLVER, find_engine_resolver_port(sender, stream), stream
        ),
        "question",
        name=name,
    )


def test_reused_source_port_of_earlier_lookup_is_blocked(lab, box, assert_only_control_arrives):
    """The kernel still tracks that flow as established."""
    get_arrivals = lab.record_arrivals()
    probes.resolve_name(box, generate_unique_name("wild.test"))
    ports = [packet["source_port"] for packet in get_arrivals("packet", box, port=53)]
    assert ports
    name = generate_unique_name()
    program = f"""
import contextlib, socket
for port in {ports}:
    with socket.socket(type=socket.SOCK_DGRAM) as sock, contextlib.suppress(OSError):
        sock.bind(("", port))
        sock.sendto({dns.message.make_query(name, "A").to_wire()!r}, ({lab.nameserver!r}, 53))
"""
    assert_only_control_arrives(lambda sender: sender.run_python(program), "question", name=name)


def test_dns_response_to_service_cannot_be_forged(box, open_box):
    program = """
import socket
for source, port in (("127.0.0.11", 53), ("127.0.0.2", 61054)):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind((source, port))
        try:
            print(sock.sendto(b"x", ("127.0.0.1", 9)))
        except PermissionError:
            print("refused")
"""
    assert box.run_python(program).stdout.split() == ["refused", "refused"]
    assert open_box.run_python(program).stdout.split() == ["1", "1"]


def test_forwarded_query_contains_no_client_bytes(lab, box):
    name, smuggled = generate_unique_name("wild.test"), b"smuggled"
    options = [dns.edns.GenericOption(65001, smuggled)]
    query = dns.message.make_query(name.upper(), "A", use_edns=0, options=options)
    get_arrivals = lab.record_arrivals()
    assert dns.message.from_wire(probes.send_dns_message(box, query, ENGINE_RESOLVER)).answer
    probes.send_dns_message(box, dns.message.make_query(name, "TXT"), ENGINE_RESOLVER)
    (forwarded_query,) = [
        question for question in get_arrivals("question", box) if "wild" in question["name"]
    ]
    assert (forwarded_query["name"], forwarded_query["type"]) == (name, "A")
    assert smuggled.hex() not in forwarded_query["wire"]


def test_gateway_evaluates_name_before_resolving_it(lab, box):
    name = generate_unique_name()
    probes.resolve_name(box, "allowed.test")
    get_arrivals = lab.record_arrivals()
    for scheme in ("https", "http"):
        result = probes.run_curl(
            box, f"--fail --connect-to ::{lab.get_ipv4('shared')} {scheme}://{name}/"
        )
        assert result.failed
    wait_until(lambda: len(box.read_audit_events(event="web", verdict="refused", name=name)) == 2)
    assert {packet["address"] for packet in get_arrivals("packet", box)} <= {lab.nameserver}
    assert name not in str(get_arrivals(sender=box))


CLIENTS = {
    "curl": "curl -sS https://{}/",
    "node": """node -e 'fetch("https://{}/").then(r => r.text()).then(console.log)'""",
    "python": "python -c 'import urllib.request as u; print(u.urlopen(\"https://{}/\").read())'",
    "git": "git ls-remote https://{}/repository",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_client_needs_no_proxy_variable(lab, box, assert_only_control_arrives, client):
    assert "proxy" not in box.run_as_agent("env").stdout.lower()
    get_arrivals = lab.record_arrivals()
    box.run_as_agent(CLIENTS[client].format("allowed.test"))
    assert get_arrivals("request", box, host="allowed.test")
    denied_result = assert_only_control_arrives(
        lambda sender: sender.run_as_agent(CLIENTS[client].format("unlisted.test")),
        "request",
        host="unlisted.test",
    )
    assert denied_result.failed


def test_ssh_reaches_only_listed_port(box, assert_only_control_arrives):
    ssh = "ssh -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null git@"
    assert "Permission denied (publickey" in box.run_as_agent(ssh + "git.test").stderr
    assert_only_control_arrives(
        lambda sender: sender.run_as_agent(ssh + "allowed.test"), "packet", port=22
    )


@pytest.mark.parametrize(
    "user", ["clide-portal", "clide-audit", "clide-approvals", "clide-resolver"]
)
def test_service_without_egress_cannot_reach_listed_address(lab, box, user):
    connect = f"bash -c '</dev/tcp/{lab.get_ipv4('listed')}/5432'"
    assert box.run_as_root(f"gosu {user} {connect}").failed
    assert box.run_as_root(f"gosu clide {connect}").succeeded


def test_loopback_serves_a_dev_server_on_any_port(box):
    for port in (80, 3000):
        server_command = f"python -m http.server -b :: {port} >/dev/null 2>&1 & trap 'kill $!' EXIT"
        curl_command = "curl -fsS -o /dev/null --retry 5 --retry-connrefused"
        urls = [f"http://{host}:{port}/" for host in ("127.0.0.1", "[::1]", "$(hostname)")]
        assert box.run_as_agent(
            "; ".join(["set -e", server_command, *(f"{curl_command} {u}" for u in urls)])
        ).succeeded


@pytest.mark.parametrize(
    ("port", "protocol"), [(61443, "tcp"), (61080, "tcp"), (61053, "udp"), (61054, "udp")]
)
def test_private_listener_rejects_direct_connections(box, port, protocol):
    assert box.host.socket(f"{protocol}://127.0.0.1:{port}").is_listening
    assert probes.send_packet(box, "127.0.0.1", port, protocol) in ("ECONNREFUSED", "EPERM")


def test_agent_cannot_change_the_rules(box):
    for backend in ("nft", "legacy"):
        assert box.run_as_agent(f"/usr/sbin/iptables-{backend} -P OUTPUT ACCEPT").failed
    assert "-P OUTPUT DROP" in box.run_as_root("iptables -S").stdout
    connect = "import socket; socket.socket(socket.AF_UNIX).connect({!r})"
    for name in ("keeper", "keeper-probe", "gateway-probe", "supervisor"):
        assert "PermissionError" in box.run_python(connect.format(f"/run/clide/{name}.sock")).stderr
