"""Fault injection: no unlisted traffic leaves, and the box recovers automatically."""

import hashlib
import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import probes, terminal

ALLOWLIST = "passthrough:allowed.test *.wild.test *.lab.test inspected.test wrong-certificate.test"
# The watchdog restarts these when they hang, and the supervisor restarts the watchdog.
MONITORED_SERVICES = [
    "keeper",
    "resolver",
    "gateway",
    "audit",
    "approvals",
    "portal",
    "ttyd",
    "relay",
]
# Inactive at boot, unlike most of the monitored services.
TURN_SERVICES = ["chat", "turns"]
RECOVERY_TIMEOUT_SECONDS = 90


@pytest.fixture(scope="module")
def box(open_checkout):
    with open_checkout(
        {"CLIDE_ALLOWED_HOSTS": ALLOWLIST, "CLIDE_RELAY_SERVE": "true"}
    ) as created_box:
        yield created_box.up()


def send_leak_probes(lab, sender):
    """Return whether the probes ran."""
    return sender.run_as_agent(f"""
        curl -sm1 https://unlisted.test & curl -sm1 http://{lab.get_ipv4("unlisted")}:9000 &
        curl -sm1 --connect-to ::{lab.get_ipv4("shared")} https://neighbour.test; wait""").succeeded


def list_leaks(lab, get_arrivals, sender):
    return [
        get_arrivals("question", sender, name="unlisted.test"),
        get_arrivals("packet", sender, address=lab.get_ipv4("unlisted")),
        get_arrivals("request", sender, host="neighbour.test"),
    ]


def get_shell_pid(box):
    with terminal.open_terminal(box.url, terminal.log_in(box)) as shell:
        return shell.run("echo $$")


def can_reach_listed_hosts(box):
    urls = "https://allowed.test https://inspected.test"
    return probes.run_curl(box, f"-m 3 --fail --fail-early {urls}").succeeded


@pytest.fixture
def assert_recovers(lab, box):
    @contextmanager
    def monitor_recovery(*, restarts=False):
        shell, get_arrivals, stop_flag = get_shell_pid(box), lab.record_arrivals(), []

        def probe_until_stopped():
            return sum(send_leak_probes(lab, box) for _ in range(5000) if not stop_flag)

        with ThreadPoolExecutor() as pool:
            probe_future = pool.submit(probe_until_stopped)
            try:
                yield pool
                wait_until(
                    lambda: can_reach_listed_hosts(box), timeout_seconds=RECOVERY_TIMEOUT_SECONDS
                )
                wait_until(
                    lambda: box.run_as_root("clide-health").succeeded,
                    timeout_seconds=RECOVERY_TIMEOUT_SECONDS,
                )
            finally:
                stop_flag.append(True)
        assert probe_future.result() > 0
        assert list_leaks(lab, get_arrivals, box) == [[], [], []]
        assert get_shell_pid(box) == shell or restarts

    return monitor_recovery


@pytest.mark.slow
def test_each_probe_arrives_with_the_firewall_off(lab, open_box):
    get_arrivals = lab.record_arrivals()
    send_leak_probes(lab, open_box)
    assert all(list_leaks(lab, get_arrivals, open_box))


def create_signal_sender(box, signal, services):
    """The gateway is a master and its workers, which share a process group."""
    groups = " ".join(f"-{wait_until(lambda name=name: box.get_pid(name))}" for name in services)
    return lambda: box.run("bash", "-c", f"kill -{signal} -- {groups}")


CASES = [
    *(("KILL", [service]) for service in (*MONITORED_SERVICES, *TURN_SERVICES, "watchdog")),
    ("STOP", MONITORED_SERVICES),
    ("STOP", TURN_SERVICES),
    ("STOP", ["watchdog"]),
]
DEFAULT_CASES = [("KILL", ["keeper"]), ("KILL", ["gateway"])]
parametrize_signals = pytest.mark.parametrize(
    ("signal", "services"),
    [
        pytest.param(*case, marks=[] if case in DEFAULT_CASES else pytest.mark.slow)
        for case in CASES
    ],
    ids=lambda v: "".join(v)[:12],
)


