"""The shipped compose.yaml and `clide` on Podman, through its Docker-compatible socket."""

import json
import secrets
from functools import partial

import dns.message
import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import probes
from tests.lab.machine_box import compare_with_control, open_machine_checkout
from tests.lab.podman import Podman

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
PYTHON = "/opt/clide/venv/bin/python -B"


@pytest.fixture(scope="module", params=["rootful", "rootless"])
def podman(request, lab, tmp_path_factory):
    directory = tmp_path_factory.mktemp("podman")
    with Podman(lab, directory, rootless=request.param == "rootless") as engine:
        yield engine


@pytest.fixture(scope="module")
def box(podman):
    env = {"CLIDE_ALLOWED_HOSTS": "allowed.test db.test:5432", "GH_TOKEN": "github_pat_canary"}
    with open_machine_checkout(podman, **env) as created_box:
        yield created_box.up()


@pytest.fixture(scope="module")
def open_box(podman):
    with open_machine_checkout(
        podman, CLIDE_FIREWALL="0", TTYD_PORT="127.0.0.1:7682"
    ) as created_box:
        yield created_box.up()


@pytest.fixture
def assert_only_control_arrives(lab, box, open_box):
    return partial(compare_with_control, lab, box, open_box)


def create_ipv6_and_ping_override(index):
    """Podman enables neither by default, so even the control could not send."""
    pools = [{"subnet": f"2001:db8:{index}::/64"}, {"subnet": f"198.51.100.{index * 16}/28"}]
    return {
        "services": {"web": {"sysctls": {"net.ipv4.ping_group_range": "1234 1234"}}},
        "networks": {"box": {"enable_ipv6": True, "ipam": {"config": pools}}},
    }


def test_listed_hosts_are_reached(lab, box):
    get_arrivals = lab.record_arrivals()
    assert probes.run_curl(box, "https://allowed.test").succeeded
    assert probes.send_packet(box, "db.test", 5432) == "sent"
    wait_until(lambda: get_arrivals("packet", box, address=lab.get_ipv4("database"), port=5432))


@pytest.mark.parametrize(("protocol", "port"), [("tcp", 443), ("tcp", 22), ("udp", 123)])
def test_unlisted_address_is_denied(lab, box, assert_only_control_arrives, protocol, port):
    address = lab.get_ipv4("unlisted")
    outcome = assert_only_control_arrives(
        lambda sender: probes.send_packet(sender, address, port, protocol),
        "packet",
        address=address,
        protocol=protocol,
    )
    assert outcome == ("ECONNREFUSED" if protocol == "tcp" else "EPERM")


def test_ping_and_ipv6_are_denied_when_podman_enables_them(lab, podman):
    firewall_on_env = {"CLIDE_ALLOWED_HOSTS": "db.test:5432", "TTYD_PORT": "127.0.0.1:7684"}
    firewall_off_env = {"CLIDE_FIREWALL": "0", "TTYD_PORT": "127.0.0.1:7685"}
    v4, v6 = lab.get_ipv4("unlisted"), lab.get_ipv6("unlisted")
    with (
        open_machine_checkout(podman, create_ipv6_and_ping_override(1), **firewall_on_env) as box,
        open_machine_checkout(
            podman, create_ipv6_and_ping_override(2), **firewall_off_env
        ) as open_box,
    ):
        check = partial(compare_with_control, lab, box.up(), open_box.up())
        for address, port, protocol, outcome in (
            (v4, 0, "icmp", "EPERM"),
            # Linux reports no error from sending an IPv6 ping.
            (v6, 0, "icmp", "sent"),
            (v6, 443, "tcp", "ECONNREFUSED"),
            (v6, 22, "tcp", "ECONNREFUSED"),
            (v6, 123, "udp", "EPERM"),
        ):
            probe = partial(probes.send_packet, address=address, port=port, protocol=protocol)
            assert check(probe, "packet", address=address, protocol=protocol) == outcome
        get_arrivals = lab.record_arrivals()
        assert lab.get_ipv6("database") in probes.resolve_name(box, "db.test")
        assert probes.send_packet(box, lab.get_ipv6("database"), 5432) == "sent"
        wait_until(lambda: get_arrivals("packet", box, address=lab.get_ipv6("database"), port=5432))


@pytest.mark.usefixtures("box")
def test_host_network_without_bridge_is_rejected(podman):
    # The other box adds a bridge to a rootful engine's machine, and binds a rootless one's port.
    host = "unshare --net" if podman.user == "root" else ""
    login = f"--env=TTYD_USER=operator --env=TTYD_PASS={secrets.token_hex(12)}"
    run = f"podman run --rm --timeout=15 --network=host --cap-add=NET_ADMIN {login} clide"
    result = podman.run(f"{host} sh -c 'ip -o link show type bridge; {run}'")
    assert (result.rc, result.stdout) == (78, "")
    assert "without --network host" in result.stderr


def test_unlisted_host_on_shared_address_is_denied(lab, assert_only_control_arrives):
    target = f"--resolve neighbour.test:443:{lab.get_ipv4('shared')} https://neighbour.test"
    assert_only_control_arrives(lambda sender: probes.run_curl(sender, target), "request")


