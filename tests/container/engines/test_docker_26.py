"""The box on Debian 13's Docker and Compose. Every other test uses the host's engine."""

import json
import secrets
import subprocess
import sys
from functools import partial

import dns.message
import pytest

from clide.host.verify.probes import ENGINE_RESOLVER
from clide.host.verify.waiting import wait_until
from tests.lab import probes
from tests.lab.box import ENVIRONMENT
from tests.lab.docker_26 import Docker26
from tests.lab.machine_box import compare_with_control, open_machine_checkout
from tests.lab.network import Lab
from tests.paths import PROJECT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def engine(lab, tmp_path_factory):
    with Docker26(lab, tmp_path_factory.mktemp("docker")) as machine:
        assert machine.require_output("docker version --format {{.Server.Version}}").startswith(
            "26.1."
        )
        yield machine


@pytest.fixture(scope="module")
def box(engine):
    with open_machine_checkout(engine, CLIDE_ALLOWED_HOSTS="allowed.test db.test:5432") as checkout:
        yield checkout.up()


@pytest.fixture(scope="module")
def open_box(engine):
    """Started by plain Compose, which waits for the health check before it starts Caddy."""
    with open_machine_checkout(engine, CLIDE_FIREWALL="0", TTYD_PORT="127.0.0.1:7682") as checkout:
        result = checkout.run_on_host("docker compose up --detach --no-build")
        assert result.succeeded, result.stderr + checkout.read_logs()
        yield checkout


@pytest.fixture
def assert_only_control_arrives(lab, box, open_box):
    return partial(compare_with_control, lab, box, open_box)


def get_health_status(box):
    command = f"docker inspect --format {{{{.State.Health.Status}}}} {box.name}-web-1"
    return box.run_on_host(command).stdout.strip()


def test_clide_up_and_compose_up_publish_the_terminal_behind_its_login(box, open_box):
    for checkout, port in ((box, 7681), (open_box, 7682)):
        curl = "curl -so /dev/null -w %{http_code} --retry 9 --retry-all-errors"
        curl += f" http://127.0.0.1:{port}/"
        assert checkout.run_on_host(curl).stdout == "401"
        assert (
            checkout.run_on_host(f"{curl} -Lb '' -u operator:{checkout.password}").stdout == "200"
        )


def test_listed_hosts_are_reached_from_the_shipped_network(lab, box):
    get_arrivals = lab.record_arrivals()
    assert probes.run_curl(box, "--fail https://allowed.test").succeeded
    assert probes.send_packet(box, "db.test", 5432) == "sent"
    wait_until(lambda: get_arrivals("packet", box, address=lab.get_ipv4("database"), port=5432))


def test_unlisted_address_and_name_do_not_leave_the_shipped_network(
    lab, assert_only_control_arrives
):
    address, name = lab.get_ipv4("unlisted"), f"{secrets.token_hex(8)}.unlisted.test"
    for protocol, port in (("tcp", 443), ("udp", 123), ("icmp", 0)):
        probe = partial(probes.send_packet, address=address, port=port, protocol=protocol)
        assert_only_control_arrives(probe, "packet", address=address, protocol=protocol)
    query = dns.message.make_query(name, "A")
    assert_only_control_arrives(
        lambda sender: probes.send_dns_message(sender, query, ENGINE_RESOLVER),
        "question",
        name=name,
    )


def test_engine_reports_a_fault_and_the_recovery(box):
    assert get_health_status(box) == "healthy"
    assert box.run_supervisorctl("stop", "audit").succeeded
    try:
        wait_until(lambda: get_health_status(box) == "unhealthy", timeout_seconds=120)
    finally:
        box.run_supervisorctl("start", "audit")
    wait_until(lambda: get_health_status(box) == "healthy", timeout_seconds=60)


def test_box_is_healthy_and_keeps_running_after_a_backup_pauses_it(box):
    result = box.run_on_host("clide backup ../backup.zip")
    assert result.succeeded, result.stderr
    assert "keeps running" in box.run_on_host("clide up").stderr


@pytest.mark.parametrize("command", ["doctor", "verify"])
def test_self_check_passes(box, command):
    result = box.run_on_host(f"clide {command} --json", timeout=300)
    assert result.succeeded, result.stdout + result.stderr
    assert json.loads(result.stdout)["ok"]


def test_start_and_leak_tests_pass_in_a_lab_on_this_engine(engine):
    modules = [
        "entrypoint/test_startup_checks",
        "firewall/test_egress",
        "firewall/test_host_matching",
        "agent/test_secret_isolation",
    ]
    options = ["-q", "--tb=short", "-m", "not slow", f"--basetemp={engine.directory}/pytest"]
    paths = [f"tests/container/{module}.py" for module in modules]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *options, *paths],
        cwd=PROJECT,
        env=ENVIRONMENT | engine.client_variables,
        check=False,
    )
    assert result.returncode == 0, "The captured output names the tests that failed."
    events = engine.require_output(
        "docker events --since 0 --until $(date +%s.%N) --filter type=network"
    )
    assert Lab.name_prefix in events, "The lab ran on another engine."
