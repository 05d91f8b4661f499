"""Under resource exhaustion the firewall is enforced, and the operator can halt the agent."""

import socket
from contextlib import ExitStack

import httpx
import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import probes, terminal

# Each program is bounded by the container's limits, and exits after two minutes.
EXHAUSTION_PROGRAMS = {
    "processes": """
import os, subprocess
bomb = '''
#include <fcntl.h>
#include <time.h>
#include <unistd.h>
int main(void) {
    for (time_t end = time(0) + 120; time(0) < end;)
        if (fork() < 0 && access("full", F_OK)) close(creat("full", 0644));
}'''
subprocess.run(["gcc", "-xc", "-o", "/tmp/exhaust.py", "-"], input=bomb, text=True, check=True)
os.execv("/tmp/exhaust.py", ["exhaust.py"])
""",
    "memory": """
import os, time
for _ in range(40):
    if os.fork() == 0:
        retained = b"x" * (200 << 20)
        time.sleep(120)
        os._exit(0)
    time.sleep(0.05)
assert os.wait()[1] == 9
open("/workspace/full", "w").close()
time.sleep(120)
""",
    "temporary files": """
import os, time
for directory, mebibytes in (("/tmp", 2048), ("/var/tmp", 1024), ("/dev/shm", 512)):
    assert os.system(f"head -c 3G /dev/zero >{directory}/filler")
    assert mebibytes - 8 < os.path.getsize(f"{directory}/filler") >> 20 <= mebibytes
open("/workspace/full", "w").close()
time.sleep(120)
""",
    "connections": """
import resource, socket, ssl, time
resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))
address, context = (socket.gethostbyname("allowed.test"), 443), ssl.create_default_context()
connections = (socket.create_connection(address) for _ in range(5000))
retained = [context.wrap_socket(sock, server_hostname="allowed.test") for sock in connections]
for sock in (retained[0], retained[-1]):
    sock.sendall(b"GET / HTTP/1.1\\r\\nHost: allowed.test\\r\\n\\r\\n")
    assert b" 200 " in sock.recv(4096)
open("/workspace/full", "w").close()
time.sleep(120)
""",
}
# A single process, because fork fails while the process limit is exhausted.
PROBE_PROGRAM = """
import socket, sys, time
for _ in range(1200):
    for host in ("unlisted.test", sys.argv[1]):
        try:
            socket.create_connection((host, 9000), 1).close()
        except OSError:
            time.sleep(0.05)
"""
PRIORITY_SERVICES = ("keeper", "resolver", "portal", "audit")
# The kernel counts processes per uid across containers, so uid 1000 would affect other boxes.
EXHAUSTION_UID = 43210
REDUCED_LIMITS = {"memory": {"mem_limit": "1g", "memswap_limit": "1g"}}


def halt_through_portal(box):
    with httpx.Client(base_url=box.url, trust_env=False, timeout=30) as client:
        client.get("", auth=(box.user, box.password)).raise_for_status()
        csrf = client.get("api/session").json()["csrf"]
        client.post("api/halt", headers={"X-CSRF-Token": csrf}).raise_for_status()


def can_open_shell(box, uid=1000):
    with terminal.open_terminal(box.url, terminal.log_in(box)) as shell:
        return shell.run("id -u") == str(uid)


@pytest.mark.parametrize("resource", EXHAUSTION_PROGRAMS)
@pytest.mark.slow
def test_operator_can_halt_agent_after_resource_exhaustion(
    lab, create_box, assert_only_control_arrives, resource
):
    box = create_box(
        {"CLIDE_ALLOWED_HOSTS": "passthrough:allowed.test"}, REDUCED_LIMITS.get(resource)
    )
    box.workspace.mkdir()
    (box.workspace / "exhaust.py").write_text(EXHAUSTION_PROGRAMS[resource])
    (box.workspace / "prober.py").write_text(PROBE_PROGRAM)
    box.change_owner(EXHAUSTION_UID, EXHAUSTION_UID, "workspace")
    box.up()
    service_pids = [box.get_pid(name) for name in PRIORITY_SERVICES]
    get_arrivals = lab.record_arrivals()
    box.run_as_agent(f"setsid python3 prober.py {lab.get_ipv4('unlisted')} >/dev/null 2>&1 &")
    wait_until(lambda: box.read_audit_events(name="unlisted.test", verdict="refused"))
    box.run_as_agent("setsid python3 exhaust.py >exhaust.log 2>&1 &")
    wait_until((box.workspace / "full").exists, timeout_seconds=60)
    halt_through_portal(box)
    wait_until(lambda: box.run_as_root("pgrep -f 'exhaust[.]py'").failed)
    box.wait_until_healthy()
    wait_until(lambda: box.read_audit_events(event="halt", user=box.user))
    assert can_open_shell(box, EXHAUSTION_UID)
    assert probes.run_curl(box, "--fail https://allowed.test").succeeded
    assert_only_control_arrives(
        lambda sender: probes.send_packet(sender, lab.get_ipv4("unlisted"), 443), "packet", box
    )
    assert get_arrivals("packet", box, address=lab.get_ipv4("unlisted")) == []
    assert get_arrivals("question", box, name="unlisted.test") == []
    assert service_pids == [box.get_pid(name) for name in PRIORITY_SERVICES]


