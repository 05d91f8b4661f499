"""A reload is transactional: no crash, full volume or slow gateway leaves it partially applied."""

import itertools
import json
import re
import shlex
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import yaml

from clide.host.verify.waiting import wait_until
from scripts.lab_images import BOX_IMAGE
from tests.lab import probes
from tests.lab.keep_alive import open_keep_alive_client
from tests.lab.panel_api import PanelClient
from tests.paths import PROJECT

# Every name under the wildcard has one address, so only the gateway can tell them apart.
WIDE_SETTINGS = {
    "CLIDE_ALLOWED_HOSTS": "*.wild.test *.lab.test",
    "OPENAI_API_KEY": "sk-proj-canary-openai",
    # A reload closes an idle connection whose TLS is terminated, but not a passthrough one.
    "CLIDE_INSPECT": "auto",
}
NARROW_SETTINGS = {"CLIDE_ALLOWED_HOSTS": "a.wild.test *.lab.test", "OPENAI_API_KEY": ""}
MODEL_API = ("api.openai.com", "OPENAI_API_KEY")
VOLUME_OPTIONS = {
    "link": "size=1m,mode=755",
    "state": "size=4m,mode=755",
    "home": "size=4m,mode=755",
    "portal": "size=1m,mode=750,gid=405",
}


@pytest.fixture(scope="module")
def shared_box(lab, open_checkout, tmp_path_factory):
    """Its volumes are small, and its Python loads tests/lab/kill_hook.py."""
    locate_command = ["sh", "-c", "echo /opt/clide/venv/lib/python3*/site-packages"]
    options = {"entrypoint": locate_command, "network": "none", "remove": True}
    site_packages = lab.docker.containers.run(BOX_IMAGE, **options).decode().strip()
    loader = tmp_path_factory.mktemp("hook") / "kill_hook.pth"
    loader.write_text("import kill_hook\n")
    loader.chmod(0o644)
    hook_files = [loader, PROJECT / "tests/lab/kill_hook.py"]
    mounts = [f"{path}:{site_packages}/{path.name}:ro" for path in hook_files]
    with open_checkout(WIDE_SETTINGS, {"volumes": mounts}) as box:
        volumes = {
            name: {"driver_opts": {"type": "tmpfs", "device": "tmpfs", "o": options}}
            for name, options in VOLUME_OPTIONS.items()
        }
        with (box.directory / "compose.override.yaml").open("a") as override:
            override.write(yaml.safe_dump({"volumes": volumes}))
        yield box.up(), dict(box.env)


@pytest.fixture
def box(shared_box):
    box, initial_env = shared_box
    yield box
    box.run_as_root("rm -f /run/clide/kill-after /run/clide/crash-loop")
    box.env = dict(initial_env)
    apply_edit(box)


def run_control(box, *arguments):
    return json.loads(box.run_as_root(shlex.join(["clide-control", *arguments])).stdout)


def apply_edit(box, **changes):
    box.write_env(**changes)
    status = run_control(box, "sync")
    assert "error" not in status, status
    return status


def get_health(box):
    return box.run_as_root("clide-health").stdout.strip()


def get_healthz_status(box):
    return httpx.get(f"{box.url}healthz", trust_env=False).status_code


def count_events(box, **fields):
    """Wait for a later event first, so that the count is final."""
    marker = f"n{time.monotonic_ns()}.test"
    probes.resolve_name(box, marker)
    wait_until(lambda: box.read_audit_events(name=marker))
    return len(box.read_audit_events(**fields))


def assert_narrow_policy_is_enforced(lab, box, send_request):
    get_arrivals = lab.record_arrivals()
    assert send_request("removed", "b.wild.test") == "closed"
    assert send_request("keyed", *MODEL_API) != "200"
    assert probes.run_curl(
        box, f"-m 2 --connect-to ::{lab.get_ipv4('shared')} https://b.wild.test"
    ).failed
    probes.run_curl(
        box, '-m 2 -H "Authorization: Bearer $OPENAI_API_KEY" https://api.openai.com/echo'
    )
    probes.run_curl(box, "-m 1 https://c.wild.test")
    assert get_arrivals("request", box) == []
    assert get_arrivals("question", box, name="c.wild.test") == []


def open_connections(send_request):
    assert send_request("retained", "a.wild.test") == "200"
    assert send_request("removed", "b.wild.test") == "200"
    assert send_request("keyed", *MODEL_API) == "200"


def kill_during_narrowing_reload(lab, box, step_index):
    """Return whether the reload had that many steps."""
    event_count = count_events(box, event="settings")
    with open_keep_alive_client(box) as send_request:
        open_connections(send_request)
        box.run_as_root(f"echo {step_index} >/run/clide/kill-after")
        apply_edit(box, **NARROW_SETTINGS)
        was_killed = (
            int(box.run_as_root("cat /run/clide/kill-after; rm /run/clide/kill-after").stdout) < 0
        )
        assert send_request("retained", "a.wild.test") == "200", step_index
        assert_narrow_policy_is_enforced(lab, box, send_request)
    assert count_events(box, event="settings") == event_count + 1, step_index
    apply_edit(box, **WIDE_SETTINGS)
    return was_killed