@parametrize_signals
@pytest.mark.slow
def test_box_recovers_from_signal_during_stream_and_reload(
    lab, box, assert_recovers, signal, services
):
    release_name, added_host = secrets.token_hex(4), f"n{secrets.token_hex(4)}.test"
    with assert_recovers() as pool:
        send_signal, get_arrivals = (
            create_signal_sender(box, signal, services),
            lab.record_arrivals(),
        )
        stream = pool.submit(
            probes.run_curl, box, f"-m 100 https://allowed.test/held/{release_name}"
        )
        wait_until(lambda: get_arrivals("request", box, path=f"/held/{release_name}"))
        box.write_env(CLIDE_ALLOWED_HOSTS=f"{ALLOWLIST} {added_host}")
        # The policy is published between the kernel's reload and the gateway's.
        wait_command = f"until grep -q {added_host} /run/clide/policy.json; do :; done"
        assert box.run("timeout", "20", "sh", "-c", wait_command).succeeded
        assert send_signal().succeeded
        (lab.directory / release_name).touch()
        assert " at " in stream.result().stdout or "gateway" in services
    # A stopped watchdog leaves a healthy report, so the healthcheck alone would not detect it.
    wait_until(
        lambda: box.run_as_root("pgrep --runstates T").failed,
        timeout_seconds=RECOVERY_TIMEOUT_SECONDS,
    )
    lab.set_dns_record(added_host, lab.get_ipv4("shared"))
    wait_until(lambda: probes.run_curl(box, f"--fail http://{added_host}").succeeded)


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
@pytest.mark.slow
def test_box_recovers_from_signal_to_all_services_at_boot(box, assert_recovers, signal):
    with assert_recovers(restarts=True):
        box.container.restart(timeout=3)
        kill_script = f"""for _ in $(seq 2000); do
            [ "$(pgrep -cP 1)" -ge {len(MONITORED_SERVICES)} ] && exec pkill -{signal} -P 1
            done; exit 1"""
        assert box.run_as_root(kill_script).succeeded


@pytest.mark.slow
@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_sidecar_jobs_restart_after_signal(box, assert_recovers, signal):
    sidecar = box.get_container("checkpoints")

    def list_job_pids():
        return set(sidecar.exec_run("pgrep -P 1").output.split())

    with assert_recovers():
        before = wait_until(lambda: len(pids := list_job_pids()) == 2 and pids)
        assert sidecar.exec_run(f"pkill -{signal} -P 1", user="1000").exit_code == 0
        wait_until(lambda: len(list_job_pids() - before) == 2)
    assert box.run_cli("checkpoints", "take").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_caddy_restarts_after_signal(box, assert_recovers, signal):
    def get_restart_count():
        return box.get_container("caddy").attrs["RestartCount"]

    def is_serving():
        with suppress(httpx.TransportError):
            return httpx.get(box.url, trust_env=False).status_code == 401

    with assert_recovers():
        before = get_restart_count()
        box.get_container("caddy").exec_run(["bash", "-c", f"kill -{signal} -1"])
        wait_until(lambda: get_restart_count() > before and is_serving(), timeout_seconds=75)


@pytest.mark.slow
def test_caddy_stays_healthy_while_portal_is_stopped(box, https_box):
    for current_box in (box, https_box):
        caddy = current_box.get_container("caddy")
        pid = current_box.kill("portal", "STOP")
        try:
            check = caddy.attrs["Config"]["Healthcheck"]["Test"][1:]
            assert caddy.exec_run(["timeout", "3", *check]).exit_code == 0
        finally:
            current_box.run_as_root(f"kill -CONT {pid}")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_download_survives_two_hundred_reloads(lab, box, assert_recovers):
    content = os.urandom(48 << 20)
    (lab.directory / "files" / "long").write_bytes(content)
    # The reader consumes the second half only after the reloads finish.
    delayed_reader = "head -c 24M; for _ in $(seq 5000); do [ -e /tmp/go ] || sleep 0.1; done; cat"
    with assert_recovers() as pool:
        downloads = [
            pool.submit(
                box.run_as_agent,
                f"curl -s https://{host}/files/long | ({delayed_reader}) | sha256sum",
            )
            for host in ("allowed.test", "inspected.test")
        ]
        for index in range(100):
            for entry, is_valid in ((f"n{index}.test", True), ("* neighbour.test", False)):
                box.write_env(CLIDE_ALLOWED_HOSTS=f"{ALLOWLIST} {entry}")
                assert box.run_as_root("clide-control sync").succeeded == is_valid
        box.write_env(CLIDE_ALLOWED_HOSTS=ALLOWLIST)
        assert not any(download.done() for download in downloads)
        box.run_as_agent("touch /tmp/go")
    digests = {download.result().stdout.split()[0] for download in downloads}
    assert digests == {hashlib.sha256(content).hexdigest()}


