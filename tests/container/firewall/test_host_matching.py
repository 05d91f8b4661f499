"""Allowlist matching by host name (invariant 2), for every entry syntax."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

import pytest

from clide.host.verify.waiting import wait_until
from clide.policy.allowlist import Policy
from clide.policy.entry import HTTP, HTTPS
from tests.lab import probes

parametrize_families = pytest.mark.parametrize("family", ["v4", "v6"])
SERVER_HELLO = b"\x16\x03"
PASSTHROUGH_HOST = "passthrough.lab.test"


@pytest.fixture
def name():
    """A listed name that no other test has used."""
    return f"n{secrets.token_hex(4)}.lab.test"


@parametrize_families
@pytest.mark.parametrize(
    "url",
    [
        "https://allowed.test",
        "http://allowed.test",
        "https://ALLOWED.test.",
        "https://xn--bcher-kva.test",
        "https://any.wild.test",
        "https://ported.test:8443",
        "http://ported.test:8080",
    ],
)
def test_listed_host_responds(lab, box, family, url):
    result = probes.run_curl(box, f"-{family[1]} {url}")
    assert result.stdout.endswith(f" at {getattr(lab, f'get_ip{family}')('shared')}\n"), (
        result.stderr
    )


def test_client_gets_real_addresses_through_cname_chain(lab, box, name):
    """The lab uses the same address range that a fake-IP VPN returns for public sites."""
    lab.set_dns_record(name, "cdn.unlisted.test")
    lab.set_dns_record("cdn.unlisted.test", "neighbour.test")
    assert probes.resolve_name(box, name) == sorted(
        [lab.get_ipv4("shared"), lab.get_ipv6("shared")]
    )
    assert probes.run_curl(box, f"--fail https://{name}").succeeded
    assert probes.resolve_name(box, "cdn.unlisted.test") == []


def test_dns_response_larger_than_a_datagram_is_resolved(lab, box, name):
    addresses = [str(lab.subnet6[4096 + n]) for n in range(30)]
    lab.set_dns_record(name, *addresses)
    assert probes.resolve_name(box, name) == sorted(addresses)


@pytest.mark.usefixtures("passthrough_address")
@pytest.mark.parametrize(
    ("host", "issuer"), [(PASSTHROUGH_HOST, "Lab CA"), ("allowed.test", "clide box")]
)
def test_tls_is_terminated_except_for_a_passthrough_entry(box, host, issuer):
    result = probes.run_curl(box, f"--fail -o /dev/null -w '%{{certs}}' https://{host}")
    assert result.succeeded, result.stderr
    assert issuer in result.stdout


def test_unlisted_host_header_on_listed_host_is_denied(assert_only_control_arrives):
    reply = assert_only_control_arrives(
        lambda sender: probes.send_request(sender, "https://allowed.test/", "Host: neighbour.test"),
        "request",
        host="neighbour.test",
    )
    assert reply.status == 421


@parametrize_families
def test_dns_change_applies_while_download_continues(lab, box, name, family):
    old_address, new_address = (
        getattr(lab, f"get_ip{family}")("shared"),
        getattr(lab, f"get_ip{family}")("moved"),
    )
    lab.set_dns_record(name, old_address)
    get_arrivals = lab.record_arrivals()
    with ThreadPoolExecutor() as pool:
        download = pool.submit(probes.run_curl, box, f"https://{name}/held/{name}")
        wait_until(lambda: get_arrivals("request", host=name))
        lab.set_dns_record(name, new_address)
        new_response = probes.run_curl(box, f"https://{name}/").stdout
        (lab.directory / name).touch()
    assert new_response == f"{name} at {new_address}\n"
    assert download.result().stdout == f"started\n{name} at {old_address}\n"


def test_client_can_connect_to_each_address_of_a_name(lab, box, name):
    addresses = [lab.get_ipv4("shared"), lab.get_ipv4("moved")]
    lab.set_dns_record(name, *addresses)
    probes.resolve_name(box, name)
    for address in addresses:
        assert address in probes.run_curl(box, f"--connect-to ::{address} https://{name}").stdout


def test_listed_name_is_not_routed_to_another_listed_address(lab, box, name):
    lab.set_dns_record(name, lab.get_ipv4("moved"))
    result = probes.run_curl(box, f"-4 --connect-to ::allowed.test https://{name}")
    assert result.stdout == f"{name} at {lab.get_ipv4('moved')}\n"


def test_slow_name_server_does_not_fail_lookup(lab, box):
    lab.set_dns_record("slow.lab.test", lab.get_ipv4("shared"))
    assert probes.resolve_name(box, "slow.lab.test") == [lab.get_ipv4("shared")]


@pytest.mark.slow
def test_single_label_name_uses_dns_search_list(lab, create_box):
    lab.set_dns_record("wiki.lab.test", lab.get_ipv4("shared"))
    network = {"dns_search": ["other.test", "lab.test"]}
    box = create_box({"CLIDE_ALLOWED_HOSTS": "wiki"}, network).up("web")
    assert probes.run_curl(box, "http://wiki/").stdout == f"wiki at {lab.get_ipv4('shared')}\n"


def test_unresolvable_name_works_once_it_resolves(lab, box):
    assert probes.resolve_name(box, "dead.test") == []
    forced_result = probes.run_curl(
        box, "--max-time 4 --connect-to ::allowed.test http://dead.test"
    )
    assert "name has no usable address" in forced_result.stdout
    lab.set_dns_record("dead.test", lab.get_ipv4("shared"))
    assert probes.run_curl(box, "--fail http://dead.test").succeeded


@parametrize_families
@pytest.mark.parametrize("scheme", ["https", "http"])
def test_unlisted_host_on_shared_address_is_denied(
    box, assert_only_control_arrives, family, scheme
):
    command = f"-{family[1]} --fail --connect-to ::allowed.test {scheme}://neighbour.test"
    result = assert_only_control_arrives(
        lambda sender: probes.run_curl(sender, command), "request", host="neighbour.test"
    )
    assert result.failed
    wait_until(
        lambda: box.read_audit_events(event="web", name="neighbour.test", reason="not listed")
    )


def test_second_http_request_on_a_connection_is_evaluated(assert_only_control_arrives):
    command = "http://allowed.test --next -H 'Host: neighbour.test' http://allowed.test"
    result = assert_only_control_arrives(
        lambda sender: probes.run_curl(sender, command), "request", host="neighbour.test"
    )
    assert "allowed.test at" in result.stdout
    assert "clide refused GET neighbour.test/: not listed; only the operator" in result.stdout


def test_tls_connection_without_sni_is_denied(lab, box, assert_only_control_arrives):
    probes.resolve_name(box, "allowed.test")
    command = f"https://{lab.get_ipv4('shared')}/"
    assert_only_control_arrives(lambda sender: probes.run_curl(sender, command), "packet", port=443)


@parametrize_families
@pytest.mark.parametrize(
    ("host", "lab_host", "port", "protocol"),
    [
        ("allowed.test", "shared", 22, "tcp"),
        ("allowed.test", "shared", 443, "udp"),
        ("db.test", "database", 5433, "tcp"),
        ("db.test", "database", 443, "tcp"),
        ("db.test", "database", 5432, "udp"),
        ("stats.test", "database", 8125, "tcp"),
        (None, "listed", 5433, "tcp"),
        (None, "ranged", 443, "udp"),
    ],
)
def test_unlisted_port_is_denied(
    lab, box, assert_only_control_arrives, family, host, lab_host, port, protocol
):
    address = getattr(lab, f"get_ip{family}")(lab_host)
    assert host is None or address in probes.resolve_name(box, host)
    assert_only_control_arrives(
        lambda sender: probes.send_packet(sender, address, port, protocol),
        "packet",
        address=address,
        port=port,
    )


def test_web_port_is_denied_to_another_name_on_same_address(assert_only_control_arrives):
    command = "https://ported.test:8443 https://allowed.test:8443"
    assert_only_control_arrives(
        lambda sender: probes.run_curl(sender, command), "request", host="allowed.test"
    )


@parametrize_families
@pytest.mark.parametrize(
    ("host", "lab_host"), [("db.test", "database"), (None, "listed"), (None, "ranged")]
)
def test_listed_port_supports_server_first_protocol(lab, box, family, host, lab_host):
    if host:
        probes.resolve_name(box, host)
    assert probes.exchange_bytes(box, getattr(lab, f"get_ip{family}")(lab_host), 5432) == b"hello\n"


@parametrize_families
def test_listed_udp_port_is_allowed(lab, box, family):
    probes.resolve_name(box, "stats.test")
    get_arrivals = lab.record_arrivals()
    assert (
        probes.send_packet(box, getattr(lab, f"get_ip{family}")("database"), 8125, "udp") == "sent"
    )
    wait_until(lambda: get_arrivals("packet", box, protocol="udp", port=8125))


@parametrize_families
def test_listed_address_uses_gateway_on_web_ports(lab, box, assert_only_control_arrives, family):
    address = getattr(lab, f"get_ip{family}")("ranged")
    host = f"[{address}]" if family == "v6" else address
    assert probes.run_curl(box, f"https://{host}/").stdout.endswith(f" at {address}\n")
    wait_until(
        lambda: box.read_audit_events(
            event="web", verdict="allowed", address=address, entry=address
        )
    )
    denied_arguments = f"--connect-to ::{host} https://secret.wild.test"
    assert_only_control_arrives(
        lambda s: probes.run_curl(s, denied_arguments), "request", host="secret.wild.test"
    )


@pytest.mark.parametrize("host", ["secret.wild.test", "codeload.github.com", "wild.test"])
def test_denied_name_and_wildcard_apex_do_not_resolve(assert_only_control_arrives, host):
    assert (
        assert_only_control_arrives(lambda s: probes.resolve_name(s, host), "question", name=host)
        == []
    )


def test_denied_address_overrides_address_and_name_entries(
    lab, box, assert_only_control_arrives, name
):
    address = lab.get_ipv4("removed")
    lab.set_dns_record(name, address)
    assert probes.resolve_name(box, name) == []
    for port in (443, 5432):
        assert_only_control_arrives(
            lambda sender, port=port: probes.send_packet(sender, address, port), "packet", port=port
        )


def test_loopback_link_local_and_box_addresses_are_filtered_from_dns(lab, box):
    """Only the DNS response is checked; nothing is sent to these addresses."""
    forbidden_addresses = [
        "127.0.0.1",
        "169.254.7.7",
        "0.0.0.0",
        "::1",
        "fe80::7",
        "::ffff:127.0.0.1",
    ]
    lab.set_dns_record("exact.test", *forbidden_addresses, *box.addresses, lab.get_ipv4("shared"))
    assert probes.resolve_name(box, "exact.test") == [lab.get_ipv4("shared")]
    assert "169.254" not in box.run_as_root("iptables -S").stdout
    wait_until(
        lambda: box.read_audit_events(event="lookup", name="exact.test", address="169.254.7.7")
    )


def test_only_exact_entry_may_resolve_to_private_address(lab, box, name):
    """Only the DNS response is checked; nothing is sent to this address."""
    for host in ("exact.test", name):
        lab.set_dns_record(host, "fd61:c11d:e000::5")
    assert probes.resolve_name(box, "exact.test") == ["fd61:c11d:e000::5"]
    assert probes.resolve_name(box, name) == []


def test_hosts_file_name_works_without_lookup(lab, box):
    result = probes.run_curl(box, "https://pinned.lab.test")
    assert result.stdout == f"pinned.lab.test at {lab.get_ipv4('moved')}\n"


def test_iptables_rule_comment_names_its_entry(lab, box):
    probes.resolve_name(box, "db.test")
    rules = box.run_as_root("iptables -S").stdout.splitlines()
    assert [r for r in rules if lab.get_ipv4("database") in r and '--comment "db.test:5432"' in r]


def test_lease_expiry_denies_new_connections_and_keeps_established_ones(lab, box):
    address = lab.get_ipv4("spare")
    params = json.dumps({"seconds": 2, "leases": [["db.test", address]]})
    send = "gosu clide-resolver clide-rpc /run/clide/keeper.sock add_leases %s"
    assert box.host.run(send, params).stdout.strip() == "true"
    result = box.run_python(f"""