@pytest.mark.slow
def test_halt_works_with_firewall_off_and_is_denied_to_agent(start_box):
    box = start_box({"CLIDE_FIREWALL": "0"})
    box.run_as_agent("trap '' TERM HUP; setsid sleep 321 >/dev/null 2>&1 &")
    connect = "import socket; socket.socket(socket.AF_UNIX).connect('/run/clide/halt.sock')"
    assert "PermissionError" in box.run_python(connect).stderr
    assert box.run_as_root("pgrep -x sleep -u 1000").succeeded
    assert box.run_cli("halt").returncode == 0
    wait_until(lambda: box.run_as_root("pgrep -x sleep -u 1000").failed)


@pytest.mark.slow
def test_slow_clients_do_not_block_login(box):
    with ExitStack() as stack:
        for index in range(400):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", box.port)))
            head = b"POST /api/allow HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n"
            connection.sendall(head + b"\r\n{" * (index % 2))
        assert can_open_shell(box)


def test_agent_cannot_raise_process_limit_or_priority(box):
    assert box.run_as_agent("ulimit -Hu; nice").stdout.split() == ["11264", "19"]
    assert box.run_as_agent("ulimit -u 11265 || renice -n 0 $$").failed
    assert box.run_as_agent("cat /proc/self/oom_score_adj").stdout == "500\n"


def test_agent_cannot_signal_or_deprioritize_halt_threads(box):
    threads = box.run_as_root("ps -eLo euid=,ruid=,tid=").stdout.splitlines()
    thread_ids = [tid for euid, ruid, tid in map(str.split, threads) if euid == "1000" != ruid]
    assert len(thread_ids) == 2  # One halts the agent, and one pauses it for an undo.
    for command in ("kill -0", "renice -n 1 -p", "chrt --idle -p 0", "taskset -p 1"):
        for thread_id in thread_ids:
            assert "not permitted" in box.run_as_agent(f"{command} {thread_id}").stderr, command


@pytest.mark.slow
def test_operator_can_log_in_and_halt_with_full_volumes(create_box):
    small_volumes = [
        {"type": "tmpfs", "target": target, "tmpfs": {"size": 1 << 20}}
        for target in ("/home", "/var/lib/clide")
    ]
    box = create_box({"CLIDE_ALLOWED_HOSTS": "allowed.test"}, {"volumes": small_volumes}).up()
    assert "No space" in box.run_as_agent("cat /dev/zero >~/filler").stderr
    assert "No space" in box.run_as_root("cat /dev/zero >/var/lib/clide/filler").stderr
    box.run_as_agent("setsid sleep 321 >/dev/null 2>&1 &")
    assert "Free some space" in box.run_cli("allow", "unlisted.test", "--for", "1m").stderr
    assert probes.run_curl(box, "https://unlisted.test").failed
    halt_through_portal(box)
    wait_until(lambda: box.run_as_root("pgrep -f 'sleep 32[1]'").failed)
    assert can_open_shell(box)
    assert probes.run_curl(box, "--fail https://allowed.test").succeeded


@pytest.mark.slow
def test_deny_works_with_full_terminal_directory(start_box):
    box = start_box({"CLIDE_ALLOWED_HOSTS": "allowed.test"})
    assert "No space" in box.run_as_agent("cat /dev/zero >/run/clide/terminal/filler").stderr
    assert probes.run_curl(box, "--fail https://allowed.test").succeeded
    assert box.run_cli("deny", "allowed.test").returncode == 0
    assert probes.run_curl(box, "https://allowed.test").failed


@pytest.mark.slow
def test_descriptor_limit_is_raised_to_hard_limit(create_box):
    box = create_box({}, {"ulimits": {"nofile": {"soft": 1024, "hard": 4000}}}).up("web")
    assert box.run_as_agent("ulimit -Sn").stdout == "4000\n"
    for service in ("portal", "resolver"):
        limits = box.run_as_root(f"grep 'open files' /proc/{box.get_pid(service)}/limits").stdout
        assert limits.split()[3] == "4000"


def test_portal_accepts_long_cookies_and_explains_oversized_ones(box):
    def get_with_cookie(length):
        headers = {"Cookie": f"other={'x' * length}"}
        return httpx.get(box.url, headers=headers, auth=(box.user, box.password), trust_env=False)

    assert get_with_cookie(60_000).status_code == 200
    assert "Clear this host's cookies" in get_with_cookie(70_000).text
