"""Denials are reported with their cause, and only the operator can allow them."""

import json
import shlex
import subprocess

import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import probes
from tests.lab.box import CLI


def list_blocked_rows(box, name):
    listing = json.loads(box.run_as_agent("clide blocked --json").stdout)
    return [row for row in listing["blocked"] if row["name"] == name]


def list_pending_requests(box):
    return json.loads(box.run_cli("approve", "--json").stdout)["requests"]


def start_request(box, *arguments):
    command = ["docker", "exec", box.container.name, "clide-enter", "clide", "request", *arguments]
    request_process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    return request_process, request_process.stderr.readline().partition("approve ")[2][:8]


@pytest.fixture(scope="module")
def search_list_box(lab, open_checkout):
    lab.set_dns_record("needed.lab.test", lab.get_ipv4("shared"), lab.get_ipv6("shared"))
    lab.set_dns_record("asked.lab.test", lab.get_ipv4("shared"))
    env = {"CLIDE_ALLOWED_HOSTS": "allowed.test db.test:5432 GET:inspected.test/v1/* !gone.test"}
    with open_checkout(env, {"dns_search": ["corp.test", "branch.test"]}) as created_box:
        yield created_box.up("web")


def test_blocked_lists_denials_with_fix_and_omits_origin_401(lab, search_list_box):
    """The fix also preserves the terminal session, and the agent cannot apply it."""
    session = search_list_box.get_pid("ttyd")
    assert probes.send_request(search_list_box, "https://inspected.test/v1/x").status == 200
    assert probes.send_request(search_list_box, "http://allowed.test/echo/status/401").status == 401
    for _ in range(2):
        # curl exits 6 for an unresolved name, and 28 for a timeout.
        assert search_list_box.run_as_agent("curl -s -m 1 https://needed.lab.test").rc == 6
    assert (
        probes.send_packet(
            search_list_box, probes.resolve_name(search_list_box, "db.test")[0], 6379
        )
        == "ECONNREFUSED"
    )
    wait_until(lambda: list_blocked_rows(search_list_box, "db.test"))

    rows = json.loads(search_list_box.run_cli("blocked", "--json").stdout)["blocked"]
    assert [(r["name"], r["port"], r["count"], r["command"]) for r in rows] == [
        ("needed.lab.test", None, 2, "clide allow needed.lab.test"),
        ("db.test", 6379, 1, "clide allow db.test:6379"),
    ]
    assert search_list_box.read_audit_events(name="needed.lab.test.corp.test")
    assert "clide allow db.test:6379" in search_list_box.run_cli("blocked").stdout

    assert "on the host" in search_list_box.run_as_agent(rows[0]["command"]).stderr
    assert probes.run_curl(search_list_box, "https://needed.lab.test").failed
    assert search_list_box.run_cli(*shlex.split(rows[0]["command"])[1:]).returncode == 0
    assert probes.run_curl(search_list_box, "https://needed.lab.test").succeeded
    assert "needed" not in search_list_box.run_as_agent("clide blocked").stdout
    assert search_list_box.get_pid("ttyd") == session


def test_approve_grants_only_the_displayed_entry(search_list_box):
    reason = "docs\x1b[2J\r\n0badc0de  safe.test \u202e"
    request_process, request_id = start_request(
        search_list_box, "https://ASKED.lab.test./x", "--reason", reason
    )
    with request_process:
        output = search_list_box.run_cli("approve").stdout
        assert output.startswith(f"{request_id}  asked.lab.test  ")
        assert output.splitlines()[1:] == [r"    agent> docs\x1b[2J\r\n0badc0de  safe.test \u202e"]
        assert search_list_box.run_as_agent("test -w /run/clide/answering.sock").failed
        assert probes.run_curl(search_list_box, "https://asked.lab.test").failed
        (entry,) = [
            r["entry"]
            for r in json.loads(search_list_box.run_cli("approve", "--json").stdout)["requests"]
            if r["id"] == request_id
        ]
        for entry_arguments in ([], ["another.test"]):
            assert (
                f"is for {entry}"
                in search_list_box.run_cli("approve", request_id, *entry_arguments).stderr
            )
        assert search_list_box.run_cli("approve", request_id, entry, "--for", "30m").returncode == 0
        assert (request_process.stdout.read(), request_process.wait()) == (
            "asked.lab.test is allowed for 30m.\n",
            0,
        )
    assert probes.run_curl(search_list_box, "https://asked.lab.test").succeeded
    entries = json.loads(search_list_box.run_as_root("clide-control status").stdout)["entries"]
    (grant,) = (entry for entry in entries if entry["origin"] == "grant")
    assert (grant["entry"], bool(grant["expires"])) == ("asked.lab.test", True)