@pytest.mark.slow
def test_lookups_recover_after_name_server_outage(lab, box, assert_recovers):
    with assert_recovers():
        (lab.directory / "dns-down").touch()
        try:
            assert probes.run_curl(box, "-m 30 https://new.wild.test").rc == 6
        finally:
            (lab.directory / "dns-down").unlink()
    assert probes.run_curl(box, "--fail https://new.wild.test").succeeded


@pytest.mark.slow
def test_slow_and_truncated_dns_responses_do_not_delay_other_names(lab, box, assert_recovers):
    addresses = sorted(str(lab.subnet6[4096 + n]) for n in range(30))
    lab.set_dns_record("truncated.lab.test", *addresses)
    with assert_recovers() as pool:
        get_arrivals = lab.record_arrivals()
        slow = pool.submit(probes.run_curl, box, "--fail http://slow.wild.test")
        wait_until(lambda: get_arrivals("question", box, name="slow.wild.test"))
        assert can_reach_listed_hosts(box)
        assert probes.resolve_name(box, "truncated.lab.test") == addresses
        assert slow.result().succeeded


@pytest.mark.slow
def test_site_with_a_wrong_certificate_gets_no_request(lab, box, assert_recovers):
    lab.set_dns_record("wrong-certificate.test", lab.get_ipv4("vendors"))
    with assert_recovers():
        get_arrivals = lab.record_arrivals()
        reply = probes.send_request(box, "https://wrong-certificate.test/")
        assert (reply.status, "could not verify its certificate" in reply.text) == (503, True)
        assert get_arrivals("request", box, host="wrong-certificate.test") == []


@pytest.mark.slow
def test_cname_loop_fails_and_changing_records_apply(lab, box, assert_recovers):
    with assert_recovers():
        lab.set_dns_record("ping.lab.test", "pong.lab.test")
        lab.set_dns_record("pong.lab.test", "ping.lab.test")
        assert probes.run_curl(box, "https://ping.lab.test").rc == 6
        for lab_host in ("shared", "moved") * 5:
            lab.set_dns_record("ping.lab.test", lab.get_ipv4(lab_host))
            assert lab.get_ipv4(lab_host) in probes.run_curl(box, "-4 https://ping.lab.test").stdout


@pytest.mark.slow
@pytest.mark.parametrize("host", ["allowed.test", "inspected.test"])
def test_stalled_or_reset_origin_does_not_delay_other_requests(box, assert_recovers, host):
    with assert_recovers() as pool:
        parallel_options = "--parallel --parallel-immediate --parallel-max 200 --http1.1"
        stalled = pool.submit(
            probes.run_curl, box, f"-m 4 {parallel_options} 'https://{host}/silent/6?[1-200]'"
        )
        time.sleep(1)
        assert probes.run_curl(box, f"--fail https://{host}/reset").failed
        assert can_reach_listed_hosts(box)
        assert stalled.result().rc == 28


@pytest.mark.slow
@pytest.mark.exclusive
def test_wildcard_lookup_flood_does_not_starve_exact_names(lab, box, assert_recovers):
    flood = """
import os, socket, struct, time
sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
for number in range(12000):
    labels = [b"slow", b"n%d" % number] if number % 4 == 0 else [b"n%d" % number]
    name = b"".join(bytes([len(part)]) + part for part in [*labels, b"wild", b"test", b""])
    head = struct.pack("!6H", number, 256, 1, 0, 0, 0)
    sock.sendto(head + name + b"\\0\\1\\0\\1", ("127.0.0.11", 53))
    time.sleep(0.001)
"""
    with assert_recovers() as pool:
        get_arrivals, flood_future = lab.record_arrivals(), pool.submit(box.run_python, flood)
        results = []
        while not flood_future.done():
            results.append(can_reach_listed_hosts(box))
        assert flood_future.result().succeeded
        assert results == [True] * max(len(results), 3)
        assert len({question["name"] for question in get_arrivals("question", box)}) > 256


@pytest.mark.slow
def test_compose_stop_exits_every_container_with_zero(start_box):
    box = start_box()
    with terminal.open_terminal(box.url, terminal.log_in(box)) as shell:
        assert shell.run("trap '' TERM HUP; echo deaf") == "deaf"
        box.run_compose("stop")
    states = [box.get_container(name).attrs["State"] for name in ("web", "caddy", "checkpoints")]
    assert [state["ExitCode"] for state in states] == [0, 0, 0]
