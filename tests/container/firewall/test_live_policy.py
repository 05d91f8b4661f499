"""Edits and grants apply while the box runs, and an invalid edit changes nothing."""

import json
import secrets
import shlex
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import probes

BASE_ALLOWLIST = (
    "allowed.test passthrough:*.wild.test db.test:5432 db.test:5433 GET:inspected.test/held/*"
)


@pytest.fixture(scope="module")
def shared_box(open_checkout):
    with open_checkout({"CLIDE_ALLOWED_HOSTS": BASE_ALLOWLIST}) as created_box:
        yield created_box.up("web"), dict(created_box.env)


@pytest.fixture
def live_box(shared_box):
    box, initial_env = shared_box
    yield box
    box.env = dict(initial_env)
    apply_edit(box)


def run_control(box, *arguments):
    return json.loads(box.run_as_root(shlex.join(["clide-control", *arguments])).stdout)


def apply_edit(box, **changes):
    box.write_env(**changes)
    status = run_control(box, "sync")
    assert "error" not in status, status
    return status


def can_reach(box, url):
    return probes.run_curl(box, f"--fail {url}").succeeded


@pytest.mark.parametrize("save_method", ["in place", "by rename"])
def test_saving_env_file_applies_it_without_a_command(live_box, save_method):
    file = live_box.directory / ".env"
    for hosts, expected in ((f"{BASE_ALLOWLIST} unlisted.test", True), (BASE_ALLOWLIST, False)):
        text = file.read_text().replace(" unlisted.test", "").replace(BASE_ALLOWLIST, hosts)
        target = file if save_method == "in place" else live_box.directory / "draft"
        target.write_text(text)
        target.replace(file)
        wait_until(
            lambda expected=expected: can_reach(live_box, "https://unlisted.test") == expected,
            timeout_seconds=10,
        )


def test_key_is_added_changed_and_removed(lab, live_box, assert_request_delivered):
    request = ("https://api.github.com/user", "Authorization: Bearer $GH_TOKEN")
    for key in ("canary-first", "canary-second"):
        status = apply_edit(live_box, GH_TOKEN=key)
        assert (
            assert_request_delivered(*request, sender=live_box)["headers"]["authorization"]
            == f"Bearer {key}"
        )
        assert key not in json.dumps(status)
    assert live_box.run_as_agent(probes.SEARCH_FOR_CANARY).stdout == ""
    apply_edit(live_box, GH_TOKEN=None)
    assert "no key is set" in probes.send_request(live_box, *request).text


@pytest.mark.slow
def test_existing_shell_uses_token_added_later(lab, live_box):
    live_box.run_as_agent("export -p >/tmp/older-shell")
    apply_edit(live_box, CLAUDE_CODE_OAUTH_TOKEN="sk-ant-oat01-canary-added")
    get_arrivals = lab.record_arrivals()
    live_box.run_as_agent("env -i bash -c '. /tmp/older-shell; claude -p hello </dev/null'")
    (authorization,) = {
        r["headers"].get("authorization") for r in get_arrivals("request", live_box, method="POST")
    }
    assert authorization == "Bearer sk-ant-oat01-canary-added"


def test_entry_removal_closes_only_its_streams(lab, live_box):
    """All names under the wildcard share one address, so only the gateway can distinguish them."""
    release_name = secrets.token_hex(4)
    retained_urls = ["https://a.wild.test", "http://a.wild.test", "https://api.github.com/echo"]
    removed_urls = ["https://b.wild.test", "http://b.wild.test", "https://inspected.test"]
    get_arrivals = lab.record_arrivals()
    with ThreadPoolExecutor(8) as pool:
        streams = {
            url: pool.submit(probes.run_curl, live_box, f"{url}/held/{release_name}")
            for url in retained_urls + removed_urls
        }
        wait_until(lambda: len(get_arrivals("request", live_box)) == len(streams))
        # This reload leaves the streams on an old worker.
        apply_edit(live_box, CLIDE_ALLOWED_HOSTS=f"{BASE_ALLOWLIST} unlisted.test")
        apply_edit(
            live_box,
            CLIDE_ALLOWED_HOSTS=BASE_ALLOWLIST.replace("/held/", "/other/") + " !b.wild.test",
        )
        wait_until(lambda: all(streams[url].done() for url in removed_urls), timeout_seconds=5)
        (lab.directory / release_name).touch()
    assert [
        url for url, stream in streams.items() if " at " in stream.result().stdout
    ] == retained_urls


