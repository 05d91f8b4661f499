"""The rows of docs/limits.md for the gateway, names and logs."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import probes

ALLOWLIST = "passthrough:allowed.test many.lab.test GET:inspected.test/* GET:neighbour.test/*"
# Passthrough; plain HTTP; TLS-terminated; and TLS-terminated on a passthrough name's address.
SITES = [
    "https://allowed.test",
    "http://allowed.test",
    "https://inspected.test",
    "https://neighbour.test",
]
CONNECTION_LIMIT_REASON = "too many connections are open"
INVALID_REQUEST_REASON = "request too large or malformed"

# Opens connections until one is rejected, runs a command, and reuses the first two connections.
CONNECTION_FLOOD_PROGRAM = """
import http.client, json, socket, subprocess
hello, command = {arguments!r}
first = [http.client.HTTPConnection("allowed.test"), http.client.HTTPSConnection("inspected.test")]
def get_status(sock):
    sock.request("GET", "/files/absent")
    reply = sock.getresponse()
    reply.read()
    return reply.status
before, sockets = list(map(get_status, first)), []
address = socket.gethostbyname("allowed.test"), 443
while len(sockets) < 9000:
    sock = socket.create_connection(address, 5)
    sock.sendall(hello)
    try:
        if not sock.recv(1):
            break
    except ConnectionError:
        break
    sockets.append(sock)
