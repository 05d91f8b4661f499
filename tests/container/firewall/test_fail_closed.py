"""The firewall fails closed (invariant 3), and the healthcheck reports each failure."""

import io
import json
import tarfile

import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import probes
from tests.slow_cases import mark_slow_except

SERVICES = ["keeper", "resolver", "gateway", "audit", "approvals", "portal", "ttyd", "watchdog"]


@pytest.fixture(scope="module")
def disposable_box(open_checkout):
    with open_checkout({"CLIDE_ALLOWED_HOSTS": "allowed.test db.test:5432"}) as created_box:
        yield created_box.up("web")


def control_service(box, action, service):
    command = f"/opt/clide/venv/bin/supervisorctl -c /run/clide/supervisord.conf {action}"
    assert box.run_as_root(f"{command} box:{service}").succeeded


def create_leak_probe(lab):
    def send_probes(sender):
        probes.send_packet(sender, lab.get_ipv4("unlisted"), 443)
        probes.send_packet(sender, lab.get_ipv6("unlisted"), 9000)
        sender.run_as_agent(
            "curl -m 0.5 https://unlisted.test & "
            f"curl -m 0.5 --connect-to ::{lab.get_ipv4('shared')} https://neighbour.test; wait"
        )

    return send_probes


@pytest.mark.parametrize("service", ["keeper", "resolver", "gateway", "audit"])
def test_stopped_service_leaks_nothing(lab, disposable_box, assert_only_control_arrives, service):
    assert probes.run_curl(disposable_box, "--fail https://allowed.test").succeeded
    control_service(disposable_box, "stop", service)
    try:
        assert_only_control_arrives(create_leak_probe(lab), "packet", disposable_box)
    finally:
        control_service(disposable_box, "start", service)
    assert probes.run_curl(disposable_box, "--fail https://allowed.test").succeeded


@pytest.mark.parametrize("service", mark_slow_except(["keeper", "gateway", "ttyd"], SERVICES))
def test_killed_service_restarts_and_shell_survives(disposable_box, service):
    disposable_box.run_as_agent("tmux new-session -d -s kept")
    tmux_pid = disposable_box.run_as_agent("tmux display -p '#{pid}'").stdout
    killed_pid = disposable_box.kill(service)
    wait_until(lambda: disposable_box.get_pid(service) not in (0, killed_pid))
    assert probes.run_curl(disposable_box, "--fail https://allowed.test").succeeded
    disposable_box.wait_until_healthy()
    assert disposable_box.run_as_agent("tmux display -p '#{pid}'").stdout == tmux_pid != ""
    assert f"{service} ended (-9) and is being restarted" in disposable_box.read_logs()


def test_agent_cannot_bind_port_of_stopped_service(disposable_box):
    program = """
import socket
udp, tcp = socket.SOCK_DGRAM, socket.SOCK_STREAM
for kind, port in ((udp, 61053), (udp, 61054), (tcp, 61443)):
    sock = socket.socket(type=kind)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    try:
        sock.bind(("127.0.0.1", port))
    except OSError as error:
        print(error.strerror)
"""
    for service in ("resolver", "gateway"):
        control_service(disposable_box, "stop", service)
    errors = disposable_box.run_python(program).stdout.splitlines()
    for service in ("resolver", "gateway"):
        control_service(disposable_box, "start", service)
    assert errors == ["Address already in use"] * 3


def test_leased_address_survives_controller_restart(lab, disposable_box):
    probes.resolve_name(disposable_box, "db.test")
    killed_pid = disposable_box.kill("keeper")
    wait_until(lambda: disposable_box.get_pid("keeper") not in (0, killed_pid))
    # This lookup returns only after the new firewall controller has loaded.
    probes.resolve_name(disposable_box, "allowed.test")
    assert probes.exchange_bytes(disposable_box, lab.get_ipv4("database"), 5432) == b"hello\n"


@pytest.mark.slow
@pytest.mark.parametrize("service", SERVICES)
def test_hung_service_is_reported_and_restarted(disposable_box, service):
    disposable_box.wait_until_healthy()
    stopped_pid = disposable_box.kill(service, "STOP")
    wait_until(
        lambda: f"{service}: does not answer" in disposable_box.run_as_root("clide-health").stdout
    )
    wait_until(lambda: disposable_box.container.attrs["State"]["Health"]["Status"] == "unhealthy")
    wait_until(lambda: disposable_box.get_pid(service) not in (0, stopped_pid), timeout_seconds=45)
    disposable_box.wait_until_healthy()


@pytest.mark.parametrize(
    "change",
    [
        "iptables -I OUTPUT -j ACCEPT",
        pytest.param("ip6tables -F OUTPUT", marks=pytest.mark.slow),
        pytest.param("iptables -t nat -F CLIDE-LEASED-DIVERT", marks=pytest.mark.slow),
    ],
)
def test_modified_rules_are_reported_and_restored(
    lab, disposable_box, assert_only_control_arrives, change
):
    disposable_box.wait_until_healthy()
    probes.resolve_name(disposable_box, "allowed.test")
    assert disposable_box.run_as_root(change).succeeded
    wait_until(
        lambda: (
            "rules were changed from outside" in disposable_box.run_as_root("clide-health").stdout
        )
    )
    assert_only_control_arrives(create_leak_probe(lab), "packet", disposable_box)
    disposable_box.wait_until_healthy()