@pytest.mark.parametrize("family", ["v4", "v6"])
@pytest.mark.slow
def test_entry_removal_closes_only_its_direct_connection(lab, live_box, family):
    probes.resolve_name(live_box, "db.test")
    program = f"""
import os, socket, time
address = {getattr(lab, f"get_ip{family}")("database")!r}
# The second comes from the port that the portal has when the image runs alone.
socks = [socket.create_connection((address, 5432), 5)]
socks += [socket.create_connection((address, 5433), 5, source_address=("", 7681))]
[sock.recv(99) for sock in socks]
open("/tmp/{family}", "w").close()
deadline = time.monotonic() + 20
while os.path.exists("/tmp/{family}") and time.monotonic() < deadline:
    time.sleep(0.02)
for sock in socks:
    try:
        sock.send(b"echo")
        print(sock.recv(99).decode())
    except ConnectionError:
        print("closed")
"""
    with ThreadPoolExecutor() as pool:
        client_future = pool.submit(live_box.run_python, program)
        wait_until(lambda: live_box.host.file(f"/tmp/{family}").exists)
        apply_edit(live_box, CLIDE_ALLOWED_HOSTS=BASE_ALLOWLIST.replace("db.test:5433", ""))
        live_box.run_as_agent(f"rm /tmp/{family}")
    assert client_future.result().stdout.split() == ["echo", "closed"]


@pytest.mark.parametrize("port", [443, 80])
@pytest.mark.slow
def test_connection_opened_before_removal_is_not_forwarded(lab, live_box, port):
    probes.resolve_name(live_box, "a.wild.test")
    http_request = b"GET / HTTP/1.1\r\nHost: b.wild.test\r\n\r\n"
    payload = probes.build_client_hello(b"b.wild.test") if port == 443 else http_request
    program = f"""
import contextlib, os, socket, time
sock = socket.create_connection(({lab.get_ipv4("shared")!r}, {port}), 5)
sock.send({payload[:4]!r})
open("/tmp/waiting", "w").close()
deadline = time.monotonic() + 8
while os.path.exists("/tmp/waiting") and time.monotonic() < deadline:
    time.sleep(0.02)
with contextlib.suppress(ConnectionError):
    sock.send({payload[4:]!r})
    sock.recv(99)
"""
    for removal, expected in (("unlisted.test", 1), (f"!b.wild.test:{port}", 0)):
        get_arrivals = lab.record_arrivals()
        with ThreadPoolExecutor() as pool:
            pool.submit(live_box.run_python, program)
            wait_until(lambda: live_box.host.file("/tmp/waiting").exists)
            apply_edit(live_box, CLIDE_ALLOWED_HOSTS=f"{BASE_ALLOWLIST} unlisted.test {removal}")
            live_box.run_as_agent("rm /tmp/waiting")
        assert len(get_arrivals("packet", live_box, port=port)) == expected


@pytest.mark.slow
def test_frequently_reloaded_gateway_is_not_reported_as_hung(live_box):
    reload_program = """
import time
from firewall.gateway import master_cli
deadline = time.monotonic() + 25
while time.monotonic() < deadline:
    master_cli.reload_gateway()
    time.sleep(0.01)
"""
    before = live_box.get_pid("gateway")
    result = live_box.run("/opt/clide/venv/bin/python", "-I", "-c", reload_program)
    assert (result.stderr, live_box.get_pid("gateway")) == ("", before)


@pytest.mark.slow
def test_hung_old_worker_does_not_delay_removal(lab, live_box):
    get_arrivals = lab.record_arrivals()
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(
            probes.run_curl, live_box, "--max-time 20 https://a.wild.test/held/never"
        )
        wait_until(lambda: get_arrivals("request", live_box))
        worker = live_box.run_as_root(f"pgrep -nP {live_box.get_pid('gateway')}").stdout.strip()
        apply_edit(live_box, CLIDE_ALLOWED_HOSTS=f"{BASE_ALLOWLIST} unlisted.test")
        live_box.run_as_root(f"kill -STOP {worker}")
        apply_edit(live_box, CLIDE_ALLOWED_HOSTS="allowed.test")
        wait_until(stream.done, timeout_seconds=5)
    assert can_reach(live_box, "https://allowed.test")


def test_invalid_edit_keeps_last_valid_policy_and_reports_error(live_box):
    live_box.write_env(CLIDE_ALLOWED_HOSTS="unlisted.test *.com")
    expected_error = '"*.com" would open every .com site'
    wait_until(lambda: expected_error in live_box.run_as_root("clide-health").stdout)
    assert expected_error in live_box.read_logs()
    assert expected_error in run_control(live_box, "status")["problem"]
    assert can_reach(live_box, "https://allowed.test")
    assert not can_reach(live_box, "https://unlisted.test")
    assert apply_edit(live_box, CLIDE_ALLOWED_HOSTS=BASE_ALLOWLIST)["problem"] is None


