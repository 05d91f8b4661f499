"""docs/kubernetes.md, followed on a cluster with a kubelet, CoreDNS and Traefik."""

import json
import re
import secrets
import socket
import ssl
from contextlib import contextmanager

import httpx
import pytest
from websockets.sync import client

from clide.host.verify.waiting import wait_until
from tests.lab import probes
from tests.lab.cluster import BOX_IMAGE, POD_SUBNET
from tests.lab.cluster_box import GUIDE, ClusterBox
from tests.lab.terminal import Terminal

pytestmark = pytest.mark.slow
CACHE_NAMES = ["cache.shared", "cache.shared.svc", "cache.shared.svc.cluster.local"]
ALLOWLIST = f"allowed.test *.wild.test db:5432 {' '.join(f'{name}:5432' for name in CACHE_NAMES)}"


@pytest.fixture(scope="module")
def pod(cluster):
    box = ClusterBox(cluster, "demo", {"CLIDE_ALLOWED_HOSTS": ALLOWLIST})
    yield box.apply_overlay().wait_until_healthy()
    box.run_guide_command("kubectl delete -k .")


@pytest.fixture
def unapplied_pod(cluster):
    """An overlay that has not been applied."""
    box = ClusterBox(cluster, f"box-{secrets.token_hex(3)}", {})
    yield box
    box.run_guide_command("kubectl delete -k .")


@pytest.fixture(scope="module")
def services(cluster, pod):
    cluster.require_output("kubectl create namespace shared")
    for namespace, name in ((pod.name, "db"), ("shared", "cache")):
        cluster.require_output(
            f"""k="kubectl --namespace={namespace}"
            $k wait --for=create serviceaccount/default
            $k run {name} --image={BOX_IMAGE} --port=5432 --expose --command -- \\
                python3 -m http.server --directory=/mnt 5432
            $k wait --for=condition=Ready pod/{name}"""
        )


@pytest.fixture(scope="module")
def ssl_context(pod):
    pod.run_guide_command(
        f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={pod.site}"
        f" -addext subjectAltName=DNS:{pod.site} -keyout site.key -out site.crt"
    )
    pod.run_guide_command(re.search(r"`(kubectl create secret tls .*?)`", GUIDE)[1])
    return ssl.create_default_context(cafile=pod.overlay / "site.crt")


def fetch_page(pod, ssl_context, **options):
    """Retry until Traefik has loaded the certificate and seen that the pod is ready."""

    def try_request():
        host_options = {"headers": {"Host": pod.site}, "extensions": {"sni_hostname": pod.site}}
        with httpx.Client(verify=ssl_context, trust_env=False) as browser:
            try:
                response = browser.get(f"https://{pod.cluster.address}/", **host_options, **options)
            except httpx.ConnectError:
                return None
        return response.status_code not in (404, 502, 503) and response

    return wait_until(try_request, interval_seconds=0.5)


@contextmanager
def open_terminal(pod, ssl_context):
    page = fetch_page(pod, ssl_context, auth=(pod.settings["TTYD_USER"], pod.settings["TTYD_PASS"]))
    cookie = page.raise_for_status().headers["Set-Cookie"]
    assert "Secure" in cookie.split("; ")
    with client.connect(
        f"wss://{pod.site}/ws",
        sock=socket.create_connection((pod.cluster.address, 443)),
        ssl=ssl_context,
        subprotocols=["tty"],
        additional_headers={"Origin": f"https://{pod.site}", "Cookie": cookie.partition(";")[0]},
    ) as websocket:
        yield Terminal(websocket)


def send_request(pod, method, **params):
    return json.loads(pod.run_guide_command(f"checkpoints {method} '{json.dumps(params)}'"))


def can_fetch(pod, url):
    return probes.run_curl(pod, f"--fail {url}").succeeded


def assert_firewall_is_active(pod):
    arrivals, unlisted = pod.lab.record_arrivals(), pod.lab.get_ipv4("unlisted")
    assert can_fetch(pod, "https://allowed.test/")
    assert probes.send_packet(pod, unlisted, 443) == "ECONNREFUSED"
    assert arrivals("packet", address=unlisted) == []


