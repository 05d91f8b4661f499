"""The example overlay, validated by a real API server."""

import pytest

from tests.lab.kubernetes import build_pod

pytestmark = pytest.mark.slow
APPLY = "apply --server-side --dry-run=server --validate=strict --warnings-as-errors --filename=-"


@pytest.fixture(scope="module", autouse=True)
def namespaces(cluster):
    for name, level in (("agents", "privileged"), ("guarded", "baseline")):
        cluster.require_output(f"kubectl create namespace {name}")
        cluster.require_output(
            f"kubectl label namespace {name} pod-security.kubernetes.io/enforce={level}"
        )
        cluster.require_output(
            f"kubectl wait --for=create --namespace={name} serviceaccount/default"
        )


def test_api_server_accepts_the_example(kubernetes, cluster):
    example = kubernetes.build_example()
    assert set(example) == {"StatefulSet", "Service", "Ingress", "NetworkPolicy", "Secret"}
    result = cluster.run_kubectl(APPLY, *example.values())
    assert (result.rc, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("invalid_fields", "expected_error"),
    [
        ({"readinesProbe": {}}, "readinesProbe"),
        ({"terminationMessagePolicy": "Never"}, "Unsupported value"),
    ],
)
def test_api_server_rejects_invalid_manifest(kubernetes, cluster, invalid_fields, expected_error):
    box = kubernetes.build_example()["StatefulSet"]
    box["spec"]["template"]["spec"]["containers"][0] |= invalid_fields
    result = cluster.run_kubectl(APPLY, box)
    assert result.rc == 1
    assert expected_error in result.stderr


def test_pod_is_admitted_with_no_token(kubernetes, cluster):
    pod = build_pod(kubernetes.build_example()["StatefulSet"])
    create = "create --namespace=agents --dry-run=server --output=yaml --filename=-"
    result = cluster.run_kubectl(create, pod)
    assert (result.rc, result.stderr) == (0, "")
    assert "serviceAccountToken:" not in result.stdout
    del pod["spec"]["automountServiceAccountToken"]
    assert "serviceAccountToken:" in cluster.run_kubectl(create, pod).stdout


def test_baseline_pod_security_rejects_only_network_capabilities(kubernetes, cluster):
    pod = build_pod(kubernetes.build_example()["StatefulSet"])
    create = "create --namespace=guarded --dry-run=server --filename=-"
    assert '"NET_ADMIN", "NET_RAW"' in cluster.run_kubectl(create, pod).stderr
    capabilities = pod["spec"]["containers"][0]["securityContext"]["capabilities"]["add"]
    capabilities[:] = set(capabilities) - {"NET_ADMIN", "NET_RAW"}
    assert cluster.run_kubectl(create, pod).rc == 0


def test_example_selectors_and_references_are_consistent(kubernetes):
    example = kubernetes.build_example()
    template, policy = example["StatefulSet"]["spec"]["template"], example["NetworkPolicy"]["spec"]
    labels, pod = template["metadata"]["labels"], template["spec"]
    assert example["Service"]["spec"]["selector"] == policy["podSelector"]["matchLabels"] == labels
    peers = [policy["ingress"][0]["from"][0], policy["egress"][0]["to"][0]]
    assert [list(peer["podSelector"]) for peer in peers] == [["matchExpressions"]] * 2

    (rule,) = example["Ingress"]["spec"]["rules"]
    backend = rule["http"]["paths"][0]["backend"]["service"]["name"]
    assert backend == example["Service"]["metadata"]["name"]
    assert {"name": "CLIDE_TRUSTED_HOSTS", "value": rule["host"]} in pod["containers"][0]["env"]
    (secret,) = (volume["secret"] for volume in pod["volumes"] if "secret" in volume)
    assert secret["secretName"] == example["Secret"]["metadata"]["name"]
    images = {container["image"] for container in pod["initContainers"] + pod["containers"]}
    assert images == {"registry.example.com/clide:1"}


def test_edit_of_the_settings_does_not_replace_the_pod(kubernetes):
    before, after = kubernetes.build_example("A=1\n"), kubernetes.build_example("A=2\n")
    assert [kind for kind in before if before[kind] != after[kind]] == ["Secret"]