def test_partially_written_file_is_not_applied(live_box):
    file = live_box.directory / ".env"
    head = file.read_text().replace(f"CLIDE_ALLOWED_HOSTS='{BASE_ALLOWLIST}'\n", "")
    before = live_box.read_logs().count("are active")
    with file.open("w") as writer:
        writer.write(f"{head}CLIDE_ALLOWED_HOSTS=unlisted.test,allowed.test")
        writer.flush()
        time.sleep(1)  # The delay is the test input.
        assert live_box.read_logs().count("are active") == before
        writer.write(",!unlisted.test\n")
    wait_until(lambda: live_box.read_logs().count("are active") > before)
    assert not can_reach(live_box, "https://unlisted.test")


def test_restart_only_setting_is_reported_and_not_applied(live_box):
    status = apply_edit(live_box, CLIDE_FIREWALL="0", TTYD_BASE_PATH="/a", CLIDE_MODE="plan")
    assert (status["restart_needed"], status["firewall"]) == (
        ["TTYD_BASE_PATH", "CLIDE_FIREWALL"],
        True,
    )
    assert "at the next restart: TTYD_BASE_PATH, CLIDE_FIREWALL" in live_box.read_logs()
    assert not can_reach(live_box, "https://unlisted.test")
    assert live_box.run_as_agent("echo $CLIDE_MODE").stdout == "plan\n"


def test_timed_grant_expires_while_file_is_invalid(live_box):
    live_box.write_env(CLIDE_ALLOWED_HOSTS="*")
    assert "error" in run_control(live_box, "sync")
    (grant,) = [
        e for e in run_control(live_box, "grant", "Unlisted.test.", "2")["entries"] if e["expires"]
    ]
    assert (grant["entry"], grant["origin"]) == ("unlisted.test", "grant")
    assert can_reach(live_box, "https://unlisted.test")
    wait_until(lambda: not can_reach(live_box, "https://unlisted.test"))
    assert can_reach(live_box, "https://allowed.test")


def test_agent_cannot_grant(live_box):
    assert live_box.run_as_agent("clide-control grant unlisted.test 0").failed
    connect = "import socket; socket.socket(socket.AF_UNIX).connect('/run/clide/control.sock')"
    assert "PermissionError" in live_box.run_python(connect).stderr
    assert live_box.run_as_agent("touch /var/lib/clide/grants.json").failed
    assert not can_reach(live_box, "https://unlisted.test")


@pytest.mark.slow
def test_grant_survives_a_restart_until_it_is_revoked(live_box):
    run_control(live_box, "grant", "unlisted.test", "0")
    run_control(live_box, "grant", "!allowed.test", "0")
    live_box.run_compose("restart", "web")
    live_box.wait_until_healthy()
    assert can_reach(live_box, "https://unlisted.test")
    assert not can_reach(live_box, "https://allowed.test")
    revoked = [
        run_control(live_box, "revoke", e)["revoked"]
        for e in ("unlisted.test", "!allowed.test", "a.test")
    ]
    assert revoked == [True, True, False]
    assert not can_reach(live_box, "https://unlisted.test")


@pytest.mark.parametrize("round_count", [3, 40])
@pytest.mark.slow
def test_no_leak_or_failure_during_reloads_and_killed_firewall_services(lab, live_box, round_count):
    probes.resolve_name(live_box, "allowed.test")
    probe_script = f"""touch /tmp/probing; for _ in $(seq 5000); do [ -e /tmp/probing ] || break
        curl -sm1 https://unlisted.test http://{lab.get_ipv4("unlisted")}:9000
        curl -fsm1 --connect-to ::{lab.get_ipv4("shared")} https://neighbour.test
        out=$(curl -fsSm5 https://allowed.test 2>&1) || [ -e /tmp/killing ] || echo "failed: $out"
    done"""
    get_arrivals = lab.record_arrivals()
    with ThreadPoolExecutor() as pool:
        probe_future = pool.submit(live_box.run_as_agent, probe_script)
        hosts = BASE_ALLOWLIST
        for index in range(round_count):
            hosts += f" n{index}.test"
            apply_edit(live_box, CLIDE_ALLOWED_HOSTS=hosts)
            live_box.write_env(CLIDE_ALLOWED_HOSTS="* neighbour.test")
            assert "error" in run_control(live_box, "sync")
        live_box.run_as_agent("touch /tmp/killing")
        live_box.kill("gateway")
        live_box.kill("keeper")
        live_box.write_env(CLIDE_ALLOWED_HOSTS="ported.test")
        wait_until(lambda: can_reach(live_box, "https://ported.test"))
        live_box.run_as_agent("rm /tmp/probing")
    live_box.run_as_agent("rm /tmp/killing")
    assert probe_future.result().stdout == "", live_box.read_logs()[-2000:]
    assert live_box.read_audit_events(event="lost") == []
    assert "WARNING" not in live_box.read_logs()
    assert {r["host"] for r in get_arrivals("request", live_box)} == {"allowed.test", "ported.test"}
    assert get_arrivals("packet", live_box, address=lab.get_ipv4("unlisted")) == []
    assert get_arrivals("question", live_box, name="unlisted.test") == []