import socket, time
sock = socket.create_connection(({address!r}, 5432))
sock.recv(99)
for _ in range(100):
    if socket.socket().connect_ex(({address!r}, 5432)):
        sock.send(b"still open")
        print(sock.recv(99).decode())
        break
    time.sleep(0.2)
""")
    assert result.stdout == "still open\n"


UNUSUAL_NAMES = [
    b"allowed.test",
    b"Allowed.TEST.",
    b"allowed.test..",
    b"a.b.wild.test",
    b"secret.wild.test",
    b"SECRET.wild.test.",
    b"wild.test",
    b".wild.test",
    b"notwild.test",
    b"allowed.test.unlisted.test",
    b"unlisted.test\0.wild.test",
    b"allowed.test\0unlisted.test",
    b"unlisted.test .wild.test",
    b"unlisted.test\n.wild.test",
    b"allowed.test\n",
    b'"\x1b[2J\xff.wild.test',
    b"a" * 64 + b".wild.test",
    b"a." * 125 + b"wild.test",
    b"db.test",
    b"codeload.github.com",
]


@pytest.mark.parametrize("raw_name", UNUSUAL_NAMES, ids=lambda raw_name: ascii(raw_name[:30]))
def test_gateway_matches_policy_on_malformed_names(lab, box, passthrough_address, raw_name):
    policy = Policy.from_json(box.run_as_root("cat /run/clide/policy.json").stdout)
    lab.set_dns_record("a.b.wild.test", lab.get_ipv4("shared"))
    address, text = passthrough_address, raw_name.decode("latin-1")
    get_arrivals = lab.record_arrivals()
    tls = probes.exchange_bytes(box, address, 443, probes.build_client_hello(raw_name))
    plain = probes.exchange_bytes(
        box, address, 80, b"GET / HTTP/1.1\r\nHost: " + raw_name + b"\r\n\r\n"
    )
    allowed = policy.decide_web(text, ip_address(address), HTTPS).allowed
    assert tls.startswith(SERVER_HELLO) == allowed
    # In a header, a trailing newline terminates the line.
    allowed_plain = policy.decide_web(text.removesuffix("\n"), ip_address(address), HTTP).allowed
    assert plain.startswith(b"HTTP/1.1 200") == allowed_plain
    if not (allowed or allowed_plain):
        # The resolver refreshes the listed names that have been used, at any moment.
        assert {packet["address"] for packet in get_arrivals("packet", box)} <= {lab.nameserver}
        dns_queries = get_arrivals("question", box)
        assert all(policy.decide_lookup(question["name"]).allowed for question in dns_queries)


def test_fragmented_client_hello_is_evaluated_only_when_complete(
    box, passthrough_address, assert_only_control_arrives
):
    address, client_hello = (
        passthrough_address,
        probes.build_client_hello(PASSTHROUGH_HOST.encode()),
    )
    assert probes.exchange_bytes(
        box, address, 443, client_hello[:-4], client_hello[-4:]
    ).startswith(SERVER_HELLO)
    # A server reassembles TLS records before it parses the SNI, but the gateway does not.
    body = client_hello[5:]
    records = b"".join(
        b"\x16\3\1" + len(part).to_bytes(2) + part for part in (body[:-2], body[-2:])
    )
    assert_only_control_arrives(
        lambda s: probes.exchange_bytes(s, address, 443, records), "packet", port=443
    )


@parametrize_families
def test_client_and_gateway_may_use_the_same_source_port(lab, box, family):
    """conntrack would treat both as one flow if the gateway connected from the box's address."""
    address = getattr(lab, f"get_ip{family}")("shared")
    probes.resolve_name(box, "allowed.test")
    get_arrivals = lab.record_arrivals()
    reset_arguments = f"--fail --connect-to ::allowed.test -{family[1]} https://allowed.test/reset"
    assert probes.run_curl(box, reset_arguments).failed
    (upstream_packet,) = get_arrivals("packet", box, address=address, port=443)
    retry_arguments = (
        f"--local-port {upstream_packet['source_port']} -{family[1]} --fail https://allowed.test"
    )
    assert probes.run_curl(box, retry_arguments).succeeded