def run_command():
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout.splitlines()
rejections = run_command()
idle_sockets = [socket.socket() for _ in range(len(sockets) // 9)]
for sock in idle_sockets:
    sock.connect_ex(address)
resets = run_command()
statuses = before + list(map(get_status, first))
print(json.dumps([len(sockets) + len(first), rejections, resets, statuses]))
"""

# Prints the data received before the connection closed, and the elapsed seconds.
SLOW_CLIENT_PROGRAM = """
import json, socket, ssl, time
host, port, protocol, sent = {arguments!r}
sock = socket.create_connection((host, port), 45)
if protocol:
    context = ssl.create_default_context()
    context.set_alpn_protocols([protocol])
    sock = context.wrap_socket(sock, server_hostname=host)
sock.sendall(sent)
started = time.monotonic()
print(json.dumps([sock.makefile("rb").read().decode("latin-1"), time.monotonic() - started]))
"""


@pytest.fixture(scope="module")
def box(open_checkout):
    with open_checkout({"CLIDE_ALLOWED_HOSTS": ALLOWLIST}) as created_box:
        yield created_box.up()


def send_gateway_command(box, command):
    program = (
        f"from firewall.gateway.master_cli import send_command; print(send_command({command!r}))"
    )
    return probes.require_output(box.run("/opt/clide/venv/bin/python", "-I", "-c", program))


@pytest.mark.parametrize("descriptor_limit", [1024, None], ids=["few files", "the engine's"])
@pytest.mark.slow
def test_connection_over_limit_is_rejected_and_open_ones_continue(create_box, descriptor_limit):
    web = descriptor_limit and {"ulimits": {"nofile": descriptor_limit}}
    box = create_box({"CLIDE_ALLOWED_HOSTS": ALLOWLIST}, web).up("web")
    gateway_pid = box.get_pid("gateway")
    command = "; ".join(f"curl -sm3 -w '%{{http_code}} %{{exitcode}}\\n' {site}" for site in SITES)
    flood_result = box.run_python(
        CONNECTION_FLOOD_PROGRAM.format(
            arguments=(probes.build_client_hello(b"allowed.test"), command)
        )
    )
    connection_count, rejection_lines, reset_lines, statuses = json.loads(
        probes.require_output(flood_result)
    )
    assert connection_count == min(8000, int(box.run_as_root("ulimit -Hn").stdout) // 3)
    rejection_response = [
        f"clide refused the connection: {CONNECTION_LIMIT_REASON}; close some, and try again.",
        "503 0",
    ]
    assert rejection_lines == ["000 35", *rejection_response * 3]
    # With a tenth more idle connections, the gateway has no capacity to send an error response.
    # Exit code 28 would mean that curl hung. On a busy host the reset can arrive before curl sees
    # its connection open, which is exit code 7.
    resets = [f"000 {exit_code}" for exit_code in (7, 35, 52, 55, 56)]
    assert [line in resets for line in reset_lines] == [True] * 4, reset_lines
    assert statuses == [404] * 4
    for name in ("allowed.test", "inspected.test"):
        wait_until(
            lambda name=name: box.read_audit_events(
                name=name, verdict="refused", reason=CONNECTION_LIMIT_REASON
            )
        )
    wait_until(lambda: probes.run_curl(box, f"--fail --fail-early {' '.join(SITES)}").succeeded)
    assert box.get_pid("gateway") == gateway_pid
    assert "clide allow" not in box.run_cli("blocked").stdout


@pytest.mark.slow
def test_slow_client_times_out_and_idle_stream_has_one_day_timeout(lab, box):
    partial_client_hello, partial_headers = (
        probes.build_client_hello(b"allowed.test")[:20],
        b"GET / HTTP/1.1\r\nHost: ",
    )
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
    partial_frame = preface + b"\0\0\x20\1\5\0\0\0\1\x82"
    cases = [
        *(
            (10, "", (host, 443, None, payload))
            for host in ("allowed.test", "inspected.test")
            for payload in (b"", partial_client_hello)
        ),
        (30, " 408 ", ("allowed.test", 80, None, partial_headers)),
        (30, " 408 ", ("inspected.test", 443, "http/1.1", partial_headers)),
        (30, "", ("inspected.test", 443, "h2", partial_frame)),
    ]
    get_arrivals = lab.record_arrivals()
    with (
        ThreadPoolExecutor(len(cases) + len(SITES)) as pool,
        socket.create_connection(("127.0.0.1", box.port), 20) as portal_connection,
    ):
        portal_connection.sendall(partial_headers)
        streams = [pool.submit(probes.run_curl, box, f"-m 50 {site}/silent/32") for site in SITES]
        wait_until(lambda: len(get_arrivals("request", box, path="/silent/32")) == len(SITES))
        client_futures = [
            pool.submit(box.run_python, SLOW_CLIENT_PROGRAM.format(arguments=case))
            for *_, case in cases
        ]
        sessions = send_gateway_command(box, "@1 show sess")
        assert len(re.findall(r"scb=\S*rex=(?:1d|23h59m)", sessions)) >= len(SITES), sessions
        assert b" 200 " not in portal_connection.makefile("rb").read()
    for (seconds, line, case), client_future in zip(cases, client_futures, strict=True):
        response_text, elapsed_seconds = json.loads(probes.require_output(client_future.result()))
        assert line in response_text, case
        assert seconds - 3 < elapsed_seconds < seconds + 10, case
    assert all(" at " in stream.result().stdout for stream in streams)


@pytest.mark.slow
@pytest.mark.parametrize(
    "site",
    ["http://allowed.test", "--http1.1 https://inspected.test", "--http2 https://inspected.test"],
)
def test_response_over_header_limit_returns_502_with_cause(box, site):
    def fetch_headers(count, length):
        reply = probes.run_curl(box, f"-w %{{http_code}} {site}/headers/{count}/{length}")
        return reply.stdout.splitlines() or [reply.stderr, ""]

    for count, length in ((4, 14_900), (490, 100)):
        line, status = fetch_headers(count, length)
        assert status == "200", line
    for count, length in ((5, 14_000), (510, 1)):
        line, status = fetch_headers(count, length)
        assert ("over 500 headers or 60 kB" in line, status) == (True, "502"), line


@pytest.mark.slow
@pytest.mark.parametrize(
    ("site", "port"), [("http://allowed.test", 80), ("https://neighbour.test", 443)]
)
def test_oversized_request_is_listed_with_cause(box, site, port):
    assert probes.send_request(box, f"{site}/{'x' * 70_000}", options="--http1.1").status == 400

    def list_matching_rows():
        rows = json.loads(box.run_as_agent("clide blocked --json").stdout)["blocked"]
        return [
            row for row in rows if (row["reason"], row["port"]) == (INVALID_REQUEST_REASON, port)
        ]

    row, *_ = wait_until(list_matching_rows, timeout_seconds=10)
    assert row["command"] is None
    assert "500 headers and 60 kB" in row["note"]


@pytest.mark.slow
@pytest.mark.parametrize(("count", "length"), [(510, 1), (5, 13_500)])
def test_http2_request_with_too_many_headers_fails_and_does_not_arrive(lab, box, count, length):
    program = f"""
        const session = require("http2").connect("https://inspected.test", {{
            maxSendHeaderBlockLength: 1 << 20,
        }});
        const value = "v".repeat({length});
        const fields = Array.from({{length: {count}}}, (_, n) => [`x-${{n}}`, value]);
        const report = (text) => {{ console.log(text); process.exit(); }};
        session.on("error", (error) => report(error.code));
        session.request(Object.fromEntries(fields))
            .on("error", (error) => report(error.code))
            .on("response", (headers) => report(headers[":status"]));
        setTimeout(report, 5000, "waited");"""
    get_arrivals = lab.record_arrivals()
    assert box.run("clide-enter", "node", "-e", program).stdout.startswith("ERR_HTTP2_")
    assert get_arrivals("request", box) == []
    wait_until(
        lambda: box.read_audit_events(name="inspected.test", reason=INVALID_REQUEST_REASON),
        timeout_seconds=10,
    )
    assert probes.run_curl(box, "--fail --http2 https://inspected.test").succeeded


@pytest.mark.slow
def test_lookup_returns_at_most_32_addresses_per_family(lab, box):
    # They are only looked up, and nothing is sent to them.
    ipv4_addresses = {str(lab.subnet[-2 - n]) for n in range(40)}
    ipv6_addresses = {str(lab.subnet6[4096 + n]) for n in range(40)}
    lab.set_dns_record("many.lab.test", *ipv4_addresses, *ipv6_addresses)
    resolved = set(probes.resolve_name(box, "many.lab.test"))
    assert (len(resolved & ipv4_addresses), len(resolved & ipv6_addresses), len(resolved)) == (
        32,
        32,
        64,
    )


@pytest.mark.slow
def test_container_log_rotation_drops_oldest_output(box):
    fill_command = "echo oldest; yes $(printf %08000d 0) | head -c 45M; echo; echo newest"
    assert box.run_as_root(f"({fill_command}) >/proc/1/fd/1").succeeded
    wait_until(lambda: b"newest" in box.container.logs(tail=20))
    retained_logs = box.run_compose("logs", "--no-log-prefix", "web").stdout
    assert "oldest" not in retained_logs
    assert 15_000_000 < len(retained_logs) <= 30_000_000
    for name in ("caddy", "checkpoints"):
        expected = box.container.attrs["HostConfig"]["LogConfig"]
        assert box.get_container(name).attrs["HostConfig"]["LogConfig"] == expected
