from clide.policy.allowlist import Policy
from clide.policy.syntax import parse_entry_list
from clide.services.portal.panel.view_builder import build_entry_rows


def test_only_effective_entries_are_revocable() -> None:
    ineffective = (
        "!*.a.test x.a.test *.y.a.test !10.1.0.0/16 10.1.2.0/24 10.1.0.9:22 !b.test:22 b.test:22"
    )
    effective = "a.test b.test 10.2.0.9:22 10.0.0.0/8"
    policy = Policy(parse_entry_list(f"{ineffective} {effective}").entries)
    rows = [{"entry": str(e), "origin": e.origin, "expires": None} for e in policy.entries]
    assert [
        row.entry for row in build_entry_rows(rows, policy) if row.revocable
    ] == effective.split()