def test_sidecar_starts_before_the_box_and_stops_after_it(cluster, unapplied_pod):
    unapplied_pod.apply_overlay().wait_until_healthy()
    prepare, sidecar, web = map(unapplied_pod.get_task_id, ("prepare", "checkpoints", "web"))
    cluster.require_output(f"kubectl delete pod {unapplied_pod.pod}")
    log = cluster.run_on_node("cat /var/log/containerd.log").replace('\\"', "")
    steps = [
        *(f"StartContainer for {task} returns" for task in (prepare, sidecar, web)),
        f"StopContainer for {web} returns",
        f"StopContainer for {sidecar} with timeout",
    ]
    assert sorted(steps, key=log.index) == steps


def test_documented_commands_succeed(pod):
    assert send_request(pod, "list")["checkpoints"]
    commands = re.findall(r"`((?:box|checkpoints) [^`]+)`", GUIDE.replace('"id": 7', '"id": 1'))
    assert len(commands) >= 6
    assert [command for command in commands if '"error"' in pod.run_guide_command(command)] == []


def test_containers_have_no_service_account_token(cluster, pod):
    find = "find /run/ /var/run/ -path '*/serviceaccount/token'"
    assert cluster.require_output(f"kubectl exec --namespace=kube-system coredns -- {find}")
    for container in ("web", "checkpoints"):
        assert pod.run("sh", "-c", f"{find}; echo none", container=container).stdout == "none\n"


def test_ingress_requires_login_and_https(lab, pod, ssl_context):
    assert fetch_page(pod, ssl_context).status_code == 401
    assert fetch_page(pod, ssl_context, auth=("operator", "not-the-password")).status_code == 401
    plain = httpx.get(f"http://{pod.cluster.address}/", headers={"Host": pod.site}, trust_env=False)
    assert plain.status_code == 404
    with open_terminal(pod, ssl_context) as shell:
        assert shell.run("id -u") == "1000"
    assert f'login allowed as "operator" from "{lab.gateway}"' in pod.read_logs()


@pytest.mark.usefixtures("services")
@pytest.mark.parametrize("name", ["db", *CACHE_NAMES])
def test_service_is_reachable_by_allowlisted_name(pod, name):
    wait_until(lambda: can_fetch(pod, f"http://{name}:5432/"), timeout_seconds=10)
    assert probes.send_packet(pod, name, 22) == "ECONNREFUSED"


@pytest.mark.usefixtures("services")
def test_external_host_does_not_shadow_service(lab, cluster, pod):
    arrivals = lab.record_arrivals()
    lab.set_dns_record("db", lab.get_ipv4("unlisted"))
    try:
        # A policy change flushes the box's DNS cache.
        pod.run_guide_command("box clide-control grant example.com 60")
        addresses = probes.resolve_name(pod, "db")
    finally:
        lab.set_dns_record("db")
    assert addresses == [
        cluster.get_resource(f"--namespace={pod.name} service/db")["spec"]["clusterIP"]
    ]
    assert arrivals("question", name="db") == []


def test_missing_name_is_not_queried_under_node_search_domains(lab, pod):
    assert "corp.test" in pod.run_as_root("cat /etc/clide/resolv.conf").stdout
    lab.set_dns_record("missing.wild.test")
    arrivals = lab.record_arrivals()
    assert probes.resolve_name(pod, "missing.wild.test") == []
    names = {question["name"] for question in arrivals("question")}
    assert {name for name in names if "missing" in name} == {"missing.wild.test"}


def test_secret_edit_reloads_and_invalid_edit_keeps_box_running(pod, ssl_context):
    task_id = pod.get_task_id("web")
    assert not can_fetch(pod, "https://ported.test/")
    with open_terminal(pod, ssl_context) as shell:
        pod.apply_overlay(CLIDE_ALLOWED_HOSTS=f"{ALLOWLIST} ported.test")
        wait_until(lambda: can_fetch(pod, "https://ported.test/"))
        pod.apply_overlay(CLIDE_ALLOWED_HOSTS="*.com")
        wait_until(lambda: "last good settings" in pod.run("clide-health").stdout)
        assert pod.run(*pod.web["livenessProbe"]["exec"]["command"]).succeeded
        assert fetch_page(pod, ssl_context).status_code == 401
        assert can_fetch(pod, "https://ported.test/")
        pod.apply_overlay(CLIDE_ALLOWED_HOSTS=ALLOWLIST).wait_until_healthy()
        assert not can_fetch(pod, "https://ported.test/")
        assert shell.run("id -u") == "1000"
    assert pod.get_task_id("web") == task_id


