import pytest

from firewall.resolver.upstream import list_cluster_candidates

CLUSTER = ["agents.svc.cluster.local.", "svc.cluster.local.", "cluster.local."]
NODE = ["corp.test.", "svc.corp.test.", "branch.test."]


def test_single_label_name_tries_search_domains_first() -> None:
    candidates = list_cluster_candidates("db", CLUSTER + NODE)
    assert candidates == [*(f"db.{domain}" for domain in CLUSTER + NODE), "db."]


def test_dotted_name_tries_itself_then_only_cluster_domains() -> None:
    candidates = list_cluster_candidates("db.shared", CLUSTER + NODE)
    assert candidates == ["db.shared.", *(f"db.shared.{domain}" for domain in CLUSTER)]


@pytest.mark.parametrize("search", [[], NODE[:1], NODE[:2], NODE])
def test_dotted_name_skips_node_search_domains(
    search: list[str],
) -> None:
    assert list_cluster_candidates("db.shared", search) == ["db.shared."]
