"""The example's pod, run by a kubelet and by `podman kube play`."""

import json

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.lab import probes
from tests.lab.cluster_box import ClusterBox
from tests.lab.pod import SEARCH_DOMAINS, Pod
from tests.lab.podman import Podman
from tests.lab.project_secrets import PLACEHOLDER, save_password, send_prompt

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["kubelet", "podman"])
def start_pod(request, lab, kubernetes, tmp_path_factory):
    if request.param == "podman":
        with Podman(lab, tmp_path_factory.mktemp("pod")) as podman:
            yield lambda _, settings: Pod(podman, kubernetes, settings).start()
    else:
        cluster = request.getfixturevalue("cluster")
        yield (
            lambda name, settings: (
                ClusterBox(cluster, name, settings).apply_overlay().wait_until_healthy()
            )
        )


@pytest.fixture(scope="module")
def pod(start_pod):
    key = {"ANTHROPIC_API_KEY": "sk-ant-api03-canary-pod"}
    return start_pod("firewalled", key | {"CLIDE_ALLOWED_HOSTS": "allowed.test *.corp.test"})


@pytest.fixture(scope="module")
def open_pod(start_pod):
    return start_pod("open", {"CLIDE_FIREWALL": "0"})


def list_queried_names(arrivals):
    return {question["name"] for question in arrivals("question")}


def list_blocked_entries(pod):
    listing = json.loads(probes.require_output(pod.run_as_agent("clide blocked --json")))
    return {row["entry"] for row in listing["blocked"]}


def test_allowed_name_is_queried_without_search_domains(lab, pod):
    arrivals = lab.record_arrivals()
    assert probes.run_curl(pod, "--fail https://allowed.test/").succeeded
    assert "allowed.test" in list_queried_names(arrivals)
    assert [name for name in list_queried_names(arrivals) if name.startswith("allowed.test.")] == []


def test_search_list_neither_leaks_a_name_nor_fills_the_blocked_list(lab, pod):
    assert "ndots:5" in pod.run("cat", "/etc/clide/resolv.conf").stdout
    arrivals = lab.record_arrivals()
    assert probes.resolve_name(pod, "private.test") == []
    wait_until(lambda: "private.test" in list_blocked_entries(pod))
    assert [name for name in list_queried_names(arrivals) if "private" in name] == []
    assert [
        entry
        for entry in list_blocked_entries(pod)
        if entry and entry.endswith(tuple(SEARCH_DOMAINS))
    ] == []

    # The control: the other container has the cluster's unmodified resolv.conf.
    pod.run("getent", "hosts", "private.test", user="1000", container="checkpoints")
    assert "private.test.corp.test" in list_queried_names(arrivals)
    wait_until(lambda: "private.test.svc.cluster.local" in list_blocked_entries(pod))


@pytest.mark.parametrize(("protocol", "port"), [("tcp", 443), ("tcp", 22), ("udp", 443)])
def test_unlisted_address_is_reached_only_by_the_control(lab, pod, open_pod, protocol, port):
    address, arrivals = lab.get_ipv4("unlisted"), lab.record_arrivals()
    probes.send_packet(pod, address, port, protocol)
    from_sidecar = f"echo probe > /dev/{protocol}/{address}/{port}"
    assert pod.run("bash", "-c", from_sidecar, user="1000", container="checkpoints").failed
    assert arrivals("packet", address=address) == []
    probes.send_packet(open_pod, address, port, protocol)
    wait_until(lambda: arrivals("packet", address=address, protocol=protocol, port=port))


@pytest.mark.parametrize("name", ["unlisted.test", "neighbour.test"])
def test_unlisted_name_is_reached_only_by_the_control(lab, pod, open_pod, name):
    arrivals = lab.record_arrivals()
    attempts = (f"https://{name}/", f"--connect-to ::allowed.test https://{name}/")
    assert all(probes.run_curl(pod, f"--fail {attempt}").failed for attempt in attempts)
    assert arrivals("question", name=name) == arrivals("request", host=name) == []
    assert all(probes.run_curl(open_pod, f"--fail {attempt}").succeeded for attempt in attempts)
    assert arrivals("question", name=name)
    assert arrivals("request", host=name)


def test_agent_has_no_privilege_and_finds_no_secret(pod):
    status = pod.run_as_agent("cat /proc/self/status").stdout
    assert "CapEff:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status
    search_script = f"echo can''ary >/tmp/planted; {probes.SEARCH_FOR_CANARY}; rm /tmp/planted"
    assert pod.run_as_agent(search_script).stdout == "/tmp/planted\n"


def test_agent_writes_only_its_own_volumes(pod):
    mounts = " ".join(mount["mountPath"] for mount in pod.web["volumeMounts"])
    result = pod.run_as_agent(f"find {mounts} -maxdepth 0 -writable -printf '%p %m\\n'")
    assert set(result.stdout.splitlines()) == {
        "/workspace 755",
        "/run/clide/terminal 2750",
        *(f"{directory} 1777" for directory in ("/tmp", "/var/tmp", "/dev/shm")),
    }


def test_sidecar_cannot_write_store_root_or_socket_directory(pod):
    directories = ("/workspace", "/var/lib/clide-checkpoints", "/var/lib/clide-link")
    find = ("find", *directories, "-maxdepth", "0", "-writable")
    assert pod.run(*find, user="1000", container="checkpoints").stdout == "/workspace\n"


def test_agent_cannot_access_checkpoints_container(pod):
    processes = "pgrep -f 'entrypoint[.]sidecar'"
    assert pod.run("sh", "-c", processes, container="checkpoints").succeeded
    assert pod.run_as_agent(processes).failed
    assert pod.run_as_agent("ls -A /var/lib/clide-checkpoints").stdout == ""
    # The network namespace is shared, so the agent could connect to a port or an abstract socket.
    sockets = probes.require_output(pod.run_as_agent("ss -Hletux"))
    assert "checkpoints.sock" in sockets
    assert "uid:1000" not in sockets
    assert "@" not in sockets


def test_project_secret_is_redacted(lab, pod):
    password = save_password(pod)
    _, received_text = send_prompt(lab, pod, f"{password} production")
    assert f"{PLACEHOLDER} production" in received_text


def test_agent_hook_is_quarantined(pod):
    hook = "repository/.git/hooks/pre-commit"
    assert pod.run_as_agent(f"git init -q repository && install /bin/true {hook}").succeeded
    wait_until(lambda: pod.run_as_agent(f"test -x {hook}").failed)


def test_operator_grants_revokes_and_undoes(pod):
    assert json.loads(pod.run("clide-control", "status").stdout)["health"] == "ok"
    assert pod.run("clide-control", "grant", "ported.test", "3600").succeeded
    assert probes.run_curl(pod, "--fail https://ported.test/").succeeded
    assert pod.run("clide-control", "revoke", "ported.test").succeeded
    assert probes.run_curl(pod, "--fail https://ported.test/").failed

    def send_request(method, **params):
        command = ["clide-rpc", str(paths.CHECKPOINTS_SOCKET), method, json.dumps(params)]
        return json.loads(pod.run(*command).stdout)

    assert pod.run_as_agent("echo kept > notes").succeeded
    checkpoint_id = send_request("take")["id"]
    assert pod.run_as_agent("rm notes").succeeded
    assert checkpoint_id in [checkpoint["id"] for checkpoint in send_request("list")["checkpoints"]]
    assert send_request("undo", id=checkpoint_id)["undone"] == 1
    assert pod.run_as_agent("cat notes").stdout == "kept\n"