def test_killed_containers_restart_with_full_temp_directories(pod, ssl_context):
    """The pod's network namespace, rules and temporary directories outlive a container."""
    directories = "/run/clide/terminal /tmp /var/tmp /dev/shm"
    result = pod.run_as_agent(f"for path in {directories}; do cat /dev/zero > $path/fill; done")
    assert result.stderr.count("No space left") == 4
    for container in ("web", "checkpoints"):
        pod.kill_container(container)
        pod.wait_for_restart(container)
        pod.wait_until_healthy()
    with open_terminal(pod, ssl_context) as shell:
        assert shell.run(f"for path in {directories}; do rm $path/fill; done; echo $?") == "0"
    assert_firewall_is_active(pod)
    assert send_request(pod, "list")["checkpoints"]


@pytest.mark.parametrize("deletion", ["pod --namespace=demo demo-clide-0", "-k ."])
def test_workspace_grants_and_checkpoints_survive_pod_deletion(pod, deletion):
    original_uid = pod.manifest["metadata"]["uid"]
    assert pod.run_as_agent("echo first > notes; echo mine > ~/notes").succeeded
    checkpoint_id = send_request(pod, "take")["id"]
    assert pod.run_as_agent("echo second > notes").succeeded
    pod.run_guide_command("box clide-control grant neighbour.test 3600")
    pod.run_guide_command(f"kubectl delete --cascade=foreground {deletion}")
    pod.apply_overlay().wait_until_healthy()
    assert pod.manifest["metadata"]["uid"] != original_uid
    assert pod.run_as_agent("cat notes ~/notes").stdout == "second\nmine\n"
    assert can_fetch(pod, "https://neighbour.test/")
    assert send_request(pod, "undo", id=checkpoint_id)["undone"] == 1
    assert pod.run_as_agent("cat notes").stdout == "first\n"
    assert_firewall_is_active(pod)


def test_firewall_is_active_after_sandbox_recreation(pod):
    """As after a restart of its node: `prepare` runs again, on volumes that are in use."""
    pod.kill_container("pause")
    pod.wait_for_restart("web")
    pod.wait_until_healthy()
    assert "search" not in pod.run_as_agent("cat /etc/resolv.conf").stdout
    assert_firewall_is_active(pod)


def test_invalid_overlay_is_reported_and_box_starts_after_fix(unapplied_pod):
    unapplied_pod.edit_overlay("behind-ingress.yaml", POD_SUBNET, "198.51.100.0/99")
    unapplied_pod.apply_overlay().wait_for_restart("web")
    assert "clide: CLIDE_TRUSTED_PROXIES contains" in unapplied_pod.run_guide_command(
        f"kubectl describe pod {unapplied_pod.pod}"
    )
    unapplied_pod.edit_overlay("behind-ingress.yaml", "198.51.100.0/99", POD_SUBNET)
    unapplied_pod.apply_overlay().wait_until_healthy()


def test_invalid_settings_block_startup_until_fixed(unapplied_pod):
    unapplied_pod.apply_overlay(CLIDE_ALLOWED_HOSTS="*.com").wait_for_restart("web")
    assert "clide: CLIDE_ALLOWED_HOSTS" in unapplied_pod.run_guide_command(
        f"kubectl describe pod {unapplied_pod.pod}"
    )
    unapplied_pod.apply_overlay(CLIDE_ALLOWED_HOSTS="allowed.test").wait_until_healthy()
    assert_firewall_is_active(unapplied_pod)


def test_kubelet_restarts_box_with_stale_health_file(unapplied_pod):
    # Without the delay, the shortened probe would also restart a slow boot.
    probe_timing = "periodSeconds: 1\n            initialDelaySeconds: 25"
    unapplied_pod.edit_overlay("../base/box.yaml", "periodSeconds: 30", probe_timing)
    unapplied_pod.edit_overlay("../base/box.yaml", "failureThreshold: 8", "failureThreshold: 5")
    unapplied_pod.apply_overlay().wait_until_healthy()
    assert unapplied_pod.run_supervisorctl("stop", "watchdog").succeeded
    assert unapplied_pod.get_container_status("web")["restartCount"] == 0
    assert unapplied_pod.run_as_root("touch -d '2 minutes ago' /run/clide/health").succeeded
    unapplied_pod.wait_for_restart("web")
    unapplied_pod.wait_until_healthy()