@pytest.mark.slow
def test_repeated_events_are_deduplicated_without_losing_others(lab, disposable_box):
    disposable_box.run_python(f"""
import contextlib, socket, time
sock = socket.socket(type=socket.SOCK_DGRAM)
for port in [7001] * 3000 + [7002]:
    with contextlib.suppress(OSError):
        sock.sendto(b"", ({lab.get_ipv4("unlisted")!r}, port))
    time.sleep(0.0001)
""")
    wait_until(
        lambda: (
            sum(event.get("count", 1) for event in disposable_box.read_audit_events(port=7001))
            == 3000
        )
    )
    assert len(disposable_box.read_audit_events(port=7001)) < 50
    assert disposable_box.read_audit_events(port=7002)


@pytest.mark.slow
def test_events_that_the_gateway_drops_are_counted(disposable_box):
    control_service(disposable_box, "stop", "audit")
    probes.run_curl(
        disposable_box, "-o /dev/null -X PUT 'https://api.github.com/gists/[1-8000]' >/dev/null"
    )
    control_service(disposable_box, "start", "audit")
    wait_until(lambda: disposable_box.read_audit_events(event="lost"))


@pytest.mark.slow
def test_full_disk_leaks_nothing_and_records_lost_events(
    lab, create_box, assert_only_control_arrives
):
    state = {"type": "tmpfs", "target": "/var/lib/clide", "tmpfs": {"size": 65536}}
    box = create_box({"CLIDE_ALLOWED_HOSTS": "allowed.test"}, {"volumes": [state]}).up("web")
    assert "No space" in box.run_as_root("cat /dev/zero >/var/lib/clide/filler").stderr
    assert_only_control_arrives(create_leak_probe(lab), "packet", box)
    wait_until(
        lambda: "cannot write the audit log: No space" in box.run_as_root("clide-health").stdout
    )
    box.run_as_root("rm /var/lib/clide/filler")
    box.wait_until_healthy()
    assert box.read_audit_events(event="lost")[0]["count"] >= 3


def create_failing_iptables_mounts(tmp_path, *, commands=(), feature=None):
    """Return mounts that make `commands` fail: always, or only for rules that use `feature`."""
    mounts = []
    for backend in ("nft", "legacy"):
        wrapper = tmp_path / backend
        real_binary = f"/usr/sbin/xtables-{backend}-multi"
        wrapper.write_text(f"""#!/bin/bash
name=${{0##*/}} rules=$(cat)
if [[ " {" ".join(commands)} " == *" ${{name%-*}} "* && $rules == *"{feature or ""}"* ]]; then
    echo "{feature or "table"} is not supported" >&2; exit 1
fi
exec -a "$name" /tmp/{backend} "$@" <<<"$rules"
""")
        wrapper.chmod(0o755)
        mounts.append(f"{wrapper}:{real_binary}:ro")
    return mounts


@pytest.fixture
def create_box_without_kernel_feature(box, create_box, tmp_path):
    def create_limited_box(**missing):
        volumes = create_failing_iptables_mounts(tmp_path, **missing)
        for backend in ("nft", "legacy"):
            real_binary = tmp_path / f"real-{backend}"
            with tarfile.open(
                fileobj=io.BytesIO(
                    b"".join(box.container.get_archive(f"/usr/sbin/xtables-{backend}-multi")[0])
                )
            ) as archive:
                real_binary.write_bytes(archive.extractfile(archive.next()).read())
            real_binary.chmod(0o755)
            volumes.append(f"{real_binary}:/tmp/{backend}:ro")
        return create_box({"CLIDE_ALLOWED_HOSTS": "allowed.test"}, {"volumes": volumes})

    return create_limited_box


IPV4_COMMANDS = ["iptables-nft", "iptables-legacy"]
IPV6_COMMANDS = ["ip6tables-nft", "ip6tables-legacy"]


@pytest.mark.parametrize(
    ("missing", "backend", "expected_log_text"),
    [
        ({"commands": ["iptables-nft", "ip6tables-nft"]}, "legacy", "starting"),
        (
            {"commands": IPV4_COMMANDS + IPV6_COMMANDS, "feature": "NFLOG"},
            "nft",
            "counted but not logged",
        ),
        ({"commands": IPV6_COMMANDS, "feature": "TPROXY"}, "nft", "IPv6 is denied"),
    ],
    ids=["nftables", "NFLOG", "TPROXY"],
)
@pytest.mark.slow
def test_firewall_is_enforced_without_kernel_feature(
    lab,
    create_box_without_kernel_feature,
    assert_only_control_arrives,
    missing,
    backend,
    expected_log_text,
):
    box = create_box_without_kernel_feature(**missing).up("web")
    parametrize_families = json.loads(box.run_as_root("cat /run/clide/kernel.json").stdout)[
        "families"
    ]
    assert [family["backend"] for family in parametrize_families] == [backend] * 2
    assert expected_log_text in box.read_logs()
    assert_only_control_arrives(create_leak_probe(lab), "packet", box)
    assert probes.run_curl(box, "--fail https://allowed.test").succeeded


@pytest.mark.parametrize(
    ("missing", "cause"),
    [
        ({"commands": IPV4_COMMANDS}, "Neither nft nor legacy iptables works"),
        ({"commands": IPV4_COMMANDS, "feature": "owner"}, "owner is not supported"),
        ({"commands": IPV6_COMMANDS}, "IPv6 is on and cannot be filtered"),
    ],
    ids=["iptables", "owner", "ip6tables"],
)
def test_box_does_not_start_without_required_kernel_feature(
    create_box_without_kernel_feature, missing, cause
):
    assert cause in create_box_without_kernel_feature(**missing).get_startup_error()
