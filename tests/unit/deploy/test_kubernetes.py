"""Compares the pod with compose.yaml, so that neither is hardened without the other."""

import re
from ipaddress import ip_address, ip_network

import pytest
import yaml

from clide.runtime import paths
from entrypoint.pod import __main__
from firewall.common import layout
from tests.paths import PROJECT

SERVICES = yaml.safe_load((PROJECT / "compose.yaml").read_text())["services"]
BASE = PROJECT / "deploy/kubernetes/base"
BOX = yaml.safe_load((BASE / "box.yaml").read_text())
POD = BOX["spec"]["template"]["spec"]
CONTAINERS = {item["name"]: item for item in POD["initContainers"] + POD["containers"]}
VOLUMES = {item["name"]: item for item in POD["volumes"]}

COMPARED_KEYS = {
    *("image", "entrypoint", "read_only", "cap_drop", "cap_add", "security_opt", "depends_on"),
    *("mem_limit", "cpus", "volumes", "tmpfs", "shm_size"),
}
COMPOSE_ONLY_KEYS = {
    *("build", "pull_policy", "logging", "hostname", "restart", "healthcheck", "command"),
    *("environment", "extra_hosts", "extends", "user", "userns_mode"),
}
# docs/kubernetes.md names these.
UNSUPPORTED_KEYS = {"pids_limit", "network_mode"}

for_each_service = pytest.mark.parametrize("name", ["web", "checkpoints"])


def substitute_defaults(value):
    return re.sub(r"\$\{\w+:-(.*?)\}", r"\1", value)


def to_quantity(size):
    return substitute_defaults(size).replace("g", "Gi").replace("m", "Mi")


def get_mounts(name):
    return {mount["mountPath"]: mount for mount in CONTAINERS[name]["volumeMounts"]}


def get_tmpfs_sizes(service):
    sizes = dict(re.fullmatch(r"(.+):.*size=(\w+)", t).groups() for t in service.get("tmpfs", ()))
    return sizes | ({"/dev/shm": service["shm_size"]} if "shm_size" in service else {})


@for_each_service
def test_every_compose_key_is_classified(name):
    assert set(SERVICES[name]) <= COMPARED_KEYS | COMPOSE_ONLY_KEYS | UNSUPPORTED_KEYS


@for_each_service
def test_privileges_match_compose(name):
    service, container = SERVICES[name], CONTAINERS[name]
    assert service["security_opt"] == ["no-new-privileges:true"]
    assert container["securityContext"] == {
        "readOnlyRootFilesystem": service["read_only"],
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": service["cap_drop"], "add": service["cap_add"]},
    }
    assert container["image"] == service["image"]
    assert container.get("command") == service.get("entrypoint")


def test_prepare_container_has_only_chown_capability():
    expected = {"capabilities": {"drop": ["ALL"], "add": ["CHOWN"]}}
    assert (
        CONTAINERS["prepare"]["securityContext"] == CONTAINERS["web"]["securityContext"] | expected
    )


@for_each_service
def test_resource_limits_match_compose(name):
    service, mounts = SERVICES[name], get_mounts(name)
    expected = {"memory": to_quantity(service["mem_limit"])}
    expected |= {"cpu": substitute_defaults(service["cpus"])} if "cpus" in service else {}
    assert CONTAINERS[name]["resources"]["limits"] == expected
    for path, size in get_tmpfs_sizes(service).items():
        empty_dir = VOLUMES[mounts[path]["name"]]["emptyDir"]
        assert empty_dir == {"medium": "Memory", "sizeLimit": to_quantity(size)}


@for_each_service
def test_mounts_match_compose(name):
    expected = dict.fromkeys(get_tmpfs_sizes(SERVICES[name]), False)
    for volume in SERVICES[name]["volumes"]:
        _, path, *options = volume.split(":") if isinstance(volume, str) else ("", volume["target"])
        expected[path] = "ro" in options
    if name == "web":
        expected |= {"/etc/resolv.conf": True, str(paths.CLUSTER_RESOLV_CONF): True}
    assert {path: m.get("readOnly", False) for path, m in get_mounts(name).items()} == expected


def test_checkpoints_sidecar_starts_first_and_does_not_share_store():
    sidecars = [c["name"] for c in POD["initContainers"] if c.get("restartPolicy") == "Always"]
    assert sidecars == SERVICES["web"]["depends_on"]
    store = get_mounts("checkpoints")["/var/lib/clide-checkpoints"]["name"]
    assert store not in [mount["name"] for mount in get_mounts("web").values()]


def test_pod_has_no_access_beyond_compose():
    assert {key: POD[key] for key in POD.keys() - {"initContainers", "containers", "volumes"}} == {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "shareProcessNamespace": False,
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
    }
    assert {kind for volume in VOLUMES.values() for kind in volume} == {
        "name",
        "secret",
        "emptyDir",
    }
    assert VOLUMES["settings"]["secret"]["defaultMode"] == 0o400
    assert "subPath" not in get_mounts("web")["/etc/clide/private/settings"]


def test_client_resolv_conf_keeps_only_nameservers():
    cluster = "search a.svc.cluster.local\n\nnameserver 198.18.0.2\ndomain b\noptions ndots:5\n"
    assert __main__.remove_search_list(cluster) == "nameserver 198.18.0.2\n"


def test_readiness_probe_checks_portal_port():
    web = CONTAINERS["web"]
    ports = {port["name"]: port["containerPort"] for port in web["ports"]}
    assert ports[web["readinessProbe"]["tcpSocket"]["port"]] == layout.PORTAL_PORT


def test_network_policy_allows_only_dns_and_public_http_egress():
    """No test runs a network plugin that enforces the policy, so this one only parses it."""
    policy = yaml.safe_load((BASE / "network-policy.yaml").read_text())["spec"]
    assert (policy["policyTypes"], policy["ingress"]) == (["Ingress", "Egress"], [])
    dns, web = policy["egress"]
    assert [{port["port"] for port in rule["ports"]} for rule in (dns, web)] == [{53}, {80, 443}]
    assert [set(peer) for peer in dns["to"]] == [{"namespaceSelector", "podSelector"}]

    def is_allowed(address):
        def is_in_ranges(ranges):
            return any(ip_address(address) in ip_network(item) for item in ranges)

        blocks = [peer["ipBlock"] for peer in web["to"]]
        return any(
            is_in_ranges([b["cidr"]]) and not is_in_ranges(b.get("except", ())) for b in blocks
        )

    public = ["198.51.100.1", "2001:db8::1"]
    private = "10.43.0.1 100.64.0.1 169.254.0.1 172.31.0.1 192.168.0.1 fd00::1 fe80::1"
    assert list(filter(is_allowed, public + private.split())) == public