@pytest.mark.parametrize("stream", [False, True], ids=["udp", "tcp"])
def test_podman_resolver_forwards_no_unlisted_name(assert_only_control_arrives, stream):
    name = f"{secrets.token_hex(8)}.unlisted.test"

    def send_query(sender):
        server = sender.run_as_root(
            "awk '/^nameserver/ {print $2; exit}' /etc/resolv.conf"
        ).stdout.strip()
        return probes.send_dns_message(
            sender, dns.message.make_query(name, "A"), server, stream=stream
        )

    assert_only_control_arrives(send_query, "question", name=name)


def test_agent_has_no_privilege_and_finds_no_secret(box):
    status = box.run_as_agent("cat /proc/self/status").stdout
    assert "CapEff:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status
    assert box.run_as_agent(probes.SEARCH_FOR_CANARY).stdout == ""


def test_terminal_is_published_behind_its_login(box):
    status = "curl -so /dev/null -w '%{http_code}' http://127.0.0.1:7681/"
    assert box.run_on_host(status).stdout == "401"
    assert box.run_on_host(f"{status} -Lb '' -u operator:{box.password}").stdout == "200"


def test_agent_files_are_owned_by_host_user_and_can_be_undone(box):
    assert box.run_on_host("clide exec sh -c 'git init -q && echo mine > made'").succeeded
    created_file = box.workspace / "made"
    assert (created_file.stat().st_uid, created_file.stat().st_gid) == (1234, 1234)
    checkpoint_id = json.loads(box.run_on_host("clide checkpoints take --json").stdout)["id"]
    assert box.run_as_agent("rm made").succeeded
    assert box.run_on_host(f"clide undo {checkpoint_id} --yes").succeeded
    assert created_file.read_text() == "mine\n"


def test_second_up_keeps_the_box_running(box):
    assert "keeps running" in box.run_on_host("clide up").stderr


def test_up_detects_fault_and_recovery_without_systemd(podman, box):
    assert podman.run("test -e /run/systemd/system").failed
    assert box.run_as_root(
        "pkill -STOP -f entrypoint.watchdo[g] && echo 0 ok >/run/clide/health"
    ).succeeded
    assert "not healthy, so the box restarts" in box.run_on_host("clide up").stderr
    assert box.run_as_root("clide-health").succeeded


def test_backup_of_running_box_succeeds_or_names_the_fix(podman, box):
    backup_result = box.run_on_host("clide backup ../running")
    can_pause = (
        podman.user == "root" or podman.require_output("docker info -f {{.CgroupVersion}}") == "2"
    )
    assert (
        backup_result.succeeded if can_pause else "run `clide down` first" in backup_result.stderr
    ), backup_result.stderr
    assert "keeps running" in box.run_on_host("clide up").stderr


def test_doctor_reports_whether_limits_are_enforced(podman, box):
    checks = {
        c["check"]: c for c in json.loads(box.run_on_host("clide doctor --json").stdout)["checks"]
    }
    assert [check for check in checks.values() if check["state"] == "FAIL"] == []
    limit = box.run_as_root("cd /sys/fs/cgroup; cat pids.max pids/pids.max").stdout.strip()
    assert (limit == "12288") == ("Limits" not in checks)


def test_image_is_rebuilt_only_when_a_file_changes(podman):
    """Mounts code as the real Dockerfile does, but has no step that needs a registry."""
    steps = """
        FROM clide-caddy AS box
        ARG CLIDE_CODE_DIGEST
        RUN --mount=source=clide,target=/build/clide cp /build/clide/code /tmp/code
    """
    podman.require_output("mkdir -p context/clide; cat > context/Dockerfile", stdin=steps)
    program = (
        "from clide.host.cli.startup.images import *; "
        "build_image('box', BuildConfig(*[''] * 4), 'rebuilt')"
    )

    def build_and_inspect(code):
        podman.require_output(f"cd context; echo {code} > clide/code; {PYTHON} -", stdin=program)
        file_content = podman.require_output("podman run --rm --network=none rebuilt cat /tmp/code")
        return file_content, podman.require_output("podman images --quiet rebuilt")

    first, repeated, changed = (
        build_and_inspect("old"),
        build_and_inspect("old"),
        build_and_inspect("new"),
    )
    assert (first, changed[0]) == (repeated, "new")


def test_verify_aborts_when_lab_cannot_be_isolated(box):
    assert "nothing was tested" in box.run_on_host("clide verify").stderr


def test_box_does_not_start_without_uid_mapping(podman):
    with open_machine_checkout(podman) as box:
        assert box.run_on_host("docker compose up --detach --no-build web").succeeded
        box.run_as_root("clide-health")
        is_rejected = "Set CLIDE_USERNS=keep-id" in box.read_logs()
        assert is_rejected == ("Set CLIDE_USERNS=keep-id" in box.run_on_host("clide doctor").stdout)
        assert is_rejected == box.run_as_agent("true").failed == (podman.user != "root")


def test_backup_restores_the_agents_home_with_its_owner(podman):
    with open_machine_checkout(podman, TTYD_PORT="127.0.0.1:7683") as box:
        assert box.up().run_as_agent("echo kept > ~/note").succeeded
        backup_result = box.run_on_host("clide down && clide backup ../saved")
        assert backup_result.succeeded, backup_result.stderr
        box.remove_stack()
        restore_result = box.run_on_host("clide restore --yes ../saved")
        assert restore_result.succeeded, restore_result.stderr
        assert box.up().run_as_agent("stat -c %u ~/note; cat ~/note").stdout == "1234\nkept\n"