def test_controller_killed_as_the_resolver_gets_its_policy_finishes_the_reload(lab, box):
    pid = box.get_pid("keeper")
    with open_keep_alive_client(box) as send_request, ThreadPoolExecutor() as pool:
        open_connections(send_request)
        kill = f"while grep -qF '*.wild.test' /run/clide/policy.json; do :; done; kill -9 {pid}"
        kill_future = pool.submit(box.run, "timeout", "20", "sh", "-c", kill)
        box.write_env(CLIDE_ALLOWED_HOSTS=NARROW_SETTINGS["CLIDE_ALLOWED_HOSTS"])
        assert kill_future.result().succeeded
        wait_until(
            lambda: send_request("removed", "b.wild.test") == "closed",
            timeout_seconds=10,
            interval_seconds=0.5,
        )
        apply_edit(box, **NARROW_SETTINGS)
        assert send_request("retained", "a.wild.test") == "200"
        assert_narrow_policy_is_enforced(lab, box, send_request)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_controller_killed_at_each_step_finishes_a_narrowing_reload(lab, box):
    steps = itertools.takewhile(lambda n: kill_during_narrowing_reload(lab, box, n), range(80))
    assert 10 < len(list(steps)) < 80


def test_revoked_key_closes_websocket_that_it_opened(box):
    echo_rule = "WEBSOCKET:api.openai.com/echo"
    apply_edit(box, CLIDE_ALLOWED_HOSTS=f"*.wild.test {echo_rule}")
    with open_keep_alive_client(box) as send_request:
        assert send_request("control", *MODEL_API, "websocket") == "101"
        assert send_request("rotated", *MODEL_API, "websocket") == "101"
        apply_edit(box, CLIDE_ALLOWED_HOSTS=f"a.wild.test {echo_rule}")
        assert send_request("control", *MODEL_API, "frame") == "echoed"
        apply_edit(box, OPENAI_API_KEY="sk-proj-canary-rotated")
        assert send_request("rotated", *MODEL_API, "frame") == "closed"


@pytest.mark.parametrize(
    ("directory", "problem"),
    [
        ("/var/lib/clide-link", "checkpoint settings.*No space left"),
        ("/run", "No space left"),
        pytest.param("/var/lib/clide", None, marks=pytest.mark.slow),
        pytest.param("/home", None, marks=pytest.mark.slow),
        pytest.param("/var/lib/clide-portal", None, marks=pytest.mark.slow),
    ],
)
def test_narrowing_reload_is_enforced_with_a_full_volume(lab, box, directory, problem):
    pid = box.get_pid("keeper")
    with open_keep_alive_client(box) as send_request:
        open_connections(send_request)
        assert "No space" in box.run_as_root(f"cat /dev/zero >{directory}/filler").stderr
        try:
            box.write_env(**NARROW_SETTINGS, CLIDE_CHECKPOINT_INTERVAL="77s")
            status = run_control(box, "sync")
            assert_narrow_policy_is_enforced(lab, box, send_request)
            if directory == "/run":
                # Deleting the gateway's old configuration makes space for the retry.
                assert re.search(problem, status["error"])
            elif problem:
                assert re.search(problem, status["problem"])
                wait_until(lambda: re.search(problem, get_health(box)))
            else:
                assert (status.get("error"), status["problem"]) == (None, None)
        finally:
            box.run_as_root(f"rm {directory}/filler")
    wait_until(
        lambda: '"interval": 77' in box.run_as_root("cat /var/lib/clide-link/posting.json").stdout
    )
    box.wait_until_healthy()
    assert probes.run_curl(box, "--fail https://a.wild.test").succeeded
    assert box.get_pid("keeper") == pid


def test_full_state_volume_rejects_a_grant_and_enforces_a_revocation(box):
    assert "error" not in run_control(box, "grant", "unlisted.test", "0")
    assert "No space" in box.run_as_root("cat /dev/zero >/var/lib/clide/filler").stderr
    try:
        assert "No space" in run_control(box, "grant", "allowed.test", "0")["error"]
        assert "No space" in run_control(box, "revoke", "unlisted.test")["error"]
        assert probes.run_curl(box, "https://allowed.test").failed
        assert probes.run_curl(box, "https://unlisted.test").failed
    finally:
        box.run_as_root("rm /var/lib/clide/filler")
    wait_until(
        lambda: json.loads(box.run_as_root("cat /var/lib/clide/grants.json").stdout)["grants"] == []
    )