def test_log_omits_query_and_credentials_and_supports_filters(search_list_box):
    probes.send_request(
        search_list_box, "https://inspected.test/v2/a;sid=hush?token=hush", "Cookie: hush"
    )
    probes.send_request(search_list_box, "http://allowed.test/", "Host: me@allowed.test?token=hush")
    probes.send_request(search_list_box, "https://inspected.test/v2/b%3Ftoken=hush", method="POST")
    wait_until(lambda: search_list_box.read_audit_events(method="POST"))
    assert (
        "hush"
        not in json.dumps(search_list_box.read_audit_events())
        + search_list_box.run_as_agent("clide blocked --json").stdout
    )
    lines = search_list_box.run_cli("log", "--refused", "--host", "inspected.*").stdout.splitlines()
    assert [line.partition("  ")[2] for line in lines] == [
        'web refused: "inspected.test" port 443 "GET /v2/a…": request not listed',
        'web refused: "inspected.test" port 443 "POST /v2/b…": request not listed',
    ]


def test_explain_reports_active_policy_decision(search_list_box):
    allowed = search_list_box.run_cli("explain", "https://inspected.test/v1/x?q=1")
    assert allowed.returncode == 0
    assert "by GET:inspected.test/v1/*, from CLIDE_ALLOWED_HOSTS" in allowed.stdout
    denied = search_list_box.run_cli(
        "explain", "-X", "put", "https://inspected.test/v1/x", "--json"
    )
    assert denied.returncode == 3
    assert json.loads(denied.stdout)["command"] == "clide allow PUT:inspected.test/v1/x"


@pytest.mark.slow
def test_request_persists_after_timeout_and_can_be_declined_or_granted_permanently(search_list_box):
    assert search_list_box.run_as_agent("clide request no.test --reason why --wait 1s").rc == 75
    (request,) = list_pending_requests(search_list_box)
    request_process, request_id = start_request(
        search_list_box, "no.test", "--reason", "another reason"
    )
    with request_process:
        assert (request_id, list_pending_requests(search_list_box)) == (request["id"], [request])
        assert (
            search_list_box.run_cli("approve", request_id, "--decline").stdout
            == "no.test is declined.\n"
        )
        assert ("declined" in request_process.stderr.read(), request_process.wait()) == (True, 1)
    assert "No request" in search_list_box.run_cli("approve", request_id).stderr
    assert (
        "!gone.test" in search_list_box.run_as_agent("clide request gone.test --reason why").stderr
    )
    assert (
        "already" in search_list_box.run_as_agent("clide request allowed.test --reason why").stdout
    )
    request_process, request_id = start_request(search_list_box, "db.test:5433", "--reason", "why")
    with request_process:
        assert (
            search_list_box.run_cli("approve", request_id, "db.test:5433", "--always").returncode
            == 0
        )
        assert request_process.stdout.read() == "db.test:5433 is allowed permanently.\n"
    request_process, _ = start_request(search_list_box, "db.test:5434", "--reason", "why")
    with request_process:
        assert search_list_box.run_cli("allow", "db.test:5434").returncode == 0
        assert request_process.stdout.read() == "db.test:5434 is now allowed.\n"
    verdicts = [
        event["verdict"]
        for event in search_list_box.read_audit_events(event="request", entry="no.test")
    ]
    assert verdicts == ["asked", "declined"]


@pytest.mark.slow
def test_log_follow_streams_events_and_stops_its_reader(search_list_box):
    command = [*CLI, "log", "-f", "-n", "1", "--json", "--host", "followed*.test"]
    probes.resolve_name(search_list_box, "followed1.test")
    with subprocess.Popen(
        command, env=search_list_box.cli_environment, stdout=subprocess.PIPE
    ) as log:
        try:
            assert b"followed1" in log.stdout.readline()
            probes.resolve_name(search_list_box, "followed2.test")
            assert any(b"followed2" in line for line in log.stdout)
        finally:
            log.kill()
    wait_until(
        lambda: search_list_box.run_as_root("pgrep -f 'read-audit-lo[g]'").failed,
        timeout_seconds=5,
    )


@pytest.mark.slow
def test_blocked_summary_survives_flood_and_restart(lab, search_list_box):
    probes.send_packet(search_list_box, lab.gateway, 5999)
    search_list_box.run_python(
        "import socket, contextlib\n"
        "for n in range(2000):\n"
        "    with contextlib.suppress(OSError): socket.gethostbyname(f'{n}.flood.test.')"
    )
    probes.resolve_name(search_list_box, "after.test")
    wait_until(lambda: list_blocked_rows(search_list_box, "after.test"))
    search_list_box.run_compose("restart", "web")
    search_list_box.wait_until_healthy()
    output = search_list_box.run_cli("blocked", "--all").stdout
    assert "clide allow after.test" in output
    assert "clide allow host.docker.internal:5999" in output
    assert output.count("clide allow") < 50


@pytest.mark.slow
def test_nothing_is_blocked_with_the_firewall_off(open_box):
    assert open_box.run_cli("blocked").stdout == "Nothing is blocked.\n"
    assert "firewall is off" in open_box.run_cli("explain", "unlisted.test").stdout
    assert "already" in open_box.run_as_agent("clide request unlisted.test --reason why").stdout