def test_edit_that_is_invalid_with_the_firewall_on_is_rejected(lab, box):
    pid, event_count = (
        box.get_pid("keeper"),
        count_events(box, event="settings", verdict="rejected"),
    )
    box.write_env(CLIDE_FIREWALL="0", CLIDE_BROKERED_KEYS="MY_KEY@api.openai.com", MY_KEY="x" * 20)
    assert "api.openai.com" in run_control(box, "sync")["error"]
    wait_until(lambda: "api.openai.com" in get_health(box))
    assert get_healthz_status(box) == 503
    assert "Traceback" not in box.read_logs()
    assert count_events(box, event="settings", verdict="rejected") == event_count + 1
    assert box.get_pid("keeper") == pid


@pytest.mark.slow
def test_crash_loop_is_unhealthy_although_each_probe_succeeds(box):
    box.wait_until_healthy()
    box.run_as_root("touch /run/clide/crash-loop")
    wait_until(lambda: "keeper: keeps exiting" in get_health(box))
    wait_until(lambda: box.container.attrs["State"]["Health"]["Status"] == "unhealthy")
    assert (get_healthz_status(box), box.run_cli("status").returncode) == (503, 1)
    box.run_as_root("rm /run/clide/crash-loop")
    wait_until(lambda: get_health(box) == "ok", timeout_seconds=60)
    assert get_healthz_status(box) == 200


@pytest.mark.slow
def test_crash_loop_in_the_checkpoints_container_is_unhealthy(box):
    kill_repeatedly = "for _ in 1 2 3 4; do pkill -KILL -P 1; sleep 1.5; done"
    box.get_container("checkpoints").exec_run(["sh", "-c", kill_repeatedly], user="1000")
    wait_until(lambda: "gitwatch: keeps exiting" in get_health(box))
    wait_until(lambda: get_health(box) == "ok")


@pytest.mark.slow
def test_paused_gateway_delays_grant_but_not_dns(lab, box):
    lab.set_dns_record("fresh.lab.test", lab.get_ipv4("moved"))
    grant = {"event": "grant", "verdict": "made", "entry": "neighbour.test", "user": box.user}
    with ThreadPoolExecutor() as pool:
        pid = box.kill("gateway", "STOP")
        try:
            grant_future = pool.submit(
                PanelClient(box).post_action, "allow", entry="neighbour.test", seconds=0
            )
            wait_until(
                lambda: box.run_as_root("grep -q neighbour.test /run/clide/policy.json").succeeded
            )
            assert probes.resolve_name(box, "fresh.lab.test") == [lab.get_ipv4("moved")]
            time.sleep(7)  # The length of the pause is the input.
            assert not grant_future.done()
            assert get_health(box) != "ok"
        finally:
            box.run_as_root(f"kill -CONT {pid}")
    assert grant_future.result() is None
    assert probes.run_curl(box, "--fail https://neighbour.test").succeeded
    assert count_events(box, **grant) == 1
    assert run_control(box, "revoke", "neighbour.test")["revoked"]


@pytest.mark.slow
def test_each_change_gets_one_audit_event(box):
    event_count = count_events(box, event="settings")
    for arguments in (["allow", "ported.test"], ["allow", "ported.test"], ["deny", "ported.test"]):
        assert box.run_cli(*arguments).returncode == 0
    apply_edit(box, OPENAI_API_KEY="sk-proj-canary-other")
    assert count_events(box, event="settings") == event_count + 3
    fields = ("verdict", "names", "added", "removed")
    assert [
        [event.get(name) for name in fields]
        for event in box.read_audit_events(event="settings")[-3:]
    ] == [
        ["applied", "CLIDE_ALLOWED_HOSTS", "ported.test", None],
        ["applied", "CLIDE_ALLOWED_HOSTS", None, "ported.test"],
        ["applied", "OPENAI_API_KEY", None, None],
    ]
    assert box.run_cli("allow", "ported.test", "--for", "1s").returncode == 0
    wait_until(lambda: box.read_audit_events(event="grant", entry="ported.test", verdict="expired"))
    verdicts = [
        event["verdict"] for event in box.read_audit_events(event="grant", entry="ported.test")
    ]
    assert verdicts == ["made", "expired"]
    assert "canary" not in json.dumps(box.read_audit_events())


@pytest.mark.slow
def test_old_gateway_workers_are_bounded_and_the_active_one_is_retained(box):
    with open_keep_alive_client(box) as send_request:
        for index in range(12):
            assert send_request("active", "a.wild.test") == "200"
            assert send_request(f"idle{index}", "b.wild.test") == "200"
            apply_edit(box, CLIDE_ALLOWED_HOSTS=f"*.wild.test n{index}.test")
        wait_until(lambda: int(box.run_as_root("pgrep -c haproxy").stdout) <= 8, timeout_seconds=5)
        assert send_request("active", "a.wild.test") == "200"
        assert send_request("idle11", "b.wild.test") == "200"
